"""The bytes of a shard, against those of `np.savez`."""

import io
from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench.benchmark.store.run import TRIALS_DIRECTORY
from tests.support.commands import SMALL_OVERRIDES


@pytest.mark.parametrize("estimators", [["Naive"], ["Naive", "IPS", "DR"]])
def test_shard_has_the_bytes_that_numpy_writes(estimators):
    options = {"overrides": SMALL_OVERRIDES, "scenarios": "One", "trials": 5, "jobs": 1}
    mnarbench.estimate(estimators=estimators, results="results", **options)
    (path,) = Path("results").glob(f"*/{TRIALS_DIRECTORY}/*")
    expected = io.BytesIO()
    with np.load(path) as arrays:
        assert arrays["margins"].shape == (len(estimators), 2, 5)
        np.savez(expected, **arrays)
    assert path.read_bytes() == expected.getvalue()
