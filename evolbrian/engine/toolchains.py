"""The compiler behind a backend."""

import os
import platform
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evolbrian.errors import BackendError


@dataclass(frozen=True)
class Toolchain:
    backend: str
    command: tuple[str, ...]  # the compiler and its flags
    identity: str  # changes with the compiler's version and with the processor's features


def cpp_toolchain() -> Toolchain:
    """The compiler that CXX names, or the first on the path. EVOLBRIAN_CXXFLAGS adds flags."""
    if os.name != "posix":
        raise BackendError("The C++ backend needs Linux, macOS or WSL.")
    named = shlex.split(os.environ.get("CXX", ""))
    found = next(filter(None, map(shutil.which, named[:1] or ["c++", "g++", "clang++"])), None)
    if found is None:
        missing = f"CXX names {named[0]}, which was not found" if named else "None was found"
        raise BackendError(f"The C++ backend needs a compiler. {missing}: install g++ or clang++.")
    # No -ffast-math and no fused multiply-add: a neuron's result must not depend on whether it
    # falls in the vector part of a loop, nor on the processor.
    flags = [
        "-std=c++17",
        "-O3",
        "-w",
        "-ffp-contract=off",
        "-fno-math-errno",
        "-fno-trapping-math",
    ]
    is_x86 = platform.machine() == "x86_64"
    flags += ["-march=native", "-mprefer-vector-width=512"] if is_x86 else ["-mcpu=native"]
    flags += shlex.split(os.environ.get("EVOLBRIAN_CXXFLAGS", ""))
    command = (found, *named[1:], *flags)
    return Toolchain("cpp", command, output_of(*command, "-E", "-dM", "-x", "c++", os.devnull))


def compile_program(toolchain: Toolchain, source: Path, header_folders: list[Path]) -> Path:
    """Runs in a child, which stops the compiler if its parent is killed."""
    includes = [f"-I{path}" for path in (".", *header_folders)]
    done = subprocess.run(
        [*toolchain.command, *includes, source.name, "-o", "program"],
        cwd=source.parent,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode:
        lines = done.stderr.splitlines()
        errors = [line for line in lines if "error" in line or "fatal" in line] or lines
        raise BackendError(
            f"{toolchain.command[0]} could not compile the model. The backend 'numpy' needs no "
            "compiler.\n" + "\n".join(line[:300] for line in errors[:5])
        )
    return source.with_name("program")


@cache
def output_of(*command: str) -> str:
    """What a tool prints, in sorted lines."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise BackendError(f"Cannot run {command[0]}: {error.strerror}.") from None
    if done.returncode:
        raise BackendError(
            f"{command[0]} does not work: {(done.stderr or done.stdout).strip()[:500]}"
        )
    return "\n".join(sorted(done.stdout.splitlines()))
