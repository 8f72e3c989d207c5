"""Zeros, NaN and specified markers as missing ratings."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError
from tests.support.readers import (
    MATRIX,
    RATINGS_BY_PAIR,
    estimate_ips,
    load_dataset,
    load_ratings,
    write_file,
)


def test_zero_is_a_rating_in_a_table_and_beside_nan():
    expected = (9 + 4) / 0.5 / 4
    table = {"user": [0, 1], "item": [0, 1], "rating": [0, 1]}
    for log in table, np.array([[0, np.nan], [np.nan, 1]]):
        assert estimate_ips(log, np.full((2, 2), 3), np.full((2, 2), 0.5)) == approx(expected)


@pytest.mark.parametrize("marker", [99, -1, -999, "?"])
def test_missing_value_marker_must_be_specified(marker):
    shifted = {pair: rating - 1 for pair, rating in RATINGS_BY_PAIR.items()}
    wide = pd.DataFrame(MATRIX - 1).astype(object).mask(MATRIX == 0, marker)
    long = wide.stack().rename_axis(["user", "item"]).rename("rating")
    assert load_ratings(write_file(long.to_csv()), missing_value=marker) == shifted
    assert (
        load_ratings(write_file(wide.to_csv(header=False, index=False)), missing_value=marker)
        == shifted
    )
    with pytest.raises(InputError, match="no header" if marker == "?" else "`missing_value`"):
        load_dataset("log.csv")
