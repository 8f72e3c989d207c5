"""Parquet, JSON Lines, Matrix Market and NumPy files."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse

from mnarbench import InputError
from tests.support.readers import (
    FRAME,
    MATRIX,
    RATINGS_BY_PAIR,
    load_dataset,
    load_ratings,
    write_file,
)


def test_each_format_gives_the_same_ratings():
    io.mmwrite("log.mtx", sparse.coo_array(MATRIX))
    io.mmwrite("dense.mtx", MATRIX)
    sparse.save_npz("blocks.npz", sparse.bsr_array(MATRIX, blocksize=(2, 2)))
    FRAME.to_json("log.jsonl", orient="records", lines=True)
    FRAME.to_json("log.json.gz", orient="records", lines=True)
    FRAME.to_parquet("by-user", partition_cols=["user"])
    pl.from_pandas(FRAME).write_parquet("by-item", partition_by="item")
    Path("parts.parquet").mkdir()
    Path("parts.parquet/_SUCCESS").touch()
    for part in 0, 1:
        FRAME[part::2].to_parquet(f"parts.parquet/{part}.parquet", index=False)
    Path("LOG.CSV.GZ").write_bytes(gzip.compress(FRAME.to_csv().encode()))
    np.save("big-endian.npy", FRAME.to_numpy().astype(">i4"))
    np.save("half.npy", FRAME.to_numpy().astype("f2"))
    files = sorted(Path().iterdir())
    assert len(files) == 11
    for file in [*files, sparse.dok_array(MATRIX)]:
        assert load_ratings(file) == RATINGS_BY_PAIR, file


def test_no_library_rounds_a_value_or_an_id():
    pd.DataFrame({"user": ["007", "7"], "item": 1, "rating": 2}).to_parquet(
        "a", partition_cols=["user"]
    )
    assert load_ratings("a") == {("007", "1"): 2, ("7", "1"): 2}
    log = write_file("%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 2 4.5", "a.mtx")
    assert load_ratings(log) == {("0", "1"): 4.5}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 1 4\n", "Truncated"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 1 4,5\n", "contain ','"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 1 4::", "contain ':'"),
        ("a.txt", "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 1 4\n", r"\.mtx"),
        ("a.json", '[{"user": 1, "item": 1, "rating": 1}]', "Each line must be an object"),
        ("a.jsonl", '{"user": 1, "item": 1, "rating": 1}\n{"user": 2, "item": 1}', "is missing"),
        ("a.jsonl", '{"user": 1e17, "item": 1, "rating": 1}', "too large"),
        ("a.jsonl", '{"user": [1], "item": 1, "rating": 1}', "user ids are of type list"),
        ("a.parquet", "user,item", "cannot read a.parquet"),
    ],
)
def test_invalid_file_is_rejected(name, text, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_file(text, name))


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
def test_json_document_error_suggests_json_lines(orient):
    FRAME.to_json("log.json", orient=orient)
    with pytest.raises(InputError, match=r'to_json\(orient="records", lines=True\)'):
        load_dataset("log.json")
