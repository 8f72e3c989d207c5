"""Coordinate search for a learner's settings, by cross-validation or on a validation set."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mnarbench._utils.parallel import ThreadPool
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.base import Learner, to_python_scalar
from mnarbench.learners.cross_validation import CrossValidator
from mnarbench.learners.data import Observations
from mnarbench.learners.presets import Preset
from mnarbench.learners.settings import SearchSpace, Settings, SettingSpec
from mnarbench.metrics.base import TestSetMetric
from mnarbench.metrics.pointwise import MSE

MIN_IMPROVEMENT = 5e-4  # the relative reduction of the loss that accepts a step
MIN_IMPROVEMENT_FOR_LARGER_COUNT = 3e-3  # More factors or rounds double the time of a fit.
# For each pass over the settings, the consecutive rejected steps after which a line search still
# continues. The first pass tolerates one, because the loss has plateaus.
MAX_REJECTIONS_BY_PASS = 1, 0


class SearchResult(NamedTuple):
    """The result of a search.

    Attributes:
        settings: The best value of each setting.
        score: The metric's mean over the folds, or None if nothing was searched or no settings had
            a finite loss.
    """

    settings: dict[str, float]
    score: float | None


def get_initial_settings(space: SearchSpace, fixed: Settings) -> dict[str, float]:
    """Return the value in `fixed` of each setting in `space`, or else its initial value.

    Raises:
        InputError: If a fixed value is invalid for its setting.
    """
    settings = {}
    for name, spec in space.items():
        value = to_python_scalar(fixed.get(name, spec.initial))
        if name in fixed and not spec.is_valid(value):
            expected_type = "a whole number" if spec.is_integer else "a number"
            raise InputError(
                f"{name} must be {expected_type} from {spec.minimum:g} to {spec.maximum:g}, "
                f"not {value}"
            )
        settings[name] = value
    return settings


def search_settings(
    learner: Learner,
    data: Observations,
    fixed: Settings,
    seed: int,
    threads: ThreadPool,
    metric: TestSetMetric = MSE,
    progress: Callable[[float], None] | None = None,
    validation_set: RatedCells | None = None,
) -> SearchResult:
    """Run a line search on the grid of one setting at a time, in two passes over all settings.

    Args:
        learner: The learner whose settings are searched.
        data: The training data, which is split into folds.
        fixed: The values of settings that are excluded from the search.
        seed: The seed of the folds and of each fit.
        threads: The thread pool of the fits.
        metric: The metric to optimize. For a weighted learner, the validation ratings are weighted
            by their inverse propensities. A fold on which it is undefined is ignored.
        progress: Called with the completed fraction of the search after each line search.
        validation_set: Ratings of random cells. With them there are no folds: each fit uses all of
            `data`, and is measured on these ratings without weights.

    Returns:
        The best settings, and their score unless nothing was searched.
    """
    space = learner.get_search_space(data)
    settings = get_initial_settings(space, fixed)
    free_space = {name: spec for name, spec in space.items() if spec.grid and name not in fixed}
    if not free_space:
        return SearchResult(settings, None)

    validator = CrossValidator(learner, data, seed, threads, metric, validation_set)
    line_searches = list(_plan_line_searches(validator, free_space))
    for completed_count, line_search in enumerate(line_searches, start=1):
        settings = line_search.optimize_setting(settings)
        if progress is not None:
            progress(completed_count / len(line_searches))

    best_loss = validator.compute_loss(settings)
    if not math.isfinite(best_loss):
        return SearchResult(settings, None)
    return SearchResult(settings, metric.loss_sign * best_loss)


class _LineSearch(NamedTuple):
    """A search along the grid of the setting `name`, with the other settings held fixed."""

    validator: CrossValidator
    name: str
    spec: SettingSpec
    max_rejections: int

    def optimize_setting(self, settings: dict[str, float]) -> dict[str, float]:
        """Try larger values than the one in `settings` and, if none is better, smaller values."""
        grid = self.spec.grid
        start_index = grid.index(settings[self.name])
        best_settings = self._scan_values(settings, grid[start_index + 1 :])
        if best_settings[self.name] != settings[self.name]:
            return best_settings
        return self._scan_values(settings, grid[:start_index][::-1])

    def _scan_values(self, settings: dict[str, float], values: Sequence[float]) -> dict[str, float]:
        """Try `values` in order, until more than `max_rejections` in a row are rejected."""
        best_settings = settings
        rejection_count = 0
        for value in values:
            candidate = best_settings | {self.name: value}
            if self._is_improvement(candidate, best_settings):
                best_settings = candidate
                rejection_count = 0
            else:
                rejection_count += 1
                if rejection_count > self.max_rejections:
                    break
        return best_settings

    def _is_improvement(self, candidate: Settings, best_settings: Settings) -> bool:
        min_improvement = MIN_IMPROVEMENT
        if self.spec.is_integer and candidate[self.name] > best_settings[self.name]:
            min_improvement = MIN_IMPROVEMENT_FOR_LARGER_COUNT
        candidate_loss = self.validator.compute_loss(candidate)
        best_loss = self.validator.compute_loss(best_settings)
        return candidate_loss + min_improvement * abs(candidate_loss) < best_loss


def _plan_line_searches(validator: CrossValidator, space: SearchSpace) -> Iterator[_LineSearch]:
    """Yield the line searches over `space`. Those on the learner's search proxy come first."""
    learner = validator.learner
    proxy = learner.get_search_proxy() if isinstance(learner, Preset) else None
    if proxy is not None:
        proxy_names = proxy.get_search_space(validator.data).keys()
        shared_space = {name: spec for name, spec in space.items() if name in proxy_names}
        yield from _plan_passes(replace(validator, learner=proxy), shared_space)
        space = {name: spec for name, spec in space.items() if name not in proxy_names}
    yield from _plan_passes(validator, space)


def _plan_passes(validator: CrossValidator, space: SearchSpace) -> Iterator[_LineSearch]:
    """Yield one line search for each pass and each setting in `space`."""
    for max_rejections in MAX_REJECTIONS_BY_PASS:
        for name, spec in space.items():
            yield _LineSearch(validator, name, spec, max_rejections)
