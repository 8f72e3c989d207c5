"""The propensity model or imputation model that a single estimator names for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import structs

from mnarbench._utils.config import (
    get_config_keys,
    parse_config,
    parse_tagged_config,
    to_json_compatible,
)
from mnarbench._utils.hashing import hash_values
from mnarbench.errors import InputError, resolve_name
from mnarbench.estimation.component import ExtensibleComponent
from mnarbench.estimation.kinds import IMPUTATIONS, PROPENSITY_MODELS
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import (
    PYTHON_FUNCTION_PREFIX,
    PluginRegistry,
    format_call,
    is_function_spec,
    parse_call,
)

KINDS_BY_STAGE: Mapping[str, Mapping[str, type[ExtensibleComponent]]] = {
    "propensity": PROPENSITY_MODELS,
    "imputation": IMPUTATIONS,
}
_FUNCTION_KEYS = get_config_keys(ExtensibleComponent)


@dataclass(frozen=True)
class ModelChoice:
    """A built-in model, a user's function, or a function that starts from a built-in model.

    Attributes:
        built_in: Has no `function`. If it is None, `function` starts from the default model.
        function: The user's function, if there is one.
        label: How tables name it, as in "mix(beta=0.3)" or "mine.py:calibrate".
    """

    built_in: ExtensibleComponent | None
    function: Plugin | None
    label: str = field(compare=False)

    @property
    def signature(self) -> str:
        """A digest of the settings, and of the function's source files and parameters."""
        return hash_values(repr(self.built_in), self.function and self.function.signature)

    def replace_default[M: ExtensibleComponent](self, default: M) -> M:
        """The settings that an estimator with this choice uses in place of `default`."""
        model: Any = self.built_in or default
        if self.function is not None:
            parameters = self.function.parameters or None
            model = structs.replace(model, function=self.function.origin, parameters=parameters)
        settings: M = model
        return settings


def split_model_specs(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate an estimator's own `settings` from its models, which are returned by stage."""
    own_settings = {}
    model_specs = {}
    for key, value in settings.items():
        if key.casefold() in KINDS_BY_STAGE:
            model_specs[key.casefold()] = value
        else:
            own_settings[key] = value
    return own_settings, model_specs


def expand_model_spec(spec: object) -> object:
    """The table for a `spec` such as "mix(beta=0.3)" or "FILE.py:NAME", or for a function.

    Any other value is returned as it is.
    """
    if callable(spec):
        return {"function": spec}
    if not isinstance(spec, str):
        return spec
    name, parameters = parse_call(spec)
    if not is_function_spec(spec) and ":" not in name:
        return {"kind": name, **parameters}
    if parameters:
        return {"function": name, "parameters": parameters}
    return {"function": name}


def validate_model_spec(stage: str, spec: object, table_name: str) -> dict[str, Any]:
    """Return `spec` as a table with canonical keys and values, without loading its function.

    Args:
        stage: A key of `KINDS_BY_STAGE`.
        spec: What `expand_model_spec` takes, or a table like a study's `[propensity]`.
        table_name: The dotted key of `spec`, for error messages.
    """
    table = expand_model_spec(spec)
    if not isinstance(table, Mapping):
        raise InputError(f"{table_name} must be a kind or FILE.py:NAME, not {spec!r:.60}")
    settings = {key: value for key, value in table.items() if key not in _FUNCTION_KEYS}
    function_settings = {key: table[key] for key in _FUNCTION_KEYS if table.get(key)}
    function = function_settings.get("function")
    if function is None and function_settings:
        raise InputError(f"{table_name}.parameters need {table_name}.function to take them")
    checked_function = "" if callable(function) else function
    parse_config(
        ExtensibleComponent, function_settings | {"function": checked_function}, table_name
    )
    if function is not None and not settings:
        return function_settings

    model = parse_tagged_config(KINDS_BY_STAGE[stage], settings, table_name)
    given_keys = {key.casefold() for key in settings}
    all_settings = to_json_compatible(model)
    given_settings = {key: value for key, value in all_settings.items() if key in given_keys}
    return given_settings | function_settings


def load_model(stage: str, spec: object, table_name: str, registry: PluginRegistry) -> ModelChoice:
    """The model for `spec`, with its function from `registry`. See `validate_model_spec`."""
    settings = validate_model_spec(stage, spec, table_name)
    function_spec = settings.pop("function", None)
    parameters = settings.pop("parameters", None)
    built_in = None
    plugin = None
    if settings:
        built_in = parse_tagged_config(KINDS_BY_STAGE[stage], settings, table_name)
    if function_spec is not None:
        plugin = registry.load_plugin(function_spec, parameters)
        _check_parameter_names(plugin)
        settings["function"] = plugin.name if callable(plugin.code) else plugin.origin
        settings["parameters"] = plugin.parameters
    return ModelChoice(built_in, plugin, describe_model(settings))


def describe_model(model: ExtensibleComponent | Mapping[str, Any]) -> str:
    """A `model` or its table as text, such as "mix(beta=0.3)" or "logistic + mine.py:calibrate"."""
    table = model if isinstance(model, Mapping) else to_json_compatible(model)
    settings = {key: value for key, value in table.items() if value is not None}
    function = settings.pop("function", None)
    parameters = settings.pop("parameters", {})
    labels = []
    if settings:
        labels.append(format_call(settings.pop("kind"), settings))
    if function:
        if Path(function).is_absolute():  # The user's directories stay private.
            function = Path(function).name
        labels.append(format_call(function.removeprefix(PYTHON_FUNCTION_PREFIX), parameters))
    return " + ".join(labels)


def describe_own_models(labels: Mapping[str, Mapping[str, str]]) -> list[str]:
    """A clause for each estimator whose name does not state its own models.

    Args:
        labels: The labels of the models, by estimator and then by stage.
    """
    clauses = []
    for name, labels_by_stage in labels.items():
        is_stated = all(f"{stage}={label}" in name for stage, label in labels_by_stage.items())
        if not is_stated:
            clauses.append(f"{name} has {format_model_labels(labels_by_stage)}")
    return clauses


def format_model_labels(labels_by_stage: Mapping[str, str]) -> str:
    """`labels_by_stage` as text, such as "propensity logistic and imputation bins"."""
    return " and ".join(f"{stage} {label}" for stage, label in labels_by_stage.items())


def _check_parameter_names(plugin: Plugin) -> None:
    """Raise `InputError` for a parameter that the function of `plugin` does not accept."""
    if plugin.accepts_any_keyword:
        return
    for name in plugin.parameters:
        if name not in plugin.keyword_names:
            expected_name = resolve_name(name, plugin.keyword_names, f"parameter of {plugin.name}")
            raise InputError(f"the parameter '{name}' of {plugin.name} is spelled {expected_name}")
