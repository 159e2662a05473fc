import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.errors import DataError, SettingError, SimulationError
from evolbrian.training.checkpoint import Checkpoint
from evolbrian.training.connections import apply
from evolbrian.training.loop import Problem, fit
from evolbrian.training.schedule import Batches, Schedule

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)).astype(np.float32)
Y = (X @ [1.0, -2.0, 0.5] + 0.1 * RNG.normal(size=200)).astype(np.float32)


def regression(batch=lambda items: (X[items], Y[items])):
    def objective(weights, batch, key, is_training):
        error = batch[0] @ weights - batch[1]
        return error**2, abs(error) < 0.2

    return Problem(np.zeros(3, np.float32), len(X), batch, objective, {"data": X})


def failing_at(call, outcome):
    calls = iter(range(10**6))

    def batch(items):
        return (outcome(X[items]) if next(calls) == call else X[items]), Y[items]

    return regression(batch)


def interrupt(_):
    raise KeyboardInterrupt


def test_the_loop_finds_the_least_squares_solution():
    found = fit(regression(), Schedule(400, 200, 0.05, seed=1, validation=0), Checkpoint())
    np.testing.assert_allclose(found.parameters, np.linalg.lstsq(X, Y)[0], atol=1e-3)


def test_early_stopping_keeps_the_weights_that_validated_best():
    schedule = Schedule(5000, 20, 0.3, seed=1, validation=0.25, patience=3)
    found = fit(regression(), schedule, Checkpoint())
    history = found.record["history"]
    assert history["epoch"].index(found.record["kept_epoch"]) == len(history["epoch"]) - 4
    held_out = schedule.split(200)[1]
    accuracy = 100 * np.mean(abs(X[held_out] @ found.parameters - Y[held_out]) < 0.2)
    assert accuracy == pytest.approx(max(history["validation_accuracy"]))


def test_a_stopped_training_resumes_to_the_same_bits(tmp_path):
    schedule, out = Schedule(20, 20, 0.05, seed=1), tmp_path / "network.npz"
    whole = fit(regression(), schedule, Checkpoint())
    with pytest.raises(KeyboardInterrupt):
        fit(failing_at(75, interrupt), schedule, Checkpoint(out))
    assert Checkpoint(out).seed(None) == 1
    with pytest.raises(SettingError, match=r"other settings \(learning_rate\)"):
        fit(regression(), Schedule(20, 20, 0.06, seed=1), Checkpoint(out))
    batches = []
    counting = regression(lambda items: batches.append(items) or (X[items], Y[items]))
    resumed = fit(counting, schedule, Checkpoint(out))
    assert 0 < len(batches) < 20 * 10  # nine of an epoch train, and one validates
    np.testing.assert_array_equal(resumed.parameters, whole.parameters)
    assert resumed.record == whole.record


def test_a_loss_that_is_not_finite_is_an_error_and_the_good_checkpoint_stays(tmp_path):
    schedule, out = Schedule(20, 20, 0.05, seed=1), tmp_path / "network.npz"
    with pytest.raises(SimulationError, match=r"finite by update 40.*network.npz.checkpoint"):
        fit(failing_at(35, lambda x: x * np.nan), schedule, Checkpoint(out))
    resumed = fit(regression(), schedule, Checkpoint(out))
    assert resumed.record == fit(regression(), schedule, Checkpoint()).record


def test_an_output_that_cannot_be_written_is_refused_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DataError, match="Cannot write"):
        fit(failing_at(0, interrupt), Schedule(1, 1, 1, 1), Checkpoint(tmp_path / "file" / "a.npz"))


@settings(max_examples=30, derandomize=True)
@given(st.integers(2, 300), st.integers(1, 64), st.floats(0, 0.5), st.integers(0, 2**40))
def test_an_epoch_repeats_no_item_and_never_sees_the_validation_items(items, size, share, seed):
    schedule = Schedule(2, size, 0.1, seed, validation=share)
    training, held_out = schedule.split(items)
    assert sorted([*training, *held_out]) == list(range(items))
    batches = Batches(schedule, training)
    seen = np.concatenate([batches[k] for k in range(batches.per_epoch, batches.total)])
    assert len(set(seen)) == len(seen) > len(training) - batches.size
    assert set(seen) <= set(training)


@pytest.mark.parametrize(
    "connection",
    [
        eb.Dense(RNG.normal(size=(5, 4 * 7 * 8))),
        eb.Conv(RNG.normal(size=(6, 2, 3, 2)), stride=(2, 1), padding=(1, 0, 2, 1), groups=2),
        eb.Conv(RNG.normal(size=(3, 4, 2, 2)), dilation=2),
        eb.AveragePool(3, stride=2, padding=1),
        eb.MaxPool((2, 3), padding=(0, 1, 1, 0)),
    ],
    ids=repr,
)
def test_connections_in_jax_equal_those_in_numpy(connection):
    x = RNG.normal(size=(2, 4, 7, 8)).astype(np.float32)
    weights = getattr(connection, "weights", None)
    found = apply(connection, weights if weights is None else weights.astype(np.float32), x)
    np.testing.assert_allclose(found, connection.apply(x), atol=1e-4)
