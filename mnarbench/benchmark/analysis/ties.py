"""Which estimators are tied for best in one world, by paired tests on their shared masks."""

import math
from collections.abc import Iterator
from statistics import NormalDist

from mnarbench._utils.arrays import Array
from mnarbench._utils.stats import ROUNDING_TOLERANCE, compute_t_ratio
from mnarbench.benchmark.analysis.differences import linearize_scores
from mnarbench.benchmark.analysis.measures import Measure
from mnarbench.benchmark.analysis.monte_carlo import (
    compute_mean,
    ignore_overflow,
    measure_mean,
    select_shared_trials,
)
from mnarbench.benchmark.analysis.performance import Performance

MIN_TRIALS_TO_RANK = 10
FAMILYWISE_LEVEL = 0.05  # the significance level of all pairs of estimators together


def get_ranking_value(performance: Performance, measure: Measure) -> float | None:
    """Return the absolute value of `measure`, by which `performance` is ranked, lowest first.

    It is None for an estimator that is not ranked: an oracle, or one with too few estimates.
    """
    if not measure.is_ranked or performance.metadata.oracle:
        return None
    defined_count = performance.series.trial_count - performance.undefined_count
    if defined_count < MIN_TRIALS_TO_RANK or not performance.is_mostly_defined:
        return None
    value = measure.get_raw_measurement(performance).value
    if value is None:
        return None
    return float(abs(value))


def find_best_estimators(performances: list[Performance], measure: Measure) -> list[str]:
    """Return the name of the best estimator, followed by those that are tied with it.

    The list stops at the first estimator that is significantly worse, so that it follows the order
    of the values. One further down can escape the test only through a high variance.

    Args:
        performances: The estimators of one world.
        measure: The measure to rank by.
    """
    names = []
    for name, is_tied in iter_ties_with_best(performances, measure):
        if not is_tied:
            break
        names.append(name)
    return names


def iter_ties_with_best(
    performances: list[Performance], measure: Measure
) -> Iterator[tuple[str, bool]]:
    """Yield each ranked estimator's name, best first, and whether it is tied with the best.

    Nothing is yielded if fewer than two estimators are ranked.

    Args:
        performances: The estimators of one world.
        measure: The measure to rank by.
    """
    ranking_values = {}
    for performance in performances:
        value = get_ranking_value(performance, measure)
        if value is not None:
            ranking_values[performance] = value
    if measure.compute_scores is None or len(ranking_values) < 2:
        return

    best, *others = sorted(ranking_values, key=ranking_values.__getitem__)
    compute_scores = ignore_overflow(measure.compute_scores)
    best_scores = compute_scores(best)
    rounding_error = ROUNDING_TOLERANCE * abs(best.metadata.truth)
    # The best is selected from the same data, so the Bonferroni correction is over all pairs.
    level = FAMILYWISE_LEVEL / math.comb(len(ranking_values), 2)
    yield best.metadata.estimator, True
    for other in others:
        is_worse = _is_significantly_worse(
            compute_scores(other), best_scores, measure, level, rounding_error
        )
        yield other.metadata.estimator, not is_worse


@ignore_overflow
def _is_significantly_worse(
    scores: Array, best_scores: Array, measure: Measure, level: float, rounding_error: float
) -> bool:
    """Whether `scores` has a higher mean than `best_scores`, by any of three tests at `level`."""
    scores, best_scores = select_shared_trials([scores, best_scores])
    if len(scores) < MIN_TRIALS_TO_RANK:
        return False
    probability = 1 - level / 2
    t_ratio = float(compute_t_ratio(len(scores) - 1, probability))
    critical_value = NormalDist().inv_cdf(probability) * t_ratio
    # Estimators that differ only by rounding errors are tied, however consistent the difference.
    tolerance = rounding_error * rounding_error + 1e-9 * abs(float(best_scores[:1000].mean()))

    if _has_higher_measure(scores, best_scores, measure, critical_value, tolerance):
        return True
    # Rare huge scores inflate the variance and defeat that t-test, so it is repeated without them.
    clipped_scores = scores.clip(None, best_scores.max())
    if _has_higher_measure(clipped_scores, best_scores, measure, critical_value, tolerance):
        return True
    # By Markov's inequality, the mean of a nonnegative score is overestimated by a factor of
    # 1 / level with a probability of at most level.
    if scores.min() < 0:
        return False
    mean_lower_bound = level * float(scores.mean())
    return _has_positive_mean(mean_lower_bound - best_scores, critical_value, tolerance)


def _has_higher_measure(
    scores: Array, best_scores: Array, measure: Measure, critical_value: float, tolerance: float
) -> bool:
    """Apply the t-test of `compare_with_baseline`, if the mean scores differ by `tolerance`."""
    mean_difference = compute_mean(scores - best_scores) or 0
    if mean_difference == math.inf:
        return True
    if mean_difference <= tolerance:
        return False
    differences = linearize_scores(scores, measure) - linearize_scores(best_scores, measure)
    return _has_positive_mean(differences, critical_value, tolerance=0)


def _has_positive_mean(differences: Array, critical_value: float, tolerance: float) -> bool:
    """Whether the mean of `differences` exceeds `critical_value` stderrs, and `tolerance`."""
    mean, mcse = measure_mean(differences)
    if mean == math.inf:
        return True
    threshold = max(critical_value * (mcse or 0), tolerance)
    return (mean or 0) > threshold
