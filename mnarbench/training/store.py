"""Storing each finished search and fit of `train`, and deciding which stored ones to reuse."""

import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from mnarbench._utils.arguments import ProgressCallback
from mnarbench._utils.files import WriteError, write_bytes
from mnarbench._utils.hashing import find_changed_files, hash_inputs
from mnarbench._utils.parallel import ThreadPool
from mnarbench.errors import InputError
from mnarbench.learners.fitting import FittedModel
from mnarbench.learners.search import SearchResult
from mnarbench.plugins.plugin import Plugin
from mnarbench.storage.envelope import (
    FITS_DIRECTORY,
    InvalidFileError,
    encode_envelope,
    read_envelope,
)
from mnarbench.storage.replay import (
    describe_changed_files,
    describe_changed_inputs,
    describe_mismatch,
)
from mnarbench.training.fit_task import FitTask
from mnarbench.training.latest import (
    LatestRecord,
    remove_unfinished_marker,
    write_latest_record,
    write_unfinished_marker,
)
from mnarbench.training.options import TrainingOptions
from mnarbench.training.records import FitScore

logger = logging.getLogger(__name__)


class FitOrigin(msgspec.Struct, frozen=True):
    """The command and the code that produced a result of a user's learner."""

    command_id: str
    signature: str
    source_digests: dict[str, str]
    data_digests: dict[str, str]  # of the files that the learner was seen to open


class _StoredScore(FitScore, frozen=True):
    origin: FitOrigin | None = None  # None for a built-in learner

    def to_fit_score(self, model_name: str) -> FitScore:
        """The score without its origin, as the row `model_name` of the current command."""
        fields = msgspec.structs.asdict(self)
        del fields["origin"]
        fields["model"] = model_name
        return FitScore(**fields)


class _StoredSearch(msgspec.Struct, frozen=True):
    result: SearchResult = msgspec.field(name="chosen")
    origin: FitOrigin | None = None  # None for a built-in learner


class FitStore:
    """One command's access to the stored fits.

    Fits of a user's learner are reused only with `resume`. One fit of each earlier command is then
    replayed, because the function may have read different data in each.

    Args:
        options: Supplies `resume` and the directory `results`, without which nothing is stored.
        input_paths: The files that the command reads, which must not be replaced.
    """

    def __init__(self, options: TrainingOptions, input_paths: Collection[str]) -> None:
        self._directory = None if options.results is None else Path(options.results)
        self._resume = options.resume
        self._input_paths = input_paths
        self._command_id = os.urandom(8).hex()
        # Whether stored results are reproducible, by candidate name and the id of their command.
        self._is_reproducible: dict[tuple[str, str], bool] = {}
        self._data_digests: dict[str, str] = {}  # Each file is hashed once.
        self._reused_count = 0
        self._fit_count = 0

    def mark_unfinished(self) -> None:
        """Record that this command has started. `save_record` removes the marker."""
        if self._directory is not None:
            write_unfinished_marker(self._directory, self._command_id, self._input_paths)

    def get_or_train(
        self, task: FitTask, thread_pool: ThreadPool, progress: ProgressCallback
    ) -> tuple[FitScore, FittedModel | None]:
        """Load the score of a task, or else train its model and store the score.

        Args:
            task: The candidate and the seed.
            thread_pool: Runs the search and the fit.
            progress: Receives the completed fraction of the search.

        Returns:
            The score, and the model unless the score was loaded.
        """
        self._fit_count += 1
        if self._directory is None:
            return task.train_model(task.select_settings(thread_pool, progress), thread_pool)

        search_key, score_key = task.compute_store_keys()
        score_path = self._directory / FITS_DIRECTORY / f"{score_key}.json"
        stored_score = self._read_result(task, score_path, _StoredScore)
        if stored_score is not None and self._verify_score(task, stored_score, thread_pool):
            self._reused_count += 1
            return stored_score.to_fit_score(task.candidate.name), None

        search_path = self._directory / FITS_DIRECTORY / "searches" / f"{search_key}.json"
        search_result = self._get_or_search(task, search_path, thread_pool, progress)
        score, model = task.train_model(search_result, thread_pool)
        new_score = _StoredScore(**msgspec.structs.asdict(score), origin=self._create_origin(task))
        self._write_result(score_path, new_score)
        return score, model

    def save_record(self, record: LatestRecord) -> None:
        """Store `record` as the latest finished training, and log how many fits were reused."""
        if self._directory is None:
            return
        if self._reused_count:
            logger.info(
                "%d of the %d fits were already stored in %s.",
                self._reused_count,
                self._fit_count,
                self._directory,
            )
        try:
            write_latest_record(self._directory, record)
        except WriteError as error:
            if self._reused_count < self._fit_count:
                raise
            # No fit is lost, so the table of a read-only directory can still be printed.
            logger.warning("This command is not recorded as the latest training: %s.", error)
        else:
            remove_unfinished_marker(self._directory, self._command_id)

    def _get_or_search(
        self, task: FitTask, path: Path, thread_pool: ThreadPool, progress: ProgressCallback
    ) -> SearchResult:
        """The settings of `task`: the search result at `path` if it is reusable, or a new one."""
        if task.search_metric is None:
            return task.select_settings(thread_pool, progress)
        stored_search = self._read_result(task, path, _StoredSearch)
        if stored_search is not None and self._is_origin_verified(task, stored_search.origin):
            return stored_search.result
        result = task.select_settings(thread_pool, progress)
        self._write_result(path, _StoredSearch(result, self._create_origin(task)))
        return result

    def _create_origin(self, task: FitTask) -> FitOrigin | None:
        plugins = task.candidate.plugins
        if not plugins:
            return None
        opened_paths = {path for plugin in plugins for path in plugin.opened_files.paths}
        for path in opened_paths - self._data_digests.keys():
            with suppress(InputError):  # The learner may have deleted it.
                self._data_digests |= hash_inputs([path])
        data_digests = {
            path: digest for path, digest in self._data_digests.items() if path in opened_paths
        }
        signature, source_digests = _identify_code(plugins)
        return FitOrigin(self._command_id, signature, source_digests, data_digests)

    def _is_origin_verified(self, task: FitTask, origin: FitOrigin | None) -> bool:
        """Whether a result from `origin` needs no replay, or one of its command has passed."""
        if origin is None:
            return True
        return self._is_reproducible.get((task.candidate.name, origin.command_id), False)

    def _verify_score(self, task: FitTask, score: _StoredScore, thread_pool: ThreadPool) -> bool:
        """Whether the stored `score` is reusable. The first of each command is replayed."""
        if score.origin is None:
            return True
        key = (task.candidate.name, score.origin.command_id)
        if key not in self._is_reproducible:
            reason = _find_changed_input(score.origin, task.candidate.plugins)
            if reason is None:
                reason = _find_replay_mismatch(task, score, thread_pool)
            if reason is not None:
                logger.warning("Stored fits of %s are recomputed: %s.", task.candidate.name, reason)
            self._is_reproducible[key] = reason is None
        return self._is_reproducible[key]

    def _read_result[T](self, task: FitTask, path: Path, result_type: type[T]) -> T | None:
        """The content of `path`, or None if it is missing or damaged, or `task` lacks `resume`."""
        requires_resume = bool(task.candidate.plugins)
        if (requires_resume and not self._resume) or not path.exists():
            return None
        try:
            return read_envelope(path, result_type, path.stem).content
        except InvalidFileError:
            logger.warning("%s is damaged, or not mnarbench's. That fit is recomputed.", path)
            return None

    def _write_result(self, path: Path, result: _StoredScore | _StoredSearch) -> None:
        write_bytes(path, encode_envelope(result, path.stem, path.parent), self._input_paths)


def _identify_code(plugins: list[Plugin]) -> tuple[str, dict[str, str]]:
    """The combined signature of `plugins`, and the digests of all their source files."""
    source_digests: dict[str, str] = {}
    for plugin in plugins:
        source_digests |= plugin.source_digests
    return "".join(plugin.signature for plugin in plugins), source_digests


def _find_changed_input(origin: FitOrigin, plugins: list[Plugin]) -> str | None:
    """Describe how `plugins` or their data files differ from those of `origin`, if they do."""
    signature, source_digests = _identify_code(plugins)
    if origin.signature != signature:
        return describe_changed_inputs(origin.source_digests, source_digests)
    if changed_paths := find_changed_files(origin.data_digests):
        return describe_changed_files(changed_paths)
    return None


def _find_replay_mismatch(task: FitTask, score: FitScore, thread_pool: ThreadPool) -> str | None:
    """Refit `task` with the settings of `score`, and describe the first metric that differs."""
    search_result = SearchResult(score.settings, score.validation_score)
    replayed_score, _ = task.train_model(search_result, thread_pool)
    for key, metric_score in score.metrics.items():
        subject = f"{key} with seed {task.seed}"
        replayed_value = replayed_score.metrics[key].value
        if mismatch := describe_mismatch(subject, metric_score.value, replayed_value):
            return mismatch
    return None
