"""The upper tail of the χ² distribution against SciPy."""

import numpy as np
from pytest import approx
from scipy.stats import chi2

from mnarbench._utils.chi_squared import fill_tail_probabilities


def test_tail_probabilities_match_scipy():
    grids = np.meshgrid(np.linspace(1, 50, 71), [0, *np.geomspace(1e-6, 1e3, 400), 1e12])
    degrees_of_freedom, statistics = map(np.ravel, grids)
    p_values = np.empty(len(statistics))
    fill_tail_probabilities(degrees_of_freedom, statistics, p_values)
    assert p_values == approx(chi2.sf(statistics, degrees_of_freedom), rel=1e-12, abs=0)
