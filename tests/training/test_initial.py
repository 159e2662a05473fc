import numpy as np
import pytest

import evolbrian as eb
from evolbrian.errors import ModelError
from evolbrian.training.initial import random_network


@pytest.mark.parametrize(
    "architecture",
    ["784-30-10", "28x28-12c5-2s-64c5-2s-10o", "4x9x11-6c3s2psameg2-2m-5c2d2p1-gap-3"],
)
def test_a_random_network_is_what_its_weights_load_as(architecture):
    network = random_network(architecture, 0)
    connections = [layer.connections[0] for layer in network.layers]
    weights = [item.weights for item in connections if hasattr(item, "weights")]
    loaded = eb.load_network(weights, architecture, layout="torch")
    x = np.random.default_rng(0).random((2, *network.input_shape))
    np.testing.assert_allclose(network.logits(x), loaded.logits(x), atol=1e-5)


def test_random_weights_keep_the_size_of_activations():
    x = np.random.default_rng(0).random((50, 400))
    activations = random_network("400-500-500-500-2", 1).activations(x)
    assert np.mean(activations["dense3"] ** 2) == pytest.approx(1 / 3, rel=0.3)


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ("784-8c3-10", "needs maps"),
        ("4x4-8c5-10", "does not fit"),
        ("8x8-4c3-bn-relu-2", "batch norm"),
        ("784-999999999-10", "limit"),
    ],
)
def test_an_impossible_architecture_names_its_layer(architecture, message):
    with pytest.raises(ModelError, match=f"Cannot build '.*{message}"):
        random_network(architecture, 0)
