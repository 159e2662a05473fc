"""BSNN paper, Tables 1 and 2: test accuracy on images and on time series, beside the controls."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.measurements import Measurements, spread
from evolbrian.analysis.published import BSNN_IMAGES, BSNN_UCR
from evolbrian.analysis.study import Study, Unavailable
from evolbrian.analysis.trained import MODELS, trained
from matplotlib.figure import Figure

from evolbrian.datasets import Dataset
from evolbrian.datasets.splits import describe, nearest_neighbour_accuracy
from evolbrian.results.style import INK

NEAREST = "1-NN"


def _rows(study: Study, name: str, training: Any, test: Any) -> list[dict[str, Any]]:
    is_series, trials = name.startswith("ucr/"), study.trials(test)
    has_noise = isinstance(test, Dataset) and not is_series
    # The size is in the name, so that a network trained on a part is not taken for the whole's.
    task = f"{name.replace('/', '-')}-{len(training)}"
    found = []
    for model in MODELS:
        network = trained(study, task, model, study.seed, training, test)
        for seed in study.seeds if has_noise else [study.seed]:
            run = study.classify(network, test, trials=trials, seed=seed)
            found.append((model, seed, run.accuracy))
    if is_series:
        tested = Dataset(test.x[:trials], test.y[:trials])
        found.append((NEAREST, study.seed, nearest_neighbour_accuracy(training, tested)))
    labels = {
        "data": name.removeprefix("ucr/"),
        "training_items": len(training),
        "test_items": trials,
        "is_part": trials < len(test) or "only part" in describe(training, test),
    }
    return [labels | {"model": m, "seed": seed, "accuracy_percent": a} for m, seed, a in found]


def _compute(
    study: Study, names: Iterable[str], published: dict[str, Any], caption: str
) -> Measurements:
    if not study.full:
        raise Unavailable("It trains networks on data sets that are not bundled: use --full.")
    rows, reasons = [], {}
    for name in names:
        try:
            splits = [study.dataset(name, split) for split in ("train", "test")]
        except Unavailable as reason:
            reasons[name.removeprefix("ucr/")] = reason
        else:
            rows += _rows(study, name, *splits)
    if not rows:
        raise next(iter(reasons.values()))
    scores = pd.DataFrame(rows)
    scores[["paper_bsnn_percent", "paper_lif_percent"]] = [published[name] for name in scores.data]
    caption += " Results on part of a set cannot be compared with the paper's." * bool(
        scores.is_part.any()
    )
    caption += f" Not run: {', '.join(reasons)}." * bool(reasons)
    return Measurements({"scores": scores}, caption, {"missing": list(reasons)})


def compute_images(study: Study) -> Measurements:
    caption = (
        f"Two hidden layers of 500, trained once (seed {study.seed}) and tested in Brian2. Poisson "
        f"seeds: {', '.join(map(str, study.seeds))}. The static network has λ = 0."
    )
    return _compute(study, BSNN_IMAGES, BSNN_IMAGES, caption)


def compute_series(study: Study) -> Measurements:
    caption = (
        "UCR archive, each set's own split. One hidden layer of 200, trained once by one recipe "
        f"(seed {study.seed}) and tested in Brian2. The class is read from the output layer's "
        "summed input. The static network has λ = 0. 1-NN is the Euclidean nearest neighbour."
    )
    return _compute(study, [f"ucr/{name}" for name in BSNN_UCR], BSNN_UCR, caption)


def draw(numbers: Measurements) -> Figure:
    sets = numbers["scores"].groupby("data", sort=False).first()
    figure, ax = drawing.panels(1, 1, 2.2 + 0.2 * len(sets))
    places = pd.Series(range(len(sets)), sets.index)
    for model, rows in numbers["scores"].groupby("model", sort=False):
        means = rows.groupby("data").accuracy_percent.mean()
        marker, shift = {"BSNN": ("o", -0.12), "Static LIF": ("s", 0.12), NEAREST: ("x", 0)}[model]
        colour = drawing.COLOURS.get(model, INK)
        ax.plot(means, places[means.index] + shift, marker, color=colour, ms=5, label=model)
        if model in MODELS:
            paper = sets[f"paper_{'bsnn' if model == 'BSNN' else 'lif'}_percent"]
            label = f"{model}, as published"
            ax.plot(paper, places + shift, marker, color=colour, ms=5, mfc="none", label=label)
    names = [
        f"{row.Index} ({'part: ' * row.is_part}{row.training_items:,} / {row.test_items:,})"
        for row in sets.itertuples()
    ]
    ax.set_yticks(places, names)
    ax.set(xlabel="Test accuracy (%)", ylabel="Set (training / test)")
    ax.set_ylim(len(sets) - 0.5, -0.5)
    ax.grid(axis="y", color="0.9")
    drawing.legend_above(figure, ax)
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    scores = numbers["scores"]
    digits = 1 if NEAREST in set(scores.model) else 2
    rows = [
        {"Accuracy (%)": name + " (part)" * bool(runs.is_part.any())}
        | {"Training / test": f"{runs.training_items.iloc[0]:,} / {runs.test_items.iloc[0]:,}"}
        | _cells(runs, digits)
        for name, runs in scores.groupby("data", sort=False)
    ]
    if NEAREST in set(scores.model):
        means = scores.groupby("model", sort=False).mean(numeric_only=True).reset_index()
        rows.append(
            {"Accuracy (%)": f"Mean of {len(rows)}", "Training / test": ""} | _cells(means, digits)
        )
    return pd.DataFrame(rows)


def _cells(runs: pd.DataFrame, digits: int) -> dict[str, str]:
    ours = runs.groupby("model", sort=False).accuracy_percent
    return {model: spread(seeds, digits) for model, seeds in ours} | {
        "Paper's BSNN": f"{runs.paper_bsnn_percent.iloc[0]:.{digits}f}",
        "Paper's LIF": f"{runs.paper_lif_percent.iloc[0]:.{digits}f}",
    }
