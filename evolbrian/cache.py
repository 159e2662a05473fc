"""Where builds and downloads are kept."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from evolbrian.storage import user_path


def cache_folder() -> Path:
    """The user's cache folder, or the one that EVOLBRIAN_CACHE names."""
    return user_path(os.environ.get("EVOLBRIAN_CACHE") or user_cache_path("evolbrian")).absolute()


def builds_folder() -> Path:
    return cache_folder() / "builds"
