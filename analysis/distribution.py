"""Whether the rule moves the firing probability `rho` toward the distribution of section IV-A.

The section derives Eq. 7 as descent on the divergence from the density `exp(-rho/alpha)/alpha`,
with `gamma = -1 - 1/alpha`. A positive `gamma` makes `alpha` negative, and the density a rising
one. So there are two targets: that rising density, and the falling exponential that the text means.
"""

import numpy as np
import pandas as pd
from brian2 import ms
from evolbrian.analysis import drawing, gains
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from scipy.stats import entropy

from evolbrian.neurons import IF, AdapEvol, Evol
from evolbrian.simulation import Samples

MEANS, SHOWN_MEAN = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6), 0.2
M, NEURONS, DURATION_MS, WINDOW_MS, BINS = 2, 20, 10_000, 2000, 25
_CENTRES = (np.arange(BINS) + 0.5) / BINS


def exponential(slope: float) -> np.ndarray:
    """The share of each bin under a density on 0 to 1 that is proportional to `exp(slope rho)`."""
    return softmax(slope * _CENTRES)


def divergences(shares: np.ndarray, gamma: float) -> dict[str, float]:
    nearest = minimize_scalar(
        lambda slope: entropy(shares, exponential(slope), base=2), bounds=(-50, 0)
    )
    return {
        "from_rising_bits": entropy(shares, exponential(1 + gamma), base=2),
        "from_falling_bits": nearest.fun,
        "mean_rho": float(shares @ _CENTRES),
    }


def compute(study: Study) -> Measurements:
    neurons = {
        "IF": IF(),
        "Evol, released rule": Evol(rule="released", m=M),
        "Evol, paper's rule": Evol(m=M),
        "Adap-Evol, paper's rule": AdapEvol(m=M),
    }
    gamma = float(Evol().parameters["gamma"])
    levels = np.random.default_rng(study.seed).uniform(0, 2, (len(MEANS), NEURONS, DURATION_MS))
    stimulus = Samples((levels * np.reshape(MEANS, (-1, 1, 1))).reshape(-1, DURATION_MS))
    rows, densities = [], []
    for model, neuron in neurons.items():
        options = {"record": gains.to_record(neuron), "spike_times": False, "backend": "numpy"}
        run = study.simulate(neuron, DURATION_MS * ms, stimulus, **options)
        rho = gains.firing_probability(neuron, run, M).values.reshape(levels.shape)
        for mean, late in zip(MEANS, rho[..., -WINDOW_MS:], strict=True):
            shares = np.histogram(late, BINS, (0, 1))[0] / late.size
            labels = {"model": model, "mean_input": mean}
            rows.append(labels | divergences(shares, gamma))
            densities.append(labels | {"rho": _CENTRES, "density": shares * BINS})
    return Measurements(
        {"divergences": pd.DataFrame(rows), "densities": stacked(densities)},
        f"{NEURONS} neurons a point, with m = {M} and input drawn at each step uniformly from 0 to "
        f"twice its mean (seed {study.seed}). The last {WINDOW_MS / 1e3:g} s of "
        f"{DURATION_MS / 1e3:g} s are pooled in {BINS} bins. IF is where the others start from.",
        {"m": M, "gamma": gamma, "mean_input": MEANS, "neurons": NEURONS, "backend": "numpy"},
    )


def draw(numbers: Measurements) -> Figure:
    figure, axes = drawing.panels(1, 3, 3.7)
    shown = numbers["densities"][numbers["densities"].mean_input == SHOWN_MEAN]
    for model, rows in shown.groupby("model", sort=False):
        axes[0].plot(rows.rho, rows.density, **drawing.line(model))
    target = exponential(1 + numbers.settings["gamma"]) * BINS
    axes[0].plot(_CENTRES, target, label="The density that γ implies", **drawing.THEORY)
    axes[0].set(title=f"Mean input {SHOWN_MEAN}", xlabel="Firing probability ρ", xlim=(0, 1))
    axes[0].set(ylabel="Density (dimensionless)", ylim=(0, 7))
    titles = {
        "rising": "From the density that γ implies",
        "falling": "From any falling exponential",
    }
    for (kind, title), ax in zip(titles.items(), axes[1:], strict=True):
        for model, rows in numbers["divergences"].groupby("model", sort=False):
            ax.plot(rows.mean_input, rows[f"from_{kind}_bits"], marker="o", **drawing.line(model))
        drawing.logarithmic_at(ax, MEANS)
        drawing.logarithmic(ax, "y", (1, 2, 5))
        ax.set(title=title, xlabel="Mean input (thresholds per ms)", ylim=(0.1, 5))
        ax.set_ylabel("Kullback-Leibler divergence (bits)")
    drawing.letter(axes)
    drawing.legend_above(figure, axes[0])
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    return pd.DataFrame(
        {"Bits from the rising / falling target": model}
        | {
            f"Input {row.mean_input:g}": f"{row.from_rising_bits:.2f} / {row.from_falling_bits:.2f}"
            for row in rows.itertuples()
        }
        for model, rows in numbers["divergences"].groupby("model", sort=False)
    )
