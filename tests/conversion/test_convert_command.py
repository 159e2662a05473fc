import json

import numpy as np
import pytest
from click.testing import CliRunner

from evolbrian import load_network
from evolbrian.cli.main import commands

MATRIX = np.array([[40.0, -10, 0], [0, 10, 20]])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("weights.npz", MATRIX)
    np.savez("data.npz", x=np.eye(3), y=[0, 1, 1])
    return lambda line: CliRunner().invoke(commands, line.split(), catch_exceptions=False)


def test_convert_saves_the_network_with_mean_and_std_folded_in(run):
    result = run("convert weights.npz saved.npz --architecture 3-2o --mean 0.5 --std 0.25")
    assert "Dense(2x3)" in result.stdout
    np.testing.assert_allclose(
        load_network("saved.npz").forward(np.eye(3)), (np.eye(3) - 0.5) * 4 @ MATRIX.T
    )


def test_convert_with_data_normalises_once_and_reports(run, tmp_path):
    line = "convert weights.npz --out saved.npz --layout torch --data data.npz --normalise max"
    answer = json.loads(run(f"{line} --plot report.png --json").stdout)
    assert answer["report"]["dense1"]["correlation"] > 0.99
    assert (tmp_path / "report.png").read_bytes().startswith(b"\x89PNG")
    assert load_network("saved.npz").forward(np.eye(3)).max() == pytest.approx(1)
    answer = json.loads(run("classify saved.npz --data data.npz --backend numpy --json").stdout)
    assert (answer["accuracy"], answer["settings"]["normalise"]) == (100, "max")


def test_classify_states_what_it_folded_and_how_it_normalised(run):
    line = (
        "classify weights.npz --layout torch --data data.npz --mean 0,0,1 --std 2 --backend numpy"
    )
    settings = json.loads(run(f"{line} --json").stdout)["settings"]
    assert (settings["mean"], settings["std"], settings["normalise"]) == ([0, 0, 1], [2], "channel")


@pytest.mark.parametrize(
    "extra", ["weights.npz", "out.onnx", "--plot a.png", "--mean x", "--neuron if"]
)
def test_a_wrong_command_line_changes_nothing(run, tmp_path, extra):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert run(f"convert weights.npz --layout torch {extra}").exit_code == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
