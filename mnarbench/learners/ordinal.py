"""MF-MNAR (Hernández-Lobato, Houlsby and Ghahramani 2014), fitted at its posterior mode by L-BFGS.

With σ as the logistic function, the rating r is ordinal and its observation is logistic:

    P(r ≤ level) = σ(threshold[level] − rating score)
    P(observed | r = level) = σ(observation score + level_effect[level])

Both scores are matrix factorizations with offsets, and the rating of a missing cell is marginalized
out. The original is fitted by approximate Bayesian inference instead.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_inline, compile_kernel
from mnarbench._utils.optimize import minimize_lbfgs
from mnarbench.learners.base import FitContext, Predictor
from mnarbench.learners.data import Observations
from mnarbench.learners.factorization import MF
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.settings import SearchSpace, create_geometric_spec, create_integer_spec

LBFGS_STEPS_PER_ROUND = 10
SAMPLED_CELLS_PER_RATING = 4  # The sample approximates the sum over the missing cells.
MAX_DENSITY = 0.999  # keeps the logit of the density finite for a complete matrix

# The indices of the two factorizations on the middle axis of an array of embeddings.
_RATING_MODEL = 0
_OBSERVATION_MODEL = 1
_MISSING_LEVEL = -1
# These bounds keep exponentials and logarithms finite.
_MAX_SCORE = 30.0
_MAX_LOG_GAP = 5
_MIN_LIKELIHOOD = 1e-300
_LOGISTIC_SLOPE = 0.2  # near the middle of the logistic function; the curvature for each rating


class OrdinalParameters(NamedTuple):
    """The parameters of MF-MNAR, or a gradient with respect to them.

    Attributes:
        users, items: The embeddings, as entities × 2 factorizations × (factors and an offset).
        threshold_gaps: The first threshold, then the logarithms of the gaps between consecutive
            thresholds. This parametrization keeps the thresholds in ascending order.
        level_effects: The effect of each rating level on the log-odds of being observed.
    """

    users: Array
    items: Array
    threshold_gaps: Array
    level_effects: Array

    def compute_gaps(self) -> Array:
        """Compute the differences between consecutive thresholds."""
        gaps: Array = np.exp(self.threshold_gaps[1:].clip(None, _MAX_LOG_GAP))
        return gaps

    def compute_thresholds(self) -> Array:
        """Compute the threshold between each rating level and the next."""
        return np.cumsum(np.append(self.threshold_gaps[:1], self.compute_gaps()))


@compile_inline
def _compute_score(users: Array, items: Array, user: int, item: int, model: int) -> float:
    """Compute the clipped score of one cell in `_RATING_MODEL` or `_OBSERVATION_MODEL`."""
    factor_count = users.shape[2] - 1
    score = users[user, model, factor_count] + items[item, model, factor_count]
    for factor in range(factor_count):
        score += users[user, model, factor] * items[item, model, factor]
    return float(min(max(score, -_MAX_SCORE), _MAX_SCORE))


@compile_kernel
def _compute_negative_log_likelihood(
    users: Array,
    items: Array,
    thresholds: Array,
    level_effects: Array,
    cells: Array,
    missing_weight: float,
) -> tuple[float, Array, Array, Array, Array]:
    """Return the negative log-likelihood, and its gradients in the first four arguments.

    Each row of `cells` holds a user, an item, and the index of the rating level or
    `_MISSING_LEVEL`. A missing cell has the weight `missing_weight`. A variable d_x is the
    derivative of the loss with respect to x.
    """
    level_count = len(level_effects)
    factor_count = users.shape[2] - 1
    d_users = np.zeros_like(users)
    d_items = np.zeros_like(items)
    d_thresholds = np.zeros_like(thresholds)
    d_level_effects = np.zeros_like(level_effects)
    exp_minus_thresholds = np.exp(-thresholds)
    exp_minus_effects = np.exp(-level_effects)
    # For the current cell and each level:
    cdf = np.zeros(level_count + 1)  # P(r < level)
    cdf[level_count] = 1.0
    propensity = np.empty(level_count)  # P(observed | r = level)
    level_likelihood = np.empty(level_count)  # P(the cell's data | r = level)
    loss = 0.0
    for cell in range(len(cells)):
        user = cells[cell, 0]
        item = cells[cell, 1]
        cell_level = cells[cell, 2]
        is_observed = cell_level != _MISSING_LEVEL
        rating_odds = np.exp(_compute_score(users, items, user, item, _RATING_MODEL))
        missing_odds = np.exp(-_compute_score(users, items, user, item, _OBSERVATION_MODEL))
        likelihood = _MIN_LIKELIHOOD
        for level in range(level_count):
            if level < level_count - 1:
                cdf[level + 1] = 1 / (1 + exp_minus_thresholds[level] * rating_odds)
            propensity[level] = 1 / (1 + missing_odds * exp_minus_effects[level])
            if is_observed:
                level_likelihood[level] = propensity[level] * (level == cell_level)
            else:
                level_likelihood[level] = 1 - propensity[level]
            likelihood += (cdf[level + 1] - cdf[level]) * level_likelihood[level]
        weight = 1.0 if is_observed else missing_weight
        loss -= weight * np.log(likelihood)

        scale = weight / likelihood
        d_rating_score = 0.0
        d_observation_score = 0.0
        for level in range(level_count):
            weighted_posterior = scale * (cdf[level + 1] - cdf[level]) * level_likelihood[level]
            d_log_odds = weighted_posterior * (propensity[level] - is_observed)
            d_level_effects[level] += d_log_odds
            d_observation_score += d_log_odds
            if level < level_count - 1:
                likelihood_step = level_likelihood[level] - level_likelihood[level + 1]
                d_margin = scale * cdf[level + 1] * (1 - cdf[level + 1]) * likelihood_step
                d_thresholds[level] -= d_margin
                d_rating_score += d_margin
        for model in range(2):
            d_score = d_rating_score if model == _RATING_MODEL else d_observation_score
            for factor in range(factor_count):
                d_users[user, model, factor] += d_score * items[item, model, factor]
                d_items[item, model, factor] += d_score * users[user, model, factor]
            d_users[user, model, factor_count] += d_score
            d_items[item, model, factor_count] += d_score
    return loss, d_users, d_items, d_thresholds, d_level_effects


class MFMNAR:
    """The state of a fit of MF-MNAR."""

    def __init__(self, context: FitContext) -> None:
        data = context.data
        settings = context.settings
        self._levels, level_index = data.encode_rating_levels()
        observed_cells = np.column_stack([data.user, data.item, level_index])
        missing_cells = _sample_missing_cells(data, context.rng)
        self._cells = np.vstack([observed_cells, missing_cells]).astype(np.int32)
        missing_count = data.shape[0] * data.shape[1] - len(data)
        self._missing_weight = missing_count / max(len(missing_cells), 1)

        factor_penalties = np.full(int(settings["factors"]), settings["penalty"])
        self._penalty = np.append(factor_penalties, settings["offset_penalty"])
        self._selection_penalty = settings["selection_penalty"]
        self.parameters = _initialize_parameters(context, np.bincount(level_index))
        self._curvature = self._estimate_curvature(data)

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        # A logistic likelihood has about a third of the curvature of the squared error.
        initial_penalty = MF.get_search_space(data)["penalty"].initial / 3
        return {
            "penalty": create_geometric_spec(initial_penalty, ratio=2**0.5),
            "offset_penalty": create_geometric_spec(1, ratio=2),
            "selection_penalty": create_geometric_spec(100, ratio=10, step_count=2),
            "factors": create_integer_spec(10),
            "rounds": create_integer_spec(6),
        }

    def run_round(self) -> None:
        """Run up to `LBFGS_STEPS_PER_ROUND` iterations of L-BFGS."""
        solution = minimize_lbfgs(
            self.compute_loss_and_gradient, self.parameters, self._curvature, LBFGS_STEPS_PER_ROUND
        )
        self.parameters = OrdinalParameters(*solution)

    def create_predictor(self) -> Predictor:
        user_embeddings = self.parameters.users[:, _RATING_MODEL]
        item_embeddings = self.parameters.items[:, _RATING_MODEL]
        scores = LowRankPredictor.from_embeddings(user_embeddings, item_embeddings, global_offset=0)
        return _ExpectedRatingPredictor(scores, self.parameters.compute_thresholds(), self._levels)

    def compute_loss_and_gradient(self, parameter_arrays: list[Array]) -> tuple[float, list[Array]]:
        """Compute the negative log-posterior and its gradient at `parameter_arrays`.

        `parameter_arrays` and the gradient hold the fields of `OrdinalParameters`, in order.
        """
        parameters = OrdinalParameters(*parameter_arrays)
        users, items, _, level_effects = parameters
        thresholds = parameters.compute_thresholds()
        loss, d_users, d_items, d_thresholds, d_level_effects = _compute_negative_log_likelihood(
            users, items, thresholds, level_effects, self._cells, self._missing_weight
        )
        # A gap shifts all later thresholds.
        d_threshold_gaps = np.cumsum(d_thresholds[::-1])[::-1]
        d_threshold_gaps[1:] *= parameters.compute_gaps()

        centered_effects = level_effects - level_effects.mean()
        loss += self._selection_penalty * (centered_effects**2).sum()
        loss += (self._penalty * users**2).sum() + (self._penalty * items**2).sum()
        gradient = OrdinalParameters(
            users=d_users + 2 * self._penalty * users,
            items=d_items + 2 * self._penalty * items,
            threshold_gaps=d_threshold_gaps,
            level_effects=d_level_effects + 2 * self._selection_penalty * centered_effects,
        )
        return loss, list(gradient)

    def _estimate_curvature(self, data: Observations) -> list[Array | float]:
        """Approximate the loss's second derivative for each field of `OrdinalParameters`."""
        by_user, by_item = data.compressed_axes
        return [
            _LOGISTIC_SLOPE * by_user.count_cells()[:, None, None] + 2 * self._penalty,
            _LOGISTIC_SLOPE * by_item.count_cells()[:, None, None] + 2 * self._penalty,
            _LOGISTIC_SLOPE * len(data),
            _LOGISTIC_SLOPE * len(data) + self._selection_penalty,
        ]


def _sample_missing_cells(data: Observations, rng: np.random.Generator) -> Array:
    """Sample cells that are not in `data`, as rows of a user, an item and `_MISSING_LEVEL`."""
    user, item = data.sample_matrix_cells(SAMPLED_CELLS_PER_RATING * len(data), rng)
    sampled_indices = np.ravel_multi_index((user, item), data.shape)
    observed_indices = np.ravel_multi_index((data.user, data.item), data.shape)
    is_missing = ~np.isin(sampled_indices, observed_indices)
    cells = np.column_stack([user, item, np.full_like(user, _MISSING_LEVEL)])
    return cells[is_missing]


def _initialize_parameters(context: FitContext, level_counts: Array) -> OrdinalParameters:
    """Draw small embeddings, and match the other parameters to `level_counts` and the density."""
    data = context.data
    user_count, item_count = data.shape
    embedding_size = int(context.settings["factors"]) + 1
    thresholds = special.logit(np.cumsum(level_counts)[:-1] / len(data))
    density = min(len(data) / (user_count * item_count), MAX_DENSITY)
    return OrdinalParameters(
        users=context.rng.normal(0, 0.1, (user_count, 2, embedding_size)),
        items=context.rng.normal(0, 0.1, (item_count, 2, embedding_size)),
        threshold_gaps=np.append(thresholds[:1], np.log(np.diff(thresholds))),
        level_effects=np.full(len(level_counts), special.logit(density)),
    )


@dataclass(frozen=True)
class _ExpectedRatingPredictor:
    """Predicts the expectation of the ordinal distribution over `levels`."""

    scores: LowRankPredictor
    thresholds: Array
    levels: Array

    def predict(self, user: Array, item: Array) -> Array:
        score = self.scores.predict(user, item)
        expected_rating = np.full(len(score), self.levels[0])
        for threshold, level_step in zip(self.thresholds, np.diff(self.levels), strict=True):
            expected_rating += level_step * special.expit(score - threshold)
        return expected_rating
