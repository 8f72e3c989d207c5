"""The errors e that an objective can sum, each expressed as least-squares problems.

A model's *score* f is in standard deviations of the ratings under both losses, and the losses have
the same gradient and curvature at f = 0. A penalty therefore has a similar effect under both.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_kernel
from mnarbench.errors import InputError, Parameter
from mnarbench.learners.base import (
    FitContext,
    FitState,
    ImputedMatrix,
    LeastSquaresProblem,
    Predictor,
)
from mnarbench.learners.data import Observations

MAX_LOG_LOSS_CURVATURE = 0.25  # the maximum of p(1 − p), the second derivative in the logit
MAX_LOGIT_STEP = 4.0  # the largest distance from a cell's logit to its least-squares target
MIN_PROBABILITY = 1e-12  # keeps logits finite, and predictions strictly between 0 and 1


class Loss(Protocol):
    """The error of a score, for the training data of one fit.

    In each method, `score` has f for each rating, and `weight` has w.

    Attributes:
        error_scale: The factor that converts e to the loss on the original scale of the ratings.
    """

    error_scale: float

    def __init__(self, context: FitContext) -> None: ...

    @staticmethod
    def validate_ratings(data: Observations) -> None:
        """Raise `InputError` if the loss is undefined for the original ratings of `data`."""

    def compute_residuals(self, score: Array) -> Array:
        """Compute each rating minus its prediction, in standard deviations of the ratings."""

    def compute_errors(self, score: Array) -> Array:
        """Compute e for each rating."""

    def build_problem(self, weight: Array, score: Array) -> LeastSquaresProblem:
        """Build a problem that has the gradient of Σo·w·e at `score`."""

    def iter_problems(self, weight: Array, model: FitState) -> Iterator[LeastSquaresProblem]:
        """Yield a problem for Σo·w·e at the current state of `model`, without end."""

    def build_joint_problem(
        self, weight: Array, score: Array, predictor: Predictor, imputation: ImputedMatrix
    ) -> LeastSquaresProblem:
        """Build a problem for Σ[o·w·e + (1 − o·w)·ê] divided by the mean of w.

        ê is the error against the pseudo-rating r̃, which is the current prediction plus g. The
        problem is an upper bound on the objective, and has its gradient at the current scores.

        Args:
            weight, score: w and the current f for each rating.
            predictor: The current f for any cell.
            imputation: The imputed residual g.
        """


def normalize_weights(weight: Array) -> Array:
    """Scale `weight` to a mean of 1. If its mean is 0, the values are unchanged."""
    return weight / (weight.mean() or 1)


class SquaredLoss:
    """e = (f − r)² for the standardized rating r. See `Loss` for the methods."""

    def __init__(self, context: FitContext) -> None:
        self._data = context.data
        self.error_scale = context.rating_std**2

    @staticmethod
    def validate_ratings(data: Observations) -> None:
        pass

    def compute_residuals(self, score: Array) -> Array:
        residual: Array = self._data.rating - score
        return residual

    def compute_errors(self, score: Array) -> Array:
        return self.compute_residuals(score) ** 2

    def build_problem(self, weight: Array, score: Array) -> LeastSquaresProblem:
        return LeastSquaresProblem(weight, self._data.rating)

    def iter_problems(self, weight: Array, model: FitState) -> Iterator[LeastSquaresProblem]:
        return repeat(LeastSquaresProblem(weight, self._data.rating))

    def build_joint_problem(
        self, weight: Array, score: Array, predictor: Predictor, imputation: ImputedMatrix
    ) -> LeastSquaresProblem:
        # The loss includes the proximal term Σo·w·(f − f_old)², which is 0 at a fixed point.
        # Without it, a large weight makes the update overshoot. With it, the terms of an observed
        # cell reduce to a squared error with this target.
        data = self._data
        return LeastSquaresProblem(
            weight=normalize_weights(weight),
            target=data.rating - imputation.predict(data.user, data.item),
            dense_weight=1 / weight.mean(),
            dense_targets=(predictor, imputation),
        )


def compute_logit_transform(context: FitContext) -> tuple[float, float]:
    """Return the intercept and the slope that convert a score f of the fit `context` to a logit."""
    positive_rate = np.clip(context.rating_mean, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    return float(logit(positive_rate)), 1 / context.rating_std


@compile_kernel
def _compute_irls_terms(
    label: Array, weight: Array, score: Array, intercept: float, slope: float
) -> tuple[Array, Array]:
    """Compute each rating's weight and target in a step of iteratively reweighted least squares."""
    irls_weight = np.empty(len(label))
    target = np.empty(len(label))
    for cell in range(len(label)):
        probability = 1 / (1 + np.exp(-intercept - slope * score[cell]))
        residual = label[cell] - probability
        # Newton's step overshoots where the probability is far from the label. The curvature is
        # raised there, which does not change the fixed point.
        curvature = max(
            probability * (1 - probability), abs(residual) / MAX_LOGIT_STEP, MIN_PROBABILITY
        )
        irls_weight[cell] = weight[cell] * curvature * slope**2
        target[cell] = score[cell] + residual / (curvature * slope)
    return irls_weight, target


class LogLoss:
    """e = −2·[y·log p + (1 − y)·log(1 − p)] for the label y. See `Loss` for the methods.

    The prediction p is the sigmoid of the logit that `compute_logit_transform` defines.
    """

    error_scale = 0.5

    def __init__(self, context: FitContext) -> None:
        self._data = context.data
        self._label = context.get_original_data().rating
        self._intercept, self._slope = compute_logit_transform(context)

    @staticmethod
    def validate_ratings(data: Observations) -> None:
        other_ratings = data.rating[(data.rating != 0) & (data.rating != 1)]
        if len(other_ratings):
            raise InputError(
                t"loss=log needs ratings of 0 and 1, but the log has the rating "
                t"{other_ratings[0]:g}. Use {Parameter('threshold')} to convert them to labels."
            )

    def compute_residuals(self, score: Array) -> Array:
        residual: Array = self._slope * (self._label - self._compute_probabilities(score))
        return residual

    def compute_errors(self, score: Array) -> Array:
        logits = self._intercept + self._slope * score
        errors: Array = 2 * (np.logaddexp(0, logits) - self._label * logits)
        return errors

    def build_problem(self, weight: Array, score: Array) -> LeastSquaresProblem:
        irls_weight, target = _compute_irls_terms(
            self._label, weight, score, self._intercept, self._slope
        )
        return LeastSquaresProblem(irls_weight, target)

    def iter_problems(self, weight: Array, model: FitState) -> Iterator[LeastSquaresProblem]:
        while True:
            score = model.create_predictor().predict(self._data.user, self._data.item)
            yield self.build_problem(weight, score)

    def build_joint_problem(
        self, weight: Array, score: Array, predictor: Predictor, imputation: ImputedMatrix
    ) -> LeastSquaresProblem:
        # The gradient of Σê at the current scores is −2g. With one bound on the curvature for all
        # cells, the dense target is therefore of low rank although the sigmoid of f is not. The
        # terms of an observed cell are linear in f, and get a proximal term as in `SquaredLoss`.
        data = self._data
        curvature = MAX_LOG_LOSS_CURVATURE * self._slope**2
        imputation_error = self.compute_residuals(score) - imputation.predict(data.user, data.item)
        return LeastSquaresProblem(
            weight=curvature * normalize_weights(weight),
            target=score + imputation_error / curvature,
            dense_weight=curvature / weight.mean(),
            dense_targets=(predictor, imputation.scale_values(1 / curvature)),
        )

    def _compute_probabilities(self, score: Array) -> Array:
        probability: Array = expit(self._intercept + self._slope * score)
        return probability


LOSSES: dict[str, type[Loss]] = {"squared": SquaredLoss, "log": LogLoss}
