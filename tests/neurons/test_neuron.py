import pickle

import brian2
import numpy as np
import pytest
from brian2 import Equations, Hz, NeuronGroup, ms, mV, nA, volt
from hypothesis import given
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.errors import ModelError, SettingError
from evolbrian.model.quantities import parse_quantity, written_unit
from evolbrian.neurons import find_neuron

LEAKY = "dv/dt = (E_L - v + R*I)/tau : volt"
VALUES = {"E_L": "-70*mV", "R": "100 Mohm", "I": 0.3 * nA, "tau": 10 * ms}


def leaky(**changes):
    arguments = {"equations": LEAKY, "threshold": "v > -50*mV", "reset": "v = E_L"}
    return eb.Neuron(**(arguments | {"parameters": VALUES, "initial": {"v": "E_L"}} | changes))


def test_group_is_plain_and_fires_at_the_analytic_rate():
    cells = leaky().group(2)
    cells.I = [0.3, 0.5] * nA
    spikes = brian2.SpikeMonitor(cells)
    tau = 1 * ms  # noqa: F841 - the caller's variables must not leak into the model
    brian2.Network(cells, spikes).run(200 * ms)
    assert type(cells) is NeuronGroup
    for index, drive in enumerate([30, 50]):
        intervals = np.diff(spikes.spike_trains()[index] / ms)
        assert len(intervals) > 5
        assert intervals == pytest.approx(10 * np.log(drive / (drive - 20)), abs=0.1)


def test_shared_parameters_are_stored_once():
    cells = leaky().group(5, shared=["tau"])
    assert (cells.variables["tau"].size, cells.variables["R"].size) == (1, 5)


def test_arrays_give_each_neuron_its_own_value():
    assert list(eb.IF(I=[0.1, 0.2, 0.3]).group(3).I) == [0.1, 0.2, 0.3]
    with pytest.raises(ModelError, match="3 values for 2 neurons"):
        eb.IF(I=[0.1, 0.2, 0.3]).group(2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"equations": LEAKY.replace("tau", "tua")}, "'tua'.*Did you mean 'tau'"),
        ({"equations": LEAKY.replace("/tau", "")}, "equation of v.*unit"),
        ({"equations": LEAKY.replace(" : volt", "")}, "needs a unit"),
        ({"equations": LEAKY.replace(": volt", ": vlot")}, "vlot"),
        ({"equations": LEAKY.replace("R*I", "R*I^2")}, r"\*\* instead of \^"),
        ({"equations": LEAKY.replace("R*I", "R*I*9**9**9")}, "Only arithmetic"),
        ({"equations": LEAKY.replace("R*I", "__import__('os').getcwd()")}, "Only arithmetic"),
        ({"equations": LEAKY + "\nstart : 1"}, "'start' is an attribute"),
        ({"equations": LEAKY + "\nswitch : 1"}, "'switch' is a keyword"),
        ({"threshold": "v"}, "must be a condition"),
        ({"threshold": "v > 1"}, "threshold"),
        ({"threshold": None}, "needs a threshold"),
        ({"reset": "V = E_L"}, "'V'.*Did you mean 'v'"),
        ({"reset": "v = 0.5"}, "reset"),
        ({"reset": "v == E_L"}, "not an assignment"),
        ({"refractory": 2 * mV}, "refractory must have the unit second"),
        ({"parameters": VALUES | {"tau": 10}}, "equation of v"),
        ({"parameters": VALUES | {"tau": "10*mss"}}, "tau: Unknown unit 'mss'"),
        ({"parameters": VALUES | {"tau": np.nan * ms}}, "tau must be finite"),
        ({"parameters": VALUES | {"N": 3}}, "'N'"),
        ({"initial": {"w": 0}}, "Unknown state variable 'w'"),
        ({"initial": {"v": "tau"}}, "start or bound of v"),
        ({"method": "rk5"}, "Did you mean 'rk"),
    ],
)
def test_mistakes_are_named_when_the_model_is_defined(changes, message):
    with pytest.raises(ModelError, match=f"(?s){message}"):
        leaky(**changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eb.Evol(gama=0.5), "Did you mean 'gamma'"),
        (lambda: eb.Evol(eta=0.01), "eta must have the unit hertz"),
        (lambda: eb.Evol(gamma=-1), "gamma must not be negative"),
        (lambda: eb.Evol(rule="papre"), "Did you mean 'paper'"),
        (lambda: eb.AdapEvol(tau=0 * ms), "tau must be positive"),
        (lambda: eb.IF(v_thr=0), "v_thr must be above v_reset"),
        (lambda: find_neuron("evl"), "Did you mean 'evol'"),
        (lambda: find_neuron(eb.Evol(), rule="released"), "state their own"),
    ],
)
def test_built_in_parameters_are_checked(make, message):
    with pytest.raises((ModelError, SettingError), match=message):
        make()


def test_comments_never_reach_generated_code():
    neuron = leaky(reset="v = E_L  # back to rest \\", equations=LEAKY + "  # */ leak")
    assert "#" not in str(neuron)


def test_brian_equations_are_accepted():
    assert leaky(equations=Equations(LEAKY)).to_json() == leaky().to_json()


@pytest.mark.parametrize(
    "neuron", [leaky(refractory=2 * ms), eb.AdapEvol(rule="released", t_ref=1 * ms, I=[1, 2])]
)
def test_a_model_survives_json_and_workers(neuron):
    assert str(eb.Neuron.from_json(neuron.to_json())) == str(neuron)
    assert pickle.loads(pickle.dumps(neuron)).to_json() == neuron.to_json()


def test_with_parameters_leaves_the_original():
    original = eb.Evol()
    changed = original.with_parameters(eta=5 * Hz, E=2)
    assert (changed.parameters["eta"], changed.initial["E"]) == (5 * Hz, 2)
    assert (original.parameters["eta"], original.initial["E"]) == (10 * Hz, 1)


def test_a_model_prints_its_equations():
    assert "dE/dt = eta*(eps/E" in str(eb.AdapEvol())
    assert r"\frac{\mathrm{d}E}{\mathrm{d}t}" in eb.Evol()._repr_latex_()


@given(
    st.floats(-1e6, 1e6),
    st.sampled_from([("mV", 1e-3), ("uV", 1e-6), ("\u00b5V", 1e-6), ("volt", 1), ("V", 1)]),
    st.sampled_from(["*", " * ", " ", ""]),
)
def test_values_are_read_however_they_are_spaced(number, unit, joint):
    value = parse_quantity(f"{number!r}{joint}{unit[0]}")
    assert float(value / volt) == pytest.approx(number * unit[1])


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("10*uA/cm**2", "uA/cm**2"),
        ("1/(10 ms)", "1/ms"),
        ("2*pi*Hz", "Hz"),
        ("-(65*mV)", "mV"),
        ("3", None),
    ],
)
def test_written_unit(text, unit):
    assert written_unit(text) == unit


def test_an_added_current_acts_as_the_models_own():
    decaying = eb.extend(eb.Evol(I=0.1), "dg/dt = -g/tau_g : 1", {"tau_g": 5 * ms}, current="2*g")
    result = eb.simulate(decaying.with_parameters(g=0.4), 30 * ms)
    expected = eb.simulate(eb.Evol(I=0.1), 30 * ms, 0.8 * 0.8 ** np.arange(30))
    np.testing.assert_allclose(result.E, expected.E)
    assert result.spike_count == expected.spike_count > 3
    with pytest.raises(ModelError, match="refractory belongs to the model"):
        decaying.group(3, refractory=5 * ms)


def test_the_models_own_current_can_still_be_set_and_swept_beside_added_ones():
    model = eb.extend(eb.extend(eb.IF(), "", {"a": 1 / 16}, current="a"), "", current="a")
    assert list(eb.simulate(model, 40 * ms, sweep={"I": [0, 0.125]}).spike_count) == [5, 10]
    cells = model.group(2, dt=1 * ms)
    cells.I = [0, 0.125]
    spikes = brian2.SpikeMonitor(cells)
    brian2.Network(cells, spikes).run(40 * ms, namespace={})
    assert list(spikes.count) == [5, 10]


@pytest.mark.parametrize("unit", ["amp/meter**2", "meter**2", "volt/second", "mmolar"])
def test_a_model_survives_whatever_units_the_script_has_used(unit):
    repr(brian2.amp / brian2.meter**2), repr(brian2.volt / brian2.second)
    model = eb.Neuron(f"dx/dt = -x/ms : {unit}")
    assert eb.Neuron.from_json(model.to_json()).dimensions("x") == model.dimensions("x")
