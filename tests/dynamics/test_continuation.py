from functools import partial

import numpy as np
import pytest
from brian2 import Hz, cm, mS, ms, mV, nA, nS, pA, uA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import evolbrian as eb

continuation = partial(eb.continuation, cycles=False)
DENSITY = uA / cm**2
PLAIN_HODGKIN_HUXLEY = """
dv/dt = I - 120*m**3*h*(v - 50) - 36*n**4*(v + 77) - 0.3*(v + 54.4) : 1
dm/dt = 0.1*(v + 40)/(1 - exp(-(v + 40)/10))*(1 - m) - 4*exp(-(v + 65)/18)*m : 1
dh/dt = 0.07*exp(-(v + 65)/20)*(1 - h) - h/(1 + exp(-(v + 35)/10)) : 1
dn/dt = (0.01*v + 0.55)/(1 - exp(-0.1*v - 5.5))*(1 - n) - 0.125*exp(-(v + 65)/80)*n : 1
"""
PLAIN_MORRIS_LECAR = """
dv/dt = (I - 2*(v + 60) - 8*w*(v + 84) - 2.2*(1 + tanh((v + 1.2)/18))*(v - 120))/20/ms : 1
dw/dt = 0.04*((1 + tanh((v - 2)/30))/2 - w)*cosh((v - 2)/60)/ms : 1
"""
SI_FITZHUGH_NAGUMO = """
dv/dt = (v - v**3/(3*mV**2) - w*Gohm + I*Gohm)/ms : volt
dw/dt = 0.08*((v + 0.7*mV)/Gohm - 0.8*w)/ms : amp
"""


def found(diagram, unit=1):
    assert diagram.converged
    return [(point.type, float(point.value / unit)) for point in diagram.points]


def near(*points, rel=1e-7):
    return [(kind, pytest.approx(value, rel=rel, abs=1e-9)) for kind, value in points]


def scalar(rate, low=-1, high=1):
    return continuation(f"dx/dt = ({rate})/second : 1", "p", low, high)


@pytest.mark.parametrize("width", [1, 40])
@pytest.mark.parametrize(
    ("model", "unit", "high", "values"),
    [
        ("fitzhugh-nagumo", 1, 2, [0.33128, 1.41872]),
        (SI_FITZHUGH_NAGUMO, pA, 2, [0.33128, 1.41872]),
        ("morris-lecar", DENSITY, 300, [93.8576, 212.0188]),
        (PLAIN_MORRIS_LECAR, 1, 300, [93.8576, 212.0188]),
        ("hodgkin-huxley", DENSITY, 200, [9.7793, 154.5263]),
        (PLAIN_HODGKIN_HUXLEY, 1, 200, [9.7793, 154.5263]),
    ],
    ids=["fhn", "fhn-si", "ml", "ml-plain", "hh", "hh-plain"],
)
def test_known_hopf_points_and_no_others(model, unit, high, values, width):
    diagram = continuation(model, "I", (1 - width) * unit, width * high * unit)
    assert found(diagram, unit) == near(*(("hopf", value) for value in values), rel=1e-5)
    (branch,) = diagram.branches
    between = (branch.values / unit - values[0]) * (values[1] - branch.values / unit)
    assert branch.stable[between < -1e-2].all() and not branch.stable[between > 1e-2].any()


def test_hodgkin_huxley_starts_firing_abruptly_and_stops_smoothly():
    first, second = continuation("hodgkin-huxley", "I", 0, 200 * DENSITY).points
    assert (first.criticality, second.criticality) == ("subcritical", "supercritical")


def test_gates_that_are_faster_by_forty_orders_cause_no_false_points():
    diagram = continuation("hodgkin-huxley", "I", -1000 * DENSITY, 5 * DENSITY)
    assert found(diagram) == [] and all(branch.stable.all() for branch in diagram.branches)


def test_izhikevich_and_adex_match_their_closed_forms():
    a, b = 0.02, 0.2
    hopf_at = (a - 5) / 0.08
    assert found(continuation("izhikevich", "I", -10, 10)) == near(
        ("hopf", -0.04 * hopf_at**2 - (5 - b) * hopf_at - 140), ("fold", (5 - b) ** 2 / 0.16 - 140)
    )
    # Touboul and Brette (2008), with a/g_L above tau_m/tau_w.
    ratio, leak = (281 / 30) / 144, 30 + 4
    hopf = leak * (20.2 - 2 + 2 * np.log(1 + ratio)) + 2 * 30 * (4 / 30 - ratio)
    fold = leak * (20.2 - 2 + 2 * np.log(1 + 4 / 30))
    diagram = continuation("adex", "I", 0, 1 * nA)
    assert found(diagram, pA) == near(("hopf", hopf), ("fold", fold))
    without = continuation("adex", "I", 0, 1 * nA, parameters={"a": 1 * nS})
    assert [point.type for point in without.points] == ["fold"]  # the trace vanishes at a saddle


def test_folds_are_the_extremes_of_the_steady_state_current():
    def current(v):
        m, w = (1 + np.tanh((v + 1.2) / 18)) / 2, (1 + np.tanh((v - 12) / 17.4)) / 2
        return 2 * (v + 60) + 8 * w * (v + 84) + 4 * m * (v - 120)

    lowest = minimize_scalar(current, bounds=(-15, 10)).fun
    highest = -minimize_scalar(lambda v: -current(v), bounds=(-40, -15)).fun
    values = {"g_Ca": 4 * mS / cm**2, "V3": 12 * mV, "V4": 17.4 * mV, "phi": 1 / (15 * ms)}
    diagram = continuation("morris-lecar", "I", -30 * DENSITY, 60 * DENSITY, parameters=values)
    assert found(diagram, DENSITY) == near(("fold", lowest), ("fold", highest))


def test_jansen_rit_in_si_units():
    """The values are those of Grimbert and Faugeras (2006). Three variables rest at zero."""
    equations = """
    dy0/dt = y3 : volt
    dy1/dt = y4 : volt
    dy2/dt = y5 : volt
    dy3/dt = 3.25*mV*a*5*Hz/(1 + exp(0.56*(6 - (y1 - y2)/mV))) - 2*a*y3 - a**2*y0 : volt/second
    dy4/dt = 3.25*mV*a*(p + 540*Hz/(1 + exp(0.56*(6 - 135*y0/mV)))) - 2*a*y4 - a**2*y1 : volt/second
    dy5/dt = 22*mV*b*168.75*Hz/(1 + exp(0.56*(6 - 33.75*y0/mV))) - 2*b*y5 - b**2*y2 : volt/second
    """
    rates = {"a": 100 * Hz, "b": 50 * Hz}
    diagram = continuation(equations, "p", -20 * Hz, 400 * Hz, parameters=rates)
    expected = [("hopf", -12.15), ("hopf", 89.83), ("fold", 113.58), ("hopf", 315.70)]
    assert found(diagram, Hz) == near(*expected, rel=3e-4)
    assert [p.criticality for p in diagram.points[:2]] == ["subcritical", "supercritical"]


@pytest.mark.parametrize(
    ("rate", "branches", "points"),
    [
        ("p - x**2", 1, [("fold", 0)]),
        ("(p - 0.25)*x - x**2", 2, [("branch", 0.25)]),
        ("(p - 0.25)*x - x**3", 2, [("branch", 0.25)]),
        ("p*x", 1, [("branch", 0)]),
        ("p - x**3", 1, []),
        ("p*x - x**3 + 0.001", 2, [("fold", 3 * 0.0005 ** (2 / 3))]),
        ("0.01 - x**2 - (p - 0.3)**2", 1, [("fold", 0.2), ("fold", 0.4)]),
        ("(1e-4 - x**2 - (p - 0.32)**2)*(1 + x)", 2, [("fold", 0.31), ("fold", 0.33)]),
        ("x*(p + x**2 - x**4)", 2, [("fold", -0.25), ("fold", -0.25), ("branch", 0)]),
        ("x*(p - 0.1)*(p - 0.12) - x**3", 3, [("branch", 0.1), ("branch", 0.12)]),
        ("(x - p)*(x + p)*(x - 0.5)", 3, [("branch", -0.5), ("branch", 0), ("branch", 0.5)]),
        ("p - 0.5*sin(x)", 1, [("fold", -0.5), ("fold", 0.5)]),
        ("p - 0.1 - abs(x)", 1, [("fold", 0.1)]),
        ("clip(1.5*x + p, 0, 1) - x", 1, [("fold", -0.5), ("fold", 0)]),
    ],
)
def test_normal_forms(rate, branches, points):
    diagram = scalar(rate)
    assert found(diagram) == near(*points)
    assert len(diagram.branches) == branches


@settings(max_examples=25)
@given(
    st.lists(st.integers(-20, 20), min_size=2, max_size=4, unique=True),
    st.integers(-6, 4),
    st.integers(-9, 6),
)
def test_every_fold_is_found_at_any_scale(turns, state_power, parameter_power):
    height = np.polynomial.Polynomial.fromroots(np.array(turns) / 10).integ()
    x, unit = f"(x/1e{state_power})", 10.0**parameter_power
    rate = " - ".join([f"p/{unit}", *(f"({c:.17g})*{x}**{k}" for k, c in enumerate(height.coef))])
    folds = np.sort(height(np.array(turns) / 10))
    diagram = scalar(rate, (folds[0] - 1) * unit, (folds[-1] + 2) * unit)
    assert found(diagram, unit) == near(*(("fold", value) for value in folds))


@settings(max_examples=20)
@given(st.lists(st.integers(-3, 3), min_size=8, max_size=8), st.sampled_from([1, 3]))
def test_criticality_matches_the_planar_formula(coefficients, omega):
    """Guckenheimer and Holmes, Eq. 3.4.11."""
    fxx, fxy, fyy, gxx, gxy, gyy, fxxx, gxxy = coefficients
    equations = f"""
    dx/dt = p*x - {omega}*y + {fxx}*x**2/2 + {fxy}*x*y + {fyy}*y**2/2 + {fxxx}*x**3/6 : 1
    dy/dt = {omega}*x + p*y + {gxx}*x**2/2 + {gxy}*x*y + {gyy}*y**2/2 + {gxxy}*x**2*y/2 : 1
    """
    ranges = dict.fromkeys("xy", (-0.01, 0.01))
    (point,) = continuation(equations, "p", -0.1, 0.1, ranges=ranges).points
    sign = omega * (fxxx + gxxy) + fxy * (fxx + fyy) - gxy * (gxx + gyy) - fxx * gxx + fyy * gyy
    assert point.criticality == ["degenerate", "subcritical", "supercritical"][np.sign(sign)]
    assert point.frequency / Hz == pytest.approx(1e3 * omega / (2 * np.pi))


def test_lorenz_has_a_pitchfork_and_a_hopf_point_on_each_arm():
    equations = "dx/dt = 10*(y - x) : 1\ndy/dt = x*(r - z) - y : 1\ndz/dt = x*y - 8/3*z : 1"
    diagram = continuation(equations, "r", 0, 30)
    assert found(diagram) == near(("branch", 1), ("hopf", 470 / 19), ("hopf", 470 / 19))
    assert diagram.points[1].criticality == "subcritical"


def test_a_variable_whose_own_rate_can_vanish_is_not_eliminated():
    equations = "dx/dt = x*(1 - x/K) - x*y/(1 + x) : 1\ndy/dt = y*(x/(1 + x) - 0.5) : 1"
    assert found(continuation(equations, "K", 0.2, 5)) == near(("branch", 1), ("hopf", 3))


def test_three_identical_cells_share_a_double_branch_point():
    equations = "\n".join(f"d{v}/dt = p*{v} - {v}**3 + 0.1*(x + y + z - 3*{v}) : 1" for v in "xyz")
    assert found(continuation(equations, "p", -1, 0.6)) == near(("branch", 0), ("branch", 0.3))


@pytest.mark.parametrize(
    "equations",
    [
        "dx/dt = p*x + y : 1\ndy/dt = 4*x : 1",  # a neutral saddle
        "dx/dt = x*(2 + p - y) : 1\ndy/dt = y*(x - 1) : 1",  # a centre throughout
        "dx/dt = (y - x)/p : 1\ndy/dt = (-x - y)/p : 1",  # a time constant through zero
    ],
)
def test_what_only_resembles_a_hopf_point_is_none(equations):
    assert found(continuation(equations, "p", -1, 1)) == []


def test_a_slow_variable_can_be_the_parameter():
    hindmarsh_rose = """
    dx/dt = y - x**3 + 3*x**2 - z + 2 : 1
    dy/dt = 1 - 5*x**2 - y : 1
    dz/dt = 0.001*(4*(x + 1.6) - z) : 1
    """
    x = 1 - np.sqrt(2 / 3)  # where the trace vanishes
    expected = near(("fold", 3 - 32 / 27), ("hopf", 3 - x**3 - 2 * x**2), ("fold", 3))
    assert found(continuation(hindmarsh_rose, "z", 0, 5)) == expected


@pytest.mark.parametrize("span", [(0, 1), (-1, 0)])
@pytest.mark.parametrize(
    ("equations", "kind"),
    [
        ("dx/dt = p - x**2 : 1", "fold"),
        ("dx/dt = p*x - x**2 : 1", "branch"),
        ("dx/dt = p*x - y - x**3 : 1\ndy/dt = x : 1", "hopf"),
    ],
)
def test_a_point_at_an_end_of_the_range_is_reported(equations, kind, span):
    diagram = continuation(equations, "p", *span)
    assert found(diagram) == near((kind, 0))
    assert all(span[0] <= min(b.values) and max(b.values) <= span[1] for b in diagram.branches)
    assert found(continuation(equations, "p", 1e-6, 1)) == []


def test_bounds_keep_out_a_branch_with_negative_rates():
    equations = "dr/dt = (1/pi + 2*r*v)/ms : 1\ndv/dt = (v**2 + eta + 15*r - pi**2*r**2)/ms : 1"
    free = eb.Neuron(equations, parameters={"eta": 0})
    assert len(continuation(free, "eta", -10, 0).branches) == 2
    (branch,) = continuation(free.derive(bounds={"r": (0, None)}), "eta", -10, 0).branches
    assert branch.states["r"].min() > 0


def test_early_ends_are_reported_and_not_drawn():
    stalled = scalar("p - sqrt(x)")
    assert not stalled.converged and "did not converge past p" in stalled.notes[0]
    assert stalled.branches[0].values.min() > -1e-9
    pole = scalar("p*x + 1")
    assert found(pole) == [] and "runs to infinity" in pole.notes[0]
    assert np.abs(pole.plot().get_ylim()).max() < 100
    jump = scalar("p - x + int(x > 0.2)")
    assert found(jump) == [] and "p = -0.8, where x > 0.2 jumps" in " ".join(jump.notes)
    assert "No equilibrium" in continuation(eb.Evol(), "I", 0.1, 1).notes[0]


def test_the_plot_has_units_stability_and_points():
    ax = continuation("hodgkin-huxley", "I", 0, 200 * DENSITY).plot()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("I (uA/cm\u00b2)", "v (mV)")
    lines = {line.get_label(): line for line in ax.lines}
    assert np.sort(lines["unstable"].get_xdata()[[0, -1]]) == pytest.approx(
        [9.78, 154.53], abs=0.01
    )
    assert lines["supercritical Hopf"].get_xdata() == pytest.approx(154.5263)


@pytest.mark.parametrize("threshold, is_marked", [("v > -1", True), ("v > 1", False)])
def test_a_printed_point_says_if_a_reset_keeps_the_model_from_it(threshold, is_marked):
    quadratic = eb.Neuron("dv/dt = (v**2 + I)/ms : 1", threshold, "v = -2", parameters={"I": 0})
    assert ("past the threshold" in repr(continuation(quadratic, "I", -2, 1))) == is_marked
