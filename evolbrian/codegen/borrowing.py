"""Borrow Brian2's global state, which matters only while objects and code are made."""

import importlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from brian2 import prefs
from brian2.devices.cpp_standalone.device import CPPStandaloneDevice

_devices: Any = importlib.import_module("brian2.devices.device")
_brian_globals = threading.Lock()


@contextmanager
def runtime_device(dtype: Any) -> Iterator[None]:
    ours = {"codegen.target": "numpy", "codegen.runtime.numpy.discard_units": True}
    with _borrowed(_devices.runtime_device, dtype, ours):
        yield


@contextmanager
def standalone_device(dtype: Any) -> Iterator[None]:
    """A C++ device of our own. A child process would double a build's time with its imports."""
    device = CPPStandaloneDevice()
    # Brian2 would start the compiler to try each flag; and `+=` on a list changes its default too.
    with _borrowed(
        device, dtype, {"codegen.cpp.extra_compile_args": [], "codegen.cpp.headers": []}
    ):
        device.activate(build_on_run=False)
        yield


@contextmanager
def _borrowed(device: Any, dtype: Any, ours: dict[str, Any]) -> Iterator[None]:
    """A user's preferences are no part of the cache key, so they must not shape the code."""
    defaults = {
        f"{category}.{name}": preference.default
        for category, (preferences, _) in prefs.pref_register.items()
        for name, preference in preferences.items()
    }
    method_notes = logging.getLogger("brian2.stateupdaters.base.method_choice")
    with _brian_globals:
        theirs = _devices.active_device, method_notes.disabled, prefs.prefs
        try:
            # Not set_device, which would reset the options of the user's standalone device.
            _devices.active_device, method_notes.disabled = device, True
            vars(prefs)["prefs"] = defaults | ours | {"core.default_float_dtype": dtype}
            yield
        finally:
            _devices.active_device, method_notes.disabled, vars(prefs)["prefs"] = theirs
