"""Resolving an estimator together with the models that it names, as in DR(propensity=logistic)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
lazy from difflib import get_close_matches

from mnarbench._utils.hashing import hash_values
from mnarbench.errors import InputError, resolve_name
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.model_specs import (
    KINDS_BY_STAGE,
    ModelChoice,
    load_model,
    split_model_specs,
)
from mnarbench.plugins.plugin import Plugin, PluginSpec
from mnarbench.plugins.registry import PluginRegistry, format_call, is_function_spec, parse_call

# A name such as "NCIS(cap=10)" or "mine.py:my_ips", a function, or an entry of `[estimators]`.
type EstimatorSpec = PluginSpec | Mapping[str, Any]


@dataclass(frozen=True)
class ConfiguredEstimator:
    """An estimator, and the models that it uses in place of the default ones.

    Attributes:
        estimator: A built-in estimator, or a user's function.
        models: By stage: "propensity" or "imputation".
    """

    estimator: Estimator | Plugin
    models: frozendict[str, ModelChoice] = frozendict()

    @property
    def is_custom(self) -> bool:
        """Whether it is a user's function or has models of its own."""
        return isinstance(self.estimator, Plugin) or bool(self.models)

    @property
    def plugins(self) -> list[Plugin]:
        """The user's functions among the estimator and its own models."""
        stages = [self.estimator, *(model.function for model in self.models.values())]
        return [stage for stage in stages if isinstance(stage, Plugin)]

    @property
    def file_name(self) -> str | None:
        """The name of the file that defines it, if it is a user's function."""
        return Path(self.estimator.file).name if isinstance(self.estimator, Plugin) else None

    @property
    def model_labels(self) -> dict[str, str]:
        """The label of each of `models`, by stage."""
        return {stage: model.label for stage, model in self.models.items()}

    @property
    def origin(self) -> str:
        """Where its functions are defined, which an edit does not change. Empty without one."""
        origins = [plugin.origin for plugin in self.plugins]
        if len(origins) > 1:  # The store hides a path's directories only at the start of a string.
            return hash_values(origins)
        return "".join(origins)

    @property
    def signature(self) -> str:
        """A digest of its settings, source files and parameters. Empty unless it `is_custom`."""
        if isinstance(self.estimator, Plugin):
            signature = self.estimator.signature
        else:
            signature = repr(self.estimator) if self.models else ""
        if not self.models:
            return signature
        return hash_values(signature, {key: model.signature for key, model in self.models.items()})


class ParsedSpec(NamedTuple):
    """The parts of an `EstimatorSpec`.

    Attributes:
        target: A name without parameters, or a function.
        parameters: The estimator's own.
        model_specs: What `load_model` takes, by stage.
    """

    target: PluginSpec
    parameters: dict[str, Any]
    model_specs: dict[str, Any]

    @property
    def is_function(self) -> bool:
        """Whether `target` is a user's function."""
        return is_function_spec(self.target) or ":" in str(self.target)


def parse_estimator_spec(spec: EstimatorSpec, registry: PluginRegistry) -> ParsedSpec:
    """Split `spec` into its parts. A function that it names is loaded through `registry`."""
    if isinstance(spec, Mapping):
        return _parse_table(spec)
    if callable(spec):
        return ParsedSpec(spec, {}, {})
    target, arguments = parse_call(str(spec))
    parsed = ParsedSpec(target, *split_model_specs(arguments))
    if not parsed.is_function or not arguments:
        return parsed

    # A function that declares a parameter with the name of a stage receives that argument itself.
    plugin = registry.load_plugin(target)
    for name in plugin.keyword_names:
        if name in arguments and name in parsed.model_specs:
            parsed.parameters[name] = parsed.model_specs.pop(name)
    if not plugin.accepts_any_keyword:
        check_stage_spelling(parsed.parameters.keys() - set(plugin.keyword_names), plugin.name)
    return parsed


def _parse_table(table: Mapping[str, Any]) -> ParsedSpec:
    settings, model_specs = split_model_specs(table)
    if "function" in settings:
        for key in settings:
            resolve_name(key, ["function", "parameters", *KINDS_BY_STAGE], "key of an estimator")
        return ParsedSpec(settings["function"], dict(settings.get("parameters", {})), model_specs)
    if "kind" not in settings:
        raise InputError(
            f"an estimator that is a mapping needs the key kind or function, and this one has: "
            f"{', '.join(table) or 'no key'}"
        )
    return ParsedSpec(settings.pop("kind"), settings, model_specs)


def resolve_estimator(
    spec: ParsedSpec, registry: PluginRegistry
) -> tuple[str, ConfiguredEstimator]:
    """The display name and the estimator for `spec`, with the functions from `registry`."""
    if not spec.is_function:
        check_stage_spelling(spec.parameters, str(spec.target))
    name, estimator = registry.resolve_component(
        ESTIMATORS, spec.target, "estimator", spec.parameters
    )
    configured = attach_models(name, estimator, spec.model_specs, registry)
    base_name, parameters = parse_call(name) if configured.models else (name, {})
    return format_call(base_name, parameters | configured.model_labels), configured


def attach_models(
    name: str,
    estimator: Estimator | Plugin,
    model_specs: Mapping[str, Any],
    registry: PluginRegistry,
) -> ConfiguredEstimator:
    """`estimator`, which errors call `name`, with the models of `model_specs` from `registry`."""
    models = {}
    for stage in KINDS_BY_STAGE:
        if stage in model_specs:
            if not isinstance(estimator, Plugin):
                check_stage_is_used(estimator, stage)
            models[stage] = load_model(stage, model_specs[stage], f"{name}.{stage}", registry)
    return ConfiguredEstimator(estimator, frozendict(models))


def check_stage_spelling(keys: Iterable[str], estimator_name: str) -> None:
    """Raise `InputError` if one of `keys` of `estimator_name` is a misspelt name of a stage."""
    for key in keys:
        for stage in get_close_matches(key.casefold(), KINDS_BY_STAGE, n=1):
            raise InputError(f"unknown key '{key}' of {estimator_name}. Did you mean '{stage}'?")


def check_stage_is_used(estimator: Estimator, stage: str) -> None:
    """Raise `InputError` if the model of `stage` cannot affect `estimator`."""
    if stage == "imputation":
        is_used = estimator.imputes and not estimator.reads_truth
    else:
        is_used = estimator.weighted or estimator.imputes or estimator.reads_random_sample
    if not is_used:
        raise InputError(
            f"{estimator.get_kind()} does not use the {stage} model, so it cannot have its own"
        )
