import errno
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import evolbrian as eb
from evolbrian.cli.main import main

CLASSIFY = [
    "classify",
    "fashion-dense",
    "--data",
    "fashion-mnist",
    "--trials",
    "8",
    "--backend",
    "numpy",
]


@pytest.fixture
def command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["evolbrian", *map(str, arguments)])
        try:
            main()
        except SystemExit as stopped:
            return stopped.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    return run


def test_json_is_the_only_output_and_matches_python(tmp_path):
    options = [
        "--neuron",
        "adap-evol",
        "--rule",
        "released",
        "--rate",
        "400",
        "--duration",
        "40",
        "--seed",
        "3",
    ]
    printed = json.loads(
        subprocess.check_output(
            [sys.executable, "-m", "evolbrian", *CLASSIFY, *options, "--json", "--out", "r.npz"],
            cwd=tmp_path,
        )
    )
    expected = eb.classify(
        "fashion-dense", "fashion-mnist", eb.AdapEvol(rule="released"), rate="400*Hz",
        duration="40*ms", seed=3, trials=8, backend="numpy",
    )  # fmt: skip
    assert printed["output_counts"] == expected.output_counts.tolist()
    assert (printed["accuracy"], printed["ann_accuracy"]) == (
        expected.accuracy,
        expected.ann_accuracy,
    )
    assert printed["matching_time_ms"] == pytest.approx(1e3 * float(expected.matching_time))
    assert printed["seconds"].keys() == {"build", "run"}
    assert eb.load_result(tmp_path / "r.npz").data.equals(expected.data)


def test_own_files_and_the_table(command, tmp_path):
    (tmp_path / "mine.toml").write_text(
        'equations = "dv/dt = gain*I/ms : 1"\nthreshold = "v >= 1"\nreset = "v = 0"\n'
        "[parameters]\ngain = 0.5\nI = 0\n"
    )
    eb.Network(2, [eb.Dense(np.eye(2))]).save(tmp_path / "net.npz")
    np.savez(tmp_path / "data.npz", x=[[1.0, 0], [0, 1]], y=[0, 0])
    status, out, _ = command(
        "classify", tmp_path / "net.npz", "--data", tmp_path / "data.npz",
        "--neuron", tmp_path / "mine.toml", "--rate", 1000, "--duration", 10,
    )  # fmt: skip
    rows = {" ".join(line.split()) for line in out.splitlines()}
    assert status == 0
    assert {
        "Neurons mine",
        "Accuracy 50.00%",
        "Matching time 2 ms",
        "Spikes a trial input 10, dense1 5",
    } <= rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["classify", "fashion-dens", "--data", "fashion-mnist"], "Did you mean 'fashion-dense'"),
        (["classify", "fashion-dense"], "--data"),
        (["classify", __file__, "--data", "fashion-mnist"], "test_commands.py"),
        ([*CLASSIFY, "--neuron", "evil"], "Did you mean 'evol'"),
        ([*CLASSIFY, "--neuron", "absent.toml"], "absent.toml"),
        ([*CLASSIFY, "--rate", "5000"], "highest rate is 1000 Hz"),
        ([*CLASSIFY, "--rate", "nan"], "rate must be finite"),
        ([*CLASSIFY, "--duration", "0"], "duration must be one positive value"),
        ([*CLASSIFY, "--trials", "0"], "trials must be"),
    ],
)
def test_a_mistake_exits_2_with_one_message(command, arguments, message):
    status, out, err = command(*arguments, "--json")
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("Error:") == 1


def test_doctor_tries_each_backend(command, monkeypatch):
    monkeypatch.setattr("evolbrian.engine.cuda.find_gpu", lambda: "none here")
    report = json.loads(command("doctor", "--json")[1])
    assert (report["backend numpy"], report["backend cpp"]) == ("works", "works")
    assert "a GPU (none here)" in report["backend cuda"]


def test_help_does_not_import_the_heavy_libraries():
    code = "import sys, evolbrian.cli.main; print({'brian2', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_output_to_a_full_disk_is_one_error(command, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("evolbrian.cli.classify.print_table", fail)
    status, _, err = command(*CLASSIFY, "--duration", 1)
    assert (status, err.count("Error:")) == (2, 1)
    assert "No space left" in err
