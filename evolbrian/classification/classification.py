"""What `classify` returns, and the measures of the Evol paper."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr
from brian2 import Quantity, second

from evolbrian.classification.report import LayerReport
from evolbrian.errors import SettingError
from evolbrian.results.export import Recorded

MATCHING_SHARE = 0.99
_MAP = ("channel", "row", "column")


@dataclass(frozen=True, repr=False)
class Classification(Recorded):
    """`data` holds all numbers on labelled axes; `traces` holds the recordings, by layer."""

    kind = "classification"
    data: xr.Dataset
    traces: dict[str, xr.Dataset] = field(default_factory=dict)

    @property
    def output_counts(self) -> np.ndarray:
        """The spikes of each output neuron, as (trials, classes)."""
        return self.data["output_counts"].values

    @property
    def predictions(self) -> np.ndarray:
        """The class of each trial at the end; -1 where the output stayed silent."""
        return self.data["prediction"].values

    @property
    def accuracy_over_time(self) -> xr.DataArray:
        return self.data["accuracy"]

    @property
    def accuracy(self) -> float:
        """The final accuracy (FA), in percent."""
        return float(self.accuracy_over_time[-1])

    @property
    def ann_accuracy(self) -> float | None:
        """The analog network's accuracy on the same trials, in percent; None if it has none."""
        if "ann_prediction" not in self.data:
            return None
        return float(100 * (self.data["ann_prediction"] == self.data["label"]).sum() / len(self))

    @property
    def matching_time(self) -> Quantity | None:
        """MT: from when accuracy stays at or above 99% of its final value; None if that is 0.

        A network that gets worse earns a shorter MT, so compare `time_to` as well.
        """
        return self.time_to(MATCHING_SHARE * self.accuracy) if self.accuracy else None

    def time_to(self, accuracy: float) -> Quantity | None:
        """From when accuracy stays at or above `accuracy` percent; None if it ends below."""
        if not 0 <= accuracy <= 100:
            raise SettingError(f"accuracy is a percentage, from 0 to 100, not {accuracy!r}.")
        below = np.flatnonzero(self.accuracy_over_time.values < accuracy - 1e-9)
        first = below[-1] + 1 if len(below) else 0
        times = self.data["time"].values
        return times[first] * second if first < len(times) else None

    @property
    def spikes(self) -> xr.DataArray:
        """Spikes a trial, by layer. `data["spikes"]` has them step by step."""
        return self.data["spikes"].sum("time")

    @property
    def synaptic_operations(self) -> xr.DataArray:
        """Synapses that spikes crossed in a trial, by the layer that fired."""
        return self.data["synaptic_operations"].sum("time")

    @property
    def report(self) -> LayerReport:
        """How each layer's rates follow its activations, as a table with a `plot` method."""
        if "correlation" not in self.data:
            raise SettingError("There is no report: call classify with report=True.")
        return LayerReport(self.data)

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.data.attrs["settings"]))

    @property
    def versions(self) -> dict[str, str]:
        return dict(json.loads(self.data.attrs["versions"]))

    @property
    def seconds(self) -> dict[str, float]:
        """Wall time of the build and of the simulation, without loading or the analog pass."""
        return {part: float(self.data.attrs[f"{part}_seconds"]) for part in ("build", "run")}

    def parts(self) -> list[xr.Dataset]:
        return [self.data, *self.traces.values()]

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        return cls(parts[0], {part.attrs["layer"]: part for part in parts[1:]})

    def recordings(self) -> list[xr.Dataset]:
        if not self.traces:
            raise SettingError('Nothing was recorded: call classify with record=["spikes", "v"].')
        parts = []
        for layer, part in self.traces.items():
            if "neuron" not in part.dims:
                part = part.stack(neuron=_MAP, create_index=False)
            parts.append(part.assign_coords(layer=layer, neuron=np.arange(part.sizes["neuron"])))
        return parts

    def runs(self) -> xr.Dataset:
        return self.data[[name for name in self.data if self.data[name].dims == ("trial",)]]

    def annotations(self, run: xr.Dataset) -> dict[str, Any]:
        trial = self.data.isel(trial=np.argmax(self.data["trial"].values == run["trial"].item()))
        return {name: trial[name].item() for name in ("trial", "label", "prediction")}

    def plot(self, ax: Any = None, **style: Any) -> Any:
        """Draw accuracy over time, and return the Matplotlib axes."""
        import matplotlib.pyplot as plt

        ax = ax or plt.subplots(layout="constrained")[1]
        style.setdefault("label", self.settings["neuron"])
        ax.plot(self.data["time"].values * 1e3, self.accuracy_over_time.values, **style)
        ax.set(xlabel="Time (ms)", ylabel="Accuracy (%)")
        return ax

    def __len__(self) -> int:
        return self.data.sizes["trial"]

    def __repr__(self) -> str:
        return (
            f"Classification({self.settings['neuron']}, {len(self)} trials, "
            f"accuracy {self.accuracy:.2f}%, matching time {self.matching_time})"
        )
