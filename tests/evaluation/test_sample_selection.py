"""The error rates of the test for a random sample of active users."""

import numpy as np
import pytest

from mnarbench.evaluation.sample_selection import is_selected_by_activity

USER_COUNT = 150


def compute_detection_rate(compute_selection_weights, sampled_count):
    """Return the fraction of simulated samples that count as selected by activity."""
    rng = np.random.default_rng(0)
    outcomes = []
    for _ in range(500):
        rating_counts = rng.poisson(rng.lognormal(1.6, 0.9, USER_COUNT))
        weights = compute_selection_weights(rating_counts)
        users = rng.choice(USER_COUNT, sampled_count, replace=False, p=weights / weights.sum())
        is_sampled = np.isin(np.arange(USER_COUNT), users)
        outcomes.append(is_selected_by_activity(rating_counts, is_sampled))
    return np.mean(outcomes)


@pytest.mark.parametrize("sampled_count", [6, 20, 100])
def test_random_users_are_rarely_flagged(sampled_count):
    assert compute_detection_rate(np.ones_like, sampled_count) < 0.05


def test_a_threshold_on_activity_is_detected():
    assert compute_detection_rate(lambda counts: counts >= 3, 30) > 0.97


def test_selection_in_proportion_to_activity_is_detected():
    assert compute_detection_rate(lambda counts: counts + 1, 30) > 0.9


def test_one_rating_among_the_sampled_users_of_a_sparse_log_is_not_flagged():
    users = np.arange(4000)
    assert not is_selected_by_activity(1 * (users < 30), users % 200 == 0)


def test_equally_active_users_are_not_flagged():
    assert not is_selected_by_activity(np.full(40, 3), np.arange(40) < 10)
