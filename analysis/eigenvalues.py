"""BSNN paper, Fig. 1: how the eigenvalue `gamma` of Eq. 1 sets a neuron's firing rate."""

import numpy as np
import pandas as pd
from brian2 import Hz, ms
from evolbrian.analysis import drawing
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure

from evolbrian.neurons import EigenLIF

TAU_MS, DT_MS, DURATION_MS = 10, 0.01, 200
GAMMAS = (-1, -0.5, 0, 0.5, 1)
INPUTS = (0.5, 1.2, 2)
COURSE_GAMMAS, COURSE_INPUT, COURSE_MS = (0, -1, -0.5, 1), 1.2, 50
STRONG_INPUT = 100
_COLOURS = dict(zip(GAMMAS, ("#2166ac", "#67a9cf", "#666666", "#ef8a62", "#b2182b"), strict=True))


def _frequencies(
    study: Study, gammas: np.ndarray, inputs: np.ndarray, slowed: int = 1
) -> pd.DataFrame:
    """Slowing the neuron is the same as shortening the step, and needs no other build."""
    neuron = EigenLIF(tau=slowed * TAU_MS * ms)
    sweep = {"gamma": gammas, "I": inputs}
    run = study.simulate(neuron, DURATION_MS * ms, sweep=sweep, record=[], dt=DT_MS * ms)
    # The run starts from the reset, and a spike bears the time at which its step began.
    elapsed = run["spike_times"].fillna(0).max("spike") + DT_MS / 1e3
    table = (slowed * run["spike_count"] / elapsed).to_dataframe("simulated_hz").reset_index()
    return table.assign(closed_form_hz=closed_form(table.gamma.to_numpy(), table.I.to_numpy()))


def closed_form(gamma: np.ndarray | float, current: np.ndarray | float) -> np.ndarray:
    gamma, current = np.broadcast_arrays(gamma, current)
    return np.asarray(EigenLIF(tau=TAU_MS * ms, gamma=gamma, I=current).frequency() / Hz)


def _closed_course(gamma: float, times: np.ndarray) -> np.ndarray:
    since_spike = times % (1e3 / closed_form(gamma, COURSE_INPUT)) / TAU_MS
    return COURSE_INPUT * (np.expm1(gamma * since_spike) / gamma if gamma else since_spike)


def compute(study: Study) -> Measurements:
    run = study.simulate(
        EigenLIF(tau=TAU_MS * ms, I=COURSE_INPUT),
        COURSE_MS * ms,
        sweep={"gamma": COURSE_GAMMAS},
        record="u",
        dt=DT_MS * ms,
        record_dt=0.1 * ms,
        backend="numpy",
    )
    times = run["time"].values * 1e3
    courses = [
        {"gamma": gamma, "time_ms": times, "u": u, "closed_form_u": _closed_course(gamma, times)}
        for gamma, u in zip(COURSE_GAMMAS, run["u"].values, strict=True)
    ]
    gammas = np.array(GAMMAS)
    return Measurements(
        {
            "by-eigenvalue": _frequencies(study, np.arange(-10, 11) / 10, np.array(INPUTS)),
            "by-input": _frequencies(study, gammas, np.arange(0, 21) / 5),
            "strong-input": _frequencies(study, gammas, np.array([STRONG_INPUT]), slowed=1000),
            "courses": stacked(courses),
        },
        f"Single neurons of Eq. 1 with τ = {TAU_MS} ms, threshold 1 and reset 0, simulated in "
        f"steps of {DT_MS} ms. In (a) and (b), dots are simulated and lines are the closed form. "
        f"In (c) to (f) the input is I = {COURSE_INPUT}, and the dashed line is the closed form.",
        {"tau_ms": TAU_MS, "dt_ms": DT_MS, "duration_ms": DURATION_MS, "I": COURSE_INPUT},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.mosaic("aabb;cdef", 5.4, height_ratios=(1.9, 1))
    gammas, inputs = np.linspace(-1, 1, 1001), np.linspace(0, 4, 2001)
    by_input = numbers["by-eigenvalue"].groupby("I")
    for (current, rows), grey in zip(by_input, ("0.6", "0.35", "0"), strict=True):
        axes["a"].plot(gammas, closed_form(gammas, current), color=grey, linewidth=1)
        axes["a"].plot(rows.gamma, rows.simulated_hz, "o", color=grey, label=f"I = {current:g}")
    axes["a"].axvline(0, **drawing.ANALOG)
    axes["a"].set(title="Eigenvalue and frequency", xlabel="Eigenvalue γ (in units of 1/τ)")
    for gamma, rows in numbers["by-input"].groupby("gamma"):
        axes["b"].plot(inputs, closed_form(gamma, inputs), color=_COLOURS[gamma], linewidth=1)
        axes["b"].plot(rows.I, rows.simulated_hz, "o", color=_COLOURS[gamma], label=_named(gamma))
    axes["b"].set(title="Input and frequency", xlabel="Input I (thresholds)")
    for ax in (axes["a"], axes["b"]):
        ax.set_ylabel("Firing frequency (Hz)")
        ax.legend(reverse=True, loc="upper left", handletextpad=0.1)
    for (gamma, course), key in zip(
        numbers["courses"].groupby("gamma", sort=False), "cdef", strict=True
    ):
        axes[key].plot(course.time_ms, course.u, color=_COLOURS[gamma], linewidth=2.6, alpha=0.6)
        axes[key].plot(course.time_ms, course.closed_form_u, **drawing.THEORY)
        axes[key].set(title=_named(gamma), xlabel="Time (ms)", xlim=(0, COURSE_MS), ylim=(0, 1.05))
    axes["c"].set_ylabel("Potential u (thresholds)")
    drawing.letter(list(axes.values()))
    return figure


def _named(gamma: float) -> str:
    return f"γ = {gamma:g}".replace("-", "−")


def summarise(numbers: Measurements) -> pd.DataFrame:
    table = pd.concat([numbers["by-eigenvalue"], numbers["strong-input"]])
    table = table[table.gamma.isin(GAMMAS)]
    rows = [
        {"Simulated (closed form), Hz": f"I = {current:g}"}
        | {
            _named(row.gamma): f"{row.simulated_hz:,.1f} ({row.closed_form_hz:,.1f})"
            for row in cells.itertuples()
        }
        for current, cells in table.groupby("I")
    ]
    return pd.DataFrame(rows)
