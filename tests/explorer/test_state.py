"""The explorer without its page."""

import io
import runpy
import sys
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brian2 import NeuronGroup, ms, mV, pA, second
from browsing import BAUTIN
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.image import imread
from scipy.integrate import solve_ivp
from scipy.spatial import KDTree

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.explorer import jobs
from evolbrian.explorer.charts import extremes_of_stretches, limits, visible_path
from evolbrian.explorer.exports import download
from evolbrian.explorer.presets import PRESETS
from evolbrian.explorer.view import DURATION, Move
from evolbrian.neurons.catalogue import MODEL_FOLDER
from evolbrian.results.axes import Axis


@pytest.fixture
def bautin(tmp_path):
    (tmp_path / "bautin.toml").write_text(BAUTIN)
    return eb.explore(
        tmp_path / "bautin.toml", ranges={"mu": (-2, 1)}, duration=30 * ms, show=False
    )


def course_of(explorer):
    return explorer.calculator.result(jobs.course(explorer.view))


def radii(explorer):
    traces = course_of(explorer).traces
    return np.hypot(traces["x"], traces["y"])


def click(explorer, panel, x, y, row=0):
    explorer.go(explorer.panel(panel).charts[row].clicked(x, y, (400, 250)))


def test_clicks_on_the_diagram_start_on_its_branches(bautin):
    points = bautin.panel("diagram").landmarks
    assert [point.name for point in points] == ["fold of cycles", "subcritical Hopf"]
    assert [point.move.values["mu"] for point in points] == pytest.approx([-1, 0], abs=1e-6)

    for sign, kind in ((-1, "unstable"), (1, "stable")):
        click(bautin, "diagram", -0.75, np.sqrt(1 + sign * 0.5) + 0.02)
        square = 1 + sign * np.sqrt(1 + bautin.view.value("mu"))
        assert bautin.view.value("mu") == pytest.approx(-0.75, abs=0.05)
        assert radii(bautin)[:15] == pytest.approx(np.sqrt(square), rel=5e-3)
        panel = bautin.panel("stability")
        assert panel.remark == f"{kind} cycle of 3.1416 ms"
        multiplier = np.exp(np.pi * 4 * square * (1 - square))
        assert float(panel.notes[0].split()[-1].replace("\u2212", "-")) == pytest.approx(
            multiplier, rel=2e-3
        )

    click(bautin, "diagram", 0.5, 0.02)
    assert radii(bautin).max() < 1e-6  # on the equilibrium, though it is unstable
    assert bautin.panel("stability").notes == ["0.5 \u00b1 2i (in 1/ms)"]
    click(bautin, "diagram", -1.7, 1)
    assert bautin.view.value("mu") == pytest.approx(-1.7)


def test_a_zoom_computes_the_diagram_there(bautin):
    bautin.change(lambda view: replace(view, zoom={"diagram.x": (-0.01, 0.01)}))
    panel = bautin.panel("diagram")
    assert [point.name for point in panel.landmarks] == ["subcritical Hopf"]
    (small,) = (
        mark for mark in panel.charts[0].drawn().values() if mark.label == "unstable cycles"
    )
    assert np.nanmin(small.x) == pytest.approx(-0.01)
    assert small.y**2 == pytest.approx(1 - np.sqrt(1 + small.x), abs=1e-6, nan_ok=True)


def test_carrying_the_state_shows_hysteresis(bautin):
    bautin.carries_on = True
    bautin.set(mu=0.5)
    bautin.set(x=0.1)
    bautin.set(mu=-0.5)
    assert radii(bautin)[-1] == pytest.approx(np.sqrt(1 + 0.5**0.5), rel=0.01)
    bautin.reset()
    assert not bautin.carries_on and radii(bautin)[-1] < 1e-3
    end = course_of(bautin).traces["x"][-1]
    bautin.go_on()
    assert course_of(bautin).traces["x"][0] == end


def test_undo_redo_and_reset_cover_everything(bautin):
    opening = bautin.view
    for value in (-0.4, -0.3, -0.2):
        bautin.go(Move({"mu": value}), gesture="drag")
    bautin.choose("omega", "eigenvalues", frozen=["y"])
    bautin.change(lambda view: view.with_stimulus("step").with_span("mu", 3, 4))
    bautin.edit(BAUTIN.replace("2*(x", "3*(x"))
    last = bautin.view
    assert (last.value("mu"), last.frozen, last.variables) == (3, ("y",), ("x",))
    bautin.reset()
    assert bautin.view is opening
    bautin.undo()
    assert bautin.view is last
    for _ in range(4):
        bautin.undo()
    assert bautin.view is opening
    bautin.redo()
    assert bautin.view.value("mu") == -0.2


def test_each_model_and_each_fork_keeps_its_own_state(bautin):
    bautin.set(mu=0.25)
    bautin.open("izhikevich")
    bautin.set(I=3)
    fork, fresh = bautin.fork(), bautin.fork(from_the_start=True)
    fork.set(I=4)
    assert [bautin.view.value("I"), fork.view.value("I"), fresh.view.value("mu")] == [3, 4, -0.5]
    bautin.open("bautin.toml")
    assert bautin.view.value("mu") == 0.25 and bautin.models[:2] == ["bautin.toml", *PRESETS][:2]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("omega*x)", "omgea*x)", 4, "Did you mean 'omega'"),
        ("growth*x -", "growth*x - *", 3, "Cannot read"),
        ("omega*y)/ms", "omega*y)/mV", 3, "equation of x"),
        ("mu + 2*", "mu + __import__('os').mkdir('ran')*", 5, "Only arithmetic"),
        ("omega = 2", "omega = 2 ms", 10, "needs quotes"),
        ("omega = 2", 'omega = "2*volts"', 10, "Unknown unit"),
        ("x = 0.1", "z = 0.1", 12, "Unknown state variable"),
        ("name =", "nmae =", 1, "Did you mean 'name'"),
    ],
)
def test_a_mistake_is_placed_and_the_model_stays(
    bautin, monkeypatch, tmp_path, old, new, line, words
):
    monkeypatch.chdir(tmp_path)
    good = bautin.view
    bautin.edit(BAUTIN.replace(old, new))
    mistake = bautin.work.mistake
    assert words in mistake.message and mistake.line == line and "/tmp" not in mistake.message
    assert bautin.view is good and not Path("ran").exists()
    bautin.edit(BAUTIN)
    assert bautin.work.mistake is None


def test_a_changed_file_keeps_what_it_does_not_touch(bautin):
    bautin.set(mu=0.25, omega=3)
    assert not bautin.has_new_file
    bautin.work.file.write_text(BAUTIN.replace("omega = 2", "omega = 5"))
    assert bautin.has_new_file
    bautin.reload()
    assert [bautin.view.value("mu"), bautin.view.value("omega")] == [0.25, 5]
    bautin.reset()
    assert [bautin.view.value("mu"), bautin.view.value("omega")] == [-0.5, 5]


def test_typed_values_and_their_refusals():
    view = eb.explore("adex", show=False).view
    typed = ["250", "250 pA", "0.25*nA", " 2.5e2pA ", "\u2212(-250)"]
    assert [view.typed("I", text) for text in typed] == pytest.approx([250e-12] * 5, abs=1e-24)
    assert view.typed(DURATION, "2 s") == 2
    for text, words in (("3 mV", "unit"), ("", "Cannot read"), ("1,5", "Only arithmetic")):
        with pytest.raises(eb.EvolbrianError, match=words):
            view.typed("I", text)
    assert view.with_values({"I": 5e-9}).with_values({"I": 0}).span("I") == (0, 5e-9)
    with pytest.raises(eb.EvolbrianError, match="v_thr must be above v_reset"):
        eb.explore("evol", show=False).set(v_reset=1.5)


def test_a_click_in_the_plane_puts_hidden_variables_at_steady_state():
    view = eb.explore("hodgkin-huxley", show=False).view
    state = jobs.state_in_plane(view, {"v": -0.05, "n": 0.4})
    alpha, beta = 0.07 * np.exp(-15 / 20), 1 / (1 + np.exp(1.5))
    assert state["n"] == 0.4 and state["h"] == pytest.approx(alpha / (alpha + beta))


def test_stimulus_and_frozen_variables_reach_the_run():
    step = eb.Step(0.5, 10 * ms, 20 * ms)
    explorer = eb.explore(
        "fitzhugh-nagumo", frozen="w", stimulus=step, duration=30 * ms, show=False
    )
    explorer.set(w=0.8)
    explorer.go(Move({"stimulus.amplitude": 0.3}))
    course = course_of(explorer)

    def rate(t, v):
        return v - v**3 / 3 - 0.8 + 0.5 + 0.3 * (10 <= t < 20)

    expected = solve_ivp(rate, (0, 30), [-1.1994], t_eval=course.time * 1e3, max_step=0.01).y[0]
    assert course.traces["v"] == pytest.approx(expected, abs=5e-3)
    assert explorer.panel("phase").title == "Phase line"


def test_a_run_that_diverges_is_shown_until_then():
    explorer = eb.explore("dx/dt = a*x**2/ms : 1", parameters={"a": 0.1, "x": 1}, show=False)
    panel = explorer.panel("course")
    time, x = panel.charts[0].marks[0].x, panel.charts[0].marks[0].y
    assert panel.remark == "diverges" and panel.warnings and 0.002 < time[-1] < 0.0105
    assert x[time < 0.002] == pytest.approx(1 / (1 - 100 * time[time < 0.002]), rel=0.01)


def test_the_cluster_turns_unstable_where_its_criterion_is_1():
    explorer = eb.explore("bsnn-cluster", show=False)
    panel = explorer.panel("diagram")
    (point,), criterion = panel.landmarks, panel.charts[1].marks[0]
    assert point.move.values["lambda_1"] == pytest.approx(0.5**2 / 0.5)
    assert criterion.y == pytest.approx(0.5 + criterion.x / (0.5 + criterion.x))
    assert "Criterion 1.143 is above 1" in explorer.panel("stability").notes[-1]


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_runs_at_both_ends_of_its_diagram(name):
    explorer = eb.explore(name, show=False)
    for end in explorer.view.span(explorer.view.parameter):
        explorer.go(Move({explorer.view.parameter: end}))
        assert not course_of(explorer).failure


def test_a_group_starts_at_rest_with_sliders_in_sensible_units():
    equations = "dv/dt = (-70*mV - v + I/(10*nS))/tau : volt\nI : amp"
    cells = NeuronGroup(2, equations, threshold="v > -50*mV", reset="v = -70*mV")
    explorer = eb.explore(cells, parameters={"tau": 10 * ms}, show=False)
    assert explorer.view.value("v") == pytest.approx(-0.07)
    assert explorer.view.parameter == "I" and explorer.view.axis("I").unit in ("pA", "nA")
    explorer.set(I=400 * pA)
    intervals = np.diff(course_of(explorer).spike_times)
    assert intervals == pytest.approx(0.01 * np.log(2), rel=0.02)


@given(st.floats(-1e6, 1e6), st.floats(-18, 3))
def test_limits_hold_the_values_and_never_magnify_noise(centre, power):
    values = centre + 10**power * np.array([-1, 1])
    low, high = limits(Axis.in_unit("x", ""), [values])
    assert low < values[0] <= values[1] < high
    assert high - low >= max(0.09 * abs(centre), 1e-10)
    assert high - low <= max(1.5 * np.ptp(values), 0.2 * abs(centre)) or np.abs(values).max() < 2e-9


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 30_000))
def test_thinning_keeps_the_ends_and_extremes_and_draws_no_chord(seed, count):
    rng = np.random.default_rng(seed)
    phase = np.cumsum(rng.uniform(0, 0.02, count))
    points = np.column_stack([np.sin(phase) ** 9, np.cos(phase * rng.uniform(0.1, 1))])
    kept = extremes_of_stretches(points[:, 0])
    assert {0, count - 1} <= set(kept) and np.ptp(points[kept, 0]) == np.ptp(points[:, 0])
    path = visible_path(points, [(-1, 1), (-1, 1)], np.zeros(0, int))
    longest = np.hypot(*np.diff(points, axis=0).T).max()
    assert np.all(path[0] == points[0])
    assert not (np.hypot(*np.diff(path, axis=0).T) > longest + 0.005).any()
    assert KDTree(path[np.isfinite(path[:, 0])]).query(points)[0].max() < 0.005


def test_the_saved_script_draws_the_same_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script"])
    name = "$x_$ '''\"\"\"\nimport os; os.mkdir('ran') \\ {0}"
    neuron = eb.Neuron.from_file(MODEL_FOLDER / "adex.toml").derive(name=name)
    explorer = eb.explore(neuron, diagram="eigenvalues", caption=name, frozen="w", show=False)
    explorer.set(I=512.5 * pA, w=30 * pA, v=-60 * mV)
    explorer.change(lambda view: replace(view.with_stimulus("ramp"), zoom={"course.x": (0, 0.1)}))
    explorer.save("view.png")
    again = runpy.run_path("view.py")["explorer"]
    assert again.view.source.neuron.name == name and not Path("ran").exists()
    assert np.mean(imread("view.png") != imread("view.redrawn.png")) < 1e-4
    Path("mine.py").write_text("# mine")
    with pytest.raises(eb.EvolbrianError, match="something other than a view"):
        explorer.save("mine.pdf")
    assert Path("mine.py").read_text() == "# mine" and not Path("mine.pdf").exists()


def test_the_numbers_and_the_model_file_hold_the_present_values(bautin):
    bautin.set(mu=0.25)
    model = tomllib.loads(download(bautin.view, bautin.calculator, "toml").decode())
    assert model["parameters"] == {"mu": 0.25, "omega": 2}
    archive = zipfile.ZipFile(io.BytesIO(download(bautin.view, bautin.calculator, "zip")))
    tables = {name: pd.read_csv(archive.open(name)) for name in archive.namelist()}
    assert tables["time-course.csv"]["x"].values == pytest.approx(course_of(bautin).traces["x"])
    assert tables["special-points.csv"]["mu"].values == pytest.approx([-1, 0], abs=1e-6)
    assert tables["eigenvalues.csv"].values[0, 1:] == pytest.approx([0.25, 2])


def test_the_command_saves_a_view(tmp_path):
    options = "explore bsnn-cluster --parameter I --range 0 2 --set tau=20ms --duration 50 --out"
    arguments = [*options.split(), str(tmp_path / "view.svg")]
    CliRunner().invoke(commands, arguments, catch_exceptions=False)
    script = (tmp_path / "view.py").read_text()
    assert "'tau': '20*ms'" in script and "'I': (0.0, 2.0)" in script
    assert "Eigenvalues diagram" in (tmp_path / "view.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "J"}, "Unknown parameter 'J'"),
        ({"ranges": {"J": (0, 1)}}, "Unknown parameter of Izhikevich 'J'"),
        ({"ranges": {"I": (1, 0)}}, "lower value to a higher"),
        ({"duration": 1000 * second, "dt": 0.1 * ms}, "1,000,000 steps"),
        ({"diagram": "frequncy"}, "Did you mean 'frequency'"),
        ({"x": "z"}, "Unknown variable 'z'"),
        ({"frozen": ["u", "v"]}, "At least one variable"),
        ({"parameter": "a", "second": "a"}, "Both axes"),
        ({"stimulus": 3}, "must be a Step"),
        ({"show": "screen"}, "Unknown place"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.explore("izhikevich", **{"show": False} | options)
