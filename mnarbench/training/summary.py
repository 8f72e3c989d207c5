"""Aggregating the fits of `train`: means over the seeds, and paired differences."""

import statistics
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

from mnarbench.metrics.base import TestSetMetric
from mnarbench.metrics.registry import get_test_metric
from mnarbench.reporting.document import capitalize_first
from mnarbench.training.differences import Comparison, compare_with_best, compute_paired_difference
from mnarbench.training.records import (
    MSE_SNIPS_KEY,
    SNIPS_SUFFIX,
    UNSHARED_SUFFIX,
    FitScore,
    MetricScore,
    TrainingRecord,
)

# For each variant of a metric, the suffix of its key and that of its title.
_TITLE_SUFFIXES = {"": "", SNIPS_SUFFIX: "-SNIPS", UNSHARED_SUFFIX: ", unshared"}
# Every row has these keys. Their value is None where the test set does not allow the variant.
_STANDARD_KEYS = ("mae", "mse", "mse_snips", "mae_unshared", "mse_unshared")


class TrainingRow(SimpleNamespace):
    """A record whose values are read as `row.mse` or as `row["ndcg@5"]`."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


class MetricColumn(NamedTuple):
    """The variant of `metric` whose key ends in `suffix`, as a column of the tables."""

    metric: TestSetMetric
    suffix: str

    @property
    def key(self) -> str:
        """Its key in a row, such as "mse_snips"."""
        return self.metric.name + self.suffix

    @property
    def std_key(self) -> str:
        """The key of its standard deviation over the seeds."""
        return f"{self.key}_std"

    @property
    def title(self) -> str:
        """Its title, such as "MSE-SNIPS"."""
        return capitalize_first(self.metric.title) + _TITLE_SUFFIXES[self.suffix]


class TrainingSummary:
    """The rows of a record. `Training` documents those that are not listed here.

    Attributes:
        fits_by_model: Each model's fit for each seed.
        columns: The requested metrics, in each variant that was measured.
        comparisons: The tests against the best model, by the key of their column.
    """

    def __init__(self, record: TrainingRecord) -> None:
        self.record = record
        self.fits_by_model: dict[str, list[FitScore]] = {}
        for fit in record.scores:
            self.fits_by_model.setdefault(fit.model, []).append(fit)
        self.columns = _list_metric_columns(record)
        self._row_keys = list(dict.fromkeys([*_STANDARD_KEYS, *record.scores[0].metrics]))

        self.scores = [self._build_score_row(fit) for fit in record.scores]
        self.models = [self._build_model_row(model) for model in self.fits_by_model]
        self.comparisons = {column.key: self._compare_with_best(column) for column in self.columns}
        self.may_be_best = {key: result.may_be_best for key, result in self.comparisons.items()}
        self.differences: list[TrainingRow] = []
        if record.baseline:
            self.differences = list(self._iter_difference_rows(record.baseline))

    def select_columns(self, is_unshared: bool) -> dict[str, MetricColumn]:
        """By heading, the columns of the unshared table if `is_unshared`, or else all others."""
        columns = {}
        for column in self.columns:
            if (column.suffix == UNSHARED_SUFFIX) == is_unshared:
                heading = capitalize_first(column.metric.title) if is_unshared else column.title
                columns[heading] = column
        return columns

    def _compare_with_best(self, column: MetricColumn) -> Comparison:
        scores_by_model = {
            model: self._get_metric_scores(model, column.key) for model in self.fits_by_model
        }
        return compare_with_best(
            scores_by_model, column.metric.higher_is_better, self.record.has_sampled_users
        )

    def _get_metric_scores(self, model: str, key: str) -> list[MetricScore]:
        fits = self.fits_by_model[model]
        if not any(key in fit.metrics for fit in fits):
            return []
        # A seed whose test set shares no cell with the log has no separate unshared variant.
        plain_key = key.removesuffix(UNSHARED_SUFFIX)
        return [fit.metrics.get(key, fit.metrics[plain_key]) for fit in fits]

    def _build_score_row(self, fit: FitScore) -> TrainingRow:
        row: dict[str, object] = {
            "model": fit.model,
            "seed": fit.seed,
            "settings": fit.settings,
            "validation_mse": None,
        }
        row[f"validation_{self.record.search_metric or 'mse'}"] = fit.validation_score
        for key in self._row_keys:
            row[key] = fit.metrics[key].value if key in fit.metrics else None
        row |= _average_snips_intervals([fit])
        row["training_curve"] = fit.training_curve
        row["test_curve"] = fit.test_curve
        return TrainingRow(**row)

    def _build_model_row(self, model: str) -> TrainingRow:
        fits = self.fits_by_model[model]
        row: dict[str, object] = {"model": model, "seeds": len(fits)}
        if varied_names := self.record.varied_setting_names:
            _, point = self.record.get_sweep_point(model)
            row["settings"] = {name: point.get(name) for name in varied_names}
        for key in self._row_keys:
            values = [score.value for score in self._get_metric_scores(model, key)]
            row[key] = statistics.fmean(values) if values else None
            row[f"{key}_std"] = statistics.stdev(values) if len(values) > 1 else None
        row |= _average_snips_intervals(fits)
        return TrainingRow(**row)

    def _iter_difference_rows(self, baseline: str) -> Iterator[TrainingRow]:
        other_models = [model for model in self.fits_by_model if model != baseline]
        for column in self.columns:
            baseline_scores = self._get_metric_scores(baseline, column.key)
            for model in other_models:
                model_scores = self._get_metric_scores(model, column.key)
                arguments = (model_scores, baseline_scores, self.record.has_sampled_users)
                result = compute_paired_difference(*arguments, len(self.fits_by_model))
                yield TrainingRow(
                    model=model,
                    baseline=baseline,
                    metric=column.key,
                    difference=result.difference,
                    low=result.low,
                    high=result.high,
                    p_value=result.p_value,
                    unadjusted_p_value=compute_paired_difference(*arguments).p_value,
                )


def _list_metric_columns(record: TrainingRecord) -> list[MetricColumn]:
    metrics = [get_test_metric(name) for name in record.metrics]
    columns = [MetricColumn(metric, suffix) for suffix in _TITLE_SUFFIXES for metric in metrics]
    return [column for column in columns if column.key in record.scores[0].metrics]


def _average_snips_intervals(fits: list[FitScore]) -> dict[str, float | None]:
    """The mean of the MSE-SNIPS intervals of `fits`.

    The held-out ratings of different seeds overlap, so more seeds do not narrow the interval.
    """
    scores = [fit.metrics[MSE_SNIPS_KEY] for fit in fits if MSE_SNIPS_KEY in fit.metrics]
    intervals = [score.interval for score in scores if score.interval is not None]
    if not intervals:
        return {"mse_snips_low": None, "mse_snips_high": None}
    lows, highs = zip(*intervals, strict=True)
    return {"mse_snips_low": statistics.fmean(lows), "mse_snips_high": statistics.fmean(highs)}
