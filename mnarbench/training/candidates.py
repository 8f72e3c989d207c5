"""The models that `train` fits: built-in learners and users' functions, with fixed settings."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mnarbench._utils.naming import iter_name_variants
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.evaluation.log_sample import PROPENSITIES_REMEDY
from mnarbench.learners.base import Learner
from mnarbench.learners.custom import CustomLearner
from mnarbench.learners.data import Observations
from mnarbench.learners.options import (
    OPTION_NAMES,
    LearnerOptions,
    create_learner,
    list_option_names,
    parse_options,
)
from mnarbench.learners.presets import LEARNERS
from mnarbench.plugins.plugin import Plugin, PluginSpec
from mnarbench.plugins.registry import PluginRegistry, format_call, is_function_spec, parse_call

logger = logging.getLogger(__name__)

DEFAULT_MODELS = ("MF", "MF-IPS", "MF-DR-JL")

type ModelSpecs = PluginSpec | Sequence[PluginSpec] | Mapping[str, PluginSpec]


@dataclass(frozen=True)
class Candidate:
    """A learner with its fixed settings: one row of the results table.

    Attributes:
        name: The name of the row.
        source: The name of a built-in learner, or a user's function.
        fixed_settings: The settings that are excluded from the search.
        propensity: Its own propensity model, as the name of a method or as "FILE.py:NAME", or None
            for that of the whole table.
        is_optional: Whether it is skipped if the log does not suit it. This holds for the default
            models and those of "all", which the user did not name. Comparisons ignore it.
        sweep_point: Its values of the settings in `vary`.
        base_name: `name` without `sweep_point`.
        options: The loss of a built-in learner, and the user's functions that replace its parts.
    """

    name: str
    source: str | Plugin
    fixed_settings: dict[str, float] = field(default_factory=dict)
    propensity: str | None = None
    is_optional: bool = field(default=False, compare=False)
    sweep_point: dict[str, object] = field(default_factory=dict)
    base_name: str = ""
    options: LearnerOptions = field(default_factory=dict)

    @property
    def plugins(self) -> list[Plugin]:
        """The user's functions that its fits call: the learner itself, or parts of a built-in."""
        values = [self.source, *self.options.values()]
        return [value for value in values if isinstance(value, Plugin)]

    @property
    def store_key(self) -> object:
        """The value that distinguishes its stored fits from those of other candidates."""
        settings = sorted(self.fixed_settings.items())
        if isinstance(self.source, Plugin):
            # A user's learner keeps its key when it is edited, so that `resume` can name the edit.
            return ("function", self.name), settings
        # Two closures of one definition have the same signature, so the key has the row's name.
        options = {
            name: (self.name, value.signature) if isinstance(value, Plugin) else value
            for name, value in self.options.items()
        }
        return self.source, settings, sorted(options.items())

    def get_learner(self, training_set: Observations) -> Learner:
        """Its learner. A user's function counts as weighted if `training_set` has propensities."""
        if isinstance(self.source, str):
            return create_learner(self.source, self.options)
        return CustomLearner(self.source, training_set.propensity is not None)

    def list_setting_names(self, training_set: Observations) -> list[str]:
        """The settings and options that can be fixed or varied.

        Raises:
            InputError: If the learner cannot be trained on `training_set`.
        """
        learner = self.get_learner(training_set)
        if learner.weighted and training_set.propensity is None and self.propensity is None:
            raise InputError(t"it needs the propensity of each rating. {PROPENSITIES_REMEDY}")
        names = list(learner.get_search_space(training_set))
        if isinstance(learner, CustomLearner):
            names += learner.get_keyword_names()
        else:
            names += list_option_names(str(self.source))
        return names


def resolve_candidates(models: ModelSpecs) -> list[Candidate]:
    """A uniquely named candidate for each distinct entry of `models`, or for each default model."""
    aliased_specs: list[tuple[str | None, PluginSpec]]
    if isinstance(models, Mapping):
        aliased_specs = list(models.items())
    else:
        aliased_specs = [(None, spec) for spec in to_value_list(models)]
    if not aliased_specs:
        return _create_optional_candidates(DEFAULT_MODELS)

    candidates = []
    for alias, spec in aliased_specs:
        for candidate in _resolve_spec(spec, alias):
            if candidate not in candidates:
                candidates.append(candidate)
    return _assign_unique_names(candidates)


def to_value_list(value: object) -> list[Any]:
    """The elements of `value`, or `[value]` if it is a string or not iterable."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]


def _create_optional_candidates(learner_names: Iterable[str]) -> list[Candidate]:
    return [Candidate(name, name, is_optional=True) for name in learner_names]


def _resolve_spec(spec: PluginSpec, alias: str | None) -> list[Candidate]:
    """The candidates for "all", or else the one for `spec`, named `alias` if there is one."""
    if isinstance(spec, str) and spec.casefold() == "all":
        return _create_optional_candidates(LEARNERS)
    if is_function_spec(spec):
        candidate = _resolve_custom_learner(spec)
    else:
        candidate = _resolve_built_in_learner(str(spec))
    if alias is not None:
        candidate = replace(candidate, name=str(alias))
    return [candidate]


def _resolve_custom_learner(spec: PluginSpec) -> Candidate:
    plugin = PluginRegistry().load_plugin(spec)
    row_name = format_call(plugin.name, plugin.parameters)
    if "propensity" not in plugin.parameters or "propensity" in plugin.keyword_names:
        return Candidate(row_name, plugin)
    parameters = dict(plugin.parameters)
    propensity = str(parameters.pop("propensity"))
    return Candidate(row_name, replace(plugin, parameters=parameters), propensity=propensity)


def _resolve_built_in_learner(spec: str) -> Candidate:
    requested_name, settings = parse_call(spec)
    name = resolve_name(requested_name, [*LEARNERS, "all"], "model")
    if name == "all":
        raise InputError(
            t"'{spec}' is not a model. To give all models a setting, use {Parameter('fixed')}."
        )
    row_name = format_call(name, settings)
    propensity = settings.pop("propensity", None)
    option_values = {
        key.casefold(): settings.pop(key)
        for key in list(settings)
        if key.casefold() in OPTION_NAMES
    }
    return Candidate(
        row_name,
        name,
        fixed_settings=settings,
        propensity=None if propensity is None else str(propensity),
        options=parse_options(name, option_values),
    )


def _assign_unique_names(candidates: list[Candidate]) -> list[Candidate]:
    """`candidates`, with a number appended to each name that repeats in any letter case."""
    candidate_by_folded_name: dict[str, Candidate] = {}
    for candidate in candidates:
        variants = iter_name_variants(candidate.name)
        name = next(name for name in variants if name.casefold() not in candidate_by_folded_name)
        if name != candidate.name:
            logger.info("Two models are named %s. The later is shown as %s.", candidate.name, name)
        candidate_by_folded_name[name.casefold()] = replace(candidate, name=name)
    return list(candidate_by_folded_name.values())
