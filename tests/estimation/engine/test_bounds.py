"""The bounds of intervals, against exact binomial and Poisson ones and against known truths."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mnarbench
from tests.support.estimation import find_interval


def evaluate_rare_errors(error_count, cell_count=2000, **options):
    """Return the evaluation of a uniform log in which `error_count` errors are 1 and the rest 0."""
    index = np.arange(cell_count)
    log = {"user": index, "item": index, "rating": 1.0 * (index < error_count)}
    return mnarbench.evaluate(log, np.zeros(cell_count), "uniform", loss="mae", **options)


@pytest.mark.parametrize("error_count", [1, 3, 10, 40])
def test_rare_errors_get_nearly_the_exact_upper_bound(error_count):
    (answer,) = evaluate_rare_errors(error_count).answer
    exact = stats.binomtest(error_count, 2000).proportion_ci()
    assert answer.high * 2000 == approx(exact.high * 2000, abs=1)
    assert 0 <= answer.low <= exact.low


def test_a_random_sample_with_rare_errors_gets_that_bound_too():
    index = np.arange(2000)
    log = {"user": index, "item": index, "rating": 1.0 * (index < 50), "score": 0 * index}
    sample = log | {"item": np.roll(index, 1), "rating": 1.0 * (index < 3)}
    (answer,) = mnarbench.evaluate(log, "score", "uniform", random_sample=sample, loss="mae").answer
    assert answer.estimator == "Random sample"
    assert answer.high == approx(stats.binomtest(3, 2000).proportion_ci().high, abs=1 / 2000)


def draw_ranked_log(top_label):
    """Return a log, and scores whose top 5 items all have the label `top_label`."""
    rng = np.random.default_rng(0)
    labels = 1.0 * (rng.random((200, 100)) < 0.3)
    labels[:, :5] = top_label
    users, items = np.nonzero(rng.random(labels.shape) < 0.04)
    log = {"user": users, "item": items, "rating": labels[users, items]}
    return log, np.tile(-np.arange(100.0), (200, 1)), np.count_nonzero(items < 5)


@pytest.mark.parametrize("top_label", [0, 1])
def test_ranked_cells_with_one_label_get_about_the_rule_of_three(top_label):
    log, scores, ranked_count = draw_ranked_log(top_label)
    (answer,) = mnarbench.evaluate(log, scores, "uniform", loss="precision@5", first_id=0).answer
    expected = [(0, 3 / ranked_count), (1 - 3 / ranked_count, 1)][top_label]
    assert (answer.low, answer.high) == approx(expected, abs=1 / ranked_count)
    assert 0 <= answer.low < answer.high <= 1


def test_an_interval_that_is_wholly_out_of_range_is_withheld():
    log, scores, _ = draw_ranked_log(1)
    is_kept = (log["item"] < 5) | (log["user"] < 20)
    log = {name: column[is_kept] for name, column in log.items()}
    result = mnarbench.evaluate(log, scores, "uniform", loss="precision@5", first_id=0)
    naive = find_interval(result.estimates, "Naive")
    assert naive.estimate > 3
    assert naive.low is None
    assert "range" in naive.withheld


def test_top_items_that_are_too_rare_to_be_logged_widen_the_interval():
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 4, (400, 50)).astype(float)
    ratings[:, :2] = 5
    propensities = np.full(ratings.shape, 0.5)
    propensities[:, :2] = 1e-6
    log = ratings * (rng.random(ratings.shape) < propensities)
    scores = np.tile(-np.arange(50.0), (400, 1))
    result = mnarbench.evaluate(log, scores, propensities, loss="precision@5")
    (answer,) = result.answer
    # Two of the five top items are missing. Without them, the margins would be below 0.1.
    missing_fraction = 1 - 0.6 * 50 / 48
    shift = missing_fraction**2 * log[log > 0].std()
    assert answer.high - answer.estimate == approx(2.96 * shift, rel=0.25)


def evaluate_with_unrated_users(unrated_count, population):
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, (200, 100))
    users, items = np.nonzero(rng.random((200 - unrated_count, 100)) < 0.5)
    log = {"user": users, "item": items, "rating": ratings[users, items]}
    predictions = np.full(ratings.shape, 3.0)
    return mnarbench.evaluate(log, predictions, "popularity", population=population, first_id=0)


def test_a_few_unrated_users_widen_the_interval():
    (rated,) = evaluate_with_unrated_users(20, "rated").answer
    (answer,) = evaluate_with_unrated_users(20, "all").answer
    # It holds the truth if the unrated tenth has errors that are 40% larger.
    assert rated.high < 1.04 * rated.estimate < answer.high


def test_many_unrated_users_withhold_the_interval():
    (answer,) = evaluate_with_unrated_users(60, "all").answer
    assert answer.low is None
    assert "without a rating" in answer.withheld
