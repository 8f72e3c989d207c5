"""Debiased metrics from clicks alone, and pooled recall, against plain NumPy."""

import json

import numpy as np
import pyarrow as pa
import pytest

import mnarbench
from mnarbench import InputError
from tests.support.clicks import (
    CLICKED,
    CLICKS,
    EXPOSURE,
    ITEM_PROPENSITIES,
    LABELS,
    MODELS,
    TRAINED,
    TRAINING_PAIRS,
    index_estimates,
)
from tests.support.evaluation import (
    LOG,
    OBSERVED,
    PROPENSITIES,
    RANKS,
    RATINGS,
    SCORES,
    SHAPE,
    compute_ranks,
    draw_mask,
    make_table,
    render_single_line,
)


def evaluate_clicks(*arguments, **options):
    return mnarbench.evaluate(CLICKS, MODELS, *arguments, positives_only=True, **options)


def compute_recall(weights, ranks=RANKS):
    return (weights * (ranks <= 5)).sum() / weights.sum()


def test_estimates_equal_their_formulas():
    evaluation = evaluate_clicks(
        ITEM_PROPENSITIES, loss=["precision@5", "dcg@5", "recall@5"], exclude=TRAINING_PAIRS
    )
    ranks = compute_ranks(np.where(TRAINED, -np.inf, SCORES))
    hits = CLICKED * (ranks <= 5)
    estimates = index_estimates(evaluation.estimates, "model", "loss", "estimator")
    expected = {
        ("precision@5", "IPS"): (hits / EXPOSURE).sum() / 5 / SHAPE[0],
        ("precision@5", "Naive"): hits.sum() / 5 / SHAPE[0],
        ("dcg@5", "IPS"): (hits / EXPOSURE / np.log2(ranks + 1)).sum() / SHAPE[0],
        ("recall@5", "SNIPS"): compute_recall(CLICKED / EXPOSURE, ranks),
        ("recall@5", "Naive"): compute_recall(CLICKED, ranks),
    }
    assert {key: estimates["taste", *key] for key in expected} == pytest.approx(expected)
    assert [row.estimator for row in evaluation.answer] == 4 * ["IPS"] + 2 * ["SNIPS"]
    assert evaluation.diagnostics.size == (~TRAINED).sum()


def test_lower_bound_has_the_horvitz_thompson_variance():
    answer = evaluate_clicks(ITEM_PROPENSITIES, loss="precision@10").answer[0]
    terms = CLICKED * (RANKS <= 10) / EXPOSURE / 10 / SHAPE[0]
    stderr = np.sqrt(np.sum((1 - EXPOSURE) * terms**2))
    assert answer.estimate - answer.low == pytest.approx(1.96 * stderr, rel=0.03)


def test_estimators_that_need_unclicked_cells_are_unavailable():
    evaluation = evaluate_clicks(ITEM_PROPENSITIES, loss="dcg@5")
    assert {row.estimator for row in evaluation.estimates} == {"Naive", "IPS", "Clipped-IPS"}
    assert "No SNIPS or DR for taste, exposure: that requires the cells that were shown and" in (
        render_single_line(evaluation)
    )


def test_recall_ignores_the_scale_of_the_weights():
    weights = 1 / EXPOSURE[CLICKED]
    expected = evaluate_clicks(weights=weights, loss="recall@5").answer[0]
    actual = evaluate_clicks(weights=weights / 1000, loss="recall@5").answer[0]
    assert (actual.estimate, actual.low) == pytest.approx((expected.estimate, expected.low))
    with pytest.raises(InputError, match="Only recall ignores their scale"):
        evaluate_clicks(weights=weights / 1000, loss="precision@5")


def test_recall_of_ratings_and_of_a_random_sample():
    is_sampled = draw_mask(3, 0.3)
    sample = make_table(RATINGS, is_sampled, "rating")
    evaluation = mnarbench.evaluate(LOG, MODELS, loss="recall@5", threshold=3, random_sample=sample)
    estimates = index_estimates(evaluation.estimates, "model", "estimator")
    weights = OBSERVED * LABELS / PROPENSITIES
    assert estimates["taste", "SNIPS"] == pytest.approx(compute_recall(weights))
    assert estimates["taste", "Random sample"] == pytest.approx(compute_recall(is_sampled * LABELS))
    answer = evaluation.answer[0]
    assert answer.estimator == "Random sample"
    assert answer.low < compute_recall(LABELS) < answer.high


@pytest.mark.parametrize("loss", ["precision@5", "recall@5"])
def test_sensitivity_range_is_that_of_the_answer(loss):
    evaluation = evaluate_clicks(ITEM_PROPENSITIES, loss=loss)
    for answer, record in zip(evaluation.answer, evaluation.sensitivity, strict=True):
        assert record.estimator == answer.estimator
        assert 0 <= record.lowest < answer.low < answer.high <= record.highest
        assert record.highest <= max(1, answer.estimate)


def test_exponents_replace_missing_propensities(tmp_path):
    evaluation = evaluate_clicks(loss="recall@5")
    assert (evaluation.answer, evaluation.estimates, len(evaluation.weights)) == ([], [], 0)
    estimates = index_estimates(evaluation.exponents, "model", "exponent")
    click_counts = np.maximum(CLICKED.sum(axis=0), 1)
    for exponent in 0, 0.25, 0.5, 0.75, 1:
        expected = compute_recall(CLICKED / click_counts**exponent)
        assert estimates["taste", exponent] == pytest.approx(expected)
    assert "The verdict does not hold across the exponents" in render_single_line(evaluation)
    assert tmp_path / "exponents-recall-at-5.png" in evaluation.figures(tmp_path)
    assert json.loads(evaluation.report("json"))["diagnostics"]["weight_ratio"] is None
    assert evaluation.report("csv").count("SNIPS") == 10


def test_verdict_that_holds_across_the_exponents():
    models = {"taste": MODELS["taste"], "reversed": make_table(-SCORES)}
    evaluation = mnarbench.evaluate(CLICKS, models, positives_only=True)
    assert "holds across the exponents: taste is the best" in render_single_line(evaluation)


def test_held_out_clicks_are_weighted_by_their_share():
    is_held_out = CLICKED & draw_mask(4, 0.5)
    training = make_table(LABELS, CLICKED & ~is_held_out)
    evaluation = evaluate_clicks(ITEM_PROPENSITIES, loss="precision@5", exclude=training)
    share = is_held_out.sum() / CLICKED.sum()
    propensities = share * EXPOSURE / (1 - (1 - share) * EXPOSURE)
    assert evaluation.weights == pytest.approx(1 / propensities[is_held_out])


def evaluate_held_out_clicks(exposure, **options):
    is_held_out = CLICKED & draw_mask(4, 0.3)
    log = make_table(exposure, is_held_out, "propensity")
    training = make_table(LABELS, CLICKED & ~is_held_out)
    evaluation = mnarbench.evaluate(log, MODELS, positives_only=True, exclude=training, **options)
    return evaluation, is_held_out


def test_share_is_inferred_from_propensities_above_it():
    evaluation, is_held_out = evaluate_held_out_clicks(EXPOSURE)
    share = is_held_out.sum() / CLICKED.sum()
    propensities = share * EXPOSURE / (1 - (1 - share) * EXPOSURE)
    assert evaluation.weights == pytest.approx(1 / propensities[is_held_out])
    assert f"converted for --share {share:.3g}" in render_single_line(evaluation)
    stated, _ = evaluate_held_out_clicks(EXPOSURE, share=1)
    assert stated.weights == pytest.approx(1 / EXPOSURE[is_held_out])


@pytest.mark.parametrize("loss", ["recall@5", "precision@5"])
def test_ambiguous_share_has_a_note(loss):
    evaluation, is_held_out = evaluate_held_out_clicks(0.3 * EXPOSURE, loss=loss)
    assert evaluation.weights == pytest.approx(1 / (0.3 * EXPOSURE[is_held_out]))
    assert "give the held-out fraction as --share" in render_single_line(evaluation)


def test_relative_weights_with_excluded_pairs_have_a_note():
    evaluation = evaluate_clicks(weights=0.001 / EXPOSURE[CLICKED], exclude=TRAINING_PAIRS)
    assert "these weights are only ratios" in render_single_line(evaluation)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "mse"}, "MSE needs the cells that were shown and not clicked"),
        ({"propensities": "popularity"}, "cannot be fitted to clicks alone"),
        (
            {"segment": "item-popularity", "item_features": ITEM_PROPENSITIES},
            "item-popularity need no features",
        ),
        ({"loss": "precision@0"}, "K must be at least 1"),
        ({"exclude": CLICKS}, "has every pair of the log"),
        ({"exclude": {"user": ["x"], "item": ["y"]}}, "no pair of the excluded pairs is among"),
        ({"random_sample": LOG[["user", "item", "rating"]]}, "needs labels of 0 and 1"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        evaluate_clicks(**options)


def test_each_note_is_shown_under_its_own_metric():
    losses = ["precision@5", "recall@5"]
    evaluation = evaluate_clicks(ITEM_PROPENSITIES, loss=losses, exclude=TRAINING_PAIRS)
    precision_text, _, recall_text = render_single_line(evaluation).partition("Pooled recall@5")
    assert "No SNIPS or DR" in precision_text
    assert "No SNIPS or DR" not in recall_text
    assert "No DR for" in recall_text
    assert "No DR for" not in precision_text
    assert (precision_text + recall_text).count("as --share") == 1


def test_none_selects_the_default_metric():
    assert evaluate_clicks(ITEM_PROPENSITIES, loss=None, segment=None).answer[0].loss == "recall@10"


def test_clicks_as_lists_by_user():
    def nest_items(pairs):
        lists = pairs.groupby("user")["item"].agg(
            lambda items: [{"item_id": item} for item in items]
        )
        return pa.table({"user_id": list(lists.index), "items": list(lists)})

    expected = evaluate_clicks(exclude=TRAINING_PAIRS).logged_metrics
    evaluation = mnarbench.evaluate(
        nest_items(CLICKS), MODELS, positives_only=True, exclude=nest_items(TRAINING_PAIRS)
    )
    assert evaluation.logged_metrics == expected


def test_clicks_as_a_lazy_frame():
    log = pytest.importorskip("polars").LazyFrame(CLICKS.to_dict("list"))
    evaluation = mnarbench.evaluate(log, MODELS, positives_only=True)
    assert evaluation.logged_metrics == evaluate_clicks().logged_metrics


def test_clicks_without_the_option_name_it():
    for log in CLICKS, CLICKS.assign(rating=1):
        with pytest.raises(InputError, match="`positives_only=True`"):
            mnarbench.evaluate(log, MODELS, loss="precision@5")


def test_every_estimate_outside_the_range_has_its_cause():
    is_logged = draw_mask(5, np.where(RANKS <= 3, 0.9, 0.05))
    log = make_table(LABELS, is_logged, "rating")
    evaluation = mnarbench.evaluate(log, MODELS["taste"], "popularity", loss="precision@3")
    impossible = {row.estimator for row in evaluation.estimates if not 0 <= row.estimate <= 1}
    assert {"Naive", "SNIPS"} <= impossible
    assert impossible == {row.estimator for row in evaluation.estimates if row.out_of_range}
    assert "by Naive is outside the metric's range" in render_single_line(evaluation)
    (record,) = evaluation.sensitivity
    assert record.lowest <= evaluation.answer[0].estimate <= record.highest


def test_fully_rated_log_has_an_interval_over_users():
    log = make_table(LABELS, column="rating")
    (answer,) = mnarbench.evaluate(log, MODELS["taste"], "uniform", loss="precision@20").answer
    values = (LABELS * (RANKS <= 20)).sum(axis=1) / 20
    assert answer.estimate == pytest.approx(values.mean())
    stderr = values.std(ddof=1) / np.sqrt(len(values))
    assert answer.estimate - answer.low == pytest.approx(2 * stderr, rel=0.03)
