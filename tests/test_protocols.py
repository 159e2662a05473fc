import subprocess
import sys
from pathlib import Path

import pytest

PROTOCOLS = Path(__file__).parents[1] / "protocols"


def test_compare_neurons_prints_its_table_and_draws(tmp_path):
    command = [sys.executable, PROTOCOLS / "compare_neurons.py", "500"]
    rows = [
        line.split()
        for line in subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    ]
    spikes = {(row[0], row[1]): int(row[-1].replace(",", "")) for row in rows[1:7]}
    assert spikes["fashion-dense", "IF"] == pytest.approx(4108, rel=0.1)
    assert spikes["fashion-conv", "Adap-Evol"] == pytest.approx(201911, rel=0.1)
    assert (tmp_path / "results" / "compare_neurons.png").read_bytes().startswith(b"\x89PNG")
