"""Resolving what a user writes, a built-in's name, FILE.py:NAME or a function, to a component."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mnarbench._utils.config import TaggedConfig, parse_assignment, parse_config, to_json_compatible
from mnarbench.errors import InputError, resolve_name
from mnarbench.plugins.plugin import Plugin, PluginSpec, UserFunction

# In a study's settings, a text with this prefix stands for a function passed from Python.
PYTHON_FUNCTION_PREFIX = "python:"
_CALL_START = re.compile(r"\(\s*\w+\s*=")


def is_function_spec(spec: object) -> bool:
    """Whether `spec` is a function, or names a Python file."""
    if not isinstance(spec, str):
        return callable(spec)
    name, _ = parse_call(spec)
    return bool(re.search(r"\.py(:|$)", name, re.IGNORECASE))


def parse_call(spec: str) -> tuple[str, dict[str, Any]]:
    """The name and the parameters of a `spec` such as "NCIS(cap=10)".

    A value may itself be a call, as in "DR(propensity=mix(beta=0.3))". It is returned as text.
    """
    if _CALL_START.search(spec) and spec.count("(") != spec.count(")"):
        raise InputError(f"the parentheses of '{spec}' are not balanced")
    start = _find_argument_list(spec)
    if not start or "=" not in spec[start:]:
        return spec, {}
    parameters = {}
    for assignment in _split_arguments(spec[start + 1 : -1]):
        key, value = parse_assignment(assignment)
        if key in parameters:
            raise InputError(f"'{spec}' gives {key} twice")
        parameters[key] = value
    return spec[:start].rstrip(), parameters


def _find_argument_list(spec: str) -> int | None:
    """The index of the parenthesis that the last character of `spec` closes, if there is one."""
    if not spec.endswith(")"):
        return None
    depth = 0
    for index in reversed(range(len(spec))):
        depth += (spec[index] == ")") - (spec[index] == "(")
        if depth == 0:
            return index
    return None


def _split_arguments(text: str) -> list[str]:
    """Split `text` at the commas that are outside all brackets."""
    arguments = [""]
    depth = 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth <= 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return arguments


def format_call(name: str, parameters: Mapping[str, Any]) -> str:
    """`name` with its `parameters` in parentheses: the inverse of `parse_call`."""
    if not parameters:
        return name
    assignments = [f"{key}={str(value).removesuffix('.0')}" for key, value in parameters.items()]
    return f"{name}({', '.join(assignments)})"


class PluginRegistry:
    """Resolves the components of one command, and loads each of the user's functions once."""

    def __init__(self) -> None:
        self._functions_by_placeholder: dict[str, UserFunction] = {}
        self._plugins: dict[object, Plugin] = {}

    def resolve_component[C: TaggedConfig](
        self,
        kinds: Mapping[str, type[C]],
        spec: PluginSpec,
        noun: str,
        parameters: Mapping[str, Any] | None = None,
    ) -> tuple[str, C | Plugin]:
        """The display name and the component for `spec`.

        Args:
            kinds: The built-in classes, by name.
            spec: The name of one of them, perhaps with parameters, or a user's function.
            noun: What an error calls the component, such as "estimator".
            parameters: Add to any that `spec` has in parentheses.
        """
        name, arguments = parse_call(spec) if isinstance(spec, str) else (str(spec), {})
        arguments |= parameters or {}
        if is_function_spec(spec) or ":" in name:
            plugin = self.load_plugin(spec, parameters)
            return format_call(plugin.name, plugin.parameters), plugin
        kind = resolve_name(name, kinds, noun)
        component = parse_config(kinds[kind], arguments, kind)
        if not arguments:
            return kind, component
        settings = to_json_compatible(component)
        del settings["kind"]
        return format_call(kind, settings), component

    def load_plugin(self, spec: PluginSpec, parameters: Mapping[str, Any] | None = None) -> Plugin:
        """The user's function `spec`. `parameters` add to any that it has in parentheses."""
        all_parameters: dict[str, Any] = {}
        if isinstance(spec, str):
            name, all_parameters = parse_call(spec)
            spec = self._decode_function(name)
        all_parameters |= parameters or {}
        key = id(spec) if callable(spec) else spec
        if key not in self._plugins:
            self._plugins[key] = Plugin.load(spec)
        if not all_parameters:
            return self._plugins[key]
        bound_key = key, repr(all_parameters)
        if bound_key not in self._plugins:
            self._plugins[bound_key] = replace(self._plugins[key], parameters=all_parameters)
        return self._plugins[bound_key]

    def encode_functions(self, settings: Any) -> Any:
        """`settings` with each function replaced by a placeholder that `load_plugin` accepts."""
        if isinstance(settings, Mapping):
            return {key: self.encode_functions(value) for key, value in settings.items()}
        if not callable(settings):
            return settings
        definition = getattr(settings, "func", settings)
        placeholder = PYTHON_FUNCTION_PREFIX + getattr(definition, "__name__", "function")
        while self._functions_by_placeholder.setdefault(placeholder, settings) is not settings:
            placeholder += "'"
        return placeholder

    def _decode_function(self, name: str) -> PluginSpec:
        """The function behind `name` if that is a placeholder, and otherwise `name` itself."""
        if not name.startswith(PYTHON_FUNCTION_PREFIX):
            return name
        if name not in self._functions_by_placeholder:
            raise InputError(
                f"the function {name.removeprefix(PYTHON_FUNCTION_PREFIX)} was given from Python, "
                f"so this run can be continued only by the same call"
            )
        return self._functions_by_placeholder[name]
