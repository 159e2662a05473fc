"""Networks in evolbrian and in its peers, side by side, each at its best batch size.

A model is one of the reference networks, or an architecture string, which gets random weights.
"""

import argparse
import json
import os
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import evolbrian as eb
from benchmarks.measuring import measure
from benchmarks.peers import STEPS, layers_of
from evolbrian.cli.output import print_table
from evolbrian.engine.workers import available_cores
from evolbrian.training.initial import random_network

REFERENCE = Path(__file__).parents[1] / "tests" / "data" / "reference"
PEERS = ["brian2_stock", "spikingjelly_if", "torch_compiled", "jax_scan", "scipy_sparse"]
BATCHES = {  # by device, and by whether the network is dense
    ("cpu", True): [16, 64, 256, 1024],
    ("cpu", False): [1, 4, 16, 64],
    ("cuda", True): [2500, 10000],
    ("cuda", False): [1000, 2500, 10000],
}
REPEATS = 3  # the fastest counts, for every contender


def network_of(model: str) -> eb.Network:
    path = REFERENCE / f"{model}.npz"
    return eb.load_network(path) if path.exists() else random_network(model, seed=1)


def time_evolbrian(
    model: str, device: str, trials: int, workers: int = 1, widened: bool = False
) -> dict[str, Any]:
    """`seconds.run`, which includes feeding the workers and all measures over time."""
    network = network_of(model)
    if widened:  # the reference weights fit in float16, which the kernels make use of
        weights = [matrix * np.float32(1 + 2**-20) for _, matrix in layers_of(network)]
        network = eb.Network(network.input_shape, map(eb.Dense, weights))
    backend = "cuda" if device == "cuda" else "cpp"
    options: dict[str, Any] = {"rule": "released", "seed": 1, "workers": workers, "trials": trials}
    seconds, finished = [], []
    for _ in range(REPEATS):
        result = eb.classify(network, "fashion-mnist", backend=backend, **options)
        seconds.append(result.seconds["run"])
        finished.append(time.time())
    return _result(min(seconds), trials, result.accuracy, finished[0])


def time_peer(model: str, device: str, trials: int, peer: str, batch: int) -> dict[str, Any]:
    """Compilation and the first run are not timed."""
    network, data = network_of(model), eb.load_dataset("fashion-mnist")
    is_stock = peer == "brian2_stock"
    trials = max(batch, 64 if is_stock or device == "cpu" else trials // batch * batch)
    images = network.as_batch(data.values(slice(trials)))
    module = import_module(f"benchmarks.peers.{peer}")
    if is_stock:
        counts, fastest = module.run(network, images, device)
        finished = [time.time()]
    else:
        run = module.prepare(network, batch, device)
        seconds, finished = [], []
        for _ in range(1 + REPEATS):
            started = time.perf_counter()
            counts = np.concatenate([run(part) for part in np.split(images, trials // batch)])
            seconds.append(time.perf_counter() - started)
            finished.append(time.time())
        fastest = min(seconds[1:])
    accuracy = 100 * float(np.mean(counts.argmax(axis=1) == data.y[:trials]))
    return _result(fastest, trials, accuracy, finished[0])


def _result(seconds: float, trials: int, accuracy: float, first_result: float) -> dict[str, Any]:
    cost = 1e6 * seconds / (trials * STEPS)
    return {"cost": cost, "trials": trials, "accuracy": accuracy, "first_result": first_result}


def compare(model: str, options: argparse.Namespace) -> None:
    device = options.device
    cores = available_cores() if device == "cuda" else 1
    is_dense = all(kind == "dense" for kind, _ in layers_of(network_of(model)))
    rows = []

    def attempt(name: str, batch: Any, arguments: list[Any], cores: int = cores) -> float:
        started = time.time()
        result = measure(__spec__.name, [model, device, options.trials, *arguments], cores)
        if "failure" in result:
            rows.append([name, batch, result["failure"], "", "", ""])
            return np.inf
        figures = [f"{result['cost']:.3g}", f"{result['accuracy']:.1f}", result["trials"]]
        rows.append([name, batch, *figures, f"{result['first_result'] - started:.1f}"])
        return float(result["cost"])

    attempt("evolbrian, empty build cache", "auto", ["evolbrian"])
    ours = attempt("evolbrian", "auto", ["evolbrian"])
    if device == "cpu":
        paired = attempt("evolbrian, 2 workers", "auto", ["evolbrian", 2], 2)
    if model == "fashion-dense":
        attempt("evolbrian, float32 weights", "auto", ["evolbrian", 1, True])
    batches = options.batches or BATCHES[device, is_dense]
    fastest = min(
        (
            attempt(peer, batch, [peer, batch])
            for peer in options.peers
            if peer != "scipy_sparse" or (is_dense and device == "cpu")
            for batch in ([1] if peer == "brian2_stock" else batches)
        ),
        default=np.inf,
    )
    verdict = f"evolbrian is {fastest / ours:.1f} times as fast as the fastest peer"
    if device == "cpu":
        verdict += f"; two workers are {ours / paired:.2f} times as fast as one"
    print(f"\n{model} on {device}")
    header = ["", "batch", "us an image-step", "accuracy", "trials", "launch to first result (s)"]
    print_table([header, *rows])
    print(verdict, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", default=["fashion-dense", "fashion-conv"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--batches", type=int, nargs="+", help="for the peers")
    parser.add_argument("--trials", type=int, default=10_000, help="slow peers run fewer")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        model, device, trials, contender, *sizes = options.measure
        if contender == "evolbrian":
            print(json.dumps(time_evolbrian(model, device, trials, *sizes)))
        else:
            print(json.dumps(time_peer(model, device, trials, contender, *sizes)))
        return
    for model in options.models:
        with tempfile.TemporaryDirectory() as os.environ["EVOLBRIAN_CACHE"]:
            compare(model, options)


if __name__ == "__main__":
    main()
