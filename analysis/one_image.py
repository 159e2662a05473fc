"""Evol paper, Figs. 5, 10 and 11: one image's input spikes, and the `dv` and `C` that follow."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import xarray as xr
from brian2 import ms
from evolbrian.analysis import drawing, gains
from evolbrian.analysis.activity import LAYERS
from evolbrian.analysis.conditions import USUAL_RATE, Task
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.model import Neuron
from evolbrian.networks import INPUT
from evolbrian.results.style import GREY, INK

CLASS, STEPS = 2, 100  # the paper shows a digit 2 for 100 ms
PERCENTILES = (0, 5, 25, 50, 75, 95, 100)


def _item(task: Task) -> int:
    return int(np.argmax(task.data.y == CLASS))


def _traces(task: Task, neuron: Neuron) -> dict[str, xr.Dataset]:
    record = ["spikes", *gains.to_record(neuron)]
    run = task.run(
        neuron, duration=STEPS * ms, trials=[_item(task)], record=record, backend="numpy"
    )
    return {layer: traces.isel(trial=0) for layer, traces in run.traces.items()}


def _measured(task: Task, tables: dict[str, pd.DataFrame], caption: str) -> Measurements:
    item = _item(task)
    settings = {"network": task.name, "item": item, "trials": 1, "rate_hz": USUAL_RATE}
    return Measurements(
        tables,
        f"{task.data_name}, one trial: test image {item}, the first of class {CLASS}, at "
        f"{USUAL_RATE} Hz, seed {task.study.seed}. {caption}",
        task.settings(USUAL_RATE) | settings | {"duration_ms": STEPS, "backend": "numpy"},
    )


def compute_encoding(study: Study) -> Measurements:
    task = Task(study, "fashion", "dense")  # the table holds the image, and this set's are bundled
    raster = _traces(task, task.neurons()["IF"])[INPUT]["spikes"].values.reshape(STEPS, -1)
    values = task.data.values(_item(task)).ravel()
    steps, pixels = np.nonzero(raster)
    tables = {
        "pixels": pd.DataFrame(
            {"pixel": range(len(values)), "value": values, "spikes": raster.sum(0)}
        ),
        "spikes": pd.DataFrame({"time_ms": steps + 1, "pixel": pixels}),
    }
    return _measured(task, tables, "A pixel fires in a step with probability value × rate × 1 ms.")


def draw_encoding(numbers: Measurements) -> Figure:
    figure, axes = drawing.mosaic("abcd;eeef", 5.2, height_ratios=(1, 1.25))
    pixels, spikes = numbers["pixels"], numbers["spikes"]
    images = {"Pixel values": pixels.value}
    for step in (1, 2):
        images[f"Spikes at {step} ms"] = pixels.pixel.isin(spikes.pixel[spikes.time_ms == step])
    images[f"Spikes in {STEPS} ms"] = pixels.spikes
    for (title, image), ax in zip(images.items(), axes.values(), strict=False):
        ax.imshow(image.to_numpy(float).reshape(28, 28), cmap="gray", interpolation="none")
        ax.set(title=title, xlabel="Column", xticks=[0, 14, 27], yticks=[0, 14, 27])
    axes["a"].set_ylabel("Row")
    axes["e"].plot(spikes.time_ms, spikes.pixel, "_", color=INK, ms=3, mew=0.5, rasterized=True)
    axes["e"].set(title="The 784 input neurons", xlabel="Time (ms)", ylabel="Pixel, row by row")
    axes["e"].set(xlim=(0, STEPS + 1), ylim=(len(pixels), 0))
    axes["f"].plot(pixels.value, pixels.spikes, ".", color=GREY, ms=3)
    axes["f"].plot([0, 1], [0, USUAL_RATE * STEPS / 1e3], label="Expected", **drawing.THEORY)
    axes["f"].set(title="Each pixel", xlabel="Pixel value", ylabel=f"Spikes in {STEPS} ms")
    axes["f"].legend(loc="upper left")
    drawing.letter(list(axes.values()))
    return figure


def _follow(study: Study, quantity: Callable[..., xr.DataArray], *models: str) -> Measurements:
    """Percentiles across each hidden layer, and every output neuron."""
    task = Task.of_figures(study, "dense")
    times, hidden, output = np.arange(1, STEPS + 1), [], []
    for model in models:
        neuron = task.neurons()[model]
        _, *inner, last = _traces(task, neuron).values()
        for layer, traces in zip(LAYERS["dense"][1:], inner, strict=False):
            bands = np.percentile(quantity(neuron, traces), PERCENTILES, axis=1)
            columns = {f"p{rank}": band for rank, band in zip(PERCENTILES, bands, strict=True)}
            hidden.append({"model": model, "layer": layer, "time_ms": times} | columns)
        columns = {f"class_{k}": trace for k, trace in enumerate(quantity(neuron, last).values.T)}
        output.append({"model": model, "time_ms": times} | columns)
    return _measured(
        task,
        {"output": stacked(output), "hidden": stacked(hidden)},
        f"Network {task.name}, released rule, τ = {task.tau_ms(USUAL_RATE):g} ms. A hidden "
        "layer is shown by its median, and bands that hold 50%, 90% and all of its neurons. In "
        "the output layer the image's class is in colour.",
    )


def compute_dv(study: Study) -> Measurements:
    return _follow(study, gains.potential_step, "IF", "Evol", "Adap-Evol")


def compute_capacitance(study: Study) -> Measurements:
    return _follow(study, lambda *given: 1 / gains.gain(*given), "Evol", "Adap-Evol")


def draw_layers(numbers: Measurements, label: str, same_scale: bool) -> Figure:
    by_model = numbers["output"].groupby("model", sort=False)
    rows = len(by_model)
    figure, axes = drawing.panels(rows, 3, 0.8 + 1.9 * rows, sharex=True, sharey=same_scale)
    for (model, output), row in zip(by_model, axes, strict=True):
        colour = drawing.COLOURS[model]
        hidden = numbers["hidden"][numbers["hidden"].model == model]
        for (layer, bands), ax in zip(hidden.groupby("layer"), row, strict=False):
            for low, high in (("p0", "p100"), ("p5", "p95"), ("p25", "p75")):
                ax.fill_between(bands.time_ms, bands[low], bands[high], fc=colour, alpha=0.25)
            ax.plot(bands.time_ms, bands.p50, color=colour)
            ax.set_title(f"{model}, {layer.lower()}")
        row[2].plot(output.time_ms, output.filter(like="class_"), color=GREY, linewidth=0.6)
        row[2].plot(output.time_ms, output[f"class_{CLASS}"], color=colour)
        row[2].set_title(f"{model}, output")
        row[0].set_ylabel(label)
    for ax in axes[-1]:
        ax.set(xlabel="Time (ms)", xlim=(0, STEPS))
    drawing.letter(axes)
    return figure


def summarise_layers(numbers: Measurements, name: str) -> pd.DataFrame:
    rows = []
    late = {key: table[table.time_ms > 0.8 * STEPS] for key, table in numbers.tables.items()}
    for model, output in late["output"].groupby("model", sort=False):
        means = output.filter(like="class_").mean()
        medians = late["hidden"][late["hidden"].model == model].groupby("layer").p50.mean()
        own, others = means[f"class_{CLASS}"], means.drop(f"class_{CLASS}")
        rows.append(
            {f"Mean {name} in the last 20 ms": model}
            | {f"{layer}, median": f"{median:.3f}" for layer, median in medians.items()}
            | {"The image's class": f"{own:.3f}"}
            | {"The other classes": f"{others.min():.3f} to {others.max():.3f}"}
        )
    return pd.DataFrame(rows)
