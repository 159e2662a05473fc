"""How series and recordings become a short input. A network keeps its encoding as metadata."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evolbrian.datasets.dataset import Dataset
from evolbrian.datasets.events import EventDataset
from evolbrian.datasets.series_windows import SeriesWindows
from evolbrian.errors import DataError


@dataclass(frozen=True)
class Frames:
    """Each `frame` seconds of a recording become a step of `dt` seconds, in which the input
    neurons that had any event fire."""

    frame: float
    steps: int
    dt: float

    def encode(self, data: Dataset | EventDataset) -> EventDataset:
        if not isinstance(data, EventDataset):
            raise DataError("The network was trained on recordings of events, such as N-MNIST.")
        parts = data.recordings, data.y, data.shape, data.name, self.steps * self.dt, self
        return _Framed(*parts, classes=data.classes)


@dataclass(frozen=True, eq=False, repr=False)
class _Framed(EventDataset):
    frames: Any = None

    def events(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        neurons, times = super().events(item)
        steps = np.floor(times / self.frames.frame + 1e-6).astype(np.int64)
        fired = np.unique((neurons * self.frames.steps + steps)[steps < self.frames.steps])
        neurons, steps = np.divmod(fired, self.frames.steps)
        return neurons, steps * self.frames.dt


type Encoding = Frames | SeriesWindows
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Frames, SeriesWindows)}


def encoding_to_json(encoding: Encoding) -> dict[str, Any]:
    return {"type": type(encoding).__name__, **asdict(encoding)}


def encoding_from_json(stored: Any) -> Encoding:
    try:
        arguments = dict(stored)
        return _KINDS[arguments.pop("type")](**arguments)
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"The network's encoding is damaged: {error!r}.") from None
