"""A user's function of any kind: an estimator, a propensity or imputation model, or a learner."""

import inspect
import json
import os
import pickle
import traceback
from annotationlib import Format
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from mnarbench._utils.hashing import hash_bytes, hash_values
from mnarbench.errors import InputError, Message, resolve_name
from mnarbench.plugins.opened_files import OpenedFiles
lazy from mnarbench.plugins.loader import PrivatePackage
lazy from mnarbench.plugins.pickling import pickle_with_modules
lazy from mnarbench.plugins.sources import SourceTree, get_top_level_name, is_installed

type UserFunction = Callable[..., Any]
type PluginCode = UserFunction | PrivatePackage
type PluginSpec = str | UserFunction


class PluginError(InputError):
    """A user's function raised, or returned something that cannot be used."""


@dataclass(frozen=True, eq=False)
class Plugin:
    """A function with its parameters. It can be hashed, and pickled for a worker on another disk.

    Attributes:
        name: The function's name.
        origin: FILE:NAME of its definition, which an edit does not change.
        code: The function itself, or the private package that holds its file.
        source_digests: The digest of its file and of each of the user's modules that the file
            imports, by path.
        opened_files: The data files that it has been seen to read.
        module_names: For a function passed from Python, the top-level names of those modules.
        parameters: Passed to the function by keyword. `dataclasses.replace` gives a plug-in with
            other parameters without reading the files again.
    """

    name: str
    origin: str
    code: PluginCode = field(repr=False)
    source_digests: dict[str, str] = field(repr=False)
    opened_files: OpenedFiles = field(repr=False)
    module_names: frozenset[str] = field(default=frozenset(), repr=False)
    parameters: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, spec: PluginSpec, parameters: dict[str, Any] | None = None) -> Plugin:
        """The plug-in for a function or for FILE.py:NAME, with keyword `parameters`.

        A file is imported at once, so that a broken one raises `InputError` before any work.
        """
        if callable(spec):
            return cls._from_function(spec, dict(parameters or {}))
        file, _, name = spec.rpartition(":")
        if not file.endswith(".py") or not name:
            raise InputError(f"'{spec}' must name a function too, as in FILE.py:FUNCTION")
        path = Path(file).resolve()
        try:
            package = PrivatePackage(SourceTree(path))
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        opened_files = OpenedFiles()
        with opened_files.record_opens():
            _import_function(package, name, str(path))
        digests = package.sources.hash_files()
        origin = f"{path}:{name}"
        return cls(name, origin, package, digests, opened_files, parameters=dict(parameters or {}))

    @classmethod
    def _from_function(cls, function: UserFunction, parameters: dict[str, Any]) -> Plugin:
        definition = inspect.unwrap(getattr(function, "func", function))
        name = getattr(definition, "__name__", type(definition).__name__)
        module = inspect.getmodule(definition)
        module_name = getattr(module, "__name__", "")
        path = Path(getattr(module, "__file__", None) or module_name).resolve()
        digests = {}
        module_names = set()
        if path.suffix == ".py" and path.is_file() and not is_installed(module_name):
            sources = SourceTree(path)
            sources.resolve_imports()
            digests = sources.hash_files()
            module_names = set(map(get_top_level_name, [module_name, *sources.files]))
        origin = f"{path}:{name}"
        return cls(
            name, origin, function, digests, OpenedFiles(), frozenset(module_names), parameters
        )

    @cached_property
    def signature(self) -> str:
        """A digest of the name, the source files and the parameters.

        An equal signature does not imply equal results: a function can read anything.
        """
        arguments: dict[str | int, object] = dict(sorted(self.parameters.items()))
        if isinstance(self.code, partial):
            arguments = dict(enumerate(self.code.args)) | self.code.keywords | arguments
        argument_digests = {key: _hash_argument(value) for key, value in arguments.items()}
        return hash_values(self.name, list(self.source_digests.values()), argument_digests)

    @property
    def _identity(self) -> tuple[object, ...]:
        # Two closures of one definition have the same origin and signature.
        return self.origin, self.signature, id(self.code) if callable(self.code) else None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Plugin) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def keyword_names(self) -> list[str]:
        """The names of the parameters that the function declares after its first."""
        keyword_kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
        return [entry.name for entry in self._list_parameters()[1:] if entry.kind in keyword_kinds]

    @property
    def accepts_any_keyword(self) -> bool:
        """Whether the function has a parameter such as `**options`."""
        return any(entry.kind is entry.VAR_KEYWORD for entry in self._list_parameters())

    def _list_parameters(self) -> list[inspect.Parameter]:
        try:
            signature = inspect.signature(self._function, annotation_format=Format.STRING)
        except ValueError:  # A compiled function may have no signature.
            return [inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)]
        return list(signature.parameters.values())

    def bind_parameters(self) -> UserFunction:
        """The function with its parameters bound."""
        return partial(self._function, **self.parameters)

    def has_decorator_flag(self, flag_name: str) -> bool:
        """Whether a decorator such as `with_counts` has set the attribute `flag_name`."""
        return bool(getattr(self._function, flag_name, False))

    def call_function(self, *arguments: object, **keywords: object) -> Any:
        """Call the function. Whatever it raises becomes a `PluginError` that names the line."""
        function = self._function
        try:
            with np.errstate(all="ignore"), self.opened_files.record_opens():
                return function(*arguments, **(self.parameters | keywords))
        except (Exception, SystemExit) as error:
            raise PluginError(_describe_exception(error, self.file)) from None

    def create_error(self, problem: Message) -> PluginError:
        """An error that puts the function's file and line before `problem`."""
        code = getattr(self._function, "__code__", None)
        if code is None:
            return PluginError(t"{self.origin}: {problem}")
        return PluginError(t"{code.co_filename}, line {code.co_firstlineno}: {problem}")

    @property
    def file(self) -> str:
        """The path of the file that defines the function."""
        return self.origin.rpartition(":")[0]

    @cached_property
    def _function(self) -> UserFunction:
        if callable(self.code):
            return self.code
        return _import_function(self.code, self.name, self.file)

    def __getstate__(self) -> bytes:
        state = {key: value for key, value in vars(self).items() if key != "_function"}
        try:
            return pickle_with_modules(state, self.module_names)
        except Exception as error:
            raise PluginError(
                f"{self.name} cannot be sent to a worker: {error}. Give it as FILE.py:NAME."
            ) from None

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))


def _hash_argument(value: object) -> str:
    """A digest of the content of `value`, or a random one if it cannot be pickled."""
    # Pickle's bytes also depend on which equal strings are one object, so settings use JSON.
    with suppress(TypeError, ValueError):
        return hash_values(json.dumps(value))
    try:
        return hash_bytes(pickle.dumps(value))
    except Exception:  # An object's __reduce__ can raise anything.
        return os.urandom(8).hex()


def _import_function(package: PrivatePackage, name: str, file: str) -> UserFunction:
    """The callable `name` of the main module of `package`, whose source is `file`."""
    try:
        module = package.import_main_module()
        # Unlike the module's dictionary, getattr resolves a `lazy import`.
        function = getattr(module, name, None)
        if not callable(function):
            names = [key for key in dir(module) if callable(getattr(module, key))]
    except (Exception, SystemExit) as error:
        raise PluginError(_describe_exception(error, file)) from None
    if not callable(function):
        function = getattr(module, resolve_name(name, names, f"function in {file}:"))
    return cast(UserFunction, function)


def _describe_exception(error: BaseException, file: str) -> Message:
    """`error` after its location: the last line of `file` that led to it, if there is one."""
    if isinstance(error, SyntaxError):
        return f"{error.filename or file}, line {error.lineno}: SyntaxError: {error.msg}"
    internal_prefixes = str(Path(__file__).parent), "<frozen"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(internal_prefixes)
    ]
    file_frames = [frame for frame in frames if frame.filename == file]
    location = file
    if frames:
        frame = file_frames[-1] if file_frames else frames[0]
        location = f"{frame.filename}, line {frame.lineno}"
    return t"{location}: {type(error).__name__}: {error}"
