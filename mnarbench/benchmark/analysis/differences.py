"""The difference of each estimator from a baseline, by a paired t-test on their shared masks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array, iter_slices
from mnarbench._utils.stats import ROUNDING_TOLERANCE, PairedDifference, run_t_test
from mnarbench.benchmark.analysis.measures import Measure
from mnarbench.benchmark.analysis.monte_carlo import (
    compute_mean,
    ignore_overflow,
    select_shared_trials,
)
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.analysis.series_record import SeriesRecord, get_series_fields


@dataclass(frozen=True)
class PairedComparison(SeriesRecord):
    """An estimator's measure minus the baseline's, in the loss's units. Below 0 it is better."""

    baseline: str
    measure: str
    pairs: int  # the number of trials in which both have an estimate
    difference: float | None
    low: float | None  # the 95% interval
    high: float | None
    p_value: float | None


def compare_with_baseline(
    performances: list[Performance], baseline_name: str, measure: Measure
) -> Iterator[PairedComparison]:
    """Yield the comparison of each other estimator with the baseline.

    Args:
        performances: The estimators of one world.
        baseline_name: The name of the baseline. If the world lacks it, nothing is yielded.
        measure: The measure to compare, which must be ranked.
    """
    by_name = {performance.metadata.estimator: performance for performance in performances}
    baseline = by_name.pop(baseline_name, None)
    if baseline is None:
        return
    for performance in by_name.values():
        test_result = _run_paired_test(performance, baseline, measure)
        yield PairedComparison(
            **get_series_fields(performance.metadata),
            baseline=baseline_name,
            measure=measure.attribute,
            **test_result._asdict(),
        )


@ignore_overflow
def _run_paired_test(
    performance: Performance, baseline: Performance, measure: Measure
) -> PairedDifference:
    assert measure.compute_scores is not None
    scores, baseline_scores = select_shared_trials(
        [measure.compute_scores(performance), measure.compute_scores(baseline)]
    )
    scores = linearize_scores(scores, measure)
    baseline_scores = linearize_scores(baseline_scores, measure)
    pair_count = len(scores)
    # An infinite error has no interval, and must not be dropped as if it were missing.
    is_finite = np.isfinite(scores).all() and np.isfinite(baseline_scores).all()
    if pair_count == 0 or not is_finite:
        return PairedDifference(pair_count)

    differences = scores - baseline_scores
    if pair_count == 1:
        return PairedDifference(pair_count, float(differences[0]))
    # Estimators that differ only by rounding errors are equal, however consistent the difference.
    if np.abs(differences).max() <= ROUNDING_TOLERANCE * np.abs(baseline_scores).max():
        return PairedDifference(pair_count, difference=0.0, low=0.0, high=0.0, p_value=1.0)
    stderr = float(differences.std(ddof=1)) / pair_count**0.5
    return run_t_test(pair_count, float(differences.mean()), stderr, pair_count - 1)


def linearize_scores(scores: Array, measure: Measure) -> Array:
    """Return a value for each trial, whose mean is `measure`, from the trials' `scores` under it.

    If `measure` is the root of the mean score, the values have the variance of the jackknife.
    """
    if not measure.has_squared_scores:
        return scores
    mean = compute_mean(scores)
    if not mean:
        return scores
    if len(scores) == 1:
        return np.sqrt(scores)
    root = math.sqrt(mean)
    influences = np.empty(len(scores))
    for trial_slice in iter_slices(0, len(scores)):
        deviations = scores[trial_slice] - mean
        leave_one_out_means = (mean - deviations / (len(scores) - 1)).clip(0)
        np.divide(deviations, root + np.sqrt(leave_one_out_means), out=influences[trial_slice])
    influences += root - float(influences.mean())
    return influences
