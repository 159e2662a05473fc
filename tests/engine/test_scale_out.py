import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import psutil
import pytest
import xarray as xr
from brian2 import Hz, ms
from support import small_task, wait_for

import evolbrian as eb
from evolbrian.engine import execution
from evolbrian.engine.checkpoint import Checkpoint
from evolbrian.errors import BackendError, SettingError, SimulationError

COMMAND = [
    sys.executable,
    "-m",
    "evolbrian",
    "classify",
    "fashion-dense",
    "--data",
    "fashion-mnist",
]
COMMAND += ["--trials", "4000", "--rule", "released", "--json"]


def classify_fashion(seed, **options):
    return eb.classify(
        "fashion-dense", "fashion-mnist", rule="released", trials=4000, seed=seed, **options
    )


def sweep(**options):
    grid = {"sweep": {"I": np.linspace(0, 1, 50)}, "repeats": 30, "seed": 1, "backend": "cpp"}
    return eb.simulate(eb.Evol(), 50 * ms, eb.Noise(0.3), **(grid | options))


@pytest.fixture
def many_shards(monkeypatch):
    monkeypatch.setattr(execution, "_LOCAL_SHARD_SECONDS", 0)
    monkeypatch.setattr(execution, "_REMOTE_SHARD_SECONDS", 0)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """Worker processes on loopback, with a cache of their own, as on other machines."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address=None,
            env={"EVOLBRIAN_CACHE": str(tmp_path_factory.mktemp("remote-cache"))},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_process_pool_gives_the_local_result(many_shards):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        xr.testing.assert_equal(sweep(executor=pool), sweep())


def test_weights_do_not_travel_with_every_shard(many_shards):
    class Counting(ThreadPoolExecutor):
        sizes = []  # noqa: RUF012

        def submit(self, function, *arguments):
            self.sizes.append(len(pickle.dumps(arguments)))
            return super().submit(function, *arguments)

    with Counting(1) as pool:
        classify_fashion(1, executor=pool, duration=5 * ms)
    assert len(pool.sizes) > 20
    assert sum(size > 9_000_000 for size in pool.sizes) == 1


def test_dask_gives_the_local_result_even_if_a_worker_is_killed(client, many_shards):
    xr.testing.assert_equal(sweep(executor=client), sweep())
    victim, killed = next(iter(client.run(os.getpid).values())), []

    def is_midway():
        with suppress(psutil.Error):  # a child may end while it is being looked at
            children = psutil.Process(victim).children()
            programs = [child for child in children if ".program" in " ".join(child.cmdline())]
            return any(program.cpu_times().user > 0.2 for program in programs)

    def kill_midway():
        wait_for(is_midway)
        os.kill(victim, signal.SIGKILL)
        killed.append(victim)

    threading.Thread(target=kill_midway, daemon=True).start()
    remote = classify_fashion(1, executor=client)
    assert killed
    xr.testing.assert_equal(remote.data, classify_fashion(1).data)


def test_the_command_takes_a_scheduler_and_errors_come_back(client):
    arguments = ["--seed", "1", "--scheduler", client.scheduler.address]
    printed = json.loads(subprocess.check_output([*COMMAND, *arguments]))
    assert printed["output_counts"] == classify_fashion(1).output_counts.tolist()
    with pytest.raises(SimulationError, match="stopped being finite"):
        eb.simulate(eb.IF(I=-1e308), 5 * ms, backend="numpy", executor=client)


def test_an_executor_that_dies_or_is_none_is_named():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os._exit, (1,)) as pool,
        pytest.raises(BackendError, match="worker of the executor died"),
    ):
        sweep(executor=pool)
    with pytest.raises(SettingError, match="executor must be"):
        sweep(executor=4)


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    out, shards = tmp_path / "result.npz", tmp_path / "result.npz.shards"
    run = subprocess.Popen([*COMMAND, "--out", out, "--workers", "1"])
    wait_for(lambda: len(list(shards.glob("*.npz"))) >= 3)
    run.kill()
    run.wait()
    first = sorted(shards.glob("*.npz"))[0]
    first.write_bytes(first.read_bytes()[:100])
    assert not out.exists()

    refused = subprocess.run(
        [*COMMAND, "--out", out, "--rate", "100"], capture_output=True, text=True
    )
    assert refused.returncode == 2
    assert "unfinished run with other settings" in refused.stderr

    seed = json.loads((shards / "settings.json").read_text())["seed"]
    subprocess.check_output([*COMMAND, "--out", out, "--workers", "2"])
    xr.testing.assert_equal(eb.load_result(out).data, classify_fashion(seed).data)
    assert os.listdir(tmp_path) == ["result.npz"]


@pytest.fixture
def interrupted(monkeypatch, many_shards):
    """Call a function, and stop it as Ctrl-C would once it has kept a shard."""

    def run(function):
        def keep_and_stop(self, *arguments, keep=Checkpoint.keep):
            keep(self, *arguments)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Checkpoint, "keep", keep_and_stop)
            function()

    return run


def test_a_sweep_resumes_without_repeating_work(tmp_path, interrupted, monkeypatch):
    out, kept = tmp_path / "sweep.npz", []
    interrupted(lambda: sweep(out=out, workers=1))
    for changes in (
        {"seed": 2},
        {"sweep": {"I": np.linspace(0, 2, 50)}},
        {"record": "v"},
        {"repeats": 31},
    ):
        with pytest.raises(SettingError, match="unfinished run with other"):
            sweep(out=out, **changes)
    monkeypatch.setattr(Checkpoint, "keep", lambda self, part, *_: kept.append(len(part)))
    xr.testing.assert_equal(sweep(out=out), sweep())
    assert sum(kept) == 1000


def test_other_weights_or_data_do_not_resume(tmp_path, interrupted):
    (network, data), (other_network, other_data) = small_task(600), small_task(600, seed=1)
    options = {"neuron": "evol", "seed": 1, "backend": "cpp", "out": tmp_path / "run.npz"}
    interrupted(lambda: eb.classify(network, data, **options))
    for arguments in [(other_network, data), (network, other_data)]:
        with pytest.raises(SettingError, match="unfinished run with other"):
            eb.classify(*arguments, **options)
    with pytest.raises(SettingError, match="unfinished run with other"):
        eb.classify(network, data, rate=100 * Hz, **options)


def test_an_output_that_cannot_be_written_is_refused_before_the_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(eb.EvolbrianError, match="Cannot write"):
        sweep(out=tmp_path / "file" / "result.npz")
