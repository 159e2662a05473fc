"""Catch the code that Brian2 derives for a run, before any target turns it into text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

from brian2 import BrianObject, Function, prefs
from brian2.codegen.codeobject import CodeObject
from brian2.codegen.generators.base import CodeGenerator
from brian2.codegen.runtime.numpy_rt import NumpyCodeObject
from brian2.codegen.statements import Statement
from brian2.codegen.targets import codegen_targets
from brian2.codegen.translation import make_statements
from brian2.core.base import weakproxy_with_fallback
from brian2.core.names import find_name
from brian2.devices.device import RuntimeDevice

from evolbrian.codegen.network_run import prepare_queue

_devices: Any = import_module("brian2.devices.device")

PUSH = "synapses_push_spikes"
OVER_ALL_CELLS = ("stateupdate", "threshold")
_CAUGHT = {
    *(*OVER_ALL_CELLS, "reset", "synapses", PUSH, "summed_variable"),
    *("spikegenerator", "spikemonitor", "statemonitor", "ratemonitor"),
}


@dataclass(frozen=True)
class Block:
    """A code object's statements, with the meaning of each name in them."""

    owner: Any
    template: str
    options: Mapping[str, Any]  # the template's keywords
    variables: Mapping[str, Any]
    indices: Mapping[str, str]  # by variable: "_idx", "0" or the name of an array of indices
    conditions: Mapping[str, str]  # by variable: the flag without which it is not written
    scalar: list[Statement]
    vector: list[Statement]

    def rewritten(
        self,
        lines: Iterable[object],
        variables: Mapping[str, Any],
        indices: Mapping[str, str] | None = None,
        template: str | None = None,
    ) -> "Block":
        """With other code, and some more or other variables; by default those are not indexed."""
        code, known = "\n".join(map(str, lines)), {**self.variables, **variables}
        own = dict.fromkeys(variables, "_idx") | dict(indices or {})
        return Block(
            self.owner,
            template or self.template,
            self.options,
            known,
            defaultdict(lambda: "_idx", {**self.indices, **own}),
            self.conditions,
            *make_statements(code, known, prefs.core.default_float_dtype),
        )


def event_driven_update(pathway: Any, elapsed: str) -> str:
    """The code that Brian2 puts before a pathway's own, with a name for the time that it spans."""
    own = f"{pathway.code}\nlastupdate = t\n"
    assert pathway.abstract_code.endswith(own), "Brian2's event-driven code has changed"
    return str(pathway.abstract_code.removesuffix(own).replace("(t - lastupdate)", elapsed))


class _Statements(CodeGenerator):
    """Stops where a target would start, after Brian2's checks and optimisations."""

    def translate_statement_sequence(self, scalar: Any, vector: Any) -> Any:
        self.array_read_write(scalar[None])  # refuses a misplaced write to a shared variable
        return scalar[None], vector[None]


class _Deferred(CodeObject):
    """Holds a block, and makes Brian2's own code object only if something calls for it."""

    def __init__(self, block: Block, name: str, make: Any) -> None:
        super().__init__(
            block.owner, None, block.variables, block.indices, block.template, "", {}, name
        )
        self.block, self._make, self._made = block, make, None

    def _plain(self) -> Any:
        self._made = self._made or self._make()
        return self._made

    def __call__(self, **keywords: Any) -> Any:
        return self._plain()(**keywords)

    def compile_block(self, block: str) -> None:
        pass

    def run_block(self, block: str) -> Any:
        if block == "after_run" and self.template_name == "threshold":
            self.block.options["eventspace_variable"].get_value()[-1] = 0
        elif block == "before_run" and self.template_name == PUSH and _is_catching():
            prepare_queue(self.owner)
        elif block == "run" or (block == "before_run" and self.template_name == PUSH):
            return self._plain().run_block(block)
        return None


def _is_catching() -> bool:
    return getattr(_devices.active_device, "is_catching", False)


class CatchingDevice(RuntimeDevice):
    """Shares the runtime device's arrays and clock, so that objects made on either run on both."""

    def __init__(self) -> None:
        super().__init__()
        runtime = _devices.runtime_device
        buffers = (name for name in vars(runtime) if name.startswith("rand"))
        for name in ("arrays", "defaultclock", *buffers):
            setattr(self, name, getattr(runtime, name))
        self.activate()
        self.is_catching = False
        self._target: Any = None

    def code_object_class(self, codeobj_class: Any = None, fallback_pref: str = "") -> Any:
        """Unless the user chose a target, set-up code runs on NumPy and waits for no compiler."""
        preference = fallback_pref or "codegen.target"
        if codeobj_class is None and preference == "codegen.target":
            codeobj_class = self._target
        if codeobj_class is None and prefs[preference] == "auto":
            return NumpyCodeObject
        return super().code_object_class(codeobj_class, preference)

    def code_object(self, **request: Any) -> Any:
        target, template = request["codeobj_class"], request["template_name"]
        if not (self.is_catching and template in _CAUGHT and _is_stock(target)):
            return super().code_object(**request)
        # Brian2 lets an object die while its code lives, which needs a weak reference.
        owner = request["owner"] = weakproxy_with_fallback(request["owner"])
        generator = _Statements(
            request["variables"],
            request["variable_indices"],
            owner,
            iterate_all=set(),
            codeobj_class=target,
            name=request["name"],
            template_name=template,
            override_conditional_write=request["override_conditional_write"],
            allows_scalar_write=getattr(target.templater, template).allows_scalar_write,
        )
        block = Block(
            owner,
            template,
            request["template_kwds"] or {},
            request["variables"],
            request["variable_indices"],
            generator.get_conditional_write_vars(),
            *generator.translate(request["abstract_code"], prefs.core.default_float_dtype),
        )
        name = find_name(request["name"])
        make = partial(super().code_object, **request | {"name": f"{name}_plain*"})
        return _Deferred(block, name, make)

    @contextmanager
    def generating(self, *, catch: bool, target: Any = None) -> Iterator[None]:
        """Catch the code that is made within, or leave it to Brian2 and `target`."""
        earlier = self.is_catching, self._target
        self.is_catching, self._target = catch, target
        try:
            yield
        finally:
            self.is_catching, self._target = earlier

    def stock_target(self, item: BrianObject) -> Any:
        """The target of runtime mode, or NumPy if the object's functions exist only in Python."""
        variables = (value for code in item.code_objects for value in code.variables.values())
        functions = [value for value in variables if isinstance(value, Function)]
        if all("cython" in function.implementations for function in functions):
            return RuntimeDevice.code_object_class(self)
        return NumpyCodeObject

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Be the active device for a while. `set_device` would reset the options of the user's."""
        theirs, _devices.active_device = _devices.active_device, self
        try:
            yield
        finally:
            _devices.active_device = theirs


def _is_stock(target: Any) -> bool:
    return target in codegen_targets and target.class_name in ("numpy", "cython")


def runs_python(item: BrianObject) -> bool:
    """Whether the object does more in a step than call its code objects."""
    return type(item).run is not BrianObject.run or "run" in vars(item)


def block_of(item: BrianObject) -> Block | None:
    """The object's code, if that is a single block. A pathway's push is part of it."""
    if isinstance(own := vars(item).get("block"), Block):
        return own
    codes = [code for code in item.code_objects if code.template_name != PUSH]
    return getattr(codes[0], "block", None) if len(codes) == 1 else None
