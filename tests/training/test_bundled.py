"""The bundled networks reach their goals, which come from the Evol paper's figures."""

import shlex

import numpy as np
import pytest
from brian2 import ms

import evolbrian as eb
from evolbrian.cli.train import ann
from evolbrian.networks.files import BUNDLED
from evolbrian.training.ann import DEFAULTS, PAPER_NETWORKS


@pytest.mark.parametrize("name", BUNDLED)
def test_each_has_the_papers_architecture_and_the_command_that_made_it(name):
    data, kind = name.split("-")
    network = eb.load_network(name)
    for layer in network.layers:
        assert network.bias(layer) is None
        assert getattr(layer.connections[0], "weights", np.float16(0)).dtype == np.float16
    words = shlex.split(network.metadata["training"]["command"])
    settings = ann.make_context("ann", words[3:]).params
    assert settings["architecture"] == f"28x28-{PAPER_NETWORKS[kind]}-10o"
    assert settings["data"].startswith(data)
    if data == "fashion":
        for setting, default in DEFAULTS[kind]._asdict().items():
            assert settings[setting] in (None, default)


@pytest.mark.parametrize(("name", "goal"), [("mnist-dense", 98.5), ("mnist-conv", 99.1)])
def test_the_mnist_anns(name, goal, shared):
    data = eb.load_dataset(shared("data/mnist"))
    assert 100 * np.mean(eb.load_network(name).logits(data.values()).argmax(1) == data.y) >= goal


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "accuracy", "time"), [("fashion-dense", 90.6, 58), ("fashion-conv", 90.2, 109)]
)
def test_the_fashion_networks_on_evol_neurons(name, accuracy, time):
    result = eb.classify(name, "fashion-mnist", rule="released", duration=300 * ms, seed=1)
    assert result.accuracy >= accuracy
    assert result.matching_time <= time * ms
