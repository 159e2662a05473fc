"""figures/full and the page that reports it are complete, and agree with the code."""

from pathlib import Path

import pytest
from evolbrian.analysis import tuning
from evolbrian.analysis.catalogue import CATALOGUE
from evolbrian.analysis.conditions import TUNED, Task
from evolbrian.analysis.measurements import Measurements
from evolbrian.analysis.page import filled
from evolbrian.analysis.study import Study
from figure_oracle import time_to

ROOT = Path(__file__).parents[2]
FULL = ROOT / "figures" / "full"


def test_the_page_has_the_committed_numbers_and_every_figure():
    page = (ROOT / "docs" / "reproduction.md").read_text("utf-8")
    assert filled(page, FULL) == page
    for name in CATALOGUE:
        assert f"../figures/full/{name}.png" in page
        assert Measurements.load(FULL, name).settings["full"]
        assert (FULL / f"{name}.png").exists() and (FULL / f"{name}.pdf").exists()


def test_the_tuned_values_are_those_that_training_images_chose():
    scans = Measurements.load(FULL, "tuning")["scores"].groupby(["network", "parameter"])
    chosen = {key: tuning.choose(rows) for key, rows in scans}
    assert chosen == {(name, key): value for name in TUNED for key, value in TUNED[name].items()}


def test_table_one_is_complete():
    numbers = Measurements.load(FULL, "matching-times")
    seeds = numbers["scores"].groupby(["network", "model", "rate_hz"]).seed.nunique()
    assert list(seeds) == [len(numbers.settings["seeds"])] * 30
    assert {numbers.settings[name]["trials"] for name in seeds.index.levels[0]} == {10_000}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["dense", "conv"])
def test_table_one_comes_from_the_bundled_networks(architecture):
    task = Task(Study(full=True, progress=False), "fashion", architecture)
    accuracy = task.run(task.neurons(500)["Evol"], 500).accuracy_over_time.values
    scores = Measurements.load(FULL, "matching-times")["scores"]
    row = scores.set_index(["network", "model", "rate_hz", "seed"]).loc[task.name, "Evol", 500, 1]
    assert row.fa_percent == pytest.approx(accuracy[-1], abs=0.03)
    assert row.mt_ms == pytest.approx(time_to(accuracy, 0.99 * accuracy[-1]), abs=1)
