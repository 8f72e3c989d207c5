"""Means and influences over more trials than fit in one chunk, against NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench._utils.arrays import CHUNK_SIZE
from mnarbench.benchmark.analysis.differences import linearize_scores
from mnarbench.benchmark.analysis.measures import MEASURES
from mnarbench.benchmark.analysis.monte_carlo import compute_mean, measure_mean

TRIAL_COUNT = 2 * CHUNK_SIZE + 3


def test_mean_of_many_trials_equals_numpys():
    values = np.random.default_rng(0).exponential(size=TRIAL_COUNT)
    expected = values.mean(), values.std(ddof=1) / np.sqrt(TRIAL_COUNT)
    assert measure_mean(values) == approx(expected, rel=1e-12)


def test_linearized_scores_of_many_trials_are_the_jackknifes():
    scores = np.random.default_rng(0).exponential(size=TRIAL_COUNT)
    leave_one_out = np.sqrt((scores.sum() - scores) / (TRIAL_COUNT - 1))
    expected = np.sqrt(scores.mean()) + (TRIAL_COUNT - 1) * (leave_one_out.mean() - leave_one_out)
    assert np.abs(linearize_scores(scores, MEASURES["rmse"]) - expected).max() < 1e-8


@pytest.mark.parametrize(
    "values", [[], [3], [1, 2, 4], [1e308, 1e308], [np.inf, 1], [np.inf, -np.inf]]
)
def test_mean_without_a_standard_error_has_the_same_value(values):
    values = np.array(values, float)
    assert compute_mean(values) == measure_mean(values).value
