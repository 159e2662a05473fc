"""What can be checked of CUDA without a GPU."""

import os
import shutil
import sys
import time
from importlib.util import find_spec

import numpy as np
import pytest
from brian2 import Hz, ms
from support import every_kind_of_layer, run_script

import evolbrian as eb
from evolbrian.engine import backends, cuda, execution, gpu, remote
from evolbrian.engine.gpu import Gpu
from evolbrian.engine.job import Cost
from evolbrian.engine.toolchains import Toolchain, compile_program
from evolbrian.errors import BackendError

needs_nvcc = pytest.mark.skipif(
    not (shutil.which("nvcc") and find_spec("brian2cuda")), reason="needs nvcc and brian2cuda"
)


def test_everything_that_is_missing_is_named(monkeypatch):
    monkeypatch.setattr(cuda, "find_gpu", lambda: "no NVIDIA driver is installed")
    monkeypatch.setattr(cuda, "find_spec", lambda name: None)
    monkeypatch.setattr(cuda.shutil, "which", lambda *arguments, **options: None)
    with pytest.raises(BackendError, match=r"missing brian2cuda .*; nvcc .*; a GPU \(no NVIDIA"):
        eb.simulate(eb.IF(), 1 * ms, backend="cuda")


@pytest.mark.parametrize(
    ("free", "neurons", "batch"), [(2**40, 1000, 2**14), (3 * 10**6, 1000, 64), (2**40, 2**26, 1)]
)
def test_the_batch_follows_the_free_memory(free, neurons, batch, monkeypatch):
    monkeypatch.setattr(gpu, "find_gpu", lambda: Gpu(9.0, free))
    assert gpu.gpu_batch(neurons, 20 * neurons) == batch


class Chosen(Exception):
    pass


@pytest.mark.parametrize(("duration", "chosen"), [(20 * ms, "cpp"), (200_000 * ms, "cuda")])
def test_auto_takes_the_gpu_when_it_would_finish_sooner(duration, chosen, monkeypatch):
    def report(plan, backend, **options):
        raise Chosen(backend)

    monkeypatch.setattr(backends, "find_spec", lambda name: True)
    monkeypatch.setattr(backends, "find_gpu", lambda: Gpu(9.0, 2**35))
    monkeypatch.setitem(backends._TOOLCHAINS, "cuda", lambda: Toolchain("cuda", (), ""))
    monkeypatch.setattr(execution, "program_opener", report)
    with pytest.raises(Chosen, match=chosen):
        eb.classify("fashion-conv", "fashion-mnist", duration=duration)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'nvcc fatal: Unsupported gpu architecture sm_70' >&2; exit 1", "Unsupported gpu"),
        (
            r"printf '#!/bin/sh\necho old driver >&2; exit 1' >program; chmod +x program",
            "old driver",
        ),
    ],
)
def test_auto_passes_over_a_gpu_that_cannot_be_served(script, cause, monkeypatch, tmp_path, capsys):
    def build(plan, toolchain, real=backends.ensure_build):
        if toolchain.backend == "cuda":
            return compile_program(toolchain, tmp_path / "program.cu", [])
        return real(plan, toolchain)

    monkeypatch.setattr(backends, "find_spec", lambda name: True)
    monkeypatch.setattr(backends, "find_gpu", lambda: Gpu(7.0, 2**35))
    monkeypatch.setattr(backends, "ensure_build", build)
    monkeypatch.setattr(
        Cost, "seconds", lambda _, name, *size: {"cuda": 1, "cpp": 1e4}.get(name, 1e6) * size[0]
    )
    nvcc = Toolchain("cuda", ("sh", "-c", script), "")
    monkeypatch.setitem(backends._TOOLCHAINS, "cuda", lambda: nvcc)
    result = eb.classify(eb.Network(2, [eb.Dense(np.eye(2))]), (np.eye(2), [0, 1]), workers=1)
    assert (result.settings["backend"], result.accuracy) == ("cpp", 100)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("workers", [1, 3])
def test_dask_starts_one_program_a_gpu(workers, monkeypatch):
    distributed = pytest.importorskip("distributed")
    started = []

    class Standin:
        def __init__(self):
            started.append(self)

        def execute(self, commands): ...

        def close(self): ...

    monkeypatch.setattr(remote, "program_opener", lambda *arguments, **options: Standin)
    monkeypatch.setattr(remote, "_IDLE_SECONDS", 1)
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=workers, threads_per_worker=4, processes=False, protocol="tcp", **local
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        parts = [range(k, k + 1) for k in range(12)]
        shards = remote.run_remotely(
            client, NamesItsWorker(), "cuda", len, parts, 4, lambda _: None
        )
        used = {worker for _, worker in shards}
    assert (len(started), len(used)) == (1, 1)


class NamesItsWorker:
    plan, constants, steps = None, {}, 1

    def run(self, program, shard, tick):
        time.sleep(0.02)
        return sys.modules["distributed"].get_worker().address


@pytest.fixture
def compile_only(monkeypatch):
    """Call a function up to the point where its CUDA program would start."""
    monkeypatch.setenv("EVOLBRIAN_COMPUTE_CAPABILITY", "9.0")

    def stop(executable):
        raise Chosen(executable)

    def run(function):
        monkeypatch.setattr(backends, "CompiledProgram", stop)
        with pytest.raises(Chosen) as stopped:
            function()
        return stopped.value.args[0].read_bytes()

    return run


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize(
    ("capability", "is_recurrent", "kernels"),
    [
        ("9.0", True, ["gather_dense", "gather_conv", "gather_narrow", "follow_leader"]),
        ("9.0", False, ["pack_patches", "add_to_counts", "kernel_readout"]),
        ("7.5", False, ["pack_patches"]),
    ],
)
def test_nvcc_compiles_every_kernel_and_neuron_family(
    capability, is_recurrent, kernels, compile_only, monkeypatch
):
    monkeypatch.setenv("EVOLBRIAN_COMPUTE_CAPABILITY", capability)
    own = eb.Neuron(
        "dv/dt = (tanh(I) - v**3)/ms + xi/sqrt(ms) : 1", "v > 1", "v = 0", parameters={"I": 0}
    )
    families = [
        eb.IF(),
        eb.LIF(t_ref=2 * ms),
        eb.Evol(),
        eb.Evol(rule="released", reset="subtract"),
    ]
    families += [eb.AdapEvol(), eb.AdapEvol(rule="released"), own]
    families += ["bsnn", eb.IF()]
    network, data = every_kind_of_layer(), (np.zeros((1, 3, 9, 11)), [0])
    if not is_recurrent:
        network, families = eb.Network(network.input_shape, network.layers[:7]), families[:7]
    options = {"readout": "input", "input": "constant"} if is_recurrent else {}
    program = compile_only(lambda: eb.classify(network, data, families, backend="cuda", **options))
    for kernel in kernels:
        assert kernel.encode() in program


@pytest.mark.slow
@needs_nvcc
def test_nvcc_compiles_a_sweep_with_every_stimulus(compile_only):
    stimuli = [eb.Step(1), eb.Ramp(0, 1), eb.Sine(1, 5 * Hz), eb.Noise(1), eb.Noise(1, tau=1 * ms)]
    stimuli += [eb.Poisson(5 * Hz, 1), eb.Samples(np.ones(5)), eb.Samples(np.ones((2, 5)))]
    program = compile_only(
        lambda: eb.simulate(eb.AdapEvol(), 5 * ms, stimuli, sweep={"I": [0, 1]}, backend="cuda")
    )
    assert b"kernel_cells_step" in program


@pytest.mark.slow
@needs_nvcc
def test_nvcc_compiles_a_users_script(tmp_path):
    script = """
        import brian2, evolbrian as eb
        eb.set_cuda_device(build_on_run=False)
        source = brian2.PoissonGroup(8, 100*brian2.Hz)
        pool = eb.Network((1, 2, 2), [eb.MaxPool(2)])
        pooled = eb.build(pool, eb.IF(), source[2:6], synapses="shared")
        stock = eb.build(eb.Network(1, [eb.Dense([[1.0]])]), eb.Evol(), pooled.output)
        brian2.run(1*brian2.ms)
        brian2.device.build(directory="project", run=False)
    """
    run_script(script, tmp_path, env=os.environ | {"EVOLBRIAN_COMPUTE_CAPABILITY": "9.0"})
    assert b"mark_spikes" in (tmp_path / "project" / "main").read_bytes()
