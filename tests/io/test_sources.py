"""Arrays, sparse matrices and data frames as sources."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse

from mnarbench import InputError
from tests.support.readers import (
    EXPECTED_IPS,
    FRAME,
    HEADER,
    RATINGS,
    RATINGS_BY_PAIR,
    estimate_ips,
    format_log,
    load_ratings,
    write_file,
)


def test_arrays_and_frames_give_the_same_estimate():
    frame = pd.read_csv(write_file(format_log("{u},{i},{r},{f},{p}", header=HEADER)))
    frame.to_parquet("log.parquet")
    np.save("log.npy", RATINGS.astype(np.int8))
    sparse.save_npz("log.npz", sparse.csr_array(RATINGS))
    np.savez("columns.npz", **{name: frame[name].to_numpy() for name in frame})
    for log in [
        *("log.parquet", "log.npy", "log.npz", "columns.npz"),
        *(RATINGS, np.where(RATINGS, RATINGS, np.nan), sparse.coo_matrix(RATINGS)),
        *(frame, frame.astype(float), frame.astype({"user": "category"}), frame.to_dict("list")),
        frame.set_index(["user", "item"]),
        frame.pivot(index="user", columns="item", values="rating"),
    ]:
        assert estimate_ips(log) == approx(EXPECTED_IPS)
    assert estimate_ips(frame, frame.prediction, frame.propensity.to_numpy()) == approx(
        EXPECTED_IPS
    )
    with pytest.raises(InputError, match="another index"):
        estimate_ips(frame, frame.prediction[::-1], "propensity")


@pytest.mark.parametrize(
    "dtype",
    [pl.Categorical, pl.Enum(list(map(str, range(12)))), pl.Binary, pl.String],
    ids=["Categorical", "Enum", "Binary", "String"],
)
def test_polars_ids_of_any_type(dtype):
    frame = pl.from_pandas(FRAME)
    assert (
        load_ratings(frame.with_columns(pl.col("user").cast(pl.String).cast(dtype)))
        == RATINGS_BY_PAIR
    )
