"""Other people's networks as ANNs and as spiking networks."""

import argparse
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from brian2 import ms

import evolbrian as eb

IMAGES = 1000
STANDARDISATION = {
    "torch26_mlp": (0, 1),
    "cntk": (0, 1),
    "torch25_pool": (0.5, 0.5),
    "torch20_bn": (0.1307, 0.3081),
}


def onnx_files(shared: Path) -> None:
    mnist = shared / "data/mnist"
    x = eb.load_dataset(mnist).values(slice(IMAGES))
    print("| File | Largest difference | ANN | Default, 300 ms | 32 ms | Best, 32 ms |")
    for name, (mean, std) in STANDARDISATION.items():
        path = shared / f"models/{name}.onnx"
        network, session = (
            eb.load_network(path, mean=mean, std=std),
            onnxruntime.InferenceSession(path),
        )
        (source,) = session.get_inputs()
        items = ((x - mean) / std).reshape(IMAGES, 1, *source.shape[1:])
        expected = np.concatenate([session.run(None, {source.name: item})[0] for item in items])
        default = eb.classify(network, mnist, trials=IMAGES)
        best = eb.classify(
            network, mnist, trials=IMAGES, duration=32 * ms, readout="input", calibration=mnist
        )
        figures = (
            default.ann_accuracy,
            default.accuracy,
            default.accuracy_over_time[31],
            best.accuracy,
        )
        difference = abs(network.forward(x) - expected).max()
        print(f"| {name} | {difference:.0e} |", *(f"{value:.1f} |" for value in figures))


def authors_network(shared: Path) -> None:
    network = eb.load_network(shared / "models/cnn_mnist_99.14.mat")
    data = eb.load_dataset(shared / "data/mnist")
    print(f"ANN: {100 * np.mean(network.forward(data.values()).argmax(1) == data.y):.2f}%")
    protocol = {"protocol": "paper", "rule": "released", "duration": 100 * ms, "trials": IMAGES}
    for neuron in ("if", "evol", "adap-evol"):
        runs = [eb.classify(network, data, neuron, seed=seed, **protocol) for seed in range(1, 6)]
        print(
            neuron,
            *(f"{run.accuracy:.1f} / {run.matching_time / ms:.0f}" for run in runs),
            sep=", ",
        )


def nir_files(shared: Path) -> None:
    table = np.loadtxt(shared / "models/lif_exact.csv", delimiter=",")
    result = eb.classify(
        shared / "models/lif_norse.nir", (table[None, :, :1], [0]), dt=0.1 * ms, record="spikes"
    )
    steps = np.flatnonzero(result.traces["1"]["spikes"].values)
    print(f"LIF spikes at steps {steps}, exactly at {np.flatnonzero(table[:, 2])}")
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(shared / "data/n-mnist.tar.xz") as archive,
    ):
        archive.extractall(folder, filter="data")
        result = eb.classify(shared / "models/cnn_sinabs.nir", Path(folder, "n-mnist"))
    print(f"cnn_sinabs: {result.accuracy:.0f}% of {len(result)} N-MNIST test recordings")


if __name__ == "__main__":
    parts = {"onnx": onnx_files, "mat": authors_network, "nir": nir_files}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--shared", type=Path, default="../shared", help="has data/ and models/")
    arguments = parser.parse_args()
    parts[arguments.part](arguments.shared)
