"""Evol beside simpler ways to make an IF network answer sooner, which its paper does not try."""

from evolbrian.analysis import drawing
from evolbrian.analysis.conditions import ARCHITECTURES, TUNED, USUAL_RATE, Task
from evolbrian.analysis.measurements import Measurements
from evolbrian.analysis.scores import Labelled, curve_table, plot_accuracy, score_table
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.neurons import IF

MOST_TRIALS = 2000


def _series(task: Task) -> Labelled:
    poisson = task.neurons() | {
        "IF with a tuned gain": IF(E=TUNED[task.name]["gain"]),
        "IF with subtraction": IF(reset="subtract"),
    }
    runs = {model: task.runs(neuron) for model, neuron in poisson.items()}
    # Constant input has no noise, so one seed is all there is.
    runs["IF with constant input"] = [task.run(IF(), input="constant")]
    lossless = task.run(IF(reset="subtract"), input="constant", readout="input")
    runs["IF with both and a summed readout"] = [lossless]
    return [({"network": task.name, "model": model}, found) for model, found in runs.items()]


def compute(study: Study) -> Measurements:
    tasks = [Task(study, "fashion", architecture, MOST_TRIALS) for architecture in ARCHITECTURES]
    series = [item for task in tasks for item in _series(task)]
    gains = {task.name: TUNED[task.name]["gain"] for task in tasks}
    return Measurements(
        {"scores": score_table(series), "curves": curve_table(series)},
        f"{tasks[0].sample()}. Released rule, with Poisson input at {USUAL_RATE} Hz or its mean as "
        "a constant. IF's gain ({:g} dense, {:g} convolutional) ".format(*gains.values())
        + "and Adap-Evol's τ were chosen on training images by one rule. Spikes leave out the "
        "input. The summed readout predicts from the output layer's input, not its spikes.",
        {task.name: task.settings(USUAL_RATE) | {"if_gain": gains[task.name]} for task in tasks}
        | {"seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 2, 6.2, sharey=True)
    analog = numbers["scores"].groupby("network").ann_percent.first()
    by_network = numbers["curves"].groupby("network", sort=False)
    for (network, curves), title, row in zip(by_network, ARCHITECTURES.values(), axes, strict=True):
        curves = curves.assign(spent=curves.groupby("model").spikes.cumsum())
        lowest = analog.min() - 10
        for ax, x, label in zip(
            row, ("time_ms", "spent"), ("Time (ms)", "Spikes per image so far"), strict=True
        ):
            plot_accuracy(ax, curves, analog[network], x)
            drawing.logarithmic(ax, "x", (1, 2, 5) if x == "time_ms" else (1,))
            shown = curves[x][curves.accuracy_percent > lowest]
            ax.set(title=title, xlabel=label, xlim=(0.7 * shown.min(), shown.max()))
        row[0].set(ylabel="Accuracy (%)", ylim=(lowest, analog.max() + 1))
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0], columns=4)
    return figure
