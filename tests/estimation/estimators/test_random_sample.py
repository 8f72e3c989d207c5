"""The estimator `Random sample` against SciPy's t interval."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mnarbench
from tests.support.estimation import ERRORS, LOG, PREDICTIONS, PROPENSITIES, RATINGS, find_interval


def test_a_small_random_sample_gets_the_t_interval():
    is_sampled = np.zeros(RATINGS.shape, bool)
    is_sampled[np.arange(12), np.arange(12)] = True
    result = mnarbench.evaluate(LOG, PREDICTIONS, PROPENSITIES, random_sample=RATINGS * is_sampled)
    interval = find_interval(result.estimates, "Random sample")
    expected = stats.ttest_1samp(ERRORS[is_sampled], 0).confidence_interval()
    assert interval.low == approx(expected.low, rel=1e-3)
    assert interval.high > expected.high


def evaluate_sample(is_sampled, errors):
    """Return the interval of `Random sample` in a population that has these absolute `errors`."""
    ratings = 1.0 + np.indices(errors.shape).sum(axis=0) % 5
    log = ratings * np.eye(*errors.shape)
    result = mnarbench.evaluate(
        log, ratings + errors, "uniform", random_sample=ratings * is_sampled, loss="mae"
    )
    return find_interval(result.estimates, "Random sample")


def draw_errors(rng, shape):
    """Draw positive errors, of whose variance half is shared by the cells of a user."""
    return 10 + rng.normal(size=(shape[0], 1)) + rng.normal(size=shape)


@pytest.mark.parametrize("orient", [np.asarray, np.transpose])
def test_a_sample_of_few_users_or_items_gets_the_t_interval_with_one_more_cluster(orient):
    errors = draw_errors(np.random.default_rng(0), (4000, 30))
    is_sampled = np.zeros(errors.shape, bool)
    is_sampled[::200] = True
    interval = evaluate_sample(orient(is_sampled), orient(errors))
    means = errors[::200].mean(axis=1)
    margin = means.mean() - stats.ttest_1samp(means, 0).confidence_interval().low
    shift = (means.max() - means.mean()) / len(means)
    assert interval.estimate - interval.low == approx(margin, rel=0.01)
    expected = shift + np.hypot(margin, 1.96 * shift)
    assert interval.high - interval.estimate == approx(expected, rel=0.02)


def test_a_sample_of_few_users_and_few_items_has_both_variances():
    rng = np.random.default_rng(0)
    errors = 10 + rng.normal(size=(1000, 1)) + rng.normal(size=1000)
    is_sampled = np.zeros(errors.shape, bool)
    is_sampled[::50, ::50] = True
    interval = evaluate_sample(is_sampled, errors)
    stderrs = [stats.sem(errors[::50, ::50].mean(axis=axis)) for axis in (0, 1)]
    expected = stats.t.ppf(0.975, 19) * np.hypot(*stderrs)
    assert interval.estimate - interval.low == approx(expected, rel=0.02)


def test_a_sample_of_every_user_is_not_widened():
    errors = draw_errors(np.random.default_rng(0), (100, 30))
    is_sampled = np.indices(errors.shape).sum(axis=0) % 6 == 0
    interval = evaluate_sample(is_sampled, errors)
    expected = stats.ttest_1samp(errors[is_sampled], 0).confidence_interval()
    assert interval.high - interval.low == approx(expected.high - expected.low, rel=0.01)


def test_a_uniform_sample_with_many_cells_for_each_user_is_not_widened():
    rng = np.random.default_rng(0)
    errors = draw_errors(rng, (500, 400))
    is_sampled = rng.random(errors.shape) < 0.05
    interval = evaluate_sample(is_sampled, errors)
    expected = stats.ttest_1samp(errors[is_sampled], 0).confidence_interval()
    assert interval.high - interval.low == approx(expected.high - expected.low, rel=0.05)


@pytest.mark.parametrize(("orient", "noun"), [(np.asarray, "user"), (np.transpose, "item")])
def test_a_sample_of_one_user_or_item_gets_no_interval(orient, noun):
    errors = draw_errors(np.random.default_rng(0), (20, 30))
    is_sampled = np.zeros(errors.shape, bool)
    is_sampled[3] = True
    interval = evaluate_sample(orient(is_sampled), orient(errors))
    assert interval.low is None
    assert f"one {noun}" in interval.withheld


@pytest.mark.parametrize(("new_role", "known_role"), [("user", "item"), ("item", "user")])
def test_sampled_ids_outside_the_log_are_separate_clusters(new_role, known_role):
    rng = np.random.default_rng(0)
    log = {"user": np.arange(50), "item": np.arange(50), "rating": np.arange(50) % 5 + 1.0}
    log["score"] = np.full(50, 3.0)
    ratings = rng.uniform(1, 5, 200)
    sample = {new_role: 50 + np.arange(200), known_role: np.arange(200) % 50, "rating": ratings}
    sample["score"] = np.full(200, 3.0)
    result = mnarbench.evaluate(log, "score", "uniform", random_sample=sample)
    interval = find_interval(result.estimates, "Random sample")
    expected = stats.ttest_1samp((ratings - 3) ** 2, 0).confidence_interval()
    assert interval.high - interval.low == approx(expected.high - expected.low, rel=0.02)
