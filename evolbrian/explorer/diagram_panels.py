"""The diagrams: the model across one or two parameters, with the present point marked."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from evolbrian.dynamics.diagram import BifurcationDiagram, Branch
from evolbrian.dynamics.units import Span
from evolbrian.errors import ModelError
from evolbrian.explorer import jobs
from evolbrian.explorer.calculator import Inquiry, Job
from evolbrian.explorer.charts import (
    GUIDE,
    PREDICTED,
    PRESENT,
    Chart,
    Landmark,
    Look,
    Mark,
    Panel,
    dot,
    limits,
)
from evolbrian.explorer.defaults import round_step
from evolbrian.explorer.jobs import Course
from evolbrian.explorer.run_panels import orbiting, resting, trajectory
from evolbrian.explorer.theory import Prediction, predicted
from evolbrian.explorer.view import Focus, Move, View
from evolbrian.results import style
from evolbrian.results.axes import EIGENVALUES, RATE, TIME, Axis

_BRANCHES = [
    (Look("line", size=1.3, dash="dashed"), "unstable"),
    (Look("line", size=2.2), "stable"),
    (Look("line", style.GREY, 1.3, "dotted"), "out of reach"),
]
_CYCLES = {
    True: (Look("line", style.BLUE, 2.2), "stable cycles"),
    False: (Look("line", style.BLUE, 1.3, "dashed"), "unstable cycles"),
}
_SHAPES: dict[str, Any] = {"s": "square", "o": "circle", "D": "diamond"}
_UP, _DOWN = Look("circle", style.INK, 4), Look("circle", style.ORANGE, 6, is_hollow=True)
_UNSETTLED = Look("x", style.GREY, 7)
_REGIME_COLOURS = {
    **{"silent": "#f4f5f7", "transient": "#e3edf4", "tonic": "#bfdcef"},
    **{"irregular": "#dcc8e8", "bursting": "#f6cfb2", "oscillating": "#c4e8dc"},
}


def diagram(view: View, ask: Inquiry) -> Panel | None:
    panel = Panel(f"{view.diagram.capitalize()} diagram".replace("Two parameters", "Two-parameter"))
    _KINDS[view.diagram](view, _Asking(ask, panel), panel)
    return panel if panel.charts or not ask.missing else None


class _Asking:
    """Gives None in place of an error, which the panel then shows, as it does a result's notes."""

    def __init__(self, inquiry: Inquiry, panel: Panel) -> None:
        self.inquiry, self.panel = inquiry, panel

    def __call__(self, job: Job) -> Any:
        result, panel = self.inquiry(job), self.panel
        if isinstance(result, Exception):
            panel.warnings.append(str(result))
            return None
        checks = (getattr(result, name, None) for name in ("converged", "cycles_converged"))
        said = panel.warnings if False in checks else panel.notes
        said += [note for note in getattr(result, "notes", []) if note not in said]
        if isinstance(result, BifurcationDiagram):
            panel.notes += [remark for remark in result.remarks() if remark not in said]
        return result


def _span(view: View, name: str, side: str = "x") -> Span:
    return view.zoom.get(f"diagram.{side}") or view.span(name)


def _rounded(axis: Axis, value: float, span: Span) -> float:
    """Without the digits that a click cannot mean."""
    step = round_step(np.ptp(span) / axis.size / 400)
    return float(f"{round(value / axis.size / step) * step:.12g}") * axis.size


def _along(view: View, panel: Panel, y: Axis, marks: list[Mark], *also: Any) -> Chart:
    """Add a chart against the parameter, with limits for its marks and for `also`."""
    name, span = view.parameter, _span(view, view.parameter)
    x = view.axis(name)
    y_span = view.zoom.get(f"diagram.{len(panel.charts)}") or limits(y, [*_usual(marks), *also])
    chart = Chart(x, y, span, y_span, marks, lambda at, _: Move({name: _rounded(x, at, span)}))
    chart.add_guide(PRESENT, x=view.value(name))
    panel.charts.append(chart)
    return chart


def _usual(marks: list[Mark]) -> Iterator[np.ndarray]:
    """Heights, less those of a branch on its way to infinity, which would flatten the rest."""
    lines = [mark for mark in marks if mark.look.shape == "line" and len(mark.x) > 1]
    yield from (mark.y for mark in marks if mark.look.shape != "line")
    heights = np.concatenate([np.zeros(0), *(mark.y for mark in lines)])
    widths = np.concatenate([np.zeros(0), *(np.abs(np.gradient(mark.x)) for mark in lines)])
    if (known := np.isfinite(heights) & np.isfinite(widths)).any():
        heights, widths = heights[known], widths[known] + 1e-300
        usual = np.quantile(heights, [0.05, 0.95], weights=widths, method="inverted_cdf")
        yield usual if np.ptp(heights) > 12 * np.ptp(usual) > 0 else heights


def _look_of(kind: str, is_hollow: bool = False) -> Look:
    own = style.POINT_STYLES.get(kind, {"marker": "D", "color": style.PURPLE})
    return Look(_SHAPES.get(own["marker"], "triangle"), own["color"], 9, is_hollow=is_hollow)


def _floats(state: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in state.items()}


def _branches(
    view: View, found: BifurcationDiagram, heights: Callable[[Branch], Any], ask: _Asking
) -> list[Mark]:
    marks = []
    for branch in found.branches:
        for kind, part in style.runs(np.where(branch.attainable, branch.stable, 2)):
            look, label = _BRANCHES[kind]
            lead = partial(_on_branch, view, found, branch, part.start, ask.inquiry)
            for line in np.atleast_2d(np.asarray(heights(branch))):
                marks.append(Mark(look, np.asarray(branch.values)[part], line[part], label, lead))
    return marks


def _on_branch(
    view: View, found: BifurcationDiagram, branch: Branch, first: int, ask: Inquiry, place: float
) -> Move:
    """The very equilibrium under a click, which lies between two computed ones."""
    name, indices = found.parameter.name, np.arange(len(branch.stable))
    columns = {key: np.asarray(column) for key, column in branch.states.items()}
    value = float(np.interp(first + place, indices, np.asarray(branch.values)))
    value = _rounded(view.axis(name), value, found.span)
    near = np.array([np.interp(first + place, indices, column) for column in columns.values()])
    there = view.with_values({name: value}).choosing(frozen=[*view.frozen, *{name} & {view.slow}])
    sizes = np.array([np.ptp(view.spans[key]) for key in columns])
    for point in ask(jobs.equilibria(there)):
        if np.all(np.abs([*_floats(point.state).values()] - near) < 0.01 * sizes):
            move = resting(there, point)
            return move._replace(values={**move.values, name: value})
    node = round(first + place)  # next to a fold, the rounded value may have none
    state = {key: float(column[node]) for key, column in columns.items()}
    return Move(state | {name: float(branch.values[node])}, Focus("rest", near[0]))


def _special_points(
    view: View, found: BifurcationDiagram, panel: Panel, height: Callable[[Any], Any]
) -> list[Mark]:
    x, marks = view.axis(found.parameter.name), []
    for point in found.points:
        state = _floats(point.state)
        focus = Focus("rest", next(iter(state.values())))
        move = Move(state | {x.name: float(point.value)}, focus)
        look = _look_of(point.type, point.criticality == "subcritical")
        place = f"{x.name} = {x.text(point.value, 7)}"
        detail = "" if point.frequency is None else f"frequency {RATE.text(point.frequency, 5)}"
        name = point.description + " (out of reach)" * (not point.attainable)
        marks.append(
            _landmark(panel, Landmark(look, name, place, move, detail), point.value, height(point))
        )
    return marks


def _landmark(panel: Panel, landmark: Landmark, x: Any, y: Any) -> Mark:
    panel.landmarks.append(landmark)
    return Mark(landmark.look, x, y, landmark.name, lambda _: landmark.move, is_in_legend=False)


def _families(view: View, found: BifurcationDiagram, heights: Callable[[Any], Any]) -> list[Mark]:
    marks = []
    for family in found.families:
        for is_stable, part in style.runs(np.asarray(family.stable)):
            look, label = _CYCLES[bool(is_stable)]
            lead = partial(_on_family, view, found, family, part.start)
            for line in np.atleast_2d(np.asarray(heights(family))):
                marks.append(Mark(look, np.asarray(family.values)[part], line[part], label, lead))
    return marks


def _on_family(
    view: View, found: BifurcationDiagram, family: Any, first: int, place: float
) -> Move:
    """The very orbit under a click, or else the nearest that was computed."""
    x, node = view.axis(found.parameter.name), round(first + place)
    value, rate = (
        float(np.interp(first + place, np.arange(len(column)), np.asarray(column)))
        for column in (family.values, 1 / family.periods)
    )
    value = _rounded(x, value, found.span)
    # A family that turns or rises steeply may have no such orbit at the rounded value.
    if found.span[0] <= value <= found.span[1] and rate > 0:
        cycles = found.cycles_at(x.quantity(value))
        alike = [
            c
            for c in cycles
            if c.stable == family.stable[first] and abs(float(c.period) * rate - 1) < 0.03
        ]
        if alike:
            move = orbiting(min(alike, key=lambda cycle: abs(float(cycle.period) * rate - 1)))
            return move._replace(values={**move.values, x.name: value})
    state, low, high = (
        {name: float(column[node]) for name, column in table.items()}
        for table in (family.states, family.low, family.high)
    )
    return Move(
        state | {x.name: float(family.values[node])},
        Focus.on_cycle(family.periods[node], low, high),
    )


def _cycle_points(
    view: View, found: BifurcationDiagram, panel: Panel, height: Callable[[Any], Any]
) -> list[Mark]:
    x, marks = view.axis(found.parameter.name), []
    for point in found.cycle_points:
        move = Move(
            _floats(point.state) | {x.name: float(point.value)},
            Focus.on_cycle(point.period, point.low, point.high),
        )
        place = f"{x.name} = {x.text(point.value, 7)}"
        detail = f"period {TIME.text(point.period, 5)}" * (not point.is_endless)
        landmark = Landmark(_look_of(point.type), point.type, place, move, detail)
        marks.append(_landmark(panel, landmark, point.value, height(point)))
    panel.landmarks.sort(key=lambda landmark: landmark.move.values[x.name])
    return marks


def _in_stages(job: Callable[..., Job], ask: _Asking) -> Any:
    """The equilibria alone stand in while the cycles are being followed."""
    whole, inquiry = job(cycles=True), ask.inquiry
    is_due = not inquiry.waits and inquiry.calculator.known(whole) is None
    equilibria = inquiry(job(cycles=False)) if is_due else None
    return ask(whole) or (None if isinstance(equilibria, Exception) else equilibria)


def _skeleton(view: View, name: str, span: Span, y: str, ask: _Asking, panel: Panel) -> Any:
    """The marks of a continuation, or None while there is none."""
    if (found := _in_stages(partial(jobs.continuation, view, name, span), ask)) is None:
        return None
    return [
        *_branches(view, found, lambda branch: branch.states[y], ask),
        *_families(view, found, lambda family: [family.low[y], family.high[y]]),
        *_special_points(view, found, panel, lambda point: point.state[y]),
        *_cycle_points(view, found, panel, lambda point: point.high[y]),
    ]


def _bifurcation(view: View, ask: _Asking, panel: Panel) -> None:
    name, y = view.parameter, view.variables[0]
    if (marks := _skeleton(view, name, _span(view, name), y, ask, panel)) is not None:
        chart = _along(view, panel, view.axis(y), marks)
        for point in ask(jobs.equilibria(view)) or ():
            look, here = dot(point.stable, style.GREEN, 8), view.value(name)
            chart.marks.append(Mark(look, here, point.state[y], point.kind, is_in_legend=False))


def _eigenvalues(view: View, ask: _Asking, panel: Panel) -> None:
    span = _span(view, view.parameter)
    if (found := ask(jobs.continuation(view, view.parameter, span, cycles=False))) is None:
        return
    marks = _branches(view, found, lambda branch: np.asarray(branch.eigenvalues).real.T[:3], ask)
    marks += _special_points(view, found, panel, lambda _: 0)
    _along(view, panel, EIGENVALUES._replace(name="Re \u03bb"), marks, 0).add_guide(GUIDE, y=0)
    values, theory = _theory(view, span)
    if np.isfinite(theory.criterion).any():
        marks = [Mark(Look("line", style.BLUE, 2), values, theory.criterion, "criterion")]
        _along(view, panel, Axis.in_unit("criterion", ""), marks, 1).add_guide(GUIDE, y=1)
    elif len(view.moving) > 3:
        panel.notes.append("These are the three largest real parts.")


def _theory(view: View, span: Span) -> tuple[np.ndarray, Any]:
    values, rows = np.linspace(span[0], span[1], 61), []
    for value in values:
        rows.append(Prediction())
        with suppress(ModelError):
            rows[-1] = predicted(view, {view.parameter: value})
    return values, Prediction(*np.transpose(rows))


def _measured(data: Any, name: str, x: np.ndarray, look: Look, label: str) -> list[Mark]:
    """Dots, with crosses for those that had not settled. One with no value lies at zero."""
    heights, settled = data[name].values, data["settled"].values
    return [
        Mark(look, x[settled], heights[settled], label),
        Mark(_UNSETTLED, x[~settled], np.nan_to_num(heights[~settled]), "not settled"),
    ]


def _simulated_rates(data: Any, name: str) -> Iterator[Mark]:
    """From below, and from above where that differs. An oscillation with no spikes has none."""
    up, down = (data.sel(direction=side) for side in ("up", "down"))
    differs = ~np.isclose(down["rate"], up["rate"], rtol=0.01) | ~down["settled"].values
    for part, look, label in (
        (up, _UP, "simulated"),
        (down.isel({name: differs}), _DOWN, "from above"),
    ):
        part = part.isel({name: part["regime"].values != "oscillating"})
        yield from _measured(part, "rate", part[name].values, look, label)


def _frequency(view: View, ask: _Asking, panel: Panel) -> None:
    """Exact rates of the cycles, and simulated ones, which irregular firing has too."""
    span, marks = _span(view, view.parameter), list[Mark]()
    curve = ask(jobs.rates(view, span)) if view.neuron.threshold else None
    found = None
    if view.neuron.max_dt is None or not view.neuron.threshold:
        found = ask(jobs.continuation(view, view.parameter, span, cycles=True))
    if curve is not None:
        marks += _simulated_rates(curve.data, view.parameter)
    if found is not None:

        def rate_at(point: Any) -> float:
            family = found.families[point.family]
            nearest = np.abs(np.asarray(family.periods) - float(point.period)).argmin()
            return 0 if point.is_endless else float(family.rates[nearest])

        marks += _families(view, found, lambda family: family.rates)
        marks += _special_points(view, found, panel, lambda point: point.frequency or 0)
        marks += _cycle_points(view, found, panel, rate_at)
    if curve is not None or found is not None:
        values, theory = _theory(view, span)
        marks.append(Mark(PREDICTED, values, theory.rate, "predicted"))
        _along(view, panel, RATE._replace(name="frequency"), marks, 0)


def _set_point(view: View, ask: _Asking, panel: Panel) -> None:
    span, name = _span(view, view.parameter), view.variables[-1]
    if (found := ask(jobs.set_points(view, span))) is None:
        return
    x, (values, theory) = found.data[view.parameter].values, _theory(view, span)
    rows = [
        (view.axis(name), "value", theory.gain if name == "E" else np.nan * values),
        (RATE._replace(name="rate"), "rate", theory.rate),
    ]
    for y, column, expected in rows:
        marks = _measured(found.data, column, x, dot(True, style.BLUE, 7), "simulated")
        _along(view, panel, y, [Mark(PREDICTED, values, expected, "predicted"), *marks])


def _two_parameters(view: View, ask: _Asking, panel: Panel) -> None:
    if view.second is None:
        panel.warnings.append("The model has only one parameter.")
        return
    spans = {
        view.parameter: _span(view, view.parameter),
        view.second: _span(view, view.second, "0"),
    }
    (x, y), marks = map(view.axis, spans), list[Mark]()
    if (found := _in_stages(partial(jobs.curves, view, spans), ask)) is not None:
        marks += _loci(found, x, y, panel)
    regimes = ask(jobs.regimes(view, spans)) if view.neuron.threshold else None
    if regimes is not None:
        marks += _regime_cells(regimes.data, x, y)
    if found is None and regimes is None:
        return

    def go(*place: float) -> Move:
        pairs = zip((x, y), place, strict=True)
        return Move({axis.name: _rounded(axis, at, spans[axis.name]) for axis, at in pairs})

    panel.charts = [chart := Chart(x, y, spans[x.name], spans[y.name], marks, go)]
    here = view.value(x.name), view.value(y.name)
    chart.add_guide(GUIDE._replace(colour=style.GREY), x=here[0])
    chart.add_guide(GUIDE._replace(colour=style.GREY), y=here[1])
    marks.append(Mark(dot(True, size=8), *here, "present values", is_in_legend=False))


def _loci(found: Any, x: Axis, y: Axis, panel: Panel) -> Iterator[Mark]:
    for curve in found.curves:
        look = Look("line", _look_of(curve.type).colour, 2)
        yield Mark(look, curve.values[x.name], curve.values[y.name], style.spelled(curve.type))
    for point in found.points:
        values = _floats(point.values)
        place = "\n".join(f"{axis.name} = {axis.text(values[axis.name], 7)}" for axis in (x, y))
        move = Move(values | _floats(point.state))
        landmark = Landmark(_look_of(point.type), style.spelled(point.type), place, move)
        yield _landmark(panel, landmark, values[x.name], values[y.name])


def _regime_cells(data: Any, x: Axis, y: Axis) -> Iterator[Mark]:
    across, up = np.meshgrid(data[x.name].values, data[y.name].values, indexing="ij")
    cell = tuple(np.ptp(data[a.name].values) / max(1, data.sizes[a.name] - 1) for a in (x, y))
    for regime in np.unique(data["regime"].values).tolist():
        chosen = data["regime"].values == regime
        look = Look("cell", _REGIME_COLOURS.get(regime, "#ffffff"))
        yield Mark(look, across[chosen], up[chosen], regime, cell=(cell[0], cell[1]))
    drifts = ~data["settled"].values
    yield Mark(_UNSETTLED._replace(size=4), across[drifts], up[drifts], "not settled")


def _fast_slow(view: View, ask: _Asking, panel: Panel) -> None:
    fast = [name for name in (*view.variables, *view.moving) if name != view.slow]
    if not fast:
        panel.warnings.append("This view needs a fast variable beside the slow one.")
        return
    if not isinstance(course := ask(jobs.course(view)), Course):
        return
    x, y = view.axis(view.slow), view.axis(fast[0])
    # Folds and Hopf points a little beyond the run's own range explain where it turns.
    low, high = limits(x, [course.traces[x.name]])
    span = view.zoom.get("diagram.x") or limits(
        x, [1.25 * low - 0.25 * high, 1.25 * high - 0.25 * low]
    )
    marks = _skeleton(view, x.name, span, y.name, ask, panel) or []
    y_span = view.zoom.get("diagram.0") or limits(y, [*_usual(marks), course.traces[y.name]])
    run, start = trajectory(view, course, (x.name, y.name), [span, y_span])
    run.look, run.is_in_legend = run.look._replace(colour="#8fbcdb", is_behind=True), True
    panel.charts = [Chart(x, y, span, y_span, [run, start, *marks])]


_KINDS = {
    "bifurcation": _bifurcation,
    "frequency": _frequency,
    "set point": _set_point,
    "eigenvalues": _eigenvalues,
    "two parameters": _two_parameters,
    "fast-slow": _fast_slow,
}
