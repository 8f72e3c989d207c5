"""True propensities p: the `[observation]` table of a study."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, ClassVar

import msgspec
import numpy as np
from msgspec import Meta

from mnarbench._utils.arrays import Array, compute_offsets, iter_slices
from mnarbench._utils.config import (
    Positive,
    PositiveInt,
    Probability,
    Real,
    TaggedConfig,
    index_by_kind,
)
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError
from mnarbench.simulation.ratings import Matrices, Ratings, Shape

Ratio = Annotated[float, Meta(ge=1, le=1e6)]
Sigma = Annotated[float, Meta(ge=0, le=4)]
Correlation = Annotated[float, Meta(ge=-1, le=1)]

MIN_RELATIVE_PROPENSITY = 1e-20  # relative to the highest p; single precision fails below it
MIN_RETAINED_DENSITY = 0.95  # the share of the density that must survive capping p at 1
MAX_LOG_NORMAL_PROPENSITY = 0.95  # the cap on p where activity or popularity is unbounded


class ObservationModel(TaggedConfig, frozen=True, kw_only=True):
    """The probability p that each cell is observed. Every kind accepts these keys.

    Attributes:
        shown_by: A scenario whose model determines what users are shown.
        exposure: p is multiplied by exp(exposure × z), with z that model's standardized prediction,
            then scaled to keep its mean, and capped at 1. The default is 1.
        hidden_items: The share of the items, chosen at random, that have p = 0.
        positives_only: Whether the log keeps only the observed cells whose label is 1.
    """

    differs_by_cell: ClassVar[bool] = False  # The base propensities are by position.
    shown_by: str | None = None
    exposure: Annotated[float, Meta(ge=-20, le=20)] | None = None
    hidden_items: Annotated[float, Meta(ge=0, lt=1)] | None = None
    positives_only: bool | None = None

    @property
    def varies_by_cell(self) -> bool:
        """Whether p differs between cells with the same rating."""
        return self.differs_by_cell or bool(self.shown_by or self.hidden_items)

    @property
    def depends_on_rating(self) -> bool:
        """Whether p may depend on a cell's rating."""
        return True

    def draw_features(self, shape: Shape, seed: int) -> tuple[Array | None, Array | None]:
        """The user and item features under `seed`, which a propensity model may use."""
        return None, None

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        """Raise the errors of `draw_propensities` that need no draw for each cell of `ratings`."""
        if not self.differs_by_cell:
            self._draw_base_propensities(ratings, 0, matrices)

    def draw_propensities(
        self, ratings: Ratings, seed: int, matrices: Matrices, exposure_scores: Array | None
    ) -> Array:
        """p by position if `varies_by_cell`, and else by group of `ratings`.

        Args:
            ratings: The true ratings.
            seed: The study's seed.
            matrices: The user's matrices.
            exposure_scores: By position, the predictions of the scenario `shown_by`.
        """
        propensity = self._draw_base_propensities(ratings, seed, matrices)
        if self.varies_by_cell and not self.differs_by_cell:
            propensity = np.repeat(propensity, ratings.group_size).astype(np.float32)
        if exposure_scores is not None:
            rates = propensity * _compute_exposure_factors(exposure_scores, self._exposure_strength)
            density = propensity.mean(dtype=float)
            propensity = self._scale_exposed_rates(rates, density).astype(propensity.dtype)
        if self.hidden_items:
            item_count = ratings.shape[1]
            item_ranks = create_rng(seed, "hidden items").permutation(item_count)
            is_hidden = item_ranks < self.hidden_items * item_count
            propensity = np.where(is_hidden[ratings.cell_indices % item_count], 0, propensity)
        return propensity

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        """p before exposure and hidden items: by position if `differs_by_cell`, else by group."""
        raise NotImplementedError

    @property
    def _exposure_strength(self) -> float:
        return 1.0 if self.exposure is None else self.exposure

    def _scale_exposed_rates(self, rates: Array, density: float) -> Array:
        """Scale `rates`, which include the exposure, to the mean `density`, and cap them at 1."""
        propensity: Array = (rates * (density / rates.mean())).clip(None, 1)
        if propensity.mean(dtype=float) < MIN_RETAINED_DENSITY * density:
            raise InputError(
                f"observation.exposure = {self._exposure_strength:g} would push many propensities "
                f"above 1. Lower it, or the density."
            )
        return propensity


class UniformObservation(ObservationModel, frozen=True, kw_only=True, tag="uniform"):
    """p = `density`: missing completely at random."""

    density: Probability

    @property
    def depends_on_rating(self) -> bool:
        return False

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        return np.full(len(ratings.group_size), self.density)


class PerValueObservation(ObservationModel, frozen=True, kw_only=True, tag="given"):
    """One propensity for each rating value, listed in `by_value`."""

    by_value: tuple[Probability, ...]

    @property
    def depends_on_rating(self) -> bool:
        return len(set(self.by_value)) > 1

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        return ratings.broadcast_to_levels(self.by_value, "observation.by_value")[ratings.level]


class RatingObservation(ObservationModel, frozen=True, kw_only=True, tag="rating"):
    """p = k·α^d, with one of the `exponents` d for each rating value, and k set by `density`."""

    density: Probability
    alpha: Positive
    exponents: tuple[Real, ...]

    @property
    def depends_on_rating(self) -> bool:
        return self.alpha != 1 and len(set(self.exponents)) > 1

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        factors = self._compute_rating_factors(ratings)
        mean_factor = (factors * ratings.group_size).sum() / ratings.group_size.sum()
        return np.minimum(factors * self._compute_density_scale(factors, mean_factor), 1)

    def _compute_rating_factors(self, ratings: Ratings) -> Array:
        """α^d for each group of `ratings`, relative to its maximum."""
        exponents = ratings.broadcast_to_levels(self.exponents, "observation.exponents")
        with np.errstate(all="ignore"):
            factors: Array = self.alpha ** exponents[ratings.level]
            if not factors.min() / factors.max() > MIN_RELATIVE_PROPENSITY:
                raise InputError(f"observation.alpha = {self.alpha:g} pushes a propensity to 0")
        return factors / float(factors.max())

    def _compute_density_scale(self, factors: Array, mean_factor: float) -> float:
        """The k that scales `factors`, whose mean over all cells is `mean_factor`, to `density`."""
        max_propensity = float(factors.max()) * self.density / mean_factor
        if max_propensity > 1 + 1e-9:
            max_density = self.density / max_propensity * 0.9995  # It must survive rounding.
            raise InputError(
                f"observation.density = {self.density:g} would push a propensity to "
                f"{max_propensity:.3g}, above 1. With alpha = {self.alpha:g} it can be at most "
                f"{max_density:.4g}."
            )
        return self.density / mean_factor


class PopularityObservation(RatingObservation, frozen=True, tag="popularity"):
    """p = k·α^d times the user's activity times the item's popularity.

    Each is log-uniform, or log-normal if its sigma is set.

    Attributes:
        user_ratio: The highest possible ratio of two users' activities.
        item_ratio: The highest possible ratio of two items' popularities.
        user_sigma: The standard deviation of the logarithm of activity. It replaces `user_ratio`.
        item_sigma: The same for popularity. It replaces `item_ratio`.
        correlation: That of activity and popularity with the user's and the item's mean rating.
        user_correlation: Replaces `correlation` for the users.
    """

    differs_by_cell = True
    user_ratio: Ratio = 4.0
    item_ratio: Ratio = 4.0
    user_sigma: Sigma | None = None
    item_sigma: Sigma | None = None
    correlation: Correlation | None = None
    user_correlation: Correlation | None = None

    @property
    def depends_on_rating(self) -> bool:
        return super().depends_on_rating or bool(self.correlation or self.user_correlation)

    @property
    def is_log_normal(self) -> bool:
        """Whether activity or popularity is log-normal."""
        return self.user_sigma is not None or self.item_sigma is not None

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        self._compute_rating_factors(ratings)
        if self.is_log_normal and self.density >= MAX_LOG_NORMAL_PROPENSITY:
            raise InputError(
                f"observation.density = {self.density:g} must be below "
                f"{MAX_LOG_NORMAL_PROPENSITY:g}, the cap on p with user_sigma or item_sigma"
            )

    def _scale_exposed_rates(self, rates: Array, density: float) -> Array:
        if not self.is_log_normal:
            return super()._scale_exposed_rates(rates, density)
        return _scale_below_cap(rates, density)

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        user_count, item_count = ratings.shape
        activity, popularity = self._draw_user_and_item_factors(ratings, seed)
        rating_factors = self._compute_rating_factors(ratings)
        propensity = np.empty(user_count * item_count, np.float32)
        spans = pairwise(compute_offsets(ratings.group_size))
        for rating_factor, (start, stop) in zip(rating_factors, spans, strict=True):
            for chunk in iter_slices(start, stop):
                user = ratings.cell_indices[chunk] // item_count
                item = ratings.cell_indices[chunk] - user * item_count
                propensity[chunk] = rating_factor * activity.take(user) * popularity.take(item)
        if self.is_log_normal:
            return _scale_below_cap(propensity, self.density)
        propensity *= self._compute_density_scale(propensity, float(propensity.mean(dtype=float)))
        return propensity.clip(None, 1, out=propensity)

    def _draw_user_and_item_factors(self, ratings: Ratings, seed: int) -> tuple[Array, Array]:
        """Each user's activity and each item's popularity."""
        user_count, item_count = ratings.shape
        rng = create_rng(seed, "observation")
        activity = _draw_factors(user_count, self.user_ratio, self.user_sigma, rng)
        popularity = _draw_factors(item_count, self.item_ratio, self.item_sigma, rng)
        item_correlation = self.correlation or 0.0
        user_correlation = self.user_correlation
        if user_correlation is None:
            user_correlation = item_correlation
        if user_correlation or item_correlation:
            user_scores, item_scores = _draw_correlated_scores(
                ratings, user_correlation, item_correlation, rng
            )
            activity[np.argsort(user_scores)] = np.sort(activity)
            popularity[np.argsort(item_scores)] = np.sort(popularity)
        return activity, popularity


class LogisticObservation(ObservationModel, frozen=True, kw_only=True, tag="logistic"):
    """p = σ(c + a_u + b_i + x_uᵀ·W·y_i), with c set by `density`.

    Attributes:
        density: The mean of p.
        spread: The standard deviation of a, of b and of the last term, which are normal.
        feature_count: The length of the features x and y. Without it there is no last term.
        correlation: That of a and b with the user's and the item's mean rating.
    """

    differs_by_cell = True
    density: Annotated[float, Meta(gt=0, lt=1)]
    spread: Annotated[float, Meta(ge=0, le=5)] = 0.5
    feature_count: PositiveInt | None = msgspec.field(default=None, name="features")
    correlation: Correlation = 0.0

    @property
    def depends_on_rating(self) -> bool:
        return self.correlation != 0

    def draw_features(self, shape: Shape, seed: int) -> tuple[Array | None, Array | None]:
        if self.feature_count is None:
            return None, None
        rng = create_rng(seed, "features")
        user_features = rng.standard_normal((shape[0], self.feature_count))
        item_features = rng.standard_normal((shape[1], self.feature_count))
        # They range from -1 to 1, like features that are read from a file.
        user_features /= np.abs(user_features).max(axis=0)
        item_features /= np.abs(item_features).max(axis=0)
        return user_features, item_features

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        rng = create_rng(seed, "observation")
        user_offsets, item_offsets = _draw_correlated_scores(
            ratings, self.correlation, self.correlation, rng
        )
        logits = user_offsets[:, None] + item_offsets
        user_features, item_features = self.draw_features(ratings.shape, seed)
        if user_features is not None and item_features is not None:
            coefficients = rng.standard_normal((user_features.shape[1], item_features.shape[1]))
            interactions = user_features @ coefficients @ item_features.T
            logits += interactions / (interactions.std() or 1)
        odds = np.exp(self.spread * logits.ravel()[ratings.cell_indices])
        return _calibrate_to_density(odds, self.density).astype(np.float32)


class PropensityMatrix(ObservationModel, frozen=True, kw_only=True, tag="matrix"):
    """The user's propensities in `file`. A cell with 0 is never observed."""

    differs_by_cell = True
    file: str

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        matrix = matrices[self.file]
        ratings.check_matrix_shape(matrix, self.file)
        if matrix.min() < 0 or matrix.max() > 1 or not matrix.any():
            raise InputError(
                f"the propensities of {self.file} run from {matrix.min():g} to {matrix.max():g}, "
                f"but must lie from 0 to 1, and not all be 0"
            )

    def _draw_base_propensities(self, ratings: Ratings, seed: int, matrices: Matrices) -> Array:
        propensity: Array = matrices[self.file].ravel()[ratings.cell_indices].astype(float)
        return propensity


OBSERVATION_MODELS: Mapping[str, type[ObservationModel]] = index_by_kind(
    UniformObservation,
    PerValueObservation,
    RatingObservation,
    PopularityObservation,
    LogisticObservation,
    PropensityMatrix,
)


def _compute_exposure_factors(scores: Array, exposure: float) -> Array:
    """exp(`exposure` × z) relative to its maximum, where z is the standardized `scores`."""
    z = (scores - scores.mean(dtype=float)) / (scores.std(dtype=float) or 1)
    most_exposed = z.max() if exposure > 0 else z.min()  # Subtracting it prevents overflow.
    factors: Array = np.exp(exposure * (z - most_exposed))
    return factors


def _draw_factors(count: int, ratio: float, sigma: float | None, rng: np.random.Generator) -> Array:
    """Draw `count` log-normal factors or, if `sigma` is None, log-uniform ones up to `ratio`."""
    if sigma is None:
        return ratio ** rng.random(count)
    return rng.lognormal(0, sigma, count)


def _scale_below_cap(rates: Array, density: float) -> Array:
    """The multiple of `rates` whose mean is `density` after it is capped, in single precision."""
    cap = MAX_LOG_NORMAL_PROPENSITY
    expected_count = density * len(rates)
    scale = expected_count / rates.sum(dtype=float)
    capped_count = 0
    # Each pass caps more cells, and gives the mass that they lose to the others.
    while (is_capped := rates > cap / scale).sum() > capped_count:
        capped_count = is_capped.sum()
        uncapped_total = rates.sum(dtype=float, where=~is_capped)
        if not uncapped_total:
            break
        scale = (expected_count - cap * capped_count) / uncapped_total
    propensity: Array = np.minimum(rates * scale, cap).astype(np.float32)
    if not propensity.min() > MIN_RELATIVE_PROPENSITY:
        raise InputError(
            "observation.user_sigma and item_sigma, with alpha and exposure, push a propensity to "
            "0. Lower one of them."
        )
    return propensity


def _calibrate_to_density(odds: Array, density: float) -> Array:
    """Scale `odds` in place until their probabilities have the mean `density`, and return those."""
    odds *= density / odds.mean()
    propensity: Array = odds / (1 + odds)
    # The mean of p is concave in the scale, so Newton's method converges from below.
    while (shortfall := density - propensity.mean()) > 1e-9 * density:
        odds *= 1 + shortfall / (propensity * (1 - propensity)).mean()
        propensity = odds / (1 + odds)
    return propensity


def _draw_correlated_scores(
    ratings: Ratings, user_correlation: float, item_correlation: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Standard scores for the users and for the items, correlated with their mean `ratings`."""
    matrix = ratings.to_matrix()
    user_scores = _mix_with_noise(matrix.mean(axis=1), user_correlation, rng)
    item_scores = _mix_with_noise(matrix.mean(axis=0), item_correlation, rng)
    return user_scores, item_scores


def _mix_with_noise(values: Array, correlation: float, rng: np.random.Generator) -> Array:
    """Standardize `values` and add normal noise, so that the result has `correlation` with them."""
    standardized = (values - values.mean()) / (values.std() or 1)
    noise = rng.standard_normal(len(values))
    scores: Array = correlation * standardized + np.sqrt(1 - correlation**2) * noise
    return scores
