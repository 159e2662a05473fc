"""Compile a circuit's kernels as one shared library, or find it in the cache."""

import ctypes
from functools import cache
from pathlib import Path
from typing import Any

from evolbrian.circuits.circuit import Circuit
from evolbrian.engine.builds import cached_build, key_of
from evolbrian.engine.toolchains import Toolchain, compile_program, cpp_toolchain
from evolbrian.errors import BackendError

_HEADER_FOLDERS = [
    Path(__file__).parents[1] / part / "templates" for part in ("circuits", "engine")
]
_START = '#include "pathways.h"\nusing namespace evolbrian;\n'


class Library:
    """It has no state, so any number of runs and threads can use it at once."""

    def __init__(self, circuit: Circuit) -> None:
        # Objects with the same structure share a kernel, whatever their names and their order.
        codes = sorted({operation.code for operation in circuit.operations if operation.code})
        functions = (
            f'extern "C" void kernel_{number}(const Cell* __restrict cells, Loop& loop) {{\n'
            f"{code}\n}}\n"
            for number, code in enumerate(codes)
        )
        self.source = "\n".join([_START, *functions])
        self.functions = _load(self.source, cpp_toolchain())
        self.kernels = {
            code: ctypes.cast(self.functions[f"kernel_{number}"], ctypes.c_void_p).value or 0
            for number, code in enumerate(codes)
        }


@cache
def _headers() -> list[bytes]:
    return [path.read_bytes() for folder in _HEADER_FOLDERS for path in sorted(folder.glob("*.h"))]


@cache
def _load(source: str, toolchain: Toolchain) -> Any:
    shared = Toolchain("cpp", (*toolchain.command, "-shared", "-fPIC"), toolchain.identity)

    def make(folder: Path) -> Path:
        (folder / "circuit.cpp").write_text(source)
        return compile_program(shared, folder / "circuit.cpp", _HEADER_FOLDERS)

    path = cached_build(key_of(source, _headers()), shared, make)
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise BackendError(f"Cannot load the compiled circuit: {error}.") from None
    library.advance.argtypes, library.advance.restype = [ctypes.c_void_p], ctypes.c_int64
    library.reserve.argtypes = library.release.argtypes = [ctypes.c_void_p, ctypes.c_int64]
    library.reserve.restype = ctypes.c_bool
    return library
