"""The world of one scenario: every cell's rating, prediction and propensity, in strata."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, compute_offsets, compute_segment_indices
from mnarbench._utils.resources import MAX_CELLS, check_limit
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError
from mnarbench.estimation.matrices import LazyMatrix
from mnarbench.estimation.prediction_stats import PredictionStats
from mnarbench.estimation.propensity.models import NoisyPropensity
from mnarbench.simulation.observation import ObservationModel
from mnarbench.simulation.predictions import PredictionModel, Predictions
from mnarbench.simulation.ratings import Matrices, RatingModel, Ratings, Shape
lazy from mnarbench.simulation.kernels import gather_values, sort_by_bucket

# The low bits of a float32 propensity that its bucket ignores. A bucket then spans an eighth of a
# doubling of p, or slightly more, so about 4% of the cells drawn at its highest p are rejected.
_BUCKET_SHIFT = 20


class WorldSpec(NamedTuple):
    """The settings that determine a world and its masks. Sweep points with equal specs share both.

    Attributes:
        seed: The study's seed.
        shape: The numbers of users and items.
        ratings: The model of the true ratings.
        observation: The model of the true propensities.
        scenario: The scenario's name.
        prediction_model: The scenario's model.
        shared_masks: Whether all scenarios of the study have the same masks.
        shown_by: The name and the model of the scenario that determines the exposure, if any.
    """

    seed: int
    shape: Shape
    ratings: RatingModel
    observation: ObservationModel
    scenario: str
    prediction_model: PredictionModel
    shared_masks: bool
    shown_by: tuple[str, PredictionModel] | None = None

    @property
    def has_stratum_predictions(self) -> bool:
        """Whether the cells of a stratum share their prediction."""
        return self.prediction_model.is_pooled and not self.shared_masks

    @property
    def is_pooled(self) -> bool:
        """Whether they also share their p, so that a trial is a binomial draw for each stratum."""
        return self.has_stratum_predictions and not self.observation.varies_by_cell

    @property
    def stream_key(self) -> str:
        """The key of the random streams of its trials. Scenarios that share masks share it."""
        return "" if self.shared_masks else self.scenario.casefold()

    @property
    def exposure_spec(self) -> WorldSpec | None:
        """The spec of the scenario that determines the exposure, if there is one."""
        if self.shown_by is None:
            return None
        scenario, model = self.shown_by
        return self._replace(scenario=scenario, prediction_model=model)

    @property
    def training_log_spec(self) -> WorldSpec:
        """The spec whose propensities give the scenario's training log.

        The model that determines the exposure is trained on the log from before its deployment.
        """
        if self.shown_by and self.shown_by[0] == self.scenario:
            return self._replace(shown_by=None)
        return self

    def check_settings(self, matrices: Matrices) -> None:
        """Raise `InputError` for invalid settings or `matrices`, without building the world."""
        check_limit("cells", self.shape[0] * self.shape[1], MAX_CELLS)
        ratings = self.ratings.to_share_model().draw_ratings(self.shape, self.seed, matrices)
        self.observation.check_settings(ratings, matrices)
        if self.observation.positives_only and not np.isin(ratings.rating, [0, 1]).all():
            raise InputError(
                "observation.positives_only needs labels of 0 and 1: set ratings.values = [0, 1], "
                "or ratings.binary = true"
            )
        for spec in filter(None, [self, self.exposure_spec]):
            with spec.label_errors():
                spec.prediction_model.check_settings(ratings, matrices)

    @contextmanager
    def label_errors(self) -> Iterator[None]:
        """Prefix an `InputError` that is raised in this context with the scenario's name."""
        try:
            yield
        except InputError as error:
            raise InputError(t"scenario {self.scenario}: {error}") from None


class World:
    """All cells of a scenario, ordered by stratum.

    A stratum is a range of positions with one rating and one sampling rate.

    Args:
        spec: The settings from which the other arguments were drawn.
        ratings: The true ratings.
        predictions: The scenario's predictions.
        propensity: p, by position if `spec.observation.varies_by_cell`, else by group of `ratings`.

    Attributes:
        size: The number of cells.
        stratum_size: The number of cells in each stratum.
        stratum_offsets: The first position of each stratum, and the end of the last.
        rating: By stratum.
        sampling_rate: By stratum, the probability with which a cell is drawn: its highest p.
        propensity: p by position, or None if it equals `sampling_rate`.
        has_stratum_predictions: Whether the cells of a stratum share their prediction.
        prediction: By stratum if `has_stratum_predictions`, and else by position.
        prediction_matrix: The predictions as users × items.
        prediction_stats: Sums over the predictions of all cells.
        features: Those of the users and of the items, if the observation model has any.
        is_positive: Whether every cell can be observed.
    """

    def __init__(
        self, spec: WorldSpec, ratings: Ratings, predictions: Predictions, propensity: Array
    ) -> None:
        self.spec = spec
        self.ratings = ratings
        self.size = int(ratings.group_size.sum())
        self.has_stratum_predictions = spec.has_stratum_predictions
        self.features = spec.observation.draw_features(spec.shape, spec.seed)
        self.is_positive = bool(propensity.min() > 0)

        if spec.prediction_model.is_pooled and spec.shared_masks:
            # Scenarios that share masks need the same strata.
            cell_predictions = np.repeat(predictions.prediction, predictions.size)
            predictions = Predictions.from_groups(ratings, cell_predictions)
        self.rating = ratings.rating[predictions.group]
        self.prediction = predictions.prediction
        self.stratum_size = predictions.size
        self.stratum_offsets = compute_offsets(self.stratum_size)
        self.propensity: Array | None = None
        self._order: Array | None = None  # from the world's positions to those of `ratings`
        if spec.observation.varies_by_cell:
            self._split_strata(propensity)
        else:
            self.sampling_rate = propensity[predictions.group]

        repeats = self.stratum_size if self.has_stratum_predictions else None
        self.prediction_stats = PredictionStats(self.prediction, repeats)
        # This must not refer to `self`: a reference cycle would keep an unused world in memory.
        build_matrix = partial(_scatter_to_matrix, ratings, self._order, self.prediction, repeats)
        self.prediction_matrix = LazyMatrix.from_dense(spec.shape, build_matrix)

    def _split_strata(self, propensity: Array) -> None:
        """Split each stratum into buckets of similar `propensity`, which is by position."""
        self._order, parents, self.stratum_size = _sort_into_buckets(
            propensity, self.stratum_offsets
        )
        self.stratum_offsets = compute_offsets(self.stratum_size)
        self.rating = self.rating[parents]
        if self.has_stratum_predictions:
            self.prediction = self.prediction[parents]
        else:
            self.prediction = self._reorder_values(self.prediction)
        self.propensity = self._reorder_values(propensity)
        max_propensity = np.maximum.reduceat(self.propensity, self.stratum_offsets[:-1])
        self.sampling_rate = max_propensity.astype(float)

    def _reorder_values(self, values: Array) -> Array:
        """Convert `values` from the positions of `ratings` to those of the world."""
        if self._order is None:
            return values
        return gather_values(values, self._order)

    @cached_property
    def cells(self) -> Array:
        """By position, the cell's index in the flattened matrix: user × items + item."""
        return self._reorder_values(self.ratings.cell_indices)

    @cached_property
    def rating_matrix(self) -> Array:
        """The ratings as users × items."""
        return self.to_matrix(self.rating.astype(float), by_stratum=True)

    @cached_property
    def noise(self) -> Array:
        """By position, the standard normal draw with which `NoisyPropensity` perturbs p."""
        rng = create_rng(self.spec.seed, "propensity noise")
        return self._reorder_values(rng.standard_normal(self.size, np.float32))

    @cached_property
    def band_starts(self) -> Array:
        """The first stratum of each band.

        A band is a run of strata that differ only in p, by at most a factor of two.
        """
        _, rate_exponents = np.frexp(self.sampling_rate)
        keys = [self.rating, rate_exponents]
        if self.has_stratum_predictions:
            keys.append(self.prediction)
        return np.flatnonzero(np.diff(keys, prepend=np.nan).any(axis=0))

    @cached_property
    def harmonic_propensity(self) -> Array:
        """By stratum, the harmonic mean of p, which preserves Σ1/p."""
        if self.propensity is None:
            return self.sampling_rate
        weight_totals = [
            np.reciprocal(self.propensity[start:stop], dtype=float).sum()
            for start, stop in pairwise(self.stratum_offsets)
        ]
        harmonic_mean: Array = self.stratum_size / weight_totals
        return harmonic_mean

    def compute_expected_counts(self) -> Array:
        """By stratum, the expected number of observed cells, Σp."""
        if self.propensity is None:
            expected_counts: Array = self.stratum_size * self.sampling_rate
            return expected_counts
        spans = pairwise(self.stratum_offsets)
        return np.array([self.propensity[start:stop].sum(dtype=float) for start, stop in spans])

    def perturb_propensities(self, model: NoisyPropensity) -> Array:
        """By position, the p̂ that `model` makes of p."""
        propensity = self.propensity
        if propensity is None:
            propensity = np.repeat(self.sampling_rate, self.stratum_size)
        perturbed: Array = model.perturb_propensities(
            propensity.astype(float), self.noise.astype(float)
        )
        return perturbed

    def to_matrix(self, values: Array, by_stratum: bool) -> Array:
        """Convert `values`, which are `by_stratum` or else by position, to users × items."""
        repeats = self.stratum_size if by_stratum else None
        return _scatter_to_matrix(self.ratings, self._order, values, repeats)

    def build_propensity_matrix(self) -> Array:
        """p as users × items."""
        if self.propensity is None:
            return self.to_matrix(self.sampling_rate, by_stratum=True)
        return self.to_matrix(self.propensity, by_stratum=False).astype(float)


def _scatter_to_matrix(
    ratings: Ratings, order: Array | None, values: Array, repeats: Array | None
) -> Array:
    """Arrange `values` as users × items.

    Args:
        ratings: Gives the cell at each of its positions.
        order: Maps the positions of `values` to those of `ratings`, if they differ.
        values: By position or, with `repeats`, by stratum.
        repeats: The size of each stratum.
    """
    if repeats is not None:
        # Scattering a one-byte index for each cell is faster than scattering a double.
        strata = _scatter_to_matrix(ratings, order, compute_segment_indices(repeats), None)
        stratum_values: Array = values[strata]
        return stratum_values
    flat_indices = ratings.cell_indices if order is None else ratings.cell_indices[order]
    matrix = np.empty(len(flat_indices), values.dtype)
    matrix[flat_indices] = values
    return matrix.reshape(ratings.shape)


def _sort_into_buckets(propensity: Array, stratum_offsets: Array) -> tuple[Array, Array, Array]:
    """Sort the positions of each stratum into buckets of similar `propensity`.

    Returns:
        The sorted positions and, for each nonempty bucket, its stratum and its size.
    """
    order = np.empty(len(propensity), np.uint32)
    bucket_ends = np.zeros((len(stratum_offsets) - 1, 2 ** (32 - _BUCKET_SHIFT)), np.uint64)
    for stratum, (start, stop) in enumerate(pairwise(stratum_offsets)):
        # The leading bits of a float approximate its logarithm, identically on every machine.
        keys = propensity[start:stop].astype(np.float32, copy=False).view(np.uint32)
        sort_by_bucket(keys, _BUCKET_SHIFT, start, bucket_ends[stratum], order[start:stop])
    bucket_sizes = np.diff(bucket_ends.astype(int), prepend=0)
    strata, buckets = np.nonzero(bucket_sizes)
    return order, strata, bucket_sizes[strata, buckets]
