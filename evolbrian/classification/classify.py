"""`classify`: a data set through a spiking network."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr
from brian2 import second

from evolbrian.classification.classification import Classification
from evolbrian.classification.job import NetworkResult
from evolbrian.classification.preparation import (
    Scaling,
    analog_values,
    check_data,
    open_pair,
)
from evolbrian.classification.protocol import Choices, Protocol, choose_protocol
from evolbrian.classification.recording import choose_recording, label_traces
from evolbrian.classification.report import MAX_COUNTS, MAX_TRIALS, compare_layers
from evolbrian.classification.run import NetworkRun
from evolbrian.classification.trials import choose_trials, noise_keys
from evolbrian.datasets.labels import output_labels, with_outputs
from evolbrian.engine.execution import Execution
from evolbrian.engine.job import check_result_size, float_type
from evolbrian.engine.readout import NO_PREDICTION
from evolbrian.errors import SettingError, check_integer
from evolbrian.results.files import delivered, labelled, provenance
from evolbrian.storage import PathLike


def classify(
    network: Any,
    data: Any,
    neuron: Any = None,
    *,
    protocol: str | None = None,
    rule: str | None = None,
    reset: str | None = None,
    input: str | None = None,
    rate: Any = None,
    duration: Any = None,
    dt: Any = None,
    readout: str | None = None,
    normalise: str | None = None,
    percentile: float | None = None,
    calibration: Any = None,
    mean: Any = None,
    std: Any = None,
    report: bool = False,
    trials: int | Sequence[int] | None = None,
    record: str | Sequence[str] | Mapping[str, Any] | None = None,
    record_trials: int | Sequence[int] = 1,
    seed: int | None = None,
    dtype: Any = "float32",
    backend: str = "auto",
    workers: int | None = None,
    batch: int | None = None,
    executor: Any = None,
    out: PathLike | None = None,
    progress: bool = True,
) -> Classification:
    """Present each item of a data set to a network, and measure its output over time.

    An imported network runs the protocol "lossless": IF neurons with reset by subtraction, and
    constant input at 1000 Hz for 300 ms. Naming a neuron changes the neuron alone. The bundled
    networks, and hand-built ones for which a neuron is named, run "paper": Evol, Poisson input at
    200 Hz, 200 ms. Recordings of events drive the input directly. A network from `train` runs as
    it was trained. `result.settings` states what was used.

    Args:
        network: A network, or anything that `load_network` opens.
        data: A data set, or anything that `load_dataset` opens, such as an (x, y) pair.
        neuron: A model or its name; a list with one a layer; or a dictionary by layer name, in
            which "output" and "default" are allowed too.
        protocol: "paper" or "lossless": the defaults of the neuron, input, rate and duration.
        rule, reset: For models that are given by name or left at their default.
        input: "poisson", "regular" or "constant".
        rate: The input rate that stands for the value 1.
        duration, dt: The length of a trial, and the time step (the models' own, or 1 ms).
        readout: Predict from the output layer's "spikes", or its summed "input" or "potential".
        normalise: "none", "model", "max", "percentile" or "channel". The default is "channel" for
            an imported analog network, and "none" for all others.
        percentile: Of the activations, for "percentile" and "channel"; 99.9 by default.
        calibration: What to normalise on. By default the items of `data`, without their labels.
        mean, std: If the network was trained on `(x - mean) / std`.
        report: Compare each layer's rates with its activations, for `result.report`.
        trials: How many items to run from the start, or a list of item numbers; by default all.
        record: Variables or "spikes" to trace in every layer, or a dictionary of them by layer.
        record_trials: How many trials to trace from the start, or a list of item numbers.
        seed: Fixes the noise. By default one is drawn, and kept in the result.
        dtype: "float32" or "float64".
        backend: "auto", "numpy", "cpp" or "cuda".
        workers, batch: Processes, and trials that each runs side by side. They change only speed.
        executor: A `concurrent.futures` executor, a Dask client or a scheduler's address.
        out: A file for the result. Until it is written, finished shards are kept beside it, so
            that the same call resumes a run that was stopped.
        progress: False hides the progress bar and the note about the backend.
    """
    network, data = open_pair(network, data, {"dt": dt, "reset": reset}, mean=mean, std=std)
    items = choose_trials("trials", trials, len(data))
    choices = Choices(protocol, neuron, rule, reset, input, rate, duration, dt, readout)
    scaling = Scaling(normalise, percentile, calibration)
    method = scaling.method_for(network, choices.protocol_for(network))
    if report and not network.has_analog_form:
        raise SettingError("The report needs an analog form, which this network does not have.")
    chosen = choose_protocol(network, choices, data, items, is_normalised=method != "none")
    precision = float_type(dtype)
    execution = Execution(backend, workers, progress, seed, executor, out)
    batch = None if batch is None else check_integer("batch", batch)
    check_data(network, data, chosen.input)
    names = output_labels(network, data)
    data = with_outputs(data, names)
    per_step = 16.0 * len(network.shapes) + 8
    check_result_size(
        "The measures over time", 4 * per_step * chosen.steps, "Shorten the duration."
    )
    network = scaling.applied(network, method, chosen, data)
    run = NetworkRun(network, chosen, precision, data, execution, items)
    recorded, places = choose_recording(run, record, record_trials, items)

    keys = noise_keys(data, items, execution.seed)
    # Shards on disk hold no traces. Otherwise, one run is enough if every trial is recorded.
    at_once = recorded if out is None and np.array_equal(places, range(len(items))) else {}
    result = run.run(items, keys, batch, record=at_once)
    settings = {
        "network": network.metadata.get("name"),
        "data": data.name,
        "trials": len(items),
        "dtype": precision.__name__,
        "normalise": network.metadata.get("normalisation", {}).get("method", "none"),
        **{key: network.metadata.get(key) for key in ("normalisation", "mean", "std")},
        **chosen.to_json(),
    }
    summary = _summarise(run, items, result).assign_attrs(provenance(settings, execution))
    _warn_if_silent(summary, chosen)
    if names != tuple(map(str, range(run.sizes[-1]))):
        unused = [""] * (run.sizes[-1] - len(names))
        summary = summary.assign_coords(class_name=("class", [*names, *unused]))
    if not recorded and not report:
        return delivered(Classification(summary), execution)
    # A trial's course does not depend on its batch, so the chosen ones can simply run again.
    again = replace(
        run, execution=Execution(execution.backend, workers, progress, execution.seed, executor)
    )
    if report:
        summary = summary.assign(_report(again, items, keys))
    by_layer = {}
    if recorded:
        traces = result.traces or again.run(items[places], keys[:, places], None, recorded).traces
        by_layer = label_traces(run, recorded, items[places], traces)
    return delivered(Classification(summary, by_layer), execution)


def _warn_if_silent(summary: xr.Dataset, protocol: Protocol) -> None:
    spikes = summary["spikes"].values.sum(axis=0)[1:]
    if protocol.readout == "spikes" and not spikes[-1]:
        layer = list(protocol.neurons)[np.flatnonzero(spikes == 0)[0]]
        warnings.warn(
            f"The output layer never fired, so no class was predicted. The first silent layer is "
            f"{layer!r}. Check the scale of the input, the duration and the time step.",
            stacklevel=3,
        )


def _report(run: NetworkRun, items: np.ndarray, keys: np.ndarray) -> dict[str, xr.Variable]:
    first = slice(int(np.clip(MAX_COUNTS // sum(run.sizes), 1, MAX_TRIALS)))
    counts = run.run(items[first], keys[:, first], None, {}, counts_all=True).counts
    protocol = run.protocol
    values = analog_values(run.data, items[first], protocol)
    return compare_layers(run.network, values, counts, protocol.steps, protocol.rate * protocol.dt)


def _summarise(run: NetworkRun, items: np.ndarray, result: NetworkResult) -> xr.Dataset:
    network, protocol = run.network, run.protocol
    per_trial = result.tally / len(items)
    class_of = np.append(np.argsort(run.neuron_of), NO_PREDICTION).astype(np.int32)
    variables = {
        "output_counts": labelled(("trial", "class"), result.counts[:, run.neuron_of]),
        "prediction": labelled("trial", class_of[result.predictions]),
        "label": labelled("trial", run.data.y[items]),
        "accuracy": xr.Variable("time", 100 * result.correct / len(items), {"units": "%"}),
        "spikes": labelled(("time", "layer"), per_trial[..., 0]),
        "synaptic_operations": labelled(("time", "layer"), per_trial[..., 1]),
    }
    if network.has_analog_form:
        chunks = np.array_split(items, -(-len(items) * run.sizes[0] // 2**22))
        logits = (
            network.logits(analog_values(run.data, part, protocol)) for part in chunks if len(part)
        )
        variables["ann_prediction"] = labelled(
            "trial", np.concatenate([item.argmax(1) for item in logits])
        )
    times = np.round(np.arange(1, protocol.steps + 1) * protocol.dt, 12)
    coordinates = {
        "trial": items,
        "class": np.arange(run.sizes[-1]),
        "layer": list(network.shapes),
        "time": labelled("time", times, second.dim),
    }
    return xr.Dataset(variables, coordinates)
