"""Brian2's NumPy code for a step as a generator, which spares each step all that is constant."""

import ast
from collections.abc import Callable, Iterator
from typing import Any

from brian2.core.variables import ArrayVariable

from evolbrian.codegen.hoisting import hoist_constants

_GENERATOR = """
def _steps():
    while True:
        _window_idx = _timestep.item() % {window}
        _row_idx = slice(_window_idx * {neurons}, (_window_idx + 1) * {neurons})
"""


def stepping(code_object: Any, window: int, neurons: int) -> Callable[[], Iterator[None]]:
    """Each `next` takes a step. Shared variables and noise keys are read only at the first."""
    variables, array_name = code_object.variables, code_object.generator_class.get_array_name
    statements = ast.parse(code_object.code.run).body
    imports = [item for item in statements if isinstance(item, ast.Import | ast.ImportFrom)]
    # The scalar and the vector code each read the shared variables that they use.
    once = {ast.dump(item): item for item in statements if item not in imports}
    function: Any = ast.parse(_GENERATOR.format(window=window, neurons=neurons)).body[0]
    function.body[0].body += [*once.values(), ast.Expr(ast.Yield())]
    varying = {
        array_name(variable)
        for name, variable in variables.items()
        if isinstance(variable, ArrayVariable)
        and (name in ("t", "t_in_timesteps") or not (variable.scalar or name.startswith("_key_")))
    }
    hoist_constants(function, varying | {"_timestep"})
    namespace = code_object.namespace | {"_timestep": variables["t_in_timesteps"].get_value()}
    exec(compile(ast.Module([*imports, function], []), "<step>", "exec"), namespace)
    return namespace["_steps"]  # type: ignore[no-any-return]
