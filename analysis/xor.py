"""BSNN paper, Fig. 3: delayed-memory XOR, answered by a BSNN and by a static LIF network."""

import numpy as np
import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.measurements import Measurements
from evolbrian.analysis.study import Study
from evolbrian.analysis.trained import MODELS, trained
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evolbrian.classification.xor import answer_xor
from evolbrian.datasets.xor import GO, MINUS, PLUS, delayed_xor
from evolbrian.results.style import INK

TRIALS, SHOWN_STEPS = 2000, 240  # the paper shows 240 steps


def compute(study: Study) -> Measurements:
    scores, shown = [], {}
    for seed in study.seeds:
        stream = delayed_xor(TRIALS, [seed, 5])  # the stream that `train_bsnn` tests on
        lines = {"input": stream.inputs, "target": stream.targets}
        columns = {"time_ms": np.arange(len(stream.inputs)), "go": stream.inputs[:, GO]}
        for model in MODELS:
            network = trained(study, "xor", model, seed, "xor")
            lines[model] = answer_xor(network, stream, backend=study.backend)
            correct = stream.correct(lines[model])
            scores.append({"model": model, "seed": seed, "accuracy_percent": 100 * correct.mean()})
            lengths = np.diff(stream.starts, append=len(stream.inputs))
            columns[f"{model} wrong"] = np.repeat(~correct, lengths)
        for name, flags in lines.items():
            columns |= {f"{name} +": flags[:, PLUS], f"{name} -": flags[:, MINUS]}
        shown[seed] = pd.DataFrame(columns).head(SHOWN_STEPS).astype(int)
    return Measurements(
        {"scores": pd.DataFrame(scores), "stream": shown[study.seed]},
        "Delayed XOR: 3-64-64-2 networks, trained anew for each seed and tested on a stream of "
        f"{TRIALS:,} trials, whose start is shown for seed {study.seed}. After a cue, + must fire "
        "for equal signs, − for opposite signs, and neither for one pulse. Shading marks a failed "
        "trial. The static network has λ = 0, and a slower leak so that it can hold a sign.",
        {"data": "delayed XOR", "trials": TRIALS, "seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.mosaic("af;bf;cf;df;ef", 5.4, width_ratios=(5, 1))
    stream, (*rows, errors) = numbers["stream"], (axes[key] for key in "abcdef")
    titles = {"input": "Input pulses", "go": "Go cues", "target": "When an output may fire"}
    titles |= {model: f"Output spikes, {model}" for model in reversed(MODELS)}
    for (name, title), ax in zip(titles.items(), rows, strict=True):
        if name == "go":
            ax.vlines(stream.time_ms[stream.go == 1], 0, 1, color=INK)
            ax.set(yticks=[0.5], yticklabels=["go"], ylim=(0, 1.2))
        else:
            _plot_lines(ax, stream, name)
        ax.set(title=title, xlim=(0, SHOWN_STEPS), ylabel="Line")
        ax.tick_params(labelbottom=ax is rows[-1])
    rows[-1].set_xlabel("Time (ms)")
    for place, (model, seeds) in enumerate(numbers["scores"].groupby("model", sort=False)):
        failed = 100 - seeds.accuracy_percent
        errors.bar(place, failed.mean(), 0.7, color=drawing.COLOURS[model])
        errors.plot([place] * len(failed), failed, "o", color=INK, mfc="w", clip_on=False)
    errors.set(title="All trials", ylabel="Failed trials (%); a dot for each seed")
    errors.set_xticks(range(len(MODELS)), [model.replace(" ", "\n") for model in MODELS])
    figure.align_ylabels(rows)
    drawing.letter([*rows, errors])
    return figure


def _plot_lines(ax: Axes, stream: pd.DataFrame, name: str) -> None:
    for sign, height in (("+", 1), ("-", -1)):
        times = stream.time_ms[stream[f"{name} {sign}"] == 1]
        if name == "target":
            ax.bar(times, height, 1, color="0.6")
        else:
            ax.vlines(times, 0, height, color=drawing.COLOURS.get(name, INK))
    if name in MODELS:
        wrong = stream[f"{name} wrong"] == 1
        ax.fill_between(stream.time_ms, -1.2, 1.2, where=wrong, fc="#cc3311", alpha=0.2)
    ax.axhline(0, color=INK, linewidth=0.5)
    ax.set(yticks=[-0.6, 0.6], yticklabels=["−", "+"], ylim=(-1.2, 1.2))


def summarise(numbers: Measurements) -> pd.DataFrame:
    return pd.DataFrame(
        {"Correct trials (%)": model}
        | {f"Seed {row.seed}": f"{row.accuracy_percent:.2f}" for row in seeds.itertuples()}
        for model, seeds in numbers["scores"].groupby("model", sort=False)
    )
