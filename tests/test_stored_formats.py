"""Files that earlier versions wrote must keep opening. Never write these fixtures again."""

from pathlib import Path

import numpy as np
from brian2 import ms

import evolbrian as eb

FORMAT_1 = Path(__file__).parent / "data" / "format-1"


def test_network():
    network = eb.load_network(FORMAT_1 / "network.npz")
    # Every pooling window holds a full 2 x 2 sum of ones: 4, and 5 with the bias.
    assert network.forward(np.ones((1, 4, 4))).tolist() == [[4, 2.5]]
    model = network.output.neuron
    assert (model.name, model.parameters["tau"]) == ("LIF", 10 * ms)
    assert list(model.parameters["I"]) == [0, 0.25]


def test_classification():
    result = eb.load_result(FORMAT_1 / "classification.npz")
    assert result.output_counts.tolist() == [[2, 1], [0, 4]]
    assert (result.accuracy, result.matching_time, result.settings["seed"]) == (50, 2 * ms, 5)
    assert result.traces["dense1"].spikes[0, :, 0].values.tolist() == [False, True, False, True]


def test_circuit():
    result = eb.load_result(FORMAT_1 / "circuit.npz")
    assert result["trace"].v.sel(I=0.25, neuron=1).values.tolist() == [0, 0.25, 0.5, 0.75] * 2
    assert result["spikes"].spike_count.values.tolist() == [[2, 2], [4, 4]]
    np.testing.assert_allclose(result["spikes_rate"], [2500, 5000])


def test_simulation():
    result = eb.load_result(FORMAT_1 / "simulation.npz")
    assert result.v.sel(I=0.25).values.tolist() == [0, 0.25, 0.5, 0.75]
    assert result.spike_times.sel(I=0.5).values.tolist() == [0.001, 0.003]
    assert (result.firing_rate.attrs["units"], result.attrs["seed"]) == ("Hz", 5)
