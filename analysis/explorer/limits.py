"""Axis limits that hold the present state, and stay put while the main slider moves."""

from typing import Any

import numpy as np

from evolbrian.dynamics.plane import Plane
from evolbrian.results import style

from .results import Overview, Snapshot
from .view import View


def present_states(name: str, snapshot: Snapshot) -> np.ndarray:
    """The extremes of a variable: its trace, and the equilibria that are not far from that."""
    trace = snapshot.outcome.course.traces[name]
    if snapshot.outcome.course.diverged:
        trace = trace[: max(1, len(trace) // 50)]
    rests = [float(point.state[name]) for point in snapshot.equilibria if point.attainable]
    return np.array([*(trace[[trace.argmin(), trace.argmax()]] if len(trace) else []), *rests])


def state_box(
    view: View, plane: Plane, snapshot: Snapshot, overview: Overview | None
) -> np.ndarray:
    """The limits of the phase plane, in SI units."""
    sides = []
    for name, k in zip(view.variables, plane.shown, strict=True):
        values: list[Any] = list(present_states(name, snapshot))
        courses = [outcome.course for outcome in overview.outcomes] if overview else []
        if extremes := [course.traces[name] for course in courses if not course.diverged]:
            low, high = np.array(extremes).T
            usual = [np.quantile(low, 0.1), np.quantile(high, 0.9)]
            # Runs that grow exponentially would leave nothing else visible.
            is_wild = np.ptp(usual) > 1e3 * np.abs([*values, plane.system.sizes[k]]).max()
            values += [] if is_wild else usual
        sides.append(style.padded(values, 0.14, plane.system.sizes[k]))
    if len(sides) == 1:
        rates = plane.rates(np.linspace(sides[0][0], sides[0][1], 50)[:, None], view.values)
        sides.append(style.padded([0, *np.quantile(np.nan_to_num(rates), [0.05, 0.9])], 0.6))
    return np.array(sides)


def holds_states(box: np.ndarray, view: View, snapshot: Snapshot) -> bool:
    extremes = (present_states(name, snapshot) for name in view.variables)
    return all(
        ((x >= low) & (x <= high)).all() for x, (low, high) in zip(extremes, box, strict=False)
    )


def present_eigenvalues(snapshot: Snapshot) -> np.ndarray:
    rows = [np.asarray(point.eigenvalues) for point in snapshot.equilibria]
    values = np.concatenate([snapshot.moving_eigenvalues, *rows])
    return values[np.isfinite(values)]


def eigenvalue_extent(snapshot: Snapshot, overview: Overview | None) -> tuple[np.ndarray, float]:
    """Eigenvalues that the panel should hold, and the usual size of the slowest real part."""
    values = present_eigenvalues(snapshot)
    slowest = np.abs(values.real[values.real != 0])
    leading = np.quantile(slowest, 0.2) if len(slowest) else 0.0
    if overview and not isinstance(overview.bifurcations, str) and overview.bifurcations.branches:
        rows = np.vstack([np.asarray(b.eigenvalues) for b in overview.bifurcations.branches])
        low, high = np.nanquantile(rows.real.min(1), 0.05), np.nanquantile(rows.real.max(1), 0.98)
        values = np.append(values, [low, high + 1j * np.nanquantile(rows.imag.max(1), 0.98)])
        leading = np.nanquantile(np.abs(rows.real).min(axis=1), 0.9)
    return values, float(leading)
