import brian2
import numpy as np
import pytest
from brian2 import Hz, ms, second
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq

import evolbrian as eb
from evolbrian.errors import ModelError


def test_simulated_frequencies_match_the_closed_form():
    gammas, inputs = np.array([-1, -0.5, 0, 0.5, 1]), np.array([0.4, 1.2, 3])
    neuron = eb.EigenLIF(u_rest=0.1, R=2, I=0.3, u_reset=-0.2)
    sweep = {"gamma": gammas, "I": inputs}
    times = eb.simulate(neuron, 120 * ms, sweep=sweep, record=[], dt=0.01 * ms).spike_times.values
    expected = neuron.with_parameters(gamma=gammas[:, None], I=inputs).frequency() / Hz
    assert expected[0, 0] == 0 and np.isnan(times[0, 0]).all()
    assert (expected.ravel()[1:] > 0).all()
    # A spike is seen at the end of the step in which it happens.
    late = (times[..., 1] - times[..., 0]).ravel()[1:] - 1 / expected.ravel()[1:]
    assert ((late > -1e-12) & (late < 1e-5 + 1e-12)).all()


@given(st.floats(-2, 2), st.floats(2.1, 50), st.floats(-1, 0.9))
def test_the_closed_form_is_the_inverse_of_the_time_to_threshold(gamma, drive, reset):
    seconds = quad(lambda u: 0.01 / (drive + gamma * u), reset, 1)[0]
    neuron = EIGEN_LIF.with_parameters(gamma=gamma, I=drive, u_reset=reset)
    assert neuron.frequency() / Hz == pytest.approx(1 / seconds, rel=1e-7)


EIGEN_LIF = eb.EigenLIF()


def test_strong_input_does_not_split_the_rates_into_two_families():
    rates = eb.EigenLIF(I=100, tau=1 * second, gamma=np.linspace(-1, 1, 5)).frequency() / Hz
    assert rates == pytest.approx([99.5, 99.75, 100, 100.25, 100.5], abs=2e-3)


@pytest.mark.parametrize("gamma", [-1, 0, 0.4])
def test_the_spike_response_matches_the_differential_equation(gamma):
    drive = np.repeat(np.random.default_rng(1).normal(1.5, 2, 30), 50)
    neuron = eb.EigenLIF(gamma=gamma, u_reset=-0.3, u=0.2)
    run = eb.simulate(neuron, 150 * ms, drive, record=["u", "Q"], backend="numpy")
    response = eb.spike_response(neuron, run.Q.values, 0.1 * ms)
    assert len(response.spike_times) > 5
    assert np.asarray(response.spike_times) == pytest.approx(run.spike_times.values, rel=1e-4)
    assert response.u == pytest.approx(run.u.values, abs=1e-3)
    steady = neuron.with_parameters(I=2)
    intervals = np.diff(eb.spike_response(steady, np.full(500, 2), 0.1 * ms).spike_times)
    assert np.asarray(intervals * steady.frequency()) == pytest.approx(1, rel=1e-4)


def test_the_spike_response_matches_coupled_latched_neurons():
    neuron = eb.BifurcationNeuron(latched=True, cluster_size=3, tau=10 * ms, u_reset=-0.1)
    cells = neuron.group(3, dt=0.1 * ms, method="rk4")
    cells.I, cells.gate = [0.7, 1.2, 0.1], [0, -1, 2]
    monitor = brian2.StateMonitor(cells, "u", True)
    drive = brian2.StateMonitor(cells, "Q", True, when="thresholds")
    brian2.Network(cells, monitor, drive).run(100 * ms, namespace={})
    for u, Q in zip(monitor.u, drive.Q, strict=True):
        response = eb.spike_response(neuron, Q, 0.1 * ms)
        assert len(response.spike_times) > 2
        assert response.u == pytest.approx(u, abs=1e-9)


def coupling_matrix(lambdas, gamma):
    size = len(lambdas)
    return np.asarray(lambdas)[:, None] * (1 - np.eye(size)) - gamma * np.eye(size)


@settings(max_examples=15)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=8), st.floats(0.05, 3))
def test_the_criterion_counts_the_positive_eigenvalues(lambdas, gamma):
    cluster = eb.BifurcationCluster(lambdas, gamma=gamma)
    leading, *others = np.sort(np.linalg.eigvals(coupling_matrix(lambdas, gamma)).real)[::-1]
    assert max(others) < 0
    assert abs(leading) < 1e-9 or cluster.is_stable() == (leading < 0)


@pytest.mark.parametrize("size", [2, 3, 11, 30])
def test_a_cluster_loses_stability_where_the_criterion_says(size):
    lambdas = np.random.default_rng(size).uniform(0, 2 / size, size)
    critical = brentq(lambda gamma: (lambdas / (gamma + lambdas)).sum() - 1, 1e-6, 10)
    cluster = eb.BifurcationCluster(lambdas, u_1=0.1)
    (point,) = eb.continuation(cluster, "gamma", 0.3 * critical, 3 * critical).points
    assert (point.type, point.value) == ("branch", pytest.approx(critical, rel=1e-8))

    gammas = critical * np.array([0.97, 1.03])
    assert cluster.with_parameters(gamma=gammas).is_stable().tolist() == [False, True]
    run = eb.simulate(cluster, 1 * second, sweep={"gamma": gammas}, dt=1 * ms, backend="numpy")
    assert (run.u_1[:, -1] > run.u_1[:, 500]).values.tolist() == [True, False]


def test_a_coupling_that_varies_in_time_moves_the_eigenvalues():
    cluster = eb.BifurcationCluster(["0.5 + 0.4*sin(2*pi*10*Hz*t)", 0.5], u_1=0.3, g_2=0.1)
    run = eb.simulate(cluster, 100 * ms, backend="numpy")
    time = run.time.values

    def lambdas(t):
        return [0.5 + 0.4 * np.sin(20 * np.pi * t), 0.5]

    def flow(t, u):
        return (coupling_matrix(lambdas(t), 0.5) @ u + [0, 0.1]) / 0.01

    exact = solve_ivp(flow, (0, 0.1), [0.3, 0], t_eval=time, rtol=1e-10, atol=1e-12).y
    assert run.u_2.values == pytest.approx(exact[1], abs=1e-4)
    root = np.sqrt(0.5 * lambdas(time)[0])
    eigenvalues = eb.eigenvalues_over_time(cluster, run).eigenvalues / Hz
    assert eigenvalues == pytest.approx(np.stack([root - 0.5, -root - 0.5], axis=1) / 0.01)
    with pytest.raises(ModelError, match="lambda_1 is an expression"):
        cluster.criterion()


def test_only_the_member_that_fires_is_reset():
    cluster = eb.BifurcationCluster([0, 0], spiking=True, g_1=2, g_2=0.2)
    run = eb.simulate(cluster, 50 * ms, backend="numpy")
    period = 0.01 / 0.5 * np.log(2 / 1.5)
    assert np.diff(run.spike_times) == pytest.approx(period, abs=1e-4)
    assert (np.diff(run.u_2) > 0).all()


@pytest.mark.parametrize(("size", "latched"), [(2, False), (3, True), (4, False), (1, False)])
def test_a_group_follows_equation_6(size, latched):
    random, count, steps = np.random.default_rng(size), 7, 60
    spikes = random.random((steps, 5)) < 0.3
    W, U = random.normal(0.3, 1.5, (2, count, 5))
    neuron = eb.BifurcationNeuron(cluster_size=size, latched=latched, b=0.2, c=-0.3, u_min=-0.5)
    cells = neuron.group(count, shared=True, dt=1 * ms)
    times, sources = np.nonzero(spikes)
    source = brian2.SpikeGeneratorGroup(5, sources, times * ms, dt=1 * ms)
    synapses = brian2.Synapses(
        source, cells, "W : 1\nU : 1", on_pre="I_syn += W; gate_syn += U", dt=1 * ms
    )
    synapses.connect()
    synapses.W, synapses.U = W.T.ravel(), U.T.ravel()
    monitor = brian2.StateMonitor(cells, ["u", "gate_syn"], True)
    brian2.Network(source, cells, synapses, monitor).run(steps * ms, namespace={})

    others = np.equal.outer(*[np.arange(count) // size] * 2) - np.eye(count)
    mean = others / np.maximum(others.sum(axis=1, keepdims=True), 1)
    u, last, x, fired, leading = np.zeros(count), np.zeros(count), np.zeros(5), 0, []
    for step in range(steps):
        assert monitor.u[:, step] == pytest.approx(u, abs=1e-12)
        gate = 1 / (1 + np.exp(0.3 - U @ x))
        matrix = (not latched) * gate[:, None] * mean - 0.5 * np.eye(count)
        leading.append(np.linalg.eigvals(matrix).real.max() * 1e3)
        u = u - 0.5 * u + gate * (mean @ (last if latched else u)) + np.tanh(W @ x + 0.2)
        fired += (u >= 1).sum()
        last, u, x = np.where(u >= 1, u, last), np.where(u >= 1, 0, u).clip(-0.5), spikes[step]
    assert fired > 20
    eigenvalues = np.asarray(eb.eigenvalues_over_time(neuron, monitor).eigenvalues).real
    assert np.nanmax(eigenvalues, axis=(0, 2)) == pytest.approx(leading, abs=1e-6)


def test_the_coupling_of_a_group_is_linear_in_size():
    cells = eb.BifurcationNeuron(cluster_size=5000).group(10_000)
    parts = [item for item in cells.contained_objects if isinstance(item, brian2.Synapses)]
    assert sum(map(len, parts)) == 20_000


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eb.BifurcationCluster([0.5]), "2 to 100 members"),
        (lambda: eb.BifurcationCluster([0.1] * 101), "2 to 100 members"),
        (lambda: eb.BifurcationCluster([0.5, -0.1]), "lambda_2 must not be negative"),
        (lambda: eb.BifurcationCluster(gamma=-1), "gamma must be positive"),
        (lambda: eb.BifurcationCluster(["0.5 : 1\nx = 2", 1]), "Cannot read"),
        (lambda: eb.EigenLIF(gama=1), "Did you mean 'gamma'"),
        (lambda: eb.EigenLIF(u_reset=1), "u_thr must be above u_reset"),
        (lambda: eb.BifurcationNeuron(cluster_size=0), "cluster_size"),
        (lambda: eb.spike_response(eb.LIF(), [1], 1 * ms), "EigenLIF or BifurcationNeuron"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        make()
