"""The rates of false claims, by the simulations of results/reference/false_claims.py."""

import importlib

import numpy as np
import pytest
from scipy.stats import binom

from tests.support.docs import REPOSITORY_ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "results" / "reference")
    return importlib.import_module("false_claims")


def get_max_rate(trial_count):
    """Return the rate that a true one of 5% exceeds in one run of a thousand."""
    return binom.ppf(0.999, trial_count, 0.05) / trial_count


@pytest.mark.parametrize(
    ("tails", "is_fitted", "min_power"), [("mild", False, 0.5), ("MovieLens's", True, 0)]
)
def test_evaluate_rarely_tells_equal_models_apart(simulation, tails, is_fitted, min_power):
    situation = simulation.Situation(tails, is_fitted, "SNIPS")
    rate, power = simulation.measure_evaluate(np.random.default_rng(0), situation, 6, 100, 10)
    assert rate <= get_max_rate(100)
    assert power > min_power


def test_train_rarely_tells_equal_learners_apart(simulation):
    rates = simulation.measure_train(np.random.default_rng(0), 5, 60, 5)
    for metric in ("mse", "auc"):
        rate, power = rates[metric]
        assert rate <= get_max_rate(60), metric
        assert power > 0.1, metric


def test_sensitivity_is_rarely_understated_under_long_tails(simulation):
    situation = simulation.Situation("MovieLens's", False, "SNIPS")
    excess_rate, median_ratio, miss_rate = simulation.measure_sensitivity(
        np.random.default_rng(0), situation, 200
    )
    assert excess_rate <= get_max_rate(200)
    assert miss_rate <= get_max_rate(200)
    assert median_ratio > 0.7
