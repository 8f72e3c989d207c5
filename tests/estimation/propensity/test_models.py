"""Noisy propensities, against NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.estimation.propensity.base import MIN_PROPENSITY
from mnarbench.estimation.propensity.models import NoisyPropensity


@pytest.mark.parametrize("sigma", [0, 0.5, 50, 1e6])
@pytest.mark.parametrize("propensity_shape", [(1003,), (1,), (3, 1)])
def test_perturbed_propensities_equal_numpys(sigma, propensity_shape):
    rng = np.random.default_rng(0)
    propensity = rng.uniform(0.001, 1, propensity_shape)
    noise = rng.standard_normal(1003)
    with np.errstate(over="ignore"):
        expected = np.clip(propensity * np.exp(sigma * noise), MIN_PROPENSITY, 1)
    perturbed = NoisyPropensity(sigma=sigma).perturb_propensities(propensity, noise)
    assert perturbed == approx(expected, rel=1e-14, abs=0)
