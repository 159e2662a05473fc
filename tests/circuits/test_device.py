"""An unchanged script gives on the device what it gives in Brian2's runtime mode."""

import os
import signal
import threading

import brian2 as b
import numpy as np
import pytest
from brian2 import Hz, ms, mV, second
from circuit_support import assert_as_in_brian2, noisy_circuit, on_device, random_script, states

import evolbrian as eb
from evolbrian.circuits import library


@pytest.mark.parametrize(
    "seed", [0, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, *range(3, 9)))]
)
def test_random_circuits_match_brian2(seed):
    found = assert_as_in_brian2(random_script(seed))
    assert found["spikes.N"] > 10


def chain():
    """Cells that fire in turn, with spikes on their way at most times."""
    cells = b.NeuronGroup(
        20, "dv/dt = (1.5 - v)/(5*ms) : 1", threshold="v > 1", reset="v = 0", name="cells"
    )
    cells.v = "i/20.0"
    synapses = b.Synapses(cells, cells, on_pre="v += 0.013", name="synapses")
    synapses.connect()
    synapses.delay = "(1 + i % 2)*ms"
    return b.Network(cells, synapses, b.SpikeMonitor(cells, name="spikes"))


def test_operators_and_functions_match_brian2():
    formulas = [
        *("n // 3 + n % -4 + n / 7 + x // 0.7 + x % 0.9 + x % -0.4", "x**3 + 2.0**n + y**-2"),
        *("y**0.5 + y**1.7 + y**x + exp(x)**0.3", "int(x) + int(x > 0 or not n < 2 and flag)"),
        *("tan(y/9) + arcsin(x/4) + arccos(x/4) + arctan(x)", "sinh(x)"),
        *("log10(y) + log1p(y) + exp(x) + sin(x)", "sqrt(y)"),
        *("ceil(x) + floor(x) + abs(x) + abs(n) + sign(x) + sign(n)", "clip(n, -2, 3)"),
        *("clip(x, -inf, 1) + timestep(y*ms, dt)", "x*int(is_on) + count % 3 + count**2*pi"),
        "int(timestep(x*ms, dt) >= 0) + int(timestep(x*ms, dt) >= -7) + N*i",
    ]

    vectorised = "cosh(x) + tanh(x) + expm1(x) + exprel(x) + log(y)*int(flag) + y**1.7"

    def script():
        results = "\nsine : 1\nmixed : 1" + "".join(f"\nr{k} : 1" for k in range(len(formulas)))
        cells = b.NeuronGroup(
            70, "x : 1\ny : 1\nn : integer\nflag : boolean" + results, name="cells"
        )
        cells.x, cells.y, cells.n = np.linspace(-3, 3.01, 70), "0.13 + i/9.0", "i - 35"
        cells.flag = "i % 3 == 0"
        cells.run_regularly("\n".join(f"r{k} = {text}" for k, text in enumerate(formulas)))
        code = f"sine = sin(x**9) + 2*cos(9*x); flag = sine > 0; mixed = {vectorised}"
        cells.run_regularly(code, dt=0.2 * ms)
        network = b.Network(cells)
        network.run(0.1 * ms, namespace={"is_on": True, "count": 5})
        return states(network)

    assert_as_in_brian2(script)


def test_an_integer_divided_by_zero_does_not_end_the_process():
    with on_device():
        cells = b.NeuronGroup(2, "n : integer\nm : integer")
        cells.n, cells.m = 7, [0, 2]
        cells.run_regularly("n = n // m + n % m")
        b.Network(cells).run(0.1 * ms)
    assert list(cells.n) == [0, 4]


def test_spikes_on_their_way_survive_a_new_dt_a_file_and_a_change_of_device(tmp_path):
    def script():
        network, device = chain(), b.get_device()
        network.run(7 * ms)
        network.store(filename=tmp_path / "state")
        network.run(2 * ms)
        network.restore(filename=tmp_path / "state")
        b.defaultclock.dt = 0.05 * ms
        network.run(3 * ms)
        b.set_device("runtime")
        network.run(3 * ms)
        b.set_device(device)
        network.run(3 * ms)
        return states(network)

    assert_as_in_brian2(script)


def test_an_operation_can_store_fail_and_stop():
    def script():
        network, seen = chain(), []

        def operate(t):
            seen.append([network.t_, network["spikes"].num_spikes])
            if len(seen) == 4:
                network.store("midway")
            if len(seen) == 6:
                raise ZeroDivisionError
            if len(seen) == 12:
                b.stop()

        network.add(b.NetworkOperation(operate, dt=1 * ms))
        with pytest.raises(ZeroDivisionError):
            network.run(20 * ms)
        network.run(20 * ms)
        stopped = {f"stopped {name}": values for name, values in states(network).items()}
        network.restore("midway")
        network.run(4 * ms)
        return stopped | states(network) | {"seen": np.array(seen)}

    assert assert_as_in_brian2(script)["stopped t"] == pytest.approx(0.0101)


def test_the_magic_run_reads_the_callers_names_and_a_cell_can_be_rerun():
    def cell(tau):
        eb.set_device()
        b.start_scope()
        cells = b.NeuronGroup(1, "dv/dt = (1 - v)/tau : 1")
        b.run(5 * ms)
        return cells.v[0]

    with on_device():
        assert [cell(5 * ms), cell(10 * ms)] == pytest.approx(1 - np.exp([-1, -0.5]))


def test_progress_profile_and_ctrl_c():
    with on_device() as device:
        network, done = chain(), []
        network.run(10 * ms, profile=True)
        assert {"cells_stateupdater", "synapses_pre"} <= dict(network.profiling_info).keys()
        assert 0 < device._last_run_time < 1

        def report(elapsed, completed, start, duration):
            done.append(completed)
            if len(done) == 3:
                threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()

        network["spikes"].active = False
        network.run(1e6 * second, report=report, report_period=1 * ms)
    assert done[0] == 0 and done == sorted(done) and 0 < done[-1] < 1
    assert network.t == b.defaultclock.t


def test_monitors_longer_than_their_buffers_lose_nothing():
    with on_device():
        cells = b.NeuronGroup(300, "dv/dt = i/second : 1", threshold="True", method="euler")
        spikes, trace = b.SpikeMonitor(cells), b.StateMonitor(cells, "v", True)
        b.Network(cells, spikes, trace).run(50 * ms)
    np.testing.assert_array_equal(spikes.i, np.tile(np.arange(300), 500))
    np.testing.assert_allclose(trace.v, np.outer(np.arange(300), trace.t_))


def test_targets_past_the_narrow_index_get_their_spikes():
    def script():
        sender = b.SpikeGeneratorGroup(70_000, [3, 69_999], [0, 0.1] * ms, name="sender")
        cells = b.NeuronGroup(70_000, "v : 1", name="cells")
        synapses = b.Synapses(sender, cells, on_pre="v += 1", name="synapses")
        synapses.connect(i=[69_999, 3, 69_999, 4463], j=[65_536, 69_000, 2, 7])
        network = b.Network(sender, cells, synapses)
        network.run(0.3 * ms)
        return states(network)

    assert list(np.flatnonzero(assert_as_in_brian2(script)["cells.v"])) == [2, 65_536, 69_000]


def test_other_values_and_sizes_do_not_recompile(monkeypatch):
    with on_device():
        noisy_circuit().run(1 * ms)
        monkeypatch.setattr(library, "cached_build", None)
        other = noisy_circuit(cells=700, rate=90_000 * Hz)
        other["cells"].namespace["tau"], other["plastic"].delay = 3 * ms, 2 * ms
        other["plastic"].connect(i=[5, 1], j=[2, 2])
        other.run(5 * ms)
    assert other["spikes"].num_spikes > 0


def test_a_python_function_falls_back_with_one_line(capsys):
    @b.check_units(x=1, result=1)
    def squash(x):
        return x / (1 + x)

    def script():
        network = chain()
        network["cells"].run_regularly("v += 0.01*squash(v)", name="squasher")
        late = b.Synapses(network["cells"], on_pre="v -= squash(0.01)", delay=1 * ms, name="late")
        late.connect(j="i")
        network.add(late)
        for _ in range(2):
            network.run(6 * ms, namespace={"squash": squash})
        return states(network)

    assert_as_in_brian2(script, left=["squasher", "late_pre"])
    (line,) = [line for line in capsys.readouterr().err.splitlines() if "Brian2's own" in line]
    assert "squasher calls squash" in line


def test_a_spatial_neuron_runs_beside_compiled_objects():
    def script():
        axon = b.SpatialNeuron(
            b.Cylinder(n=10, length=100 * b.um, diameter=1 * b.um),
            "Im = -v*msiemens/cm**2 : amp/meter**2",
            method="exact",
            name="axon",
        )
        network = chain()
        synapses = b.Synapses(network["cells"], axon, on_pre="v += 1*mV", name="onto")
        synapses.connect(j="0")
        network.add(axon, synapses)
        network.run(5 * ms)
        return states(network)

    found = assert_as_in_brian2(script, left=["axon_spatialstateupdater"])
    assert found["axon.v"][-1] > float(0.1 * mV)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "c++ -DEVOLBRIAN_INLINE=! -Dcells=!"])
def test_without_a_working_compiler_it_falls_back(monkeypatch, capsys, compiler):
    def script():
        network = chain()
        network.run(7 * ms)
        network.run(3 * ms)
        return states(network)

    expected = script()
    monkeypatch.setenv("CXX", compiler)
    with on_device():
        found = script()
    np.testing.assert_equal(found, expected)
    assert capsys.readouterr().err.count("runs on Brian2's NumPy code") == 1


def test_a_negative_delay_is_refused():
    with on_device(), pytest.raises(eb.EvolbrianError, match="delays of synapses_pre"):
        network = chain()
        network["synapses"].delay[3] = -1 * ms
        network.run(1 * ms)
