"""`simulate` on a circuit, against plain Brian2 loops and closed forms."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import brian2 as b
import numpy as np
import pytest
from brian2 import Hz, ms, mV
from circuit_support import noisy_circuit, states

import evolbrian as eb

QUIET = {"progress": False, "seed": 1}


def ring(n=12, w=1):
    cells = b.NeuronGroup(
        n,
        "dv/dt = (I - v)/tau : 1\nI : 1\nhits : integer",
        threshold="v > 1",
        reset="v = 0; hits += 1",
        method="exact",
        namespace={"tau": 5 * ms},
        name="cells",
    )
    cells.I = "1.2 + 0.1*i"
    synapses = b.Synapses(
        cells, cells, on_pre="v += w*hits_pre/50", namespace={"w": w}, name="ring"
    )
    synapses.connect(j="(i + 1) % N_post")
    synapses.delay = 1.5 * ms
    trace = b.StateMonitor(cells, "v", [3, 1], name="trace")
    rate = b.PopulationRateMonitor(cells, name="rate")
    return b.Network(cells, synapses, trace, rate, b.SpikeMonitor(cells, "I", name="spikes"))


def assert_same(result, network, start=0, **place):
    spikes = result["spikes"].isel(place).spike_times.values
    for found, expected in zip(spikes, network["spikes"].spike_trains().values(), strict=False):
        expected = np.asarray(expected) - start
        np.testing.assert_allclose(
            found[np.isfinite(found)], expected[expected > -1e-9], atol=1e-12
        )
    first = round(start / 1e-4)
    np.testing.assert_allclose(result["trace"].v.isel(place), network["trace"].v[:, first:])
    np.testing.assert_allclose(result["rate"].rate.isel(place), network["rate"].rate_[first:])


@pytest.mark.parametrize("backend", ["cpp", pytest.param("numpy", marks=pytest.mark.slow)])
def test_a_staged_sweep_equals_a_loop_by_hand_and_leaves_the_network(backend):
    network = ring()
    network.run(7 * ms)  # a warm-up, which leaves spikes on their way
    before = states(network)
    changes = {"cells[:4].I": "I/factor", "tau": 3 * ms, "ring.delay": 2 * ms, "cells[5].v": 0.9}
    stages = [eb.Stage(6 * ms), eb.Stage(9 * ms, parameters=changes), eb.Stage(5 * ms)]
    sweep = [{"w": [0.5, 2]}, eb.Points(factor=[2, 4], stage2_tau=[3, 4] * ms)]
    result = eb.simulate(network, stages, sweep=sweep, backend=backend, **QUIET)
    np.testing.assert_equal(states(network), before)
    assert list(result["trace"].neuron) == [3, 1]
    for w, point in (0, 1), (1, 0):
        plain = ring()
        cells, synapses = plain["cells"], plain["ring"]
        plain.run(7 * ms)
        synapses.namespace["w"], drive = [0.5, 2][w], cells.I[:].copy()
        plain.run(6 * ms)
        cells.I[:4] /= [2, 4][point]
        cells.namespace["tau"], synapses.delay, cells.v[5] = [3, 4][point] * ms, 2 * ms, 0.9
        plain.run(9 * ms)
        cells.namespace["tau"], synapses.delay, cells.I = 5 * ms, 1.5 * ms, drive
        plain.run(5 * ms)
        assert_same(result, plain, 0.007, w=w, point=point)


def test_a_function_sweeps_sizes_and_the_result_exports(tmp_path):
    result = eb.simulate(ring, 20 * ms, sweep={"n": [5, 12]}, **QUIET)
    for place, n in enumerate([5, 12]):
        (plain := ring(n)).run(20 * ms)
        assert_same(result, plain, n=place)
        assert result["spikes_rate"][place] == pytest.approx(plain["spikes"].num_spikes / n / 0.02)
    assert np.isnan(result["spikes"].spike_count[0, 5:]).all()
    table = result.to_pandas("spikes").query("n == 12").sort_values(["time", "neuron"])
    assert list(table.neuron) == list(plain["spikes"].i)
    segment = eb.to_neo(result).segments[1]
    assert [len(train) for train in segment.spiketrains] == list(plain["spikes"].count)
    np.testing.assert_allclose(segment.filter(name="v")[0].magnitude.T, plain["trace"].v)
    assert len(result.plot(n=1).lines[0].get_xdata()) == plain["spikes"].num_spikes


@pytest.mark.parametrize("backend", ["cpp", "numpy"])
def test_silent_cells_and_idle_synapses_reach_nobody(backend):
    def hits(trial):
        return {"hits": trial["cells"].hits}

    lesion = eb.Stage(10 * ms, parameters={"cells[6:].active": False, "ring.active": False})
    options = {"measure": hits, "record": "spikes", "backend": backend}
    result = eb.simulate(ring(), [lesion, eb.Stage(0.1 * ms)], **options, **QUIET)
    (free := ring(w=0)).run(10 * ms)
    np.testing.assert_array_equal(result["hits"], free["spikes"].count)  # they are still reset
    np.testing.assert_array_equal(
        result["spikes"].spike_count, [*free["spikes"].count[:6], *[0] * 6]
    )


def test_stimuli_add_up_in_their_stages_and_cells():
    cells = b.NeuronGroup(
        3000, "dq/dt = I/ms : volt\nI : volt\nkicks : 1", method="euler", name="c"
    )
    cells.I = 1 * mV
    steps = [
        eb.Step(2 * mV, 1 * ms, target="c[:2].I"),
        eb.Samples([1, 3] * mV, 2 * ms, target="c[1].I"),
    ]
    noise = eb.Noise(3 * mV, tau=1000 * ms, target="c[1000:].I")
    stages = [eb.Stage(1 * ms), eb.Stage(4 * ms, steps), eb.Stage(2 * ms, noise)]

    def measure(trial):
        q, kicks = trial["c"].q, trial["c"].kicks
        return {
            "q": q[:3],
            "spread": q[1000:].std(),
            "kicks": kicks.mean(),
            "I": trial["c"].I.max(),
        }

    poisson = eb.Poisson(1000 * Hz, 0.5, 4, target="kicks")
    sweep = eb.Points(amplitude=[2, 4] * mV, rate=[1000, 2000] * Hz)
    result = eb.simulate(b.Network(cells), stages, poisson, sweep=sweep, measure=measure, **QUIET)
    np.testing.assert_allclose(result["q"] * 1e3, [[13, 21, 7], [19, 27, 7]])
    np.testing.assert_allclose(result["spread"], 6e-3, rtol=0.05)
    np.testing.assert_allclose(result["kicks"], [14, 28], rtol=0.02)
    assert result["I"].values.tolist() == [1e-3] * 2 and result["q"].units == "V"


def weights(trial):
    return {"w": trial["plastic"].w.mean(), "spikes_seen": trial["spikes"].num_spikes}


def test_one_seed_gives_one_answer_on_any_workers_and_after_a_stop(tmp_path):
    def run(source, measure=weights, **options):
        settings = {"sweep": {"eta": [0, 0.02] * mV}, "repeats": 40} | QUIET | options
        return eb.simulate(source, 200 * ms, measure=measure, **settings).data.drop_attrs()

    network = noisy_circuit()
    first = run(network, workers=1)
    np.testing.assert_allclose(first.w[0], 2e-4)
    assert len(np.unique(first.w[1])) == 40
    assert first.equals(run(network, workers=2)) and not first.equals(run(network, seed=2))

    failing = iter([False] * 60 + [True])

    def fragile(trial):
        if next(failing, False):
            raise KeyboardInterrupt
        calls.append(1)
        return weights(trial)

    calls, out = [], tmp_path / "sweep.npz"
    with pytest.raises(KeyboardInterrupt):
        run(network, fragile, out=out, workers=1)
    with pytest.raises(eb.EvolbrianError, match="other settings"):
        run(network, out=out)
    calls.clear()
    assert first.equals(run(network, fragile, out=out)) and len(calls) < 80
    assert first.equals(eb.load_result(out).data)


@pytest.mark.slow
def test_executors_give_the_local_answer():
    from distributed import Client

    def build(cells):
        network = noisy_circuit(cells)
        network["cells"].v = "15*mV*rand()"
        return network

    def run(source, sweep, **options):
        result = eb.simulate(source, 30 * ms, sweep=sweep, repeats=2, **QUIET, **options)
        return result["spikes"].spike_times.values

    cases = (noisy_circuit(), {"tau": [8, 10] * ms}), (build, {"cells": [50, 90]})
    with (
        ProcessPoolExecutor(1, get_context("spawn")) as pool,
        Client(n_workers=1, processes=False, dashboard_address=None) as client,
    ):
        for case in cases:
            for executor in pool, client:
                np.testing.assert_array_equal(run(*case, executor=executor), run(*case))


def test_a_network_operation_runs_in_each_trial():
    def steered():
        network = ring()
        cells = network["cells"]
        network.add(b.NetworkOperation(lambda: cells.v_.__imul__(0.9), dt=2 * ms))
        return network

    result = eb.simulate(steered(), 15 * ms, sweep={"cells.tau": [5, 2] * ms}, **QUIET)
    plain = steered()
    plain["cells"].namespace["tau"] = 2 * ms
    plain.run(15 * ms)
    assert_same(result, plain, **{"cells.tau": 1})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"tua": [1] * ms}}, "Did you mean 'tau'"),
        ({"sweep": {"cell.I": [1]}}, "Did you mean 'cells'"),
        ({"sweep": {"tau": [1] * mV}}, "tau must have the unit"),
        ({"sweep": {"cells[5:40].I": [1]}}, "12 separate values"),
        ({"parameters": {"cells.hits": 0.5}}, "int32"),
        ({"parameters": {"cells.I": "I + 1*mV"}}, "Cannot work out"),
        ({"parameters": {"cells.I": "open('x')"}}, "arithmetic|Cannot read|unit"),
        ({"parameters": {"tau": -1e-5 * ms, "cells.I": 0, "cells.v": -1}}, "finite"),
        ({"stimulus": eb.Step(1, target="v")}, "is a state"),
        ({"stimulus": eb.Step(1, target="hits")}, "writes hits"),
        ({"record": "v"}, "Unknown monitor"),
        ({"measure": lambda trial: "fast"}, "must give numbers"),
        ({"dt": 1 * ms}, "dt"),
        ({"backend": "cuda"}, "set_cuda_device"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.simulate(ring(), 1 * ms, **{"backend": "numpy"} | QUIET | options)
