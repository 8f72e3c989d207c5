"""Prediction matrices: the `[scenarios.NAME]` tables of a study."""

from collections.abc import Callable
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, compute_offsets
from mnarbench._utils.config import NonNegative, Real, TaggedConfig
from mnarbench.errors import InputError
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.ratings import Matrices, Ratings

MAX_RELATIVE_SPACING = 1e-3  # between adjacent floats, as a share of the predictions' noise


def select_float_dtype(magnitude: float, noise_scale: float) -> type[np.floating]:
    """The narrowest dtype that resolves differences of `noise_scale` in values up to `magnitude`.

    Single precision halves the memory that a trial reads. All sums are in double precision.
    """
    if not noise_scale:
        return np.float64
    for dtype in np.float32, np.float64:
        limits = np.finfo(dtype)
        spacing = max(magnitude * float(limits.eps), float(limits.smallest_normal))
        if spacing <= MAX_RELATIVE_SPACING * noise_scale:
            return dtype
    raise InputError(
        f"predictions near {magnitude:g} cannot resolve noise of {noise_scale:g}: the limit of "
        f"double precision is {spacing / MAX_RELATIVE_SPACING:.2g}. Centre or rescale the ratings."
    )


class Predictions(NamedTuple):
    """The predictions for all cells, which split each group of the ratings into strata.

    Attributes:
        group: By stratum, its group of the ratings, in ascending order.
        size: By stratum, the number of cells.
        prediction: By stratum for a pooled model, and else by position.
    """

    group: Array
    size: Array
    prediction: Array

    @classmethod
    def from_groups(cls, ratings: Ratings, prediction: Array) -> Predictions:
        """Wrap `prediction`, with one stratum for each group of `ratings`."""
        return cls(np.arange(len(ratings.group_size)), ratings.group_size, prediction)


class PredictionInputs(NamedTuple):
    """What a prediction model can read besides the ratings.

    Attributes:
        matrices: The user's matrices.
        get_log_propensities: Returns, by position, the p from which a training log is drawn.
        store: Caches the predictions of a trained model.
        positives_only: Whether a training log keeps only the cells whose label is 1.
    """

    matrices: Matrices
    get_log_propensities: Callable[[], Array]
    store: MatrixStore
    positives_only: bool = False


class PredictionModel(TaggedConfig, frozen=True):
    """The model whose error a scenario estimates. Every kind accepts these keys.

    Attributes:
        oracle_omega: The share of the true error that DR-oracle imputes.
        versus: Another scenario. The estimand is then this model's error minus that one's.
    """

    is_pooled: ClassVar[bool] = False  # It has few distinct predictions, one for each stratum.
    oracle_omega: NonNegative = 0.5
    versus: str | None = None

    @property
    def reads_log(self) -> bool:
        """Whether the predictions depend on the world's propensities."""
        return False

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        """Draw with `rng` a prediction for each cell of `ratings`, given `inputs`."""
        raise NotImplementedError

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        """Raise the errors of `draw_predictions` that need no draw for each cell of `ratings`."""
        raise NotImplementedError


class SwapPredictions(PredictionModel, frozen=True, kw_only=True, tag="swap"):
    """The true ratings, except that random cells rated `source` are predicted as `target`.

    Their number is `share` times the number of cells rated `target`.
    """

    is_pooled = True
    source: Real
    target: Real
    share: NonNegative = 1.0

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        self._draw_swap_counts(ratings, np.random.default_rng(0))

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        # The order within a group is random, so its first cells can be the swapped ones.
        swap_counts = self._draw_swap_counts(ratings, rng)
        group_values = ratings.values[ratings.level]
        targets = np.full_like(group_values, self.target)
        stratum_sizes = np.column_stack([swap_counts, ratings.group_size - swap_counts]).ravel()
        stratum_predictions = np.column_stack([targets, group_values]).ravel()
        nonempty = np.flatnonzero(stratum_sizes)
        return Predictions(nonempty // 2, stratum_sizes[nonempty], stratum_predictions[nonempty])

    def _draw_swap_counts(self, ratings: Ratings, rng: np.random.Generator) -> Array:
        """The number of swapped cells in each group of `ratings`."""
        source_level = ratings.find_level(self.source, "source")
        target_level = ratings.find_level(self.target, "target")
        source_count = ratings.level_size[source_level]
        swap_count = round(self.share * ratings.level_size[target_level])
        if swap_count > source_count:
            raise InputError(
                f"share = {self.share:g} swaps {swap_count:,} ratings of {self.source:g}, "
                f"but there are only {source_count:,}"
            )
        swap_counts = np.zeros_like(ratings.group_size)
        source_groups = np.flatnonzero(ratings.level == source_level)
        if len(source_groups) > 1:
            group_sizes = ratings.group_size[source_groups]
            swap_counts[source_groups] = rng.multivariate_hypergeometric(group_sizes, swap_count)
        else:
            swap_counts[source_groups] = swap_count
        return swap_counts


class MappedPredictions(PredictionModel, frozen=True, kw_only=True, tag="map"):
    """One prediction for each rating value, listed in `to`."""

    is_pooled = True
    to: tuple[Real, ...]

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        ratings.broadcast_to_levels(self.to, "to")

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        level_predictions = ratings.broadcast_to_levels(self.to, "to")
        return Predictions.from_groups(ratings, level_predictions[ratings.level])


class NormalPredictions(PredictionModel, frozen=True, kw_only=True, tag="normal"):
    """Normal(rating + `shift`, `std`), limited to the range `clip`."""

    std: NonNegative | tuple[NonNegative, ...]
    shift: Real | tuple[Real, ...] = 0.0
    clip: tuple[Real, Real] | None = None

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        if self.clip and self.clip[0] > self.clip[1]:
            raise InputError(f"clip must be [lowest, highest], not {list(self.clip)}")
        self._select_dtype(ratings)

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        mean = ratings.values + ratings.broadcast_to_levels(self.shift, "shift")
        std = ratings.broadcast_to_levels(self.std, "std")
        noise = rng.standard_normal(ratings.group_size.sum(), np.float32)
        prediction = noise.astype(self._select_dtype(ratings), copy=False)
        spans = pairwise(compute_offsets(ratings.group_size))
        for level, (start, stop) in zip(ratings.level, spans, strict=True):
            prediction[start:stop] *= float(std[level])
            prediction[start:stop] += float(mean[level])
        if self.clip:
            prediction.clip(*self.clip, out=prediction)
        return Predictions.from_groups(ratings, prediction)

    def _select_dtype(self, ratings: Ratings) -> type[np.floating]:
        shift = ratings.broadcast_to_levels(self.shift, "shift")
        std = ratings.broadcast_to_levels(self.std, "std")
        magnitude = np.abs(ratings.values + shift).max()
        noise_scale = std.max() or np.abs(shift).max()
        return select_float_dtype(float(magnitude), float(noise_scale))


class PredictionMatrix(PredictionModel, frozen=True, kw_only=True, tag="matrix"):
    """The user's matrix in `file`, such as a trained model's."""

    file: str

    def check_settings(self, ratings: Ratings, matrices: Matrices) -> None:
        ratings.check_matrix_shape(matrices[self.file], self.file)

    def draw_predictions(
        self, ratings: Ratings, rng: np.random.Generator, inputs: PredictionInputs
    ) -> Predictions:
        prediction = inputs.matrices[self.file].ravel()[ratings.cell_indices]
        if prediction.dtype != np.float32:
            prediction = prediction.astype(float)
        return Predictions.from_groups(ratings, prediction)
