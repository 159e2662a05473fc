"""What each measurement returns: some numbers with units, and the curve that they came from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from evolbrian.electrophysiology.recording import with_unit
from evolbrian.errors import unknown_name
from evolbrian.results import style
from evolbrian.results.axes import Axis
from evolbrian.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Values = Mapping[str, tuple[Axis, Any]]  # by name, in SI units

_COLOURS = (style.BLUE, style.ORANGE, style.GREEN, style.PURPLE, style.GREY)
_MOST_MARKERS = 40


@dataclass(frozen=True, repr=False)
class Measurement(Result):
    """Each variable of `data` is also an attribute, with its unit. NaN marks what is undefined."""

    kind = "measurement"

    data: xr.Dataset

    @classmethod
    def of(
        cls, title: str, subject: str, x: Values, curves: Values, numbers: Values, **picture: Any
    ) -> Self:
        """`picture` has `shown`, the curves to draw if not all, and `xscale` and `yscale`."""
        ((along, (axis, places)),) = x.items()
        variables = {
            name: axis.labelled((), float(value)) for name, (axis, value) in numbers.items()
        }
        variables |= {name: axis.labelled(along, values) for name, (axis, values) in curves.items()}
        picture = {"shown": list(curves), **picture}
        attrs = {"title": title, "subject": subject, "picture": json.dumps(picture)}
        return cls(xr.Dataset(variables, {along: axis.labelled(along, places)}, attrs))

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        return cls(*parts)

    def __getattr__(self, name: str) -> Any:
        known = vars(self)["data"].variables if "data" in vars(self) else {}
        if name not in known:
            raise AttributeError(unknown_name("measure", name, map(str, known)))
        values = with_unit(self.data[name])
        return np.asarray(values)[()] if values.is_dimensionless else values

    @property
    def numbers(self) -> dict[str, tuple[Axis, float]]:
        """The single values, in SI units, each with the axis to show it on."""
        single = {str(name): item for name, item in self.data.items() if not item.ndim}
        return {name: (Axis.of(item), float(item)) for name, item in single.items()}

    def tables(self) -> dict[str, xr.Dataset]:
        numbers = list(self.numbers)
        curve = {"curve": self.data.drop_vars(numbers)}
        return curve | ({"numbers": self.data[numbers]} if numbers else {})

    def lines(self) -> list[str]:
        return [
            f"{name.replace('_', ' ')}: {'none' if np.isnan(value) else axis.text(value, 4)}"
            for name, (axis, value) in self.numbers.items()
        ]

    def __repr__(self) -> str:
        title = f"{self.data.attrs['title']} of {self.data.attrs['subject']}"
        if not self.numbers:
            return f"{title}\n{self.to_pandas().to_string(index=False)}"
        return "\n  ".join([title, *self.lines()])

    def plot(self, show: str | None = None, ax: "Axes | None" = None, **line: Any) -> "Axes":
        """Draw the usual curves, or the one that `show` names."""
        picture, (along,) = json.loads(self.data.attrs["picture"]), self.data.dims
        names = picture.pop("shown")
        if show is not None:
            getattr(self, show)
            names, picture = [show], picture | {"yscale": "linear"}
        x, y = Axis.of(self.data[along]), Axis.of(self.data[names[0]])
        is_new, subject = ax is None, self.data.attrs["subject"]
        ax = style.prepared(ax, x.label, y.label, f"{self.data.attrs['title']} of {subject}")
        for number, name in enumerate(names):
            label = name.replace("_", " ") if name.islower() else name
            look = {"color": _COLOURS[number % len(_COLOURS)], "label": label}
            look["marker"] = "." * (self.data.sizes[along] <= _MOST_MARKERS)
            ax.plot(x.shown(self.data[along]), y.shown(self.data[name]), **look | line)
        ax.set(**picture)
        if is_new and (len(names) > 1 or self.numbers):
            style.add_legend(ax, title="\n".join(self.lines()), title_fontsize=9, alignment="left")
        return ax


def plain(name: str) -> Axis:
    return Axis.in_unit(name, "")
