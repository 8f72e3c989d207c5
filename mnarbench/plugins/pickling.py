"""Pickling a user's function for a process that lacks the user's modules, or has old copies."""

import io
import operator
import sys
import threading
from collections.abc import Collection
from contextlib import ExitStack
from types import LazyImportType
from typing import Any

import cloudpickle

from mnarbench.plugins.loader import PACKAGE_PREFIX
from mnarbench.plugins.sources import get_top_level_name

_registry_lock = threading.Lock()  # cloudpickle's registry of modules belongs to the process.


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # A function's globals hold a placeholder until a `lazy import` is first used.
        if isinstance(value, LazyImportType):
            return operator.getitem, ([value.resolve()], 0)
        return super().reducer_override(value)


def pickle_with_modules(value: object, module_names: Collection[str]) -> bytes:
    """Pickle `value`. Code from `module_names` and from private packages is copied into it."""
    with _registry_lock, ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for name, module in sys.modules.copy().items():
            if get_top_level_name(name) not in module_names and not name.startswith(PACKAGE_PREFIX):
                continue
            is_alias = getattr(module, "__name__", None) != name
            if not is_alias and name not in registered:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        buffer = io.BytesIO()
        _Pickler(buffer).dump(value)
        return buffer.getvalue()
