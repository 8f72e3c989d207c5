"""Doubly robust objectives, which use an imputation model g.

The symbols are those of `objectives`. In addition, ê is the imputed error of a cell, and f_old the
prediction before the current round.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from mnarbench._utils.arrays import Array
from mnarbench.learners.base import (
    FitContext,
    FitState,
    ImputedMatrix,
    LeastSquaresProblem,
    Predictor,
)
from mnarbench.learners.custom_imputation import CustomImputationModel, compute_custom_weights
from mnarbench.learners.data import Observations
from mnarbench.learners.imputation import FMImputationModel
from mnarbench.learners.losses import Loss, normalize_weights
from mnarbench.learners.objectives import WeightedErrorObjective
from mnarbench.learners.settings import SearchSpace, Settings, SettingSpec, create_integer_spec
from mnarbench.plugins.plugin import Plugin

MAX_TILT = 3.0  # the bound on StableDR's |λ|, per standard deviation of ê


@dataclass(frozen=True)
class ImputationObjective(WeightedErrorObjective):
    """The base class of the objectives that have an imputation model g.

    Attributes:
        imputation_weights: A user's function that replaces `compute_imputation_weights`, or None.
        imputation: A user's function that replaces g, or None.
    """

    imputation_weights: Plugin | None = None
    imputation: Plugin | None = None

    def get_search_space(self, data: Observations) -> SearchSpace:
        if self.imputation is not None:
            return {}
        return FMImputationModel.get_search_space(data)

    def compute_imputation_weights(self, weight: Array, settings: Settings) -> Array:
        """Compute each rating's weight in the fit of g, from its `weight` w and the `settings`."""
        return weight

    def get_target_scale(self, context: FitContext) -> float:
        """Return the factor that converts g's target to the original ratings of `context`."""
        return context.rating_std

    def create_imputation_model(
        self, context: FitContext, weight: Array
    ) -> FMImputationModel | CustomImputationModel:
        """Create g for the fit `context`, in which each rating has the `weight` w."""
        if not self.weighted:
            # The folds of an unweighted learner have no propensities, so its last fit has none.
            original_data = replace(
                context.get_original_data(), propensity=None, propensity_matrix=None
            )
            context = context._replace(original_data=original_data)
        if self.imputation_weights is None:
            imputation_weight = self.compute_imputation_weights(weight, context.settings)
        else:
            imputation_weight = compute_custom_weights(self.imputation_weights, context)
        imputation_weight = normalize_weights(imputation_weight)
        if self.imputation is None:
            return FMImputationModel(context, imputation_weight)
        target_scale = self.get_target_scale(context)
        return CustomImputationModel(self.imputation, context, imputation_weight, target_scale)


class DoublyRobustObjective(ImputationObjective):
    """Σ[o·w·e + (1 − o·w)·ê] with ê = (f − g)², where g is fitted once, to the ratings."""

    supports_log_loss = False  # The gradient of Σê would not be of low rank.

    def iter_problems(self, context: FitContext, model: FitState) -> Iterator[LeastSquaresProblem]:
        data = context.data
        round_count = int(context.settings["rounds"])
        weight = self.compute_weights(data)
        imputation_model = self.create_imputation_model(context, weight)
        imputation = imputation_model.fit_target(data.rating, round_count)
        imputation_error = data.rating - imputation.predict(data.user, data.item)
        for _ in range(round_count):
            # The terms of an observed cell are linear in f. The proximal term Σo·w·(f − f_old)²,
            # which is 0 at a fixed point, makes them a squared error.
            previous_score = model.create_predictor().predict(data.user, data.item)
            yield LeastSquaresProblem(
                weight=normalize_weights(weight),
                target=previous_score + imputation_error,
                dense_weight=1 / weight.mean(),
                dense_targets=(imputation,),
            )


class JointRound(NamedTuple):
    """The inputs of the model's problem in one joint round.

    Attributes:
        data: The training data.
        loss: Defines e.
        weight, score: w and f_old for each rating.
        predictor: f_old for any cell.
        imputation: g, after its update in this round.
    """

    data: Observations
    loss: Loss
    weight: Array
    score: Array
    predictor: Predictor
    imputation: ImputedMatrix


class JointLearningObjective(ImputationObjective):
    """Σ[o·w·e + (1 − o·w)·ê]: DR-JL (Wang et al. 2019), or JL if `weighted` is false.

    g is fitted to the residual r − f. Then ê is the error of f against the pseudo-rating
    r̃ = f_old + g, which is held fixed: an ê that did not depend on f would have no gradient.
    """

    def get_search_space(self, data: Observations) -> SearchSpace:
        space = {"joint_rounds": create_integer_spec(4, grid=(1, 2, 4, 8, 16))}
        return space | super().get_search_space(data)

    def iter_problems(self, context: FitContext, model: FitState) -> Iterator[LeastSquaresProblem]:
        # The unweighted fit comes first. A few joint rounds then remove its bias, whereas many
        # would overfit the noise in the weights.
        unweighted_objective = WeightedErrorObjective(weighted=False, loss_class=self.loss_class)
        yield from unweighted_objective.iter_problems(context, model)
        data = context.data
        loss = self.loss_class(context)
        weight = self.compute_weights(data)
        imputation_model = self.create_imputation_model(context, weight)
        for _ in range(int(context.settings["joint_rounds"])):
            predictor = model.create_predictor()
            score = predictor.predict(data.user, data.item)
            target = self.compute_imputation_target(loss, score)
            imputation = imputation_model.fit_target(target, round_count=1)
            yield self.build_joint_problem(
                JointRound(data, loss, weight, score, predictor, imputation)
            )

    def compute_imputation_target(self, loss: Loss, score: Array) -> Array:
        """Compute each rating's target in the fit of g, from the `loss` and its `score` f_old."""
        return loss.compute_residuals(score)

    def build_joint_problem(self, joint_round: JointRound) -> LeastSquaresProblem:
        """Build the model's problem for `joint_round`."""
        return joint_round.loss.build_joint_problem(
            joint_round.weight, joint_round.score, joint_round.predictor, joint_round.imputation
        )


@dataclass(frozen=True)
class BiasVarianceObjective(JointLearningObjective):
    """Joint learning in which g is fitted with a mixture of two weights.

    The weights w³(1 − p̂)² minimize the bias of DR, and the weights w²(1 − p̂) its variance.

    Attributes:
        bias_share: The coefficient of the first weights: 0 in MRDR (Guo et al. 2021) and 1 in
            DR-BIAS. None makes it a setting, as in DR-MSE.
    """

    bias_share: float | None = None

    def get_search_space(self, data: Observations) -> SearchSpace:
        space = super().get_search_space(data)
        if self.bias_share is None and self.imputation_weights is None:
            # The first weight is w − 1 times the second, so the mixture is most sensitive near 0.
            space["bias_share"] = SettingSpec(0.01, (0.001, 0.01, 0.1, 0.9), minimum=0, maximum=1)
        return space

    def compute_imputation_weights(self, weight: Array, settings: Settings) -> Array:
        bias_share = self.bias_share
        if bias_share is None:
            bias_share = settings["bias_share"]
        bias_term: Array = bias_share * weight * (weight - 1) ** 2
        variance_term: Array = (1 - bias_share) * weight * (weight - 1)
        return bias_term + variance_term


class TargetedObjective(JointLearningObjective):
    """TDR: in each joint round, r̃ is shifted by a constant so that Σo(w − 1)(r − r̃) = 0.

    The original adds a multiple of w − 1 to ê. This is the weighted form of that targeting step. It
    needs no propensities of unobserved cells, and it shifts r̃ so that it affects the gradient.
    """

    def build_joint_problem(self, joint_round: JointRound) -> LeastSquaresProblem:
        data = joint_round.data
        residual = joint_round.loss.compute_residuals(joint_round.score)
        imputation_error = residual - joint_round.imputation.predict(data.user, data.item)
        shift = np.mean(normalize_weights(joint_round.weight - 1) * imputation_error)
        shifted = joint_round.imputation.add_constant(shift)
        return super().build_joint_problem(joint_round._replace(imputation=shifted))


class StabilizedObjective(JointLearningObjective):
    """StableDR: SNIPS with the tilted weights w′ = w·exp(λê), where Σo·w′(ê − mean of all ê) = 0.

    ê only determines the weights and needs no gradient, so g is fitted to the errors themselves.
    """

    def get_target_scale(self, context: FitContext) -> float:
        return self.loss_class(context).error_scale

    def compute_imputation_target(self, loss: Loss, score: Array) -> Array:
        return loss.compute_errors(score)

    def build_joint_problem(self, joint_round: JointRound) -> LeastSquaresProblem:
        data, loss, weight, score, _, imputation = joint_round
        centered_error = imputation.predict(data.user, data.item) - imputation.compute_mean()
        centered_error /= np.sqrt(np.mean(centered_error**2)) or 1
        # The constraint is the derivative of Σo·w′ in λ. If it has no root, λ ends at a bound.
        optimum = minimize_scalar(
            _sum_tilted_weights, args=(weight, centered_error), bounds=(-MAX_TILT, MAX_TILT)
        )
        tilted_weight = _tilt_weights(optimum.x, weight, centered_error)
        return loss.build_problem(normalize_weights(tilted_weight), score)


def _tilt_weights(tilt: float, weight: Array, centered_error: Array) -> Array:
    tilted_weight: Array = weight * np.exp(tilt * centered_error)
    return tilted_weight


def _sum_tilted_weights(tilt: float, weight: Array, centered_error: Array) -> float:
    return float(_tilt_weights(tilt, weight, centered_error).sum())
