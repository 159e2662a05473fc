from functools import partial

import numpy as np
import pytest
from brian2 import ms

import evolbrian as eb

bifurcation_curves = partial(eb.bifurcation_curves, cycles=False)


def places(curves, kind):
    return sorted(tuple(map(float, p.values.values())) for p in curves.points if p.type == kind)


def test_fitzhugh_nagumo_matches_its_closed_forms():
    result = bifurcation_curves("fitzhugh-nagumo", {"I": (-1, 2), "b": (0.1, 5)})
    assert result.converged
    assert [curve.type for curve in result.curves] == ["fold", "hopf", "hopf"]

    def current(v, b):
        return (v + 0.7) / b - v + v**3 / 3

    for curve in result.curves:
        v, b = curve.state["v"], curve.values["b"]
        assert curve.values["I"] == pytest.approx(current(v, b), abs=1e-8)
        assert 1 - v**2 == pytest.approx(1 / b if curve.type == "fold" else 0.08 * b, abs=1e-8)
    double_zero = 0.08**-0.5
    # Beyond this the trace still vanishes, but at a saddle.
    assert [c.values["b"].max() for c in result.curves[1:]] == pytest.approx(
        [double_zero] * 2, 1e-4
    )
    v = np.sqrt(1 - 1 / double_zero)
    expected = sorted((current(side * v, double_zero), double_zero) for side in (1, -1))
    assert np.array(places(result, "bogdanov-takens")) == pytest.approx(np.array(expected), 1e-6)
    assert places(result, "cusp") == [pytest.approx((0.7, 1), 1e-6)]
    # The Lyapunov coefficient has the sign of 2 b - 1 - epsilon b**2.
    ((_, b),) = places(result, "generalised hopf")
    assert b == pytest.approx((1 - np.sqrt(1 - 0.08)) / 0.08, 1e-5)
    assert len(result.plot().get_legend().get_texts()) == 5


def test_curves_in_si_units_pass_through_the_known_points():
    box = {"I": (0, "200 uA/cm**2"), "E_K": ("-85 mV", "-70 mV")}
    result = bifurcation_curves("hodgkin-huxley", box)
    crossings = []
    for curve in result.curves:
        order = np.argsort(potentials := np.asarray(curve.values["E_K"]))
        crossings.append(np.interp(-0.077, potentials[order], np.asarray(curve.values["I"])[order]))
    assert np.sort(crossings) * 100 == pytest.approx([9.7793, 154.5263], rel=1e-4)


def test_a_closed_fold_curve_is_followed_once():
    result = bifurcation_curves("dx/dt = 1 - x**2 - a**2 - b**2 : 1", {"a": (-2, 2), "b": (-2, 2)})
    (circle,) = result.curves
    a, b = circle.values.values()
    assert np.hypot(a, b) == pytest.approx(1)
    assert np.hypot(np.diff(a), np.diff(b)).sum() == pytest.approx(2 * np.pi, 1e-3)
    assert result.points == []


def cycle_curves(result, kind):
    assert not [note for note in result.notes if "could not" in note]
    found = [curve for curve in result.curves if curve.type == kind]
    return [(*map(np.asarray, curve.values.values()), curve.period / ms) for curve in found]


def test_a_curve_of_folds_of_cycles_is_born_at_a_generalised_hopf_point():
    equations = (
        "dx/dt = x*g - y : 1\ndy/dt = y*g + x : 1\ng = p + q*s - s**2 : 1\ns = x**2 + y**2 : 1"
    )
    result = eb.bifurcation_curves(equations, {"p": (-1, 1), "q": (-1, 1.5)})
    ((p, q, period),) = cycle_curves(result, "fold of cycles")
    assert p == pytest.approx(-(q**2) / 4, abs=1e-7) and period == pytest.approx(2 * np.pi)
    assert sorted(q[[0, -1]]) == pytest.approx([0, 1.5], abs=1e-3)


def test_a_homoclinic_curve_leaves_a_bogdanov_takens_point_as_melnikov_says():
    equations = "dx/dt = y : 1\ndy/dt = p + q*x + x**2 - x*y : 1"
    result = eb.bifurcation_curves(equations, {"p": (-0.1, 0.05), "q": (-0.4, 0.1)})
    ((p, q, _),) = cycle_curves(result, "homoclinic")
    assert q.min() == pytest.approx(-0.4) and q.max() > -0.02
    # The next term is of the order of q**3.
    assert (np.abs(p + 6 / 25 * q**2) < 0.05 * np.abs(q) ** 3 + 1e-4 * 0.15).all()


def test_a_curve_of_doublings_through_a_reset_is_a_line():
    # Between spikes w stands still, and the reset is the quadratic map, which doubles at 3/4.
    neuron = eb.Neuron(
        "dv/dt = (2 + sin(w) - v)/ms : 1\nw : 1",
        "v > 0.5",
        "v = 0; w = a + 2*b - w**2",
        parameters={"a": 0, "b": 0},
    )
    result = eb.bifurcation_curves(neuron, {"a": (0.3, 1), "b": (0, 0.1)})
    ((a, b, _),) = cycle_curves(result, "period doubling")
    assert a + 2 * b == pytest.approx(0.75) and sorted(b[[0, -1]]) == pytest.approx([0, 0.1])
