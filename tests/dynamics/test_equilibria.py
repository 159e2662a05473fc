import brian2
import numpy as np
import pytest
import sympy
from brian2 import Equations, Hz, NeuronGroup, TimedArray, ms, mV, nA, pA
from hypothesis import given, settings
from hypothesis import strategies as st

import evolbrian as eb
from evolbrian.flow.system import System
from evolbrian.forms import as_neuron


def test_the_jacobian_is_symbolic_and_keeps_the_meaning_of_names():
    jacobian = eb.jacobian(eb.Evol(leak=1 * Hz))
    E, eta, leak = sympy.symbols("E eta leak", real=True)
    assert (jacobian[0, 0], jacobian[1, 1], jacobian[0, 2]) == (-leak, -eta / E**2, 1000 * E)


@pytest.mark.parametrize(
    "code",
    [
        "(x + 4)/(1 - exp(-(x + 4)/2))*2",
        "(2*x + 8.0)/-expm1(-0.5*x - 2)",
        "4/exprel(-x/2 - 2.0)",
        "-4*(-2 - x/2)/(exp(-2 - x/2) - 1)*-1",
    ],
)
def test_removable_singularities_have_their_limits(code):
    system = System(as_neuron(f"dx/dt = ({code})/second : 1"))
    for offset in (0, 1e-15, -1e-11, 1e-7):
        rate, slope = system.linearise(np.array([-4.0 + offset]), {})
        assert (rate[0], slope[0, 0]) == pytest.approx((4 + offset, 1 + offset / 6), abs=1e-12)


@pytest.mark.parametrize(
    "code",
    [
        "exprel(3*x) + log10(x + 5) + log1p(x**2) + expm1(x) + sqrt(x + 5) + 2**x",
        "arcsin(x/5) + arccos(x/6)*arctan(x) + tan(x/4) + sinh(x) + cos(pi*x)/e",
        "clip(x, -1, 1.5)*abs(x) + sign(x)*x**2 + clip(x, -inf, 0) + 1/(2 + 3*exp(-x))**2",
        "x*(int(x) + floor(x) + ceil(x) + x//0.7) + x % 0.9",
        "x*int(x > 1 or x <= -2) + x*int(not x < 0.5 and x != 2) + int(x == 7)",
    ],
)
def test_rates_and_slopes_agree_with_brian(code):
    points = np.random.default_rng(0).uniform(-3, 3, 200)
    group = NeuronGroup(len(points), f"x : 1\nrate = {code} : 1")

    def brian(x):
        group.x = x
        return group.rate[:]

    rates, slopes = System(as_neuron(f"dx/dt = ({code})/second : 1")).linearise(points[:, None], {})
    assert rates[:, 0] == pytest.approx(brian(points), rel=1e-12)
    differences = (brian(points + 1e-7) - brian(points - 1e-7)) / 2e-7
    assert slopes[:, 0, 0] == pytest.approx(differences, rel=1e-5, abs=1e-6)


@settings(max_examples=25)
@given(st.lists(st.integers(-900, 500), min_size=1, max_size=5, unique=True))
def test_all_equilibria_are_found(tenths):
    product = "*".join(f"(v/mV - {root / 10})" for root in tenths)
    equations = f"dv/dt = (-{product}*mV + v - w*Gohm)/ms : volt\ndw/dt = (v/Gohm - w)/ms : amp"
    found = eb.equilibria(equations)
    assert [point.state["v"] / mV * 10 for point in found] == pytest.approx(
        sorted(tenths), abs=1e-6
    )
    inside = eb.equilibria(equations, {"w": (-50.05 * pA, 0.05 * pA)})
    assert len(inside) == sum(-500 <= root <= 0 for root in tenths)


def test_coupled_bistable_units_have_all_their_equilibria():
    equations = "\n".join(f"d{v}/dt = {v} - {v}**3 + 0.01*(x + y + z) : 1" for v in "xyz")
    found = eb.equilibria(equations)
    assert (len(found), sum(point.stable for point in found)) == (27, 8)


@pytest.mark.parametrize(
    ("x", "y", "kind"),
    [
        ("-x", "-2*y", "stable node"),
        ("-x - y", "x - y", "stable focus"),
        ("x + y", "3*y", "unstable node"),
        ("x - y", "x + y", "unstable focus"),
        ("y", "x", "saddle"),
        ("y", "-x", "centre"),
        ("(x - 1)**2", "-y", "non-hyperbolic"),
        ("-x**3", "-y", "non-hyperbolic"),
    ],
)
def test_stability_classes(x, y, kind):
    (point,) = eb.equilibria(f"dx/dt = {x} : 1\ndy/dt = {y} : 1")
    assert point.kind == kind


def test_an_equilibrium_past_the_threshold_is_marked():
    (point,) = eb.equilibria(eb.EigenLIF(I=3, gamma=-2))
    assert (point.state["u"], point.attainable) == (1.5, False)
    assert point.eigenvalues / Hz == pytest.approx([-200])


def test_equations_and_groups_are_analysed_as_brian_would_run_them():
    tau, R = 10 * ms, 100 * brian2.Mohm  # noqa: F841
    equations = Equations("dv/dt = (drive - v)/tau : volt\ndrive = E_L + R*I : volt\nI : amp")
    cells = NeuronGroup(
        3, equations, threshold="v > 0*mV", reset="v = E_L", namespace={"E_L": -70 * mV}
    )
    cells.I = [0, 0.1, 0.2] * nA
    (point,) = eb.equilibria(cells[2])
    assert (point.state["v"] / mV, point.eigenvalues[0] / Hz) == pytest.approx((-50, -100))
    (branch,) = eb.continuation(cells, "I", 0, 1 * nA).branches
    assert branch.states["v"] / mV == pytest.approx(-70 + 100 * branch.values / nA)
    (point,) = eb.equilibria(equations, parameters={"E_L": -60 * mV, "tau": 5 * ms})
    assert (point.state["v"] / mV, point.eigenvalues[0] / Hz) == pytest.approx((-60, -200))
    with pytest.raises(eb.EvolbrianError, match=r"differ in I.*group\[0\]"):
        eb.equilibria(cells)


def test_noise_and_time_are_handled_and_noted():
    equations = "dv/dt = (t/ms - v)/ms + xi_a/ms**0.5 : 1"
    found = eb.equilibria(equations, time=3 * ms)
    assert found[0].state["v"] == pytest.approx(3)
    assert found.notes == ["The noise (xi_a) is set to zero.", "The time t is frozen at 3 ms."]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: eb.equilibria(eb.AdapEvol()), "equation of E depends on the time t"),
        (lambda: eb.equilibria("dv/dt = (i - v)/ms : 1"), "depends on 'i'"),
        (
            lambda: eb.equilibria("dv/dt = (r - v)/ms : 1\nr = rand() : 1 (constant over dt)"),
            "rand",
        ),
        (
            lambda: eb.equilibria("dv/dt = f(t)/ms : 1", parameters={"f": TimedArray([1], ms)}),
            "reads the TimedArray f",
        ),
        (lambda: eb.equilibria("dC/dt = O - 2*C : 1\ndO/dt = 2*C - O : 1"), "not isolated"),
        (lambda: eb.equilibria("dv/dt = -v : volt"), "equation of v"),
        (lambda: eb.equilibria("dv/dt = vv - v : 1"), "Unknown name 'vv'"),
        (lambda: eb.equilibria("dv/dt = (sqrt(-1) - v)/ms : 1"), "no real, finite value"),
        (lambda: eb.continuation("lif", "I", 1, 1 + 1e-12), "too narrow"),
        (lambda: eb.equilibria(eb.LIF(I=[1, 2])), "I holds an array"),
        (lambda: eb.equilibria("adex", {"v": (0, 1)}), "range of v must have the unit volt"),
        (lambda: eb.equilibria("adex", frozen=["W"]), "Did you mean 'w'"),
        (lambda: eb.continuation("adex", "i", 0, 1 * nA), "Did you mean 'I'"),
        (lambda: eb.continuation("adex", "I", 1 * nA, 0), "from a lower value to a higher"),
        (lambda: eb.continuation("adex", "b", 0, 1 * nA, cycles=False), "moves no equilibrium"),
        (lambda: eb.bifurcation_curves("adex", {"I": (0, 1 * nA)}), "two parameters"),
        (lambda: eb.phase_plane("adex", "v", "v"), "different variables"),
        (lambda: eb.phase_plane("adex", resolution=10**6), "limited to 1000"),
    ],
)
def test_what_cannot_be_analysed_is_named(call, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        call()


def test_nullclines_and_field_of_fitzhugh_nagumo():
    plane = eb.phase_plane("fitzhugh-nagumo", ranges={"v": (-2.5, 2.5), "w": (-3, 3)})
    v, w = plane.nullclines["v"]
    assert w == pytest.approx(v - v**3 / 3, abs=1e-3) and np.ptp(v) > 4.9
    v, w = plane.nullclines["w"]
    assert 0.8 * w == pytest.approx(v + 0.7)
    v, w = plane.grid
    assert plane.rates["v"] * ms == pytest.approx(v - v**3 / 3 - w)
    run = eb.simulate("fitzhugh-nagumo", 1 * ms, backend="numpy")
    assert any(np.array_equal(line.get_ydata(), run.w) for line in plane.plot(run).lines)


def test_nullclines_of_a_larger_model_cross_at_its_equilibrium():
    plane = eb.phase_plane("hodgkin-huxley", "v", "n")
    (rest,) = plane.equilibria
    for v, n in plane.nullclines.values():
        gaps = np.hypot((v - rest.state["v"]) / (100 * mV), n - rest.state["n"])
        assert np.nanmin(gaps) < 0.005


def test_a_pole_is_no_nullcline():
    equations = "dx/dt = 1/(x - 0.123) - y : 1\ndy/dt = x - y : 1"
    x, y = eb.phase_plane(equations, ranges={"x": (-2, 2), "y": (-2, 2)}).nullclines["x"]
    assert ((x - 0.123) * y)[np.isfinite(x)] == pytest.approx(1, abs=1e-2)


def test_eigenvalues_over_time_follow_a_sweep_and_ask_for_what_they_need():
    neuron = eb.EigenLIF()
    stimulus = eb.Ramp(0, 2, target="gamma")
    options = {"sweep": {"tau": [5, 10] * ms}, "backend": "numpy"}
    run = eb.simulate(neuron, 10 * ms, stimulus, record=["gamma"], **options)
    traces = eb.eigenvalues_over_time(neuron, run)
    expected = (traces.time / (5 * ms) - 1) / np.array([[0.005], [0.01]])
    assert traces.eigenvalues[..., 0] / Hz == pytest.approx(expected)
    assert traces.plot().lines[-1].get_ydata() == pytest.approx(expected[1] / 1e3)
    with pytest.raises(eb.EvolbrianError, match="depend on gamma: record that too"):
        eb.eigenvalues_over_time(neuron, eb.simulate(neuron, 10 * ms, stimulus, **options))
