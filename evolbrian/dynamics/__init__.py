"""Equilibria, bifurcations and spiking diagrams, derived from the equations that are simulated."""

from evolbrian.dynamics.one_parameter import continuation
from evolbrian.dynamics.over_time import eigenvalues_over_time
from evolbrian.dynamics.plane import phase_plane
from evolbrian.dynamics.spiking import (
    envelope,
    fi_curve,
    interval_diagram,
    regime_map,
    reset_diagram,
    set_point,
)
from evolbrian.dynamics.stability import equilibria, jacobian
from evolbrian.dynamics.two_parameters import bifurcation_curves

__all__ = [
    "bifurcation_curves",
    "continuation",
    "eigenvalues_over_time",
    "envelope",
    "equilibria",
    "fi_curve",
    "interval_diagram",
    "jacobian",
    "phase_plane",
    "regime_map",
    "reset_diagram",
    "set_point",
]
