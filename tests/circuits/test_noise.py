"""Random numbers on the device have Brian2's distributions, and follow its seeds."""

import brian2 as b
import numpy as np
import pytest
from brian2 import Hz, ms
from circuit_support import noisy_circuit, on_device
from scipy import stats

LAWS = {
    "rand()": stats.uniform(),
    "randn()": stats.norm(),
    "poisson(0.7)": stats.poisson(0.7),
    "poisson(2e4)": stats.poisson(2e4),
    "poisson(3*int(i >= 0))": stats.poisson(3),
    "poisson(4500*int(i >= 0))": stats.poisson(4500),
    "few()": stats.binom(1000, 0.002),
    "most()": stats.binom(12, 0.9),
    "many()": stats.binom(3000, 0.3),
    "near_normal()": stats.norm(900, np.sqrt(630)),
}


@pytest.mark.parametrize("place", ["all cells", pytest.param("reset", marks=pytest.mark.slow)])
def test_draws_follow_their_laws_and_are_independent(place):
    names = {
        "few": b.BinomialFunction(1000, 0.002),
        "most": b.BinomialFunction(12, 0.9),
        "many": b.BinomialFunction(3000, 0.3, approximate=False),
        "near_normal": b.BinomialFunction(3000, 0.3),
    }
    variables = [f"x{k}" for k in range(len(LAWS))]
    code = "\n".join(f"{name} = {call}" for name, call in zip(variables, LAWS, strict=True))
    with on_device() as device:
        b.seed(3)
        model = "\n".join(f"{name} : 1" for name in variables)
        cells = b.NeuronGroup(1100, model, threshold="True", reset=code * (place == "reset"))
        cells.run_regularly(code * (place != "reset"))
        drawn = b.StateMonitor(cells, variables, True, when="end")
        b.Network(cells, drawn).run(20 * ms, namespace=names)
        assert not device.left_to_brian2
    draws = np.array([getattr(drawn, name) for name in variables])
    for values, law in zip(draws, LAWS.values(), strict=True):
        points = law.ppf([0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999])
        for point, share in zip(points, law.cdf(points), strict=True):
            assert stats.binomtest(int(np.sum(values <= point)), values.size, share).pvalue > 1e-4
    neighbours = draws[:2, 1:, 1:], draws[:, :-1, 1:], draws[:2, :-1, :-1], draws[:2, 1:, :-1]
    flat = np.concatenate(neighbours).reshape(-1, 1099 * 199)
    assert np.abs(np.corrcoef(flat) - np.eye(len(flat))).max() < 4.5 / np.sqrt(flat.shape[1])


def test_stochastic_equations_and_poisson_groups_have_their_moments():
    with on_device():
        b.seed(4)
        cells = b.NeuronGroup(4000, "dv/dt = -v/(2*ms) + xi/sqrt(ms) : 1\nn : 1", method="euler")
        inputs = b.PoissonGroup(4000, "100*Hz*(1 + i % 2)")
        synapses = b.Synapses(inputs, cells, on_pre="n += int(rand() < 0.25)")
        synapses.connect(j="i")
        b.Network(cells, inputs, synapses).run(100 * ms)
    # Euler's own stationary variance, for a step of a twentieth of the time constant.
    assert np.var(cells.v[:]) == pytest.approx(0.1 / (1 - 0.95**2), rel=0.08)
    assert cells.n[:].reshape(-1, 2).mean(axis=0) == pytest.approx([2.5, 5], rel=0.05)


def test_a_noisy_circuit_fires_at_brian2s_rate():
    def rate():
        b.seed(5)
        network = noisy_circuit(cells=1000)
        network.run(60 * ms)
        return network["spikes"].num_spikes / 1000 / (60 * ms)

    expected = rate()
    with on_device():
        assert rate() / expected == pytest.approx(1, abs=0.05)
    assert expected > 20 * Hz


def test_seeds_and_stored_random_states_act_as_in_runtime_mode():
    def spikes(seed, *durations):
        network.restore()
        seed()
        for duration in durations:
            network.run(duration * ms)
        return list(network["spikes"].i)

    with on_device():
        network = noisy_circuit()
        network.store()
        first = spikes(lambda: b.seed(1), 30)
        assert first == spikes(lambda: b.seed(1), 12, 18) == spikes(lambda: np.random.seed(1), 30)
        assert first != spikes(lambda: b.seed(2), 30)
        network.restore()
        network.store("with noise")
        again = spikes(lambda: None, 30)
        assert again != spikes(lambda: None, 30)
        assert again == spikes(lambda: network.restore("with noise", restore_random_state=True), 30)
