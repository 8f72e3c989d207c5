"""Training one candidate with one seed: the settings search, the fit and its scores."""

import logging
from dataclasses import dataclass, field

import numba
import numpy as np
import scipy

from mnarbench._utils.arguments import ProgressCallback
from mnarbench._utils.arrays import Array
from mnarbench._utils.hashing import hash_bytes, hash_package_source, hash_values
from mnarbench._utils.parallel import ThreadPool
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.base import Learner
from mnarbench.learners.data import Observations
from mnarbench.learners.fitting import FittedModel, fit_learner
from mnarbench.learners.search import SearchResult, get_initial_settings, search_settings
from mnarbench.metrics.registry import get_test_metric
from mnarbench.training.candidates import Candidate
from mnarbench.training.fit_timer import FitTimer
from mnarbench.training.records import FitScore
from mnarbench.training.scoring import compute_metric_scores
from mnarbench.training.splits.base import TestSet

logger = logging.getLogger(__name__)

CURVE_SAMPLE_SIZE = 20_000  # A learning curve is measured on about this many cells.


@dataclass(frozen=True, eq=False)
class FitTask:
    """One candidate with one seed.

    Attributes:
        metric_names: The metrics to compute on `test_set`.
        search_metric: The name of the metric that the search optimizes, or None for no search.
        validation_set: The ratings that the search measures on, or None for cross-validation.
    """

    candidate: Candidate
    training_set: Observations
    test_set: TestSet
    metric_names: list[str]
    search_metric: str | None
    seed: int
    validation_set: RatedCells | None = None

    @property
    def learner(self) -> Learner:
        """The candidate's learner."""
        return self.candidate.get_learner(self.training_set)

    def compute_store_keys(self) -> tuple[str, str]:
        """The keys of the stored search and the stored score.

        The search's key excludes `metric_names` and `test_set`, so changing them keeps the search.
        """
        training_set = self.training_set
        software = (hash_package_source(), np.__version__, scipy.__version__, numba.__version__)
        training_arrays = [
            training_set.user,
            training_set.item,
            training_set.rating,
            training_set.propensity,
            *training_set.features,
        ]
        search_key = hash_values(
            self.candidate.store_key,
            self.search_metric,
            self.seed,
            training_set.shape,
            software,
            *map(_hash_array, training_arrays),
            _hash_cells(self.validation_set),
            _hash_custom_inputs(training_set) if self.candidate.plugins else None,
        )
        score_key = hash_values(search_key, self.metric_names, *map(_hash_array, self.test_set))
        return search_key, score_key

    def select_settings(self, thread_pool: ThreadPool, progress: ProgressCallback) -> SearchResult:
        """Search the settings that are not fixed or, without a search, take their initial values.

        Args:
            thread_pool: Runs the fits of the search.
            progress: Receives the completed fraction of the search.
        """
        fixed_settings = self.candidate.fixed_settings
        if self.search_metric is None:
            search_space = self.learner.get_search_space(self.training_set)
            return SearchResult(get_initial_settings(search_space, fixed_settings), None)
        metric = get_test_metric(self.search_metric)
        return search_settings(
            self.learner,
            self.training_set,
            fixed_settings,
            self.seed,
            thread_pool,
            metric,
            progress,
            self.validation_set,
        )

    def train_model(
        self, search_result: SearchResult, thread_pool: ThreadPool
    ) -> tuple[FitScore, FittedModel]:
        """Fit a model with the settings of `search_result` on `thread_pool`, and score it."""
        training_set = self.training_set
        user, item = training_set.mark_unknown_indices(self.test_set.user, self.test_set.item)
        test_set = self.test_set._replace(user=user, item=item)
        settings = {name: float(value) for name, value in search_result.settings.items()}
        timer = FitTimer()
        curves = _LearningCurves(training_set, test_set, timer)
        with timer.measure_time():
            model = fit_learner(
                self.learner, training_set, settings, self.seed, thread_pool, curves.record_round
            )
        ranking_scores = model.predict_scores(test_set.user, test_set.item)
        predictions = model.clip_scores(ranking_scores)
        metric_scores = compute_metric_scores(
            self.metric_names, self.test_set, predictions, ranking_scores, training_set
        )
        score = FitScore(
            model=self.candidate.name,
            seed=self.seed,
            metrics=metric_scores,
            settings=settings,
            validation_score=search_result.score,
            training_curve=curves.training_mse,
            test_curve=curves.test_mse,
            seconds=timer.seconds,
        )
        return score, model

    def refit_model(self, score: FitScore, thread_pool: ThreadPool) -> FittedModel:
        """Fit the model of `score` again on `thread_pool`. Logs a warning if its MSE differs."""
        new_score, model = self.train_model(SearchResult(score.settings, None), thread_pool)
        new_mse = new_score.metrics["mse"].value
        if not np.isclose(new_mse, score.metrics["mse"].value, rtol=1e-4):
            logger.warning(
                "Refitting %s gave a different model, whose MSE is %.4g. For reproducible "
                "results, a learner must take all its random numbers from log.rng.",
                score.model,
                new_mse,
            )
        return model


@dataclass
class _LearningCurves:
    """The MSE on a sample of each set after each round of a fit, which `timer` does not count."""

    training_set: Observations
    test_set: TestSet
    timer: FitTimer
    training_mse: list[float] = field(default_factory=list)
    test_mse: list[float] = field(default_factory=list)

    def record_round(self, model: FittedModel) -> None:
        with self.timer.exclude_time():
            self.training_mse.append(_compute_sample_mse(model, self.training_set))
            self.test_mse.append(_compute_sample_mse(model, self.test_set))


def _compute_sample_mse(model: FittedModel, cells: Observations | TestSet) -> float:
    # An odd stride rarely shares a factor with the item count, which would sample few items.
    stride = (len(cells.rating) // CURVE_SAMPLE_SIZE) | 1
    predictions = model.predict(cells.user[::stride], cells.item[::stride])
    return float(((predictions - cells.rating[::stride]) ** 2).mean())


def _hash_custom_inputs(training_set: Observations) -> str:
    """A digest of the parts of `training_set` that only a user's learner reads."""
    matrix = training_set.propensity_matrix
    matrix_key = None
    if matrix is not None:
        # A fitted matrix is determined by the log, the features and the logged propensities.
        digest = _hash_array(matrix.values) if isinstance(matrix.values, np.ndarray) else "fitted"
        matrix_key = digest, matrix.floor, matrix.share
    return hash_values(matrix_key, _hash_cells(training_set.random_sample))


def _hash_cells(cells: RatedCells | None) -> str | None:
    return None if cells is None else hash_values(*map(_hash_array, cells))


def _hash_array(array: Array | None) -> str | None:
    if array is None:
        return None
    return hash_values(array.dtype.str, array.shape, hash_bytes(array.tobytes()))
