"""Networks from files."""

from evolbrian.conversion.load import load_network

__all__ = ["load_network"]
