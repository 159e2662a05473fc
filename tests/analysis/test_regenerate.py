"""Names, files, skipping and resuming, through Python and the command."""

import json
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from brian2 import ms
from evolbrian.analysis import regenerate
from evolbrian.analysis import study as study_module
from evolbrian.analysis.catalogue import CATALOGUE, find_figure
from evolbrian.analysis.measurements import spread
from evolbrian.analysis.regenerate import Result
from evolbrian.analysis.study import Study
from hypothesis import given
from hypothesis import strategies as st
from support import small_task

import evolbrian as eb


def command(folder, *arguments):
    line = [sys.executable, "-m", "evolbrian", "figures", *map(str, arguments)]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@given(st.sampled_from(list(CATALOGUE)), st.booleans())
def test_a_figure_is_found_however_it_is_typed(name, by_number):
    typed = (by_number and CATALOGUE[name].number) or name
    assert find_figure(typed.upper().replace("-", "_")) == name


def test_a_wrong_name_stops_the_call_before_any_work(tmp_path):
    with pytest.raises(eb.EvolbrianError, match="Did you mean 'homeostasis'"):
        eb.figures(["epsilon", "homeostatis"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_command_and_python_write_the_same_bytes(tmp_path):
    done = command(tmp_path, "evol-3", "--json")
    assert json.loads(done.stdout)["figures"] == ["firing-probability"]
    with matplotlib.rc_context({"font.size": 30}):
        result = eb.figures("firing-probability", tmp_path / "again")["firing-probability"]
        assert matplotlib.rcParams["font.size"] == 30
    written = contents(tmp_path / "figures")
    assert {name.split(".")[-1] for name in written} == {"png", "pdf", "csv", "json", "md"}
    assert written == contents(tmp_path / "again")
    loaded = Result.load(tmp_path / "figures", "evol-3").numbers
    pd.testing.assert_frame_equal(loaded["curves"], result.numbers["curves"], rtol=1e-5)


def test_a_figure_without_its_data_is_skipped_unless_named(tmp_path, monkeypatch):
    done = command(tmp_path, "tuning", "epsilon")
    assert done.returncode == 2
    assert "Cannot make tuning. It needs the train split of fashion-mnist" in done.stderr
    assert (tmp_path / "figures" / "epsilon.png").exists()

    few = {name: CATALOGUE[name] for name in ("dv", "epsilon")}
    monkeypatch.setattr(regenerate, "CATALOGUE", few)
    results = eb.figures(full=True, data=tmp_path)
    assert list(results) == ["epsilon"]
    assert str(tmp_path / "mnist") in results.skipped["dv"]


def test_runs_are_made_once_and_resumed_only_when_they_are_the_same(tmp_path, monkeypatch):
    calls = []

    def counted(*arguments, **options):
        calls.append(options)
        return eb.classify(*arguments, **options)

    monkeypatch.setattr(study_module, "classify", counted)
    (network, pair), (other_network, other_pair) = small_task(), small_task(seed=1)
    usual = {"network": network, "data": eb.Dataset(*pair), "neuron": eb.IF(), "seed": 1}
    usual["duration"] = 10 * ms
    first, second = (Study(resume=tmp_path, backend="numpy", workers=n) for n in (1, 2))
    made = first.classify(**usual)
    assert first.classify(**usual) is made
    assert np.array_equal(second.classify(**usual).output_counts, made.output_counts)
    assert len(calls) == 1
    changes = {"network": other_network, "data": eb.Dataset(*other_pair), "neuron": eb.IF(E=2)}
    for name, value in (changes | {"seed": 2, "duration": 11 * ms}).items():
        first.classify(**usual | {name: value})
    assert len(calls) == 6


def test_a_time_that_some_seeds_never_reach_has_no_mean():
    assert spread(pd.Series([1.0, 2, 3])) == "2.0 ± 1.0"
    assert spread(pd.Series([40, np.nan, 50])) == "in 2 of 3 seeds"
    assert spread(pd.Series([np.nan])) == "never"


@pytest.mark.slow
def test_the_default_run_makes_all_that_needs_no_download(tmp_path):
    done = command(tmp_path, "--trials", 20)
    assert done.returncode == 0, done.stderr
    made = {path.stem for path in (tmp_path / "figures").glob("*.pdf")}
    assert CATALOGUE.keys() - made == {"bsnn-images", "bsnn-series", "tuning"}
    assert "the first 20 test images" in done.stdout
    scores = Result.load(tmp_path / "figures", "matching-times").numbers["scores"]
    assert len(scores) == 30
    assert (scores.fa_percent >= scores.ann_percent - 20).all()
    xor = Result.load(tmp_path / "figures", "delayed-xor").numbers["scores"].set_index("model")
    assert xor.accuracy_percent["BSNN"] >= 99.5
