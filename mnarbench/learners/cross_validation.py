"""The loss of a learner's settings, by cross-validation or on a separate validation set."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.parallel import ThreadPool
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError, Parameter
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.base import DivergenceError, Learner
from mnarbench.learners.data import Observations
from mnarbench.learners.fitting import fit_learner
from mnarbench.learners.presets import calls_user_function
from mnarbench.learners.settings import Settings
from mnarbench.metrics.base import ScoredCells, TestSetMetric
from mnarbench.metrics.pointwise import PROBABILITY_MARGIN

FOLD_COUNT = 4
MIN_RATING_COUNT = 2 * FOLD_COUNT
SINGLE_FOLD_RATING_COUNT = 400_000  # From this size on, one fold suffices to compare settings.


class _Fold(NamedTuple):
    training: Observations
    validation: RatedCells
    weight: Array  # of each validation rating


@dataclass
class CrossValidator:
    """Computes and caches the cross-validated loss of settings.

    The attributes are the parameters of `search_settings`.
    """

    learner: Learner
    data: Observations
    seed: int
    threads: ThreadPool
    metric: TestSetMetric
    validation_set: RatedCells | None = None
    _loss_cache: dict[tuple[float, ...], float] = field(default_factory=dict, init=False)

    def compute_loss(self, settings: Settings) -> float:
        """Return the mean loss of `settings` over the folds on which the metric is defined.

        Lower is better for every metric. The loss is infinite if a fit diverges, or if the metric
        is undefined on all folds.
        """
        cache_key = tuple(settings.values())
        if cache_key not in self._loss_cache:
            self._loss_cache[cache_key] = self._average_fold_losses(settings)
        return self._loss_cache[cache_key]

    @cached_property
    def _folds(self) -> list[_Fold]:
        data = self.data
        if self.validation_set is not None:
            return [_Fold(data, self.validation_set, np.ones(len(self.validation_set.rating)))]
        if len(data) < MIN_RATING_COUNT:
            raise InputError(
                t"{len(data)} ratings are too few to cross-validate: the minimum is "
                t"{MIN_RATING_COUNT}. Use {Parameter('search', False)}."
            )
        if not self.learner.weighted:
            data = replace(data, propensity=None, propensity_matrix=None)
        fold_by_row = create_rng(self.seed, "folds").permutation(len(data)) % FOLD_COUNT
        used_fold_count = FOLD_COUNT if len(data) < SINGLE_FOLD_RATING_COUNT else 1
        folds = []
        for fold_index in range(used_fold_count):
            is_validation = fold_by_row == fold_index
            training = data.take_rows(~is_validation, share=1 - 1 / FOLD_COUNT)
            held_out = data.take_rows(is_validation, share=1)
            training = training.exclude_from_sample(held_out.user, held_out.item)
            validation = RatedCells(held_out.user, held_out.item, held_out.rating)
            if held_out.propensity is None:
                weight = np.ones(len(held_out))
            else:
                weight = 1 / held_out.propensity
            folds.append(_Fold(training, validation, weight))
        return folds

    def _average_fold_losses(self, settings: Settings) -> float:
        # Each thread fits one fold or, if there is only one fold, all threads share its fit. A
        # user's learner never runs concurrently: it may use global state, such as PyTorch's seed.
        if len(self._folds) > 1 and not calls_user_function(self.learner):
            fold_threads = self.threads
            fit_threads = self.threads.as_serial()
        else:
            fold_threads = self.threads.as_serial()
            fit_threads = self.threads
        compute_fold_loss = partial(self._compute_fold_loss, settings, fit_threads)
        try:
            losses = list(fold_threads.map(compute_fold_loss, self._folds))
        except DivergenceError:
            return math.inf
        defined_losses = [loss for loss in losses if not math.isnan(loss)]
        if not defined_losses and self.validation_set is not None:
            raise InputError(
                t"{self.metric.name} is undefined on the validation ratings: they need both "
                t"labels, 0 and 1. Increase {Parameter('validation_share')}."
            )
        if not defined_losses:
            return math.inf
        return float(np.mean(defined_losses))

    def _compute_fold_loss(self, settings: Settings, threads: ThreadPool, fold: _Fold) -> float:
        model = fit_learner(self.learner, fold.training, settings, self.seed, threads)
        validation = fold.validation
        user, item = fold.training.mark_unknown_indices(validation.user, validation.item)
        predictions = model.predict_scores(user, item)
        if not self.metric.uses_ranks:
            predictions = model.clip_scores(predictions)
            if self.metric.requires_labels:  # A fold with one label predicts exactly 0 or 1.
                predictions = predictions.clip(PROBABILITY_MARGIN, 1 - PROBABILITY_MARGIN)
        cells = ScoredCells(validation.user, validation.rating, predictions, fold.weight)
        return self.metric.loss_sign * self.metric.measure_cells(cells).value
