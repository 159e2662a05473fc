"""`classify`: a network of spiking neurons on a data set."""

from evolbrian.classification.classification import Classification
from evolbrian.classification.classify import classify

__all__ = ["Classification", "classify"]
