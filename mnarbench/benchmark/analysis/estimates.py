"""All performance measures of a series in one record, for JSON, CSV and `Results.estimates`."""

from dataclasses import dataclass

from mnarbench.benchmark.analysis.measures import MEASURES
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.analysis.series_record import SeriesRecord, get_series_fields
from mnarbench.benchmark.analysis.ties import find_best_estimators
from mnarbench.benchmark.store.records import Series


@dataclass(frozen=True)
class PerformanceRecord(SeriesRecord):
    """The measures of one estimator in one world. `_mcse` is a Monte Carlo standard error."""

    trials: int
    undefined: int  # the number of trials that gave no estimate, which the measures exclude
    expected: float | None  # the estimate's large-sample value
    mean: float | None
    bias: float | None
    bias_mcse: float | None
    std: float | None
    std_mcse: float | None
    rmse: float | None
    rmse_mcse: float | None
    mean_absolute_error: float | None
    mean_absolute_error_mcse: float | None
    coverage: float | None  # over the trials that have an interval
    coverage_mcse: float | None
    width: float | None
    width_mcse: float | None
    rank: str | None  # by RMSE: "best" for a single best estimator, "tied" for each of several
    binds: bool | None  # whether its cap or threshold ever changed a weight
    intervals: float  # the fraction of the trials that have an interval
    absolute_error_std: float | None
    relative_width: float | None  # the median width, divided by that of ± 1.96 RMSE
    relative_width_mcse: float | None


def build_performance_records(block: list[Series]) -> list[PerformanceRecord]:
    """Return a record for each series of `block`, which holds the series of one world."""
    performances = [Performance(series) for series in block]
    best_estimators = find_best_estimators(performances, MEASURES["rmse"])
    ranks = dict.fromkeys(best_estimators, "best" if len(best_estimators) == 1 else "tied")
    return [
        _build_record(performance, ranks.get(performance.metadata.estimator))
        for performance in performances
    ]


def _build_record(performance: Performance, rank: str | None) -> PerformanceRecord:
    std = performance.std
    relative_width = performance.relative_width
    return PerformanceRecord(
        **get_series_fields(performance.metadata),
        trials=performance.series.trial_count,
        undefined=performance.undefined_count,
        expected=performance.metadata.expected,
        mean=performance.estimate.value,
        bias=performance.bias.value,
        bias_mcse=performance.bias.mcse,
        std=std.value,
        std_mcse=std.mcse,
        rmse=performance.rmse.value,
        rmse_mcse=performance.rmse.mcse,
        mean_absolute_error=performance.mean_absolute_error.value,
        mean_absolute_error_mcse=performance.mean_absolute_error.mcse,
        coverage=performance.coverage.value,
        coverage_mcse=performance.coverage.mcse,
        width=performance.width.value,
        width_mcse=performance.width.mcse,
        rank=rank,
        binds=performance.series.binds,
        intervals=performance.interval_fraction,
        absolute_error_std=performance.absolute_error_std.value,
        relative_width=relative_width.value,
        relative_width_mcse=relative_width.mcse,
    )
