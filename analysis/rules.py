"""The rule that the Evol paper prints, beside the one in its authors' code."""

import numpy as np
from brian2 import ms
from evolbrian.analysis import drawing, gains
from evolbrian.analysis.conditions import ARCHITECTURES, USUAL_RATE, Task
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.scores import curve_table, plot_accuracy, score_table
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.model import Neuron
from evolbrian.neurons import IF, AdapEvol, Evol

CURRENT, SINGLE_MS, WINDOW_MS = 0.3, 3000, 40
MOST_TRIALS = 2000


def _neurons() -> dict[str, Neuron]:
    return {"IF": IF()} | {
        f"{name}, {words}": kind(rule=rule)
        for name, kind in (("Evol", Evol), ("Adap-Evol", AdapEvol))
        for rule, words in (("released", "released rule"), ("paper", "paper's rule"))
    }


def compute(study: Study) -> Measurements:
    single, edges = [], np.arange(0, SINGLE_MS + 1, WINDOW_MS)
    for model, neuron in _neurons().items():
        record = gains.to_record(neuron)
        run = study.simulate(neuron, (SINGLE_MS + 1) * ms, CURRENT, record=record, backend="numpy")
        fired = np.searchsorted(np.round(run["spike_times"].values * 1e3), edges)
        rates = np.diff(fired, prepend=np.nan) * 1e3 / WINDOW_MS
        gain = gains.gain(neuron, run).values[edges]
        single.append({"model": model, "time_ms": edges, "gain": gain, "rate_hz": rates})
    tasks = [Task(study, "fashion", architecture, MOST_TRIALS) for architecture in ARCHITECTURES]
    series = [
        ({"network": task.name, "model": model}, task.runs(neuron))
        for task in tasks
        for model, neuron in _neurons().items()
    ]
    return Measurements(
        {"scores": score_table(series), "curves": curve_table(series), "single": stacked(single)},
        f"Left: one neuron under the constant input I = {CURRENT}. Networks: {tasks[0].sample()}, "
        f"Poisson input at {USUAL_RATE} Hz. Every parameter has its default, so Adap-Evol's τ is "
        "100 ms throughout.",
        tasks[0].settings(USUAL_RATE)
        | {"adap_evol_tau_ms": 100, "I": CURRENT, "seeds": study.seeds},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 3, 5.6, sharex="col")
    for model, trace in numbers["single"].groupby("model", sort=False):
        axes[0, 0].plot(trace.time_ms / 1e3, trace.gain, **drawing.line(model))
        axes[1, 0].plot(trace.time_ms / 1e3, trace.rate_hz, **drawing.line(model))
    drawing.logarithmic(axes[0, 0], "y")
    axes[0, 0].set(title="One neuron", ylabel="Gain 1/C (dimensionless)", ylim=(0.7, 100))
    axes[1, 0].set(title="One neuron", xlabel="Time (s)", ylabel="Firing rate (Hz)", ylim=(0, 1050))
    analog = numbers["scores"].groupby("network").ann_percent.first()
    lowest = min(analog.min() - 10, numbers["scores"].fa_percent.min() - 3)
    by_network = numbers["curves"].groupby("network", sort=False)
    for (network, curves), title, (accuracy, spikes) in zip(
        by_network, ARCHITECTURES.values(), axes.T[1:], strict=True
    ):
        plot_accuracy(accuracy, curves, analog[network])
        accuracy.set(title=title, ylabel="Accuracy (%)", ylim=(lowest, analog.max() + 1))
        for model, curve in curves.groupby("model", sort=False):
            spikes.plot(curve.time_ms, curve.spikes, **drawing.line(model))
        drawing.logarithmic(spikes, "y", (1, 2, 5))
        spikes.set(title=title, xlabel="Time (ms)", ylabel="Spikes per image per ms")
        spikes.set(xlim=(0, curves.time_ms.max()), ylim=(10, None))
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 1], columns=3)
    return figure
