"""Training every candidate with every seed."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from mnarbench._utils.arguments import ProgressCallback
from mnarbench._utils.parallel import open_thread_pool
from mnarbench._utils.resources import get_worker_count
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.estimation.batch import RatedCells
from mnarbench.learners.export import CellIds, TrainedModel
from mnarbench.learners.fitting import FittedModel
from mnarbench.training.candidates import Candidate
from mnarbench.training.fit_task import FitTask
from mnarbench.training.records import FitScore, TrainingRecord
from mnarbench.training.splits.base import RepeatSets, Split
from mnarbench.training.store import FitStore

_SEARCH_FRACTION = 0.95  # of a task's progress; the final fit is the remainder


@dataclass
class Trainer:
    """Trains the candidates, and afterwards provides their models.

    The result of `train` keeps it, so it holds no `TrainingOptions` with the raw input data.

    Attributes:
        record: Supplies the metrics and the seeds and, after the training, the selected settings.
        jobs: The number of threads, or None for one per core.
        input_paths: The files that a saved model must not replace. The list grows during the fits.
    """

    split: Split
    candidates: list[Candidate]
    record: TrainingRecord
    jobs: int | None
    input_paths: Collection[str]
    # To save memory, the models of the other seeds are refitted on demand.
    _first_seed_models: dict[str, FittedModel] = field(default_factory=dict)

    def train_candidates(
        self, store: FitStore, progress: ProgressCallback | None
    ) -> list[FitScore]:
        """Train every candidate with every seed.

        Args:
            store: Supplies the fits that are already stored, and stores the new ones.
            progress: Receives the completed fraction of all fits.

        Returns:
            The scores, ordered by seed and then by candidate.
        """
        repeat_count = len(self.record.seeds)
        tracker = _ProgressTracker(progress, len(self.candidates) * repeat_count)
        scores = []
        with open_thread_pool(get_worker_count(self.jobs)) as thread_pool:
            for repeat in range(repeat_count):
                sets = self.split.draw_sets(repeat)
                for candidate in self.candidates:
                    task = self._create_task(candidate, repeat, sets)
                    try:
                        score, model = store.get_or_train(task, thread_pool, tracker.report_search)
                    except InputError as error:
                        raise InputError(t"{candidate.name}: {error}") from None
                    scores.append(score)
                    if repeat == 0 and model is not None:
                        self._first_seed_models[candidate.name] = model
                    tracker.report_finished_task()
        return scores

    def get_model(self, name: str, repeat: int) -> TrainedModel:
        """The model of the candidate `name` in the zero-based `repeat`, refitted if necessary."""
        candidate_names = [candidate.name for candidate in self.candidates]
        name = resolve_name(name, candidate_names, "trained model")
        repeat_count = len(self.record.seeds)
        if repeat not in range(repeat_count):
            raise InputError(
                t"{Parameter('repeat')} must be from 0 to {repeat_count - 1}, not {repeat!r}"
            )
        candidate_index = candidate_names.index(name)
        candidate = self.candidates[candidate_index]
        task = self._create_task(candidate, repeat, self.split.draw_sets(repeat))

        model = self._first_seed_models.get(name) if repeat == 0 else None
        if model is None:
            score = self.record.scores[repeat * len(self.candidates) + candidate_index]
            with open_thread_pool(get_worker_count(self.jobs)) as thread_pool:
                model = task.refit_model(score, thread_pool)
        return TrainedModel(
            model,
            task.training_set,
            self.split.users,
            self.split.items,
            self._list_seen_random_cells(task, repeat),
            self.input_paths,
        )

    def _list_seen_random_cells(self, task: FitTask, repeat: int) -> CellIds | None:
        """The cells outside the training set that can have influenced the model of `task`."""
        sample = task.training_set.random_sample
        reads_sample = bool(task.candidate.plugins) and sample is not None
        parts = []
        # The random sample influences a built-in learner only through the propensities.
        if self.split.random_sample_ids and (task.learner.weighted or reads_sample):
            parts.append(self.split.random_sample_ids[repeat])
        elif reads_sample and sample is not None:
            parts.append(self._get_cell_ids(sample))
        if task.validation_set is not None:
            parts.append(self._get_cell_ids(task.validation_set))
        if not parts:
            return None
        user_ids, item_ids = zip(*parts, strict=True)
        return np.concatenate(user_ids), np.concatenate(item_ids)

    def _get_cell_ids(self, cells: RatedCells) -> CellIds:
        user_ids = np.array(self.split.users).astype(str)
        item_ids = np.array(self.split.items).astype(str)
        return user_ids[cells.user], item_ids[cells.item]

    def _create_task(self, candidate: Candidate, repeat: int, sets: RepeatSets) -> FitTask:
        return FitTask(
            candidate=candidate,
            training_set=sets.get_training_set(candidate.propensity),
            test_set=sets.test_set,
            validation_set=sets.validation_set,
            metric_names=self.record.metrics,
            search_metric=self.record.search_metric,
            seed=self.record.seeds[repeat],
        )

    def __getstate__(self) -> dict[str, object]:
        """The state for `pickle`. A study's sampler is not picklable, so its ratings replace it."""
        return vars(self) | {"split": self.split.precompute_repeats(len(self.record.seeds))}


@dataclass
class _ProgressTracker:
    """Converts the progress of each task into that of all `task_count` tasks."""

    callback: ProgressCallback | None
    task_count: int
    finished_count: int = 0

    def report_search(self, fraction: float) -> None:
        if self.callback is not None:
            self.callback((self.finished_count + _SEARCH_FRACTION * fraction) / self.task_count)

    def report_finished_task(self) -> None:
        self.finished_count += 1
        self.report_search(0)
