"""Networks from other tools: one reader a format, exact folding, and normalisation."""

from evolbrian.conversion.load import load_network
from evolbrian.conversion.nir import to_nir
from evolbrian.conversion.normalisation import normalise

__all__ = ["load_network", "normalise", "to_nir"]
