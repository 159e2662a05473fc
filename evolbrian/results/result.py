"""The shape that every result has.

xarray and pandas load when they are first needed, so that an analysis does not wait for them.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from evolbrian.errors import check_choice
from evolbrian.storage import PathLike, replacing, save_archive, stamp

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_NETCDF = "netCDF result"


class Result:
    """Numbers with units in `data`, with a plot, a file and a pandas form.

    A subclass gives `kind`, `data`, `from_parts` and `plot`, and has a line in `evolbrian.loading`.
    The names in its parts are a file format: later releases must go on reading them.
    """

    __slots__ = ()
    kind: ClassVar[str]  # its name in a file

    if TYPE_CHECKING:

        @property
        def data(self) -> xr.Dataset: ...

    def parts(self) -> "list[xr.Dataset]":
        """All that a file must hold, with `data` first. Attributes are numbers and text."""
        return [self.data]

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        raise NotImplementedError

    def tables(self) -> "dict[str, xr.Dataset]":
        """What `to_pandas` offers, with its default first."""
        return {"data": self.data}

    def to_pandas(self, table: str | None = None) -> "pd.DataFrame":
        """One table, in the SI units that its `attrs["units"]` names."""
        tables = self.tables()
        part = tables[check_choice("table", table or next(iter(tables)), tables)]
        return with_units(rows(part, list(part.dims)), [part])

    def save(self, path: PathLike) -> None:
        """Write a file for `load_result`."""
        described, arrays = [], {}
        for number, part in enumerate(self.parts()):
            described.append(part.to_dict(data=False))
            for name, variable in part.variables.items():
                values = variable.values
                arrays[f"{number}.{name}"] = values.astype(str) if _is_text(values) else values
        save_archive(path, "result", {"result": self.kind, "parts": described}, arrays)

    def to_netcdf(self, path: Any = None, *args: Any, **options: Any) -> Any:
        """Write `data` as xarray does, in a form that every version of netCDF can hold."""
        data = dataset(self.data.data_vars, self.data.coords, self.data.attrs)
        # In netCDF 3 a length of zero means "unlimited", and a whole number has 32 bits.
        data = data.pad({name: (0, 1) for name, size in data.sizes.items() if not size})
        data.attrs = {
            name: str(value) if isinstance(value, int) and abs(value) >= 2**31 else value
            for name, value in self.data.attrs.items()
        }
        for name in [name for name in data if data[name].dtype.kind == "c"]:
            both = {f"{name}_real": data[name].real, f"{name}_imaginary": data[name].imag}
            data = data.drop_vars([name]).assign(both)
        data.attrs["source"] = stamp(_NETCDF)
        is_new_file = isinstance(path, str | os.PathLike) and options.get("compute", True)
        if not is_new_file or (args[0] if args else options.get("mode", "w")) != "w":
            return data.to_netcdf(path, *args, **options)
        with replacing(path, _NETCDF) as scratch:
            return data.to_netcdf(scratch, *args, **options)


@dataclass(frozen=True, repr=False)
class PlainResult(Result):
    """A result that is nothing but its `data`, whose attribute `name` is the model's."""

    data: "xr.Dataset"

    @classmethod
    def from_parts(cls, parts: "list[xr.Dataset]") -> Self:
        return cls(*parts)

    @property
    def name(self) -> str:
        return str(self.data.attrs["name"])

    def __repr__(self) -> str:
        return f"{self.name}\n{self.data!r}"


def dataset(
    variables: Mapping[Any, Any], coordinates: Any = None, attrs: Any = None
) -> "xr.Dataset":
    import xarray as xr

    return xr.Dataset(variables, coordinates, attrs)


def rows(part: "xr.Dataset", axes: list[Any]) -> "pd.DataFrame":
    """A row for each place on `axes`. Coordinates come first, led by those with one value."""
    fixed = [name for name in part.coords if not part[name].ndim]
    axes = [*fixed, *axes]
    part = part.expand_dims(fixed or ([] if axes else ["run"]))
    frame = part.to_dataframe(list(dict.fromkeys(axes)) or None).reset_index(drop=not axes)
    return frame[[*frame.columns.drop(list(part.data_vars)), *part.data_vars]]


def with_units(frame: "pd.DataFrame", parts: "list[xr.Dataset]") -> "pd.DataFrame":
    units = frame.attrs.setdefault("units", {})
    for part in parts:
        for name in frame.columns.intersection(list(part.variables)):
            if "units" in part[name].attrs:
                units[name] = part[name].attrs["units"]
    return frame


def _is_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "OT"
