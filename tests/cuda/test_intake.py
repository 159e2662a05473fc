"""What is prepared for the GPU on the host, which needs no GPU to check."""

import numpy as np
import pytest
import xarray as xr
from brian2 import ms
from hypothesis import given
from hypothesis import strategies as st
from support import small_task

import evolbrian as eb
from evolbrian.synapses.intake import plan_intakes
from evolbrian.synapses.layer import choose_neurons, plan_layers


def intakes_of(network, neuron="if"):
    layers = plan_layers(network, choose_neurons(network, neuron, eb.IF()), 1e-3)
    return plan_intakes(layers, tensor_cores=True)


@given(st.integers(8, 70), st.integers(16, 140), st.integers(-90, 90), st.booleans())
def test_the_parts_add_up_to_the_weights(outputs, inputs, exponent, is_half):
    weights = np.random.default_rng(inputs).normal(size=(outputs, inputs))
    weights = weights.astype(np.float16 if is_half else np.float32).astype(np.float32)
    weights /= np.float32(2) ** np.frexp(np.abs(weights).max(axis=1, keepdims=True))[1]
    weights = np.ldexp(weights, exponent)
    (intake,) = intakes_of(eb.Network(inputs, [eb.Dense(weights)]))
    laid_out, scales, (parts,) = intake.split(0, weights, 1).values()
    assert parts == (1 if is_half else 2)
    assert set(scales[:outputs]) == {2.0 ** (exponent - 15)}
    total = laid_out.view(np.float16).reshape(parts, -1).sum(axis=0, dtype=float) * scales[0]
    np.testing.assert_allclose(
        np.sort(total[total != 0]),
        np.sort(weights[weights != 0]),
        rtol=2.0**-23,
        atol=2.0 ** (exponent - 40),
    )


def test_only_networks_whose_neurons_can_run_ahead_get_stretches():
    dense = eb.Dense(np.ones((4, 4)))
    looped = eb.Layer(dense, eb.Dense(np.ones((4, 4)), source="loop"), name="loop")
    assert len(intakes_of(eb.Network(4, [dense, dense]))) == 2
    assert not intakes_of(eb.Network(4, [dense, looped]))
    assert not intakes_of(eb.Network(4, [dense]), "bsnn")


@pytest.mark.parametrize("kind", ["poisson", "constant"])
def test_bytes_act_as_the_values_that_they_stand_for(kind, backend):
    network, (x, y) = small_task()
    pixels = (256 * x).astype(np.uint8)
    options = {"input": kind, "duration": 40 * ms, "seed": 7, "backend": backend}
    coded, plain = (
        eb.classify(network, (values, y), "adap-evol", **options)
        for values in (pixels, pixels / np.float32(255))
    )
    assert coded.output_counts.any()
    xr.testing.assert_equal(coded.data, plain.data)
