"""The tail bounds and the bias lemma, checked against the trials.

The theory needs Ê and P̂ that do not depend on the mask. So the checks use the estimates with both
held at their limits, on the same masks as the refitted ones.
"""

import math
from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.stats import ROUNDING_TOLERANCE
from mnarbench.benchmark.analysis.monte_carlo import drop_nan, ignore_overflow, measure_mean
from mnarbench.benchmark.analysis.series_record import SeriesRecord, get_series_fields
from mnarbench.benchmark.store.records import Series
from mnarbench.simulation.binomial import compute_binomial_cdf

# For a bound whose violation rate is exactly η, the probability of each definite verdict.
HOLDS_LEVEL = 0.05
VIOLATED_LEVEL = 0.001


@dataclass(frozen=True)
class BoundCheck(SeriesRecord):
    """One tail bound, compared with the trials of one series."""

    kind: str  # "hoeffding", the paper's, or "bernstein"
    eta: float
    bound: float
    quantile: float | None  # the measured 1 − η quantile of |estimate − expectation|
    slack: float | None  # bound / quantile
    violations: int
    trials: int
    holds: bool | None  # None if the trials are too few for a verdict


@dataclass(frozen=True)
class TheoryCheck(SeriesRecord):
    """The bias lemma, the variance formula and the corollary, compared with one series."""

    lemma_bias: float
    held_bias: float | None  # measured with Ê and P̂ at their limits
    held_bias_mcse: float | None
    refitted_bias: float | None
    formula_std: float
    held_std: float | None
    premise: bool | None  # 0 ≤ ê ≤ 2e on every cell; None for IPS itself
    bound_at_most_ips: bool | None


def compute_min_trial_count(eta: float) -> int:
    """Return how many trials without a violation show that the violation rate is below `eta`."""
    return math.ceil(math.log(HOLDS_LEVEL) / math.log1p(-eta))


def compute_bound_verdict(violation_count: int, trial_count: int, eta: float) -> bool | None:
    """Decide by binomial tests whether a bound holds.

    Args:
        violation_count: The number of trials that exceed the bound.
        trial_count: The number of all trials.
        eta: The violation rate that the bound allows.

    Returns:
        True if the rate is significantly below `eta`, False if it is significantly above, and None
        if the trials are too few to decide.
    """
    # The distribution of the number of violations at a rate of eta, from `first_count` upwards.
    first_count, cdf = compute_binomial_cdf(trial_count, eta)
    if violation_count > first_count + np.searchsorted(cdf, 1 - VIOLATED_LEVEL):
        return False
    if violation_count < first_count + np.searchsorted(cdf, HOLDS_LEVEL, "right"):
        return True
    return None


@ignore_overflow
def compute_deviation_quantiles(series: Series, levels: list[float]) -> list[float]:
    """Return the quantiles of |estimate − expectation| at `levels`.

    `series` must have a theory. If it has no estimate, the quantiles are NaN.
    """
    deviations = _compute_deviations(series)
    if len(deviations) == 0:
        return [math.nan] * len(levels)
    return [float(quantile) for quantile in np.quantile(deviations, levels)]


@ignore_overflow
def check_bounds(series: Series, eta: float) -> list[BoundCheck]:
    """Check Hoeffding's and Bernstein's bound at the level `eta`, if `series` has a theory."""
    theory = series.metadata.theory
    if theory is None:
        return []
    deviations = _compute_deviations(series)
    trial_count = len(deviations)
    quantile = None
    if trial_count * eta >= 1:
        quantile = float(np.quantile(deviations, 1 - eta))

    bounds = {
        "hoeffding": theory.compute_hoeffding_bound(eta),
        "bernstein": theory.compute_bernstein_bound(eta),
    }
    checks = []
    for kind, bound in bounds.items():
        violation_count = int(np.count_nonzero(deviations > bound))
        check = BoundCheck(
            **get_series_fields(series.metadata),
            kind=kind,
            eta=eta,
            bound=bound,
            quantile=quantile,
            slack=bound / quantile if quantile else None,
            violations=violation_count,
            trials=trial_count,
            holds=compute_bound_verdict(violation_count, trial_count, eta),
        )
        checks.append(check)
    return checks


def check_theory(series: Series) -> TheoryCheck:
    """Compare the bias and variance formulas with `series`, which must have a theory."""
    metadata = series.metadata
    theory = metadata.theory
    assert theory is not None
    held_errors = drop_nan(series.held) - metadata.truth
    refitted_errors = drop_nan(series.estimate) - metadata.truth
    held_bias = measure_mean(held_errors)
    held_std = None
    if held_bias.mcse is not None:
        held_std = held_bias.mcse * math.sqrt(len(held_errors))

    # The corollary compares an estimator that imputes with IPS.
    premise = None
    bound_at_most_ips = None
    if theory.squares != theory.squares_of_ips:
        premise = theory.premise
        bound_at_most_ips = theory.squares <= theory.squares_of_ips
    return TheoryCheck(
        **get_series_fields(metadata),
        lemma_bias=theory.bias,
        held_bias=held_bias.value,
        held_bias_mcse=held_bias.mcse,
        refitted_bias=measure_mean(refitted_errors).value,
        formula_std=math.sqrt(theory.variance),
        held_std=held_std,
        premise=premise,
        bound_at_most_ips=bound_at_most_ips,
    )


def _compute_deviations(series: Series) -> Array:
    """Return |estimate − expectation| in each trial that has an estimate."""
    metadata = series.metadata
    assert metadata.theory is not None
    expectation = metadata.truth + metadata.theory.bias
    deviations: Array = np.abs(drop_nan(series.held) - expectation)
    # A rounding error must not violate a bound of 0.
    deviations[deviations < ROUNDING_TOLERANCE * abs(metadata.truth)] = 0
    return deviations
