"""Ids of any type and Unicode form."""

import unicodedata
import uuid
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mnarbench import evaluate
from tests.support.readers import FRAME, RATINGS_BY_PAIR, load_dataset, load_ratings


def test_non_text_ids_stay_distinct():
    frame = pl.from_pandas(FRAME)
    for dtype in pl.UInt8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(20, 2):
        assert load_ratings(frame.with_columns(pl.col("user").cast(dtype))) == RATINGS_BY_PAIR
    keys = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    large_ids = [10**17 + 1, 10**17 + 2]
    for users, labels in [
        (pa.array([key.bytes for key in keys], pa.uuid()), map(str, keys)),
        (pa.array([b"\xff", b"\xfe"]), [r"\xff", r"\xfe"]),
        (pa.array(map(Decimal, large_ids), pa.decimal128(22, 2)), map(str, large_ids)),
    ]:
        pq.write_table(pa.table({"user": users, "item": [7, 7], "rating": [1, 2]}), "log.parquet")
        assert list(load_ratings("log.parquet")) == [(label, "7") for label in labels]
    objects = pl.DataFrame({"user": pl.Series(keys, dtype=pl.Object), "item": 7, "rating": 1})
    assert list(load_ratings(objects)) == [(str(key), "7") for key in keys]


def test_unicode_forms_of_an_id_are_one_id():
    composed = "café"
    decomposed = unicodedata.normalize("NFD", composed)
    log = {"user": ["a", "b", "b"], "item": [decomposed, composed, "tea"], "rating": [1, 2, 3]}
    table = {"user": ["b", "b", "a"], "item": ["tea", composed, composed], "score": [6, 5, 4]}
    dataset = load_dataset(log, {"model": table})
    assert dataset.log.shape == (2, 2)
    assert dataset.predictions["model"].logged.tolist() == [4, 5, 6]

    scores = {decomposed: 1, "tea": 3}
    evaluation = evaluate(log, lambda users, items: [scores[item] for item in items], "uniform")
    assert evaluation.estimates[0].estimate == pytest.approx(1 / 3)
