"""Labelled data: readers, and data sets by name."""

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.events import EventDataset
from evolbrian.datasets.load import load_dataset

__all__ = ["Dataset", "EventDataset", "load_dataset"]
