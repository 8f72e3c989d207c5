"""The built-in estimators. To add one, define its class and list it in `ESTIMATORS`.

`mnarbench list` prints the first line of each docstring.
"""

from collections.abc import Mapping
from typing import Self

import msgspec

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import Fraction, Threshold, index_by_kind
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.estimation.estimators.base import Estimator
from mnarbench.estimation.estimators.calibration import Calibrated
from mnarbench.estimation.estimators.random_sample import Combined, SampleMean
from mnarbench.estimation.estimators.stable_dr import StableDR
from mnarbench.estimation.estimators.targeted_dr import TDR
from mnarbench.estimation.imputation.fitted import FittedImputation
from mnarbench.estimation.imputation.models import ScaledTrueErrors


class Naive(Estimator, frozen=True, tag="Naive"):
    """Σo·e / Σo: the mean error of the observed cells."""

    weighted = False
    normalized = True


class EIB(Estimator, frozen=True, tag="EIB"):
    """Σ[o·e + (1 − o)·ê] / N: error imputation (Steck 2013)."""

    imputes = True
    weighted = False


class IPS(Estimator, frozen=True, tag="IPS"):
    """Σo·w·e / N: inverse propensity scoring (Schnabel et al. 2016)."""

    has_tail_bounds = True


class SNIPS(Estimator, frozen=True, tag="SNIPS"):
    """Σo·w·e / Σo·w: self-normalised IPS (Swaminathan and Joachims 2015)."""

    normalized = True


class ClippedIPS(Estimator, frozen=True, tag="Clipped-IPS"):
    """IPS with min(w, cap) for w (Ionides 2008)."""

    limited = True
    cap: Threshold = 50.0

    @classmethod
    def from_cap(cls, cap: float) -> Self:
        return cls(cap=cap)

    @property
    def threshold(self) -> float:
        return self.cap

    @property
    def parameter(self) -> float:
        return self.cap

    @staticmethod
    def limit_weight(weight: float, cap: float) -> tuple[float, float]:
        return min(weight, cap), weight <= cap


class NCIS(ClippedIPS, frozen=True, tag="NCIS"):
    """SNIPS with min(w, cap) for w (Gilotte et al. 2018)."""

    normalized = True


class ClippedDR(ClippedIPS, frozen=True, tag="Clipped-DR"):
    """DR with min(w, cap) for w (Su et al. 2020)."""

    imputes = True


class DR(Estimator, frozen=True, tag="DR"):
    """Σ[ê + o·w·(e − ê)] / N: doubly robust (Wang et al. 2019)."""

    imputes = True
    has_tail_bounds = True


class DROracle(DR, frozen=True, tag="DR-oracle"):
    """DR with ê = ω·e on every cell. An oracle: it reads unobserved ratings."""

    reads_truth = True

    def fit_imputation(self, batch: SampleBatch) -> FittedImputation:
        truth = require_available(batch.truth, "the unobserved ratings")
        return ScaledTrueErrors(truth, truth.omega)


class MRDR(DR, frozen=True, tag="MRDR"):
    """DR whose imputation is fitted with weights (1 − p̂)/p̂² (Guo et al. 2021)."""

    def fit_imputation(self, batch: SampleBatch) -> FittedImputation:
        return batch.fit_reweighted_imputation(self.compute_imputation_weights)

    def compute_imputation_weights(self, weight: Array) -> Array:
        """The weights with which ê is fitted, up to a factor, for each `weight` w."""
        imputation_weight: Array = weight * (weight - 1)
        return imputation_weight


class DRBias(MRDR, frozen=True, tag="DR-BIAS"):
    """DR whose imputation is fitted with weights (1 − p̂)²/p̂³ (Dai et al. 2022)."""

    def compute_imputation_weights(self, weight: Array) -> Array:
        imputation_weight: Array = weight * (weight - 1) ** 2
        return imputation_weight


class DRMSE(MRDR, frozen=True, tag="DR-MSE"):
    """DR fitted with a share gamma of DR-BIAS's weights, and the rest MRDR's (Dai et al. 2022)."""

    gamma: Fraction = 0.5

    def compute_imputation_weights(self, weight: Array) -> Array:
        imputation_weight: Array = (
            weight * (weight - 1) * (self.gamma * (weight - 1) + 1 - self.gamma)
        )
        return imputation_weight


class SwitchDR(Estimator, frozen=True, tag="Switch-DR"):
    """DR that uses ê alone where w > tau (Wang, Agarwal and Dudík 2017)."""

    imputes = True
    limited = True
    tau: Threshold = 50.0

    @classmethod
    def from_cap(cls, cap: float) -> Self:
        return cls(tau=cap)

    @property
    def threshold(self) -> float:
        return self.tau

    @property
    def parameter(self) -> float:
        return self.tau

    @staticmethod
    def limit_weight(weight: float, tau: float) -> tuple[float, float]:
        return weight * (weight <= tau), 1.0


class DRos(Estimator, frozen=True, tag="DRos"):
    """DR with λw / (w² + λ) for w: optimistic shrinkage (Su et al. 2020)."""

    imputes = True
    limited = True
    lambda_: Threshold = msgspec.field(default=10_000.0, name="lambda")

    @classmethod
    def from_cap(cls, cap: float) -> Self:
        return cls(lambda_=(2 * cap) ** 2)

    @property
    def parameter(self) -> float:
        return self.lambda_

    @staticmethod
    def limit_weight(weight: float, lambda_: float) -> tuple[float, float]:
        shrinkage = 1 / (1 + weight * weight / lambda_)
        return weight * shrinkage, 2 * shrinkage - 1


class DRLambda(Estimator, frozen=True, tag="DR-lambda"):
    """DR with w / (1 − λ + λw) for w (Metelli, Russo and Restelli 2021)."""

    imputes = True
    limited = True
    lambda_: Fraction = msgspec.field(default=0.01, name="lambda")

    @classmethod
    def from_cap(cls, cap: float) -> Self:
        return cls(lambda_=0.5 / cap)

    @property
    def parameter(self) -> float:
        return self.lambda_

    @staticmethod
    def limit_weight(weight: float, lambda_: float) -> tuple[float, float]:
        shrinkage = 1 / (1 - lambda_ + lambda_ * weight)
        return weight * shrinkage, (1 - lambda_) * shrinkage


class SNDR(Estimator, frozen=True, tag="SNDR"):
    """Σê / N + Σo·w·(e − ê) / Σo·w: self-normalised DR (Thomas and Brunskill 2016)."""

    imputes = True
    normalized = True


DEFAULT_ESTIMATORS = ("Naive", "EIB", "IPS", "SNIPS", "NCIS", "DR", "DR-oracle")
# By tag, in the order of listings and results: the defaults, and then the others sorted by tag.
ESTIMATORS: Mapping[str, type[Estimator]] = index_by_kind(
    Naive,
    EIB,
    IPS,
    SNIPS,
    NCIS,
    DR,
    DROracle,
    Calibrated,
    ClippedDR,
    ClippedIPS,
    Combined,
    DRBias,
    DRMSE,
    DRLambda,
    DRos,
    MRDR,
    SampleMean,
    SNDR,
    StableDR,
    SwitchDR,
    TDR,
)
