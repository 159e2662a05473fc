"""How accuracy depends on the scale of the weights, which the analog network does not notice."""

from dataclasses import replace

import pandas as pd
from evolbrian.analysis import drawing
from evolbrian.analysis.conditions import ARCHITECTURES, USUAL_RATE, Task
from evolbrian.analysis.measurements import Measurements, spread
from evolbrian.analysis.scores import score_table
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.networks import Conv, Dense, Layer, Network
from evolbrian.neurons import Evol

SCALES = (0.125, 0.25, 0.5, 1, 2, 4)


def scaled(network: Network, factor: float) -> Network:
    """Every learned weight times `factor`; pooling stays an average."""
    layers = [
        Layer(
            *(
                replace(item, weights=item.weights * factor)
                if isinstance(item, Dense | Conv)
                else item
                for item in layer.connections
            ),
            name=layer.name,
        )
        for layer in network.layers
    ]
    return Network(network.input_shape, layers, network.metadata)


def compute(study: Study) -> Measurements:
    most = 1000 if study.full else 250
    tasks = [Task(study, "fashion", architecture, most) for architecture in ARCHITECTURES]
    series = []
    for task in tasks:
        neurons = task.neurons() | {"Evol, paper's rule": Evol()}
        for factor in SCALES:
            network = scaled(study.network(task.name), factor)
            series += [
                (
                    {"network": task.name, "model": model, "scale": factor},
                    [task.run(neuron, network=network)],
                )
                for model, neuron in neurons.items()
            ]
    return Measurements(
        {"scores": score_table(series)},
        f"{tasks[0].sample([study.seed])}. Poisson input at {USUAL_RATE} Hz for "
        f"{tasks[0].durations[USUAL_RATE]} ms; released rule unless stated. Each of the three "
        "weight layers is multiplied by the factor, and nothing is tuned again.",
        {task.name: task.settings(USUAL_RATE) for task in tasks} | {"scales": SCALES},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(1, 2, 3.6, sharey=True)
    by_network = numbers["scores"].groupby("network", sort=False)
    for (_, scores), title, ax in zip(by_network, ARCHITECTURES.values(), axes, strict=True):
        for model, rows in scores.groupby("model", sort=False):
            ax.plot(rows.scale, rows.fa_percent, marker="o", **drawing.line(model))
        ax.axhline(scores.ann_percent.iloc[0], label="Analog network", **drawing.ANALOG)
        ax.set(title=title, xlabel="Factor on the weights of every layer")
        drawing.logarithmic_at(ax, scores.scale.unique())
    axes[0].set(ylabel="Final accuracy (%)", ylim=(-3, 100))
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0])
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    return pd.DataFrame(
        {"Network": network.removeprefix("fashion-"), "FA (%)": model}
        | {f"× {scale:g}": spread(seeds) for scale, seeds in rows.groupby("scale").fa_percent}
        for (network, model), rows in numbers["scores"].groupby(["network", "model"], sort=False)
    )
