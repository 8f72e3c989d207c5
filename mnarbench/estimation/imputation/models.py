"""Imputation models that fit nothing: zero, and a multiple of the true error."""

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import NonNegative
from mnarbench.estimation.batch import GroundTruth, SampleBatch, require_available
from mnarbench.estimation.imputation.base import ImputationModel
from mnarbench.estimation.imputation.fitted import (
    ZERO_IMPUTATION,
    FittedImputation,
    ScaledImputation,
)
from mnarbench.estimation.rows import Detail, RowFunction, Rows


class NoImputation(ImputationModel, frozen=True, tag="none"):
    """ê = 0."""

    required_detail = Detail.MOMENTS
    has_limit = True

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        return ZERO_IMPUTATION


class OracleImputation(ImputationModel, frozen=True, tag="oracle"):
    """ê = `omega`·e on every cell. Every estimator that imputes is then an oracle."""

    required_detail = Detail.MOMENTS
    has_limit = True
    reads_truth = True

    omega: NonNegative = 1.0

    def fit(self, batch: SampleBatch, get_weights: RowFunction) -> FittedImputation:
        truth = require_available(batch.truth, "the unobserved ratings")
        return ScaledTrueErrors(truth, self.omega)


class ScaledTrueErrors(ScaledImputation):
    """ê = `omega`·e, with Σe over all cells from `truth`."""

    def __init__(self, truth: GroundTruth, omega: float) -> None:
        self.total = omega * truth.total_error
        self.scale = omega

    def get_unscaled_errors(self, rows: Rows) -> Array:
        return rows.error
