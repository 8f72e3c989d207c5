"""Intervals for clicks and designed samples, by the simulations of results/reference/rankers.py."""

import importlib

import pytest
from scipy.stats import binom

from tests.support.docs import REPOSITORY_ROOT

pytestmark = pytest.mark.slow
LOG_COUNT = 75
# A true coverage of 93% falls below this in one run of a thousand.
MIN_COVERAGE = binom.ppf(0.001, LOG_COUNT, 0.93) / LOG_COUNT


@pytest.fixture
def run_simulation(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY_ROOT / "results" / "reference")
    simulation = importlib.import_module("rankers")
    return lambda name: list(simulation.run_simulation(name, LOG_COUNT).values())


def test_intervals_for_clicks_cover_the_truth(run_simulation):
    for coverage, given, *_ in run_simulation("sparse clicks"):
        assert coverage >= MIN_COVERAGE
        assert given > 0.95


def test_designed_sample_beats_a_uniform_one(run_simulation):
    outcomes = zip(run_simulation("designed DCG"), run_simulation("uniform DCG"), strict=True)
    for (coverage, *_, designed_rmse), (*_, uniform_rmse) in outcomes:
        assert coverage >= MIN_COVERAGE
        assert designed_rmse < uniform_rmse / 3
