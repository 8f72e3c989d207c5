"""Predicted probabilities under the log loss."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.binary_log import ALL_CELLS, LABELS, LOG, OBSERVED, SCORES, WEIGHTS
from tests.support.evaluation import get_estimate

TINY_LOG = {"user": [0, 0, 1], "item": [0, 1, 0], "label": [1, 0, 1]}


def test_log_loss_equals_a_worked_example():
    naive = evaluate(TINY_LOG, [0.8, 0.4, 0.5], [0.5] * 3, loss="log").estimates[0]
    assert naive.estimate == approx(-np.log(0.8 * 0.6 * 0.5) / 3)


def test_log_loss_rejects_predictions_above_one():
    with pytest.raises(InputError, match="strictly between 0 and 1"):
        evaluate(TINY_LOG, [1.1, 0.4, 0.5], [0.5] * 3, loss="log")


def test_log_loss_rejects_a_matrix_in_which_zero_marks_a_missing_cell():
    with pytest.raises(InputError, match="a label or a missing cell"):
        evaluate(np.diag([1, 2]), np.full((2, 2), 0.5), "popularity", loss="log")


def test_log_loss_clips_and_counts_rounded_probabilities():
    rounded = np.where(np.abs(SCORES - 0.5) > 0.4, SCORES.round(), SCORES)
    is_certain = rounded != SCORES
    likelihood = np.where(LABELS, rounded, 1 - rounded).clip(1e-7, 1 - 1e-7)[OBSERVED]
    for predictions, mask in (rounded, ALL_CELLS), (rounded[OBSERVED], OBSERVED):
        evaluation = evaluate(LOG, predictions, weights=WEIGHTS, loss="log")
        assert get_estimate(evaluation, "Naive") == approx(-np.log(likelihood).mean())
        assert f"{is_certain[mask].sum()} predictions of exactly 0 or 1" in evaluation.notes[-1]
    with pytest.raises(InputError, match="Convert them to probabilities"):
        evaluate(LOG, 2 * SCORES, weights=WEIGHTS, loss="log")
