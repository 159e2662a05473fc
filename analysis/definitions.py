"""Evol paper, Figs. 2 and 3: the factor `eps` and the firing probability `rho`."""

import numpy as np
import pandas as pd
from brian2 import ms
from evolbrian.analysis import drawing, gains
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.neurons import AdapEvol, Evol
from evolbrian.results.style import INK

TAUS_MS = (25, 50, 100, 200)
CURRENT = 0.07
SLOPES = (2, 8)  # the paper asks only for m > 1


def compute_epsilon(study: Study) -> Measurements:
    sweep = {"tau": TAUS_MS * ms}
    run = study.simulate(AdapEvol(), 500 * ms, record="eps", sweep=sweep, backend="numpy")
    ends = np.arange(1, run.sizes["time"] + 1)  # a step uses the time at its end
    curves = [
        {"tau_ms": tau, "time_ms": ends, "eps": eps}
        for tau, eps in zip(TAUS_MS, run["eps"].values, strict=True)
    ]
    return Measurements(
        {"curves": stacked(curves)},
        "Recorded from one Adap-Evol neuron for each time constant (Eq. 9). Dots mark t = τ/2, "
        "where ε is 1/2.",
        {"tau_ms": TAUS_MS, "backend": "numpy"},
    )


def draw_epsilon(numbers: Measurements) -> Figure:
    figure, ax = drawing.panels(1, 1, 3.4)
    by_tau = numbers["curves"].groupby("tau_ms")
    for (tau, curve), colour in zip(by_tau, drawing.shades("Adap-Evol", len(by_tau)), strict=True):
        ax.plot(curve.time_ms, curve.eps, color=colour, label=f"τ = {tau} ms")
        ax.plot(tau / 2, 0.5, "o", color=colour)
    ax.set(xlabel="Time since the input began (ms)", ylabel="ε (dimensionless)")
    ax.set(xlim=(0, 500), ylim=(0, 0.8))
    ax.legend()
    return figure


def compute_probability(study: Study) -> Measurements:
    curves = []
    for m in SLOPES:
        neuron = Evol(I=CURRENT, m=m)
        run = study.simulate(neuron, 100 * ms, record=gains.to_record(neuron), backend="numpy")
        curves.append(
            {
                "m": m,
                "time_ms": np.arange(1, run.sizes["time"] + 1),
                "v": gains.peak_potential(neuron, run).values,
                "rho": gains.firing_probability(neuron, run, m).values,
                "spike": np.isin(run["time"].round(6), run["spike_times"].round(6)).astype(int),
            }
        )
    return Measurements(
        {"curves": stacked(curves)},
        f"One Evol neuron for each m, under the paper's rule and the constant input I = {CURRENT}. "
        "Eq. 10 is applied to the potential before the reset.",
        {"I": CURRENT, "m": SLOPES, "backend": "numpy"},
    )


def draw_probability(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 2, 4.0, sharex=True, sharey="row")
    for (m, curve), column in zip(numbers["curves"].groupby("m"), axes.T, strict=True):
        fired = curve[curve.spike == 1]
        for ax, variable in zip(column, ("v", "rho"), strict=True):
            ax.plot(curve.time_ms, curve[variable], **drawing.line("Evol"))
            ax.plot(fired.time_ms, fired[variable], "o", color=INK, ms=3, label="Spike")
            ax.set(title=f"m = {m}", xlim=(0, 101))
        column[0].axhline(1, label="Threshold", **drawing.ANALOG)
        column[1].set(xlabel="Time (ms)", ylim=(0, 1.05))
    axes[0, 0].set(ylabel="v (thresholds)", ylim=(0, None))
    axes[1, 0].set_ylabel("Firing probability ρ")
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0])
    return figure


def summarise_probability(numbers: Measurements) -> pd.DataFrame:
    means = numbers["curves"].pivot_table("rho", "m", "spike").map("{:.2f}".format)
    return means.rename(columns={0: "Mean ρ between spikes", 1: "Mean ρ at a spike"}).reset_index()
