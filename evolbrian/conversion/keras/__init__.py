"""Keras models, read as data: nothing in a file is run, and Keras itself is not needed."""

from evolbrian.conversion.keras.files import SUFFIXES
from evolbrian.conversion.keras.graph import is_model, read_keras, read_model

__all__ = ["SUFFIXES", "is_model", "read_keras", "read_model"]
