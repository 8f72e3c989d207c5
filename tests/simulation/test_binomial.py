"""Binomial sampling by inversion."""

import math

import numpy as np
import pytest

from mnarbench.simulation.binomial import BinomialSampler


def compute_binomial_mass(count, n, p):
    log_coefficient = math.lgamma(n + 1) - math.lgamma(count + 1) - math.lgamma(n - count + 1)
    return math.exp(log_coefficient + count * math.log(p) + (n - count) * math.log1p(-p))


@pytest.mark.parametrize(("n", "p"), [(1, 0.3), (12, 0.9), (500, 0.001), (2_841_700, 0.014)])
def test_counts_follow_the_binomial_distribution(n, p):
    draw_count = 200_000
    random_words = np.random.PCG64(0).random_raw((2, draw_count))
    sampler = BinomialSampler(np.array([7, n]), np.array([0.5, p]))
    counts = sampler.draw_counts(random_words)[1]
    support = range(counts.min(), counts.max() + 1)
    expected_mass = [compute_binomial_mass(count, n, p) for count in support]
    actual_mass = np.bincount(counts - counts.min()) / draw_count
    kolmogorov_distance = abs(np.cumsum(actual_mass - expected_mass)).max()
    assert kolmogorov_distance < 1.95 / math.sqrt(draw_count)  # the critical value at 0.1%
