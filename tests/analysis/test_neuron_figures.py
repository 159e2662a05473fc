"""The figures of single neurons and clusters, against theory and plain NumPy."""

import numpy as np
import pytest
from evolbrian.analysis import distribution
from evolbrian.analysis.homeostasis import set_point_constant, set_point_uniform
from figure_oracle import Cells
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad

import evolbrian as eb


@pytest.fixture
def make():
    def numbers_of(name):
        result = eb.figures(name, progress=False, workers=1)[name]
        assert result.plot().axes
        return result.numbers

    return numbers_of


def test_epsilon_is_equation_9(make):
    curves = make("epsilon")["curves"]
    expected = 1 - 1 / (1 + np.exp(-2 * curves.time_ms / curves.tau_ms + 1))
    assert curves.tau_ms.nunique() == 4
    assert np.allclose(curves.eps, expected, rtol=0, atol=1e-12)


def test_firing_probability_is_equation_10(make):
    for m, curve in make("firing-probability")["curves"].groupby("m"):
        cell = Cells("Evol", "paper", m=m)
        spikes, peaks = np.transpose([(cell.step(0.07), cell.peak) for _ in range(100)])
        assert spikes.sum() > 5
        assert np.array_equal(curve.spike, spikes)
        assert np.allclose(curve.rho, 1 - np.exp(-m * peaks))


def test_homeostasis_reaches_the_predicted_set_points(make):
    numbers = make("homeostasis")
    points = numbers["set-points"]
    assert len(points) == 16
    assert np.allclose(points.E, points.predicted_E, rtol=0.05)
    assert np.allclose(points.rate_hz, points.predicted_rate_hz, rtol=0.015)
    constant = points[points.input == "constant"].set_index("model")
    assert np.allclose(constant.E["Evol"] * constant.mean_input["Evol"], 1, rtol=1e-3)
    assert np.allclose(constant.rate_hz["Adap-Evol"], 1e3 * 0.6 / 1.6, atol=0.5)

    trace = numbers["traces"].query(
        "model == 'Adap-Evol' and input == 'constant' and mean_input == 0.3"
    )
    cell, expected = Cells("Adap-Evol", "paper"), []
    for _ in range(501):
        expected.append(cell.E)
        cell.step(0.3)
    assert np.allclose(trace.E[:26], expected[::20])


@settings(max_examples=8)
@given(gamma=st.floats(0.2, 2), eps=st.sampled_from([0, 1]))
def test_equation_7_rests_at_the_set_point_for_any_gamma(gamma, eps):
    def drift(gain, inputs):
        cell = Cells("IF", E=gain)
        fired = np.array([cell.step(I) for I in inputs])[30:]
        return eps / gain + np.mean(inputs[30:] * (gamma - (1 + gamma) * fired)), fired.mean()

    uniform = np.random.default_rng(0).uniform(0, 2, (230, 1000))
    gain, chance = set_point_uniform(gamma, eps)
    assert drift(gain, uniform) == pytest.approx((0, chance), abs=0.01)
    gain, _ = set_point_constant(gamma, eps)
    below, above = (drift(gain * factor, np.ones(450))[0] for factor in (0.999, 1.001))
    assert below > -1e-9 and above < 1e-9


def test_frequencies_are_the_inverse_time_to_threshold(make):
    numbers = make("eigenvalue-frequency")

    def hertz(gamma, I):
        fires = min(I, I + gamma) > 1e-9
        return 100 / quad(lambda u: 1 / (I + gamma * u), 0, 1)[0] if fires else 0

    for table, tolerance in (("by-eigenvalue", 3e-3), ("by-input", 5e-3), ("strong-input", 2e-4)):
        rows = numbers[table]
        expected = list(map(hertz, rows.gamma, rows.I))
        assert max(expected) > 200
        assert np.allclose(rows.closed_form_hz, expected, rtol=1e-7)
        assert np.allclose(rows.simulated_hz, expected, rtol=tolerance)
    # Not two families: the rates at strong input are evenly spaced through gamma = 0.
    assert np.allclose(np.diff(numbers["strong-input"].simulated_hz), 25, atol=1.5)
    for gamma, course in numbers["courses"].groupby("gamma"):
        first = course[course.time_ms < 1e3 / hertz(gamma, 1.2)]
        slopes = np.gradient(first.u, first.time_ms / 10, edge_order=2)
        assert np.allclose(slopes, gamma * first.u + 1.2, atol=1e-3)
        assert np.median(abs(course.u - course.closed_form_u)) < 0.01


def test_growth_rates_are_the_leading_eigenvalues(make):
    numbers = make("stability")
    pair = numbers["pair"].query("lambda_1 * lambda_2 > 0.01")  # the two modes differ enough
    assert np.allclose(pair.growth, np.sqrt(pair.lambda_1 * pair.lambda_2) - 0.5, atol=1e-3)
    for (size, gamma), rows in numbers["clusters"].groupby(["size", "gamma"]):
        lambdas = np.array(numbers.settings["lambdas"][str(size)])
        matrix = lambdas[:, None] * (1 - np.eye(size)) - gamma * np.eye(size)
        expected = np.sort(np.linalg.eigvals(matrix).real)[::-1]
        assert np.allclose(rows.eigenvalue, expected)
        assert rows.growth.iloc[0] == pytest.approx(expected[0], abs=1e-3)
        assert (expected > 0).sum() == (rows.criterion.iloc[0] > 1)


def test_the_distribution_of_rho_matches_another_sample(make):
    numbers = make("distribution")
    random, cell, peaks = np.random.default_rng(7), Cells("Evol", "paper", m=2), []
    for _ in range(4000):
        cell.step(random.uniform(0, 1.6, 100))
        peaks.append(cell.peak)
    counts, edges = np.histogram(1 - np.exp(-2 * np.array(peaks[2000:])), 25, (0, 1))
    shares = counts / counts.sum()
    target = np.diff(np.exp(1.6 * edges)) / np.expm1(1.6)
    chosen = 'model == "Evol, paper\'s rule" and mean_input == 0.8'
    assert np.allclose(numbers["densities"].query(chosen).density / 25, shares, atol=0.01)
    row = numbers["divergences"].query(chosen).iloc[0]
    assert row.from_rising_bits == pytest.approx(shares @ np.log2(shares / target), abs=0.02)
    # The falling exponential that is nearest to a rising density is the flat one.
    assert row.from_falling_bits == pytest.approx(shares @ np.log2(shares * 25), abs=0.02)


def test_a_falling_exponential_has_no_divergence_from_its_family():
    shares = -np.diff(np.exp(-3 * np.linspace(0, 1, 26))) / -np.expm1(-3)
    assert distribution.divergences(shares, 0.6)["from_falling_bits"] == pytest.approx(0, abs=1e-8)
