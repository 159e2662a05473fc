import numpy as np
import pytest
from brian2 import Hz, cm, ms, second, uA
from scipy.integrate import solve_ivp

import evolbrian as eb
from evolbrian.dynamics.firing import REGIMES, measure_firing
from evolbrian.flow.system import System
from evolbrian.neurons.catalogue import MODEL_FOLDER

DENSITY = uA / cm**2


def test_hodgkin_huxley_is_bistable_between_the_fold_of_cycles_and_the_hopf_point():
    """Rinzel and Miller (1980) put the fold of cycles at 6.26 uA/cm**2."""
    curve = eb.fi_curve("hodgkin-huxley", "I", [3, 6.2, 6.35, 9.6, 10, 15] * DENSITY, backend="cpp")
    up, down = (curve.data.rate.sel(direction=side).values for side in ("up", "down"))
    assert (up > 0).tolist() == [False, False, False, False, True, True]
    assert (down > 0).tolist() == [False, False, True, True, True, True]
    assert up[4:] == pytest.approx(down[4:], rel=0.01)
    assert curve.plot().lines[1].get_xdata() == pytest.approx([3, 6.2, 6.35, 9.6, 10, 15])


def test_rates_and_intervals_match_the_closed_form():
    gammas = np.array([-1, -0.5, 0, 0.5])
    neuron, options = eb.EigenLIF(I=0.8), {"duration": 200 * ms, "backend": "numpy"}
    expected = neuron.with_parameters(gamma=gammas).frequency() / Hz
    rate = eb.fi_curve(neuron, "gamma", gammas, hysteresis=False, **options).data.rate
    assert rate.values == pytest.approx(expected, rel=0.01) and rate.attrs["units"] == "Hz"
    diagram = eb.interval_diagram(neuron, "gamma", gammas, **options)
    assert np.isnan(diagram.data.interval[0]).all()
    assert diagram.data.interval[1:, 0].values == pytest.approx(1 / expected[1:], abs=1e-4)
    assert np.nanmax(diagram.plot().lines[0].get_ydata()) == pytest.approx(1e3 / expected[1], 0.01)


def test_a_stimulus_adds_to_the_swept_input():
    options = {"duration": 100 * ms, "stimulus": eb.Constant(1), "backend": "numpy"}
    rate = eb.fi_curve(eb.EigenLIF(gamma=0), "I", [0.3, 0.7], **options).data.rate
    assert rate.values == pytest.approx(np.array([[130, 170]] * 2), rel=0.01)


def test_the_envelope_of_a_hopf_normal_form_is_a_square_root():
    equations = """
    dx/dt = (p*x - y - x*(x**2 + y**2))/ms : 1
    dy/dt = (x + p*y - y*(x**2 + y**2))/ms : 1
    """
    neuron = eb.Neuron(equations, parameters={"p": 0, "x": 0.1}, method="rk4")
    values, radii = [-0.5, 0.25, 1], [0, 0.5, 1]
    options = {"duration": 150 * ms, "hysteresis": False, "backend": "numpy"}
    result = eb.envelope(neuron, "p", values, "y", **options)
    assert result.data.high.values == pytest.approx(radii, abs=1e-3)
    assert -result.plot().lines[0].get_ydata() == pytest.approx(radii, abs=1e-3)
    rate = eb.fi_curve(neuron, "p", values, threshold="x > 0.2", **options).data.rate
    assert rate.values == pytest.approx([0, 1e3 / (2 * np.pi), 1e3 / (2 * np.pi)], rel=2e-3)


def test_reset_values_are_the_fixed_point_of_the_adaptation_map():
    equations = "dv/dt = 1/(9.95*ms) : 1\ndw/dt = -w/(20*ms) : 1"
    neuron = eb.Neuron(equations, "v > 1", "v = 0; w += b", parameters={"b": 0}, method="rk4")
    result = eb.reset_diagram(neuron, "b", [1, 2], "w", duration=600 * ms, backend="numpy")
    expected = np.array([[1], [2]]) / (1 - np.exp(-9.95 / 20)) * np.ones(result.data.value.shape)
    assert expected.shape[1] > 25 and result.data.value.values == pytest.approx(expected, 1e-5)


def test_the_regime_map_has_the_cell_types_of_izhikevich():
    sweep = {"I": [0, 3.5, 10], "c": [-65, -50]}
    result = eb.regime_map("izhikevich", sweep, parameters={"d": 2}, backend="numpy")
    assert result.data.regime.values.tolist() == [
        ["silent", "silent"],
        ["transient", "transient"],
        ["tonic", "bursting"],  # regular spiking and chattering
    ]
    assert result.plot().collections[0].get_array().tolist() == [[0, 1, 2], [0, 1, 4]]
    assert result.plot("rate").collections[0].get_array()[1, 2] == result.data.rate[2, 1]


def test_homeostatic_set_points():
    inputs, options = np.array([0.4, 1, 2]), {"duration": 4 * second, "backend": "numpy"}
    evol = eb.set_point(eb.Evol(), "I", inputs, **options)
    assert evol.data.value.values == pytest.approx(1 / inputs, rel=0.02)
    gammas = np.array([0.3, 0.6, 1.5])
    adaptive = eb.set_point(eb.AdapEvol(I=1), "gamma", gammas, **options)
    assert adaptive.data.rate.values == pytest.approx(1e3 * gammas / (1 + gammas), rel=0.01)
    released = eb.set_point(eb.Evol(rule="released"), "I", inputs, **options)
    assert not released.data.settled.any() and np.isnan(released.data.value).all()
    assert released.plot().get_legend().get_texts()[0].get_text() == "not settled"


@pytest.mark.parametrize(
    ("times", "regime", "rate"),
    [
        ([], "silent", 0),
        ([0.01, 0.02], "transient", 0),
        (np.arange(0, 0.7, 0.01), "transient", 40),
        (np.arange(0.013, 1, 0.03), "tonic", 100 / 3),
        (np.arange(0.7, 1, 0.01), "tonic", 100),
        ([0.1, 0.4, 0.7], "tonic", 10 / 3),
        (np.cumsum([0.01, 0.015] * 40), "irregular", 80),
        (np.cumsum([0.044, 0.003, 0.003] * 20) - 0.02, "bursting", 60),
    ],
)
def test_regimes_of_spike_trains(times, regime, rate):
    firing = measure_firing(np.array(times, float), 0.5, 1, 1e-4)
    assert (REGIMES[firing.regime], firing.rate) == (regime, pytest.approx(rate, rel=0.02))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.fi_curve(eb.BifurcationCluster(), "I", [1]), "has no threshold"),
        (lambda: eb.fi_curve("adex", "I", [1, 2]), "I must have the unit amp"),
        (lambda: eb.fi_curve("lif", "I", []), "one or more values"),
        (lambda: eb.fi_curve("lif", "tau", [-1, 1] * ms), "tau must be positive"),
        (
            lambda: eb.fi_curve("lif", "I", [1], duration="1 s", transient="2 s"),
            "part of the duration",
        ),
        (lambda: eb.fi_curve("lif", "I", [1], durations=1), "Did you mean 'duration'"),
        (lambda: eb.reset_diagram("adex", "a", [0], "W"), "Did you mean 'w'"),
        (lambda: eb.regime_map("lif", {"I": [1]}), "two parameters"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        call()


def test_a_model_with_no_time_step_gets_one_that_resolves_it():
    """Euler at 0.1 ms diverges on this model."""
    stated = eb.Neuron.from_file(MODEL_FOLDER / "hodgkin-huxley.toml")
    bare = eb.Neuron(**stated.arguments() | {"dt": None, "max_dt": None, "method": None})
    options = {"duration": 80 * ms, "hysteresis": False, "backend": "numpy"}
    curve = eb.fi_curve(bare, "I", ["10 uA/cm**2"], **options)
    system = System(stated.with_parameters(I="10 uA/cm**2"))
    course = solve_ivp(
        lambda t, x: system.linearise(x, {})[0], (0, 0.08), system.start, "LSODA",
        events=lambda t, x: x[0], rtol=1e-8, atol=1e-10,
    )  # fmt: skip
    period = course.t_events[0][-1] - course.t_events[0][-3]
    assert curve.data.rate.item() == pytest.approx(1 / period, rel=0.005)
