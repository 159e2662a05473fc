import numpy as np
import pytest
from brian2 import Hz, ms
from pytest import approx

import evolbrian as eb

LEAKY = eb.Neuron("dv/dt = (I - v)/tau : 1", parameters={"I": 0, "tau": 10 * ms})


@pytest.mark.parametrize("dt", [None, 0.1 * ms])
def test_each_stage_has_its_own_input_and_values(dt):
    stages = [
        eb.Stage(10 * ms, 2),
        eb.Stage(10 * ms, parameters={"tau": 5 * ms}),
        eb.Stage(10 * ms, eb.Step(1, 4 * ms), {"v": -1}),
    ]
    v = eb.simulate(LEAKY, stages, dt=dt, record_dt=1 * ms).v.values
    t = np.arange(10)
    assert v[:10] == approx(-2 * np.expm1(-t / 10))
    assert v[10:20] == approx(-2 * np.expm1(-1) * np.exp(-t / 5))
    assert v[20:] == approx(-np.exp(-t / 10) - np.expm1(-np.maximum(t - 4, 0) / 10))


def test_a_stimulus_counts_time_from_its_stage():
    stages = [eb.Stage(3 * ms), eb.Stage(4 * ms, eb.Ramp(0, 8)), eb.Stage(2 * ms, np.array([5, 7]))]
    stages.append(eb.Stage(2 * ms, eb.Sine(1, 250 * Hz)))
    run = eb.simulate(LEAKY, stages, 10, record="I", dt=1 * ms)
    assert run.I.values - 10 == approx([0, 0, 0, 0, 2, 4, 6, 5, 7, 0, 1])


def test_the_value_of_a_stage_can_be_swept():
    stages = [eb.Stage(8 * ms, parameters={"I": 0.25}), eb.Stage(8 * ms, parameters={"I": 0})]
    run = eb.simulate("if", stages, sweep={"stage2_I": [0, 0.5, 1]})
    assert run.spike_count.values.tolist() == [2, 6, 10]


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([], "list of stages"),
        ([1 * ms, 2 * ms], "list of stages"),
        ([eb.Stage(5)], "unit second"),
        ([eb.Stage(5 * ms, parameters={"v_thr": -1})], "v_thr must be above"),
        ([eb.Stage(5 * ms, parameters={"V": 1})], "Unknown parameter"),
        ([eb.Stage(5 * ms, np.ones(3)), eb.Stage(1 * ms)], "has 3 samples, but the run needs 5"),
    ],
)
def test_mistakes_are_named(stages, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.simulate("if", stages)
