"""Brian2 code object classes that find their templates in this package."""

import marshal
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from evolbrian.cache import builds_folder
from evolbrian.errors import DataError
from evolbrian.storage import replacing


class _CompiledTemplates(jinja2.BytecodeCache):
    """Jinja's own file cache fails on a damaged or read-only folder; zlib brings a checksum."""

    def _path(self, bucket: Bucket) -> Path:
        versions = f"{sys.implementation.cache_tag}-{jinja2.__version__}"
        return builds_folder() / f"{bucket.key}-{bucket.checksum}-{versions}.template"

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, zlib.error):
            bucket.code = marshal.loads(zlib.decompress(self._path(bucket).read_bytes()))

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(DataError), replacing(self._path(bucket), None) as scratch:
            scratch.write_bytes(zlib.compress(marshal.dumps(bucket.code), 1))


@cache
def with_templates(base: Any, *packages: str) -> type:
    """`base`, looking first in the `templates` folder of each of `packages`."""
    packages = tuple(dict.fromkeys(packages))
    templater = base.templater.derive(packages, templates_dir=("templates",) * len(packages))
    templater.env.bytecode_cache = _CompiledTemplates()  # this templater is ours alone

    class Generator(base.generator_class):
        def translate_statement(self, statement: Any) -> Any:
            # Brian2 would branch on every combination of flags, which hinders vectorisation.
            statement.used_boolean_variables = None
            return super().translate_statement(statement)

    members = {"templater": templater, "generator_class": Generator}
    return type(f"Evolbrian{base.__name__}", (base,), members)
