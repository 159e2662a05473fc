import asyncio
import re
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from brian2 import Hz, NeuronGroup, ms, mV, pA, second
from click.testing import CliRunner
from evolbrian.analysis.explorer.presets import PRESETS
from matplotlib.backend_bases import MouseEvent
from matplotlib.image import imread
from support import wait_for

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.neurons.catalogue import MODEL_FOLDER


def click(explorer, pixel):
    canvas = explorer.figure.canvas
    for name in ("button_press_event", "button_release_event"):
        canvas.callbacks.process(name, MouseEvent(name, canvas, *pixel, 1))


def press(explorer, label):
    click(explorer, explorer.board.controls.buttons[label].ax.transAxes.transform((0.5, 0.5)))


def picture(explorer):
    return np.array(explorer.figure.canvas.buffer_rgba())


def test_a_slider_moves_every_panel_and_a_click_moves_the_slider():
    explorer = eb.explore("eigen-lif", show=False)
    explorer.poll(wait=True)
    board = explorer.board
    gammas, rates = board.diagram.ax.lines[0].get_data()
    assert rates == pytest.approx(eb.EigenLIF(I=0.8, gamma=gammas).frequency() / Hz, rel=0.02)

    explorer.sliders["gamma"].set_val(-1)
    assert board.time.remark.get_text() == "silent"
    assert board.time.traces[0].get_ydata()[-1] == pytest.approx(0.8)
    assert board.phase.rests[True].get_xdata() == pytest.approx([0.8])
    assert board.eigenvalues.rests[True].get_xdata() == pytest.approx([-0.1])
    assert board.diagram.cursor.get_xdata() == pytest.approx([-1, -1])
    partly_redrawn = picture(explorer)
    explorer.figure.canvas.draw()
    assert np.array_equal(partly_redrawn, picture(explorer))

    click(explorer, board.diagram.ax.transData.transform((0.5, 50)))
    assert explorer.sliders["gamma"].val == pytest.approx(0.5)
    assert board.eigenvalues.rests[False].get_xdata() == pytest.approx([0.05])
    click(explorer, board.phase.ax.transData.transform((0.4, 0)))
    assert board.time.traces[0].get_ydata()[0] == pytest.approx(0.4)
    press(explorer, "Reset")
    assert (explorer.sliders["gamma"].val, board.time.traces[0].get_ydata()[0]) == (-0.5, 0)


def test_the_diagram_follows_in_the_background():
    explorer = eb.explore("fitzhugh-nagumo", show=False)
    explorer.poll()
    explorer.set(b=2.0)  # replaces the job that has just started
    assert explorer.overview is None and explorer.board.diagram.remark.get_text() == "updating ..."
    wait_for(lambda: explorer.poll() or not explorer.is_busy)
    folds = [p.value for p in explorer.overview.bifurcations.points if p.type == "fold"]
    assert folds == pytest.approx(0.35 + np.array([-1, 1]) * 0.5**0.5 / 3)

    label = explorer.sliders["a"].label.get_window_extent()
    click(explorer, label.get_points().mean(axis=0))
    press(explorer, "Diagram")
    assert (explorer.board.diagram.ax.get_xlabel(), explorer.view.diagram) == ("a", "frequency")


def test_a_long_time_course_follows_too():
    explorer = eb.explore("izhikevich", duration=10 * second, show=False)
    explorer.set(I=0)
    assert explorer.snapshot.equilibria and explorer.snapshot.outcome.rate > 0
    wait_for(lambda: explorer.poll() or explorer.snapshot.outcome.rate == 0)
    explorer.close()


def test_every_preset_can_be_stepped_to_and_dragged_to_its_ends():
    explorer = eb.explore(show=False)
    for name in PRESETS:
        assert explorer.preset == name
        start = picture(explorer)
        for end in explorer.view.spans[explorer.view.parameter]:
            slider = explorer.sliders[explorer.view.parameter]
            slider.set_val(explorer.view.sliders[explorer.view.parameter].shown(end))
            assert not explorer.snapshot.outcome.course.diverged
        assert not np.array_equal(start, picture(explorer))
        press(explorer, "Model >")


def test_a_value_outside_the_domain_is_refused_in_the_window():
    explorer = eb.explore("evol", ranges={"v_reset": (-1, 2)}, show=False)
    explorer.sliders["v_reset"].set_val(1.5)
    assert "v_thr must be above v_reset" in explorer.board.message.get_text()
    assert explorer.sliders["v_reset"].val == 0


def test_a_group_gets_sliders_in_sensible_units():
    equations = "dv/dt = (-70*mV - v + I/(10*nS))/tau : volt\nI : amp"
    cells = NeuronGroup(2, equations, threshold="v > -50*mV", reset="v = -70*mV")
    explorer = eb.explore(cells, parameters={"tau": 10 * ms, "v": -70 * mV}, show=False)
    assert (explorer.view.parameter, explorer.view.sliders["I"].unit) == ("I", "nA")
    explorer.set(I=400 * pA)
    assert explorer.view.spans["I"][1] >= 400e-12
    assert explorer.snapshot.outcome.rate == pytest.approx(100 / np.log(2), rel=0.02)


def test_a_file_with_no_start_method_or_step_still_shows_spikes(tmp_path):
    text = (MODEL_FOLDER / "hodgkin-huxley.toml").read_text().partition("[initial]")[0]
    (tmp_path / "bare.toml").write_text(re.sub(r"(?m)^(method|dt|refractory) =.*", "", text))
    explorer = eb.explore(tmp_path / "bare.toml", show=False)
    assert np.ptp(explorer.snapshot.outcome.course.traces["v"]) < 1e-6
    explorer.sliders["I"].set_val(10)
    assert explorer.snapshot.outcome.rate == pytest.approx(68.3, abs=0.5)  # a period of 14.6 ms


def test_many_sliders_have_pages():
    explorer = eb.explore(eb.BifurcationCluster([0.05] * 8), duration=10 * ms, show=False)
    assert explorer.sliders["I"].active and not explorer.sliders["g_8"].active
    press(explorer, "More")
    click(explorer, explorer.sliders["g_8"].ax.transAxes.transform((0.9, 0.5)))
    assert [name for name in ("I", "g_3", "g_8") if explorer.view.values[name]] == ["g_8"]


def test_the_saved_script_draws_the_same_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["script"])
    name = "$x_$ '''\"\"\"\nimport os; os.mkdir('ran') \\ {0}"
    neuron = eb.Neuron(
        **eb.Neuron.from_file(MODEL_FOLDER / "adex.toml").arguments() | {"name": name}
    )
    explorer = eb.explore(neuron, "b", caption=name, duration=100 * ms, show=False)
    explorer.set(I=912.5 * pA, w=30 * pA)
    Path("explorer-1.py").write_text("# mine")
    press(explorer, "Save")
    again = runpy.run_path("explorer-2.py")["explorer"]
    assert again.view.neuron.name == name and not Path("ran").exists()
    assert again.view.values == pytest.approx(explorer.view.values, rel=1e-14, abs=0)
    assert np.mean(imread("explorer-2.png") != imread("explorer-2.redrawn.png")) < 1e-4
    with pytest.raises(eb.EvolbrianError, match="something other than a view"):
        explorer.save("explorer-1.pdf")
    assert Path("explorer-1.py").read_text() == "# mine"


def test_the_command_saves_a_view(tmp_path):
    options = "explore adex --parameter a --range 0 20 --set I=700 --duration 50 --out"
    CliRunner().invoke(
        commands, [*options.split(), str(tmp_path / "view.svg")], catch_exceptions=False
    )
    script = (tmp_path / "view.py").read_text()
    assert "'I': '700.0*pA'" in script and "'a': ('0.0*nS', '20.0*nS')" in script
    assert "Frequency diagram" in (tmp_path / "view.svg").read_text()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:traitlets")
def test_a_notebook_gets_a_live_canvas():
    if not find_spec("ipympl"):  # importing it here would switch the backend
        pytest.skip("needs the notebook extra")

    async def cell():
        explorer = eb.explore("eigen-lif", show="notebook")
        async with asyncio.timeout(60):
            while explorer.is_busy:  # only the canvas's own timer polls
                await asyncio.sleep(0.05)
        return explorer

    explorer = asyncio.run(cell())
    assert isinstance(explorer.figure.canvas, sys.modules["ipympl.backend_nbagg"].Canvas)
    assert explorer.overview is not None and matplotlib.get_backend() == "agg"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "J"}, "Unknown parameter 'J'"),
        ({"ranges": {"v": (0, 1)}}, "Unknown slider 'v'"),
        ({"ranges": {"I": (1, 0)}}, "lower value to a higher"),
        ({"duration": 1000 * second}, "1,000,000 steps"),
        ({"diagram": "frequncy"}, "Did you mean 'frequency'"),
        ({"x": "z"}, "Unknown variable 'z'"),
        ({"show": "window"}, "cannot open a window"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(eb.EvolbrianError, match=message):
        eb.explore("izhikevich", **{"show": False} | options)
