"""The page in Chromium. One server, one browser and one tab serve all tests, at both sizes."""

import json
import os
import re
import runpy
import secrets
import shutil
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing

import nbformat
import numpy as np
import pytest
from browsing import BAUTIN, OFFLINE, Tunnel, Visitor
from matplotlib.image import imread
from scipy.integrate import solve_ivp
from scipy.spatial import KDTree
from support import wait_for

import evolbrian as eb
from evolbrian.explorer.page.server import Server
from evolbrian.neurons.catalogue import MODEL_FOLDER

slow = pytest.mark.slow
BURSTER = '''name = "Hindmarsh-Rose"
equations = """
dx/dt = (y - x**3 + 3*x**2 - z + I)/ms : 1
dy/dt = (1 - 5*x**2 - y)/ms : 1
dz/dt = r*(4*(x + 1.6) - z)/ms : 1
"""
[parameters]
I = 2
r = 0.006
[initial]
x = -1
y = -4
z = 1.8
'''
MARKUP = '<img src=x onerror="document.title = 1"> $$x$$'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (file := tmp_path_factory.mktemp("models") / "bautin.toml").write_text(BAUTIN)
    choices = {"ranges": {"mu": (-2, 1), "omega": (1, 3)}, "duration": "30 ms", "caption": MARKUP}
    with closing(eb.explore(file, **choices, show=False)) as explorer:
        yield Server(explorer)


@pytest.fixture(scope="module")
def visitor(browser, server):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    yield Visitor(page, server.url)
    assert all(url.startswith((server.url, "blob:", "data:")) for url in requests)


@pytest.fixture(
    params=[(1280, 720), pytest.param((900, 700), marks=slow)], ids=["1280x720", "900x700"]
)
def size(request):
    return dict(zip(("width", "height"), request.param, strict=True))


@pytest.fixture
def visit(visitor, size):
    """Opens a model as it is at first."""

    def opened(model="bautin.toml"):
        visitor.pick("Model", model)
        visitor.press("Reset")
        return visitor

    visitor.page.set_viewport_size(size)
    yield opened
    assert not visitor.faults


def value(user, name):
    return float(user.field(name).input_value().split()[0])


def radius(user):
    return np.hypot(user.data("course.0", "x")[1], user.data("course.1", "y")[1])


def test_values_are_typed_dragged_and_set_from_the_keyboard(visit, server):
    user = visit()
    mouse, page = user.page.mouse, user.page
    assert radius(user)[-1] < 1e-6 and MARKUP in user.text("caption")
    user.type("mu", "0.44")
    assert radius(user)[-1] == pytest.approx(np.sqrt(1 + 1.2), rel=1e-3)
    assert server.explorer.view.value("mu") == 0.44

    slider = page.locator("[data-slider=mu]")
    track, handle = slider.locator(".noUi-base").bounding_box(), slider.get_by_role("slider")
    handle.hover()
    with user.acting():
        mouse.down()
        mouse.move(track["x"] + track["width"] / 6, track["y"], steps=8)
        mouse.up()
    wait_for(lambda: value(user, "mu") == pytest.approx(-1.5, abs=0.03))
    dragged = value(user, "mu")
    with user.acting():
        handle.press("ArrowRight")
    wait_for(lambda: value(user, "mu") == pytest.approx(dragged + 0.01))
    user.press("Undo")
    with user.acting():
        handle.press("Control+z")  # the whole drag
    assert value(user, "mu") == 0.44

    user.type("run.duration", "0.05 s")
    assert user.limits("course.0")[0] == pytest.approx([0, 50])
    user.type("mu", "3 mV")
    assert "must have no unit" in user.text("message") and value(user, "mu") == 0.44
    server.explorer.set(mu=-2)  # as a notebook's next cell would
    wait_for(lambda: value(user, "mu") == -2)
    assert page.title() == "evolbrian explorer" and not page.locator("img").count()


def test_the_diagram_leads_to_points_and_branches(visit):
    user = visit()
    user.wait()
    assert [point.split("\n") for point in user.points()] == [
        ["fold of cycles", "mu = -1"],
        ["subcritical Hopf", "mu = 0"],
    ]
    user.click("diagram.0", -0.75, np.sqrt(0.5))
    assert radius(user)[:10] == pytest.approx(np.sqrt(1 - np.sqrt(1 + value(user, "mu"))), rel=2e-3)
    user.wait()
    assert user.field("Stability of").input_value() == "unstable cycle of 3.1416 ms"
    assert re.search(r"Multipliers besides 1: 2\d\.\d", user.text("stability"))  # exp(pi)
    user.press("subcritical Hopf")
    user.wait()
    assert value(user, "mu") == 0 and "\u00b1 2i" in user.text("stability")


@slow
def test_nothing_is_cut_off_or_cramped(visit, size):
    user = visit("morris-lecar")
    page = user.page
    assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [
        *size.values()
    ]
    for plot in ("phase.0", "diagram.0", "stability.0"):
        user.wait(plot[:-2])
        user.pixel(plot, 0, 0)  # brings it to the front
        (left, right), (bottom, top) = user.limits(plot)
        corners = np.array([user.pixel(plot, left, top), user.pixel(plot, right, bottom)])
        assert (corners[0] > 0).all() and (corners[1] < [*size.values()]).all()
        assert (np.diff(corners, axis=0) > [260, 160]).all()
    page.locator("#course .enlarge").click()
    wait_for(lambda: page.locator("[data-plot='course.0']").bounding_box()["height"] > 230)
    page.locator("#course .enlarge").click()


@slow
def test_plots_zoom_pan_and_show_values(visit):
    user = visit()
    user.wait()
    user.zoom("diagram.0", 0, 0)
    user.wait()
    (low, high), _ = user.limits("diagram.0")
    computed = user.data("diagram.0", "unstable")[0]
    assert -1.5 < low < 0 < high < 0.8 and np.nanmax(computed) == pytest.approx(high)

    target = user.pixel("diagram.0", -high, 0)
    with user.acting():
        user.page.mouse.down()
        user.page.mouse.move(*target, steps=4)
        user.page.mouse.up()
    user.wait()
    assert np.nanmax(user.data("diagram.0", "unstable")[0]) == pytest.approx(2 * high, rel=0.1)
    user.page.mouse.move(*user.pixel("diagram.0", 0, 0))
    user.page.locator(".bk-tooltip-content").filter(has_text="subcritical Hopf").wait_for()
    with user.acting():
        user.page.locator("#diagram .bk-tool-icon-reset").click()
    user.wait()
    assert user.limits("diagram.0")[0] == pytest.approx([-2, 1])

    user.zoom("course.0", 10, 0)
    assert np.ptp(user.limits("course.0")[0]) < 20


@slow
def test_the_run_has_controls_that_reset_undoes(visit):
    user = visit("fitzhugh-nagumo")
    user.type("range of I", "-1 to 0")
    assert value(user, "I") == 0
    user.pick("Stimulus", "step")
    user.type("stimulus.amplitude", "0.5")
    user.type("v", "-1.1")
    time, v = user.data("course.0", "v")
    assert v[0] == -1.1 and 50 < time[v > 1].min() < time[v > 1].max() < 170
    user.pick("x", "w")
    assert user.data("course.0", "w")[1][0] == pytest.approx(-0.6243)
    with user.acting():
        user.reveal(held := user.page.locator(".frozen .choices__inner"))
        held.click()
        user.page.locator(".choices__item--choice", has_text="w").click()
    assert user.data("course.0", "v")[1][-1] > 1 and len(user.data("phase.0", "dv/dt")[0])

    user.pick("Model", "bautin.toml")
    user.pick("Model", "fitzhugh-nagumo")
    assert value(user, "stimulus.amplitude") == 0.5 and value(user, "I") == 0
    user.press("Reset")
    assert user.field("Stimulus").input_value() == "none"
    assert user.field("range of I").input_value() == "0 to 2" and value(user, "I") == 0.5
    assert user.data("course.0", "v")[1][0] == -1.1994 and len(user.data("course.1", "w")[0])


@slow
def test_a_run_goes_on_from_its_last_state(visit):
    user = visit()
    user.type("mu", "0.5")
    last = radius(user)[-1]
    user.press("Go on")
    assert radius(user)[0] == pytest.approx(last)
    user.press("Reset")
    with user.acting():
        user.page.get_by_text("Carry the state").click()
    for mu in ("0.9", "-0.5"):
        user.type("mu", mu)
    assert radius(user)[-1] == pytest.approx(np.sqrt(1 + 0.5**0.5), rel=1e-3)


@slow
def test_frequency_and_two_parameters(visit):
    user = visit()
    user.pick("Diagram", "frequency")
    user.wait("diagram")
    rates = user.data("diagram.0", "stable cycles")[1]
    assert len(rates) and rates == pytest.approx(1e3 / np.pi)
    user.pick("Diagram", "two parameters")
    user.wait("diagram")
    mu, omega = user.data("diagram.0", "Hopf")
    assert np.nanmax(np.abs(mu)) < 1e-6 and np.nanmax(omega) == pytest.approx(3)
    user.click("diagram.0", 0.5, 2.5)
    assert [value(user, "mu"), value(user, "omega")] == pytest.approx([0.5, 2.5], abs=0.03)


@slow
def test_an_old_result_is_marked_while_the_new_one_is_computed(visit, size):
    user = visit()
    user.wait()
    user.page.evaluate("""() => {
        window.seen = []
        const card = document.getElementById("diagram")
        new MutationObserver(() => seen.push(card.dataset.state)).observe(card, {attributes: true})
    }""")
    user.type("omega", str(size["width"] / 500))
    user.wait()
    states = user.page.evaluate("seen")
    assert states[0] == "stale" and "ready" not in states[: states.index("partial")]
    user.pick("Diagram", "frequency")
    user.wait()
    assert user.data("diagram.0", "stable cycles")[1] == pytest.approx(size["width"] / np.pi)


@slow
def test_equations_are_edited_and_files_followed(visit, server, tmp_path):
    user = visit()
    user.type("Equations", BAUTIN.replace("omega*x", "omgea*x"))
    note, code = user.page.locator(".mistake"), user.field("Equations").bounding_box()
    assert "Did you mean 'omega'" in note.locator(".bk-clearfix").text_content()
    assert (note.bounding_box()["y"] - code["y"] - 10) // 19 == 4  # lines above it
    assert radius(user)[-1] < 1e-6
    user.type("Equations", BAUTIN.replace("mu + 2", "1.75 + mu + 2"))
    assert radius(user)[-1] == pytest.approx(np.sqrt(2.5), rel=1e-3) and not note.is_visible()

    (file := tmp_path / f"{secrets.token_hex(3)}.ode").write_text("par a=0.5\nx'=a-x\ninit x=2\n")
    with user.acting():
        user.page.locator("input[type=file]").set_input_files(file)
    assert user.data("course.0", "x")[1][[0, -1]] == pytest.approx([2, 0.5], abs=1e-3)
    user.type("File", str(file))
    with user.acting():
        file.write_text("par a=0.5\nx'=3*a-x\ninit x=2\n")
    assert user.data("course.0", "x")[1][-1] == pytest.approx(1.5, abs=1e-3)
    with user.acting():
        file.write_text("par a=0.5\n\nx'=3*a-)x\n")
    assert "Line 3" in note.locator(".bk-clearfix").text_content()
    assert user.data("course.0", "x")[1][-1] == pytest.approx(1.5, abs=1e-3)


@slow
def test_a_burster_shows_its_orbit_and_its_fast_subsystem(visit, server, tmp_path):
    user = visit()
    if "burster.toml" not in server.explorer.models:
        (tmp_path / "burster.toml").write_text(BURSTER)
        user.type("File", str(tmp_path / "burster.toml"))
    user = visit("burster.toml")
    user.type("run.duration", "2000")

    def rates(t, state):
        x, y, z = state
        return y - x**3 + 3 * x**2 - z + 2, 1 - 5 * x**2 - y, 0.006 * (4 * (x + 1.6) - z)

    times = np.arange(0, 400, 0.01)
    orbit = solve_ivp(rates, (0, 400), [-1, -4, 1.8], "DOP853", times, rtol=1e-8).y[:2].T
    sides = np.ptp(user.limits("phase.0"), axis=1)
    path = np.transpose(user.data("phase.0", "run"))
    middles = (path[1:] + path[:-1]) / 2
    assert KDTree(orbit / sides).query(middles[np.isfinite(middles[:, 0])] / sides)[0].max() < 0.01
    assert np.ravel(user.data("phase.0", "start")) == pytest.approx([-1, -4])

    user.pick("Diagram", "fast-slow")
    user.wait("diagram")
    # The fast subsystem rests where z = 3 - x**3 - 2 x**2, which folds at x = -4/3.
    assert f"fold\nz = {3 - 32 / 27:.7g}" in user.points()
    assert np.nanmax(user.data("diagram.0", "run")[1]) > 1.5
    assert np.nanmax(user.data("diagram.0", "stable cycles")[1]) > 1.5


@slow
def test_hodgkin_huxley(visit):
    user = visit("hodgkin-huxley")
    user.type("I", "8 uA/cm^2")
    assert user.data("course.0", "v")[1].max() > 0
    user.click("phase.0", *np.ravel(user.data("phase.0", "stable focus")) + np.array([0.5, 0]))
    assert np.ptp(user.data("course.0", "v")[1]) < 1e-3 and "0 spikes" in user.text("course")

    user.type("I", "120")
    user.wait("course")
    assert "settles to a small oscillation at 156 Hz" in user.text("course")

    user.type("g_Na", "297")
    user.pick("Diagram", "frequency")
    user.wait("diagram")
    currents, rates = user.data("diagram.0", "simulated")
    assert np.isin(np.linspace(10, 200, 39).round(), currents[rates > 50].round()).all()


@slow
def test_rates_are_those_that_the_run_settles_to(visit):
    user = visit("izhikevich")
    for name, text in {"c": "-50", "d": "2", "I": "4.5"}.items():
        user.type(name, text)
    user.wait("course")
    (rate,) = re.findall(r"settles to bursting at ([\d.]+) Hz", user.text("course"))
    assert float(rate) == pytest.approx(33, rel=0.03)

    user = visit("adap-evol")
    user.type("gamma", "0.88")
    user.wait("course", "diagram")
    assert "firing at 468 Hz" in user.text("course")
    for label in ("simulated", "predicted"):
        gamma, rates = user.data("diagram.1", label)
        assert len(rates) > 10 and rates == pytest.approx(1e3 * gamma / (1 + gamma), rel=0.02)


@slow
def test_the_papers_predictions_and_axes_that_fit(visit):
    user = visit("evol")
    assert user.data("course.1", "predicted set point")[1] == pytest.approx(2.5)
    user.pick("along", "gamma")
    user.wait("diagram")
    gains = user.data("diagram.0", "simulated")[1]
    assert gains == pytest.approx(2.5, rel=0.01)
    assert np.ptp(gains) < 0.05 * np.ptp(user.limits("diagram.0")[1])

    user = visit("bsnn-cluster")
    user.wait("diagram")
    assert user.points() == ["branch point\nlambda_1 = 0.5"]
    assert np.interp(0.5, *user.data("diagram.1", "criterion")) == pytest.approx(1)
    user.type("cubic", "0")
    assert user.limits("course.0")[1, 1] > 30 and user.limits("phase.0")[0, 1] > 30
    user.type("lambda_1", "0.1")
    assert user.limits("course.0")[1, 1] < 0.5 and user.limits("phase.0")[0, 1] < 2


@slow
def test_downloads_and_a_script_that_draws_the_same_figure(visit, tmp_path, monkeypatch):
    user = visit("eigen-lif")
    user.type("gamma", "-0.9")
    assert tomllib.loads(user.download("Model file").read_text())["parameters"]["gamma"] == -0.9
    table = zipfile.ZipFile(user.download("Numbers")).read("time-course.csv")
    time, u = np.loadtxt(table.decode().splitlines(), delimiter=",", skiprows=1).T
    assert u == pytest.approx(0.8 / 0.9 * -np.expm1(-0.09 * time), abs=1e-3)
    figure = shutil.copy(user.download("PNG"), tmp_path / "view.png")
    monkeypatch.setattr(sys, "argv", ["script"])
    runpy.run_path(str(shutil.copy(user.download("Script"), tmp_path / "view.py")))
    assert np.mean(imread(figure) != imread(tmp_path / "view.redrawn.png")) < 1e-4


@slow
def test_a_second_tab_has_its_own_view_and_outlasts_a_lost_connection(visit, browser, server, size):
    first = visit()
    first.type("mu", "0.25")
    with closing(Tunnel(server.port)) as tunnel, closing(browser.new_page(viewport=size)) as page:
        second = Visitor(page, server.url.replace(str(server.port), str(tunnel.port), 1))
        assert value(second, "mu") == -0.5
        second.type("mu", "0.75")
        tunnel.cut()
        page.get_by_text("The connection is lost").wait_for()
        page.wait_for_timeout(2000)
        with page.expect_navigation():
            tunnel.is_cut = False
        second.wait("course", fully=False)
        assert value(second, "mu") == 0.75
        second.press("Undo")
        assert value(second, "mu") == -0.5
    assert value(first, "mu") == 0.25 == server.explorer.view.value("mu")

    first.page.reload()
    first.wait("course", fully=False)
    first.type("mu", "0.3")
    wait_for(lambda: server.explorer.view.value("mu") == 0.3)


@slow
def test_the_page_works_in_jupyterlab(browser, tmp_path):
    pytest.importorskip("jupyterlab")
    path = str(MODEL_FOLDER / "fitzhugh-nagumo.toml")
    sources = [
        f"import evolbrian as eb\nexplorer = eb.explore({path!r}, diagram='eigenvalues')",
        "print('I is', explorer.view.neuron.parameters['I'])",
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), tmp_path / "a.ipynb")
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    folders = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    lab = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(folders, str(tmp_path / "jupyter")),
    )
    try:
        with closing(browser.new_page(viewport={"width": 1280, "height": 1000})) as page:
            page.set_default_timeout(120_000)
            wait_for(lambda: list(tmp_path.glob("jupyter/jpserver-*-open.html")), 120)
            address = json.loads(next(tmp_path.glob("jupyter/jpserver-*.json")).read_text())
            page.goto(f"{address['url']}lab/tree/a.ipynb?token={address['token']}")
            page.get_by_text("| Idle").wait_for()
            page.locator(".jp-Cell .cm-content").first.press("Shift+Enter")
            frame = page.locator(".jp-OutputArea iframe").element_handle().content_frame()
            user = Visitor(frame)
            assert user.data("course.0", "v")[1].max() < -1
            user.type("I", "0.5")
            assert user.data("course.0", "v")[1].max() > 1
            page.locator(".jp-Cell .cm-content").nth(1).press("Shift+Enter")
            page.get_by_text("I is 0.5").wait_for()
            page.screenshot(path=tmp_path / "lab.png")
    finally:
        lab.terminate()
        lab.wait()
