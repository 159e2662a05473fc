"""Networks as plain data: layers, weights, the analog forward pass and the file format."""

from evolbrian.networks.connections import AveragePool, Connection, Conv, Dense, Layer, MaxPool
from evolbrian.networks.network import INPUT, Network

__all__ = ["INPUT", "AveragePool", "Connection", "Conv", "Dense", "Layer", "MaxPool", "Network"]
