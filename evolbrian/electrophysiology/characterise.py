"""The usual measurements on one page."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from brian2 import second

from evolbrian.electrophysiology import firing
from evolbrian.electrophysiology.current_clamp import (
    current_clamp,
    impedance,
    is_cell,
    passive_properties,
)
from evolbrian.electrophysiology.measurement import Measurement
from evolbrian.electrophysiology.preparation import Preparation
from evolbrian.electrophysiology.readers import read_recording
from evolbrian.electrophysiology.recording import Recording
from evolbrian.electrophysiology.voltage_clamp import iv_curve
from evolbrian.errors import BackendError, EvolbrianError, ModelError, SettingError
from evolbrian.results import style
from evolbrian.results.axes import Axis
from evolbrian.results.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Panel = Measurement | Recording
type Key = tuple[str, str]  # the measurement, and "model" or "cell"

_COLOURS = {"cell": style.GREY, "model": style.BLUE}
_STEPS = np.array([-0.5, 0.5, 1.05, 2])  # in rheobases
_COLUMNS = 3


@dataclass(frozen=True, repr=False)
class Characterisation(Result):
    """Index it by a measurement's name, or by that and "model" or "cell" if it has both."""

    kind = "characterisation"

    panels: dict[Key, Panel]
    #: Why a measurement could not be made.
    notes: dict[str, str]

    def __getitem__(self, key: str | Key) -> Panel:
        keys = [key] if isinstance(key, tuple) else [(key, "model"), (key, "cell")]
        for known in filter(self.panels.__contains__, keys):
            return self.panels[known]
        raise KeyError(self.notes.get(keys[0][0]) or f"There are {list(self.panels)}, not {key!r}.")

    @property
    def data(self) -> xr.Dataset:
        """The single numbers, along the axis `subject`."""
        subjects = list(dict.fromkeys(subject for _, subject in self.panels))
        table: dict[str, tuple[Any, np.ndarray]] = {}
        for (_, subject), panel in self.panels.items():
            for name, (axis, value) in (
                panel.numbers.items() if isinstance(panel, Measurement) else ()
            ):
                row = table.setdefault(name, (axis, np.full(len(subjects), np.nan)))[1]
                place = subjects.index(subject)
                row[place] = value if np.isnan(row[place]) else row[place]
        variables = {name: axis.labelled("subject", row) for name, (axis, row) in table.items()}
        attrs = {"panels": json.dumps(list(self.panels)), "notes": json.dumps(self.notes)}
        return xr.Dataset(variables, {"subject": subjects}, attrs)

    def parts(self) -> list[xr.Dataset]:
        return [self.data, *(panel.data for panel in self.panels.values())]

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        keys, notes = (json.loads(parts[0].attrs[name]) for name in ("panels", "notes"))
        kinds = (Recording if "clamp" in part.attrs else Measurement for part in parts[1:])
        panels = (kind.from_parts([part]) for kind, part in zip(kinds, parts[1:], strict=True))
        return cls(dict(zip(map(tuple, keys), panels, strict=True)), notes)

    def rows(self) -> list[list[str]]:
        data = self.data
        rows = [["", *data.subject.values]]
        for name, values in data.items():
            texts = ("none" if np.isnan(v) else Axis.of(values).text(v, 4) for v in values.values)
            rows.append([str(name).replace("_", " "), *texts])
        return rows

    def __repr__(self) -> str:
        lines = ["".join(f"{cell:20}" for cell in row).rstrip() for row in self.rows()]
        return "\n".join([*lines, *(f"No {name}: {note}" for name, note in self.notes.items())])

    def plot(self) -> "Axes":
        """A new figure with a panel for each measurement. It returns the first."""
        from matplotlib import pyplot

        names = list(dict.fromkeys(name for name, _ in self.panels))
        rows = len(names) // _COLUMNS + 1
        figure = pyplot.figure(figsize=(4.2 * _COLUMNS, 3.2 * rows), layout="constrained")
        axes = {name: figure.add_subplot(rows, _COLUMNS, n) for n, name in enumerate(names, 1)}
        is_pair = len({subject for _, subject in self.panels}) > 1
        for (name, subject), panel in self.panels.items():
            look = {"color": _COLOURS[subject], "label": subject} if is_pair else {}
            if isinstance(panel, Recording):
                panel = panel[np.unique(np.linspace(0, len(panel) - 1, 4).round().astype(int))]
            ax = panel.plot(ax=axes[name], **look)
            ax.set_title(name[0].upper() + name[1:])
            if len(ax.get_legend_handles_labels()[1]) > 1:
                style.add_legend(ax)
        table = figure.add_subplot(rows, _COLUMNS, len(names) + 1)
        table.set_axis_off()
        text = "\n".join("".join(f"{cell:18}" for cell in row).rstrip() for row in self.rows())
        table.text(0, 1, text, va="top", family="monospace", size=9, parse_math=False)
        subjects = (p.name for (name, _), p in self.panels.items() if isinstance(p, Recording))
        figure.suptitle(" and ".join(subjects), parse_math=False)
        return figure.axes[0]


def characterise(subject: Any, recording: Any = None, **options: Any) -> Characterisation:
    """The usual measurements of a model or of a recording.

    With a model and a `recording`, the model gets the cell's stimuli, and both are measured alike.
    """
    if is_cell(subject):
        if recording is not None or options:
            raise SettingError("A recording is measured as it is: give the model first.")
        makers = _of_sweeps(read_recording(subject), "cell")
    elif recording is not None:
        cell = read_recording(recording)
        makers = _of_sweeps(cell, "cell") | _of_sweeps(
            current_clamp(subject, cell, **options), "model"
        )
    else:
        makers = _of_model(subject, options)
    panels, notes = {}, {}
    for key, make in makers.items():
        try:
            panels[key] = make()
        except BackendError:
            raise
        except EvolbrianError as error:
            notes[key[0]] = str(error)
    if not panels:
        raise SettingError(next(iter(notes.values())))
    return Characterisation(panels, notes)


def _of_sweeps(recording: Recording, subject: str) -> dict[Key, Callable[[], Panel]]:
    makers: dict[str, Callable[[], Panel]] = {"I-V curve": lambda: iv_curve(recording)}
    if recording.clamp == "current":
        makers = {
            "passive properties": lambda: passive_properties(recording),
            "rheobase": lambda: firing.rheobase(recording),
            "spike features": lambda: firing.spike_features(recording),
        }
    return {(name, subject): make for name, make in ({"steps": lambda: recording} | makers).items()}


def _of_model(model: Any, options: dict[str, Any]) -> dict[Key, Callable[[], Panel]]:
    cell = Preparation.of(model, **options)
    shared: dict[str, Any] = cell.options | {"variable": cell.potential, "target": cell.input}

    @cache
    def resting() -> Any:
        return cell.at_rest().neuron

    @cache
    def thresholds() -> Measurement:
        return firing.strength_duration(resting(), **shared)

    def kick_response() -> Measurement:
        """At the least of some multiples of the rheobase at which it fires regularly."""

        def at(factor: int) -> Measurement:
            own = cell.neuron.parameters[cell.input]
            drive = own + factor * cell.current.quantity(thresholds().rheobase)
            return firing.kick_response(cell.neuron, parameters={cell.input: drive}, **shared)

        for factor in (2, 4):
            with suppress(ModelError):
                return at(factor)
        return at(8)

    makers: dict[str, Callable[[], Panel]] = {
        "steps": lambda: current_clamp(resting(), _STEPS * thresholds().rheobase, **shared),
        "passive properties": lambda: passive_properties(resting(), **shared),
        "spike features": lambda: firing.spike_features(
            resting(), np.linspace(0.5, 4, 15) * thresholds().rheobase, **shared
        ),
        "strength and duration": thresholds,
        "impedance": lambda: impedance(resting(), duration=2 * second, **shared),
        "I-V curve": lambda: iv_curve(cell.neuron, **shared),
        "phase response": kick_response,
    }
    return {(name, "model"): make for name, make in makers.items()}
