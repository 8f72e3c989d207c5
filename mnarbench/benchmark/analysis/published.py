"""The comparison of a run with the published figures that its study cites."""

from dataclasses import dataclass

from mnarbench.benchmark.analysis.measures import BIAS_AND_STD
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.analysis.series_record import SeriesRecord, get_series_fields
from mnarbench.benchmark.store.records import RunData, Series
from mnarbench.errors import InputError, Parameter
from mnarbench.metrics.registry import get_metric


@dataclass(frozen=True)
class PublishedComparison(SeriesRecord):
    """A measured value and the published one. All values but the truth are in `unit`."""

    unit: str
    trials: int
    ours: float | None
    published: float
    difference: float | None
    our_std: float | None
    published_std: float | None
    std_difference: float | None


def compare_with_published(run: RunData) -> list[PublishedComparison]:
    """Return a record for each series of `run` for which its study has a published figure.

    Raises:
        InputError: If there is no such series, or if `run` is a sweep.
    """
    published = run.study.published
    if published is None:
        raise InputError(f"the study {run.study.name} has no published figures")
    if run.vary:
        raise InputError(
            t"published figures apply to the study itself, not to a sweep: "
            t"add {Parameter('sweep', False)}"
        )

    comparisons = []
    for series in run.series:
        metadata = series.metadata
        published_values = published.figures.get(metadata.scenario, {}).get(metadata.estimator)
        if metadata.loss == published.loss and published_values:
            comparisons.append(_compare_series(series, published_values, published.unit))
    if not comparisons:
        raise InputError(
            f"the published figures are for {get_metric(published.loss).title}, and this "
            f"run has none of them. Add them with: mnarbench estimate --loss {published.loss}"
        )
    return comparisons


def _compare_series(
    series: Series, published_values: tuple[float, ...], unit: str
) -> PublishedComparison:
    """`published_values` holds the value and, if the paper gives it, the standard deviation."""
    value, std = _measure_in_published_unit(Performance(series), unit)
    published_value = published_values[0]
    published_std = published_values[1] if len(published_values) > 1 else None
    return PublishedComparison(
        **get_series_fields(series.metadata),
        unit=unit,
        trials=series.trial_count,
        ours=value,
        published=published_value,
        difference=_subtract_if_defined(value, published_value),
        our_std=std,
        published_std=published_std,
        std_difference=_subtract_if_defined(std, published_std),
    )


def _measure_in_published_unit(
    performance: Performance, unit: str
) -> tuple[float | None, float | None]:
    """Return the value and its standard deviation in `unit`, a value of `PublishedTable.unit`."""
    if unit == "estimate":
        return performance.estimate.value, performance.std.value
    bias_percent, std_percent = BIAS_AND_STD.get_value_and_margin(performance)
    if bias_percent is None:
        return None, None
    if unit == "unsigned-percent":
        return abs(bias_percent), std_percent
    relative_std = None if std_percent is None else std_percent / 100
    return bias_percent / 100, relative_std


def _subtract_if_defined(left: float | None, right: float | None) -> float | None:
    if left is None or right is None:
        return None
    return left - right
