"""A parameter that is read once a run must give what one value a neuron would."""

import gc
import json

import brian2
import numpy as np
import pytest
from brian2 import Network, ms

import evolbrian as eb
from evolbrian.errors import SimulationError
from tests.support import run_script


def ramps():
    """`v` is the integral of `slope`, in milliseconds."""
    gc.collect()  # another test's network_operation would count as a writer
    model = eb.Neuron("dv/dt = slope/ms : 1", parameters={"slope": 1}, method="euler")
    return model.group(3, dt=1 * ms)


def test_a_uniform_parameter_is_a_constant_in_the_code():
    cells = ramps()
    cells.slope = 2
    Network(cells).run(4 * ms)
    assert cells.state_updater.codeobj.variables["slope"].scalar
    np.testing.assert_allclose(cells.v, [8, 8, 8])


def test_values_may_part_and_meet_again_between_runs():
    network = Network(cells := ramps())
    for slope in (1, 0, [1, 2, 3], 5):
        cells.slope = slope
        network.run(2 * ms)
    np.testing.assert_allclose(cells.v, [14, 16, 18])


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_a_parameter_of_zero_divides_as_an_array_would():
    model = eb.Neuron("dv/dt = (2 + exp(-1/a))/ms : 1", parameters={"a": 0}, method="euler")
    gc.collect()
    Network(cells := model.group(2, dt=1 * ms)).run(2 * ms)
    np.testing.assert_allclose(cells.v, [4, 4])


def by_synapse(cells):
    source = brian2.SpikeGeneratorGroup(1, [0], [1] * ms, dt=1 * ms)
    synapses = brian2.Synapses(source, cells[1:], on_pre="slope_post += 10", dt=1 * ms)
    synapses.connect(i=0, j=0)
    return source, synapses


def by_statement(cells):
    cells.run_regularly("slope += 10*int(i == 1 and t == 1*ms)", when="end")
    return ()


def by_link(cells):
    other = brian2.NeuronGroup(3, "alias : 1 (linked)", dt=1 * ms)
    other.alias = brian2.linked_var(cells, "slope")
    other.run_regularly("alias += 10*int(i == 1 and t == 1*ms)", when="after_end", order=10**6)
    return (other,)


def by_python(cells):
    def change(t):
        cells.slope[1] += 10 * (t == 1 * ms)

    return (brian2.NetworkOperation(change, dt=1 * ms, when="end"),)


@pytest.mark.parametrize("writer", [by_synapse, by_statement, by_link, by_python])
def test_one_neurons_value_may_change_during_a_run(writer):
    cells = ramps()
    Network(cells, *writer(cells)).run(5 * ms)
    np.testing.assert_allclose(cells.v, [5, 2 + 3 * 11, 5])


def test_a_change_that_the_run_could_not_see_is_an_error():
    cells = ramps()

    def report(*_):
        cells.slope[1] = 2

    with pytest.raises(SimulationError, match="slope was changed during the run"):
        Network(cells).run(5 * ms, report=report)


def test_an_inactive_group_runs_again_when_it_is_switched_on():
    network = Network(cells := ramps())
    for is_active in (True, False, True):
        cells.active = is_active
        network.run(2 * ms)
    np.testing.assert_allclose(cells.v, [4, 4, 4])


@pytest.mark.parametrize("method", ["euler", "rk4", "exact", "exponential_euler"])
def test_numpy_traces_are_those_of_the_same_equations_by_hand(method):
    equations = """
        dv/dt = (gain*I - v - w + rest)/tau : 1 (unless refractory)
        dw/dt = (v - 3*w)/tau : 1
    """
    rules = {"threshold": "v > 0.5", "reset": "v = rest; w += gain", "refractory": 2 * ms}
    values = {"tau": 7 * ms, "gain": 1, "rest": 0, "I": 2}
    gc.collect()
    model = eb.Neuron(
        equations, parameters=values, method=method, bounds={"w": (0.1, 0.9)}, **rules
    )
    ours = model.group(1)
    theirs = brian2.NeuronGroup(1, equations, namespace=values, method=method, **rules)
    theirs.run_regularly("w = clip(w, 0.1, 0.9)", when="after_resets")
    one, two = (brian2.StateMonitor(group, ["v", "w"], True) for group in (ours, theirs))
    Network(ours, theirs, one, two).run(30 * ms, namespace={})
    assert two.w.max() == 0.9
    np.testing.assert_allclose([one.v, one.w], [two.v, two.w], atol=1e-12)


def test_standalone_follows_run_args_later_runs_and_synapses(tmp_path):
    script = """
        import json
        from brian2 import *
        import evolbrian as eb
        set_device("cpp_standalone", build_on_run=False)
        defaultclock.dt = 1*ms
        model = eb.Neuron("dv/dt = a*b/ms : 1", parameters={"a": 1, "b": 1}, method="euler")
        cells = model.group(3)
        source = SpikeGeneratorGroup(1, [0], [3]*ms)
        synapses = Synapses(source, cells, on_pre="b += 10")
        synapses.connect(i=0, j=1)
        synapses.active = False
        run(2*ms)
        synapses.active = True
        run(3*ms)
        device.build("project", run=False)
        results = []
        for values in ({}, {cells.a: 2}, {cells.a: [1, 2, 3]}):
            device.run(run_args=values)
            results.append(list(cells.v[:]))
        print(json.dumps(results))
    """
    plain = np.array([5, 4 + 11, 5])
    expected = [plain, 2 * plain, plain * [1, 2, 3]]
    np.testing.assert_allclose(json.loads(run_script(script, tmp_path)), expected)
    update = tmp_path / "project/code_objects/neurongroup_stateupdater_codeobject_1.cpp"
    assert "_value_a" in update.read_text() and "_value_b" not in update.read_text()


@pytest.mark.parametrize("threads", [0, pytest.param(2, marks=pytest.mark.slow)])
def test_standalone_spikes_are_those_of_the_same_equations_by_hand(threads, tmp_path):
    script = """
        import json
        from brian2 import *
        import evolbrian as eb
        set_device("cpp_standalone")
        prefs.devices.cpp_standalone.openmp_threads = int(sys.argv[1])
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
    ours, theirs = json.loads(run_script(script, tmp_path, str(threads)))
    assert len(ours[0]) > 100 and ours == theirs


def test_standalone_groups_keep_noise_and_profiling(tmp_path):
    script = """
        import json
        from brian2 import *
        import evolbrian as eb
        set_device("cpp_standalone", build_on_run=False)
        seed(1)
        walkers = eb.Neuron("dv/dt = xi/sqrt(10*ms) : 1").group(4000)
        ramp = eb.Neuron("dv/dt = 1/ms : 1", method="euler").group(1, name="ramp")
        run(10*ms)
        run(10*ms, profile=True)
        device.build()
        timed = [name for name, _ in magic_network.profiling_info]
        print(json.dumps([walkers.v[:].var(), ramp.v[0], timed]))
    """
    variance, height, timed = json.loads(run_script(script, tmp_path))
    assert (variance, height) == (pytest.approx(2, rel=0.1), pytest.approx(20))
    assert any(name.startswith("ramp_stateupdater") for name in timed)
