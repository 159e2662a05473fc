"""`load_result`, which stands above every package that has a kind of result."""

from pkgutil import resolve_name
from typing import Any

import xarray as xr

from evolbrian.errors import DataError
from evolbrian.storage import PathLike, load_archive

# By name, so that opening a result loads only the package that it needs.
KINDS = {
    "simulation": "results.simulation:Simulation",
    "circuit": "circuits.sweeps.result:CircuitSimulation",
    "classification": "classification.classification:Classification",
    "equilibria": "dynamics.stability:Equilibria",
    "bifurcation diagram": "dynamics.diagram:BifurcationDiagram",
    "bifurcation curves": "dynamics.two_parameters:BifurcationCurves",
    "cycle": "dynamics.cycles.cycle:Cycle",
    "phase response": "dynamics.cycles.phase:PhaseResponse",
    "interaction": "dynamics.cycles.interaction:Interaction",
    "fast-slow": "dynamics.fast_slow:FastSlow",
    "phase plane": "dynamics.plane:PhasePlane",
    "eigenvalue traces": "dynamics.over_time:EigenvalueTraces",
    "rate curve": "dynamics.spiking:Curves",
    "envelope": "dynamics.spiking:Envelope",
    "spike diagram": "dynamics.spiking:Scatter",
    "regime map": "dynamics.spiking:RegimeMap",
    "set point": "dynamics.spiking:SetPoint",
    "recording": "electrophysiology.recording:Recording",
    "measurement": "electrophysiology.measurement:Measurement",
    "characterisation": "electrophysiology.characterise:Characterisation",
    "fit": "electrophysiology.fit:Fit",
}


def load_result(path: PathLike) -> Any:
    """Open a result that `save`, `save_result` or `--out` wrote, as the object that it was."""
    header, arrays = load_archive(path, "result")
    if (kind := str(header.get("result"))) not in KINDS:
        raise DataError(f"{path} holds a {kind!r} result: upgrade evolbrian to open it.")
    result_type = resolve_name(f"evolbrian.{KINDS[kind]}")
    try:
        for number, part in enumerate(header["parts"]):
            for name, variable in (part["coords"] | part["data_vars"]).items():
                variable["data"] = arrays[f"{number}.{name}"]
        return result_type.from_parts([xr.Dataset.from_dict(part) for part in header["parts"]])
    except (LookupError, ValueError, TypeError) as error:
        raise DataError(f"{path} holds a damaged result: {error}") from error
