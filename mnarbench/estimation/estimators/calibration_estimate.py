"""Calibrated's estimate from the fitted weights, and its influence function."""

from operator import attrgetter

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.estimators.calibration_fit import SIGNIFICANCE_LEVEL, CalibrationFit
from mnarbench.estimation.estimators.calibration_passes import INTERCEPT_INDEX
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Rows

# The interval allows this standard deviation for each θ that the data do not identify.
UNIDENTIFIED_STD = 1.0


class CalibratedEstimate(LinearizedEstimate):
    """The mean error of `batch` under w′ from `fit`, post-stratified by its bins.

    Under a ranking metric it is a ratio estimate: the mean rating under w′ times the rank weight,
    multiplied by the known mean rank weight.

    The influence is that of an unshrunk θ, and the shrinkage counts as a further error. So the
    interval also holds where the weights are wrong and the data cannot show it.

    Attributes:
        identified_fraction: The fraction of the estimate's prior variance that the data remove.
    """

    has_leverage = True

    def __init__(self, batch: SampleBatch, fit: CalibrationFit) -> None:
        weights = fit.weights
        groups = weights.groups
        self._weights = weights
        self.weight_elasticity = weights.elasticity
        self._is_ranked = batch.all_cells.is_ranked

        # A bin with no observed cell is dropped, and the others are renormalized.
        bin_weights = fit.system.bin_weights
        inverse_bin_weights = divide_or_default(1, bin_weights, 0)
        sizes = groups.bin_sizes * (bin_weights > 0)
        total_size = sizes.sum(axis=-1)
        bin_scales = sizes / total_size.clip(1)[:, None] * inverse_bin_weights
        leverage_scales = inverse_bin_weights
        error_sums = weights.sum_features(attrgetter("error"))
        value = np.vecdot(bin_scales, error_sums[..., INTERCEPT_INDEX])

        if self._is_ranked:
            rank_sums = weights.sum_features(attrgetter("prediction"))
            rank_mean: Array = np.vecdot(bin_scales, rank_sums[..., INTERCEPT_INDEX])
            inverse_rank_mean = divide_or_default(1, rank_mean, 0)
            stats = require_available(batch.all_cells.stats)
            known_rank_mean = stats.compute_total_error(batch.all_cells.metric, 1.0) / batch.size
            mean_rating = value * inverse_rank_mean
            value = mean_rating * known_rank_mean
            error_sums = error_sums - mean_rating[:, None, None] * rank_sums
            self._mean_rating = groups.to_batch_layout(mean_rating)
            leverage_scales = bin_scales * inverse_rank_mean[:, None]
            bin_scales = leverage_scales * known_rank_mean

        self.value = groups.to_batch_layout(np.where(total_size > 0, value, np.nan))
        bin_means = error_sums[..., INTERCEPT_INDEX] * inverse_bin_weights
        residual_sums = error_sums - bin_means[..., None] * fit.system.weight_sums
        indirect_effects = self._linearize_fit(batch, fit, np.vecmat(bin_scales, residual_sums))

        # A cell's influence is w′·(scale·(e − mean) − indirect effect), with those of its bin.
        self._slopes = weights.tabulate_bin_values(bin_scales)
        self._intercepts = weights.tabulate_bin_values(-bin_scales * bin_means - indirect_effects)
        self._leverage_scales = weights.tabulate_bin_values(leverage_scales)
        self.diagnostics = {
            "p_value": groups.to_batch_layout(fit.p_value),
            "follows_prediction": groups.to_batch_layout(fit.p_value < SIGNIFICANCE_LEVEL),
            "from_data": groups.to_batch_layout(self.identified_fraction),
        }

    def _linearize_fit(
        self, batch: SampleBatch, fit: CalibrationFit, theta_gradient: Array
    ) -> Array:
        """Set the external influence of the fit of θ, given `theta_gradient`, ∂`value`/∂θ.

        Returns:
            The decrease of `value` through θ for each unit of a bin's Σw′, as trials × bins.
        """
        system = fit.system
        # θ is fitted to the same cells, so each cell also acts through its bin's Σw′.
        gradient = theta_gradient * system.prior_std
        sensitivity = np.matvec(system.inverse_hessian, gradient)
        bin_effects = np.matvec(system.weight_sums, sensitivity * system.prior_std)
        indirect_effects: Array = bin_effects / system.variance

        prior_variance = np.vecdot(gradient, gradient)
        self.identified_fraction = 1 - divide_or_default(
            np.vecdot(gradient, sensitivity), prior_variance * (prior_variance > 1e-20), 0
        )
        widening = np.maximum(UNIDENTIFIED_STD / system.prior_std, 1)
        # The prior matters only for the cells that were not observed.
        unobserved_fraction = np.reshape(1 - batch.sum_term(Rows.sum_product) / batch.size, (-1, 1))
        prior_influence = sensitivity * widening * unobserved_fraction
        # θ is shrunk twice: by the prior during the fit, and by `fit.shrinkage` after it.
        prior_effect = np.vecdot(sensitivity, system.theta / system.prior_std)
        shrinkage_effect = prior_effect + np.vecdot(theta_gradient, fit.shrinkage)
        self._external_influence = self._weights.groups.to_batch_layout(
            np.column_stack([prior_influence, shrinkage_effect])
        )
        return indirect_effects

    def compute_influence(self, rows: Rows) -> Array:
        errors = rows.error
        if self._is_ranked:
            errors = errors - self._mean_rating * rows.prediction
        return self._weights.compute_linear_terms(rows, errors, self._slopes, self._intercepts)

    def compute_leverage(self, rows: Rows) -> Array:
        scales = self._leverage_scales
        zeros = np.zeros_like(scales)
        if self._is_ranked:
            return self._weights.compute_linear_terms(rows, rows.prediction, scales, zeros)
        return self._weights.compute_linear_terms(rows, rows.error, zeros, scales)

    def compute_external_influence(self, by_user: bool) -> Array:
        return self._external_influence
