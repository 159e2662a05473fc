"""The Neuromorphic Intermediate Representation (Pedersen et al. 2024), in and out."""

from evolbrian.conversion.nir.read import is_graph, read_nir
from evolbrian.conversion.nir.write import to_nir

__all__ = ["is_graph", "read_nir", "to_nir"]
