"""Importing a plug-in's modules as a private package.

Each load gets a package of its own, so module-level code runs again and two plug-ins can each have
a `helper.py`. Import statements are redirected to that package, also those inside a function.
"""

import builtins
import importlib
import os
import sys
import weakref
from collections.abc import Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from mnarbench.plugins.sources import MAIN_MODULE, SourceTree, get_top_level_name

PACKAGE_PREFIX = "_mnarbench_plugin_"

_packages: weakref.WeakValueDictionary[str, PrivatePackage] = weakref.WeakValueDictionary()


class PrivatePackage:
    """The modules of a plug-in. They leave `sys.modules` when this object is garbage collected.

    Args:
        sources: The source of each module.
        name: The package's name in `sys.modules`. By default, a new one.
    """

    def __init__(self, sources: SourceTree, name: str | None = None) -> None:
        self.sources = sources
        self.name = name or PACKAGE_PREFIX + os.urandom(8).hex()
        _packages[self.name] = self
        weakref.finalize(self, _unload_package, self.name)

    def import_main_module(self) -> ModuleType:
        """Import the plug-in's own file, unless this process has imported it already."""
        if _IMPORTER not in sys.meta_path:
            sys.meta_path.insert(0, _IMPORTER)
        module = importlib.import_module(f"{self.name}.{MAIN_MODULE}")
        self.sources.resolve_imports()
        return module

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_package, (self.sources, self.name)


def _restore_package(sources: SourceTree, name: str) -> PrivatePackage:
    return _packages.get(name) or PrivatePackage(sources, name)


def _unload_package(package_name: str) -> None:
    for name, module in sys.modules.copy().items():
        # The module's own name also identifies the aliases that `_redirect_import` adds.
        if isinstance(module, _PrivateModule) and module.__name__.startswith(package_name):
            sys.modules.pop(name, None)


class _PrivateModule(ModuleType):
    """A module that `_Importer` created."""


class _Importer(MetaPathFinder, Loader):
    """The finder and loader of all private packages."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        package_name, _, module_name = name.partition(".")
        if not package_name.startswith(PACKAGE_PREFIX):
            return None
        package = _packages.get(package_name)
        # Numba's cache of a user's kernel imports the package of an earlier load, by name.
        if package is None or not module_name:
            return ModuleSpec(name, self, is_package=True)
        source = package.sources.files.get(module_name)
        if source is None:
            return None
        is_package = source.path.name == "__init__.py"
        spec = ModuleSpec(name, self, origin=str(source.path), is_package=is_package)
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _PrivateModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        package_name, _, module_name = module.__name__.partition(".")
        package = _packages.get(package_name)
        if package is None or not module_name:
            return
        import_function = partial(_redirect_import, package_name, package.sources)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_function}
        source = package.sources.files[module_name]
        exec(compile(source.content, source.path, "exec"), vars(module))


def _redirect_import(
    package_name: str,
    sources: SourceTree,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    """`__import__` for the modules of the private package `package_name`."""
    if level or not sources.contains_module(name):
        return builtins.__import__(name, globals, locals, fromlist, level)
    private_name = f"{package_name}.{name}"
    module = builtins.__import__(private_name, globals, locals, fromlist)
    if fromlist == []:  # pickle imports in this way, and then looks up `name` in sys.modules.
        sys.modules[name] = sys.modules[private_name]
    if fromlist:
        return module
    return sys.modules[f"{package_name}.{get_top_level_name(name)}"]


_IMPORTER = _Importer()
