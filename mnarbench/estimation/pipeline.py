"""From observed cells to estimates with intervals, for `evaluate` and for every trial."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnarbench.estimation.batch import GroundTruth, SampleBatch, UnavailableError
from mnarbench.estimation.custom import PluginImputation, call_estimator, call_propensity_model
from mnarbench.estimation.estimate import Estimate, Outcome, Pairs
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.positives import adapt_estimator
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.propensity.base import PropensityModel
from mnarbench.estimation.propensity.weights import FittedPropensity
from mnarbench.estimation.rows import Detail
from mnarbench.estimation.sample import Sample
from mnarbench.plugins.plugin import Plugin
lazy from mnarbench.estimation.engine.runner import run_built_ins


class Pipeline(NamedTuple):
    """The stages before the estimators.

    Attributes:
        propensity: The model of p̂, or None if `propensity_function` is the only source.
        imputation: The model of ê.
        propensity_function: A user's function, which receives the result of `propensity`.
        imputation_function: A user's function, which receives the result of `imputation`.
        floor: The minimum of p̂. Smaller propensities are raised to it.
    """

    propensity: PropensityModel | None
    imputation: ImputationModel
    propensity_function: Plugin | None = None
    imputation_function: Plugin | None = None
    floor: float | None = None

    def fit_propensities(self, batch: SampleBatch) -> FittedPropensity | None:
        """Fit the built-in model to `batch`. The result does not depend on the predictions."""
        if self.propensity is None:
            return None
        weights = self.propensity.fit(batch)
        if self.floor:
            return weights.clip_weights(self.floor)
        return weights

    def prepare_batch(
        self, batch: SampleBatch, weights: FittedPropensity | None, truth: GroundTruth | None = None
    ) -> SampleBatch:
        """A batch with its final weights and imputation model, ready for the estimators.

        Args:
            batch: The observed cells with their input propensities.
            weights: The result of `fit_propensities`.
            truth: Passed only to a user's function that is an oracle.
        """
        prepared = batch
        if weights is not None:
            prepared = batch.with_weights(weights)
        if self.propensity_function is not None:
            visible_truth = truth if _is_oracle_function(self.propensity_function) else None
            function_input = replace(prepared, truth=visible_truth)
            weights = call_propensity_model(self.propensity_function, function_input)
            prepared = batch.with_weights(weights.clip_weights(self.floor))
        if self.imputation_function is not None:
            visible_truth = truth if self._imputation_reads_truth else None
            prepared.imputation = PluginImputation(
                self.imputation_function, self.imputation, visible_truth
            )
        return prepared

    def get_required_detail(self, estimator: Estimator | Plugin, ranking: bool) -> Detail:
        """The detail that `estimator` and the stages before it require.

        `ranking` is whether the metric is a ranking metric.
        """
        if self.propensity is None or self.propensity_function is not None:
            return Detail.IDS
        details = [self.propensity.required_detail]
        if isinstance(estimator, Plugin):
            details.append(Detail.COUNTS)
        else:
            details.append(estimator.get_required_detail(ranking))
        if uses_imputation(estimator):
            if self.imputation_function is not None:
                return Detail.IDS
            details.append(self.imputation.required_detail)
        return max(details)

    def has_large_sample_limit(self, estimator: Estimator) -> bool:
        """Whether `estimator` and the stages before it can be fitted with p in place of o."""
        if self.propensity is None or self.propensity_function is not None:
            return False
        if not (estimator.has_limit and self.propensity.has_limit):
            return False
        if not estimator.imputes:
            return True
        return self.imputation.has_limit and self.imputation_function is None

    def is_oracle(self, estimator: Estimator | Plugin, weights_leak_ratings: bool) -> bool:
        """Whether the estimates of `estimator` depend on unobserved ratings.

        The same result marks the estimator in reports and grants it access to the truth.
        `weights_leak_ratings` is whether the weight of an unobserved cell reveals its rating.
        """
        if isinstance(estimator, Plugin):
            reads_truth = _is_oracle_function(estimator)
            reads_weights = True
        else:
            reads_leaked_ratings = estimator.reads_all_weights and weights_leak_ratings
            reads_truth = estimator.reads_truth or reads_leaked_ratings
            reads_weights = estimator.weighted or estimator.imputes or estimator.reads_random_sample
        return (
            reads_truth
            or (reads_weights and _is_oracle_function(self.propensity_function))
            or (uses_imputation(estimator) and self._imputation_reads_truth)
        )

    @property
    def _imputation_reads_truth(self) -> bool:
        return self.imputation.reads_truth or _is_oracle_function(self.imputation_function)


def _is_oracle_function(function: Plugin | None) -> bool:
    return function is not None and function.has_decorator_flag("oracle")


def uses_imputation(estimator: Estimator | Plugin) -> bool:
    """Whether `estimator` may read ê."""
    return isinstance(estimator, Plugin) or estimator.imputes


def run_estimators(
    cases: Mapping[str, tuple[Estimator | Plugin, Sequence[SampleBatch]]],
    pairs: Pairs = (),
    by_user: bool = False,
) -> dict[str, Outcome]:
    """Run several estimators on the same observed cells. The built-in ones share their passes.

    Args:
        cases: By name, an estimator and each model's batch from `prepare_batch`. The batches of
            different estimators differ at most in their access to the truth.
        pairs: Indices of models. The differences of a user's function have no interval.
        by_user: Whether users were sampled, rather than cells.
    """
    outcomes: dict[str, Outcome] = {}
    # Only estimators that read the same rows can run together.
    built_ins_by_chunks: dict[int, dict[str, tuple[Estimator, list[SampleBatch]]]] = {}
    for name, (requested_estimator, batches) in cases.items():
        try:
            estimator = adapt_estimator(requested_estimator, batches[0].all_cells)
        except UnavailableError as error:
            outcomes[name] = error.with_traceback(None)
            continue
        if isinstance(estimator, Plugin):
            outcomes[name] = _run_plugin(estimator, batches, pairs)
        else:
            split_batches = [batch.split_at_threshold(estimator.threshold) for batch in batches]
            built_ins = built_ins_by_chunks.setdefault(id(split_batches[0].chunks), {})
            built_ins[name] = estimator, split_batches
    for built_ins in built_ins_by_chunks.values():
        outcomes |= run_built_ins(built_ins, pairs, by_user)
    return outcomes


def run_estimator(
    estimator: Estimator | Plugin, batches: Sequence[SampleBatch], pairs: Pairs = ()
) -> list[Estimate]:
    """`run_estimators` for one `estimator`. Raises `UnavailableError` if it lacks an input."""
    outcome = run_estimators({"": (estimator, batches)}, pairs)[""]
    if isinstance(outcome, UnavailableError):
        raise outcome
    return outcome


def _run_plugin(plugin: Plugin, batches: Sequence[SampleBatch], pairs: Pairs) -> Outcome:
    try:
        results = [call_estimator(plugin, Sample(batch)) for batch in batches]
    except UnavailableError as error:
        return error.with_traceback(None)
    estimates = [Estimate.from_stderr(*result) for result in results]
    for first, second in pairs:
        difference = estimates[first].value - estimates[second].value
        estimates.append(Estimate.from_stderr(difference, np.nan))
    return estimates
