"""Evol paper, Table I: final accuracy and matching time on Fashion-MNIST, beside the paper's."""

import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.accuracy import rate_series
from evolbrian.analysis.conditions import ARCHITECTURES, Task
from evolbrian.analysis.measurements import Measurements, spread
from evolbrian.analysis.published import TABLE_I
from evolbrian.analysis.scores import score_table
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

FA_TOLERANCE = 1.0  # points


def compute(study: Study) -> Measurements:
    tasks = [Task(study, "fashion", architecture) for architecture in ARCHITECTURES]
    durations = tasks[0].durations
    scores = score_table([item for task in tasks for item in rate_series(task, *durations)])
    lengths = ", ".join(f"{duration} ms at {rate} Hz" for rate, duration in durations.items())
    return Measurements(
        {"scores": scores.merge(TABLE_I)},
        f"{tasks[0].sample()}. Poisson input, released rule. Trials last {lengths}.",
        {task.name: task.settings(*durations) for task in tasks} | {"seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 2, 5.4, sharex=True, sharey="row")
    by_network = numbers["scores"].groupby("network", sort=False)
    for (_, scores), title, column in zip(by_network, ARCHITECTURES.values(), axes.T, strict=True):
        for ax, measure in zip(column, ("fa_percent", "mt_ms"), strict=True):
            for model, rows in scores.groupby("model", sort=False):
                ours, style = rows.groupby("rate_hz")[measure], drawing.line(model)
                ax.plot(ours.mean(), marker="o", **style)
                ax.vlines(ours.mean().index, ours.min(), ours.max(), color=style["color"])
                paper = rows.groupby("rate_hz")[f"paper_{measure}"].first()
                style |= {"linestyle": "--", "label": f"{model}, as published"}
                ax.plot(paper, marker="o", markerfacecolor="w", linewidth=0.8, **style)
            ax.set_title(title)
        column[0].axhline(scores.ann_percent.iloc[0], label="Analog network", **drawing.ANALOG)
        drawing.logarithmic_at(column[1], scores.rate_hz.unique())
        column[1].set_xlabel("Input rate (Hz)")
    drawing.logarithmic(axes[1, 0], "y", (1, 2, 5))
    axes[0, 0].set_ylabel("Final accuracy, FA (%)")
    axes[1, 0].set_ylabel("Matching time, MT (ms)")
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0], columns=4)
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    """A miss is an FA more than a point under the paper's, or an MT above it."""
    rows = []
    for (network, rate, model), seeds in numbers["scores"].groupby(
        ["network", "rate_hz", "model"], sort=False
    ):
        first = seeds.iloc[0]
        short = first.paper_fa_percent - seeds.fa_percent.mean()
        late = seeds.mt_ms.mean() - first.paper_mt_ms
        misses = [f"FA {short:.2f} lower"] * bool(round(short, 6) > FA_TOLERANCE)
        misses += [f"MT {late:.1f} later"] * bool(late > 0)
        rows.append(
            {
                "Network": network.removeprefix("fashion-"),
                "Rate (Hz)": rate,
                "Model": model,
                "FA (%)": spread(seeds.fa_percent),
                "Paper's FA": f"{first.paper_fa_percent:.1f}",
                "MT (ms)": spread(seeds.mt_ms, 0),
                "Paper's MT": f"{first.paper_mt_ms:g}",
                "Target (%)": f"{first.target_percent:g}",
                "To target (ms)": spread(seeds.to_target_ms, 0),
                "Miss": ", ".join(misses),
            }
        )
    return pd.DataFrame(rows)
