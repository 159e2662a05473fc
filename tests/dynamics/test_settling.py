"""With no duration, the diagrams give the settled answer, or say that they have none."""

import numpy as np
import pytest
from brian2 import ms, second
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad, solve_ivp
from scipy.optimize import brentq
from scipy.special import erfcx

import evolbrian as eb
from evolbrian.dynamics.firing import cycle_of

CPP = {"backend": "cpp", "progress": False}
HINDMARSH_ROSE = eb.Neuron(
    """dx/dt = (y - x**3 + 3*x**2 + I - z)/ms : 1
    dy/dt = (1 - 5*x**2 - y)/ms : 1
    dz/dt = r*(4*(x + 1.6) - z)/ms : 1""",
    threshold="x > 1",
    parameters={"I": 2, "r": 0.001},
    initial={"x": -1.6, "y": -11.8},
    method="rk4",
    dt=0.05 * ms,
)
# A leaky neuron with noise and adaptation, both of which can be switched off.
LEAKY = eb.Neuron(
    "dv/dt = (I - v - w)/(10*ms) : 1\ndw/dt = -w/tau : 1",
    "v > 1",
    "v = 0; w += b*second/tau",
    parameters={"I": 0, "b": 0, "tau": 30 * second},
    method="euler",
    dt=0.05 * ms,
)
HOPF = eb.Neuron(
    """dx/dt = (p*x - y - x*(x**2 + y**2))/(10*ms) : 1
    dy/dt = (x + p*y - y*(x**2 + y**2))/(10*ms) : 1""",
    parameters={"p": 0, "x": 0.1},
    method="rk4",
    dt=0.5 * ms,
)


def marks(result):
    lines = [line for line in result.plot().lines if line.get_label() == "not settled"]
    return [x for line in lines for x in line.get_xdata()]


def test_a_slow_burster_has_its_true_rate_from_both_sides():
    def flow(t, s):
        x, y, z = s
        return [y - x**3 + 3 * x**2 + 3 - z, 1 - 5 * x**2 - y, 0.001 * (4 * (x + 1.6) - z)]

    def spike(t, s):
        return s[0] - 1

    spike.direction = 1
    course = solve_ivp(flow, (0, 3000), [-1.6, -11.8, 2.8], "LSODA", events=spike, rtol=1e-7)
    times = course.t_events[0]
    first, last = np.flatnonzero(np.diff(times) > 150)[-2:]
    curve = eb.fi_curve(HINDMARSH_ROSE, "I", [1, 3], hysteresis=True, **CPP)
    expected = 1e3 * (last - first) / (times[last] - times[first])
    assert curve.data.rate.values == pytest.approx(np.array([[0, expected]] * 2), rel=0.01)
    assert curve.data.settled.all() and not marks(curve)

    brief = eb.fi_curve(HINDMARSH_ROSE, "I", [1, 3], duration=1 * second, **CPP)
    assert not brief.data.settled.sel(I=3).any() and marks(brief).count(3) == 2
    assert "have not settled" in repr(brief) and (brief.data.run_time == 1).all()


def test_slow_bursts_are_bursts_and_only_they_run_on():
    regimes = eb.regime_map(HINDMARSH_ROSE, {"I": [1.5, 3, 6], "r": [0.0005, 0.02]}, **CPP).data
    assert regimes.regime.sel(r=0.0005).values.tolist() == ["bursting", "bursting", "tonic"]
    assert regimes.run_time.sel(I=6, r=0.02) == 1 and regimes.run_time.sel(I=3, r=0.0005) > 4


def test_a_state_variable_as_the_parameter_is_held():
    extremes = eb.envelope(HINDMARSH_ROSE, "z", [3.4, 3.5], "x", **CPP).data.isel(z=-1)
    rest = brentq(lambda x: 1 - 2 * x**2 - x**3 + 2 - 3.5, -3, -1.5)
    assert extremes.to_dataarray().values == pytest.approx(rest, rel=1e-3)


def test_adaptation_too_slow_to_show_in_a_second_is_waited_for():
    def mismatch(rate):
        drive = 3 - 0.02 * rate
        return 1 / rate - 0.01 * np.log(drive / (drive - 1))

    options = {"hysteresis": False, "parameters": {"b": 0.02}, **CPP}
    curve = eb.fi_curve(LEAKY, "I", [0.5, 3], **options).data
    assert curve.rate.values == pytest.approx([0, brentq(mismatch, 1, 99.99)], rel=0.01)
    assert curve.run_time[0] == 1 and curve.settled.all()
    limited = eb.fi_curve(LEAKY, "I", [0.5, 3], max_duration=4 * second, **options).data
    assert limited.settled.values.tolist() == [True, False] and limited.run_time[1] == 5


def test_a_noisy_rate_is_that_of_the_first_passage_time():
    def siegert(drive, sigma=0.3):
        # A threshold that is tested once a step is in effect higher (Broadie et al., 1997).
        top = 1 + 0.5826 * sigma * np.sqrt(0.005)
        area = quad(lambda u: erfcx(-u), -drive / sigma, (top - drive) / sigma)[0]
        return 1 / (0.01 * np.sqrt(np.pi) * area)

    options = {"stimulus": eb.Noise(0.3 * np.sqrt(10)), "seed": 1, **CPP}
    curve = eb.fi_curve(LEAKY, "I", [0.8, 1.5], hysteresis=False, **options).data
    assert curve.rate.values == pytest.approx([siegert(0.8), siegert(1.5)], rel=0.03)
    assert curve.settled.all()
    brief = {**options, "max_duration": 4 * second, "hysteresis": True}
    drawn = eb.fi_curve(LEAKY, "I", [0.8, 1.5], **brief | {"seed": None}).data
    again = eb.fi_curve(LEAKY, "I", [0.8, 1.5], **brief | {"seed": drawn.attrs["seed"]}).data
    assert again.rate.equals(drawn.rate)
    regimes = eb.regime_map(LEAKY, {"I": [-1, 0.8], "b": [0]}, **options).data.regime
    assert regimes.values.ravel().tolist() == ["silent", "irregular"]


def test_an_oscillation_starts_at_the_hopf_point_however_slowly_it_grows():
    values = np.array([-1, -0.01, 0, 0.003, 1])
    result = eb.envelope(HOPF, "p", values, max_duration=300 * second, **CPP)
    radii = np.sqrt(values.clip(0))
    high = result.data.high.values
    assert high[:, values != 0] == pytest.approx(np.array([radii[values != 0]] * 2), 0.01, 1e-4)
    assert marks(result) == [0, 0]  # from above, it dies away as a power of the time


def test_a_slow_passage_just_past_a_fold_is_not_taken_for_rest():
    equations = "dv/dt = ((v + 60)**2 + I)/(10*ms) : 1\nseconds = t/second : 1"
    model = eb.Neuron(equations, "v > -59", "v = -61", parameters={"I": 0, "v": -61}, dt=1 * ms)
    rate = eb.fi_curve(model, "I", [-1e-5, 1e-5], **CPP).data.rate
    expected = np.sqrt(1e-5) / (0.02 * np.arctan(1 / np.sqrt(1e-5)))
    assert rate.values == pytest.approx(np.array([[0, expected]] * 2), rel=0.01)


def test_an_oscillation_below_threshold_has_its_own_name():
    model = HOPF.derive(threshold="x > level", parameters={"level": 0.5})
    regimes = eb.regime_map(model, {"p": [-1, 0.1, 1], "level": [0.5]}, **CPP)
    assert regimes.data.regime.values.ravel().tolist() == ["silent", "oscillating", "tonic"]


def test_slow_bistability_has_its_whole_loop():
    model = eb.Neuron("dx/dt = (x - x**3 + p)/(5*second) : 1", parameters={"p": 0}, dt=10 * ms)
    values = [-0.5, -0.37, 0, 0.37, 0.5]
    roots = [np.sort([x.real for x in np.roots([-1, 0, 1, p]) if not x.imag]) for p in values]
    up, down = eb.envelope(model, "p", values, **CPP).data.high.values
    assert up == pytest.approx([x[0] for x in roots], rel=3e-3)
    assert down == pytest.approx([x[-1] for x in roots], rel=3e-3)


@pytest.mark.parametrize(
    "stimulus, rate",
    [
        (eb.Step(0.25, 2 * second), 250),
        (eb.Step(0.25, stop=1 * second), 250),
        (eb.Step(0.25, stop=0.1 * second), 0),
    ],
)
def test_a_stimulus_is_measured_where_it_acts(stimulus, rate):
    options = {"hysteresis": False, "backend": "numpy", "progress": False}
    curve = eb.fi_curve("if", "I", [0], stimulus=stimulus, **options).data
    assert (curve.rate.item(), curve.settled.item()) == (pytest.approx(rate), True)


def test_an_input_that_comes_late_in_the_equations_is_waited_for():
    model = eb.Neuron(
        "dv/dt = (I*int(t > 3*second) - v)/(10*ms) : 1", parameters={"I": 0}, dt=1 * ms
    )
    result = eb.envelope(model, "I", [2], hysteresis=False, backend="numpy", progress=False)
    assert result.data.low.item() == pytest.approx(2)


@given(
    st.lists(st.floats(1, 30), min_size=1, max_size=6),
    st.floats(0, 1),
    st.integers(5, 12),
    st.floats(0.05, 1),
)
def test_any_repeated_pattern_gives_its_rate_and_a_stretched_one_drifts(
    pattern, phase, cycles, stretch
):
    period = sum(pattern)
    times = np.cumsum(pattern * (cycles + 3)) - (1 + phase) * period
    start, stop = 0, cycles * period

    def cycle(times):
        return cycle_of(
            np.where((times >= start) & (times < stop), times, np.nan)[None], start, stop, 1e-6
        )

    steady = cycle(times)
    assert steady.drift < 1e-9 and steady.rate == pytest.approx(len(pattern) / period)
    assert cycle(times * (1 + stretch * times / stop)).drift > 0.005
