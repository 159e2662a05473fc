"""`continuation`: the bifurcation diagram of a model in one parameter."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
from brian2 import Hz

from evolbrian.dynamics.all_branches import MAX_BRANCHES, Traced, trace_branches
from evolbrian.dynamics.branches import EquilibriumTracer, Event
from evolbrian.dynamics.diagram import BifurcationDiagram, BifurcationPoint, Branch
from evolbrian.dynamics.hopf import criticality, first_lyapunov
from evolbrian.dynamics.tracing import STALLED, UNBOUNDED, Curve
from evolbrian.dynamics.units import Span, named_state, si_span, si_spans, state_axes
from evolbrian.errors import SettingError
from evolbrian.flow.hybrid import HybridSystem
from evolbrian.flow.system import System
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.model import Neuron
from evolbrian.results.axes import Axis, axis_of


def continuation(
    model: Model,
    parameter: str,
    low: Any,
    high: Any,
    *,
    parameters: Values | None = None,
    ranges: Values | None = None,
    frozen: Iterable[str] = (),
    time: Any = None,
    cycles: bool = True,
    effort: float = 1,
) -> BifurcationDiagram:
    """Follow the equilibria and the periodic orbits, and locate their bifurcations.

    Args:
        model: A `Neuron`, a name, a model file, Brian2 `Equations` or a `NeuronGroup`.
        parameter: What to vary. A state variable is frozen, as in a fast-slow analysis.
        low, high: Its range, with its unit.
        parameters: Values that replace or complete the model's.
        ranges: `(low, high)` by state variable, to keep to a part of the state space.
        frozen: State variables to hold at their initial values.
        time: The moment at which to freeze a model that depends on `t`.
        cycles: False for the equilibria alone, which is quicker.
        effort: A factor on the work after which the search for cycles is given up.

    Example:
        >>> continuation("dx/dt = (r - x**2)/ms : 1", "r", -1, 1)
        Neuron: 1 branch(es) in r
          fold at 0
    """
    neuron = as_neuron(model, parameters, {parameter: high})
    span = si_span(neuron, parameter, (low, high))
    check_effort(effort)
    system, spans = (
        system_varying(neuron, [parameter], frozen, time, cycles),
        si_spans(neuron, ranges),
    )
    traced = trace_branches(system, parameter, span, spans, {})
    diagram = as_diagram(system, axis_of(neuron, parameter, span), span, traced)
    if not cycles:
        return diagram
    from evolbrian.dynamics.cycles.report import with_cycles  # SciPy's solvers take long to load

    return with_cycles(diagram, system, traced, spans, effort)


def check_effort(effort: Any) -> None:
    if not isinstance(effort, Real) or not 0 < float(effort) < np.inf:
        raise SettingError(f"effort must be a positive number, not {effort!r}.")


def system_varying(
    neuron: Neuron, varied: list[str], frozen: Iterable[str], time: Any, cycles: bool
) -> System:
    held = [frozen] if isinstance(frozen, str) else list(frozen)
    system = System(neuron, [*held, *(name for name in varied if name in neuron.states)], time)
    for name in varied:
        if system.uses(name):
            continue
        if not (cycles and neuron.reset and HybridSystem(system).uses(name)):
            raise SettingError(
                f"{name} is not in the differential equations, so it moves no equilibrium. "
                "To see its effect on spiking, use a simulated diagram such as fi_curve."
            )
    return system


def as_diagram(system: System, parameter: Axis, span: Span, traced: Traced) -> BifurcationDiagram:
    tracer = traced.tracer
    variables = state_axes(system, [curve.ys for curve in traced.curves])
    branches, points, notes = [], [], list(system.notes)
    if tracer is None:
        notes.append("No equilibrium was found in this range.")
    else:
        for curve in (_with_barriers(tracer, curve) for curve in traced.curves):
            eigenvalues = np.array([node.eigenvalues for node in curve.nodes])
            branches.append(
                Branch(
                    parameter.quantity(curve.ys[:, -1]),
                    named_state(variables, curve.ys),
                    eigenvalues * Hz,
                    is_stable(eigenvalues),
                    system.attainable(*tracer.split(curve.ys)),
                )
            )
        for event in sorted(traced.events, key=lambda event: event.node.y[-1]):
            if event.type != "corner":
                points.append(_point(tracer, event, parameter, variables))
            if event.source:
                what = "The stability jumps" if event.type == "corner" else "A fold lies"
                place = f"{parameter.name} = {parameter.text(_value(tracer, event), 5)}"
                notes.append(f"{what} at {place}, where {event.source} is not smooth.")
    problems = list(early_ends(tracer, traced.curves, [parameter])) if tracer else []
    notes += [text for text, _ in problems]
    if traced.lost:
        cause = f" The limit is {MAX_BRANCHES} branches: narrow the ranges of the variables."
        notes.append(
            f"{len(traced.lost)} equilibria, the first at {parameter.name} = "
            f"{parameter.text(traced.lost[0][-1])}, could not be continued and are left out."
            + (cause if len(branches) == MAX_BRANCHES else "")
        )
    converged = not traced.lost and not any(failed for _, failed in problems)
    name, notes = system.neuron.name, list(dict.fromkeys(notes))
    return BifurcationDiagram(name, parameter, span, variables, branches, points, notes, converged)


def _with_barriers(tracer: EquilibriumTracer, curve: Curve) -> Curve:
    """With a node on either side of each place where it crosses the threshold or a bound."""

    def is_attainable(y: np.ndarray) -> np.ndarray:
        return tracer.system.attainable(*tracer.split(y))

    nodes = list(curve.nodes)
    for k in np.flatnonzero(np.diff(is_attainable(curve.ys)))[::-1]:
        a, b = nodes[k : k + 2]
        for _ in range(20):
            if (middle := tracer.correct((a.y + b.y) / 2, a.tangent)) is None:
                break
            a, b = (middle, b) if is_attainable(middle.y) == is_attainable(a.y) else (a, middle)
        nodes[k + 1 : k + 1] = [
            node for node in (a, b) if all(node is not n for n in nodes[k : k + 2])
        ]
    return Curve(nodes, curve.ends)


def early_ends(
    tracer: EquilibriumTracer, curves: list[Curve], parameters: list[Axis]
) -> Iterator[tuple[str, bool]]:
    """A sentence for each curve that stops inside the range, and whether that is a failure."""
    sources, sides = tracer.system.switches
    for curve in curves:
        for node, end, outward in zip(
            (curve.nodes[0], curve.nodes[-1]), curve.ends, (-1, 1), strict=True
        ):
            values = node.y[tracer.state_count :]
            place = ", ".join(
                f"{axis.name} = {axis.text(value, 5)}"
                for axis, value in zip(parameters, values, strict=True)
            )
            if end == UNBOUNDED:
                yield f"A branch runs to infinity near {place}.", False
            elif end == STALLED:
                beyond = sides(*tracer.split(node.y + outward * 1e-6 * node.tangent))
                jumps = np.flatnonzero(beyond != node.sides)
                if len(jumps):
                    yield f"A branch ends at {place}, where {sources[jumps[0]]} jumps.", False
                else:
                    yield f"The continuation did not converge past {place}.", True


def is_stable(eigenvalues: np.ndarray) -> np.ndarray:
    return (eigenvalues.real < -1e-11 * np.abs(eigenvalues)).all(axis=-1)


def _value(tracer: EquilibriumTracer, event: Event) -> float:
    """The parameter at an event, without the rounding error that would show next to zero."""
    value = event.node.y[-1]
    return 0.0 if abs(value) < 1e-10 * tracer.floors[-1] else value


def _point(
    tracer: EquilibriumTracer, event: Event, parameter: Axis, variables: dict[str, Axis]
) -> BifurcationPoint:
    y = event.node.y
    state, changes = tracer.split(y)
    hopf: dict[str, Any] = {}
    if event.type == "hopf":
        sizes = tracer.weights(y)[: len(state)]
        coefficient = first_lyapunov(tracer.system, state, changes, sizes, event.frequency)
        hopf["criticality"] = criticality(coefficient)
        hopf["frequency"] = event.frequency / (2 * np.pi) * Hz
    return BifurcationPoint(
        event.type,
        parameter.quantity(_value(tracer, event)),
        named_state(variables, y),
        event.node.eigenvalues * Hz,
        bool(tracer.system.attainable(state, changes)),
        **hopf,
    )
