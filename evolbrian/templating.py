"""Brian2 code object classes that find their templates in this package."""

from functools import cache
from typing import Any


@cache
def with_templates(base: Any, *packages: str) -> type:
    """`base`, looking first in the `templates` folder of each of `packages`."""
    packages = tuple(dict.fromkeys(packages))
    templater = base.templater.derive(packages, templates_dir=("templates",) * len(packages))

    class Generator(base.generator_class):
        def translate_statement(self, statement: Any) -> Any:
            # Brian2 would branch on every combination of flags, which hinders vectorisation.
            statement.used_boolean_variables = None
            return super().translate_statement(statement)

    members = {"templater": templater, "generator_class": Generator}
    return type(f"Evolbrian{base.__name__}", (base,), members)
