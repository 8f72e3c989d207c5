"""`PredictionStats` against direct sums in NumPy."""

import tracemalloc

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.metrics.pointwise import MAE, MSE


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_over_all_predictions_match_numpy(dtype):
    prediction = np.random.default_rng(0).uniform(0.1, 0.9, 1000).round(2).astype(dtype)
    stats = PredictionStats(prediction)
    exact = prediction.astype(float)
    for rating in -1, 0.3, 0.7, 2:
        assert stats.compute_total_error(MSE, rating) == approx(
            ((exact - rating) ** 2).sum(), rel=1e-12
        )
        assert stats.compute_total_error(MAE, rating) == approx(
            abs(exact - rating).sum(), rel=1e-12
        )
    edges = stats.compute_uniform_edges(8)
    assert (stats.compute_bin_sizes(edges) == np.bincount(np.digitize(exact, edges))).all()


_RNG = np.random.default_rng(1)
_NORMAL = _RNG.normal(size=150_001)
DISTRIBUTIONS = {
    "normal": _NORMAL,
    "single precision": _NORMAL.astype("f4"),
    "ties": _NORMAL.round(1),
    "clipped": _NORMAL.clip(-0.5, 0.5),
    "outlier": np.append(_NORMAL, 1e12),
    "few close values": _RNG.choice([1, 1 + 1e-9, 1 + 2e-9, 5], 1000, p=[0.9, 0.01, 0.01, 0.08]),
    "integers": _RNG.integers(1, 6, 1000),
    "constant": np.full(10, 3.0),
}


@pytest.mark.parametrize("prediction", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
@pytest.mark.parametrize("bin_count", [1, 3, 10, 150])
def test_quantile_bins_match_those_of_the_sorted_predictions(prediction, bin_count):
    exact = np.sort(prediction).astype(float)
    distinct = np.unique(exact)
    lower_values = distinct
    if len(distinct) > bin_count:
        lower_values = np.unique(exact[np.arange(1, bin_count) * len(exact) // bin_count])
    lower_values = lower_values[lower_values < distinct[-1]]
    expected = (lower_values + distinct[np.searchsorted(distinct, lower_values) + 1]) / 2

    stats = PredictionStats(prediction)
    edges = stats.compute_quantile_edges(bin_count)
    assert np.array_equal(edges, expected)
    assert np.array_equal(stats.compute_bin_sizes(edges), np.bincount(np.digitize(exact, edges)))


def test_quantile_bins_need_no_copy_of_the_predictions():
    prediction = np.random.default_rng(2).normal(size=2_000_000)

    def compute_bin_sizes(values):
        stats = PredictionStats(values)
        return stats.compute_bin_sizes(stats.compute_quantile_edges(10))

    compute_bin_sizes(prediction[:100_000])  # Loading the kernels allocates memory too.
    tracemalloc.start()
    try:
        sizes = compute_bin_sizes(prediction)
        _, peak_size = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sizes == approx([200_000] * 10, abs=1)
    assert peak_size < prediction.nbytes / 4
