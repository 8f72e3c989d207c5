"""Whether a source is a matrix or a long table, whatever its rating scale."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError
from tests.support.readers import (
    EXPECTED_IPS,
    FRAME,
    MATRIX,
    PREDICTIONS,
    PROPENSITIES,
    RATINGS,
    RATINGS_BY_PAIR,
    USER,
    estimate_ips,
    index_nonzero_cells,
    load_dataset,
    load_ratings,
    write_file,
)


@pytest.mark.parametrize("column_count", [2, 4, 5, 12])
@pytest.mark.parametrize(("low", "high"), [(0, 5), (0, 10), (1, 100), (1, 1000)])
def test_rating_scale_does_not_decide_array_layout(column_count, low, high):
    matrix = np.random.default_rng(0).integers(low, high + 1, (40, column_count))
    assert load_ratings(matrix) == index_nonzero_cells(matrix)


def test_ambiguous_array_is_rejected_and_both_remedies_work():
    matrix = np.random.default_rng(0).integers(1, 101, (40, 3))
    timed = FRAME.assign(time=1_700_000_000).to_numpy()
    for array in matrix, timed:
        with pytest.raises(InputError, match=r"columns could be \d items, or start with user"):
            load_dataset(array)
    np.savetxt("matrix.ascii", matrix)
    np.savez("matrix.npz", ratings=matrix, users=range(40), items=range(3))
    assert load_ratings("matrix.ascii") == load_ratings("matrix.npz") == index_nonzero_cells(matrix)
    assert load_ratings(timed, rating_column=3) == RATINGS_BY_PAIR


def test_negative_id_does_not_turn_a_table_into_a_matrix():
    assert load_ratings(write_file("-1,7,4\n2,8,5\n")) == {("-1", "7"): 4, ("2", "8"): 5}


def test_five_columns_without_a_header_are_not_read_as_a_matrix():
    frame = FRAME.assign(time=1_700_000_000, position=USER % 4)
    log = write_file(frame.to_csv(sep="\t", header=False, index=False))
    with pytest.raises(InputError, match="its 5 columns are not clearly"):
        load_dataset(log)
    assert (
        load_ratings(log, rating_column=3)
        == load_ratings(frame.to_numpy(), rating_column=3)
        == RATINGS_BY_PAIR
    )
    np.savetxt("f.txt", MATRIX + 0.5)
    assert load_dataset(log, "f.txt", user_column=1).predictions["f"].logged.min() == 1.5


@pytest.mark.parametrize("index", [False, True])
def test_narrow_integer_matrix_is_not_read_as_a_table(index):
    matrix = np.random.default_rng(0).integers(0, 11, (40, 6))
    expected = index_nonzero_cells(matrix)
    assert (
        load_ratings(write_file(pd.DataFrame(matrix).to_csv(header=False, index=index))) == expected
    )


def test_index_column_and_triples_are_detected():
    ratings = np.tile(RATINGS, (3, 1))
    predictions = np.tile(PREDICTIONS, (3, 1))
    pd.DataFrame(predictions).to_csv("f.csv", header=False)
    triples = np.column_stack([*np.nonzero(ratings), ratings[ratings > 0]])
    for log in triples, pd.DataFrame(triples):
        assert estimate_ips(log, "f.csv", np.tile(PROPENSITIES, (3, 1))) == approx(EXPECTED_IPS)
