"""The interface of an estimator. `engine` evaluates the formula that most estimators share."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Self

from mnarbench._utils.arrays import Array
from mnarbench.estimation.batch import AllCells, SampleBatch
from mnarbench.estimation.component import Component
from mnarbench.estimation.imputation.fitted import ZERO_IMPUTATION, FittedImputation
from mnarbench.estimation.linearization import LinearizedEstimate
from mnarbench.estimation.rows import Detail

# Maps a weight w and a parameter to g(w) and its elasticity ∂log g / ∂log w. Numba compiles it for
# blocks of weights, so it can use only the operators of `_utils/simd_arithmetic.py`.
type WeightTransform = Callable[[float, float], tuple[float, float]]


def keep_weight(weight: float, parameter: float) -> tuple[float, float]:
    """g(w) = w."""
    return weight, 1.0


def ignore_weight(weight: float, parameter: float) -> tuple[float, float]:
    """g(w) = 1."""
    return 1.0, 0.0


class Estimator(Component, frozen=True):
    """Σê / N + Σo·g(w)·δ / D, with δ = e − ê. The denominator D is N, or Σo·g(w) if `normalized`.

    A subclass selects a variant of this formula with the attributes below, `limit_weight` and
    `fit_imputation`.

    Attributes:
        imputes: Whether it uses the imputation model. If not, ê = 0.
        weighted: Whether it uses the weights. If not, g(w) = 1.
        normalized: Whether it is self-normalized.
        limited: Whether g is `limit_weight`, which caps or shrinks large weights.
        has_tail_bounds: Whether the bounds of `Theory` apply to it.
        reads_all_weights: Whether it reads the weights of unobserved cells.
        reads_random_sample: Whether it reads the random sample.
    """

    required_detail = Detail.MOMENTS
    has_limit = True

    imputes: ClassVar[bool] = False
    weighted: ClassVar[bool] = True
    normalized: ClassVar[bool] = False
    limited: ClassVar[bool] = False
    has_tail_bounds: ClassVar[bool] = False
    reads_all_weights: ClassVar[bool] = False
    reads_random_sample: ClassVar[bool] = False

    @classmethod
    def from_cap(cls, cap: float) -> Self:
        """An instance whose parameters keep the weights from going far above `cap`."""
        return cls()

    @classmethod
    def get_transform(cls) -> WeightTransform:
        """The function g."""
        if cls.limited:
            return cls.limit_weight
        return keep_weight if cls.weighted else ignore_weight

    @staticmethod
    def limit_weight(weight: float, parameter: float, /) -> tuple[float, float]:
        """The `WeightTransform` of an estimator that is `limited`."""
        raise NotImplementedError

    @property
    def parameter(self) -> float:
        """The second argument of `limit_weight`."""
        return 0.0

    @property
    def threshold(self) -> float | None:
        """The cap or threshold up to which g(w) = w, if it has one."""
        return None

    def get_required_detail(self, ranking: bool) -> Detail:
        """The detail that it requires. `ranking` is whether the metric is a ranking metric."""
        return self.required_detail

    def get_bin_edges(self, all_cells: AllCells) -> Array | None:
        """The edges across which the predictions of `all_cells` must not be aggregated.

        None selects those of the imputation model.
        """
        return None

    def fit_imputation(self, batch: SampleBatch) -> FittedImputation:
        """The ê that this estimator uses on `batch`."""
        return batch.fit_imputation() if self.imputes else ZERO_IMPUTATION


class SpecialEstimator(Estimator, frozen=True):
    """An estimator with a formula of its own. A subclass overrides `fit` or `fit_all`."""

    has_limit = False

    def fit(self, batch: SampleBatch) -> LinearizedEstimate:
        """Estimate from `batch`, whose chunks already have their weights."""
        raise NotImplementedError

    def fit_all(self, batches: Sequence[SampleBatch]) -> list[LinearizedEstimate]:
        """`fit` for each of `batches`: the same observed cells with each model's predictions."""
        return [self.fit(batch) for batch in batches]
