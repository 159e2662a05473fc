"""Smooth periodic orbits, against AUTO-07p (tests/data/cycles), closed forms and SciPy."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from brian2 import cm, ms, uA
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import evolbrian as eb
from evolbrian.dynamics.cycles.floquet import product_eigenvalues
from evolbrian.dynamics.units import given_axis

REFERENCES = Path(__file__).parents[1] / "data" / "cycles"
DENSITY = uA / cm**2
#: Models that also have families for which there is no reference.
RICHER = {"fitzhugh-rinzel": [0], "hindmarsh-rose": [2]}


def points(diagram, unit=1):
    return [(point.type, float(point.value / unit)) for point in diagram.cycle_points]


def near(*expected, within=1e-7):
    return [(kind, pytest.approx(value, abs=within)) for kind, value in expected]


def radial(growth, low=-1, high=1, more=""):
    """Turns once in 2 pi ms, while its radius grows at a rate that depends on s = r**2."""
    equations = f"dx/dt = x*g - y : 1\ndy/dt = y*g + x : 1\ng = {growth} : 1\ns = x**2 + y**2 : 1"
    return eb.continuation(equations + more, "p", low, high)


@pytest.mark.parametrize("name", sorted(file.stem for file in REFERENCES.glob("*.json")))
def test_every_point_and_orbit_of_auto_and_no_other(name):
    reference = json.loads((REFERENCES / f"{name}.json").read_text())
    neuron = eb.Neuron.from_file(REFERENCES / reference["model"])
    axis = given_axis(neuron, reference["parameter"])
    unit, width = axis.quantity(axis.size), np.ptp(reference["range"])
    diagram = eb.continuation(neuron, axis.name, *(np.array(reference["range"]) * unit))

    expected = [(point["type"], point["value"]) for point in reference["cycle_points"]]
    ends = [family["end"] for family in reference["families"]]
    expected += [(e["type"], e["value"]) for e in ends if e["type"] in ("homoclinic", "SNIC")]
    if name == "fitzhugh-rinzel":  # the one that the reference's note foresees
        expected.append(("period doubling", -0.59425505))
    families = RICHER.get(name, range(len(diagram.families)))
    found = [(p.type, float(p.value / unit)) for p in diagram.cycle_points if p.family in families]
    assert sorted(found) == near(*sorted(expected), within=1e-6 * width)
    assert diagram.cycles_converged or name in RICHER

    for value in {orbit["value"] for orbit in reference["orbits"]}:
        cycles = diagram.cycles_at(value * unit)
        for orbit in (orbit for orbit in reference["orbits"] if orbit["value"] == value):
            (cycle,) = [c for c in cycles if abs(c.period / ms / orbit["period"] - 1) < 1e-7]
            assert cycle.stable == orbit["stable"]
            sizes = sorted(np.hypot(*np.transpose(orbit["multipliers"])), key=lambda m: abs(m - 1))
            assert abs(cycle.multipliers[0]) == pytest.approx(max(sizes[1:]), rel=1e-3, abs=1e-7)
            first, shown = next(iter(diagram.variables.items()))
            extremes = shown.shown([cycle.low[first], cycle.high[first]])
            assert extremes == pytest.approx([orbit["min"][first], orbit["max"][first]], rel=1e-5)


@pytest.fixture(scope="module")
def hodgkin_huxley():
    return eb.continuation("hodgkin-huxley", "I", 0, 200 * DENSITY)


def test_hodgkin_huxley_is_bistable_and_of_class_two(hodgkin_huxley):
    (regime,) = hodgkin_huxley.bistable
    assert [regime.low / DENSITY, regime.high / DENSITY] == pytest.approx([6.2642213, 9.779338])
    assert (regime.equilibria, regime.cycles, hodgkin_huxley.excitability) == (1, 1, 2)
    assert "Bistable for I from 6.26422 to 9.77934 uA/cm" in repr(hodgkin_huxley)
    (family, *_) = hodgkin_huxley.families
    assert (family.start, family.end) == ("hopf", "hopf")
    assert set(family.spikes[family.stable & (family.values < 50 * DENSITY)]) == {1}
    labels = {line.get_label() for line in hodgkin_huxley.plot().lines}
    assert {"stable cycles", "unstable cycles", "fold of cycles", "period doubling"} <= labels


def test_a_diagram_gives_its_orbits_after_it_is_saved_or_pickled(hodgkin_huxley, tmp_path):
    hodgkin_huxley.save(tmp_path / "diagram.npz")
    for diagram in (
        eb.load_result(tmp_path / "diagram.npz"),
        pickle.loads(pickle.dumps(hodgkin_huxley)),
    ):
        cycles = pickle.loads(pickle.dumps(diagram.cycles_at(7 * DENSITY)))
        assert [round(cycle.period / ms, 1) for cycle in cycles] == [17.2, 25.2]
    with pytest.raises(eb.EvolbrianError, match="from 0 uA/cm² to 200"):
        hodgkin_huxley.cycles_at(201 * DENSITY)


@pytest.mark.parametrize(
    ("growth", "expected", "bistable"),
    [
        ("p - s", [], []),
        ("p + s - s**2", [-0.25], [(-0.25, 0)]),
        ("p + 0.02*s - s**2", [-1e-4], [(-1e-4, 0)]),
        ("0.3 - p**2 - (s - 2)**2", [-(0.3**0.5), 0.3**0.5], [(-(0.3**0.5), 0.3**0.5)]),
        # Two folds that are about to merge in a cusp.
        ("p - (s - 0.8)**3 + 0.003*(s - 0.8)", [-2 * 0.001**1.5, 2 * 0.001**1.5], None),
    ],
)
def test_folds_of_cycles_in_closed_form(growth, expected, bistable):
    diagram = radial(growth)
    assert diagram.cycles_converged and len(diagram.families) == 1
    assert points(diagram) == near(*(("fold of cycles", value) for value in expected))
    if bistable is not None:
        ranges = [(float(regime.low), float(regime.high)) for regime in diagram.bistable]
        assert np.ravel(ranges) == pytest.approx(np.ravel(bistable), abs=1e-7)


@settings(max_examples=8)
@given(st.integers(1, 9), st.integers(-6, 3), st.floats(0.05, 0.95))
def test_radius_and_multiplier_at_any_scale(steepness, power, value):
    diagram = radial(f"p - {steepness}*s/1e{2 * power}")
    (cycle,) = diagram.cycles_at(value)
    assert float(cycle.high["x"]) == pytest.approx(10.0**power * np.sqrt(value / steepness))
    assert cycle.multipliers == pytest.approx([np.exp(-4 * np.pi * value)], rel=1e-5)
    assert cycle.period / ms == pytest.approx(2 * np.pi, rel=1e-9)


def test_a_torus_point_and_a_broken_symmetry_are_told_apart():
    spiral = "\ndu/dt = (s - 0.3)*u - 0.37*w - u**3 : 1\ndw/dt = 0.37*u + (s - 0.3)*w : 1"
    assert points(radial("p - s", more=spiral)) == near(("torus", 0.3))
    diagram = radial("p - s", more="\ndu/dt = (s - 0.3)*u - u**3 : 1")
    assert points(diagram) == [] and "branches at p = 0.3," in " ".join(diagram.notes)
    heights = [float(cycle.high["u"]) for cycle in diagram.cycles_at(0.55) if cycle.stable]
    assert sorted(heights) == pytest.approx([-0.5, 0.5])


def test_roessler_doubles_where_scipy_has_a_multiplier_of_minus_one():
    model = "dx/dt = -y - z : 1\ndy/dt = x + 0.2*y : 1\ndz/dt = 0.2 + z*(x - c) : 1"
    diagram = eb.continuation(model, "c", 2, 4)
    assert [point.type for point in diagram.cycle_points] == ["period doubling"] * 2
    for point in diagram.cycle_points:

        def rates(_, state, c=float(point.value)):
            (x, y, z), spread = state[:3], state[3:].reshape(3, 3)
            slopes = np.array([[0, -1, -1], [1, 0.2, 0], [z, 0, x - c]])
            return [-y - z, x + 0.2 * y, 0.2 + z * (x - c), *(slopes @ spread).ravel()]

        start = [*map(float, point.state.values()), *np.eye(3).ravel()]
        end = solve_ivp(rates, (0, point.period / ms), start, "DOP853", rtol=1e-11, atol=1e-12).y
        assert end[:3, -1] == pytest.approx(start[:3], abs=1e-5)
        assert np.linalg.eigvals(end[3:, -1].reshape(3, 3)).real.min() == pytest.approx(-1, 1e-4)
    assert sorted(family.doublings for family in diagram.families) == [0, 1, 2]


def test_lorenz_has_its_homoclinic_explosion():
    model = "dx/dt = 10*(y - x) : 1\ndy/dt = x*(r - z) - y : 1\ndz/dt = x*y - 8/3*z : 1"
    diagram = eb.continuation(model, "r", 0, 30)
    assert points(diagram) == near(*[("homoclinic", 13.926557)] * 2, within=1e-5)
    assert "No stable state was found for r from 24.74 to 30" in " ".join(diagram.notes)


def test_a_canard_is_no_homoclinic_orbit_and_has_no_fold():
    diagram = eb.continuation("dx/dt = (y - x**3/3 + x)/0.01 : 1\ndy/dt = a - x : 1", "a", 0, 1.2)
    assert points(diagram) == [] and diagram.cycles_converged
    (family,) = diagram.families
    explosion = family.values[(family.low["x"] < 0) & (family.low["x"] > -1.9)]
    assert np.asarray(explosion) == pytest.approx(1 - 0.01 / 8 - 3e-4 / 32, abs=1e-6)


def test_a_theta_neuron_turns_from_a_snic():
    diagram = eb.continuation("dx/dt = 1 - cos(x) + (1 + cos(x))*I : 1", "I", -1, 2)
    assert points(diagram) == near(("SNIC", 0)) and diagram.excitability == 1
    (family,) = diagram.families
    assert np.asarray(family.rates) == pytest.approx(
        1e3 * np.sqrt(np.asarray(family.values)) / np.pi, rel=1e-6, abs=1e-3
    )


def test_an_orbit_through_corners_has_scipys_period():
    model = "dx/dt = -x + clip(3*x - 3*y + p, 0, 1) : 1\ndy/dt = (clip(2*x - 0.2, 0, 1) - y)/2 : 1"
    diagram = eb.continuation(model, "p", 0.2, 0.8)
    (cycle,) = diagram.cycles_at(0.4)

    def rates(_, s):
        drives = np.clip([3 * s[0] - 3 * s[1] + 0.4, 2 * s[0] - 0.2], 0, 1)
        return (drives - s) / [1, 2]

    run = solve_ivp(rates, (0, 80), [0, 0], rtol=1e-10, atol=1e-12, events=lambda _, s: s[0] - 0.5)
    assert cycle.period / ms == pytest.approx(run.t_events[0][-1] - run.t_events[0][-3], rel=1e-5)
    assert points(diagram) == []


@pytest.mark.parametrize(
    ("model", "note"),
    [
        ("dx/dt = -x + int(x > 0) - y + p : 1\ndy/dt = 0.1*sign(x) : 1", "jumps along it"),
        (
            eb.Neuron("dv/dt = (p - v)/ms : 1", "rand() < v", "v = 0", parameters={"p": 0}),
            "No cycles were looked for",
        ),
    ],
)
def test_what_cannot_be_followed_gets_a_note_and_no_point(model, note):
    diagram = eb.continuation(model, "p", 0.1, 1)
    assert note in " ".join(diagram.notes) and not diagram.cycles_converged
    assert diagram.converged and not diagram.cycle_points


def test_the_orbits_around_a_centre_have_no_points():
    diagram = eb.continuation("dx/dt = p*x + y : 1\ndy/dt = -x - x**3 : 1", "p", -1, 1)
    assert points(diagram) == [] and "neither stable nor unstable" in " ".join(diagram.notes)


@given(st.integers(0, 2**32), st.integers(2, 5), st.integers(20, 60))
def test_eigenvalues_of_a_product_stay_exact_beside_huge_ones(seed, size, count):
    random = np.random.default_rng(seed)
    bases = np.linalg.qr(random.normal(size=(count, size, size))).Q
    logs = np.append(random.uniform(-2, 2, size - 1), random.uniform(-0.01, 0.01))
    triangles = np.triu(random.normal(0, 0.1, (count, size, size)), 1) + np.diag(np.exp(logs))
    found = product_eigenvalues(np.roll(bases, -1, axis=0) @ triangles @ bases.mT)
    expected = np.sort(np.exp(count * logs))[::-1]
    assert found == pytest.approx(expected, rel=1e-6, abs=1e-10)


@settings(max_examples=6)
@given(st.floats(0.5, 0.9), st.floats(0.002, 0.02))
def test_two_close_folds_are_not_stepped_over(place, gap):
    diagram = radial(f"p - (s - {place})**3 + {gap}*(s - {place})")
    fold = 2 * (gap / 3) ** 1.5
    assert points(diagram) == near(("fold of cycles", -fold), ("fold of cycles", fold))


def test_a_family_that_turns_outside_the_range_is_found_twice():
    diagram = radial("p + s - s**2", -0.2, -0.05)
    radii = [(c.stable, float(c.high["x"]) ** 2) for c in diagram.cycles_at(-0.16)]
    assert sorted(radii) == [(False, pytest.approx(0.2)), (True, pytest.approx(0.8))]


def test_a_stiff_family_is_followed_once_through_both_its_canards():
    diagram = eb.continuation("fitzhugh-nagumo", "I", 0, 2, parameters={"epsilon": 0.01})
    (family,) = diagram.families
    assert (family.start, family.end) == ("hopf", "hopf") and diagram.cycles_converged
    # The model is symmetric about I = a/b.
    (first, low), (second, high) = points(diagram)
    assert first == second == "fold of cycles" and low + high == pytest.approx(1.75, abs=1e-8)


def test_a_symmetry_that_breaks_within_a_canard_is_no_fold():
    equations = """
    dv/dt = v - v**3/3 - w + I : 1
    dw/dt = 0.08*(v + 0.7 - 0.8*w) : 1
    du/dt = (v**2 - 1.3)*u/10 - u**3 : 1
    """
    diagram = eb.continuation(equations, "I", 0, 0.5)
    on_plane = [(p.type, float(p.value)) for p in diagram.cycle_points if p.family == 0]
    assert on_plane == near(("fold of cycles", 0.3241785225))
    assert "branches at I = 0.32418" in " ".join(diagram.notes)
