"""Accidents end in the right result or a clear error, and lose nothing.

Those of the build cache and of workers are in engine/test_builds.py and engine/test_scale_out.py.
"""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import xarray as xr
from brian2 import ms
from support import run_script, small_task

import evolbrian as eb
from evolbrian import isolated
from evolbrian.errors import DataError, SettingError


@pytest.fixture(scope="module")
def result():
    return eb.simulate(eb.IF(I=0.25), 100 * ms, backend="numpy")


def test_a_full_disk_loses_nothing(tmp_path):
    """A limit on the size of files fails a write midway, as a full disk does."""
    script = """
        import os, resource, numpy as np, pytest, evolbrian as eb
        from brian2 import ms
        from evolbrian.engine import execution
        execution._LOCAL_SHARD_SECONDS = 0
        os.environ["EVOLBRIAN_CACHE"] = "cache"
        def sweep(**options):
            options = {"backend": "numpy", "workers": 1, "seed": 1} | options
            return eb.simulate("if", 4*ms, eb.Noise(1), repeats=32768, record="v", **options)
        def limit(size):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        small = eb.simulate("if", 5*ms, out="result.npz")
        eb.Network(2, [eb.Dense(np.eye(2))]).save("network.npz")
        whole, large = sweep(), eb.Network(999, [eb.Dense(np.random.random((999, 999)))])

        limit(500_000)  # room for each shard, but not for the result
        for attempt in (lambda: sweep(out="result.npz"), lambda: large.save("network.npz")):
            with pytest.raises(eb.EvolbrianError, match="Cannot write .*npz: File too large"):
                attempt()
        limit(3000)
        with pytest.raises(eb.EvolbrianError, match="too large"):
            sweep(backend="cpp")
        limit(resource.RLIM_INFINITY)
        assert eb.load_result("result.npz").identical(small)
        assert eb.load_network("network.npz").input_shape == (2,)
        assert len(os.listdir("result.npz.shards")) > 4
        assert sweep(out="result.npz").equals(whole)
        assert sorted(os.listdir()) == ["cache", "network.npz", "result.npz", "script.py"]
    """
    run_script(script, tmp_path)


def test_a_kill_during_a_save_leaves_the_earlier_file(tmp_path, result):
    eb.save_result(result, path := tmp_path / "result.npz")
    code = (
        "import os, sys; from evolbrian.storage import save_archive\n"
        "os.fsync = lambda file: os.kill(os.getpid(), 9)\n"
        "save_archive(sys.argv[1], 'result', {}, {})"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    xr.testing.assert_identical(eb.load_result(path), result)
    (left,) = tmp_path.glob(".*")
    os.utime(left, (0, 0))
    eb.save_result(result, path)
    assert os.listdir(tmp_path) == ["result.npz"]


def test_paths_may_have_spaces_accents_and_a_tilde(tmp_path, monkeypatch):
    (home := tmp_path / "Zoë's [home]").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    network, (x, y) = small_task(4)
    network.save("~/mes réseaux/n° 1.npz")
    np.savez(home / "données 1.npz", x=x, y=y)
    options = {"duration": 5 * ms, "backend": "numpy", "seed": 1}
    eb.classify("~/mes réseaux/n° 1.npz", "~/données 1.npz", out="~/résultat 1.npz", **options)
    expected = eb.classify(network, (x, y), **options)
    xr.testing.assert_equal(eb.load_result("~/résultat 1.npz").data, expected.data)
    assert os.listdir(tmp_path) == [home.name]


def test_a_save_follows_links_and_keeps_permissions(tmp_path, result):
    (private := tmp_path / "private.npz").touch(0o600)
    (link := tmp_path / "link.npz").symlink_to(private)
    eb.save_result(result, link)
    assert link.is_symlink()
    assert private.stat().st_mode & 0o777 == 0o600
    assert eb.load_result(private).spike_count == 25
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="not a file"):
        eb.save_result(result, tmp_path / "pipe")


@pytest.mark.parametrize("victim", ["network.npz", "data.npz"])
def test_a_result_does_not_replace_the_network_or_the_data(tmp_path, victim):
    network, (x, y) = small_task(4)
    network.save(tmp_path / "network.npz")
    np.savez(tmp_path / "data.npz", x=x, y=y)
    with pytest.raises(SettingError, match="something other than a result"):
        eb.classify(tmp_path / "network.npz", tmp_path / "data.npz", out=tmp_path / victim)


def test_a_damaged_array_header_is_noticed(tmp_path):
    np.savez(path := tmp_path / "data.npz", x=np.ones((9000, 9), np.uint8), y=np.zeros(9000))
    path.write_bytes(path.read_bytes().replace(b"(9000, 9)", b"(9000, 1)"))
    with pytest.raises(DataError, match="Cannot read"):
        eb.load_dataset(path)


def test_a_file_that_crashes_its_library_is_an_error(tmp_path):
    scipy.io.savemat(path := tmp_path / "net.mat", {"W": np.ones((3, 3))})
    doubles = np.array([9, 72], "<u4").tobytes()  # the type and length of the values
    path.write_bytes(path.read_bytes().replace(doubles, np.array([99, 72], "<u4").tobytes()))
    with pytest.raises(DataError, match="as a MATLAB file: it is damaged"):
        eb.load_network(path)


@pytest.mark.parametrize("accident", ["import os; os.abort()", "while True: pass"])
def test_a_reader_that_dies_or_hangs_is_an_error(tmp_path, monkeypatch, accident):
    (tmp_path / "h5py.py").write_text(accident)
    (tmp_path / "net.nir").touch()
    pytest.importorskip("nir")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(isolated, "_PATIENCE_SECONDS", 0.3)
    with pytest.raises(DataError, match="as a NIR file: it is damaged"):
        eb.load_network(tmp_path / "net.nir")


def test_a_notebook_cell_runs_again_even_after_ctrl_c(tmp_path):
    script = '''
        import psutil, pytest, signal, threading
        from brian2 import *
        from support import small_task
        import evolbrian as eb
        prefs.codegen.target = "numpy"
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cell = """if True:
            start_scope()
            cells = eb.Evol(I=0.5).group(2)
            source = PoissonGroup(49, 1000*Hz, dt=1*ms)
            layers = eb.build(small_task()[0], source=source, synapses="shared")
            monitors = spikes, output = SpikeMonitor(cells), SpikeMonitor(layers.output)
            swept = eb.simulate("evol", 20*ms, sweep={"I": [0.1, 0.5]})
            run(20*ms)
            outcomes.append([*spikes.count, *output.count, *swept.spike_count.values])
        """
        outcomes = []
        exec(cell)
        for backend, workers in [("numpy", 1), ("cpp", 2)]:
            options = {"repeats": 2, "record": [], "backend": backend}
            eb.simulate("if", 1*ms, **options)
            main = threading.main_thread().ident
            threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT]).start()
            with pytest.raises(KeyboardInterrupt):
                eb.simulate("if", 2e6*second, workers=workers, **options)
            assert not psutil.Process().children()
        exec(cell)
        assert outcomes[0] == outcomes[1] and outcomes[0][0] > 0 < sum(outcomes[0][2:5])
    '''
    run_script(script, tmp_path)


def test_the_users_standalone_device_is_left_alone(tmp_path):
    script = """
        import os, numpy as np, evolbrian as eb
        from brian2 import *
        from support import small_task
        set_device("cpp_standalone", directory="mine", build_on_run=False)
        prefs.core.default_float_dtype = np.float32
        prefs.devices.cpp_standalone.openmp_threads = 2
        prefs.codegen.cpp.headers += ['"mine.h"']
        os.environ["EVOLBRIAN_CACHE"] = os.path.abspath("cache"); os.mkdir("cache")
        defaultclock.dt = 0.25*ms
        mine = eb.IF(I=0.25).group(1)
        def state():
            device = get_device()
            return (device, dict(device.build_options), len(device.arrays), len(device.main_queue),
                    dict(prefs), defaultclock.dt_, os.getcwd(), os.listdir(),
                    np.random.get_state()[2], len(device.code_objects))
        before, counts = state(), []
        for backend in ("numpy", "cpp"):
            result = eb.simulate(eb.IF(I=0.25), 100*ms, backend=backend)
            assert result.spike_count == 25 and result.v.dtype == np.float64
            counts.append(eb.classify(*small_task(), "evol", seed=1, backend=backend).output_counts)
        assert counts[0].any() and abs(counts[0] - counts[1]).max() <= 1
        assert len(eb.continuation("fitzhugh-nagumo", "I", 0, 2).points) == 2
        assert np.allclose(eb.fi_curve("if", "I", [0.25], hysteresis=False).data.rate, 250)
        assert state() == before
        spikes = SpikeMonitor(mine)
        run(10*ms)
        device.build("mine", compile=False, run=False)
        assert all(name.startswith(("neurongroup", "spikemonitor")) for name in device.code_objects)
    """
    run_script(script, tmp_path)
