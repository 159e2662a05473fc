"""The stability diagram behind Theorem 1 of the BSNN paper."""

import numpy as np
import pandas as pd
import xarray as xr
from brian2 import ms
from evolbrian.analysis import drawing
from evolbrian.analysis.measurements import Measurements, stacked
from evolbrian.analysis.study import Study
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure

from evolbrian.dynamics.over_time import eigenvalues_over_time
from evolbrian.neurons import BifurcationCluster
from evolbrian.results.style import GREY, INK, add_legend

GAMMA, TAU_MS, DURATION_MS = 0.5, 10, 400
SIZES = (2, 4, 8)


def _growth(
    study: Study, cluster: BifurcationCluster, **sweep: np.ndarray
) -> tuple[xr.DataArray, xr.Dataset]:
    """The exponent of a small disturbance, in units of 1/tau, once the other modes have faded."""
    cluster = cluster.with_parameters(tau=TAU_MS * ms, u_1=1e-3)
    run = study.simulate(
        cluster,
        DURATION_MS * ms,
        sweep=sweep,
        record="u_sum",
        dt=0.2 * ms,
        record_dt=40 * ms,
        backend="numpy",
    )
    slopes = np.log(run["u_sum"]).differentiate("time")
    return slopes.isel(time=-1, drop=True) * TAU_MS / 1e3, run


def compute(study: Study) -> Measurements:
    couplings = np.arange(0.025, 1.25, 0.05)
    pair = BifurcationCluster(gamma=GAMMA)
    plane, _ = _growth(study, pair, lambda_1=couplings, lambda_2=couplings)
    random, gammas, clusters, lambdas = (
        np.random.default_rng(study.seed),
        np.arange(2, 31) / 20,
        [],
        {},
    )
    for size in SIZES:
        drawn = np.round(random.uniform(0.3, 1.7, size) * GAMMA / (size - 1), 3)
        cluster = BifurcationCluster(drawn, tau=TAU_MS * ms)
        growth, _ = _growth(study, cluster, gamma=gammas)
        start = study.simulate(cluster, 0.1 * ms, sweep={"gamma": gammas}, backend="numpy")
        values = np.asarray(eigenvalues_over_time(cluster, start).eigenvalues)[:, 0] * TAU_MS / 1e3
        lambdas[str(size)] = drawn.tolist()
        labels = {
            "size": size,
            "gamma": gammas,
            "criterion": cluster.with_parameters(gamma=gammas).criterion(),
            "growth": growth.values,
        }
        clusters += [
            labels | {"rank": rank, "eigenvalue": column.real, "imaginary": column.imag.round(9)}
            for rank, column in enumerate(values.T, 1)
        ]
    return Measurements(
        {"pair": plane.to_dataframe("growth").reset_index(), "clusters": stacked(clusters)},
        "Clusters of Eq. 3 without input or spikes, simulated from a small disturbance. "
        f"In (a) γ = {GAMMA}. In (b) and (c) the couplings λ "
        f"are random (seed {study.seed}), and γ runs from {gammas[0]:g} to {gammas[-1]:g}.",
        {"tau_ms": TAU_MS, "duration_ms": DURATION_MS, "lambdas": lambdas, "backend": "numpy"},
    )


def draw(numbers: Measurements) -> Figure:
    figure, (plane, spectrum, rule) = drawing.panels(1, 3, 3.4, width_ratios=(1.15, 1, 1))
    grid = numbers["pair"].pivot(index="lambda_2", columns="lambda_1", values="growth")
    mesh = plane.pcolormesh(
        grid.columns,
        grid.index,
        grid,
        cmap="RdBu_r",
        norm=TwoSlopeNorm(0, -0.75, 0.75),
        rasterized=True,
    )
    figure.colorbar(mesh, label="Simulated growth rate (1/τ)")
    edge = np.linspace(GAMMA**2 / 1.25, 1.25, 200)
    plane.plot(edge, GAMMA**2 / edge, **drawing.THEORY | {"linewidth": 1.2})
    plane.text(0.55, 0.52, "λ₁λ₂ = γ²")
    plane.set(title="Two neurons", xlabel="Coupling λ₁", ylabel="Coupling λ₂")
    by_size = numbers["clusters"].groupby("size")
    for (size, rows), colour, marker in zip(by_size, drawing.shades("BSNN", 3), "osD", strict=True):
        leading = rows[rows["rank"] == 1]
        rule.plot(
            leading.criterion, leading.growth, marker, color=colour, ms=3, label=f"{size} neurons"
        )
    for rank, curve in rows.groupby("rank"):
        label = "Leading eigenvalue" if rank == 1 else "The others"
        spectrum.plot(
            curve.gamma, curve.eigenvalue, color=INK if rank == 1 else GREY, lw=0.9, label=label
        )
    spectrum.plot(
        leading.gamma, leading.growth, marker, color=colour, ms=3, label="Simulated growth"
    )
    spectrum.set(title=f"{size} neurons", xlabel="Decay rate γ", ylabel="Eigenvalue (1/τ)")
    spectrum.set_ylim(top=0.9)
    rule.axvline(1, **drawing.THEORY)
    rule.set(title="Any size", xlabel="Σ λ / (γ + λ)", ylabel="Simulated growth rate (1/τ)")
    for ax, place in ((spectrum, "upper right"), (rule, "lower right")):
        ax.axhline(0, **drawing.ANALOG)
        add_legend(ax, loc=place, fontsize=8)
    drawing.letter([plane, spectrum, rule])
    return figure


def summarise(numbers: Measurements) -> pd.DataFrame:
    rows = []
    for size, table in numbers["clusters"].groupby("size"):
        positive = (table.eigenvalue > 0).groupby(table.gamma).sum()
        leading = table[table["rank"] == 1]
        agrees = (leading.growth > 0) == (leading.criterion > 1)
        rows.append(
            {
                "Neurons": size,
                "States that Theorem 1 allows": 2 ** (size - 1),
                "Positive eigenvalues seen": " or ".join(map(str, sorted(set(positive)))),
                "Largest imaginary part": f"{table.imaginary.abs().max():g}",
                "Runs that follow the criterion": f"{agrees.sum()} of {len(agrees)}",
            }
        )
    return pd.DataFrame(rows)
