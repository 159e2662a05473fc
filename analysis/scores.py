"""Tables of what `classify` measured, for the figures that compare models in a network."""

import math
from typing import Any

import numpy as np
import pandas as pd
from brian2 import Quantity, ms
from evolbrian.analysis.drawing import ANALOG, COLOURS, line
from evolbrian.analysis.measurements import Measurements, spread, stacked
from matplotlib.axes import Axes

from evolbrian.classification import Classification
from evolbrian.networks import INPUT

type Labelled = list[tuple[dict[str, Any], list[Classification]]]

TARGET_BELOW_ANALOG = 2


def in_ms(time: Quantity | None) -> float:
    return math.nan if time is None else round(float(time / ms), 6)


def spikes_by_step(run: Classification) -> np.ndarray:
    """An image's spikes in all layers but the input."""
    return run.data["spikes"].drop_sel(layer=INPUT).sum("layer").values


def until(by_step: np.ndarray, time_ms: float) -> float:
    """The sum of the 1 ms steps up to a time, or NaN if that time never came."""
    return math.nan if math.isnan(time_ms) else float(by_step[: round(time_ms)].sum())


def score(run: Classification) -> dict[str, Any]:
    """The paper's measures, beside the time to a fixed accuracy, which a worse FA cannot buy."""
    target = max(0, math.floor((run.ann_accuracy or 0) - TARGET_BELOW_ANALOG))
    matching, reached = in_ms(run.matching_time), in_ms(run.time_to(target))
    spikes = spikes_by_step(run)
    return {
        "seed": run.settings["seed"],
        "duration_ms": run.settings["duration_ms"],
        "ann_percent": run.ann_accuracy,
        "fa_percent": run.accuracy,
        "mt_ms": matching,
        "target_percent": target,
        "to_target_ms": reached,
        "spikes": spikes.sum(),
        "spikes_to_mt": until(spikes, matching),
        "spikes_to_target": until(spikes, reached),
    }


def score_table(labelled: Labelled) -> pd.DataFrame:
    """A row for each seed."""
    return pd.DataFrame([labels | score(run) for labels, runs in labelled for run in runs])


def curve_table(labelled: Labelled) -> pd.DataFrame:
    """A row for each step, with the mean over seeds."""
    return stacked(
        [
            labels
            | {
                "time_ms": np.round(runs[0].data["time"].values * 1e3),
                "accuracy_percent": np.mean([run.accuracy_over_time for run in runs], axis=0),
                "spikes": np.mean([spikes_by_step(run) for run in runs], axis=0),
            }
            for labels, runs in labelled
        ]
    )


def summarise(numbers: Measurements) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Network": network.removeprefix("fashion-"),
            "Model": model,
            "FA (%)": spread(seeds.fa_percent),
            "MT (ms)": spread(seeds.mt_ms, 0),
            "Target (%)": f"{seeds.target_percent.iloc[0]:g}",
            "To target (ms)": spread(seeds.to_target_ms, 0),
            "Spikes to target": spread(seeds.spikes_to_target, 0),
            "All spikes": spread(seeds.spikes, 0),
        }
        for (network, model), seeds in numbers["scores"].groupby(["network", "model"], sort=False)
    )


def plot_accuracy(ax: Axes, curves: pd.DataFrame, analog: float, x: str = "time_ms") -> None:
    for model, curve in curves.groupby("model", sort=False):
        ax.plot(curve[x], curve.accuracy_percent, **line(model))
    ax.axhline(analog, label="Analog network", **ANALOG)


def mark(ax: Axes, curve: pd.DataFrame, column: str, time_ms: float) -> None:
    """A dot on one model's curve."""
    height = np.interp(time_ms, curve.time_ms, curve[column])
    ax.plot(time_ms, height, "o", color=COLOURS[curve.model.iloc[0]], mec="w", ms=6, zorder=3)
