"""Files, conversion, analysis and commands: the features that have no Brian2 script as a peer."""

import gzip
import struct
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import evolbrian as eb
from benchmarks.width.case import Call, Case
from benchmarks.width.networks import run_command

_random = np.random.default_rng(0)


def _table(rows: int) -> str:
    values = np.column_stack([np.arange(rows) % 3, _random.normal(size=(rows, 501))])
    np.savetxt("series.tsv", values, "%.8g", "\t")
    return "series.tsv"


def table(rows: int) -> Call:
    path = _table(rows)
    return lambda: len(eb.load_dataset(path))


def plain_table(rows: int) -> Call:
    path = _table(rows)
    return lambda: len(np.loadtxt(path))


def images(items: int) -> Call:
    for role, shape in {"images-idx3": (items, 27, 29), "labels-idx1": (items,)}.items():
        header = struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)
        content = header + _random.integers(0, 8, shape, np.uint8).tobytes()
        Path(f"t10k-{role}-ubyte.gz").write_bytes(gzip.compress(content, 1))
    return lambda: len(eb.load_dataset("."))


def saving(cells: int, as_netcdf: bool = False) -> Call:
    result = xr.Dataset({"v": (("I", "time"), _random.normal(size=(cells, 10_000)))})

    def save_and_load() -> Any:
        if as_netcdf:
            result.to_netcdf("result.nc", engine="scipy")
            return xr.load_dataset("result.nc", engine="scipy").sizes["I"]
        eb.save_result(result, "result.npz")
        return eb.load_result("result.npz").sizes["I"]

    return save_and_load


def _onnx_file(width: int) -> np.ndarray:
    """Write a convolution and two dense layers, and give items to calibrate on."""
    import onnx.parser

    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        network (float[N, 3, 15, 17] x) => (float[N, 9] y) {
            a = Conv(x, k) b = Relu(a) c = Flatten(b) d = MatMul(c, w) e = Relu(d) y = MatMul(e, o)
        }"""
    )
    for name, shape in {"k": (5, 3, 3, 3), "w": (5 * 13 * 15, width), "o": (width, 9)}.items():
        weights = _random.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, "model.onnx")
    return _random.random((500, 3, 15, 17), np.float32)


def conversion(width: int) -> Call:
    items = _onnx_file(width)
    return lambda: len(eb.normalise(eb.load_network("model.onnx"), items).layers)


def convert_command(width: int) -> Call:
    np.savez("data.npz", x=(items := _onnx_file(width)), y=np.zeros(len(items)))
    return lambda: run_command("convert model.onnx spiking.npz --calibration data.npz")


def _chain(variables: int) -> str:
    """A model file of FitzHugh-Nagumo with a chain of passive compartments."""
    names = ["v", *(f"x{k}" for k in range(variables - 2))]
    lines = ["dw/dt = 0.08*(v + 0.7 - 0.8*w)/ms : 1"]
    for k, name in enumerate(names):
        coupling = "".join(f" + 0.1*({other} - {name})" for other in names[max(k - 1, 0) : k + 2])
        lines.append(f"d{name}/dt = ({f'-{name}' if k else 'v - v**3/3 - w + I'}{coupling})/ms : 1")
    Path("chain.toml").write_text(f"equations = {lines!r}\n[parameters]\nI = 0.5\n")
    return "chain.toml"


def continuation(variables: int) -> Call:
    path = _chain(variables)
    return lambda: len(eb.continuation(path, "I", 0, 2).points)


def training(items: int) -> Call:
    data = _random.random((items, 203), np.float32), np.arange(items) % 7
    return lambda: len(eb.train("203-101-7", data, "evol", epochs=3, seed=1).layers)


def command(line: str) -> Case:
    """A command on a model file."""

    def prepare(variables: int) -> Call:
        path = _chain(variables)
        return lambda: run_command(line.format(path))

    return Case("variables", 2, 2, prepare)


CASES = {
    "table": Case("series", 10, 2000, table, plain_table, "np.loadtxt"),
    "idx": Case("images", 10, 10_000, images),
    "saving": Case("traces", 1, 200, saving, lambda cells: saving(cells, True), "netCDF"),
    "conversion": Case("neurons", 11, 1001, conversion),
    "convert-command": Case("neurons", 11, 1001, convert_command),
    "training": Case("items", 20, 500, training),
    "continuation": Case("variables", 2, 4, continuation),
    "bifurcate-command": command("bifurcate {} --parameter I --range 0 2"),
    "explore-command": command("explore {} --out view.png"),
    "help": Case("", 0, 0, lambda _: lambda: run_command("--help")),
}
