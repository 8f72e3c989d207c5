"""The fit of θ to the calibration equations, and the evidence that the weights need it."""

import math
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.estimators.calibration_equations import (
    CalibratedWeights,
    CalibrationEquations,
    CellGroups,
)
from mnarbench.estimation.estimators.calibration_system import GaussNewtonSystem

# The prior standard deviations of θ.
INTERCEPT_PRIOR_STD = 100.0
LOG_WEIGHT_PRIOR_STD = 1.0
RATING_PRIOR_STD = 0.3
# The prior odds that the weights need an adjustment by the rating or by log w. Where the data say
# little, the estimate moves by a tenth of that adjustment, which is then mostly noise.
PRIOR_ODDS = 1 / 9
# The p-value at which the adjustment is halved. Far below it, the selection depends on more than
# the rating, and θ only fits that misspecification.
SIGNIFICANCE_LEVEL = 1e-4
MAX_STEPS = 25  # A fit that needs more is misspecified, so little of its θ is kept.


class CalibrationFit(NamedTuple):
    """The result of `fit_calibration`. Each array has the trials along axis 0.

    Attributes:
        weights: w′ at the final θ.
        system: The normal equations at the final θ.
        shrinkage: The fitted θ minus the final one.
        p_value: That of the χ² test that w′ can reproduce the bin sizes.
    """

    weights: CalibratedWeights
    system: GaussNewtonSystem
    shrinkage: Array
    p_value: Array


def fit_calibration(groups: CellGroups) -> CalibrationFit:
    """Fit θ to the cells of `groups`, and shrink it unless the weights need it and it fits."""
    equations = CalibrationEquations(groups)
    _, level_count, _ = groups.shape
    level_prior = [RATING_PRIOR_STD] * level_count
    prior_std = np.array([INTERCEPT_PRIOR_STD, LOG_WEIGHT_PRIOR_STD, *level_prior])
    initial_theta = equations.compute_initial_theta()
    system = GaussNewtonSystem(groups.bin_sizes, prior_std, initial_theta.copy())
    system.linearize(equations)
    log_odds = math.log(PRIOR_ODDS) + system.compute_log_bayes_factor()
    probability = np.exp(-np.logaddexp(0, -log_odds))

    system.solve(equations, MAX_STEPS)
    p_value = system.compute_p_value()
    test_factor = np.where(np.isnan(p_value), 1, p_value / (p_value + SIGNIFICANCE_LEVEL))

    retained_fraction = probability * test_factor
    shrinkage = (1 - retained_fraction[:, None]) * (system.theta - initial_theta)
    system.theta -= shrinkage
    system.linearize(equations)
    weights = CalibratedWeights(groups, equations.mean_log_weights, system.theta)
    return CalibrationFit(weights, system, shrinkage, p_value)
