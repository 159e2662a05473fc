import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from brian2 import Hz, ms, second
from filelock import FileLock
from support import every_kind_of_layer, run_script, small_task, wait_for

import evolbrian as eb
from evolbrian.engine import builds
from evolbrian.errors import BackendError

HEEDS_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
COUNT = """
import evolbrian as eb
print(int(eb.simulate(eb.IF(I=0.25), "100*ms", backend="cpp").spike_count))
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(builds, "_scratch_folders", [])
    folder = tmp_path / "my caché"
    monkeypatch.setenv("EVOLBRIAN_CACHE", str(folder))
    return folder / "builds"


def count_spikes(**options):
    return eb.simulate(eb.IF(I=0.25), 100 * ms, **({"backend": "cpp"} | options))


def start(code):
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def descendants(process, name_part):
    with suppress(psutil.Error):
        return [
            child
            for child in psutil.Process(process.pid).children(recursive=True)
            if name_part in " ".join(child.cmdline())
        ]


def have_ended(processes):
    with suppress(psutil.NoSuchProcess):
        return all(not item.is_running() or item.status() == "zombie" for item in processes)


def test_other_values_reuse_the_build(cache):
    def run(task_seed=0, trials=24, neuron="evol", **options):
        network, data = small_task(trials, task_seed)
        return eb.classify(network, data, neuron, backend="cpp", **({"seed": 1} | options))

    first = run()
    for changed in (
        run(seed=2),
        run(rate=300 * Hz),
        run(neuron=eb.Evol(gamma=0.1, E=2)),
        run(duration=150 * ms),
        run(task_seed=1),
        run(trials=500),
    ):
        assert not np.array_equal(changed.output_counts, first.output_counts)
    assert len(list(cache.glob("*.program"))) == 1


def test_auto_compiles_only_when_it_pays_and_says_so(cache):
    small = count_spikes(backend="auto")
    assert small.attrs["backend"] == "numpy"
    assert "compiling would take longer" in small.attrs["settings"]
    large = eb.simulate(eb.IF(I=0.25), 4000 * second, record=[], spike_times=False)
    assert (large.attrs["backend"], large.spike_count) == ("cpp", 1_000_000)


def test_without_a_compiler(cache, monkeypatch, capsys):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert eb.simulate(eb.IF(I=0.25), 40 * second, record=[], repeats=20).spike_count[0] == 10_000
    assert "Running on NumPy, which is slower" in capsys.readouterr().err
    with pytest.raises(BackendError, match="no-such-compiler, which was not found"):
        count_spikes()


def test_compiled_templates_are_kept_and_damaged_ones_are_replaced(cache, tmp_path):
    script = """
        import brian2, evolbrian as eb
        print(int(eb.simulate(eb.IF(I=0.25), 100 * brian2.ms, backend="cpp").spike_count))
    """
    assert run_script(script, tmp_path) == "25\n"
    kept = {path: path.stat().st_ino for path in cache.glob("*.template")}
    (damaged := next(iter(kept))).write_bytes(damaged.read_bytes()[:-9])
    assert run_script(script.replace('"cpp"', '"cpp", record=[]'), tmp_path) == "25\n"
    assert [path for path in kept if path.stat().st_ino != kept[path]] == [damaged]


def test_a_failed_compilation_is_reported_and_leaves_nothing(cache, monkeypatch):
    monkeypatch.setenv("EVOLBRIAN_CXXFLAGS", "-Dfind_set=42")
    with pytest.raises(BackendError, match=r"(?s)could not compile.*error"):
        count_spikes()
    assert {path.suffix for path in cache.iterdir()} <= {".lock", ".template"}


def test_eight_runs_at_once_share_one_build_and_a_damaged_one_is_replaced(cache, tmp_path):
    script = """
        import multiprocessing
        from evolbrian import IF, simulate
        def run(n):
            result = simulate(IF(I=0.5**(n % 3)), "100*ms", backend="cpp", out=f"run {n}.npz")
            return int(result.spike_count)
        with multiprocessing.get_context("fork").Pool(8) as pool:
            print(pool.map(run, range(8), chunksize=1))
    """
    assert run_script(script, tmp_path) == "[100, 50, 25, 100, 50, 25, 100, 50]\n"
    assert eb.load_result(tmp_path / "run 7.npz").spike_count == 50
    (program,) = cache.glob("*.program")
    program.write_bytes(program.read_bytes()[:5000])
    assert count_spikes().spike_count == 25


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_build_leaves_no_process_and_no_entry(cache, tmp_path, monkeypatch, stop):
    endless = tmp_path / "endless-c++"
    endless.write_text('#!/bin/sh\ncase "$*" in *program.cpp*) sleep 600;; esac\n')
    endless.chmod(0o755)
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("CXX", str(endless))
    monkeypatch.setenv("TMPDIR", str(temporary))
    run = start(HEEDS_CTRL_C + COUNT)
    wait_for(lambda: descendants(run, "sleep"))
    children = descendants(run, "")
    run.send_signal(stop)
    run.communicate()
    wait_for(lambda: have_ended(children), seconds=10)
    assert not [*cache.glob("*.program"), *temporary.glob("evolbrian-*")]
    with FileLock(next(cache.glob("*.lock"), cache / "gone.lock"), timeout=0):
        pass


def test_a_loop_of_small_calls_moves_to_a_build(cache):
    backends = [eb.simulate("if", 10 * ms, repeats=20).attrs["backend"] for _ in range(12)]
    assert backends[:3] == ["numpy"] * 3
    assert backends[-3:] == ["cpp"] * 3


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_a_cache_that_cannot_be_written_is_done_without(cache, monkeypatch, fault):
    if fault == "full":
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4096))
    else:  # permissions would not stop root
        cache.parent.write_text("a file, where the folder should be")
    assert count_spikes().spike_count == 25
    assert not list(cache.glob("*.program"))


def test_the_cache_drops_its_least_recently_used(cache, monkeypatch):
    monkeypatch.setattr(builds, "MAX_CACHE_BYTES", 10_000_000)
    (cache / "building-abandoned").mkdir(parents=True)
    os.utime(cache / "building-abandoned", (0, 0))
    for name, age in [("old", 200), ("recent", 100)]:
        (cache / f"{name}.program").write_bytes(bytes(6_000_000))
        os.utime(cache / f"{name}.program", (time.time() - age,) * 2)
    count_spikes()
    assert {"old", "recent", "building-abandoned"} & {path.stem for path in cache.iterdir()} == {
        "recent"
    }


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_run_leaves_no_process(stop):
    run = start(
        f"{HEEDS_CTRL_C}from evolbrian.cli.main import main; import sys\n"
        "sys.argv[1:] = 'classify fashion-dense --data fashion-mnist --workers 2'.split()\n"
        "sys.argv += ['--duration', '99999']\n"
        "main()"
    )
    workers = wait_for(lambda: len(found := descendants(run, ".program") or []) == 2 and found)
    run.send_signal(stop)
    errors = run.communicate(timeout=20)[1]
    wait_for(lambda: have_ended(workers), seconds=20)
    if stop == signal.SIGINT:
        assert (run.returncode, errors.strip()) == (130, "Stopped.")


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", "-march=haswell"), ("g++", "-march=x86-64 -U__SSE2__"), ("clang++", "")],
)
def test_other_processors_and_compilers_give_the_same_bits(compiler, flags, monkeypatch):
    if not shutil.which(compiler) or (flags and os.uname().machine != "x86_64"):
        pytest.skip(f"needs {compiler} on x86-64")
    network, x = every_kind_of_layer(), np.random.default_rng(0).random((9, 3, 9, 11))

    def run():
        return eb.classify(network, (x, [0] * 9), "adap-evol", seed=1, backend="cpp").data

    native = run()
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("EVOLBRIAN_CXXFLAGS", flags)
    assert run().equals(native)


def test_abs_compiles_with_the_standard_library_of_macos(monkeypatch):
    command = "clang++ -stdlib=libc++"
    if subprocess.run(
        f"echo '#include <cmath>' | {command} -E -x c++ -", shell=True, capture_output=True
    ).returncode:
        pytest.skip("needs clang++ and libc++")
    monkeypatch.setenv("CXX", command)
    neuron = eb.Neuron(
        "dv/dt = (abs(I) + abs(int(I < 0)))/ms : 1", "v > 9.9", "v = 0", parameters={"I": -1.5}
    )
    result = eb.simulate(neuron, 40 * ms, dt=1 * ms, backend="cpp")
    assert int(result.spike_count) == 10
