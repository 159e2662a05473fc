"""Gradient training in JAX. Running a trained network needs nothing from here."""

from evolbrian.errors import import_extra

import_extra("optax", "train")
