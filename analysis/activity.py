"""Evol paper, Figs. 8 and 9: the spikes of each layer until accuracy has converged."""

import numpy as np
import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.accuracy import rate_series
from evolbrian.analysis.conditions import Task
from evolbrian.analysis.measurements import Measurements, spread
from evolbrian.analysis.scores import curve_table, in_ms, mark, score_table, until
from evolbrian.analysis.study import Study
from matplotlib.axes import Axes
from matplotlib.figure import Figure

RATES = (200, 500)
LAYERS = {
    "dense": ["Input", "Hidden 1", "Hidden 2", "Output"],
    "conv": ["Input", "Conv 1", "Pool 1", "Conv 2", "Pool 2", "Output"],
}


def compute(study: Study, architecture: str) -> Measurements:
    task = Task.of_figures(study, architecture)
    series = rate_series(task, *RATES)
    layers = [
        labels
        | {
            "seed": run.settings["seed"],
            "layer": layer,
            "spikes_to_mt": until(by_step, in_ms(run.matching_time)),
            "spikes": by_step.sum(),
        }
        for labels, runs in series
        for run in runs
        for layer, by_step in zip(LAYERS[architecture], run.data["spikes"].values.T, strict=True)
    ]
    return Measurements(
        {
            "layers": pd.DataFrame(layers),
            "curves": curve_table(series).drop(columns=["network", "accuracy_percent"]),
            "scores": score_table(series),
        },
        f"{task.sample()}. Network {task.name}, Poisson input, released rule. "
        "Bars count each model's "
        "spikes up to its own matching time (MT), which the dots below mark.",
        task.settings(*RATES) | {"network": task.name, "seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 2, 5.4, height_ratios=(3, 2), sharey="row")
    matching = numbers["scores"].groupby(["rate_hz", "model"]).mt_ms.mean()
    for (rate, layers), (bars, course) in zip(
        numbers["layers"].groupby("rate_hz"), axes.T, strict=True
    ):
        _plot_bars(bars, layers)
        curves = numbers["curves"][numbers["curves"].rate_hz == rate]
        for model, curve in curves.groupby("model", sort=False):
            course.plot(curve.time_ms, curve.spikes, **drawing.line(model))
            mark(course, curve, "spikes", matching[rate, model])
        times = ", ".join(f"{matching[rate, model]:.0f}" for model in curves.model.unique())
        bars.set_title(f"{rate} Hz input: MT = {times} ms")
        course.set(title=f"{rate} Hz input: all layers but the input", xlabel="Time (ms)")
        course.set_xlim(0, curves.time_ms.max())
    axes[0, 0].set_ylabel("Spikes per image, up to MT")
    axes[1, 0].set(ylabel="Spikes per image per ms", ylim=(0, None))
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0])
    return figure


def _plot_bars(ax: Axes, layers: pd.DataFrame) -> None:
    names = layers.layer.unique()
    for place, (model, rows) in enumerate(layers.groupby("model", sort=False)):
        counts = rows.groupby("layer", sort=False).spikes_to_mt.mean()
        x = np.arange(len(names)) + 0.28 * (place - 1)
        bars = ax.bar(x, counts, 0.26, color=drawing.COLOURS[model], label=model)
        ax.bar_label(bars, fmt="{:,.0f}", fontsize=7, rotation=90, padding=2)
    ax.set_xticks(range(len(names)), names)
    ax.margins(y=0.25)
    ax.yaxis.set_major_formatter("{x:,.0f}")


def summarise(numbers: Measurements) -> pd.DataFrame:
    rows = []
    layers = numbers["layers"].groupby(["rate_hz", "model"])
    for (rate, model), seeds in numbers["scores"].groupby(["rate_hz", "model"], sort=False):
        means = layers.get_group((rate, model)).groupby("layer", sort=False).spikes_to_mt.mean()
        rows.append(
            {"Rate (Hz)": rate, "Model": model, "MT (ms)": spread(seeds.mt_ms, 0)}
            | {layer: f"{count:,.0f}" for layer, count in means.items()}
            | {"All but input": spread(seeds.spikes_to_mt, 0)}
        )
    return pd.DataFrame(rows)
