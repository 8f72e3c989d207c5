"""Joining tables and matrices by id."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError
from tests.support.readers import (
    CLEAN_CSV,
    EXPECTED_IPS,
    PREDICTIONS,
    PROPENSITIES,
    RATINGS,
    estimate_ips,
    format_log,
    to_shuffled_table,
    write_file,
)


@pytest.mark.parametrize(
    ("log", "predictions", "message"),
    [
        (RATINGS, PREDICTIONS.T, "looks? transposed"),
        (format_log("{u}\t{i}\t{r:g}", 1), PREDICTIONS.T, "looks? transposed"),
        (CLEAN_CSV, PREDICTIONS, "id 'u0' is not a row or column number"),
        (format_log("{u},00{i},{r}"), PREDICTIONS, "id '000' is not a row or column number"),
        (format_log("{u}0,{i},{r}", 1), PREDICTIONS, "cannot be matched"),
        ("1,1,5\n2,3,4\n", PREDICTIONS, "the id 0 or 1. Say which with `first_id`"),
        (
            CLEAN_CSV,
            to_shuffled_table(PREDICTIONS, "est", "u{}", "{}"),
            "line 2: .* no prediction for user 'u0'",
        ),
        (CLEAN_CSV, to_shuffled_table(PREDICTIONS.T, "est", "00{}", "u{}"), "look swapped"),
        (RATINGS, np.where(RATINGS == 2, np.nan, 3), "no prediction for user '1', item '4'"),
        (RATINGS, np.where(RATINGS, 3, np.inf), r"at \[0, 1\]: the prediction .* is inf"),
        (RATINGS, np.zeros((4, 6, 1)), "must be a users × items matrix"),
        (RATINGS, "absent.npy", "no such file"),
        (CLEAN_CSV, "predicton", "Did you mean 'prediction'"),
    ],
    ids=range(13),
)
def test_mismatched_sources_are_rejected(log, predictions, message):
    with pytest.raises(InputError, match=message):
        estimate_ips(write_file(log) if isinstance(log, str) else log, predictions, "popularity")


def test_first_id_resolves_ambiguous_numbering():
    log = write_file("1,1,5\n2,3,4\n")
    for first_id in 0, 1:
        cells = (1 - first_id, 2 - first_id), (1 - first_id, 3 - first_id)
        expected = ((PREDICTIONS[cells] - [5, 4]) ** 2 / PROPENSITIES[cells]).sum() / 24
        assert estimate_ips(log, first_id=first_id) == approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_labeled_matrices_are_joined_in_any_order(seed):
    rng = np.random.default_rng(seed)
    users = rng.choice(500, 4, replace=False)
    items = rng.choice(500, 6, replace=False)

    def to_shuffled_frame(matrix):
        frame = pd.DataFrame(matrix, users, items).rename_axis(index="user", columns="item")
        return frame.iloc[rng.permutation(4), rng.permutation(6)]

    to_shuffled_frame(PREDICTIONS).to_csv("f.csv")
    propensities = to_shuffled_frame(PROPENSITIES)
    np.savez(
        "p.npz", p=propensities.to_numpy(), users=propensities.index, items=propensities.columns
    )
    assert estimate_ips(to_shuffled_frame(RATINGS), "f.csv", "p.npz") == approx(EXPECTED_IPS)
    ratings = to_shuffled_frame(RATINGS).stack()
    predictions = to_shuffled_frame(PREDICTIONS).stack()
    assert estimate_ips(ratings[ratings > 0], predictions, propensities) == approx(EXPECTED_IPS)
