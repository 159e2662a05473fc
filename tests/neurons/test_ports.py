import brian2
import numpy as np
import pytest
from brian2 import ms, mV, pA

import evolbrian as eb
from evolbrian.errors import ModelError
from evolbrian.model.ports import Port, connect
from evolbrian.neurons import find_neuron


def leaky(**changes):
    values = {"I": "0*pA", "R": "100*Mohm", "tau": "10*ms"}
    arguments = {"parameters": values, "constraints": ["tau > 0", "R < 2*Gohm"], "dt": 0.1 * ms}
    return eb.Neuron("dv/dt = (R*I - v)/tau : volt", **arguments | changes)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.derive(threshold="v > 20*mV", reset="v = 0*mV"),
        lambda model: eb.extend(model, "dg/dt = -g/tau : amp", current="g"),
        lambda model: connect(model, [Port("I", "5*pA")]).neuron,
        lambda model: connect(model, [Port("v", "5*mV", "hold")]).neuron,
        lambda model: eb.Neuron.from_json(model.to_json()),
    ],
)
def test_constraints_and_written_units_survive(change):
    changed = change(leaky())
    assert changed.written_units == {"I": "pA", "R": "Mohm", "tau": "ms"}
    with pytest.raises(ModelError, match="tau must be positive"):
        changed.with_parameters(tau=[1, 0] * ms)
    with pytest.raises(ModelError, match=r"R must be below 2 \* Gohm"):
        changed.with_parameters(R="3*Gohm")


def test_constraints_hold_in_a_sweep_under_a_stimulus():
    with pytest.raises(ModelError, match="v_thr must be above v_reset in Evol"):
        eb.simulate(eb.Evol(), 20 * ms, 0.1, sweep={"v_thr": [-1]})


@pytest.mark.parametrize(
    ("constraint", "message"),
    [("tua > 0", "'tau'"), ("tau", "one comparison"), ("tau > 1", "nit"), (3, "string")],
)
def test_a_bad_constraint_is_named(constraint, message):
    with pytest.raises(ModelError, match=message):
        leaky(constraints=[constraint])


def test_derive_changes_tables_name_by_name():
    derived = leaky().derive(
        equations="dv/dt = (I - v)/tau : 1", parameters={"I": 2, "R": None}, constraints=()
    )
    assert derived.parameters == {"I": 2, "tau": 10 * ms}
    assert derived.written_units == {"tau": "ms"}
    with pytest.raises(ModelError, match="Did you mean 'threshold'"):
        derived.derive(treshold="v > 1")


def test_a_stimulated_parameter_is_swept_by_its_name_and_recorded_as_the_total():
    step = eb.Step(30 * pA, start=1 * ms)
    result = eb.simulate(leaky(), 2 * ms, step, sweep={"I": [10, 20] * pA}, record="I")
    np.testing.assert_allclose(result.I_trace[:, [0, -1]] * 1e12, [[10, 40], [20, 50]])


@pytest.mark.parametrize(
    ("port", "final_mV"),
    [
        (Port("I", "100*pA"), 15),
        (Port("I", "100*pA", "hold"), 10),
        (Port("I", "10*pA", "pulse"), 15),  # ten steps a millisecond
        (Port("v", "1*mV/ms"), 15),
    ],
)
def test_each_mode_gives_its_steady_state(port, final_mV):
    model = connect(leaky().with_parameters(I=50 * pA), [port], latched=True).neuron
    assert float(eb.simulate(model, 200 * ms).v[-1]) * 1e3 == pytest.approx(final_mV)


def test_a_clamped_variable_reports_the_rate_that_it_would_have():
    clamped = connect(find_neuron("adex").derive(dt=0.1 * ms), [Port("v", "-60*mV", "hold")])
    result = eb.simulate(clamped.neuron, 144.1 * ms, record=["w", "dv_dt"])
    w = 4e-9 * 10.6e-3 * (1 - np.exp(-1))
    current = -30e-9 * 10.6e-3 + 60e-12 * np.exp(-4.8) - w
    assert float(result.w[-1]) == pytest.approx(w, rel=1e-3, abs=0)
    assert float(result.dv_dt[-1]) == pytest.approx(current / 281e-12, rel=1e-3)


def test_a_variable_that_is_held_still_becomes_a_parameter():
    held = connect(find_neuron("izhikevich"), [Port("u", mode="hold")]).neuron
    assert (held.states, held.reset, held.parameters["u"]) == (("v",), "v = c", -14)
    assert connect(find_neuron("adex"), [Port("v", mode="hold")]).neuron.parameters[
        "v"
    ] / mV == pytest.approx(-70.6)


def timed_ramp(values, call="drive(t)"):
    array = brian2.TimedArray(values * mV, dt=1 * ms)
    return eb.Neuron(f"dv/dt = {call}/ms : volt", parameters={"drive": array})


def test_a_timed_array_drives_simulate_a_group_and_a_stored_model():
    model = eb.Neuron.from_json(timed_ramp([1, 2, 4]).derive(name="ramp").to_json())
    assert float(eb.simulate(model, 5.1 * ms).v[-1]) * 1e3 == pytest.approx(1 + 2 + 3 * 4)
    cells = model.group(2)
    assert float(eb.simulate(cells, 2.1 * ms).v[-1]) * 1e3 == pytest.approx(3)
    brian2.Network(cells).run(5 * ms)
    assert cells.v / mV == pytest.approx(15)
    with pytest.raises(ModelError, match="TimedArray drive, which an analysis"):
        eb.equilibria(model)
    with pytest.raises(ModelError, match=r"only as drive\(t\)"):
        timed_ramp([1], "drive(t - 1*ms)")


def test_each_neuron_may_have_its_own_column_of_a_timed_array():
    drive = brian2.TimedArray([[1, 10], [2, 20]] * mV, dt=1 * ms)  # noqa: F841
    plain = brian2.NeuronGroup(2, "dv/dt = drive(t, i)/ms : volt", method="euler")
    assert float(eb.simulate(plain[1], 2.1 * ms).v[-1]) * 1e3 == pytest.approx(30)
    model = timed_ramp([[1, 10], [2, 20]], "drive(t, i)")
    assert eb.simulate(model, 2.1 * ms).v[:, -1].values * 1e3 == pytest.approx([3, 30])
    brian2.Network(cells := model.group(2)).run(2 * ms)
    assert cells.v / mV == pytest.approx([3, 30])
