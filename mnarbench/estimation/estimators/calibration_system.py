"""The Gauss-Newton system of the calibration equations. W is a bin's Σw′, and N its size.

Its parameters are θ / `prior_std`, whose prior is standard normal. The kernels update the arrays of
`GaussNewtonSystem` in place, for the trials where `is_active` is set.
"""

import math

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.chi_squared import fill_tail_probabilities
from mnarbench._utils.jit import compile_monomorphic
from mnarbench.estimation.estimators.calibration_equations import CalibrationEquations
from mnarbench.estimation.estimators.calibration_passes import INTERCEPT_INDEX

STEP_TOLERANCE = 1e-5

type _Sums = tuple[Array, Array, Array]  # as in `add_weight_sums`


class GaussNewtonSystem:
    """The system for bins with `bin_sizes`. Each array but `prior_std` has the trials along axis 0.

    Attributes:
        prior_std: A value for each parameter.
        theta: The θ at which `linearize` evaluates the other attributes.
        weight_sums: Σw′·φ, which is ∂W/∂θ, as trials × bins × parameters.
        bin_weights: W.
        variance: The variance of each W.
        inverse_hessian: The posterior covariance, as trials × parameters × parameters.
    """

    def __init__(self, bin_sizes: Array, prior_std: Array, theta: Array) -> None:
        trial_count, parameter_count = theta.shape
        bin_shape = trial_count, len(bin_sizes)
        self._bin_sizes = bin_sizes
        self.prior_std = prior_std
        self.theta = theta
        self.weight_sums = np.zeros((*bin_shape, parameter_count))
        self.bin_weights = self.weight_sums[..., INTERCEPT_INDEX]
        self.variance = np.empty(bin_shape)
        self.inverse_hessian = np.empty((trial_count, parameter_count, parameter_count))
        self._sums = self.weight_sums, np.zeros(self.weight_sums.shape), np.zeros(trial_count)
        self._residuals = np.empty(bin_shape)
        self._leverage = np.empty(bin_shape)
        self._pivots = np.empty(theta.shape)
        self._gradient = np.empty(theta.shape)
        self._is_active = np.empty(trial_count, bool)

    def linearize(self, equations: CalibrationEquations) -> None:
        """Evaluate `equations` at `theta`, for all trials."""
        self._is_active.fill(True)
        self._update_active_trials(equations)

    def solve(self, equations: CalibrationEquations, max_steps: int) -> None:
        """Fit `theta` to `equations` in at most `max_steps` steps. Call `linearize` first."""
        step = np.empty(len(self.prior_std))
        for _ in range(max_steps):
            active_count = _take_step(
                self._is_active,
                self.prior_std,
                self.inverse_hessian,
                self._gradient,
                step,
                self.theta,
            )
            if not active_count:
                break
            self._update_active_trials(equations)

    def compute_p_value(self) -> Array:
        """That of the χ² test of the residuals, or NaN without a degree of freedom."""
        chi_squared = np.vecdot(self._residuals, self._residuals / self.variance)
        is_occupied = self.bin_weights != 0
        degrees_of_freedom = is_occupied.sum(axis=-1) - self._leverage.sum(axis=-1)
        p_value = np.empty(len(chi_squared))
        fill_tail_probabilities(np.maximum(degrees_of_freedom, 1), chi_squared, p_value)
        p_value[degrees_of_freedom < 1] = np.nan
        return p_value

    def compute_log_bayes_factor(self) -> Array:
        """That of a θ from the prior against the current θ. The intercept is free in both."""
        gradient = self._gradient
        step = np.matvec(self.inverse_hessian, gradient)
        full_gain = np.vecdot(gradient, step) - np.log(self._pivots).sum(axis=-1)
        curvature = self._pivots[:, INTERCEPT_INDEX]  # The first pivot is the Hessian's own entry.
        intercept_gain = gradient[:, INTERCEPT_INDEX] ** 2 / curvature - np.log(curvature)
        log_bayes_factor: Array = (full_gain - intercept_gain) / 2
        return log_bayes_factor

    def _update_active_trials(self, equations: CalibrationEquations) -> None:
        is_active = self._is_active
        _clear_sums(is_active, self._sums)
        equations.add_sums(self.theta, is_active, self._sums)
        _fill_residuals(is_active, self._sums, self._bin_sizes, self._residuals, self.variance)
        _fill_inverse_hessian(
            is_active,
            self.prior_std,
            self.weight_sums,
            self.variance,
            self.inverse_hessian,
            self._pivots,
        )
        _fill_gradient(
            is_active,
            self.prior_std,
            self._sums,
            self._residuals,
            self.variance,
            self.inverse_hessian,
            self._leverage,
            self._gradient,
        )


def _clear_sums(is_active: Array, sums: _Sums) -> None:
    for array in sums:
        array[is_active] = 0


@compile_monomorphic
def _fill_residuals(
    is_active: Array, sums: _Sums, bin_sizes: Array, residuals: Array, variance: Array
) -> None:
    """Set `residuals` to W·log(W / N), which is W − N to first order, and `variance` to W's."""
    weight_sums, square_sums, fourth_power_sums = sums
    for trial in range(len(is_active)):
        if not is_active[trial]:
            continue
        # A bin that has none of its rare large weights in the sample has both a low Σw′ and a low
        # Σw′(w′ − 1). So each bin gets the variance of one more cell, drawn in proportion to w′².
        total_square = 0.0
        for bin_index in range(len(bin_sizes)):
            total_square += square_sums[trial, bin_index, INTERCEPT_INDEX]
        pseudo_cell_variance = fourth_power_sums[trial] / total_square if total_square else 1.0

        for bin_index in range(len(bin_sizes)):
            weight = weight_sums[trial, bin_index, INTERCEPT_INDEX]
            square = square_sums[trial, bin_index, INTERCEPT_INDEX]
            variance[trial, bin_index] = max(square - weight, 0.0) + pseudo_cell_variance
            ratio = weight / bin_sizes[bin_index] if weight > 0 else 1.0
            residuals[trial, bin_index] = weight * math.log(ratio)


@compile_monomorphic
def _fill_inverse_hessian(
    is_active: Array,
    prior_std: Array,
    weight_sums: Array,
    variance: Array,
    inverse: Array,
    pivots: Array,
) -> None:
    """Invert the Hessian of the negative log posterior. Its determinant is Π`pivots`."""
    trial_count, bin_count, size = weight_sums.shape
    for trial in range(trial_count):
        if not is_active[trial]:
            continue
        for row in range(size):
            for column in range(row + 1):
                total = 0.0
                for bin_index in range(bin_count):
                    ratio = weight_sums[trial, bin_index, row] / variance[trial, bin_index]
                    total += ratio * weight_sums[trial, bin_index, column]
                entry = total * prior_std[row] * prior_std[column]
                inverse[trial, row, column] = entry
                inverse[trial, column, row] = entry
            inverse[trial, row, row] += 1

        # Gauss-Jordan elimination in place. A positive definite matrix needs no row exchanges.
        for index in range(size):
            pivot = max(inverse[trial, index, index], 1.0)  # Only rounding could make it smaller.
            pivots[trial, index] = pivot
            inverse[trial, index, index] = 1.0
            for column in range(size):
                inverse[trial, index, column] /= pivot
            for row in range(size):
                if row != index:
                    factor = inverse[trial, row, index]
                    inverse[trial, row, index] = 0.0
                    for column in range(size):
                        inverse[trial, row, column] -= factor * inverse[trial, index, column]


@compile_monomorphic
def _fill_gradient(
    is_active: Array,
    prior_std: Array,
    sums: _Sums,
    residuals: Array,
    variance: Array,
    inverse_hessian: Array,
    leverage: Array,
    gradient: Array,
) -> None:
    """Set each bin's `leverage` on its fitted value, and the negative log likelihood's gradient."""
    weight_sums, square_sums, _ = sums
    trial_count, bin_count, size = weight_sums.shape
    for trial in range(trial_count):
        if not is_active[trial]:
            continue
        for index in range(size):
            gradient[trial, index] = 0.0
        for bin_index in range(bin_count):
            weight = weight_sums[trial, bin_index, INTERCEPT_INDEX]
            precision = 1 / variance[trial, bin_index]
            fitted_variance = 0.0
            for row in range(size):
                total = 0.0
                for column in range(size):
                    derivative = weight_sums[trial, bin_index, column] * prior_std[column]
                    total += inverse_hessian[trial, row, column] * derivative
                fitted_variance += total * weight_sums[trial, bin_index, row] * prior_std[row]
            bin_leverage = fitted_variance * precision
            leverage[trial, bin_index] = bin_leverage

            # The Jacobian and the residuals are sums over the same cells, so their product has a
            # nonzero mean even at the true θ: their covariance, with φ centered in the bin.
            # Uncorrected, it moves θ to where the large weights are smaller. The fit absorbs the
            # fraction `leverage` of each residual, and of that mean.
            mean_weight = square_sums[trial, bin_index, INTERCEPT_INDEX] / weight if weight else 0.0
            for index in range(size):
                derivative = weight_sums[trial, bin_index, index]
                covariance = square_sums[trial, bin_index, index] - mean_weight * derivative
                score = derivative * residuals[trial, bin_index] - (1 - bin_leverage) * covariance
                gradient[trial, index] += score * precision * prior_std[index]


@compile_monomorphic
def _take_step(
    is_active: Array,
    prior_std: Array,
    inverse_hessian: Array,
    gradient: Array,
    step: Array,
    theta: Array,
) -> int:
    """Move `theta` by at most 1 in each entry, and return the number of trials that it changed.

    A converged trial is deactivated, so that its result is independent of the others. `step` is a
    buffer with an entry for each parameter.
    """
    trial_count, size = theta.shape
    active_count = 0
    for trial in range(trial_count):
        if not is_active[trial]:
            continue
        step_size = 0.0
        for row in range(size):
            total = 0.0
            for column in range(size):
                prior_gradient = theta[trial, column] / prior_std[column]
                posterior_gradient = gradient[trial, column] + prior_gradient
                total += inverse_hessian[trial, row, column] * posterior_gradient
            step[row] = total * prior_std[row]
            step_size = max(step_size, abs(step[row]))
        is_active[trial] = step_size >= STEP_TOLERANCE
        if is_active[trial]:
            active_count += 1
            for index in range(size):
                theta[trial, index] -= step[index] / max(step_size, 1.0)
    return active_count
