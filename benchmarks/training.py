"""One training step of the MNIST BSNN in evolbrian and in its peers, side by side."""

import argparse
import json
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from brian2 import Hz, ms

import evolbrian as eb
from benchmarks.measuring import measure
from evolbrian.cli.output import print_table
from evolbrian.training.loop import UPDATES_A_CALL, updater

#: Layer sizes, steps and batch size.
CASES = {
    "mnist": ([784, 500, 500, 10], 16, 128),
    "small": ([3, 64, 64, 2], 40, 32),
    "odd": ([301, 222, 90, 7], 100, 48),
}
CONTENDERS = ["evolbrian", "snntorch", "spikingjelly"]
_SECONDS = 2.0

type Step = Callable[[int], float]  # makes so many updates, and gives their summed loss


def evolbrian_step(network: eb.Network, data: eb.Dataset, steps: int) -> Step:
    from evolbrian.classification.protocol import Choices, choose_protocol
    from evolbrian.training.schedule import Schedule
    from evolbrian.training.spiking import spiking_problem
    from evolbrian.training.unrolled import Unrolled

    given = {"input": "poisson", "rate": 1000 * Hz, "duration": steps * ms, "dt": None}
    protocol = choose_protocol(network, Choices(**given))
    problem = spiking_problem(Unrolled(network, protocol, ["b", "c"]), data)
    state, advance = updater(problem, Schedule(1, len(data), 1e-3, seed=1), 10**6)

    def step(count: int) -> float:
        nonlocal state
        batches = [problem.batch(np.arange(len(data))) for _ in range(count)]
        state = advance(state, batches, 0)
        return float(state.loss)

    return step


def time_step(case: str, contender: str, device: str) -> dict[str, Any]:
    """The median step: noise, forward, backward, clipping and Adam. Compilation is apart."""
    from evolbrian.training.bsnn_network import bsnn_network

    (inputs, *sizes), steps, batch = CASES[case]
    output = eb.BifurcationNeuron(lam_max=0, b=0.8)
    network = bsnn_network((inputs,), sizes, 1, bifurcation=True, output=output, gain=3)
    generator = np.random.default_rng(1)
    # Inputs of 0 or 1 leave the noise no say, so that the first losses can be compared.
    data = eb.Dataset(
        generator.random((batch, inputs)) < 0.3, generator.integers(sizes[-1], size=batch)
    )
    started = time.perf_counter()
    if contender == "evolbrian":
        step = evolbrian_step(network, data, steps)
    else:
        peers = import_module("benchmarks.training_peers")
        step = peers.torch_step(contender, network, data, steps, device)
    loss, first = step(1), time.perf_counter() - started
    times: list[float] = []
    while len(times) < 3 or sum(times) < _SECONDS:
        started = time.perf_counter()
        step(UPDATES_A_CALL)
        times.append(time.perf_counter() - started)
    return {"seconds": float(np.median(times)) / UPDATES_A_CALL, "first": first, "loss": loss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="of the peers")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(time_step(*json.loads(options.measure))))
        return
    rows = [
        ("Case", "Contender", "ms a step", "Over evolbrian", "To the first step (s)", "First loss")
    ]
    for case in options.cases or CASES:
        results = {
            name: measure("benchmarks.training", [case, name, options.device], options.cores)
            for name in CONTENDERS
        }
        for name, result in results.items():
            if "failure" in result:
                rows.append((case, name, result["failure"], "", "", ""))
                continue
            ratio = result["seconds"] / results["evolbrian"].get("seconds", np.nan)
            figures = (f"{1e3 * result['seconds']:.2f}", f"{ratio:.1f}", f"{result['first']:.1f}")
            rows.append((case, name, *figures, f"{result['loss']:.4f}"))
    print_table(rows)


if __name__ == "__main__":
    main()
