"""Calling a user's estimator, propensity model or imputation model, and validating its result."""

import numbers
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeGuard, cast

import numpy as np

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.estimation.batch import GroundTruth, Imputer, SampleBatch, require_available
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.propensity.base import MIN_PROPENSITY
from mnarbench.estimation.propensity.weights import FittedPropensity
from mnarbench.estimation.rows import RowFunction, Rows
from mnarbench.estimation.sample import Sample
from mnarbench.plugins.plugin import Plugin, PluginError

MAX_CHECKED_TRIALS = 5
MAX_CHECKED_CELLS = 100_000  # No further trial is checked after this many cells.
ALL_ENTRIES = slice(None)


def call_estimator(plugin: Plugin, sample: Sample) -> tuple[float, float]:
    """The estimate of `plugin` on `sample`, and its standard error or NaN if it returns none.

    Raises:
        PluginError: If the function fails on a non-empty sample, or returns an invalid result.
    """
    try:
        result = plugin.call_function(sample)
    except PluginError:
        if not len(sample.count):
            return np.nan, np.nan  # As for SNIPS, an empty mask gives a missing value.
        raise
    value, stderr = _parse_estimate(plugin, result)
    if abs(value) > MAX_VALUE and len(sample.count):
        raise plugin.create_error(f"it returned {value:g}; to leave a trial out, return NaN")
    if not abs(value) <= MAX_VALUE:
        return np.nan, np.nan
    if sample.metric.reports_root:
        value = cast(float, sample.metric.compute_reported_value(value))
        stderr = stderr / (2 * value) if value else np.nan
    if stderr > MAX_VALUE:
        stderr = np.nan
    return float(value), float(stderr)


def _parse_estimate(plugin: Plugin, result: object) -> tuple[float, float]:
    """The estimate and the standard error in the `result` of `plugin`."""
    value = result
    stderr = None
    if _is_pair(result):
        value, stderr = result
    if stderr is None:
        stderr = np.nan
    if not (_is_number(value) and _is_number(stderr)):
        raise plugin.create_error(
            f"it returned {_describe_result(result)}, not a number or (estimate, standard error)"
        )
    if stderr < 0:
        raise plugin.create_error(f"it returned a negative standard error, {stderr:g}")
    return value, stderr


class PooledEstimator:
    """Calls `plugin`, an estimator marked `@with_counts`, on the trials of pooled batches.

    A result from pooled entries is used only if the function read `count` and is deterministic.
    Otherwise the trial is computed from single cells, on which `count` cannot matter.
    """

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._is_random = False

    def estimate_trial(self, batch: SampleBatch, trial: int) -> tuple[float, float]:
        """The estimate and its standard error for the trial with index `trial` in `batch`."""
        if not self._is_random:
            sample = Sample(batch, trial)
            result = call_estimator(self._plugin, sample)
            if _was_read(sample, "count") and not _was_read(sample, "rng"):
                return result
        return call_estimator(self._plugin, Sample(batch, trial, ALL_ENTRIES))

    def check_counts(self, batch: SampleBatch, trials: slice) -> None:
        """Raise `PluginError` if expanding entries into single cells changes the result.

        Among `trials` of `batch`, those with the most entries to expand are checked.
        """
        (rows,) = batch.chunks
        counts = require_available(rows.count)[:, trials]
        priority = counts.clip(0, 2).sum(axis=0)
        checked_cells = 0
        for index in np.argsort(-priority, kind="stable")[:MAX_CHECKED_TRIALS]:
            self._check_trial(batch, trials.start + index)
            checked_cells += counts[:, index].sum()
            if checked_cells > MAX_CHECKED_CELLS:
                break

    def _check_trial(self, batch: SampleBatch, trial: int) -> None:
        sample = Sample(batch, trial)
        pooled = call_estimator(self._plugin, sample)
        if _was_read(sample, "rng"):
            return
        repeated = call_estimator(self._plugin, Sample(batch, trial))
        if not np.array_equal(pooled, repeated, equal_nan=True):
            self._is_random = True
            return
        # An entry that is expanded alone dominates any unweighted statistic. That exposes a
        # quantile even where it happens to agree on the pooled and the fully expanded sample.
        single_entries = [slice(index, index + 1) for index in range(len(sample.count))]
        tolerance = 1e-6 * np.nansum(np.abs(pooled)) + 1e-12
        for entries in [ALL_ENTRIES, *single_entries]:
            expanded = call_estimator(self._plugin, Sample(batch, trial, entries))
            differs = np.abs(np.subtract(pooled, expanded)) > tolerance
            if differs.any() or np.isnan(pooled[0]) != np.isnan(expanded[0]):
                raise self._plugin.create_error(
                    "it is marked @with_counts, but does not weigh each entry by its count"
                )


def _was_read(sample: Sample, property_name: str) -> bool:
    """Whether the cached property `property_name` of `sample` has been evaluated."""
    return property_name in vars(sample)


def call_propensity_model(plugin: Plugin, batch: SampleBatch) -> FittedPropensity:
    """The weights for the p̂ that `plugin` returns on `batch`. Intervals treat them as fixed."""
    cell_count = len(batch.cells.user)
    if not cell_count:
        return _PluginWeights(np.empty(0))
    propensity = _parse_cell_values(plugin, plugin.call_function(Sample(batch)), cell_count, "p̂")
    if propensity.min() < MIN_PROPENSITY:
        raise plugin.create_error(
            f"it returned a propensity of {propensity.min():g}, which is not above 0"
        )
    above_one_count = np.count_nonzero(propensity > 1)
    if above_one_count > cell_count / 2:
        raise plugin.create_error(
            f"{above_one_count:,} of the {cell_count:,} values that it returned are above 1. "
            f"Return propensities, not weights"
        )
    return _PluginWeights(propensity)


class _PluginWeights(FittedPropensity):
    """The inverse of a `propensity` for each observed cell."""

    observed_only = True

    def __init__(self, propensity: Array) -> None:
        self._propensity = propensity

    def compute_weights(self, rows: Rows) -> Array:
        return 1 / self._propensity[rows.span]


@dataclass(frozen=True)
class PluginImputation:
    """An imputation model that calls a user's function.

    Attributes:
        plugin: The function.
        base: The model that provides `sample.imputed`.
        truth: None unless the function or `base` is an oracle.
    """

    plugin: Plugin
    base: Imputer
    truth: GroundTruth | None

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        """Call the function on `batch`, once for all estimators.

        It chooses its own weights and `get_weights` is ignored, so MRDR gets the same ê as DR.
        """
        return batch.get_or_compute("plug-in imputation", partial(self._call_plugin, batch))

    def _call_plugin(self, batch: SampleBatch) -> FittedImputation:
        cell_count = len(batch.cells.user)
        if not cell_count:
            return _PluginErrors(np.empty(0), np.nan)
        result = self.plugin.call_function(
            Sample(replace(batch, imputation=self.base, truth=self.truth))
        )
        if not (_is_pair(result) and _is_number(result[1])):
            raise self.plugin.create_error(
                f"it returned {_describe_result(result)}, "
                f"not (ê of the observed cells, Σê over all cells)"
            )
        total = result[1]
        if not abs(total) <= MAX_VALUE:
            raise self.plugin.create_error(f"it returned {total:g} as Σê over all cells")
        imputed_errors = _parse_cell_values(self.plugin, result[0], cell_count, "ê")
        return _PluginErrors(imputed_errors, float(total))


class _PluginErrors(FittedImputation):
    """The `imputed_errors` of the observed cells, and their `total` over all cells."""

    def __init__(self, imputed_errors: Array, total: float) -> None:
        self._imputed_errors = imputed_errors
        self.total = total

    def compute_residuals(self, rows: Rows) -> Array:
        return rows.error - self._imputed_errors[rows.span]


def _parse_cell_values(plugin: Plugin, result: object, cell_count: int, symbol: str) -> Array:
    """The `result` of `plugin` as `cell_count` finite floats. Errors call them `symbol`."""
    try:
        values = np.array(result, float)
    except TypeError, ValueError:
        values = None
    if values is None or values.shape != (cell_count,):
        raise plugin.create_error(
            f"it returned {_describe_result(result)}, "
            f"not {symbol} of the {cell_count:,} observed cells"
        )
    is_invalid = ~(np.abs(values) <= MAX_VALUE)
    if is_invalid.any():
        first_invalid = values[is_invalid][0]
        raise plugin.create_error(f"it returned {first_invalid:g} as the {symbol} of a cell")
    return values


def _describe_result(result: object) -> str:
    if isinstance(result, np.ndarray):
        return f"an array of shape {result.shape}"
    return f"{result!r:.60}"


def _is_pair(value: object) -> TypeGuard[tuple[object, object]]:
    return isinstance(value, tuple) and len(value) == 2


def _is_number(value: object) -> TypeGuard[float]:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
