"""The estimators of an evaluation that name their own propensity or imputation model."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import cast

from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.estimator_specs import ConfiguredEstimator
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.offsets import CrossFittedOffsets
from mnarbench.estimation.model_specs import ModelChoice, describe_own_models
from mnarbench.estimation.pipeline import Pipeline
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.evaluation.components import EstimatorsByName, EvaluationComponents
from mnarbench.evaluation.evaluator import LogEvaluator
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.log_sample import LogSample
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.out_of_range import explain_out_of_range_estimates
from mnarbench.evaluation.records import EvaluationResult
from mnarbench.io.joined_values import JoinedValues


class OwnModelEstimators:
    """Runs the estimators with models of their own, on the same ratings and population.

    The constructor raises `InputError` for a model that the log cannot provide.

    Args:
        sample: The log with the default models.
        inputs: The models' predictions.
        components: Supplies the estimators.
        options: The arguments of `evaluate`.
    """

    def __init__(
        self,
        sample: LogSample,
        inputs: LogInputs,
        components: EvaluationComponents,
        options: EvaluationOptions,
    ) -> None:
        self._sample = sample
        self._inputs = inputs
        self._components = components
        self._options = options
        for name, estimator in components.own_model_estimators.items():
            self._check_propensity_model(name, estimator.models.get("propensity"))

    def add_estimates(self, result: EvaluationResult) -> None:
        """Add their estimates to `result`, with a note that names the models."""
        groups: dict[frozendict[str, ModelChoice], dict[str, ConfiguredEstimator]]
        groups = defaultdict(dict)
        for name, estimator in self._components.own_model_estimators.items():
            groups[estimator.models][name] = estimator
        if not groups or not result.answer:
            return

        result.notes.append(self._describe_models(result))
        result.displayed_estimators += self._components.own_model_estimators
        samples_by_propensity: dict[ModelChoice | None, LogSample] = {None: self._sample}
        for models, estimators in groups.items():
            propensity = models.get("propensity")
            if propensity is not None and propensity not in samples_by_propensity:
                samples_by_propensity[propensity] = self._replace_propensity(propensity)
            sample = _replace_imputation(samples_by_propensity[propensity], models)
            evaluator = _GroupEvaluator(
                sample,
                self._inputs,
                estimators,
                self._components.names_without_parameters,
                self._options,
            )
            group_result = evaluator.compute_estimates()
            result.estimates += group_result.estimates
            result.differences += group_result.differences
            for note, metric_names in group_result.metrics_by_note.items():
                for metric_name in metric_names:
                    result.add_metric_notes(metric_name, [note])
            # The copy has fitted the propensities, which the next group can then share.
            samples_by_propensity[propensity] = _with_pipeline(
                sample, samples_by_propensity[propensity].pipeline
            )

    def _check_propensity_model(self, name: str, choice: ModelChoice | None) -> None:
        model = None if choice is None else choice.built_in
        if not isinstance(model, PropensityModel):
            return
        dataset = self._sample.dataset
        if isinstance(model, NoisyPropensity):
            raise InputError(f"{name}: the propensity model noise exists only in a study")
        if dataset.positives_only and model.is_refitted:
            raise InputError(f"{name}: {model.get_kind()} cannot be fitted to clicks alone")
        if model.reads_true_propensity and not isinstance(dataset.propensities, JoinedValues):
            raise InputError(
                t"{name} starts from supplied propensities: give {Parameter('propensities')} a "
                t"file or a column of the log"
            )
        is_designed = dataset.inclusion_probabilities is not None
        if model.reads_rating and (dataset.random_sample is None or is_designed):
            raise InputError(t"{name} needs {Parameter('random_sample')}, drawn uniformly")

    def _replace_propensity(self, choice: ModelChoice) -> LogSample:
        """Return the log with `choice`. A function alone starts from the default model."""
        pipeline = self._sample.pipeline._replace(propensity_function=choice.function)
        if choice.built_in is None:
            return _with_pipeline(self._sample, pipeline)
        model = cast(PropensityModel, choice.built_in)
        dataset = self._sample.dataset
        floor = pipeline.floor
        if not model.reads_true_propensity:
            dataset = replace(dataset, propensities=model.get_kind())
            floor = self._options.floor
        pipeline = pipeline._replace(propensity=model, floor=model.floor or floor)
        return replace(self._sample, dataset=dataset, pipeline=pipeline, has_propensities=True)

    def _describe_models(self, result: EvaluationResult) -> str:
        sentences = [
            f"By default the propensities are {result.diagnostics.propensities}, and the "
            f"imputation is {self._components.imputation_name}."
        ]
        estimators = self._components.own_model_estimators
        labels = {name: estimator.model_labels for name, estimator in estimators.items()}
        sentences += [f"{clause}." for clause in describe_own_models(labels)]
        return " ".join(sentences)


def _replace_imputation(sample: LogSample, models: Mapping[str, ModelChoice]) -> LogSample:
    """Return `sample` with the imputation model among `models`, if there is one."""
    if "imputation" not in models:
        return sample
    choice = models["imputation"]
    imputation = cast(ImputationModel, choice.built_in or CrossFittedOffsets())
    pipeline = sample.pipeline._replace(imputation=imputation, imputation_function=choice.function)
    return _with_pipeline(sample, pipeline)


def _with_pipeline(sample: LogSample, pipeline: Pipeline) -> LogSample:
    """Return `sample` with a `pipeline` of the same built-in propensity model, and keep its fit."""
    sample_copy = copy(sample)
    sample_copy.pipeline = pipeline
    return sample_copy


class _GroupEvaluator(LogEvaluator):
    """Runs only `estimators`, whose models are those of `sample`.

    Those among `default_names` have no parameters, and get the ones that suit their weights.
    """

    def __init__(
        self,
        sample: LogSample,
        inputs: LogInputs,
        estimators: Mapping[str, ConfiguredEstimator],
        default_names: frozenset[str],
        options: EvaluationOptions,
    ) -> None:
        requested = {name: configured.estimator for name, configured in estimators.items()}
        super().__init__(sample, inputs, requested, options)
        self._default_names = default_names

    def compute_estimates(self) -> EvaluationResult:
        """Return a result that has estimates and differences, but no answer or verdict."""
        result = None
        for metric in self._options.metrics:
            batches = self._create_batches(metric)
            if result is None:
                result = self._create_empty_result(next(iter(batches.values())))
            self._add_estimates(result, batches, self._create_estimators(result.diagnostics.cap))
            self._create_gains(metric, result).add_to_result(result)
            explain_out_of_range_estimates(result, batches, self._sample)
        assert result is not None
        return result

    def _create_estimators(self, cap: float) -> EstimatorsByName:
        estimators = dict(self._requested_estimators)
        for name, estimator in estimators.items():
            if name in self._default_names and isinstance(estimator, Estimator):
                estimators[name] = estimator.from_cap(cap)
        return self._drop_weighted_estimators(estimators)
