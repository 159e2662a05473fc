"""The results of the simulated diagrams. Each holds an xarray `data` in SI units."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from evolbrian.dynamics import style
from evolbrian.dynamics.firing import REGIMES
from evolbrian.dynamics.units import Axis
from evolbrian.errors import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DIRECTIONS: dict[str, dict[str, Any]] = {
    "up": {"color": style.BLUE, "marker": ">", "label": "from below"},
    "down": {"color": style.ORANGE, "marker": "<", "label": "from above", "mfc": "none", "ms": 7},
}
_REGIME_COLOURS = ("#eef0f2", "#b7d9ee", style.BLUE, style.PURPLE, style.ORANGE)


@dataclass(frozen=True, repr=False)
class Simulated:
    name: str
    axes: list[Axis]  # the swept parameters, then what was measured
    data: xr.Dataset

    def __repr__(self) -> str:
        return f"{self.name}\n{self.data!r}"

    def _prepared(self, ax: "Axes | None", y_label: str) -> tuple["Axes", np.ndarray]:
        x = self.axes[0]
        return style.prepared(ax, x.label, y_label, self.name), x.shown(self.data[x.name])

    def _draw(self, ax: "Axes", x: np.ndarray, values: np.ndarray, **look: Any) -> None:
        """One line, or one for each direction."""
        looks = _DIRECTIONS.values() if values.ndim == 2 else [{"color": style.BLUE, "marker": "o"}]
        order = np.argsort(x)
        for row, own in zip(np.atleast_2d(values), looks, strict=True):
            ax.plot(x[order], row[order], **{"ms": 4, "lw": 1, **own, **look})
        style.add_legend(ax)


class Curves(Simulated):
    """`data.rate`."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        ax, x = self._prepared(ax, "firing rate (Hz)")
        self._draw(ax, x, self.data["rate"].values)
        return ax


class Envelope(Simulated):
    """`data.low` and `data.high`."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Pass the axes of a bifurcation diagram to add the oscillations to it."""
        y = self.axes[1]
        ax, x = self._prepared(ax, y.label)
        for edge in ("low", "high"):
            self._draw(ax, x, y.shown(self.data[edge]), ls="", zorder=1)
        return ax


class Scatter(Simulated):
    """`data.interval` or `data.value`, along the axis `spike` and padded with NaN."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, y.label)
        (values,) = map(y.shown, self.data.values())
        across = np.repeat(x, values.shape[-1])
        ax.plot(across, values.ravel(), ".", ms=2, mew=0, color=style.INK, rasterized=True)
        if not values.size:
            style.say_empty(ax, "no spikes after the transient")
        return ax


class SetPoint(Simulated):
    """`data.value`, `data.rate` and `data.settled`."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        y = self.axes[1]
        ax, x = self._prepared(ax, f"set point of {y.label}")
        drifting = x[~self.data["settled"].values]
        if len(drifting):
            look: dict[str, Any] = {"color": style.GREY, "transform": ax.get_xaxis_transform()}
            ax.plot(drifting, np.full(len(drifting), 0.03), "x", label="not settled", **look)
        self._draw(ax, x, y.shown(self.data["value"]))
        rate = ax.twinx()
        rate.plot(x, self.data["rate"], "s", ms=4, color=style.ORANGE, mfc="none")
        rate.set_ylim(0, 1.1 * np.nanmax([1, *self.data["rate"].values]))
        rate.set_ylabel("firing rate (Hz)", color=style.ORANGE)
        rate.spines["top"].set_visible(False)
        ax.yaxis.label.set_color(style.BLUE)
        return ax


class RegimeMap(Simulated):
    """`data.rate` and `data.regime`."""

    def plot(self, show: str = "regime", ax: "Axes | None" = None) -> "Axes":
        """Draw the "regime" or the "rate"."""
        from matplotlib.colors import ListedColormap

        y = self.axes[1]
        values = self.data[check_choice("map", show, ("regime", "rate"))]
        ax, x = self._prepared(ax, y.label)
        up = y.shown(self.data[y.name])
        grid = np.sort(x), np.sort(up)
        cells = values.values[np.ix_(np.argsort(x), np.argsort(up))].T
        if show == "rate":
            mesh = ax.pcolormesh(*grid, cells, cmap="magma", rasterized=True)
            ax.figure.colorbar(mesh, ax=ax, label="firing rate (Hz)")
            return ax
        codes = np.argmax(cells[..., None] == np.array(REGIMES), axis=-1)
        colours = ListedColormap(_REGIME_COLOURS)
        mesh = ax.pcolormesh(*grid, codes, cmap=colours, vmin=-0.5, vmax=4.5, rasterized=True)
        ax.figure.colorbar(mesh, ax=ax).set_ticks(range(len(REGIMES)), labels=REGIMES)
        return ax
