"""Sums over predictions stay accurate at extreme magnitudes."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.metrics.registry import get_metric


@pytest.mark.parametrize(("offset", "scale"), [(0, 1e15), (1e20, 1e6), (1e9, 1)])
def test_total_squared_error_of_huge_predictions_matches_a_direct_sum(offset, scale):
    predictions = offset + scale * np.random.default_rng(0).uniform(1, 5, 100)
    rating = offset + 3 * scale
    total = PredictionStats(predictions).compute_total_error(get_metric("mse"), rating)
    assert total == approx(np.sum((predictions - rating) ** 2))
