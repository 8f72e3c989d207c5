"""The extremes of a weighted mean, against an enumeration of all thresholds in NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation import sensitivity


@pytest.mark.parametrize("warm_start_size", [100, 10_000])
def test_tilted_means_equal_those_of_the_best_threshold(warm_start_size, monkeypatch):
    monkeypatch.setattr(sensitivity, "MIN_SIZE_FOR_WARM_START", warm_start_size)
    rng = np.random.default_rng(0)
    weights = rng.lognormal(size=501)
    values = rng.normal(1, 1, 501)
    chunks = list(zip(np.array_split(weights, 4), np.array_split(values, 4), strict=True))
    result = sensitivity.compute_tilted_means(chunks, gamma=2)

    is_above = values > values[:, None]
    cases = (result.lowest, 0.25, np.argmin), (result.highest, 4, np.argmax)
    for actual, factor, select_index in (*cases, (result.central, 1, np.argmax)):
        candidates = weights * np.where(is_above, factor, 1)
        means = candidates @ values / candidates.sum(axis=1)
        index = select_index(means)
        terms = candidates[index] * (values - means[index])
        stderr = np.linalg.norm(terms) / candidates[index].sum()
        assert actual == approx((means[index], stderr), rel=1e-9)
    assert not result.is_nonnegative
