"""The rules for missing predictions, in tables and in factors."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.evaluation import (
    ITEM_FACTORS,
    ITEM_IDS,
    LOG,
    OBSERVED,
    SCORES,
    USER_FACTORS,
    USER_IDS,
    draw_mask,
    get_answer_numbers,
    get_estimate,
    make_table,
)

RULES = ["mean", "user-mean", "item-mean", 2.5]


def fill_with_numpy(is_predicted, rule):
    if isinstance(rule, float):
        return np.where(is_predicted, SCORES, rule)
    axis = {"mean": None, "user-mean": 1, "item-mean": 0}[rule]
    means = np.mean(SCORES, axis, where=is_predicted, keepdims=True)
    return np.where(is_predicted, SCORES, means)


@pytest.mark.parametrize("rule", RULES)
def test_missing_predictions_are_filled_and_counted(rule):
    is_predicted = draw_mask(3, 0.9)
    table = make_table(SCORES, is_predicted)
    with pytest.raises(InputError, match=r"no prediction for.*fill"):
        evaluate(LOG, table)
    evaluation = evaluate(LOG, {"model": table}, fill=rule)
    expected = evaluate(LOG, make_table(fill_with_numpy(is_predicted, rule)))
    assert get_answer_numbers(evaluation) == approx(get_answer_numbers(expected))
    assert evaluation.diagnostics.filled == {"model": (~is_predicted).sum()}


@pytest.mark.parametrize("rule", RULES)
def test_a_model_of_logged_cells_is_filled_only_there(rule):
    is_predicted = draw_mask(3, 0.9) & OBSERVED
    evaluation = evaluate(LOG, {"model": make_table(SCORES, is_predicted)}, fill=rule)
    assert evaluation.answer[0].estimator == "SNIPS"
    assert evaluation.diagnostics.filled == {"model": (OBSERVED & ~is_predicted).sum()}


@pytest.mark.parametrize("rule", RULES)
def test_users_and_items_without_factors_are_filled(rule):
    factors = {"user_factors": USER_FACTORS[5:], "item_factors": ITEM_FACTORS[3:]}
    np.savez("model.npz", **factors, users=USER_IDS[5:], items=ITEM_IDS[3:], alpha=1)
    with pytest.raises(InputError, match=r"no factors for the user.*fill"):
        evaluate(LOG, "model.npz")
    evaluation = evaluate(LOG, "model.npz", fill=rule)
    is_predicted = np.outer(np.arange(60) >= 5, np.arange(50) >= 3)
    assert evaluation.diagnostics.filled == {"model": (~is_predicted).sum()}
    expected = evaluate(LOG, make_table(SCORES, is_predicted), fill=rule)
    assert get_estimate(evaluation, "SNIPS") == approx(get_estimate(expected, "SNIPS"))
