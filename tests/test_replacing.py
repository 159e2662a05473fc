"""No writer replaces anything but its own earlier output."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from brian2 import ms
from click import UsageError
from click.testing import CliRunner
from matplotlib.figure import Figure

import evolbrian as eb
from evolbrian.cli.main import commands
from evolbrian.errors import SettingError
from evolbrian.results.style import save_figure

NETWORK = eb.Network(2, [eb.Dense(np.eye(2))])
DATA = np.eye(2), [0, 1]
RUN = {"backend": "numpy", "progress": False}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NETWORK.save("source.npz")
    np.savez("data.npz", x=DATA[0], y=DATA[1])


def command(line):
    CliRunner().invoke(commands, line.split(), catch_exceptions=False, standalone_mode=False)


def draw(path):
    save_figure(Figure((1, 1)), path)


WRITERS = {
    "run.npz": lambda path: eb.simulate(eb.IF(), 2 * ms, out=path, **RUN),
    "classes.npz": lambda path: eb.classify(NETWORK, DATA, duration=2 * ms, out=path, **RUN),
    "saved.npz": lambda path: eb.save_result(eb.simulate(eb.IF(), 2 * ms, **RUN), path),
    "run.nc": lambda path: eb.simulate(eb.IF(), 2 * ms, dt=ms, **RUN).to_netcdf(path),
    "network.npz": NETWORK.save,
    "graph.nir": lambda path: eb.to_nir(NETWORK, path),
    "converted.npz": lambda path: command(f"convert source.npz {path}"),
    "converted.nir": lambda path: command(f"convert source.npz {path}"),
    "report.png": lambda path: command(
        f"classify source.npz --data data.npz --duration 2 --backend numpy --plot {path}"
    ),
    **{f"figure.{kind}": draw for kind in ("png", "pdf", "svg", "eps", "jpg", "tiff")},
}
SLOW_WRITERS = {
    "trained.npz": lambda path: eb.train("2-2", DATA, out=path),
    "ann.npz": lambda path: eb.train_ann("2-2", DATA, out=path),
    "bsnn.npz": lambda path: eb.train_bsnn("xor", out=path),
    "diagram.png": lambda path: command(f"bifurcate adex --parameter I --range 0 1 --out {path}"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_earlier_output_or_an_empty_file_is_replaced(name, tmp_path):
    (path := tmp_path / name).touch()
    for _ in range(2):
        before = path.stat().st_ino
        WRITERS[name](name)
        assert path.stat().st_size and path.stat().st_ino != before


@pytest.mark.parametrize("name", WRITERS | SLOW_WRITERS)
def test_any_other_file_stays(name, tmp_path):
    Figure((1, 1)).savefig("own.png")
    (WRITERS["saved.npz"] if name == "network.npz" else draw)("other.pdf")
    ours = [] if name.startswith(("figure", "report", "diagram")) else ["other.pdf"]
    files = [(tmp_path / file).read_bytes() for file in ["data.npz", "own.png", *ours]]
    for content in [b"0,1,0\n", b"PK\x03\x04 cut short", *files]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises((SettingError, UsageError), match=f"{name} holds something other than"):
            (WRITERS | SLOW_WRITERS)[name](name)
        assert (tmp_path / name).read_bytes() == content


def test_a_network_of_format_1_is_an_earlier_output(tmp_path):
    shutil.copy(Path(__file__).parent / "data" / "format-1" / "network.npz", tmp_path)
    NETWORK.save("network.npz")
    assert eb.load_network("network.npz").input_shape == (2,)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_stays_under_any_name(link):
    link("source.npz", "alias.npz")
    with pytest.raises(SettingError, match="is an input"):
        eb.train("source.npz", DATA, out="alias.npz")
    with pytest.raises(UsageError, match="is an input"):
        command("convert source.npz alias.npz")


def test_a_drawing_that_was_made_from_a_figure_stays(tmp_path):
    draw(path := tmp_path / "figure.svg")
    path.write_text(path.read_text().replace("<svg ", '<svg inkscape:version="1.3" '))
    with pytest.raises(SettingError, match="something other"):
        draw(path)


def test_a_folder_with_the_name_of_the_checkpoint_stays(tmp_path):
    (notes := tmp_path / "run.npz.shards" / "notes.txt").parent.mkdir()
    notes.write_text("mine")
    with pytest.raises(SettingError, match=r"notes\.txt"):
        WRITERS["run.npz"]("run.npz")
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("suffix", ["csv", "json", "md", "png", "pdf"])
def test_figures_leave_the_users_files(suffix, tmp_path):
    (own := tmp_path / f"epsilon.{suffix}").write_text("[1]")
    with pytest.raises(SettingError, match=own.name):
        eb.figures("epsilon", tmp_path, progress=False)
    assert own.read_text() == "[1]"
