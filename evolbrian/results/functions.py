"""The functions that take any result, or a part of one that xarray has made a plain data set."""

from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from evolbrian.errors import SettingError
from evolbrian.results.export import Recorded
from evolbrian.results.result import Result
from evolbrian.results.simulation import Simulation
from evolbrian.storage import PathLike

if TYPE_CHECKING:
    import neo


def save_result(result: Result | xr.Dataset, path: PathLike) -> None:
    """Write any result as a versioned .npz file, for `load_result`."""
    _as_result(result).save(path)


def to_pandas(result: Result | xr.Dataset, table: str | None = None) -> pd.DataFrame:
    """One table of a result, in the SI units that its `attrs["units"]` names.

    Args:
        table: For `simulate` and `classify`, "spikes" (the default) has a row a spike; "traces"
            a row a neuron and sample; "runs" a row a run, with its count and rate, or a trial,
            with its prediction. Other results list their tables in `result.tables()`.

    The first columns say whose row it is: the sweep's axes and `repeat`; or `layer`, `trial` and
    `neuron`, which counts a map by channel, row and column.
    """
    whole = _as_result(result)
    return whole.to_pandas(table or ("spikes" if isinstance(whole, Recorded) else None))


def to_neo(result: Result | xr.Dataset) -> "neo.Block":
    """A block with a segment for each run of `simulate`, or each recorded trial of `classify`.

    A segment is annotated with its place in the sweep, or with `trial`, `label` and `prediction`.
    It has a spike train for each neuron, and an analog signal for each variable of each layer,
    with one channel a neuron.
    """
    if not isinstance(whole := _as_result(result), Recorded):
        raise SettingError(f"This result ({whole.kind}) has no spikes or traces: use to_pandas.")
    return whole.to_neo()


def _as_result(result: Any) -> Result:
    if isinstance(result, Result):
        return result
    if isinstance(result, xr.Dataset):
        return Simulation.from_parts([result])
    raise SettingError(
        f"Expected a whole result of simulate, classify or an analysis, not this "
        f"{type(result).__name__}."
    )
