"""TOML model files."""

import tomllib
from typing import Any

from evolbrian.errors import DataError, ModelError, unknown_name
from evolbrian.storage import PathLike, user_path

MAX_BYTES = 2**20
_TEXTS = ("equations", "threshold", "reset", "method", "group_method", "input", "name")
_TABLES = ("parameters", "initial", "bounds", "cluster_means", "written_units")
_VALUES = ("refractory", "constraints", "dt", "max_dt", "group_dt", "input_scale", "cluster_size")
_KEYS = (*_TEXTS, *_TABLES, *_VALUES)


def read_model_file(path: PathLike) -> dict[str, Any]:
    """The arguments of `Neuron` that a model file holds."""
    file = user_path(path)
    try:
        if file.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is larger than the limit of 1 MB for a model file.")
        content = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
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
    return {"name": file.stem, **content}
