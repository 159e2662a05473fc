"""`fit`: the parameters with which a model responds as a recorded cell did."""

import json
import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from brian2 import Quantity, amp, meter, volt

from evolbrian.electrophysiology.candidates import POPULATION, Candidates, Resolution, Response
from evolbrian.electrophysiology.losses import SPIKES, TRACES, Comparison
from evolbrian.electrophysiology.measurement import plain
from evolbrian.electrophysiology.preparation import CELL_CURRENT, Preparation
from evolbrian.electrophysiology.ranges import OWN_RANGES, Ranges
from evolbrian.electrophysiology.readers import read_recording
from evolbrian.electrophysiology.recording import Recording
from evolbrian.electrophysiology.search import Journal, Search
from evolbrian.engine.checkpoint import digest
from evolbrian.engine.execution import Execution
from evolbrian.engine.progress import progress_bar
from evolbrian.errors import DataError, SettingError, check_integer
from evolbrian.forms import Model, Values
from evolbrian.model import Neuron
from evolbrian.model.model_text import save_model
from evolbrian.model.ports import Port, connect, extend
from evolbrian.results import style
from evolbrian.results.axes import TIME, Axis, axis_of
from evolbrian.results.files import provenance
from evolbrian.results.result import Result
from evolbrian.storage import PathLike, check_output, user_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: What the current of a cell is divided by, where a model takes a density or a plain number.
SIZES = {"area": "um**2", "I_unit": "pA"}
_SAMPLES = 600  # of a sweep, at which traces are compared
_MOST_DRAWN = 20


@dataclass(frozen=True, repr=False)
class Fit(Result):
    """`model` is the fitted model. `data` has the scores of each sweep, and the traces of the
    `cell` and of the model's `response`."""

    kind = "fit"

    data: xr.Dataset
    cell: Recording
    response: Recording

    def parts(self) -> list[xr.Dataset]:
        return [self.data, self.cell.data, self.response.data]

    @classmethod
    def from_parts(cls, parts: list[xr.Dataset]) -> Self:
        return cls(parts[0], *(Recording.from_parts([part]) for part in parts[1:]))

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.data.attrs["settings"]))

    @cached_property
    def model(self) -> Neuron:
        return Neuron.from_json(self.settings["neuron"])

    @property
    def parameters(self) -> dict[str, Any]:
        """The fitted values."""
        values = self.model.parameters | self.model.initial
        return {name: values[name] for name in self.settings["free"]}

    def tables(self) -> dict[str, xr.Dataset]:
        return {"sweeps": self.data.drop_dims("generation"), "search": self.data[["loss"]]}

    def scores(self, held_out: bool) -> dict[str, float]:
        """The mean error of the spike count, and the RMS error in the sweeps where the cell is
        silent, in SI units."""
        part = self.data.isel(sweep=self.data.held_out.values == held_out)
        silent = part.voltage_error.values[part.recorded_spikes.values == 0]
        errors = np.abs(part.spikes.values - part.recorded_spikes.values)
        return {
            "spike_error": float(errors.mean()) if errors.size else math.nan,
            "voltage_error": float(np.sqrt(np.mean(silent**2))) if silent.size else math.nan,
        }

    def __repr__(self) -> str:
        lines = [f"{self.model.name} fitted to {self.cell.name}"]
        for name, value in self.parameters.items():
            remark = " (at an end of its range)" * (name in self.settings["at_bounds"])
            lines.append(f"{name} = {axis_of(self.model, name, value).text(value, 4)}{remark}")
        for label, held_out in (("fitted", False), ("held-out", True)):
            if (self.data.held_out == held_out).any():
                spikes, voltage = self.scores(held_out).values()
                shown = Axis.of(self.data.voltage_error).text(voltage, 3)
                silent = f", and by {shown} RMS in those with none" * (not math.isnan(voltage))
                lines.append(f"The {label} sweeps are off by {spikes:.2f} spikes each{silent}.")
        return "\n  ".join(lines)

    def plot(self, sweeps: Any = None, ax: "Axes | None" = None) -> "Axes":
        """The model over the cell, with one sweep above the other."""
        stride = math.ceil(len(self.cell) / _MOST_DRAWN)
        chosen = np.arange(len(self.cell))[slice(None, None, stride) if sweeps is None else sweeps]
        chosen, axis, is_new = np.atleast_1d(chosen), self.cell.axis("voltage"), ax is None
        title = f"{self.model.name} fitted to {self.cell.name}"
        ax = style.prepared(ax, TIME.label, "sweep" if len(chosen) > 1 else axis.label, title)
        cell, model = (axis.shown(item.voltage) for item in (self.cell, self.response))
        low, top = (
            np.nanmin([cell.min(), np.nanmin(model)]),
            np.nanmax([cell.max(), np.nanmax(model)]),
        )
        gap = 1.05 * (top - low)
        for place, sweep in enumerate(chosen):
            is_held_out = self.data.held_out.values[sweep]
            colour = style.ORANGE if is_held_out else style.BLUE
            ax.plot(
                TIME.shown(self.cell.times),
                cell[sweep] + place * gap,
                color=style.GREY,
                lw=0.8,
                label="cell",
            )
            ax.plot(
                TIME.shown(self.response.times),
                model[sweep] + place * gap,
                color=colour,
                lw=0.8,
                label="model, held out" if is_held_out else "model",
            )
            for recording, shade, height in (
                (self.cell, style.GREY, 0.9),
                (self.response, colour, 0.75),
            ):
                marks = TIME.shown(recording.spikes[sweep])
                ax.plot(
                    marks, np.full(len(marks), low + (place + height) * gap), "|", color=shade, ms=4
                )
        if len(chosen) > 1:
            ax.set_yticks(
                np.nanmedian(model[chosen]) + gap * np.arange(len(chosen)), map(str, chosen)
            )
        if is_new:
            ax.figure.set_size_inches(9, 3.5 + 0.45 * len(chosen))  # type: ignore[union-attr]
        style.add_legend(ax, loc="upper right", ncols=3, bbox_to_anchor=(1, 1.01))
        return ax


def fit(
    model: Model,
    recording: Any,
    free: Mapping[str, Any] | None = None,
    *,
    to: str | Sequence[str] | None = None,
    hold_out: Any = (),
    evaluations: int = 12_800,
    parameters: Values | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Fit:
    """Fit a model to a current-clamp recording.

    Args:
        recording: A `Recording`, or whatever `read_recording` takes.
        free: A `(low, high)` range for each parameter or initial value to fit. A built-in model
            has its own.
        to: "traces", "spikes", names of eFEL's features, or a list of those. By default the first
            two, or the spikes alone if the voltages cannot be compared.
        hold_out: Sweeps, counted from 0, that are only scored.
        evaluations: How many sets of values to try.
        parameters: Values for other parameters, which are then not free by default.
        out: A file for the result or, if it ends with `.toml`, for the model. Until it is written,
            a checkpoint is kept beside it, so that the same call resumes.
        options: `variable`, `target`, `threshold`, `dt`, `backend` and `workers`.
    """
    check_output(out, output_kind(out), inputs=[model, recording])
    cell = read_recording(recording).require("current", "A fit")
    held_out = _held_out(cell, hold_out)
    sweeps = np.flatnonzero(~held_out).tolist()
    subject, ranges = _free_model(model, cell, free, dict(parameters or {}), options)
    scale = _voltage_scale(subject, cell)
    targets = _targets(to, subject, cell, scale)
    generations = math.ceil(check_integer("evaluations", evaluations, 2 * POPULATION) / POPULATION)

    journal = Journal(None if out is None else user_path(f"{os.fspath(out)}.checkpoint"))
    seed = journal.header.get("seed") if seed is None else seed
    execution = Execution(options.get("backend", "auto"), options.get("workers"), progress, seed)
    journal.belong_to(
        {
            "seed": execution.seed,
            "model": digest((subject.neuron, subject.interval, subject.potential, subject.input)),
            "recording": digest(
                (np.asarray(cell.voltage), np.asarray(cell.current), cell.dt, cell.spikes)
            ),
            "ranges": digest((ranges.names, ranges.low, ranges.high)),
            "what to fit": [targets, sweeps, generations],
        }
    )
    started = time.perf_counter()
    with (
        Candidates(subject, cell, ranges.names, execution) as candidates,
        progress_bar("Fitting", generations, progress) as bar,
    ):
        built = time.perf_counter()

        def report(loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.3g}", refresh=False)
            bar.update()

        def compared(resolution: Resolution, to: Sequence[str]) -> Comparison:
            return Comparison(cell, candidates.times(resolution), to, scale or 1, subject.millivolt)

        is_featured = set(targets) - {TRACES, SPIKES}
        every = 1 if is_featured else max(1, candidates.steps // _SAMPLES)
        search = Search(
            candidates, compared(Resolution(0, every), targets), ranges, sweeps, every, journal
        )
        try:
            values = search.run(generations, execution.seed, report)
        except KeyboardInterrupt:
            journal.save()
            raise
        # A search ends where a spike only just comes or stays away: scores need a finer step.
        final = Resolution(search.resolution.halvings + 3 * candidates.can_refine, 1)
        responses = candidates.run(values[None], range(len(cell)), final, _first_candidate)
    execution.seconds = {"build": built - started, "run": time.perf_counter() - built}

    fitted = subject.neuron.with_parameters(**ranges.named(values))
    is_at_end = np.isclose(values[:, None], ranges.values(np.array([[0.0], [1.0]])).T, 0.005, 0)
    settings = {
        "neuron": fitted.to_json(),
        "free": dict(zip(ranges.names, np.c_[ranges.low, ranges.high].tolist(), strict=True)),
        "at_bounds": [
            name for name, ends in zip(ranges.names, is_at_end, strict=True) if ends.any()
        ],
        "to": targets,
        "evaluations": POPULATION * len(search.history),
        "dt_ms": 1e3 * candidates.dt / 2**final.halvings,
    }
    result = _result(
        compared(final, [TRACES, SPIKES]), responses, held_out, search.history, fitted.name
    )
    result.data.attrs = provenance(settings, execution)
    if out is not None:
        save_model(fitted, out) if output_kind(out) == "model" else result.save(out)
    journal.discard()
    return result


def output_kind(out: PathLike | None) -> str:
    return "model" if out is not None and Path(out).suffix.lower() == ".toml" else "result"


def _first_candidate(sweep: int, response: Response) -> Response:
    return Response(response.voltage[:, :1].copy(), response.spikes[:1], response.counts[:1])


def _held_out(cell: Recording, sweeps: Any) -> np.ndarray:
    held_out = np.zeros(len(cell), bool)
    try:
        held_out[sweeps if isinstance(sweeps, slice) else list(np.atleast_1d(sweeps))] = True
    except IndexError:
        raise SettingError(
            f"hold_out must list sweeps from 0 to {len(cell) - 1}, not {sweeps!r}."
        ) from None
    if held_out.all():
        raise SettingError("hold_out leaves no sweep to fit.")
    return held_out


def _free_model(
    model: Model, cell: Recording, free: Any, fixed: dict[str, Any], options: dict[str, Any]
) -> tuple[Preparation, Ranges]:
    """A model whose input is not in the recording's unit gets `I_cell`, and a size to divide by."""
    if not isinstance(free, Mapping | None):
        raise SettingError(f'free must be a dictionary such as {{"a": (0, 1)}}, not {free!r}.')
    sizes = {name: fixed.pop(name) for name in SIZES if name in fixed}
    subject = Preparation.of(model, parameters=fixed, **options)
    neuron = subject.neuron
    if not free:
        own = OWN_RANGES.get(neuron.name, {})
        free = {n: ends for n, ends in own.items() if n in neuron.identifiers and n not in fixed}
        if not free:
            raise SettingError(
                f"Say which parameters of {neuron.name} to fit, each with its range: "
                'free={"NAME": (low, high)}, or --free NAME LOW HIGH.'
            )
    ratio = cell.current.dim / subject.current.dimensions
    if not ratio.is_dimensionless:
        name = "area" if ratio == meter.dim**2 else "I_unit"
        usual = Quantity(np.abs(np.asarray(cell.current)).max() / subject.usual_current, dim=ratio)
        size = sizes.get(name, usual)
        added = {CELL_CURRENT: Quantity(0.0, dim=cell.current.dim), name: size}
        port = Port(subject.input, f"{CELL_CURRENT}/{name}")
        neuron = connect(extend(neuron, "", added), [port], total=None).neuron
        if cell.current.dim == amp.dim and (name == "area" or ratio == amp.dim):
            neuron = neuron.derive(written_units={CELL_CURRENT: "pA", name: SIZES[name]})
        subject = replace(subject, neuron=neuron, input=CELL_CURRENT)
        free = free if name in sizes else {name: (usual / 300, usual * 10)} | dict(free)
    else:
        subject = subject.with_parameters(**sizes)
    return subject, Ranges.of(subject.neuron, free)


def _voltage_scale(subject: Preparation, cell: Recording) -> float | None:
    """The model's potential for each unit of the cell's, if the two can be compared."""
    if subject.voltage.dimensions == cell.voltage.dim:
        return 1.0
    return 1e3 if cell.voltage.dim == volt.dim and subject.millivolt == 1 else None


def _targets(to: Any, subject: Preparation, cell: Recording, scale: float | None) -> list[str]:
    has_traces = scale is not None and np.isfinite(np.asarray(cell.voltage)).any()
    fires = subject.neuron.threshold is not None or cell.spike_counts.any()
    usual = [TRACES] * bool(has_traces) + [SPIKES] * bool(fires)
    targets = [to] if isinstance(to, str) else list(usual if to is None else to)
    if not targets or (TRACES in targets and not has_traces):
        raise DataError(
            f"{subject.potential} of {subject.neuron.name} cannot be compared with a voltage of "
            f'{cell.name}: fit to="spikes".'
        )
    if SPIKES in targets:
        subject.require_spikes()
    return targets


def _result(
    comparison: Comparison,
    responses: list[Response],
    held_out: np.ndarray,
    history: list[float],
    name: str,
) -> Fit:
    cell = comparison.recording
    voltages = np.array([response.voltage[:, 0] for response in responses])
    spikes = [
        item.spikes[0][item.spikes[0] < end]
        for item, end in zip(responses, comparison.ends, strict=True)
    ]
    places = np.minimum(np.round(comparison.times / cell.dt).astype(int), len(cell.times) - 1)
    run = comparison.as_recording(voltages, spikes, cell.current[:, places], name)
    errors = []
    for sweep, chosen in enumerate(comparison.compared):
        gaps = (
            np.asarray(run.voltage)[sweep, chosen] - np.asarray(cell.voltage)[sweep, places[chosen]]
        )
        errors.append(np.sqrt(np.mean(gaps**2)) if len(chosen) else np.nan)
    counts = [comparison.counts(*item)[0] for item in enumerate(responses)]
    variables = {
        "spikes": plain("spikes").labelled("sweep", counts),
        "recorded_spikes": plain("recorded spikes").labelled("sweep", cell.spike_counts),
        "held_out": ("sweep", held_out),
        "voltage_error": cell.axis("voltage")._replace(name="RMS error").labelled("sweep", errors),
        "loss": plain("loss").labelled("generation", history),
    }
    return Fit(xr.Dataset(variables, {"sweep": np.arange(len(cell))}), cell, run)
