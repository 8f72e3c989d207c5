"""Thresholds and labelled samples beside a log of clicks."""

import numpy as np
import pytest

import mnarbench
from mnarbench import InputError
from tests.support.clicks import CLICKS, LABELS, MATRICES, MODELS
from tests.support.evaluation import (
    LOG,
    RATINGS,
    compute_ranks,
    draw_mask,
    get_answer_numbers,
    make_table,
    render_single_line,
)

IS_SAMPLED = draw_mask(3, 0.3)
RATED_SAMPLE = make_table(RATINGS, IS_SAMPLED, "rating")
LABELED_SAMPLE = make_table(LABELS, IS_SAMPLED, "rating")


def evaluate_precision(log, sample, models=MODELS, **options):
    options = {"positives_only": True, "loss": "precision@5"} | options
    return mnarbench.evaluate(log, models, random_sample=sample, **options)


@pytest.mark.parametrize("positives_only", [True, False])
def test_sample_of_labels_ignores_the_threshold(positives_only, caplog):
    options = {"threshold": 3, "positives_only": positives_only}
    expected = get_answer_numbers(evaluate_precision(LOG, RATED_SAMPLE, **options))
    assert get_answer_numbers(evaluate_precision(LOG, LABELED_SAMPLE, **options)) == expected
    assert "are taken as labels" in caplog.text
    with pytest.raises(InputError, match="may be a positive label or a rating below"):
        evaluate_precision(LOG, LABELED_SAMPLE.assign(rating=1), **options)


@pytest.mark.parametrize("names", [("taste", "exposure"), ("exposure", "taste")])
def test_tie_does_not_change_the_winner(names):
    models = {name: MODELS[name] for name in names}
    evaluation = evaluate_precision(CLICKS, LABELED_SAMPLE.assign(rating=0), models)
    assert "changes the winner" not in render_single_line(evaluation)


def mark_listed_cells():
    return np.any([compute_ranks(scores) <= 5 for scores in MATRICES.values()], axis=0)


def test_designed_sample_without_its_probabilities_is_rejected():
    sample = make_table(LABELS, mark_listed_cells(), "rating")
    with pytest.raises(InputError, match="keep its column inclusion_probability"):
        evaluate_precision(CLICKS, sample)


def test_withheld_estimate_gives_no_verdict():
    sample = make_table(LABELS, mark_listed_cells() | draw_mask(8, 0.01), "rating")
    evaluation = evaluate_precision(CLICKS, sample)
    assert all(row.withheld and row.out_of_range for row in evaluation.answer)
    (verdict,) = evaluation.verdicts
    assert (verdict.decided, verdict.low) == (False, None)
    assert "keep its column inclusion_probability" in render_single_line(evaluation)


@pytest.mark.parametrize("log", [CLICKS, CLICKS.assign(rating=1)])
def test_threshold_applies_to_the_sample_alone(log):
    expected = get_answer_numbers(evaluate_precision(CLICKS, LABELED_SAMPLE))
    assert get_answer_numbers(evaluate_precision(log, RATED_SAMPLE, threshold=3)) == expected


def test_unlabeled_sample_needs_a_rating_column():
    sample = LABELED_SAMPLE[["user", "item"]].assign(inclusion_probability=0.3)
    with pytest.raises(InputError, match="add them as a column 'rating'") as error:
        evaluate_precision(CLICKS, sample)
    assert "positives_only" not in error.value.parameters


def test_designed_sample_needs_its_metric():
    sample = LABELED_SAMPLE.assign(inclusion_probability=0.3)
    with pytest.raises(InputError, match="Give the metric that it was designed for"):
        evaluate_precision(CLICKS, sample, loss=())
    evaluation = evaluate_precision(CLICKS, sample, loss="recall@5")
    assert "the --metric that it was designed for" in render_single_line(evaluation)
