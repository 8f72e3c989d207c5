"""Ranking metrics of models whose lists have items without a rating."""

import numpy as np
from pytest import approx

from mnarbench import evaluate
from tests.support.evaluation import render_single_line

SHAPE = (200, 40)
UNRATED_COUNT = 4
RNG = np.random.default_rng(0)
RATINGS = RNG.integers(1, 6, SHAPE).astype(float)
RATINGS[:, :UNRATED_COUNT] = 1
IS_UNRATED = np.arange(SHAPE[1]) < UNRATED_COUNT
LOG = RATINGS * (RNG.random(SHAPE) < 0.3) * ~IS_UNRATED
GOOD_SCORES = np.where(IS_UNRATED, -9, RATINGS + RNG.normal(size=SHAPE))
RANDOM_SCORES = np.where(IS_UNRATED, -9, RNG.normal(size=SHAPE))
# Its one rated item in the top 5 has the highest rating.
UNRATED_FIRST = np.where(IS_UNRATED, 9, RATINGS + 0.1 * RNG.random(SHAPE))


def rank_first(scores, item):
    return np.where(np.arange(SHAPE[1]) == item, 99, scores)


def compute_precision(scores):
    return np.take_along_axis(RATINGS, np.argsort(-scores, axis=1)[:, :5], axis=1).mean()


def evaluate_precision(first, second, **options):
    models = {"first": first, "second": second}
    return evaluate(LOG, models, "popularity", loss="precision@5", **options)


def test_a_model_that_ranks_unrated_items_first_does_not_win():
    evaluation = evaluate_precision(GOOD_SCORES, UNRATED_FIRST)
    answer = evaluation.answer[1]
    (verdict,) = evaluation.verdicts
    truth = compute_precision(UNRATED_FIRST)
    assert verdict.better == "first"
    assert not verdict.decided
    assert verdict.low < truth - compute_precision(GOOD_SCORES) < verdict.high
    assert answer.low <= truth < answer.high
    assert evaluation.sensitivity[1].lowest <= truth


def test_the_bounds_give_an_unrated_item_the_extreme_ratings():
    evaluation = evaluate_precision(rank_first(GOOD_SCORES, 0), rank_first(RANDOM_SCORES, 1))
    # Without the unrated items, the other four ranks are a precision@4.
    models = {"first": GOOD_SCORES[:, ~IS_UNRATED], "second": RANDOM_SCORES[:, ~IS_UNRATED]}
    rated = evaluate(LOG[:, ~IS_UNRATED], models, "popularity", loss="precision@4")
    for actual, expected in zip(evaluation.answer, rated.answer, strict=True):
        assert actual.low == approx((4 * expected.low + 1) / 5)
        assert actual.high == approx((4 * expected.high + 5) / 5)
    assert evaluation.verdicts[0].low == approx((4 * rated.verdicts[0].low - 4) / 5)
    assert evaluation.verdicts[0].high == approx((4 * rated.verdicts[0].high + 4) / 5)

    shared = evaluate_precision(rank_first(GOOD_SCORES, 0), rank_first(RANDOM_SCORES, 0))
    assert shared.verdicts[0].low == approx(4 * rated.verdicts[0].low / 5)
    assert shared.verdicts[0].gamma == approx(rated.verdicts[0].gamma)


def test_a_withheld_difference_is_not_reported_as_a_tie():
    report = render_single_line(evaluate_precision(GOOD_SCORES, UNRATED_FIRST, population="all"))
    assert "was not tested against" in report
    assert "items that hardly anyone rates" in report
    assert "cannot tell" not in report
