"""A model's group is a plain NeuronGroup, and a group is taken whole or refused."""

import json

import brian2
import numpy as np
import pytest
from brian2 import Network, NeuronGroup, SpikeMonitor, Synapses, ms

import evolbrian as eb
from evolbrian.errors import ModelError
from evolbrian.neurons import find_neuron
from tests.support import run_script


def spike_count(group, duration, *others):
    spikes = SpikeMonitor(group)
    Network(group, spikes, *others).run(duration, namespace={})
    return spikes.count[:]


def test_one_neurons_value_may_change_during_a_run():
    cells = eb.Neuron("dv/dt = slope/ms : 1", parameters={"slope": 1}).group(3, dt=1 * ms)
    cells.run_regularly("slope += 10*int(i == 1 and t == 1*ms)", when="end")
    Network(cells).run(5 * ms)
    np.testing.assert_allclose(cells.v, [5, 2 + 3 * 11, 5])


def test_a_group_has_the_models_step_unless_it_is_given_another():
    model = eb.Evol(I=0.1)
    assert spike_count(model.group(1), 300 * ms) == int(eb.simulate(model, 300 * ms).spike_count)
    assert model.group(1, dt=0.5 * ms).clock.dt == 0.5 * ms
    brian2.defaultclock.dt = 0.05 * ms
    try:
        assert model.group(1).clock.name == "defaultclock"
        assert find_neuron("hodgkin-huxley").group(1).clock.dt == 0.025 * ms
    finally:
        brian2.defaultclock.dt = 0.1 * ms


def test_the_step_of_groups_serves_networks_but_not_simulate():
    model = eb.Neuron("dv/dt = 1/ms : 1", "v > 1", "v = 0", group_dt=0.5 * ms, group_method="rk2")
    group = model.group(1)
    assert (group.clock.dt, group.state_updater.method_choice.method) == (0.5 * ms, "rk2")
    network = eb.Network((2,), [eb.Layer(eb.Dense(np.eye(2)), name="output")])
    assert eb.build(network, model).output.clock.dt == 0.5 * ms
    assert json.loads(eb.simulate(model, 1 * ms).attrs["settings"])["dt_ms"] <= 0.1


def cells(drive, more="", n=1, **options):
    equations = f"dv/dt = ({drive} - v)/(10*ms) : 1\n{more}"
    return NeuronGroup(n, equations, threshold="v > 1", reset="v = 0", method="euler", **options)


def by_event(group):
    group.run_on_event("near", "I -= 0.02")


def by_statement(group):
    group[:1].run_regularly("I = 2")


def by_input(group):
    return brian2.PoissonInput(group, "v", 10, 10 * brian2.Hz, 0.1)


def by_synapses(group):
    return Synapses(group, group[:1], on_pre="v += 0.05")


def by_outgoing_synapses(group):
    return Synapses(group, cells("0"), on_pre="I_pre -= 0.05")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (by_event, "the event 'near'"),
        (by_statement, "the run_regularly"),
        (by_input, "the PoissonInput"),
        (by_synapses, "the synapses"),
        (by_outgoing_synapses, "the synapses"),
    ],
)
def test_what_one_neuron_alone_would_lack_is_refused_by_name(change, named):
    group = cells("I", "I : 1", n=2, events={"near": "v > 0.9"})
    kept = change(group)  # noqa: F841
    with pytest.raises(ModelError, match=f"would lack {named}"):
        eb.simulate(group[0], 10 * ms)


def test_synapses_that_cannot_change_the_neuron_are_no_obstacle():
    group = cells("1.5", n=2)
    kept = [Synapses(group, group[:1], on_pre="v += 1"), Synapses(group, group, on_pre="v += 1")]
    kept[1].active = False
    Synapses(group, group, on_pre="v += 1")  # and dropped at once
    assert eb.simulate(group[1], 100 * ms).spike_count == 9


def test_a_linked_variable_needs_a_value():
    group = cells("I", "I : 1 (linked)")
    group.I = brian2.linked_var(NeuronGroup(1, "x : 1"), "x")
    with pytest.raises(ModelError, match=r"I of \w+ is linked"):
        eb.simulate(group, 10 * ms)
    assert eb.simulate(group, 100 * ms, parameters={"I": 1.5}).spike_count == 9


def test_a_neuron_keeps_its_place_in_its_group():
    group = cells("0.5 + 1.8*i/N", n=9)
    with pytest.raises(ModelError, match="differ in their index i"):
        eb.simulate(group, 10 * ms)
    assert int(eb.simulate(group[7], 100 * ms).spike_count) == spike_count(group, 100 * ms)[7] > 9


def test_bounds_and_constraints_survive_a_group():
    bounded = eb.Neuron("dv/dt = -1/ms : 1", bounds={"v": (-1, None)})
    assert float(eb.simulate(bounded.group(1), 10 * ms).v[-1]) == -1
    with pytest.raises(ModelError, match="v_thr must be above"):
        eb.simulate(eb.Evol().group(1), 10 * ms, sweep={"v_thr": [-1]})


@pytest.mark.parametrize("method", ["euler", "rk4", "exact", "exponential_euler"])
def test_numpy_traces_are_those_of_the_same_equations_by_hand(method):
    equations = """
        dv/dt = (gain*I - v - w + rest)/tau : 1 (unless refractory)
        dw/dt = (v - 3*w)/tau : 1
    """
    rules = {"threshold": "v > 0.5", "reset": "v = rest; w += gain", "refractory": 2 * ms}
    values = {"tau": 7 * ms, "gain": 1, "rest": 0, "I": 2}
    model = eb.Neuron(
        equations, parameters=values, method=method, bounds={"w": (0.1, 0.9)}, **rules
    )
    ours = model.group(1)
    # Brian2's exact solution of these equations never leaves zero.
    oracle = method.replace("exact", "rk4")
    theirs = brian2.NeuronGroup(1, equations, namespace=values, method=oracle, **rules)
    theirs.run_regularly("w = clip(w, 0.1, 0.9)", when="after_resets")
    one, two = (brian2.StateMonitor(group, ["v", "w"], True) for group in (ours, theirs))
    Network(ours, theirs, one, two).run(30 * ms, namespace={})
    assert two.w.max() == 0.9
    np.testing.assert_allclose(
        [one.v, one.w], [two.v, two.w], atol=1e-12 if oracle == method else 1e-8
    )


def test_standalone_spikes_are_those_of_the_same_equations_by_hand(tmp_path):
    script = """
        import json
        from brian2 import *
        import evolbrian as eb
        set_device("cpp_standalone")
        equations = "dv/dt = (I - v)/tau : 1 (unless refractory)\\nI : 1 (constant)"
        rules = {"threshold": "v > top", "reset": "v = 0", "refractory": 2*ms}
        values = {"tau": 7*ms, "top": 0.9}
        ours = eb.Neuron(equations, parameters=values, **rules).group(43)
        theirs = NeuronGroup(43, equations, namespace=values, method="exact", **rules)
        ours.I = theirs.I = linspace(0, 5, 43)
        one, two = SpikeMonitor(ours), SpikeMonitor(theirs)
        run(50*ms)
        print(json.dumps([[m.i[:].tolist(), m.t_[:].tolist()] for m in (one, two)]))
    """
    ours, theirs = json.loads(run_script(script, tmp_path))
    assert len(ours[0]) > 100 and ours == theirs
