"""The bundled networks in evolbrian and in its peers, side by side, each at its best batch size."""

import argparse
import json
import os
import time
from importlib import import_module
from typing import Any

import numpy as np

import evolbrian as eb
from benchmarks.measuring import measure
from benchmarks.peers import STEPS, layers_of
from evolbrian.cli.output import print_table

PEERS = ["brian2_stock", "spikingjelly_if", "torch_compiled", "jax_scan", "scipy_sparse"]
BATCHES = {
    ("cpu", "fashion-dense"): [16, 64, 256, 1024],
    ("cpu", "fashion-conv"): [1, 4, 16, 64],
    ("cuda", "fashion-dense"): [2500, 10000],
    ("cuda", "fashion-conv"): [1000, 2500, 10000],
}
REPEATS = 3  # the fastest counts, for every contender


def time_evolbrian(
    model: str, device: str, workers: int, trials: int, widened: bool = False
) -> dict[str, Any]:
    """`seconds.run`, which includes feeding the workers and all measures over time."""
    network = eb.load_network(model)
    if widened:  # the bundled weights fit in float16, which the dense kernel makes use of
        weights = [matrix * np.float32(1 + 2**-20) for _, matrix in layers_of(network)]
        network = eb.Network(network.input_shape, map(eb.Dense, weights))
    backend = "cuda" if device == "cuda" else "cpp"
    options: dict[str, Any] = {
        "rule": "released",
        "seed": 1,
        "backend": backend,
        "workers": workers,
    }
    results = [
        eb.classify(network, "fashion-mnist", trials=trials, **options) for _ in range(REPEATS)
    ]
    seconds = min(result.seconds["run"] for result in results)
    return {"seconds": seconds, "trials": trials, "accuracy": results[0].accuracy}


def time_peer(model: str, device: str, peer: str, batch: int) -> dict[str, Any]:
    """Compilation and the first run are not timed."""
    network, data = eb.load_network(model), eb.load_dataset("fashion-mnist")
    trials = max(batch, 64)
    images = network.as_batch(data.values(slice(trials)))
    module = import_module(f"benchmarks.peers.{peer}")
    if peer == "brian2_stock":
        counts, seconds = module.run(network, images, device)
    else:
        run = module.prepare(network, batch, device)
        run(images[:batch])
        seconds = np.inf
        for _ in range(REPEATS):
            started = time.perf_counter()
            counts = np.concatenate([run(part) for part in np.split(images, trials // batch)])
            seconds = min(seconds, time.perf_counter() - started)
    accuracy = 100 * float(np.mean(counts.argmax(axis=1) == data.y[:trials]))
    return {"seconds": seconds, "trials": trials, "accuracy": accuracy}


def compare(model: str, device: str, peers: list[str], trials: int) -> None:
    cores = len(os.sched_getaffinity(0)) if device == "cuda" else 1
    rows = []

    def attempt(name: str, batch: Any, arguments: list[Any], cores: int) -> float:
        started = time.perf_counter()
        result = measure(__spec__.name, [model, device, *arguments], cores)
        if "failure" in result:
            rows.append([name, batch, result["failure"], "", "", ""])
            return np.inf
        cost = 1e6 * result["seconds"] / (result["trials"] * STEPS)
        whole = f"{time.perf_counter() - started:.1f}"
        rows.append(
            [name, batch, f"{cost:.3g}", f"{result['accuracy']:.1f}", result["trials"], whole]
        )
        return float(cost)

    ours = attempt("evolbrian", "auto", ["evolbrian", 1, trials], cores)
    if device == "cpu":
        paired = attempt("evolbrian, 2 workers", "auto", ["evolbrian", 2, trials], 2)
    if (model, device) == ("fashion-dense", "cpu"):
        attempt("evolbrian, float32 weights", "auto", ["evolbrian", 1, trials, True], cores)
    fastest = min(
        (
            attempt(peer, batch, [peer, batch], cores)
            for peer in peers
            if peer != "scipy_sparse" or (model, device) == ("fashion-dense", "cpu")
            for batch in ([1] if peer == "brian2_stock" else BATCHES[device, model])
        ),
        default=np.inf,
    )
    verdict = f"evolbrian is {fastest / ours:.1f} times as fast as the fastest peer"
    if device == "cpu":
        verdict += f"; two workers are {ours / paired:.2f} times as fast as one"
    print(f"\n{model} on {device}")
    print_table([["", "batch", "us an image-step", "accuracy", "trials", "process (s)"], *rows])
    print(verdict, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--models", nargs="+", default=["fashion-dense", "fashion-conv"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--trials", type=int, default=10_000, help="for evolbrian")
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        model, device, contender, *sizes = options.measure
        if contender == "evolbrian":
            print(json.dumps(time_evolbrian(model, device, *sizes)))
        else:
            print(json.dumps(time_peer(model, device, contender, *sizes)))
        return
    for model in options.models:
        compare(model, options.device, options.peers, options.trials)


if __name__ == "__main__":
    main()
