"""Run Brian2's own installed tests on the device: `python tests/circuits/brian2_suite.py`.

They take about ten minutes, so no make target runs them. Arguments name other test files, such as
`synapses`; those from the first that starts with a dash go to pytest.
"""

import gc
import sys
from collections import Counter
from itertools import takewhile
from pathlib import Path

import brian2
import pytest

from evolbrian.circuits.device import circuit_device

FILES = (
    *("neurongroup", "synapses", "monitor", "refractory", "subgroup", "clocks", "network"),
    *("poissongroup", "poissoninput", "spikegenerator", "timedarray", "thresholder"),
)
# Brian2 itself leaves these out in runtime mode, or when asked for a short run.
MARKS = "not (standalone_only or cpp_standalone or long or gsl)"
# It checks a message of the NumPy target, which generates no code here.
LEFT_OUT = "test_synapses.py::test_ufunc_at_vectorisation"


class OnDevice:
    """Gives Brian2's conftest.py its settings, and counts how each test's networks ran."""

    def __init__(self):
        self.counts, self.causes = Counter(), {}

    def pytest_configure(self, config):
        config.device, config.device_options = circuit_device(), {}
        config.brian_prefs = {"codegen.target": "numpy"}  # for set-up code and what falls back
        brian2.BrianLogger.console_handler.setLevel("ERROR")
        config.fail_for_not_implemented = True

    def pytest_collection_finish(self):
        gc.freeze()  # each run collects garbage, which would go through all the modules

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        device = circuit_device()
        device.left_to_brian2, device._last_run_time = {}, None
        try:
            return (yield)
        finally:
            if device.left_to_brian2:
                self.causes[item.name] = device.left_to_brian2
            kind = "fell back" if device.left_to_brian2 else "ran compiled"
            self.counts["ran no network" if device._last_run_time is None else kind] += 1

    def pytest_terminal_summary(self, terminalreporter):
        for test, causes in self.causes.items():
            terminalreporter.write_line(f"{test}: {causes}")
        terminalreporter.write_line(", ".join(f"{n} {kind}" for kind, n in self.counts.items()))


if __name__ == "__main__":
    names = list(takewhile(lambda argument: not argument.startswith("-"), sys.argv[1:]))
    package = Path(brian2.__file__).parent
    files = [str(package / "tests" / f"test_{name}.py") for name in names or FILES]
    options = ["-c", str(package / "tests/pytest.ini"), f"--confcutdir={package}", "-m", MARKS]
    options += [
        "-q",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:logging",
        "--show-capture=no",
        "--deselect",
        LEFT_OUT,
    ]
    options += sys.argv[1 + len(names) :]
    sys.exit(pytest.main([*files, *options], plugins=[OnDevice()]))
