"""Propensity models that transform the input propensities p, or replace them with a constant."""

from collections.abc import Sequence

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import Fraction, NonNegative, Positive
from mnarbench.estimation.batch import SampleBatch
from mnarbench.estimation.grouping import to_column
from mnarbench.estimation.propensity.base import (
    MIN_PROPENSITY,
    PropensityModel,
    replace_zero_counts,
)
from mnarbench.estimation.propensity.weights import (
    Adjustment,
    Effects,
    FittedPropensity,
)
from mnarbench.estimation.rows import Detail, Rows
lazy from mnarbench.estimation.propensity import kernels


class ExactPropensity(PropensityModel, frozen=True, tag="exact"):
    """p̂ = p, or `scale` times p."""

    required_detail = Detail.MOMENTS
    has_limit = True
    is_refitted = False
    reads_true_propensity = True

    scale: Positive | None = None

    @property
    def is_linear(self) -> bool:
        return super().is_linear and (self.scale is None or self.scale <= 1)

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        if self.scale is None:
            return InputWeights()
        return _ScaledWeights(self.scale).clip_weights()


class InputWeights(FittedPropensity):
    """w = 1/p: the weights that the rows already have."""

    def compute_weights(self, rows: Rows) -> Array:
        return rows.weight


class _ScaledWeights(FittedPropensity):
    """w = 1 / (`scale`·p)."""

    def __init__(self, scale: float) -> None:
        self._scale = scale

    def compute_weights(self, rows: Rows) -> Array:
        return rows.weight / self._scale


class MixedPropensity(PropensityModel, frozen=True, tag="mix"):
    """1/p̂ = (1 − β)/p + β/(Σo / N): from exact at `beta` = 0 to uniform at `beta` = 1."""

    required_detail = Detail.MOMENTS
    has_limit = True
    reads_true_propensity = True

    beta: Fraction = 0.5

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        return _MixedWeights(batch, self.beta)


class UniformPropensity(PropensityModel, frozen=True, tag="uniform"):
    """p̂ = Σo / N: correct for cells drawn uniformly, and otherwise equivalent to no weighting."""

    required_detail = Detail.MOMENTS
    has_limit = True

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        return _MixedWeights(batch, beta=1)


class _MixedWeights(FittedPropensity):
    """w = (1 − `beta`)/p + `beta`·N / Σo, with Σo from `batch`."""

    def __init__(self, batch: SampleBatch, beta: float) -> None:
        self._beta = beta
        observed_count = replace_zero_counts(batch.sum_term(Rows.sum_product))
        self._uniform_term = beta * batch.size / observed_count
        if beta:
            self.adjustment = _CountAdjustment(-self._uniform_term / observed_count)

    def compute_weights(self, rows: Rows) -> Array:
        return (1 - self._beta) * rows.weight + self._uniform_term


class _CountAdjustment(Adjustment):
    """One more observed cell changes every weight by `weight_change`."""

    def __init__(self, weight_change: Array) -> None:
        self._weight_change = weight_change

    def compute_effects(self, sums: Array, tables: Sequence[Array]) -> Effects:
        return Effects(common=self._weight_change * sums)


class NoisyPropensity(PropensityModel, frozen=True, tag="noise"):
    """p̂ = min(1, p·exp(σz)), with σ = `sigma` and a standard normal z drawn once for each cell."""

    required_detail = Detail.MOMENTS
    has_limit = True
    is_refitted = False
    reads_true_propensity = True

    sigma: NonNegative = 0.5

    def perturb_propensities(self, propensity: Array, noise: Array) -> Array:
        """p̂ for the true `propensity` p and the draws `noise` of z."""
        shape = np.broadcast(propensity, noise).shape
        perturbed = np.empty(shape)
        columns = to_column(propensity, shape), to_column(noise, shape)
        kernels.perturb_propensities(*columns, float(self.sigma), MIN_PROPENSITY, perturbed.ravel())
        return perturbed

    def fit(self, batch: SampleBatch) -> FittedPropensity:
        return _NoisyWeights(self)


class _NoisyWeights(FittedPropensity):
    """The inverse of the propensities that `model` has perturbed."""

    def __init__(self, model: NoisyPropensity) -> None:
        self._model = model

    def compute_weights(self, rows: Rows) -> Array:
        assert rows.noise is not None
        perturbed = self._model.perturb_propensities(rows.propensity, rows.noise)
        weights: Array = np.divide(1, perturbed, out=perturbed)
        return weights
