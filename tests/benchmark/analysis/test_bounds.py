"""The checks of the tail bounds, and their verdicts."""

from copy import replace

import numpy as np
import pytest
from scipy import stats

from mnarbench.benchmark.analysis.bounds import check_bounds, compute_bound_verdict
from mnarbench.estimation.theory import Theory
from tests.support.performance import TRUTH, create_series

ETA = 0.05


def test_check_fails_only_for_a_bound_that_is_too_small():
    estimates = np.random.default_rng(0).normal(TRUTH, 1, 1000)
    correct_theory = Theory(0, 0, 1, 4, 4, 0.01, True)
    checks = check_bounds(create_series(estimates, theory=correct_theory), ETA)
    assert [check.holds for check in checks] == [True, True]

    understated_theory = replace(correct_theory, variance=0.25, squares=1)
    checks = check_bounds(create_series(estimates, theory=understated_theory), ETA)
    assert [check.holds for check in checks] == [False, False]
    for check in checks:
        assert check.slack < 1
        assert check.violations == (abs(estimates - TRUTH) > check.bound).sum()


@pytest.mark.parametrize(
    ("violation_count", "trial_count", "expected"),
    [
        (0, 1000, True),
        (65, 1000, None),
        (80, 1000, False),
        (9, 59, None),
        (0, 58, None),
        (0, 59, True),
        (20, 20, False),
    ],
)
def test_verdict_is_none_unless_the_rate_differs_significantly_from_eta(
    violation_count, trial_count, expected
):
    assert compute_bound_verdict(violation_count, trial_count, ETA) is expected


@pytest.mark.parametrize("trial_count", [30, 200, 5000])
def test_bound_holds_where_scipys_binomial_test_rejects_eta(trial_count):
    violation_counts = range(trial_count)
    holds = [compute_bound_verdict(count, trial_count, ETA) is True for count in violation_counts]
    assert holds == list(stats.binom.cdf(violation_counts, trial_count, ETA) <= 0.05)
