"""How Adap-Evol's `tau` and the IF control's gain are chosen, on training images.

One rule serves both: among the values whose final accuracy is within half a point of the best,
take the one with the highest mean accuracy over the trial. `conditions.TUNED` holds the outcome,
so that the other figures need no training images.
"""

import pandas as pd
from brian2 import ms
from evolbrian.analysis import drawing
from evolbrian.analysis.conditions import TUNED, USUAL_RATE, Task
from evolbrian.analysis.measurements import Measurements
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.neurons import IF, AdapEvol

GRIDS = {"tau_ms": (50, 100, 200, 400, 800, 1600), "gain": (1, 1.4, 2, 2.8, 4, 5.6)}
TOLERANCE = 0.5  # points
MOST_TRIALS = 2000
_MODELS = {"tau_ms": "Adap-Evol", "gain": "IF with a tuned gain"}
_LABELS = {"tau_ms": "Adap-Evol's τ (ms)", "gain": "IF's constant gain"}


def choose(rows: pd.DataFrame) -> float:
    accurate = rows[rows.fa_percent >= rows.fa_percent.max() - TOLERANCE - 1e-9]
    return float(accurate.value[accurate.mean_percent.idxmax()])


def scan(task: Task) -> pd.DataFrame:
    rows = []
    for parameter in TUNED[task.name]:
        for value in GRIDS[parameter]:
            is_gain = parameter == "gain"
            run = task.run(IF(E=value) if is_gain else AdapEvol(rule="released", tau=value * ms))
            mean = float(run.accuracy_over_time.mean())
            rows.append((task.name, parameter, value, run.accuracy, mean))
    return pd.DataFrame(
        rows, columns=["network", "parameter", "value", "fa_percent", "mean_percent"]
    )


def compute(study: Study) -> Measurements:
    networks = (name.split("-") for name in TUNED)
    tasks = [Task(study, images, kind, MOST_TRIALS, "train") for images, kind in networks]
    trials = [task.trials for task in tasks]  # says what is missing before anything runs
    return Measurements(
        {"scores": pd.concat(map(scan, tasks), ignore_index=True)},
        f"Fashion-MNIST and MNIST, the first {min(trials):,} training images, seed {study.seed}. "
        f"Poisson input at {USUAL_RATE} Hz, released rule. The ring marks the highest mean "
        f"accuracy among the values whose final accuracy is within {TOLERANCE} points of the "
        "best.",
        {"split": "train", "trials": min(trials), "rate_hz": USUAL_RATE, "grids": GRIDS},
    )


def draw(numbers: Measurements) -> Figure:
    groups = list(numbers["scores"].groupby(["network", "parameter"], sort=False))
    figure, axes = drawing.panels(2, len(groups) // 2, 5.0)
    for ((network, parameter), rows), ax in zip(groups, axes.T.flat, strict=True):
        colour = drawing.COLOURS[_MODELS[parameter]]
        ax.plot(rows.value, rows.fa_percent, "o-", color=colour, label="Final")
        ax.plot(
            rows.value, rows.mean_percent, "s--", color=colour, mfc="w", label="Mean over the trial"
        )
        chosen = rows[rows.value == choose(rows)]
        ax.plot(chosen.value, chosen.mean_percent, "o", ms=11, mfc="none", mec="k")
        ax.set(title=network, xlabel=_LABELS[parameter], ylabel="Accuracy (%)")
        drawing.logarithmic_at(ax, rows.value)
        ax.tick_params(axis="x", labelsize=7)
        ax.margins(0.1)
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0])
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    return pd.DataFrame(
        {"Network": network}
        | dict.fromkeys(_LABELS.values(), "")
        | {_LABELS[name]: f"{choose(rows):g}" for name, rows in scores.groupby("parameter")}
        for network, scores in numbers["scores"].groupby("network", sort=False)
    )
