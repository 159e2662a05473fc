"""Recordings from ABF and NWB files, Neo blocks and plain tables."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from brian2 import Quantity, amp, meter, second, volt

from evolbrian.electrophysiology.recording import CLAMPS, Recording
from evolbrian.errors import (
    DataError,
    EvolbrianError,
    ModelError,
    SettingError,
    check_choice,
    check_integer,
    import_extra,
)
from evolbrian.model.quantities import parse_quantity
from evolbrian.storage import user_path

MAX_SAMPLES = 100_000_000
_ROLES = {second.dim: "time", volt.dim: "voltage", amp.dim: "current"}
_ROLES[(amp / meter**2).dim] = "current"
_UNIT_OF_HEADING = re.compile(r"[(\[]\s*([^()\[\]]+?)\s*[)\]]$|[_ /]\s*([^_ ()\[\]]+)$")
_SWEEP_HEADINGS = ("sweep", "trial", "episode")
_MOST_TITLE_LINES = 100


class _Sweep(NamedTuple):
    voltage: Quantity
    current: Quantity
    dt: float


class _Wanted(NamedTuple):
    channel: int
    clamp: str | None


def read_recording(source: Any, *, channel: int = 0, clamp: str | None = None) -> Recording:
    """Read the sweeps of a cell with their stimuli.

    Args:
        source: An `.abf` or `.nwb` file, a table (`.csv`, `.tsv`, `.txt`), or a Neo `Block`.
        channel: Which electrode, if there are several.
        clamp: "current" or "voltage". An ABF file says which it is; in an NWB file with both it
            chooses; a table or a block is in voltage clamp if its voltage is a series of levels.
    """
    if isinstance(source, Recording):
        return source
    wanted = _Wanted(
        check_integer("channel", channel, 0), clamp and check_choice("clamp", clamp, CLAMPS)
    )
    if hasattr(source, "segments"):
        return _joined(_from_block(source, wanted), clamp, source.name or "the block")
    if not is_recording_file(source):
        raise SettingError(
            f"A recording is a Neo Block or a file that ends with {', '.join(_READERS)}, "
            f"not {source!r}."
        )
    path = user_path(source)
    if not path.is_file():
        raise DataError(f"Cannot read {source}: there is no such file.")
    try:
        with warnings.catch_warnings(action="ignore"):
            sweeps, found = _READERS[path.suffix.lower()](path, wanted)
    except EvolbrianError:
        raise
    except Exception as error:  # the libraries raise many kinds for a damaged file
        raise DataError(f"Cannot read {source} as a recording: {error}") from error
    return _joined(sweeps, found, path.name)


def is_recording_file(source: Any) -> bool:
    return isinstance(source, str | Path) and Path(source).suffix.lower() in _READERS


def _joined(sweeps: list[_Sweep], clamp: str | None, name: str) -> Recording:
    """On the finest of their grids. A shorter sweep keeps its last command, and has no response."""
    if not sweeps:
        raise DataError(f"{name} has no sweep with both a response and its stimulus.")
    dt = min(sweep.dt for sweep in sweeps)
    lengths = [round(len(sweep.voltage) * sweep.dt / dt) for sweep in sweeps]
    _check_size(len(sweeps) * max(lengths), name)
    clamp = clamp or _likely_clamp(sweeps)
    tables = {}
    for role in CLAMPS:
        rows = np.full((len(sweeps), max(lengths)), np.nan)
        for row, sweep, length in zip(rows, sweeps, lengths, strict=True):
            values = np.asarray(getattr(sweep, role))
            if sweep.dt != dt:
                places = np.arange(length) * dt / sweep.dt
                values = np.interp(places, np.arange(len(values)), values)
            row[:length], row[length:] = values, values[-1] if role == clamp else np.nan
        tables[role] = Quantity(rows, dim=getattr(sweeps[0], role).dim)
    return Recording(tables["voltage"], tables["current"], dt * second, clamp=clamp, name=name)


def _check_size(samples: int, name: Any) -> None:
    if samples > MAX_SAMPLES:
        raise DataError(f"{name} has {samples:,} samples, past the limit of {MAX_SAMPLES:,}.")


def _likely_clamp(sweeps: list[_Sweep]) -> str:
    def straight(role: str) -> float:
        values = np.concatenate([np.asarray(getattr(sweep, role)) for sweep in sweeps])
        return float(np.mean(np.abs(np.diff(values, 2)) <= 1e-6 * np.nanmax(np.abs(values))))

    return "voltage" if straight("voltage") > max(0.9, straight("current")) else "current"


def _unit(text: str) -> tuple[str | None, Any]:
    """Whether it is a unit of time, voltage or current, and its value."""
    text = text.strip("\x00 ")
    spelt = {"sec": "s", "msec": "ms", "seconds": "s", "volts": "V", "amperes": "A"}
    with suppress(ModelError):
        unit = parse_quantity(re.sub(r"(?<=m)2", "**2", spelt.get(text.lower(), text)))
        return _ROLES.get(unit.dim), unit
    return None, None


def _from_abf(path: Path, wanted: _Wanted) -> tuple[list[_Sweep], str]:
    pyabf = import_extra("pyabf", "ephys")
    _check_size(pyabf.ABF(str(path), loadData=False).dataPointCount, path)
    file = pyabf.ABF(str(path))
    if wanted.channel >= file.channelCount:
        raise SettingError(f"{path} has the channels 0 to {file.channelCount - 1}.")
    roles, units = zip(*map(_unit, file.adcUnits), strict=True)
    if (response := roles[wanted.channel]) not in CLAMPS:
        raise DataError(f"Channel {wanted.channel} of {path} is neither a voltage nor a current.")
    clamp = CLAMPS[response == "current"]

    def traces(channel: int, part: str, unit: Any) -> list[Quantity]:
        return [
            file.setSweep(sweep, channel) or getattr(file, part).astype(float) * unit
            for sweep in file.sweepList
        ]

    commands = []
    role, unit = _unit([*file.dacUnits, *[""] * file.channelCount][wanted.channel])
    if role == clamp:
        commands = traces(wanted.channel, "sweepC", unit)
    is_given = commands and np.ptp(np.concatenate([np.asarray(row) for row in commands])) > 0
    if not is_given and clamp in roles:  # it came from elsewhere, and was recorded
        commands = traces(roles.index(clamp), "sweepY", units[roles.index(clamp)])
    if not commands or not all(np.isfinite(np.asarray(row)).all() for row in commands):
        raise DataError(f"{path} has no stimulus: neither a command nor a channel of the {clamp}.")
    responses = traces(wanted.channel, "sweepY", units[wanted.channel])
    voltages, currents = (responses, commands) if clamp == "current" else (commands, responses)
    return [_Sweep(v, I, 1 / file.dataRate) for v, I in zip(voltages, currents, strict=True)], clamp


def _from_nwb(path: Path, wanted: _Wanted) -> tuple[list[_Sweep], str]:
    pynwb = import_extra("pynwb", "ephys")
    kinds = {
        "current": pynwb.icephys.CurrentClampSeries,
        "voltage": pynwb.icephys.VoltageClampSeries,
    }
    with pynwb.NWBHDF5IO(path, "r", load_namespaces=True) as io:
        file = io.read()
        electrodes = sorted(file.icephys_electrodes)
        if wanted.channel >= len(electrodes):
            raise DataError(f"{path} has {len(electrodes)} intracellular electrodes.")
        pairs = [
            (response, stimulus)
            for response, stimulus in _nwb_pairs(file)
            if response.series.electrode.name == electrodes[wanted.channel]
        ]
        present = [
            name
            for name, kind in kinds.items()
            if any(isinstance(r.series, kind) for r, _ in pairs)
        ]
        if not present:
            raise DataError(f"{path} has no stimulus that goes with an intracellular response.")
        clamp = wanted.clamp if wanted.clamp in present else present[0]
        pairs = [pair for pair in pairs if isinstance(pair[0].series, kinds[clamp])]
        _check_size(sum(response.count for response, _ in pairs), path)
        return [_nwb_sweep(*pair, clamp) for pair in pairs], clamp


class _Stretch(NamedTuple):
    """A part of an NWB time series."""

    start: int
    count: int  # type: ignore[assignment]
    series: Any

    def values(self) -> np.ndarray:
        stored = np.asarray(self.series.data[self.start : self.start + self.count], float)
        return np.asarray(stored * self.series.conversion + self.series.offset)

    @property
    def dt(self) -> float:
        rate = self.series.rate
        return float(1 / rate if rate else np.mean(np.diff(self.series.timestamps[:])))


def _nwb_pairs(file: Any) -> list[tuple[_Stretch, _Stretch]]:
    """Responses with their stimuli: by the file's table, or else by their sweep numbers."""
    if (table := file.intracellular_recordings) is not None and len(table):
        columns = table["responses"]["response"], table["stimuli"]["stimulus"]
        rows = ([_Stretch(*column[row]) for column in columns] for row in range(len(table)))
        return [(a, b) for a, b in rows if a.series is not None and b.series is not None]

    def by_sweep(items: Any) -> dict[tuple[int, str], _Stretch]:
        patched = sorted((item for item in items if hasattr(item, "electrode")), key=_in_order)
        return {
            (
                number if item.sweep_number is None else int(item.sweep_number),
                item.electrode.name,
            ): (_Stretch(0, len(item.data), item))
            for number, item in enumerate(patched)
        }

    responses, stimuli = by_sweep(file.acquisition.values()), by_sweep(file.stimulus.values())
    return [(responses[key], stimuli[key]) for key in sorted(responses.keys() & stimuli.keys())]


def _in_order(series: Any) -> tuple[int, str]:
    return len(series.name), series.name


def _nwb_sweep(response: _Stretch, stimulus: _Stretch, clamp: str) -> _Sweep:
    measured = response.values()
    held = (np.arange(len(measured)) * response.dt / stimulus.dt + 1e-6).astype(int)
    command = stimulus.values()[np.minimum(held, stimulus.count - 1)]
    if clamp == "voltage":
        return _Sweep(command * volt, measured * amp, response.dt)
    bias = np.nan_to_num(response.series.bias_current or 0.0)
    return _Sweep(measured * volt, (command + bias) * amp, response.dt)


def _from_block(block: Any, wanted: _Wanted) -> list[_Sweep]:
    sweeps = []
    for number, segment in enumerate(block.segments):
        found: dict[str | None, list[tuple[Quantity, float]]] = {role: [] for role in CLAMPS}
        for signal in segment.analogsignals:
            role, unit = _unit(signal.dimensionality.string)
            dt = float(signal.sampling_period.rescale("s"))
            found.setdefault(role, []).extend((row * unit, dt) for row in signal.magnitude.T)
        for role in CLAMPS:
            if len(found[role]) <= wanted.channel:
                raise DataError(
                    f"Segment {number} has no {role} on channel {wanted.channel}. A recording "
                    "needs both its response and its stimulus."
                )
        (current, current_dt), (voltage, dt) = (found[role][wanted.channel] for role in CLAMPS)
        held = (np.arange(len(voltage)) * dt / current_dt + 1e-6).astype(int)
        sweeps.append(_Sweep(voltage, current[np.minimum(held, len(current) - 1)], dt))
    return sweeps


def _from_table(path: Path, wanted: _Wanted) -> tuple[list[_Sweep], str | None]:
    if (table := _numbers(path)).empty:
        raise DataError(f"{path} has headings, but no samples.")
    columns: dict[str | None, list[Quantity]] = {"time": [], "voltage": [], "current": []}
    for heading in table:
        role, unit = _heading(heading)
        if role is not None:
            columns[role].append(_column(table, heading, path) * unit)
    for role, example in (("voltage", "voltage (mV)"), ("current", "current (pA)")):
        if not columns[role]:
            lack = "has no stimulus: it " * (role == "current")
            raise DataError(f"{path} {lack}needs a column with a heading such as '{example}'.")
    if len(columns["voltage"]) != len(columns["current"]) and len(columns["current"]) != 1:
        raise DataError(f"{path} must have one current for each voltage, or one for them all.")
    times = np.asarray(columns["time"][0])
    numbered = [name for name in table if name.strip().lower().startswith(_SWEEP_HEADINGS)]
    numbered = [name for name in numbered if _heading(name)[0] is None]
    starts_anew = np.cumsum(np.diff(times, prepend=times[0]) < 0)
    labels = pd.factorize(table[numbered[0]].ffill())[0] if numbered else starts_anew
    sweeps = []
    for rows in pd.Series(labels).groupby(labels).indices.values():
        dt = (times[rows[-1]] - times[rows[0]]) / max(len(rows) - 1, 1)
        uneven = np.abs(np.diff(times[rows]) - dt) > 0.5 * dt
        if not dt > 0 or uneven.any():
            line = table.index[rows[uneven.argmax() + 1 if uneven.any() else 0]]
            raise DataError(f"In {path}, the time must rise evenly, but does not at line {line}.")
        for number, voltage in enumerate(columns["voltage"]):
            current = columns["current"][number % len(columns["current"])]
            sweeps.append(_Sweep(voltage[rows], current[rows], float(f"{dt:.10g}")))
    return sweeps, wanted.clamp


def _heading(text: str) -> tuple[str | None, Any]:
    match = _UNIT_OF_HEADING.search(re.sub(r"\.\d+$", "", text.strip(" \"'\r\n")))
    return _unit(match[1] or match[2]) if match else (None, None)


def _numbers(path: Path) -> pd.DataFrame:
    """The table below the line that has the heading of the time, indexed by line."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [file.readline(2**20) for _ in range(_MOST_TITLE_LINES)]
    for number, line in enumerate(lines):
        separator = max("\t;,", key=line.count)
        if separator in line and any(_heading(cell)[0] == "time" for cell in line.split(separator)):
            has_commas = separator != "," and "," in "".join(lines[number + 1 :])
            table = pd.read_csv(
                path,
                sep=separator,
                skiprows=number,
                decimal="," if has_commas else ".",
                encoding="utf-8-sig",
                skipinitialspace=True,
                skip_blank_lines=False,
                index_col=False,
            )
            table.index += number + 2
            return table.dropna(how="all")
    raise DataError(
        f"{path} needs a line of headings with units, such as "
        "'sweep, time (ms), voltage (mV), current (pA)'."
    )


def _column(table: pd.DataFrame, heading: str, path: Path) -> np.ndarray:
    cells = table[heading]
    if not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(str).str.replace("\u2212", "-")
    values = pd.to_numeric(cells, errors="coerce").to_numpy(float)
    for line in table.index[~np.isfinite(values)][:1]:
        shown = "nothing" if pd.isna(cell := table[heading][line]) else repr(str(cell))
        raise DataError(f"Line {line} of {path} has {shown} for {heading}, and not a number.")
    return np.asarray(values)


_READERS: dict[str, Callable[[Path, _Wanted], tuple[list[_Sweep], str | None]]] = {
    ".abf": _from_abf,
    ".nwb": _from_nwb,
    **dict.fromkeys([".csv", ".tsv", ".txt"], _from_table),
}
