"""Compressed files, text encodings and pickles."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from mnarbench import InputError
from tests.support.readers import (
    FRAME,
    MATRIX,
    RATINGS,
    RATINGS_BY_PAIR,
    estimate_ips,
    index_nonzero_cells,
    load_dataset,
    load_ratings,
    write_file,
)


@pytest.mark.parametrize("suffix", ["gzip", "gz", "snappy", "zstd", "zst", "brotli"])
def test_parquet_named_after_its_internal_codec(suffix):
    codec = {"gz": "gzip", "zst": "zstd"}.get(suffix, suffix)
    FRAME.to_parquet(f"log.parquet.{suffix}", compression=codec)
    assert load_ratings(f"log.parquet.{suffix}") == RATINGS_BY_PAIR


def test_externally_compressed_files():
    Path("log.parquet.gz").write_bytes(gzip.compress(FRAME.to_parquet()))
    Path("log.csv.gzip").write_bytes(gzip.compress(FRAME.to_csv().encode()))
    assert (
        load_ratings("log.parquet.gz")
        == load_ratings("log.csv.gzip")
        == index_nonzero_cells(MATRIX)
    )


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_encoding_must_be_specified(encoding):
    log = write_file("user,item,rating\nZoé,thé,4\n", encoding=encoding)
    assert load_ratings(log, encoding=encoding) == {("Zoé", "thé"): 4}
    with pytest.raises(InputError, match=r"not UTF-8 text.*`encoding="):
        load_dataset(log)
    with pytest.raises(InputError, match="unknown encoding"):
        load_dataset(log, encoding="klingon")


def test_character_that_spans_two_decoding_blocks():
    users = [f"{'€' * 40}{n}" for n in range(3000)]
    text = "user,item,rating\r\n" + "".join(f"{user},x,4\r\n" for user in users)
    assert list(load_ratings(write_file(text))) == [(user, "x") for user in users]
    Path("log.csv").write_bytes(text.encode() + b"\xe9,x,4\r\n")
    with pytest.raises(InputError, match="line 3002: this is not UTF-8"):
        load_dataset("log.csv")


def test_pickle_is_rejected():
    np.save("f.npy", np.array([{"a": 1}], object))
    with pytest.raises(InputError, match="pickle"):
        estimate_ips(RATINGS, "f.npy")
