"""Collecting the source files of a plug-in by following its import statements."""

import ast
import importlib
import importlib.util
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple

from mnarbench._utils.files import register_input
from mnarbench._utils.hashing import hash_bytes

# The module name of the plug-in's own file, which may be called random.py and import random.
MAIN_MODULE = "__plugin__"


class SourceFile(NamedTuple):
    """A module's file, with its content at the time it was read."""

    path: Path
    content: bytes


class SourceTree:
    """A Python file and the user's modules that it imports, directly or indirectly.

    Args:
        path: The file. Modules in its directory are read at once. Those on `sys.path` are read by
            `resolve_imports`, because importing the file can change `sys.path`.

    Attributes:
        files: The source of each module, by module name.
    """

    def __init__(self, path: Path) -> None:
        self.files: dict[str, SourceFile] = {}
        self._directory = path.parent
        self._unresolved: set[str] = set()
        importlib.invalidate_caches()
        self._read_module(MAIN_MODULE, path)

    def resolve_imports(self, package: str | None = None) -> None:
        """Read the imported modules that are on `sys.path`: all, or those of one `package`."""
        while names := [n for n in self._unresolved if package in (None, get_top_level_name(n))]:
            name = min(names)
            if location := find_module_path(get_top_level_name(name)):
                is_package = location.name == "__init__.py"
                self._read_module_with_parents(name, location.parents[1 if is_package else 0])
            self._unresolved.discard(name)

    def contains_module(self, name: str) -> bool:
        """Whether `import name` refers to one of these modules."""
        package = get_top_level_name(name)
        self.resolve_imports(package)
        return package in self.files

    def _read_module_with_parents(self, name: str, root: Path) -> bool:
        """Read the module `name` and its parent packages. Returns whether they are in `root`."""
        parts = name.split(".")
        top_directory = root / parts[0]
        is_new_package = parts[0] not in self.files and (top_directory / "__init__.py").is_file()
        if is_new_package and any(top_directory.rglob(f"*{EXTENSION_SUFFIXES[-1]}")):
            return False  # An extension module cannot be imported twice.
        for depth in range(1, len(parts) + 1):
            module_name = ".".join(parts[:depth])
            if module_name in self.files:
                continue
            directory = root.joinpath(*parts[:depth])
            package_file = directory / "__init__.py"
            module_file = Path(f"{directory}.py")
            if package_file.is_file():
                self._read_module(module_name, package_file)
            elif module_file.is_file():
                self._read_module(module_name, module_file)
            elif directory.is_dir() and not is_installed(module_name):
                self.files[module_name] = SourceFile(package_file, b"")  # a namespace package
        return parts[0] in self.files

    def _read_module(self, module_name: str, path: Path) -> None:
        content = path.read_bytes()
        register_input(path)
        self.files[module_name] = SourceFile(path, content)
        try:
            tree = ast.parse(content)
        except SyntaxError, ValueError:
            return  # Importing the module reports the error, with its line.
        package = module_name if path.name == "__init__.py" else module_name.rpartition(".")[0]
        root = path.parents[len(package.split(".")) if package else 0]
        for name in _list_imports(tree, package):
            top_level = get_top_level_name(name)
            if top_level == "mnarbench" or (module_name == MAIN_MODULE and top_level == path.stem):
                continue
            if self._read_module_with_parents(
                name, self._directory
            ) or self._read_module_with_parents(name, root):
                continue
            if not is_installed(top_level):
                self._unresolved.add(name)

    def hash_files(self) -> dict[str, str]:
        """The digest of each file, by path, in the order of the module names."""
        sources = [self.files[name] for name in sorted(self.files)]
        return {str(source.path): hash_bytes(source.content) for source in sources}


def get_top_level_name(module_name: str) -> str:
    """The first component of a dotted `module_name`."""
    return module_name.partition(".")[0]


def find_module_path(name: str) -> Path | None:
    """The file, or else the directory, from which the top-level module `name` would be imported."""
    try:
        spec = importlib.util.find_spec(name)
    except ImportError, ValueError:
        return None
    if spec is None:
        return None
    if spec.has_location:
        return Path(str(spec.origin))
    return next(map(Path, spec.submodule_search_locations or ()), None)


def is_installed(module_name: str) -> bool:
    """Whether `module_name` belongs to a library, as opposed to code that the user edits."""
    top_level = get_top_level_name(module_name)
    if top_level == "mnarbench":
        return True
    if top_level == "__main__" or (path := find_module_path(top_level)) is None:
        return top_level in sys.stdlib_module_names
    in_site_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_site_packages or path.is_relative_to(sysconfig.get_path("stdlib"))


def _list_imports(tree: ast.AST, package: str) -> list[str]:
    """The absolute name of everything that `tree`, a module in `package`, imports."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else ""
            for alias in node.names:
                names.append(".".join(filter(None, [parent, node.module, alias.name])))
    return names
