"""Model files: TOML, and XPP's .ode."""

import sys
import tomllib
from collections.abc import Iterable
from functools import cache
from typing import Any

from evolbrian.errors import DataError, ModelError, unknown_name
from evolbrian.model.xpp import Translation, translate
from evolbrian.storage import PathLike, user_path

MAX_BYTES = 2**20
_TEXTS = ("equations", "threshold", "reset", "method", "group_method", "input", "name")
_TABLES = ("parameters", "initial", "bounds", "cluster_means", "written_units", "timed_arrays")
_VALUES: tuple[str, ...] = ("refractory", "constraints", "dt", "max_dt", "group_dt", "sample_dt")
_VALUES += ("input_scale", "cluster_size")
_KEYS = (*_TEXTS, *_TABLES, *_VALUES)


def is_ode_file(path: PathLike) -> bool:
    return user_path(path).suffix.lower() == ".ode"


def read_model_file(path: PathLike, spellings: Iterable[str] = ()) -> dict[str, Any]:
    """The arguments of `Neuron` that a model file holds.

    Names in an .ode file have no case, and so take that of the caller's `spellings`.
    """
    if not is_ode_file(path):
        return {"name": user_path(path).stem, **_read_toml(path)}
    arguments, notes = read_ode_file(path, spellings)
    for note in notes:
        _say_once(f"{path}: {note}")
    return arguments


def read_ode_file(path: PathLike, spellings: Iterable[str] = ()) -> Translation:
    try:
        # Only comments have more than ASCII, and old files have them in any encoding.
        arguments, notes = translate(_text(path, errors="replace"), spellings)
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None
    return Translation({"name": user_path(path).stem, **arguments}, notes)


@cache
def _say_once(note: str) -> None:
    print(note, file=sys.stderr)


def _text(path: PathLike, errors: str = "strict") -> str:
    file = user_path(path)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than the limit of 1 MB for a model file.")
        return file.read_text(encoding="utf-8-sig", errors=errors)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def _read_toml(path: PathLike) -> dict[str, Any]:
    try:
        content = tomllib.loads(_text(path))
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text: save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        hint = ' A value with a unit needs quotes, as in "20*ms".' * ("newline" in str(error))
        raise DataError(f"{path} is not valid TOML: {error}.{hint}") from None
    for key, value in content.items():
        if key not in _KEYS:
            raise ModelError(f"{path}: {unknown_name('key', key, _KEYS)}")
        if key in ("equations", "reset") and isinstance(value, list):
            content[key] = "\n".join(map(str, value))
        elif key in _TABLES and not isinstance(value, dict):
            raise ModelError(f"{path}: {key} must be a table, headed [{key}].")
        elif key in _TEXTS and not isinstance(value, str):
            raise ModelError(f"{path}: {key} must be text in quotes.")
    # TOML gives every key below a table's heading to that table.
    for table in _TABLES:
        for key, value in content.get(table, {}).items():
            is_code = key == "equations" or any(sign in str(value) for sign in "<>=")
            if key in ("equations", "threshold", "reset", "constraints") and is_code:
                raise ModelError(f"{path}: move {key} above the [{table}] heading.")
    if "equations" not in content:
        raise ModelError(f"{path} has no 'equations' key.")
    return content
