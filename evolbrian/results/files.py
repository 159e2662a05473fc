"""Results as labelled arrays: their units, their provenance and their file format."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import brian2
import numpy as np
import xarray as xr
from brian2 import get_unit
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian import __version__
from evolbrian.engine.execution import Execution
from evolbrian.errors import DataError, SettingError
from evolbrian.storage import PathLike, load_archive, save_archive

if TYPE_CHECKING:
    from evolbrian.classification.classification import Classification


def labelled(dims: Any, values: np.ndarray, dimensions: Any = DIMENSIONLESS) -> xr.Variable:
    units = "1" if dimensions is DIMENSIONLESS else str(get_unit(dimensions))
    return xr.Variable(dims, values, {"units": units})


def provenance(settings: Mapping[str, Any], execution: Execution) -> dict[str, Any]:
    """Attributes that are only numbers and JSON text, so that netCDF can hold them too."""
    versions = {"evolbrian": __version__, "brian2": brian2.__version__, "numpy": np.__version__}
    return {
        "seed": execution.seed,
        "backend": execution.backend,
        "settings": json.dumps({**settings, **execution.report()}),
        "versions": json.dumps(versions),
        "build_seconds": execution.seconds["build"],
        "run_seconds": execution.seconds["run"],
    }


def save_result(result: "xr.Dataset | Classification", path: PathLike) -> None:
    """Write what `simulate` or `classify` returned as a versioned .npz file."""
    from evolbrian.classification.classification import Classification

    if isinstance(result, Classification):
        kind, parts = "classification", [result.data, *result.traces.values()]
    elif isinstance(result, xr.Dataset):
        kind, parts = "simulation", [result]
    else:
        raise SettingError(
            f"Expected a result of simulate or classify, not {type(result).__name__}."
        )
    described, arrays = [], {}
    for number, part in enumerate(parts):
        described.append(part.to_dict(data=False))
        for name, variable in part.variables.items():
            is_text = variable.dtype.kind in "OT"
            arrays[f"{number}.{name}"] = variable.values.astype(str) if is_text else variable.values
    save_archive(path, "result", {"result": kind, "parts": described}, arrays)


def delivered[R: "xr.Dataset | Classification"](result: R, execution: Execution) -> R:
    """Write the result where the call asked, and only then drop the shards that were kept."""
    if execution.out is not None and execution.checkpoint is not None:
        save_result(result, execution.out)
        execution.checkpoint.discard()
    return result


def load_result(path: PathLike) -> "xr.Dataset | Classification":
    """Open a result that `save_result` or `--out` wrote."""
    from evolbrian.classification.classification import Classification

    header, arrays = load_archive(path, "result")
    try:
        for number, part in enumerate(header["parts"]):
            for name, variable in (part["coords"] | part["data_vars"]).items():
                variable["data"] = arrays[f"{number}.{name}"]
        data, *traces = map(xr.Dataset.from_dict, header["parts"])
        if header["result"] == "simulation":
            return data
        return Classification(data, {part.attrs["layer"]: part for part in traces})
    except (KeyError, ValueError, TypeError) as error:
        raise DataError(f"{path} holds a damaged result: {error}") from error
