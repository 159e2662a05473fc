"""What a timed case is, and how a plain Brian2 script is run."""

import os
from collections.abc import Callable
from typing import Any, NamedTuple

import brian2

#: The timed work. Its number, such as a count of spikes, shows that contenders do the same job.
type Call = Callable[[], Any]
#: Makes the input for a size, which is not timed.
type Prepare = Callable[[int], Call]

BRIAN = "Brian2"


class Case(NamedTuple):
    unit: str  # what the size counts
    tiny: int
    usual: int
    ours: Prepare
    peer: Prepare | None = None
    peer_name: str = BRIAN

    @property
    def sizes(self) -> dict[str, int]:
        return {"tiny": self.tiny, "usual": self.usual, "large": 10 * self.usual}


def start_script(mode: str) -> None:
    """Builds go to the working directory, where a warm run finds them."""
    if mode == "standalone":
        brian2.set_device("cpp_standalone", directory="project")
    else:
        brian2.prefs.codegen.target = mode
        brian2.prefs.codegen.runtime.cython.cache_dir = os.path.abspath("cython")
