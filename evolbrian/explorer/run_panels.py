"""The panels of the present values: the time course, the phase plane and stability."""

from typing import Any

import numpy as np
from brian2 import Hz

from evolbrian.dynamics.plane import NULLCLINE_COLOURS, rate_axis
from evolbrian.dynamics.stability import Equilibrium
from evolbrian.dynamics.units import Span
from evolbrian.explorer import jobs
from evolbrian.explorer.calculator import Inquiry
from evolbrian.explorer.charts import (
    GUIDE,
    PREDICTED,
    Chart,
    Look,
    Mark,
    Panel,
    dot,
    extremes_of_stretches,
    limits,
    visible_path,
)
from evolbrian.explorer.defaults import rounded_outward
from evolbrian.explorer.jobs import Course, Fate, Portrait
from evolbrian.explorer.theory import predicted
from evolbrian.explorer.view import Focus, Move, View
from evolbrian.results import style
from evolbrian.results.axes import EIGENVALUES, RATE, TIME, Axis

_MOST_TICKS = 250
_ARROW = Look("line", "#d3d7dc", 1, is_behind=True)
_UNSTABLE_SIDE = Look("cell", "#fdf1e9")


def time_course(view: View, ask: Inquiry) -> Panel | None:
    panel, course = Panel("Time course"), ask(jobs.course(view))
    if not isinstance(course, Course):
        return course and Panel(panel.title, warnings=[str(course)])
    span, prediction = view.zoom.get("course.x", (0, view.duration)), predicted(view)
    first, last = np.searchsorted(course.time, span)
    seen, spikes = slice(max(first - 1, 0), last + 1), course.spike_times
    spikes = spikes[(spikes >= span[0]) & (spikes <= span[1])]
    for row, (name, colour) in enumerate(zip(view.variables, NULLCLINE_COLOURS, strict=False)):
        axis, expected = view.axis(name), prediction.gain if name == "E" else np.nan
        time, trace = course.time[seen], course.traces[name][seen]
        if row == 0 and len(spikes) > _MOST_TICKS and _is_dense(course):
            panel.notes.append(f"Zoom in to see {name}, and single spikes.")
            axis, expected = RATE._replace(name="rate"), prediction.rate
            time, trace = _running_rate(spikes)
        kept = extremes_of_stretches(trace)
        marks = [
            Mark(Look("line", colour), time[kept], trace[kept], axis.name, is_in_legend=False),
            Mark(PREDICTED, span, [expected] * 2, "predicted set point"),
        ]
        y_span = view.zoom.get(f"course.{row}") or limits(axis, [mark.y for mark in marks])
        panel.charts.append(Chart(TIME, axis, span, y_span, marks))
    if len(spikes) <= _MOST_TICKS:
        top = panel.charts[0]
        heights = np.full(len(spikes), top.y_span[1])
        top.marks.append(Mark(Look("tick", size=10), spikes, heights, "spike", is_in_legend=False))
    panel.remark = _verdict(view, course, ask, panel)
    if np.isfinite(prediction.rate):
        panel.notes.append(f"The predicted rate is {_rounded_rate(prediction.rate):g} Hz.")
    return panel


def _running_rate(spikes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count = len(spikes) // 25
    return (spikes[count:] + spikes[:-count]) / 2, count / (spikes[count:] - spikes[:-count])


def _rounded_rate(rate: Any) -> float:
    """To the digits that a simulation has right."""
    return float(f"{float(rate):.3g}")


def _is_dense(course: Course) -> bool:
    """Firing every few steps would fill a panel with ink as a line."""
    return 15 * len(course.spike_times) > len(course.time)


def _verdict(view: View, course: Course, ask: Inquiry, panel: Panel) -> str:
    """A rate is only given once it has settled, which the run on show may be too short for."""
    if course.failure:
        panel.warnings.append(course.failure)
        return "diverges"
    count = len(course.spike_times)
    counted = f"{count:,} spike{'s' * (count != 1)}" if view.neuron.threshold else ""
    fate = None if view.stimulus else ask(jobs.fate(view))
    if isinstance(fate, Exception):
        panel.warnings.append(f"Where it settles is not known. {fate}")
    outlook = _outlook(view, fate, ask) if isinstance(fate, Fate) else ""
    return "; ".join(filter(None, (counted, outlook)))


def _outlook(view: View, fate: Fate, ask: Inquiry) -> str:
    if not fate.is_settled:
        return "does not settle"
    if fate.regime in ("silent", "transient"):
        return "comes to rest"
    if fate.regime != "oscillating":
        firing = fate.regime + " firing" * (fate.regime != "bursting")
        return f"settles to {firing} at {_rounded_rate(fate.rate):g} Hz"
    name, kind = view.variables[0], "a small" if view.neuron.threshold else "an"
    for cycle in _present_cycles(view, ask) or ():
        misses = np.subtract(fate.swing, [float(cycle.low[name]), float(cycle.high[name])])
        if cycle.stable and np.abs(misses).max() < 0.05 * np.ptp(fate.swing):
            return f"settles to {kind} oscillation at {_rounded_rate(1 / cycle.period):g} Hz"
    return f"settles to {kind} oscillation"


def _present_cycles(view: View, ask: Inquiry) -> list[Any] | None:
    cycles = ask(jobs.cycles(view))
    return [] if isinstance(cycles, Exception) else cycles


def orbiting(cycle: Any) -> Move:
    state = {name: float(course[0]) for name, course in cycle.states.items()}
    return Move(state, Focus.on_cycle(cycle.period, cycle.low, cycle.high))


def _orbit(view: View, cycle: Any) -> Mark:
    """A click anywhere on it starts there."""
    jumps = np.flatnonzero(np.diff(np.asarray(cycle.time)) == 0) + 1
    states = {n: np.insert(np.asarray(course), jumps, np.nan) for n, course in cycle.states.items()}

    def start(place: float) -> Move:
        state = {name: float(course[round(place)]) for name, course in states.items()}
        return orbiting(cycle)._replace(values=state)

    look = Look("line", "#d9bfe8", 5, is_behind=True)
    look = look if cycle.stable else Look("line", style.PURPLE, 1.5, "dashed")
    label = f"{'stable' if cycle.stable else 'unstable'} cycle"
    return Mark(
        look, states[view.variables[0]], states[view.variables[1]], label, start, is_in_legend=False
    )


def trajectory(view: View, course: Course, names: tuple[str, ...], box: list[Span]) -> list[Mark]:
    """The run in the plane of two variables, or along the line of one, with its start."""
    across = course.traces[names[0]]
    points = np.column_stack([across, course.traces[names[1]] if names[1:] else 0 * across])
    # A reset is a jump, and no part of the flow.
    spikes = course.spike_times if view.neuron.reset else np.zeros(0)
    jumps = np.searchsorted(course.time, spikes * (1 + 1e-9) + 1e-12)
    look, path = Look("line", size=1.1), visible_path(points, box, jumps)
    if _is_dense(course):
        look, path = Look("circle", size=2), points[:: 1 + len(points) // 4000]
    start = Mark(Look("plus", size=11), points[0, 0], points[0, 1], "start", is_in_legend=False)
    return [Mark(look, path[:, 0], path[:, 1], "run", is_in_legend=False), start]


def resting(view: View, point: Equilibrium) -> Move:
    state = {name: float(value) for name, value in point.state.items()}
    return Move(state, Focus("rest", state[view.moving[0]]))


def phase_plane(view: View, ask: Inquiry) -> Panel | None:
    names, is_line = view.variables, len(view.variables) == 1
    panel = Panel("Phase line" if is_line else "Phase plane")
    course, rests = ask(jobs.course(view)), ask(jobs.equilibria(view))
    if course is None:
        return None
    if isinstance(rests, Exception):
        return Panel(panel.title, warnings=[str(rests)])
    axes = [view.axis(name) for name in names]
    spans = [
        view.zoom.get(f"phase.{side}") or _frame(view, name, course, rests)
        for name, side in zip(names, "x0", strict=False)
    ]
    portrait = ask(jobs.portrait(view, spans[0], None if is_line else spans[1]))
    if isinstance(portrait, Exception):
        return Panel(panel.title, warnings=[str(portrait)])
    if is_line:
        axes.append(rate_axis(axes[0]))
        usual = np.quantile(np.nan_to_num(portrait.nullclines[0][:, 1]), [0.02, 0.9])
        spans.append(view.zoom.get("phase.0") or limits(axes[1], [1.3 * usual, -0.2 * usual]))

    def start_at(*place: float) -> Move:
        return Move(jobs.state_in_plane(view, dict(zip(names, place, strict=False))))

    marks = [_arrows(portrait, spans, is_line)]
    for name, line, colour in zip(names, portrait.nullclines, NULLCLINE_COLOURS, strict=False):
        label = f"d{name}/dt" + " = 0" * (not is_line)
        marks.append(Mark(Look("line", colour, 2), line[:, 0], line[:, 1], label))
    if not is_line:
        marks += [_orbit(view, cycle) for cycle in _present_cycles(view, ask) or ()]
    if isinstance(course, Course):
        marks += trajectory(view, course, names, spans)
    for point in rests:
        x, y = (*(point.state[name] for name in names), 0)[:2]
        lead: Any = lambda _, point=point: resting(view, point)  # noqa: E731
        marks.append(Mark(dot(point.stable), x, y, point.kind, lead, is_in_legend=False))
    panel.charts = [Chart(axes[0], axes[1], spans[0], spans[1], marks, start_at)]
    if is_line:
        panel.charts[0].add_guide(GUIDE, y=0)
    if others := [name for name in view.moving if name not in names]:
        listed = ", ".join(others) if len(others) < 6 else "the other variables"
        panel.notes.append(f"Nullclines take {listed} at steady state.")
    panel.notes += rests.notes + ["The flow is without the stimulus."] * bool(view.stimulus)
    return panel


def _frame(view: View, name: str, course: Any, rests: list[Equilibrium]) -> Span:
    """The variable's range, widened only for what would otherwise be out of sight."""
    low, high = view.spans[name]
    seen = [float(point.state[name]) for point in rests if point.attainable]
    if isinstance(course, Course):
        seen += [course.traces[name].min(), course.traces[name].max()]
    if all(low <= value <= high for value in seen):
        return low, high
    wide = limits(view.axis(name), [seen, low, high])
    return wide[0] if min(seen) < low else low, wide[1] if max(seen) > high else high


def _arrows(portrait: Portrait, spans: list[Span], is_line: bool) -> Mark:
    """Arrows of one length, as one line."""
    sides, places = np.ptp(spans, axis=1), portrait.places.reshape(-1, 2)
    rates = portrait.rates.reshape(len(places), -1)
    if is_line:
        places, rates = places[: jobs.ARROWS] * [1, 0], rates[: jobs.ARROWS] * [1, 0]
    with np.errstate(all="ignore"):
        heading = (rates / sides) @ [1, 1j]
        heading = heading / np.abs(heading) * 0.25 / jobs.ARROWS
    outline = heading[:, None] * np.array([-1, 1, 0.3 + 0.35j, np.nan, 1, 0.3 - 0.35j, np.nan])
    x, y = places[:, :1] + sides[0] * outline.real, places[:, 1:] + sides[1] * outline.imag
    return Mark(_ARROW, x, y)


def stability(view: View, ask: Inquiry) -> Panel | None:
    """Of the equilibrium or cycle in focus; by default of what the model can rest on or follow."""
    rests, cycles = ask(jobs.equilibria(view)), _present_cycles(view, ask)
    if isinstance(rests, Exception):
        return Panel("Eigenvalues", warnings=[str(rests)])
    first = view.axis(view.moving[0])
    subjects: dict[str, tuple[Focus, Any]] = {}
    for point in sorted(rests, key=lambda point: not point.stable):
        size = float(point.state[first.name])
        name = f"{point.kind} at {first.name} = {first.text(size, 4)}"
        subjects[name + " (out of reach)" * (not point.attainable)] = Focus("rest", size), point
    for cycle in sorted(cycles or (), key=lambda cycle: not cycle.stable):
        name = f"{'stable' if cycle.stable else 'unstable'} cycle of {TIME.text(cycle.period, 5)}"
        subjects[name] = Focus.on_cycle(cycle.period, cycle.low, cycle.high), cycle
    if cycles is None and (
        (not rests and len(view.moving) > 1) or (view.focus and view.focus.kind == "cycle")
    ):
        return None
    if not subjects:
        return _along_the_run(view, ask)

    def remoteness(name: str) -> tuple[bool, float]:
        (focus, subject), wanted = subjects[name], view.focus
        if wanted is None:  # a cycle in one variable has no multiplier to show
            return not (subject.attainable if focus.kind == "rest" else len(subject.multipliers)), 0
        return focus.remoteness(wanted)

    focus, subject = subjects[chosen := min(subjects, key=remoteness)]
    if focus.kind == "cycle":
        panel = _multipliers(view, np.asarray(subject.multipliers, complex))
    else:
        panel = _eigenvalues(view, np.asarray(subject.eigenvalues))
    panel.remark, panel.alternatives = chosen, {name: pair[0] for name, pair in subjects.items()}
    if np.isfinite(criterion := predicted(view).criterion):
        side, count = ("above", "an") if criterion > 1 else ("not above", "no")
        panel.notes.append(f"Criterion {criterion:.4g} is {side} 1: {count} unstable mode at 0.")
    return panel


def _multipliers(view: View, values: np.ndarray) -> Panel:
    """One that is too large to show lies at the edge, and its number tells the rest."""
    x, y = (Axis.in_unit(f"{part} part", "") for part in ("real", "imaginary"))
    reach = 1.15 * np.abs(values).clip(1, 4).max(initial=1)
    chart = complex_plane(view, x, y, (-1.5 * reach, 1.5 * reach), (-reach, reach))
    circle = np.exp(2j * np.pi * np.linspace(0, 1, 101))
    chart.marks.append(Mark(GUIDE._replace(colour=style.GREY), circle.real, circle.imag))
    chart.marks.append(Mark(dot(False, style.GREY, 7), 1, 0, "along the orbit", is_in_legend=False))
    panel = listed(Panel("Multipliers", [chart]), values, np.abs(values) > 1, "multiplier")
    far = values[np.abs(values) > 4]
    far, look = 4.3 * far / np.abs(far), Look("triangle", style.ORANGE, 8, is_hollow=True)
    chart.marks.append(Mark(look, far.real, far.imag, "further out"))
    panel.notes[-1] = f"Multipliers besides 1: {panel.notes[-1] or 'none'}"
    return panel


def _along_the_run(view: View, ask: Inquiry) -> Panel | None:
    course = ask(jobs.course(view))
    if not isinstance(course, Course):
        return course and Panel("Eigenvalues", remark="no equilibrium")
    last = {name: float(trace[-1]) for name, trace in course.traces.items()}
    panel = _eigenvalues(view, ask(jobs.eigenvalues_at(view, last)))
    panel.remark = "no equilibrium: at the end of the run"
    return panel


def _eigenvalues(view: View, values: np.ndarray) -> Panel:
    values = np.where(np.abs(values) < 1e-13 * np.abs(values).max(), 0, values)
    x, y = (EIGENVALUES._replace(name=f"{part} part") for part in ("real", "imaginary"))
    reach = float(np.nanmax(np.append(np.abs(values), 0))) or float(1 * Hz)
    low, high = np.nanmin([*values.real, -0.3 * reach]), np.nanmax([*values.real, 0.15 * reach])
    height = 1.25 * np.nanmax([*values.imag, 0.1 * reach])
    room = 0.08 * (high - low)
    chart = complex_plane(view, x, y, (low - room, high + room), (-height, height))
    width, tall = 4 * np.ptp(chart.x_span) + abs(chart.x_span[1]), 8 * np.abs(chart.y_span).max()
    chart.marks.append(Mark(_UNSTABLE_SIDE, width / 2, 0, cell=(width, tall)))
    return listed(Panel("Eigenvalues", [chart]), values, values.real > 0, "eigenvalue")


def complex_plane(view: View, x: Axis, y: Axis, x_span: Span, y_span: Span) -> Chart:
    x_span = view.zoom.get("stability.x") or rounded_outward(*x_span, parts=8)
    y_span = view.zoom.get("stability.0") or rounded_outward(*y_span, parts=8)
    chart = Chart(x, y, x_span, y_span, [])
    chart.add_guide(GUIDE, x=0)
    chart.add_guide(GUIDE, y=0)
    return chart


def listed(panel: Panel, values: np.ndarray, grows: np.ndarray, name: str) -> Panel:
    """Add the values as dots, and as numbers."""
    chart = panel.charts[0]
    for chosen, colour in ((~grows, style.BLUE), (grows, style.ORANGE)):
        part = values[chosen]
        chart.marks.append(
            Mark(dot(True, colour, 9), part.real, part.imag, name, is_in_legend=False)
        )
    texts = [
        f"{z.real:.4g}" + (f" \u00b1 {z.imag:.4g}i" if z.imag else "")
        for z in values[values.imag >= 0] / chart.x.size
    ]
    more = [f"and {len(texts) - 12} more"] * (len(texts) > 12)
    unit = f" (in {chart.x.symbol})" if chart.x.unit else ""
    panel.notes.append(",  ".join(texts[:12] + more).replace("-", "\u2212") + unit)
    return panel
