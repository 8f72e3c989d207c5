"""The uncorrected ranking metrics, against a loop over users and against ranx."""

import numpy as np
import pytest
from scipy import stats

import mnarbench
from mnarbench import InputError
from tests.support.clicks import (
    CLICKED,
    CLICKS,
    ITEM_PROPENSITIES,
    LABELS,
    MATRICES,
    MODELS,
    TRAINED,
    TRAINING_PAIRS,
    index_estimates,
    make_lists,
)
from tests.support.evaluation import LOG, OBSERVED, RATINGS, SCORES, make_table, render_single_line

CUTOFF = 7


def compute_user_values(scores, is_positive):
    """Return by metric the value of each user who has a positive."""
    values = {name: [] for name in ("precision", "recall", "ndcg", "map", "hit-rate", "dcg")}
    for user_scores, labels in zip(scores, is_positive, strict=True):
        if not labels.any():
            continue
        hits = labels[np.argsort(-user_scores)[:CUTOFF]]
        discounts = 1 / np.log2(np.arange(2, CUTOFF + 2))
        precisions = hits.cumsum() / np.arange(1, CUTOFF + 1)
        values["precision"].append(hits.mean())
        values["recall"].append(hits.sum() / labels.sum())
        values["dcg"].append(hits @ discounts)
        values["ndcg"].append(hits @ discounts / discounts[: labels.sum()].sum())
        values["map"].append(hits @ precisions / labels.sum())
        values["hit-rate"].append(hits.any())
    return {f"{name}@{CUTOFF}": np.array(column, float) for name, column in values.items()}


def assert_logged_values(evaluation, model, scores, is_positive):
    rows = [row for row in evaluation.logged_metrics if row.model == model]
    expected = compute_user_values(scores, is_positive)
    assert {row.metric: row.estimate for row in rows} == pytest.approx(
        {name: values.mean() for name, values in expected.items()}, abs=1e-12
    )
    assert {row.users for row in rows} == {is_positive.any(axis=1).sum()}


@pytest.mark.parametrize("form", ["matrix", "lists"])
def test_clicks_without_the_training_items(form):
    scores = MODELS["taste"] if form == "matrix" else make_lists(SCORES, 30).sample(frac=1)
    evaluation = mnarbench.evaluate(
        CLICKS, {"m": scores}, loss=f"dcg@{CUTOFF}", positives_only=True, exclude=TRAINING_PAIRS
    )
    assert_logged_values(evaluation, "m", np.where(TRAINED, -np.inf, SCORES), CLICKED)
    assert evaluation.answer == []
    assert not any("fewer than" in note for note in evaluation.notes)


def test_ratings_with_a_threshold():
    evaluation = mnarbench.evaluate(LOG, MODELS, loss=f"dcg@{CUTOFF}", threshold=4)
    assert_logged_values(evaluation, "taste", SCORES, OBSERVED & (RATINGS >= 4))
    labels = LOG.assign(rating=1.0 * (LOG.rating >= 4))
    assert evaluation.answer == mnarbench.evaluate(labels, MODELS, loss=f"dcg@{CUTOFF}").answer


def test_values_equal_those_of_ranx():
    ranx = pytest.importorskip("ranx")
    lists = make_lists(SCORES, CUTOFF).astype({"user": object, "item": object})
    clicks = CLICKS.astype(object).assign(score=1)
    qrels = ranx.Qrels.from_df(clicks, "user", "item", "score")
    run = ranx.Run.from_df(lists, "user", "item", "score")
    names = [f"{name}@{CUTOFF}" for name in ("precision", "recall", "ndcg", "map", "hit_rate")]
    expected = ranx.evaluate(qrels, run, names, make_comparable=True)
    evaluation = mnarbench.evaluate(CLICKS, {"m": lists}, loss=names, positives_only=True)
    actual = [row.estimate for row in evaluation.logged_metrics]
    assert actual == pytest.approx([expected[name] for name in names], abs=1e-9)


def test_interval_is_near_students_for_many_users():
    evaluation = mnarbench.evaluate(CLICKS, MODELS, loss=f"ndcg@{CUTOFF}", positives_only=True)
    row = next(row for row in evaluation.logged_metrics if row.metric == f"precision@{CUTOFF}")
    values = compute_user_values(SCORES, CLICKED)[row.metric]
    low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
    assert (row.low, row.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_model_without_a_hit_has_an_interval_and_a_note():
    models = {"none": make_table(SCORES - 100 * CLICKED), "taste": MODELS["taste"]}
    evaluation = mnarbench.evaluate(CLICKS, models, loss="hit-rate@2", positives_only=True)
    row = evaluation.logged_metrics[-2]
    assert (row.model, row.estimate, row.low) == ("none", 0, 0)
    assert 0.03 < row.high < 0.1
    assert "No logged positive is among the top 2 items of none" in render_single_line(evaluation)
    assert [(row.better, row.decided) for row in evaluation.logged_verdicts] == [("taste", True)]


def test_change_of_winner_is_reported():
    evaluation = mnarbench.evaluate(
        CLICKS, MODELS, ITEM_PROPENSITIES, loss="precision@5", positives_only=True
    )
    logged = index_estimates(evaluation.logged_metrics, "model", "metric")
    assert logged["exposure", "precision@5"] > logged["taste", "precision@5"]
    top_labels = {
        name: np.take_along_axis(LABELS, np.argsort(-scores)[:, :5], 1).mean()
        for name, scores in MATRICES.items()
    }
    assert top_labels["taste"] > top_labels["exposure"]
    assert "logged precision@5 prefers exposure, and the debiased one prefers taste" in (
        render_single_line(evaluation)
    )


def test_logged_metric_needs_labels_but_no_propensities():
    log = LOG.drop(columns="propensity")
    with pytest.raises(InputError, match=r"ndcg@5 needs labels .* `threshold`"):
        mnarbench.evaluate(log, MODELS, loss="ndcg@5")
    evaluation = mnarbench.evaluate(log, MODELS, loss="ndcg@5", threshold=4)
    assert (len(evaluation.logged_metrics), evaluation.estimates) == (10, [])
    assert evaluation.diagnostics.propensities == "none"


def test_precision_of_stars_is_explained():
    evaluation = mnarbench.evaluate(LOG, MODELS, loss="precision@5")
    assert evaluation.logged_metrics == []
    assert "precision can exceed 1. --threshold" in render_single_line(evaluation)


def test_lists_that_exclusion_shortens_get_a_note():
    lists = {"m": make_lists(SCORES, 5)}
    evaluation = mnarbench.evaluate(
        CLICKS, lists, loss="ndcg@5", positives_only=True, exclude=TRAINING_PAIRS
    )
    short_count = (np.take_along_axis(TRAINED, np.argsort(-SCORES)[:, :5], 1).any(axis=1)).sum()
    assert f"m has fewer than 5 items for {short_count} users" in render_single_line(evaluation)
