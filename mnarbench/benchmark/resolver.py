"""Resolving the estimators that a user asks for, and giving each a unique name."""

from collections.abc import Mapping

from mnarbench.benchmark.options import EstimatorSpecs
from mnarbench.benchmark.store.records import EstimatorVersion
from mnarbench.benchmark.store.run import Run
from mnarbench.errors import InputError, resolve_name
from mnarbench.estimation.estimator_specs import (
    ConfiguredEstimator,
    ParsedSpec,
    attach_models,
    parse_estimator_spec,
    resolve_estimator,
)
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.plugins.names import iter_available_names
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import format_call
from mnarbench.study.schema import Study, UserEstimator


class EstimatorResolver:
    """Names estimators so that two never overwrite each other, in any command on `run`."""

    def __init__(self, run: Run) -> None:
        self._registry = run.resolved_study.registry
        self._latest_versions: dict[str, EstimatorVersion] = {}  # by name
        for request in run.requests:
            for point in request.points:
                self._latest_versions |= point.estimators

    def resolve_estimators(
        self, study: Study, specs: EstimatorSpecs
    ) -> dict[str, ConfiguredEstimator]:
        """The estimators of `specs` or, if that is empty, those of `study`, by name."""
        estimators: dict[str, ConfiguredEstimator] = {}
        for alias, spec in self._parse_specs(study, specs):
            name, estimator = self._resolve_spec(study, spec)
            if estimator.is_custom:
                is_study_entry = name in study.estimators and _refers_to_name(study, spec)
                if not is_study_entry:
                    name = self._select_name(name, alias, estimator, study, estimators)
                self._latest_versions[name] = EstimatorVersion(
                    estimator.origin, estimator_signature=estimator.signature
                )
            elif alias is not None:
                raise InputError(
                    f"only a function takes a name of its own, or an estimator with its own "
                    f"models, and '{name}' is built in"
                )
            estimators[name] = estimator
        return estimators

    def _parse_specs(
        self, study: Study, specs: EstimatorSpecs
    ) -> list[tuple[str | None, ParsedSpec]]:
        """Each estimator to run, with the name that the user gave it, if any."""
        aliased_specs = specs.items() if isinstance(specs, Mapping) else [(None, s) for s in specs]
        parsed: list[tuple[str | None, ParsedSpec]] = []
        for alias, spec in aliased_specs:
            if isinstance(spec, str) and spec in study.estimators:  # Its name can be any text.
                parsed.append((alias, ParsedSpec(spec, {}, {})))
            else:
                parsed.append((alias, parse_estimator_spec(spec, self._registry)))
        are_all_custom = all(spec.is_function or spec.model_specs for _, spec in parsed)
        if not parsed or (study.keep_estimators and are_all_custom):
            return [*((None, ParsedSpec(name, {}, {})) for name in study.estimators), *parsed]
        return parsed

    def _resolve_spec(self, study: Study, spec: ParsedSpec) -> tuple[str, ConfiguredEstimator]:
        if not _refers_to_name(study, spec):
            return resolve_estimator(spec, self._registry)
        name = resolve_name(spec.target, [*ESTIMATORS, *study.estimators], "estimator")
        if name not in study.estimators:
            return resolve_estimator(spec, self._registry)

        entry, entry_models = study.get_estimator_entry(name)
        estimator: Estimator | Plugin
        if isinstance(entry, UserEstimator):
            estimator = self._registry.load_plugin(entry.function, entry.parameters)
        else:
            estimator = entry
        configured = attach_models(name, estimator, entry_models | spec.model_specs, self._registry)
        labels = configured.model_labels
        given_labels = {stage: labels[stage] for stage in labels if stage in spec.model_specs}
        return format_call(name, given_labels), configured

    def _select_name(
        self,
        name: str,
        alias: str | None,
        estimator: ConfiguredEstimator,
        study: Study,
        named_estimators: Mapping[str, ConfiguredEstimator],
    ) -> str:
        reserved_names = [*ESTIMATORS, *study.estimators]
        variants = iter_available_names(
            alias or name, estimator, estimator.file_name, named_estimators, reserved_names
        )
        if alias:  # A name that the user chose passes to the new function.
            return next(variants)
        return next(variant for variant in variants if self._may_take_name(estimator, variant))

    def _may_take_name(self, estimator: ConfiguredEstimator, name: str) -> bool:
        """Whether no other function's trials are stored under `name`."""
        version = self._latest_versions.get(name)
        if version is None:
            return True
        # The same code is the same estimator, even if its file has moved.
        has_same_code = estimator.signature == version.estimator_signature
        return has_same_code or estimator.origin == version.origin


def _refers_to_name(study: Study, spec: ParsedSpec) -> bool:
    """Whether `spec` is a name without a file or parameters, which an entry of `study` can have."""
    if spec.parameters or callable(spec.target):
        return False
    return spec.target in study.estimators or not spec.is_function
