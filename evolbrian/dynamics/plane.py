"""`phase_plane`: nullclines, vector field and equilibria in two variables."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from brian2 import Quantity, second
from contourpy import contour_generator

from evolbrian.dynamics.search import ContinuumError, Search, solve_each
from evolbrian.dynamics.stability import Equilibria
from evolbrian.dynamics.units import Span, si_spans
from evolbrian.errors import SettingError, check_choice, check_integer
from evolbrian.flow.system import Changes, System
from evolbrian.forms import Model, Values, as_neuron
from evolbrian.results import style
from evolbrian.results.axes import Axis, axis_of
from evolbrian.results.result import Result, dataset

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes

MAX_RESOLUTION = 1000
ARROWS = 17
NULLCLINE_COLOURS = (style.BLUE, style.ORANGE)


class Plane:
    """The flow in the plane of one or two variables, with the others at their steady states.

    So nullclines cross exactly at the equilibria of the whole model. With one variable, the
    second axis is its rate of change, and the "nullcline" is the graph of that rate.
    """

    def __init__(self, system: System, names: list[str]) -> None:
        self.system = system
        self.shown = [system.names.index(name) for name in names]
        self.others = [k for k in range(len(system.names)) if k not in self.shown]

    @np.errstate(all="ignore")
    def rates(self, points: np.ndarray, changes: Changes) -> np.ndarray:
        """The rates of the shown variables at each point; NaN where the others have no rest."""
        system, others = self.system, self.others
        states = np.tile(system.start, (len(points), 1))
        states[:, self.shown] = points[:, : len(self.shown)]
        rates, slopes = system.linearise(states, changes)
        unsettled = np.arange(len(points) if others else 0)
        for _ in range(20):
            block = slopes[unsettled][:, others][:, :, others]
            step = solve_each(block, rates[unsettled][:, others])
            tolerance = 1e-8 * np.abs(states[unsettled][:, others]) + 1e-12 * system.sizes[others]
            rates[unsettled[np.isnan(step).any(axis=1)]] = np.nan
            moving = (np.abs(step) > tolerance).any(axis=1)
            if not len(unsettled := unsettled[moving]):
                break
            states[unsettled[:, None], others] -= step[moving]
            rates[unsettled], slopes[unsettled] = system.linearise(states[unsettled], changes)
        rates[unsettled] = np.nan
        return rates[:, self.shown]

    def field(self, box: np.ndarray, count: int, changes: Changes) -> tuple[np.ndarray, np.ndarray]:
        """A grid over the box `[[x_low, x_high], [y_low, y_high]]`, and the rates on it."""
        grid = np.stack(np.meshgrid(*(np.linspace(low, high, count) for low, high in box)), axis=-1)
        return grid, self.rates(grid.reshape(-1, 2), changes).reshape(count, count, -1)

    def nullclines(self, box: np.ndarray, count: int, changes: Changes) -> list[np.ndarray]:
        """For each shown variable, points with NaN between separate pieces."""
        if len(self.shown) == 1:
            line = np.linspace(box[0, 0], box[0, 1], 4 * count)[:, None]
            return [np.hstack([line, self.rates(line, changes)])]
        rates, lines = self.field(box, count, changes)[1], []
        for k in range(2):
            generator = contour_generator(z=rates[..., k], line_type="ChunkCombinedNan")
            cells: Any = generator.lines(0)[0][0]
            if cells is None:
                lines.append(np.empty((0, 2)))
                continue
            points = box[:, 0] + cells / (count - 1) * (box[:, 1] - box[:, 0])
            # The sign also changes across a pole or a jump, but there the rate is not small.
            ends = [edge(np.nan_to_num(cells).round(9)).astype(int) for edge in (np.floor, np.ceil)]
            around = np.abs([rates[end[:, 1], end[:, 0], k] for end in ends])
            here = np.abs(self.rates(points, changes)[:, k])
            noise = 1e-9 * np.nanmedian(np.abs(rates[..., k]))
            points[here > np.maximum(0.99 * around.min(axis=0), noise)] = np.nan
            lines.append(points)
        return lines


def unit_arrows(rates: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The directions of the flow, as steps of one length relative to the box."""
    sides = box[:, 1] - box[:, 0]
    with np.errstate(all="ignore"):
        relative = np.zeros((*rates.shape[:-1], 2))
        relative[..., : rates.shape[-1]] = rates / sides[: rates.shape[-1]]
        return relative / np.linalg.norm(relative, axis=-1, keepdims=True) * sides * 0.5 / ARROWS


def draw_arrows(ax: "Axes", places: np.ndarray, arrows: np.ndarray) -> Any:
    look: dict[str, Any] = {"pivot": "mid", "width": 0.003, "color": "#c3c8ce"}
    columns = (*places.reshape(-1, 2).T, *arrows.reshape(-1, 2).T)
    return ax.quiver(*columns, angles="xy", scale_units="xy", scale=1, **look)


def rate_axis(axis: Axis) -> Axis:
    unit = f"{axis.unit or 1}/ms"
    return Axis(f"d{axis.name}/dt", unit, axis.size * 1e3, axis.dimensions / second.dim)


@dataclass(frozen=True, repr=False)
class PhasePlane(Result):
    kind = "phase plane"
    x: Axis
    y: Axis
    grid: tuple[Quantity, Quantity]
    rates: dict[str, Quantity]  # on the grid
    nullclines: dict[str, tuple[Quantity, Quantity]]  # with NaN between separate pieces
    equilibria: Equilibria

    def __repr__(self) -> str:
        return f"Phase plane of {self.x.name} and {self.y.name} in {self.equilibria!r}"

    @property
    def data(self) -> "xr.Dataset":
        """`x_rate` and `y_rate` on the grid, and the points of the nullclines."""
        axes = {"x": self.x, "y": self.y}
        variables: dict[str, Any] = {
            f"{side}_rate": rate_axis(axis).labelled(("y", "x"), self.rates[axis.name])
            for side, axis in axes.items()
            if axis.name in self.rates
        }
        lines = self.nullclines
        variables["nullcline"] = ("point", np.repeat([*lines], [len(x) for x, _ in lines.values()]))
        for k, (side, axis) in enumerate(axes.items()):
            points = np.concatenate([np.asarray(line[k]) for line in lines.values()])
            variables[f"nullcline_{side}"] = axis.labelled("point", points)
        grid = {
            "x": self.x.labelled("x", self.grid[0][0]),
            "y": self.y.labelled("y", self.grid[1][:, 0]),
        }
        return dataset(variables, grid, {"name": self.equilibria.name})

    def parts(self) -> "list[xr.Dataset]":
        return [self.data, self.equilibria.data]

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        data, equilibria = parts
        x, y = Axis.of(data["x"]), Axis.of(data["y"])
        across, up = np.meshgrid(data["x"].values, data["y"].values)
        rates, lines = {}, {}
        for name, axis in (("x_rate", x), ("y_rate", y)):
            if name in data:
                rates[axis.name] = rate_axis(axis).quantity(data[name].values)
                line = data.isel(point=data["nullcline"].values == axis.name)
                lines[axis.name] = (
                    x.quantity(line["nullcline_x"].values),
                    y.quantity(line["nullcline_y"].values),
                )
        grid = (x.quantity(across), y.quantity(up))
        return cls(x, y, grid, rates, lines, Equilibria.from_parts([equilibria]))

    def tables(self) -> "dict[str, xr.Dataset]":
        data = self.data
        own = {"nullclines": data.drop_dims(["x", "y"]), "field": data.drop_dims("point")}
        return own | self.equilibria.tables()

    def plot(self, trajectory: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the plane, with the traces of a `simulate` result or a `StateMonitor` if given."""
        x, y = self.x, self.y
        ax = style.prepared(ax, x.label, y.label, self.equilibria.name)
        places = np.stack([x.shown(self.grid[0]), y.shown(self.grid[1])], axis=-1)
        box = np.array([places[0, 0], places[-1, -1]]).T
        shown = [axis.shown(self.rates[axis.name]) for axis in (x, y) if axis.name in self.rates]
        draw_arrows(ax, places, unit_arrows(np.stack(shown, axis=-1), box))
        if is_line := len(shown) == 1:
            ax.axhline(0, color=style.GREY, lw=1)
        for (name, line), colour in zip(self.nullclines.items(), NULLCLINE_COLOURS, strict=False):
            label = y.name if is_line else f"d{name}/dt = 0"
            ax.plot(x.shown(line[0]), y.shown(line[1]), color=colour, lw=2, label=label)
        if trajectory is not None and not is_line:
            across, up = (np.atleast_2d(a.shown(getattr(trajectory, a.name))) for a in (x, y))
            steps = across.shape[-1]
            ax.plot(across.reshape(-1, steps).T, up.reshape(-1, steps).T, color=style.INK, lw=1)
        for point in self.equilibria:
            marker = style.STABLE_MARKER if point.stable else style.UNSTABLE_MARKER
            place = x.shown(point.state[x.name]), y.shown(point.state.get(y.name, 0))
            ax.plot(*place, label=point.kind, **marker)
        ax.set(xlim=box[0], ylim=box[1])
        style.add_legend(ax, frameon=True)
        return ax


def phase_plane(
    model: Model,
    x: str | None = None,
    y: str | None = None,
    *,
    ranges: Values | None = None,
    resolution: int = 200,
    parameters: Values | None = None,
    frozen: Iterable[str] = (),
    time: Any = None,
) -> PhasePlane:
    """The nullclines and vector field of `x` and `y`, by default the first two variables.

    Further variables are at their steady states, unless they are `frozen`. `ranges` sets the
    limits, which otherwise enclose the equilibria. The other arguments are those of `continuation`.
    """
    neuron = as_neuron(model, parameters)
    system, spans = System(neuron, frozen, time), si_spans(neuron, ranges)
    if check_integer("resolution", resolution, 2) > MAX_RESOLUTION:
        raise SettingError(f"resolution is limited to {MAX_RESOLUTION}.")
    names = choose_variables(system, x, y)
    plane = Plane(system, names)
    try:
        states = Search(system, spans).at({})
    except ContinuumError as error:
        states = np.empty((0, len(system.names)))
        system.notes.append(str(error))
    box = default_box(plane, states, spans)
    axes = [axis_of(neuron, name, side) for name, side in zip(names, box, strict=False)]
    across, up = axes[0], axes[1] if len(axes) == 2 else rate_axis(axes[0])
    grid, rates = plane.field(box, ARROWS, {})
    lines = plane.nullclines(box, resolution, {})
    return PhasePlane(
        across,
        up,
        (across.quantity(grid[..., 0]), up.quantity(grid[..., 1])),
        {axis.name: rate_axis(axis).quantity(rates[..., k]) for k, axis in enumerate(axes)},
        {
            name: (across.quantity(line[:, 0]), up.quantity(line[:, 1]))
            for name, line in zip(names, lines, strict=True)
        },
        Equilibria.at(system, states, {}),
    )


def choose_variables(system: System, x: str | None, y: str | None) -> list[str]:
    """The two variables to show, or the one that the model has."""
    if x is not None and x == y:
        raise SettingError(f"x and y must be different variables, but both are {x!r}.")
    spare = (name for name in system.names if name not in (x, y))
    chosen = [name or next(spare, None) for name in (x, y)]
    return [check_choice("variable", name, system.names) for name in chosen if name]


def default_box(plane: Plane, rests: np.ndarray, spans: Mapping[str, Span]) -> np.ndarray:
    system, first = plane.system, plane.shown[0]
    landmarks = np.vstack([rests, system.start])
    name, column = system.names[first], landmarks[:, first]
    room = max(0.5 * np.ptp(column), 0.6 * np.abs(column).max(), 3.5 * system.sizes[first])
    high = max(column.max() + room, -0.8 * column.min())  # spikes rise from rest to above zero
    states = np.tile(landmarks[0], (100, 1))
    low, high = spans.get(name, (column.min() - 0.6 * room, high))
    states[:, first] = np.linspace(low, high, 100)
    if name not in spans and (attainable := system.attainable(states, {})).sum() > 10:
        states = states[attainable]
    across = spans.get(name) or style.padded([*states[:, first], *column], 0.03)
    rates, slopes = system.linearise(states, {})
    if len(plane.shown) == 1:
        return np.array([across, style.padded([0, *np.nanquantile(rates, [0.1, 0.9])], 0.2)])
    # Where the second variable would settle across the range shows how far it travels.
    k = plane.shown[1]
    with np.errstate(all="ignore"):
        settled = states[:, k] - rates[:, k] / slopes[:, k, k]
    up = style.padded([*settled, *landmarks[:, k]], fallback=2 * system.sizes[k])
    return np.array([across, spans.get(system.names[k], up)])
