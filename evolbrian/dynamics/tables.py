"""Lists of records, such as branches and their points, as the variables of one data set."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evolbrian.results.axes import Axis

if TYPE_CHECKING:
    import xarray as xr


class Column(NamedTuple):
    """How one field of a record is stored."""

    field: str
    name: str  # for a field that holds a value by name, a pattern such as "{}_low"
    kind: Any  # an `Axis`, a table of them by name, or a plain type
    inner: tuple[str, int] | None = None  # the name and length of an axis within each row
    is_constant: bool = False  # along a curve


class Table(NamedTuple):
    """Records along the axis `dim`. Each is one row or, if `counter` numbers them, a curve."""

    dim: str
    prefix: str
    columns: Sequence[Column]
    counter: str | None = None
    is_whole: bool = False  # one curve fills it

    def variables(self, records: Sequence[Any]) -> Iterator[tuple[str, tuple[Any, ...]]]:
        sizes = [self._rows(record) for record in records]
        if self.counter:
            yield (
                self.prefix + self.counter,
                (self.dim, np.repeat(range(len(sizes)), sizes).astype(int)),
            )
        for column in self.columns:
            dims, row = (
                ((self.dim, column.inner[0]), column.inner[1:]) if column.inner else (self.dim, ())
            )
            kinds = column.kind if isinstance(column.kind, Mapping) else {None: column.kind}
            for key, kind in kinds.items():
                dtype = complex if column.inner else float if isinstance(kind, Axis) else kind
                fields = [getattr(record, column.field) for record in records]
                parts = [np.empty((0, *row), dtype)]
                for field, size in zip(fields, sizes, strict=True):
                    value = field if key is None else field[key]
                    value = value if value is not None else "" if dtype is str else np.nan
                    parts.append(np.broadcast_to(np.asarray(value, dtype), (size, *row)))
                values = np.concatenate(parts)
                stored = (
                    kind.labelled(dims, values) if isinstance(kind, Axis) else (dims, values, {})
                )
                yield (
                    self.prefix + column.name.format(key),
                    (*stored[:2], stored[2] | {"column": column.name}),
                )

    def _rows(self, record: Any) -> int:
        if not self.counter and not self.is_whole:
            return 1
        first = getattr(record, self.columns[0].field)
        return len(next(iter(first.values())) if isinstance(first, Mapping) else first)

    def records(self, data: "xr.Dataset") -> Iterator[dict[str, Any]]:
        """The fields of each record."""
        places: Any = [slice(None)] if self.is_whole else range(data.sizes[self.dim])
        if self.counter:
            numbers = data[self.prefix + self.counter].values
            places = [numbers == number for number in np.unique(numbers)]
        stored = [(column, _stored(data, self.dim, column.name)) for column in self.columns]
        for place in places:
            yield {column.field: _field(column, items, place) for column, items in stored}

    @staticmethod
    def axes(data: "xr.Dataset", dim: str, column: str = "{}") -> dict[str, Axis]:
        """Those of the variables that a column holds by name."""
        return {axis.name: axis for axis in map(Axis.of, _stored(data, dim, column))}

    def flat(self, data: "xr.Dataset") -> "xr.Dataset":
        """Its variables that have one value a row, without their prefix."""
        own = data[[name for name, item in data.items() if item.dims == (self.dim,)]]
        return own.rename({name: str(name).removeprefix(self.prefix) for name in own})


def _stored(data: "xr.Dataset", dim: str, column: str) -> "list[xr.DataArray]":
    items = (data[name] for name in data.variables)
    return [item for item in items if dim in item.dims and item.attrs.get("column") == column]


def _field(column: Column, items: "list[xr.DataArray]", place: Any) -> Any:
    if isinstance(column.kind, Mapping):
        return {
            name: axis.quantity(item.values[place])
            for (name, axis), item in zip(column.kind.items(), items, strict=True)
        }
    value = items[0].values[place]
    value = value[0] if column.is_constant else value
    if isinstance(column.kind, Axis):
        return (
            None if np.isnan(value).all() and not column.inner else column.kind.quantity(1) * value
        )
    return value if np.ndim(value) else None if value == "" else value.item()


def merged(contents: Sequence[tuple[Table, Sequence[Any]]]) -> dict[str, tuple[Any, ...]]:
    """The variables of all tables. A state variable whose name is taken gets "_state" added."""
    items = [item for table, records in contents for item in table.variables(records)]
    is_own = [len(item) < 3 or "{" not in item[2].get("column", "") for _, item in items]
    taken = {name for (name, _), own in zip(items, is_own, strict=True) if own}
    taken |= {dim for _, item in items for dim in np.atleast_1d(item[0])}
    variables = {}
    for (name, item), own in zip(items, is_own, strict=True):
        while not own and (name in taken or name in variables):
            name += "_state"
        variables[name] = item
    return variables
