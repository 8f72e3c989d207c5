"""A cache of worlds, shared by the threads and sweep points that use the same one."""

from collections.abc import Hashable
from functools import partial

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.cache import LockingCache
from mnarbench._utils.rng import create_rng
from mnarbench.simulation.masks import MaskSampler
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.predictions import PredictionInputs, Predictions
from mnarbench.simulation.ratings import Matrices, Ratings
from mnarbench.simulation.world import World, WorldSpec

_MAX_DERIVED_VALUES = 10_000  # in the cache that accompanies a world


class WorldCache:
    """The most recently used worlds.

    Args:
        matrices: The user's matrices, from which the worlds are built.
        thread_count: The number of threads that use the cache. It keeps a world for each.
        store: Caches trained matrices on disk. By default, none is.
    """

    def __init__(
        self, matrices: Matrices, thread_count: int = 1, store: MatrixStore | None = None
    ) -> None:
        self._store = store or MatrixStore()
        self._matrices = matrices
        self._ratings = LockingCache(thread_count)
        # With exposure a world needs two of each: also the recommender's, and those before it.
        self._predictions = LockingCache(2)
        self._propensities = LockingCache(2)
        self._samplers = LockingCache(thread_count)
        self._pooled_samplers = LockingCache(thread_count)

    def get_sampler(self, spec: WorldSpec) -> tuple[MaskSampler, LockingCache]:
        """The sampler of the world of `spec`, and a cache that lives as long as that world."""
        # A pooled world is cheap to build, so it must not evict an expensive one.
        samplers = self._pooled_samplers if spec.is_pooled else self._samplers
        return samplers.get_or_compute(spec, partial(self._create_entry, spec))

    def _create_entry(self, spec: WorldSpec) -> tuple[MaskSampler, LockingCache]:
        return MaskSampler(self._build_world(spec)), LockingCache(_MAX_DERIVED_VALUES)

    def _build_world(self, spec: WorldSpec) -> World:
        ratings = self._get_ratings(spec)
        # First, so that a scenario that is trained on the log finds them in the cache.
        propensities = self._get_propensities(spec, ratings)
        return World(spec, ratings, self._get_predictions(spec, ratings), propensities)

    def _get_ratings(self, spec: WorldSpec) -> Ratings:
        draw_ratings = partial(spec.ratings.draw_ratings, spec.shape, spec.seed, self._matrices)
        return self._ratings.get_or_compute(_get_ratings_key(spec), draw_ratings)

    def _get_predictions(self, spec: WorldSpec, ratings: Ratings) -> Predictions:
        model = spec.prediction_model
        log_key = _get_propensities_key(spec.training_log_spec) if model.reads_log else None
        key = _get_ratings_key(spec), spec.scenario, model, log_key
        return self._predictions.get_or_compute(key, partial(self._draw_predictions, spec, ratings))

    def _draw_predictions(self, spec: WorldSpec, ratings: Ratings) -> Predictions:
        rng = create_rng(spec.seed, "predictions", spec.scenario.casefold())
        get_log_propensities = partial(self._get_cell_propensities, spec.training_log_spec, ratings)
        positives_only = bool(spec.observation.positives_only)
        inputs = PredictionInputs(self._matrices, get_log_propensities, self._store, positives_only)
        with spec.label_errors():
            return spec.prediction_model.draw_predictions(ratings, rng, inputs)

    def _get_cell_propensities(self, spec: WorldSpec, ratings: Ratings) -> Array:
        """p by position."""
        propensities = self._get_propensities(spec, ratings)
        if spec.observation.varies_by_cell:
            return propensities
        return np.repeat(propensities, ratings.group_size)

    def _get_propensities(self, spec: WorldSpec, ratings: Ratings) -> Array:
        """p, as `ObservationModel.draw_propensities` returns it."""
        draw_propensities = partial(self._draw_propensities, spec, ratings)
        return self._propensities.get_or_compute(_get_propensities_key(spec), draw_propensities)

    def _draw_propensities(self, spec: WorldSpec, ratings: Ratings) -> Array:
        scores = None
        if exposure_spec := spec.exposure_spec:
            predictions = self._get_predictions(exposure_spec, ratings)
            scores = predictions.prediction
            if exposure_spec.prediction_model.is_pooled:
                scores = np.repeat(scores, predictions.size)
        return spec.observation.draw_propensities(ratings, spec.seed, self._matrices, scores)


def _get_ratings_key(spec: WorldSpec) -> Hashable:
    return spec.seed, spec.shape, spec.ratings


def _get_propensities_key(spec: WorldSpec) -> Hashable:
    return _get_ratings_key(spec), spec.observation, spec.shown_by
