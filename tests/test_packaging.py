"""The main command works from an installed copy, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_classifies(source, tmp_path):
    subprocess.check_call([sys.executable, "-m", "venv", tmp_path / "venv"])
    pip = [tmp_path / "venv/bin/python", "-m", "pip", "-q"]
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.check_call([*pip, "wheel", "--no-deps", "-w", tmp_path, requirement])
        (requirement,) = tmp_path.glob("*.whl")
        assert requirement.stat().st_size < 25e6
    subprocess.check_call([*pip, "install", "--constraint", ROOT / "constraints.txt", requirement])
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    assert (packages / "evolbrian" / "analysis").exists()
    assert not (packages / "analysis").exists()

    arguments = "classify fashion-dense --data fashion-mnist --duration 200 --trials 1000 --json"
    printed = subprocess.check_output(
        [tmp_path / "venv/bin/evolbrian", *arguments.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": "", "EVOLBRIAN_CACHE": str(tmp_path / "cache")},
    )
    result = json.loads(printed)
    assert result["settings"]["backend"] == "cpp"
    assert result["accuracy"] == pytest.approx(result["ann_accuracy"], abs=2)
