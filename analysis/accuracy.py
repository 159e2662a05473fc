"""Evol paper, Figs. 6 and 7: accuracy over time at five input rates."""

import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.conditions import Task
from evolbrian.analysis.measurements import Measurements, spread
from evolbrian.analysis.scores import Labelled, curve_table, mark, plot_accuracy, score_table
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure


def rate_series(task: Task, *rates: int) -> Labelled:
    return [
        ({"network": task.name, "model": model, "rate_hz": rate}, task.runs(neuron, rate))
        for rate in rates
        for model, neuron in task.neurons(rate).items()
    ]


def compute(study: Study, architecture: str) -> Measurements:
    task = Task.of_figures(study, architecture)
    series = rate_series(task, *task.durations)
    curves = curve_table(series).drop(columns=["network", "spikes"])
    return Measurements(
        {"curves": curves, "scores": score_table(series)},
        f"{task.sample()}. Network {task.name}, Poisson input, released rule. "
        "The lower row enlarges the "
        "top of each panel, with a dot at each matching time.",
        task.settings(*task.durations) | {"network": task.name, "seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 5, 4.6, sharex="col", sharey="row")
    scores = numbers["scores"]
    analog = scores.ann_percent.iloc[0]
    by_rate = numbers["curves"].groupby("rate_hz")
    for (rate, curves), (whole, top) in zip(by_rate, axes.T, strict=True):
        duration = curves.time_ms.max()
        for ax in (whole, top):
            plot_accuracy(ax, curves, analog)
        for model, time in scores[scores.rate_hz == rate].groupby("model").mt_ms.mean().items():
            mark(top, curves[curves.model == model], "accuracy_percent", time)
        drawing.logarithmic(whole, "x")
        whole.set(title=f"{rate} Hz, {duration:g} ms", xlim=(1, duration), ylim=(0, 101))
        top.set(xlabel="Time (ms)")
    lowest = min(analog - 4, scores.fa_percent.min() - 2)
    axes[1, 0].set_ylim(lowest, max(analog, numbers["curves"].accuracy_percent.max()) + 0.3)
    for ax in axes[:, 0]:
        ax.set_ylabel("Accuracy (%)")
    drawing.letter(axes[0])
    drawing.legend_above(figure, axes[0, 0])
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = {}
    for (model, rate), seeds in numbers["scores"].groupby(["model", "rate_hz"], sort=False):
        cells = rows.setdefault(model, {"FA (%) / MT (ms)": model})
        heading = f"{rate} Hz, {seeds.duration_ms.iloc[0]:g} ms"
        cells[heading] = f"{spread(seeds.fa_percent)} / {spread(seeds.mt_ms, 0)}"
    return pd.DataFrame(rows.values())
