"""What the name of a column of predictions says about its values."""

import numpy as np
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from tests.support.binary_log import (
    ALL_CELLS,
    LABELS,
    LOG,
    OBSERVED,
    SCORES,
    SQUARED_ERRORS,
    WEIGHTS,
    make_table,
)
from tests.support.evaluation import compute_ranks, get_estimate


@pytest.mark.parametrize("name", ["distance", "_distance", "cosineDistance", "l2_dist"])
def test_lowest_distance_ranks_first(name):
    ranks = compute_ranks(SCORES)
    expected = (LABELS * WEIGHTS * OBSERVED)[ranks <= 3].sum() / (3 * len(SCORES))
    for mask in ALL_CELLS, ranks <= 5:
        table = make_table(mask, **{name: 1 - SCORES})
        evaluation = evaluate(LOG, table, weights=WEIGHTS, loss="precision@3")
        assert get_estimate(evaluation, "IPS") == approx(expected)
        assert not [note for note in evaluation.notes if "fall as the ratings rise" in note]
    with pytest.raises(InputError, match="holds distances"):
        evaluate(LOG, table, weights=WEIGHTS)


def test_a_column_of_the_log_may_hold_distances():
    log = make_table(ALL_CELLS, rating=LABELS, distance=1 - SCORES, neg_distance=SCORES - 1)
    expected = np.take_along_axis(LABELS, (-SCORES).argsort(axis=1)[:, :3], axis=1).mean()
    for source in "distance", log.distance, "neg_distance":
        evaluation = evaluate(log, source, "uniform", loss="precision@3")
        assert get_estimate(evaluation, "IPS") == approx(expected)


def test_unnamed_distances_get_a_note():
    evaluation = evaluate(LOG, 1 - SCORES, weights=WEIGHTS, loss="precision@3")
    assert "fall as the ratings rise" in evaluation.notes[0]


@pytest.mark.parametrize("name", ["est", "estimate", "y_hat"])
def test_predictions_in_the_log_are_found_by_an_alias(name):
    log = LOG.set_axis(["uid", "iid", "r_ui", name], axis=1)
    assert get_estimate(evaluate(log, propensities="uniform"), "Naive") == approx(
        SQUARED_ERRORS.mean()
    )
