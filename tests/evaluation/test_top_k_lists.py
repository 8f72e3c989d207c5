"""Ranking metrics, from scores for all cells or from each user's top-K list."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.evaluation import (
    LOG,
    OBSERVED,
    PROPENSITIES,
    RANKS,
    RATINGS,
    SCORES,
    SHAPE,
    compute_rank_weights,
    compute_ranks,
    draw_mask,
    get_estimate,
    get_interval,
    make_table,
)

USER_INDICES = np.arange(60)[:, None]
LISTS_WITHOUT_TEN_USERS = make_table(SCORES, (RANKS <= 5) & (USER_INDICES >= 10))


def make_lists_that_skip(is_skipped, cutoff):
    ranks = compute_ranks(np.where(is_skipped, -9, SCORES))
    return make_table(SCORES, ranks <= cutoff)


@pytest.mark.parametrize("loss", ["dcg@5", "precision@5"])
def test_ranking_metrics_equal_dense_numpy_from_all_scores_or_from_lists(loss):
    gains = compute_rank_weights(SCORES, 5, is_discounted=loss == "dcg@5") * RATINGS
    expected_ips = (OBSERVED * gains / PROPENSITIES).mean()
    for model in (
        make_table(SCORES),
        make_table(SCORES, RANKS <= 7),
        make_table(RANKS, RANKS <= 5, "rank"),
    ):
        evaluation = evaluate(LOG, {"good": model, "bad": make_table(-SCORES)}, loss=loss)
        assert get_estimate(evaluation, "IPS") == approx(expected_ips)
        assert evaluation.answer[0].low < gains.mean() < evaluation.answer[0].high
        assert evaluation.verdicts[0].better == "good"
        assert evaluation.flips[0].better == "good"


def test_ties_are_broken_at_random():
    log = np.tile(np.arange(1.0, 21), (2000, 1))
    evaluation = evaluate(log, np.ones(log.shape), "uniform", loss="precision@2")
    assert evaluation.answer[0].estimate == approx(10.5, abs=0.3)


@pytest.mark.parametrize("loss", ["dcg@5", "precision@5"])
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_table(SCORES, RANKS <= 3), "longest list has 3"),
        (SCORES[OBSERVED], "only logged"),
        (make_lists_that_skip(OBSERVED, 5), "no logged cell is among"),
        (LISTS_WITHOUT_TEN_USERS, "no list for 10 of the 60 users"),
        (make_table(RANKS, (RANKS <= 5) & ~np.eye(*SHAPE, dtype=bool), "n"), "could be ranks"),
    ],
)
def test_lists_that_would_mislead_are_rejected(model, message, loss):
    with pytest.raises(InputError, match=message):
        evaluate(LOG, model, loss=loss)


def test_ranks_are_rejected_under_an_error_metric():
    with pytest.raises(InputError, match="holds ranks"):
        evaluate(LOG, make_table(RANKS, column="rank"))


def test_users_without_a_list_can_get_a_random_one():
    evaluation = evaluate(LOG, {"model": LISTS_WITHOUT_TEN_USERS}, loss="precision@5", fill="mean")
    user_precisions = (RATINGS * (RANKS <= 5)).sum(axis=1) / 5
    user_precisions[:10] = RATINGS[:10].mean(axis=1)
    assert evaluation.diagnostics.filled == {"model": 500}
    assert evaluation.answer[0].low < user_precisions.mean() < evaluation.answer[0].high


def test_lists_that_mostly_skip_the_logged_items_get_no_interval():
    skipping_lists = make_lists_that_skip(OBSERVED & (USER_INDICES > 5), 10)
    models = {"skipping": skipping_lists, "complete": make_table(SCORES)}
    evaluation = evaluate(LOG, models, loss="dcg@10")
    assert "skip items" in evaluation.answer[0].withheld
    assert evaluation.answer[1].low is not None
    assert not evaluation.verdicts[0].decided


def test_a_random_sample_with_few_ranked_cells_does_not_give_the_answer():
    sample = make_table(RATINGS, draw_mask(0, 0.015), "rating")
    evaluation = evaluate(LOG, make_table(SCORES), loss="dcg@2", random_sample=sample)
    assert "too few" in get_interval(evaluation, "Combined").withheld
    assert evaluation.answer[0].estimator == "SNDR"


@pytest.mark.slow
def test_intervals_from_few_ranked_cells_cover_the_truth():
    rng = np.random.default_rng(0)
    truth = (compute_rank_weights(SCORES, 2, is_discounted=True) * RATINGS).mean()
    propensities = PROPENSITIES / 4
    hits = []
    for _ in range(150):
        log = RATINGS * (rng.random(SHAPE) < propensities)
        (answer,) = evaluate(log, SCORES, propensities, loss="dcg@2").answer
        if answer.low is not None:
            hits.append(answer.low <= truth <= answer.high)
    assert len(hits) > 100
    assert np.mean(hits) > 0.9
