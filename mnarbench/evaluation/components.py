"""Resolving the estimators, the imputation model and the propensity function of an evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass

from mnarbench.errors import InputError
from mnarbench.estimation.component import Component
from mnarbench.estimation.estimator_specs import (
    ConfiguredEstimator,
    EstimatorSpec,
    parse_estimator_spec,
    resolve_estimator,
)
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.kinds import IMPUTATIONS
from mnarbench.estimation.propensity.logistic import LogisticPropensity
from mnarbench.evaluation.log_sample import split_propensities
from mnarbench.evaluation.options import EstimatorSpecs, EvaluationOptions
from mnarbench.io.sources import Source
from mnarbench.io.weights import WeightSource
from mnarbench.plugins.names import iter_available_names
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import PluginRegistry

type EstimatorsByName = dict[str, Estimator | Plugin]


@dataclass(frozen=True)
class EvaluationComponents:
    """The built-in components and the user's functions that the options name.

    Attributes:
        estimators: The estimators that the user requested, if they use the default models.
        own_model_estimators: The other requested estimators, with their own models.
        names_without_parameters: The names of the requested estimators that were given none.
        imputation, imputation_name: The default imputation model, and its display name.
        propensity_source: The supplied propensities or weights, the name of a method, or None.
        propensity_function: The user's propensity model, which starts from `propensity_source`.
    """

    estimators: EstimatorsByName
    own_model_estimators: dict[str, ConfiguredEstimator]
    names_without_parameters: frozenset[str]
    imputation: ImputationModel | Plugin
    imputation_name: str
    propensity_source: Source | WeightSource | None
    propensity_function: Plugin | None

    @property
    def has_plugins(self) -> bool:
        """Whether any component is a function of the user's."""
        components = [*self.estimators.values(), self.imputation, self.propensity_function]
        for estimator in self.own_model_estimators.values():
            components += estimator.plugins
        return any(isinstance(component, Plugin) for component in components)

    @property
    def may_read_features(self) -> bool:
        """Whether a component other than the default propensity model can read features."""
        return self.has_plugins or any(
            isinstance(model.built_in, LogisticPropensity)
            for estimator in self.own_model_estimators.values()
            for model in estimator.models.values()
        )


def resolve_components(options: EvaluationOptions) -> EvaluationComponents:
    """Look up or load the components that `options` name, and reject oracles."""
    registry = PluginRegistry()
    estimators, names_without_parameters = _resolve_estimators(options.estimators, registry)
    imputation_name, imputation = registry.resolve_component(
        IMPUTATIONS, options.imputation, "imputation"
    )
    propensity_source, propensity_function = split_propensities(
        options.propensities, registry, options.weights
    )
    for name, configured in estimators.items():
        _reject_oracle(name, configured.estimator)
        for model in configured.models.values():
            _reject_oracle(name, model.built_in)
    _reject_oracle(imputation_name, imputation)
    return EvaluationComponents(
        estimators={
            name: entry.estimator for name, entry in estimators.items() if not entry.models
        },
        own_model_estimators={name: entry for name, entry in estimators.items() if entry.models},
        names_without_parameters=names_without_parameters,
        imputation=imputation,
        imputation_name=imputation_name,
        propensity_source=propensity_source,
        propensity_function=propensity_function,
    )


def _reject_oracle(name: str, component: Component | Plugin | None) -> None:
    if isinstance(component, Component) and component.reads_truth:
        raise InputError(
            f"'{name}' is an oracle: it reads unobserved ratings, which a log does not have"
        )


def _resolve_estimators(
    specs: EstimatorSpecs, registry: PluginRegistry
) -> tuple[dict[str, ConfiguredEstimator], frozenset[str]]:
    """Return the estimators of `specs` by unique name, and which of them have no parameters."""
    estimators: dict[str, ConfiguredEstimator] = {}
    names_without_parameters = set()
    for alias, spec in _pair_with_aliases(specs):
        parsed_spec = parse_estimator_spec(spec, registry)
        name, estimator = resolve_estimator(parsed_spec, registry)
        if estimator.is_custom:
            names = iter_available_names(
                alias or name, estimator, estimator.file_name, estimators, ESTIMATORS
            )
            name = next(names)
        estimators[name] = estimator
        if not parsed_spec.parameters:
            names_without_parameters.add(name)
    return estimators, frozenset(names_without_parameters)


def _pair_with_aliases(specs: EstimatorSpecs) -> list[tuple[str | None, EstimatorSpec]]:
    """Return each spec with its key in the dictionary `specs`, or with None."""
    if isinstance(specs, str) or callable(specs):
        return [(None, specs)]
    if isinstance(specs, Mapping):
        return list(specs.items())
    return [(None, spec) for spec in specs]
