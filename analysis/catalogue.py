"""Every figure and table by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import pandas as pd
from evolbrian.analysis import (
    accuracy,
    activity,
    bsnn_tables,
    controls,
    definitions,
    distribution,
    eigenvalues,
    homeostasis,
    matching_times,
    one_image,
    rules,
    scores,
    stability,
    tuning,
    weight_scale,
    xor,
)
from evolbrian.analysis.measurements import Measurements
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.errors import SettingError, unknown_name


@dataclass(frozen=True)
class Entry:
    """`number` is the place in a paper, such as "evol-4", and serves as a second name."""

    number: str
    title: str
    compute: Callable[[Study], Measurements]
    draw: Callable[[Measurements], Figure]
    summarise: Callable[[Measurements], pd.DataFrame] | None = None


CATALOGUE = {
    "epsilon": Entry(
        "evol-2", "The decay of ε", definitions.compute_epsilon, definitions.draw_epsilon
    ),
    "firing-probability": Entry(
        "evol-3",
        "Firing probability at a fixed input",
        definitions.compute_probability,
        definitions.draw_probability,
        definitions.summarise_probability,
    ),
    "homeostasis": Entry(
        "evol-4",
        "Homeostasis under constant and random input",
        homeostasis.compute,
        homeostasis.draw,
        homeostasis.summarise,
    ),
    "encoding": Entry(
        "evol-5", "Poisson encoding", one_image.compute_encoding, one_image.draw_encoding
    ),
    **{
        f"{name}-{architecture}": Entry(
            f"evol-{number}",
            f"{title}, {words} network",
            partial(module.compute, architecture=architecture),
            module.draw,
            module.summarise,
        )
        for name, title, module, first in (
            ("accuracy", "Accuracy over time", accuracy, 6),
            ("activity", "Firing activity", activity, 8),
        )
        for number, architecture, words in (
            (first, "dense", "dense"),
            (first + 1, "conv", "convolutional"),
        )
    },
    "dv": Entry(
        "evol-10",
        "The step of the potential in each layer",
        one_image.compute_dv,
        partial(one_image.draw_layers, label="dv (thresholds per ms)", same_scale=False),
        partial(one_image.summarise_layers, name="dv"),
    ),
    "capacitance": Entry(
        "evol-11",
        "The capacitance in each layer",
        one_image.compute_capacitance,
        partial(one_image.draw_layers, label="Capacitance C (IF's is 1)", same_scale=True),
        partial(one_image.summarise_layers, name="C"),
    ),
    "matching-times": Entry(
        "evol-table-1",
        "Final accuracy and matching time",
        matching_times.compute,
        matching_times.draw,
        matching_times.summarise,
    ),
    "eigenvalue-frequency": Entry(
        "bsnn-1",
        "Eigenvalue, input and frequency",
        eigenvalues.compute,
        eigenvalues.draw,
        eigenvalues.summarise,
    ),
    "stability": Entry(
        "bsnn-theorem-1",
        "The stability of a cluster",
        stability.compute,
        stability.draw,
        stability.summarise,
    ),
    "delayed-xor": Entry("bsnn-3", "Delayed-memory XOR", xor.compute, xor.draw, xor.summarise),
    "bsnn-images": Entry(
        "bsnn-table-1",
        "Accuracy on MNIST, N-MNIST and EMNIST",
        bsnn_tables.compute_images,
        bsnn_tables.draw,
        bsnn_tables.summarise,
    ),
    "bsnn-series": Entry(
        "bsnn-table-2",
        "Accuracy on the UCR archive",
        bsnn_tables.compute_series,
        bsnn_tables.draw,
        bsnn_tables.summarise,
    ),
    "rules": Entry(
        "", "The paper's rule and the released one", rules.compute, rules.draw, scores.summarise
    ),
    "controls": Entry(
        "", "Evol beside simpler controls", controls.compute, controls.draw, scores.summarise
    ),
    "weight-scale": Entry(
        "",
        "Robustness to the scale of the weights",
        weight_scale.compute,
        weight_scale.draw,
        weight_scale.summarise,
    ),
    "distribution": Entry(
        "",
        "The output distribution of section IV-A",
        distribution.compute,
        distribution.draw,
        distribution.summarise,
    ),
    "tuning": Entry(
        "", "The choice of τ and of IF's gain", tuning.compute, tuning.draw, tuning.summarise
    ),
}


def find_figure(name: str) -> str:
    """The catalogue's name for a name or a number, however it is cased or joined."""
    numbers = {entry.number: key for key, entry in CATALOGUE.items() if entry.number}
    wanted = str(name).lower().replace("_", "-")
    if (wanted := numbers.get(wanted, wanted)) not in CATALOGUE:
        hint = unknown_name("figure", name, [*CATALOGUE, *numbers])
        raise SettingError(f"{hint} `evolbrian figures --list` shows all.")
    return wanted
