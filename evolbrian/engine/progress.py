"""The progress bar of a long call."""

import sys
import warnings
from typing import Any

with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets the text bar
    from tqdm.auto import tqdm


def progress_bar(title: str, total: int, is_wanted: bool, done: int = 0) -> Any:
    # In a log file a bar would only be clutter.
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        initial=done,
        bar_format=title + " {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
        delay=1,
        leave=False,
        disable=not (is_wanted and is_watched),
    )
