"""The figures of the Evol paper's networks, against plain NumPy on the same input spikes.

Small networks of the same depth stand in for the bundled ones, and run for a fifth of the time.
"""

from functools import cache

import figure_oracle as oracle
import numpy as np
import pytest
from evolbrian.analysis import conditions, tuning, weight_scale
from evolbrian.analysis.catalogue import CATALOGUE
from evolbrian.analysis.regenerate import Result
from evolbrian.analysis.study import Study

import evolbrian as eb

TRIALS = 20
DURATIONS = {50: 120, 100: 90, 200: 60, 500: 30, 1000: 20}
TUNED = {"tau_ms": 150, "gain": 1.4}
DATA = eb.load_dataset("fashion-mnist")


@cache
def small(name):
    """Random features with a least-squares readout."""
    random = np.random.default_rng(0)
    if name.endswith("dense"):
        hidden = [
            eb.Dense(random.normal(0, 0.12, (60, 784))),
            eb.Dense(random.normal(0, 0.2, (50, 60))),
        ]
    else:
        first, second = (random.normal(0.02, 0.15, (4, inputs, 5, 5)) for inputs in (1, 4))
        hidden = [eb.Conv(first), eb.AveragePool(2), eb.Conv(second), eb.AveragePool(2)]
    features = eb.Network((1, 28, 28), hidden).logits(DATA.values(slice(1000, 2000))).clip(0)
    ridge = features.T @ features + 30 * np.eye(features.shape[1])
    readout = np.linalg.solve(ridge, features.T @ np.eye(10)[DATA.y[1000:2000]])
    return eb.Network((1, 28, 28), [*hidden, eb.Dense(3 * readout.T)])


class SmallStudy(Study):
    def network(self, name):
        return small(name)

    def classify(self, *arguments, **options):
        return super().classify(*arguments, dtype="float64", **options)  # as the oracle computes

    def dataset(self, name, split="test"):
        return DATA if split == "test" else eb.Dataset(DATA.x[-TRIALS:], DATA.y[-TRIALS:])


@pytest.fixture(scope="module")
def make():
    study = SmallStudy(trials=TRIALS, backend="numpy", workers=1, progress=False)

    def numbers_of(name):
        result = Result(name, CATALOGUE[name].compute(study))
        assert result.plot().axes
        assert CATALOGUE[name].summarise is None or len(result.summary())
        return result.numbers

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(conditions.DURATIONS, "fashion", DURATIONS)
        for name in list(conditions.TUNED):
            patch.delitem(conditions.TUNED, name)
        for name in ("fashion-dense", "fashion-conv"):
            patch.setitem(conditions.TUNED, name, TUNED)
        patch.setattr(weight_scale, "SCALES", (0.5, 1))
        patch.setattr(tuning, "GRIDS", {"tau_ms": (150,), "gain": (0.2, 1.4)})
        yield numbers_of


@cache
def poisson(rate, items=range(TRIALS), steps=None):
    return oracle.input_spikes(DATA, list(items), rate, steps or DURATIONS[rate], seed=1)


@cache
def expected(network, model, rate=200, **options):
    options = {"tau": TUNED["tau_ms"] * DURATIONS[rate] / 60} | options
    return oracle.run(small(network), poisson(rate), DATA.y[:TRIALS], model=model, **options)[:2]


def check_score(row, accuracy, spikes):
    assert accuracy[-1] > 20
    assert row.fa_percent == pytest.approx(accuracy[-1])
    assert row.mt_ms == oracle.time_to(accuracy, 0.99 * accuracy[-1])
    assert row.to_target_ms == pytest.approx(
        oracle.time_to(accuracy, row.target_percent), nan_ok=True
    )
    assert row.spikes == pytest.approx(spikes[:, 1:].sum(), rel=1e-4)
    assert row.spikes_to_mt == pytest.approx(spikes[: int(row.mt_ms), 1:].sum(), rel=1e-4)


@pytest.mark.parametrize("architecture", ["dense", "conv"])
def test_accuracy_over_time(make, architecture):
    curves = make(f"accuracy-{architecture}")["curves"].groupby(["model", "rate_hz"])
    assert len(curves) == 15
    for (model, rate), curve in curves:
        assert np.array_equal(curve.time_ms, 1 + np.arange(DURATIONS[rate]))
        assert np.allclose(
            curve.accuracy_percent, expected(f"fashion-{architecture}", model, rate)[0]
        )


@pytest.mark.parametrize("architecture", ["dense", "conv"])
def test_activity_counts_each_layer_up_to_the_matching_time(make, architecture):
    groups = make(f"activity-{architecture}")["layers"].groupby(["network", "model", "rate_hz"])
    assert len(groups) == 6
    for key, layers in groups:
        accuracy, spikes = expected(*key)
        steps = oracle.time_to(accuracy, 0.99 * accuracy[-1])
        assert np.allclose(layers.spikes_to_mt, spikes[:steps].sum(0), rtol=1e-4)


def test_table_one(make):
    scores = make("matching-times")["scores"]
    assert len(scores) == 30
    for row in scores.itertuples():
        check_score(row, *expected(row.network, row.model, row.rate_hz))
        analog = small(row.network).logits(DATA.values(slice(TRIALS))).argmax(1)
        assert row.ann_percent == pytest.approx(100 * np.mean(analog == DATA.y[:TRIALS]))


def test_encoding_is_binomial(make):
    numbers = make("encoding")
    pixels, item = numbers["pixels"], numbers.settings["item"]
    assert DATA.y[item] == 2
    assert np.array_equal(pixels.value, DATA.values(item).ravel())
    assert np.array_equal(np.bincount(numbers["spikes"].pixel, minlength=784), pixels.spikes)
    assert not pixels.spikes[pixels.value == 0].any()
    chance = 0.2 * pixels.value[pixels.value > 0.2]
    errors = (pixels.spikes[chance.index] - 100 * chance) / np.sqrt(100 * chance * (1 - chance))
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.parametrize("name", ["dv", "capacitance"])
def test_traces_of_one_image(make, name):
    numbers = make(name)
    inputs = poisson(200, (numbers.settings["item"],), 100)
    for model, output in numbers["output"].groupby("model"):
        traces = oracle.run(small("dense"), inputs, [2], model=model, tau=TUNED["tau_ms"])[2]
        *hidden, last = (
            np.array([dv[0] if name == "dv" else 1 / gain[0] for dv, gain in layer])
            for layer in zip(*traces, strict=True)
        )
        assert np.allclose(output.filter(like="class_"), last, rtol=1e-3, atol=1e-4)
        bands = numbers["hidden"][numbers["hidden"].model == model].groupby("layer")
        for (_, rows), values in zip(bands, hidden, strict=True):
            ours = rows[["p0", "p50", "p100"]].T
            assert np.allclose(
                ours, [values.min(1), np.median(values, 1), values.max(1)], atol=1e-3
            )


def test_both_rules(make):
    numbers = make("rules")
    assert len(numbers["scores"]) == 10
    for row in numbers["scores"].itertuples():
        rule = "paper" if "paper" in row.model else "released"
        check_score(row, *expected(row.network, row.model.split(",")[0], rule=rule, tau=100))
    last = numbers["single"].groupby("model").last()
    assert last.gain["Evol, paper's rule"] == pytest.approx(1 / 0.3, rel=1e-3)
    assert last.rate_hz["Adap-Evol, paper's rule"] == 375
    assert last.gain["Evol, released rule"] > 0.01 * 0.3 * 0.6 * 3000  # what gamma I alone adds


def test_controls(make):
    scores = make("controls")["scores"].set_index(["network", "model"])
    steady = [0.2 * DATA.values(slice(TRIALS))] * DURATIONS[200]
    for network in ("fashion-dense", "fashion-conv"):
        rows = scores.loc[network]
        check_score(rows.loc["Evol"], *expected(network, "Evol"))
        check_score(rows.loc["IF with a tuned gain"], *expected(network, "IF", E=TUNED["gain"]))
        check_score(rows.loc["IF with subtraction"], *expected(network, "IF", subtract=True))
        for model, options in {
            "IF with constant input": {},
            "IF with both and a summed readout": {"subtract": True, "readout": "input"},
        }.items():
            found = oracle.run(small(network), steady, DATA.y[:TRIALS], model="IF", **options)
            check_score(rows.loc[model], *found[:2])


def test_weight_scale_leaves_the_analog_network_alone(make):
    scores = make("weight-scale")["scores"]
    assert (scores.groupby("network").ann_percent.nunique() == 1).all()
    # Without pooling, scaling every weight is the same as a constant gain.
    row = scores.query("network == 'fashion-dense' and model == 'IF' and scale == 0.5").iloc[0]
    check_score(row, *expected("fashion-dense", "IF", E=0.5))


def test_tuning_reads_only_training_images(make):
    scores = make("tuning")["scores"].query("network == 'fashion-dense' and parameter == 'gain'")
    inputs = poisson(200, range(len(DATA) - TRIALS, len(DATA)))
    for row in scores.itertuples():
        accuracy = oracle.run(small("dense"), inputs, DATA.y[-TRIALS:], model="IF", E=row.value)[0]
        assert (row.fa_percent, row.mean_percent) == pytest.approx((accuracy[-1], accuracy.mean()))
    assert tuning.choose(scores) == 1.4
