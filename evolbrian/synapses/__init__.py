"""A network as Brian2 objects."""

from evolbrian.synapses.build import Layers, build

__all__ = ["Layers", "build"]
