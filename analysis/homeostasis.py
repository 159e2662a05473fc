"""Evol paper, Fig. 4: `E` under constant and random input, with the set point that Eq. 7 predicts.

Eq. 7 is at rest where `eps/E + gamma <I> = (1 + gamma) <I O>`. Evol has `eps` = 1, and in Adap-Evol
it decays to 0.
"""

import math

import numpy as np
import pandas as pd
from brian2 import ms
from evolbrian.analysis import drawing
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.integrate import quad
from scipy.optimize import brentq

from evolbrian.neurons import AdapEvol, Evol
from evolbrian.neurons.evol import set_point_constant
from evolbrian.simulation import Samples

MEANS = (0.3, 0.5, 0.8, 2.0)
DURATION_MS, SHOWN_MS, SAMPLE_MS, RATE_WINDOW_MS = 10_000, 4000, 20, 200
NEURONS = 20  # of each mean, under random input


def set_point_uniform(gamma: float, eps: float) -> tuple[float, float]:
    """`set_point_constant` for an input uniform from 0 to twice its mean, by renewal theory."""

    def steps_to_reach(x: float) -> float:
        """The mean number of uniform(0, 1) terms whose sum first passes `x`."""
        terms = ((k - x) ** k * math.exp(x - k) / math.factorial(k) for k in range(int(x) + 1))
        return sum(terms) if x >= 0 else 0

    def drift(x: float) -> float:
        """In units of the largest input, with the threshold at `x` of the largest steps."""
        silent = quad(lambda u: u * steps_to_reach(x - u), 0, min(x, 1))[0] / steps_to_reach(x)
        return eps * x + gamma / 2 - (1 + gamma) * (0.5 - silent)

    x = brentq(drift, 0, 10)
    return 1 / (2 * x), 1 / steps_to_reach(x)


def compute(study: Study) -> Measurements:
    # The first neuron of each mean gets it as a constant.
    levels = np.random.default_rng(study.seed).uniform(0, 2, (len(MEANS), 1 + NEURONS, DURATION_MS))
    levels[:, 0] = 1
    stimulus = Samples((levels * np.reshape(MEANS, (-1, 1, 1))).reshape(-1, DURATION_MS))
    kinds = {
        "constant": (slice(1), set_point_constant),
        "random": (slice(1, None), set_point_uniform),
    }
    edges = np.arange(0, DURATION_MS + 1, RATE_WINDOW_MS)
    traces, rates, points = [], [], []
    for model, neuron, eps in (("Evol", Evol(), 1), ("Adap-Evol", AdapEvol(), 0)):
        run = study.simulate(neuron, DURATION_MS * ms, stimulus, record="E", backend="numpy")
        gains = run["E"].values.reshape(levels.shape)
        spikes = np.round(run["spike_times"].values * 1e3).reshape(*levels.shape[:2], -1)
        for kind, (chosen, predict) in kinds.items():
            product, chance = predict(float(neuron.parameters["gamma"]), eps)
            for mean, E, times in zip(MEANS, gains[:, chosen], spikes[:, chosen], strict=True):
                labels = {"model": model, "input": kind, "mean_input": mean}
                hz = (
                    np.histogram(times[np.isfinite(times)], edges)[0]
                    * 1e3
                    / RATE_WINDOW_MS
                    / len(E)
                )
                shown = np.arange(0, SHOWN_MS + 1, SAMPLE_MS)
                traces.append(labels | {"time_ms": shown, "E": E[0, shown]})
                rates.append(labels | {"time_ms": edges[1:] - RATE_WINDOW_MS / 2, "rate_hz": hz})
                points.append(
                    labels
                    | {"E": E[:, DURATION_MS // 2 :].mean(), "predicted_E": product / mean}
                    | {"rate_hz": hz[len(hz) // 2 :].mean(), "predicted_rate_hz": 1e3 * chance}
                )
    return Measurements(
        {"traces": stacked(traces), "rates": stacked(rates), "set-points": pd.DataFrame(points)},
        "Single neurons under the paper's rule. Random input is drawn at each step, uniformly from "
        f"0 to twice its mean (seed {study.seed}); E is that of one neuron, and its rate the mean "
        f"of {NEURONS}. Dashed lines are the set points that Eq. 7 predicts, with nothing fitted.",
        {"mean_input": MEANS, "duration_ms": DURATION_MS, "neurons": NEURONS, "backend": "numpy"},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(2, 3, 5.2, sharex=True)
    keys = ["model", "input", "mean_input"]
    traces, rates = (numbers[table].groupby(keys) for table in ("traces", "rates"))
    by_model = numbers["set-points"].groupby("model", sort=False)
    for (model, points), (constant, random, firing) in zip(by_model, axes, strict=True):
        for (kind, rows), ax in zip(points.groupby("input"), (constant, random), strict=True):
            for row, colour in zip(
                rows.itertuples(), drawing.shades(model, len(rows)), strict=True
            ):
                trace, rate = (
                    by.get_group((model, kind, row.mean_input)) for by in (traces, rates)
                )
                ax.plot(trace.time_ms / 1e3, trace.E, color=colour, linewidth=1.6)
                ax.axhline(row.predicted_E, label="Predicted set point", **drawing.THEORY)
                name = f"{'I' if kind == 'constant' else '⟨I⟩'} = {row.mean_input:g}"
                _note(ax, name, row.predicted_E)
                firing.plot(rate.time_ms / 1e3, rate.rate_hz, color=colour, linewidth=1)
            firing.axhline(row.predicted_rate_hz, **drawing.THEORY)
            _note(firing, kind, row.predicted_rate_hz)
            ax.set(title=f"{model}, {kind} input", ylabel="Gain E (dimensionless)")
            ax.set_ylim(0, 1.12 * points.predicted_E.max())
        firing.set(title=f"{model}, all eight inputs", ylabel="Firing rate (Hz)", ylim=(0, 1120))
    for ax in axes[1]:
        ax.set(xlabel="Time (s)", xlim=(0, SHOWN_MS / 1e3))
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0, 0])
    return figure


def _note(ax: Axes, text: str, height: float) -> None:
    """Name a line beside its right end."""
    ax.text(1.02, height, text, transform=ax.get_yaxis_transform(), va="center", fontsize=8)


def summarise(numbers: Measurements) -> pd.DataFrame:
    """Over the second half of the run, as the range across the four means."""
    rows = []
    for (model, kind), points in numbers["set-points"].groupby(["model", "input"], sort=False):
        product = points.E * points.mean_input
        rows.append(
            {
                "Model": model,
                "Input": kind,
                "E × mean input": f"{product.min():.3f} to {product.max():.3f}",
                "Predicted": f"{(points.predicted_E * points.mean_input).iloc[0]:.3f}",
                "Rate (Hz)": f"{points.rate_hz.min():.0f} to {points.rate_hz.max():.0f}",
                "Predicted (Hz)": f"{points.predicted_rate_hz.iloc[0]:.0f}",
            }
        )
    return pd.DataFrame(rows)
