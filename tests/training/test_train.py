import numpy as np
import pytest
from brian2 import Hz, ms, mV

import evolbrian as eb
from evolbrian.errors import DataError, SettingError, SimulationError

QUICK = {"seed": 1, "progress": False}
SPIKING = eb.Network(16, [eb.Layer(eb.Dense(np.eye(16)), neuron=eb.IF())], {"spiking": True})


def bars(count, seed):
    """The class is the bright row of a 4 x 4 picture."""
    generator = np.random.default_rng(seed)
    y = generator.integers(4, size=count)
    x = 0.2 * generator.random((count, 4, 4))
    x[np.arange(count), y] += 0.7
    return x, y


def test_a_users_model_with_units_learns_and_its_saved_network_runs_in_brian2(tmp_path):
    neuron = eb.Neuron(
        "dv/dt = (-70*mV - v)/tau : volt",
        threshold="v > -55*mV",
        reset="v = -70*mV",
        refractory=2 * ms,
        parameters={"tau": 10 * ms, "v": -70 * mV},
        input_scale=15 * mV,
    )
    out = tmp_path / "bars.npz"
    options = {
        "learn": "tau",
        "rate": 500 * Hz,
        "duration": 20 * ms,
        "learning_rate": 0.02,
        "epochs": 30,
    }
    trained = eb.train("4x4-3c3p1-2s-4o", bars(400, 0), neuron, **options, out=out, **QUICK)
    result = eb.classify(out, bars(200, 1), **QUICK)
    assert result.accuracy > 95
    assert (result.settings["rate_hz"], result.settings["duration_ms"]) == (500, 20)
    tau = eb.load_network(out).layers[0].neuron.parameters["tau"]
    assert tau.shape == (3,) and np.ptp(tau) > 0.1 * ms and np.all(tau > 0 * ms)
    assert trained.metadata["training"]["history"]["validation_accuracy"][-1] > 95
    assert [path.name for path in tmp_path.iterdir()] == ["bars.npz"]


def test_the_trace_loss_recovers_the_time_constant_behind_a_trace():
    """The targets are those of a linear filter, computed here."""
    x = np.random.default_rng(0).normal(size=(64, 30, 1))
    v = np.zeros((64, 31, 1))
    for step in range(30):
        v[:, step + 1] = v[:, step] * (1 - 1 / 4) + 0.5 * x[:, step]
    network = eb.Network(1, [eb.Dense([[1.0]])])
    trained = eb.train(
        network, (x, v[:, 1:]), eb.LIF(v_thr=99), learn="tau", loss="trace", readout="potential",
        epochs=400, learning_rate=0.05, validation=0, dtype="float64", **QUICK,
    )  # fmt: skip
    assert trained.output.neuron.parameters["tau"] / ms == pytest.approx([4], rel=1e-3)
    assert trained.output.connections[0].weights.item() == pytest.approx(0.5, rel=1e-3)


def test_a_model_that_blows_up_is_a_clear_error():
    neuron = eb.Neuron("dv/dt = 50*v/ms : 1", "v < -1e30", "v = 0")
    with pytest.raises(SimulationError, match="stopped being finite"):
        eb.train("4x4-4o", bars(20, 0), neuron, readout="potential", duration=60 * ms, **QUICK)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"epochs": 0}, SettingError, "epochs"),
        ({"learning_rate": float("nan")}, SettingError, "learning_rate"),
        ({"validation": 10}, SettingError, "share below 1"),
        ({"sharpness": -1}, SettingError, "sharpness"),
        ({"loss": "counts"}, SettingError, "Did you mean 'count'"),
        ({"loss": "trace"}, SettingError, r"\(x, targets\)"),
        ({"network": SPIKING, "neuron": "evol"}, SettingError, "its own neurons"),
        ({"network": "4x4-3o"}, DataError, "label 3"),
        ({"network": "5x5-4o"}, DataError, r"shape \(1, 5, 5\)"),
        ({"duration": 10**8 * ms}, SettingError, "Lower batch_size"),
        ({"data": (np.ones((2, 5, 16)), np.ones((2, 6, 4))), "loss": "trace"}, DataError, "target"),
    ],
)
def test_mistakes_are_named(options, error, message):
    with pytest.raises(error, match=message):
        eb.train(**{"network": "4x4-4o", "data": bars(20, 0)} | options, **QUICK)


def test_the_data_file_is_not_overwritten(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=np.ones((2, 4, 4)), y=[0, 1])
    with pytest.raises(SettingError, match="other than a network"):
        eb.train("4x4-4o", path, out=path)
