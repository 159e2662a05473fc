"""What a run puts into its result, and how the result reaches the file that was asked for."""

import json
from collections.abc import Mapping
from typing import Any

import brian2
import numpy as np
import xarray as xr
from brian2.units.fundamentalunits import DIMENSIONLESS

from evolbrian import __version__
from evolbrian.engine.execution import Execution
from evolbrian.model.unit_symbols import si_symbol
from evolbrian.results.result import Result


def labelled(dims: Any, values: np.ndarray, dimensions: Any = DIMENSIONLESS) -> xr.Variable:
    return xr.Variable(dims, values, {"units": si_symbol(dimensions)})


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


def delivered[R: Result](result: R, execution: Execution) -> R:
    """Write the result where the call asked, and only then drop the shards that were kept."""
    if execution.out is not None and execution.checkpoint is not None:
        result.save(execution.out)
        execution.checkpoint.discard()
    return result
