"""Executing one `estimate` or `sweep` command: from its plan to stored trials."""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from copy import replace

from mnarbench._utils.files import WriteError
from mnarbench._utils.hashing import hash_inputs
from mnarbench._utils.resources import get_worker_count
from mnarbench.benchmark.execution.base import WorkerPool
from mnarbench.benchmark.execution.checks import check_tasks
from mnarbench.benchmark.execution.local import open_local_pool
from mnarbench.benchmark.execution.scheduler import TaskScheduler
from mnarbench.benchmark.grouping import build_tasks
from mnarbench.benchmark.options import EstimateOptions
from mnarbench.benchmark.plan import Plan
from mnarbench.benchmark.resume import adopt_series, find_replaced_series, find_resumable_series
from mnarbench.benchmark.store.matrices import create_matrix_store
from mnarbench.benchmark.store.records import Request, SeriesKey, TrialChunk
from mnarbench.benchmark.store.run import Run
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.benchmark.versions import list_plugins
from mnarbench.errors import InputError
from mnarbench.study.completed import complete_logs
lazy from mnarbench.benchmark.execution.cluster import open_cluster_pool

logger = logging.getLogger(__name__)


def execute_plan(run: Run, plan: Plan, options: EstimateOptions) -> dict[str, str]:
    """Compute the trials of `plan` that `run` lacks, as `options` say, and store them.

    Returns:
        The reason for each estimator that failed, by name.
    """
    return _Command(run, plan, options).execute_plan()


class _Command:
    def __init__(self, run: Run, plan: Plan, options: EstimateOptions) -> None:
        self._run = run
        self._plan = plan
        self._options = options
        self._job_count = get_worker_count(options.jobs)
        # For each of the user's functions, by signature, the fingerprints that depend on it.
        self._fingerprints: dict[str, set[str]] = defaultdict(set)
        self._recorded_paths: set[tuple[str, str]] = set()  # signature and path

    def execute_plan(self) -> dict[str, str]:
        tasks = build_tasks(self._plan, self._find_missing_trials)
        check_tasks(self._plan, tasks, is_local=self._options.scheduler is None)
        self._run.log_start_message()
        self._index_plugins()
        if self._options.resume:
            resumable = find_resumable_series(self._run, self._plan, self._replay_tasks)
            self._set_request(adopt_series(self._plan.request, resumable))
            tasks = build_tasks(self._plan, self._find_missing_trials)
        if not tasks:
            self._record_stored_request()
            return {}
        failures = self._run_tasks(tasks)
        if failures:
            # A broken version must not hide the trials of the one that worked.
            self._set_request(_drop_estimators(self._plan.request, failures))
            self._run.replace_latest_request(self._plan.request)
        self._run.delete_series(find_replaced_series(self._run, self._plan.request))
        return failures

    def _set_request(self, request: Request) -> None:
        self._plan = self._plan._replace(request=request)

    def _find_missing_trials(self, key: SeriesKey) -> list[range]:
        return self._run.series[key].find_missing_trials(self._plan.request.trials)

    def _open_pool(self, tasks: list[Task]) -> AbstractContextManager[WorkerPool]:
        store = create_matrix_store(self._run)
        self._plan = self._plan._replace(matrices=complete_logs(self._plan.matrices, store))
        if self._options.scheduler:
            return open_cluster_pool(self._plan.matrices, self._options.scheduler)
        return open_local_pool(tasks, self._plan.matrices, self._job_count, store)

    def _replay_tasks(self, tasks: list[Task]) -> list[TrialChunk]:
        chunks: list[TrialChunk] = []
        if tasks:
            with self._open_pool(tasks) as pool:
                for result in TaskScheduler(tasks, pool).iter_results():
                    self._add_opened_paths(result.opened_paths)
                    chunks += result.task_result.chunks
        return chunks

    def _run_tasks(self, tasks: list[Task]) -> dict[str, str]:
        # While a shard is synced to disk, this thread must be free to give the workers new tasks.
        with ThreadPoolExecutor(1) as writer, self._open_pool(tasks) as pool:
            scheduler = TaskScheduler(tasks, pool)
            pending_write: Future[None] | None = None
            for result in scheduler.iter_results():
                has_new_inputs = self._add_opened_paths(result.opened_paths)
                if pending_write is None:  # Not earlier: bad settings must leave no run behind.
                    self._run.add_request(self._plan.request)
                else:
                    pending_write.result()
                    if has_new_inputs:
                        self._run.replace_latest_request(self._plan.request)
                pending_write = writer.submit(self._run.add_chunks, result.task_result.chunks)
                if self._options.progress:
                    self._options.progress(scheduler.progress)
            if pending_write is not None:
                pending_write.result()
        return scheduler.failures

    def _record_stored_request(self) -> None:
        trials = self._plan.request.trials
        logger.info("These %s trials are already stored; a larger number adds more.", f"{trials:,}")
        try:
            self._run.add_request(self._plan.request)
        except WriteError as error:  # No trial is lost, so a read-only run can still be printed.
            logger.warning("This command is not recorded as the run's latest: %s.", error)

    def _index_plugins(self) -> None:
        """Fill `_fingerprints`, and add the files that the functions read on import."""
        opened_paths = {}
        for point, components in zip(self._plan.request.points, self._plan.components, strict=True):
            for name, pipeline in components.pipelines.items():
                for plugin in list_plugins(components.estimators[name].estimator, pipeline):
                    self._fingerprints[plugin.signature].add(point.estimators[name].fingerprint)
                    opened_paths[plugin.signature] = plugin.opened_files.paths
        self._add_opened_paths(opened_paths)

    def _add_opened_paths(self, opened_paths: Mapping[str, Collection[str]]) -> bool:
        """Add `opened_paths`, by signature, to the request's inputs. Returns whether any is new."""
        entries = {(signature, path) for signature, paths in opened_paths.items() for path in paths}
        new_entries = entries - self._recorded_paths
        if not new_entries:
            return False
        self._recorded_paths |= new_entries
        inputs = dict(self._plan.request.inputs)
        for signature, path in sorted(new_entries):
            with suppress(InputError):  # The file may exist only on a worker of a cluster.
                digests = hash_inputs([path])
                for fingerprint in self._fingerprints[signature]:
                    inputs[fingerprint] = digests | inputs[fingerprint]
        self._set_request(replace(self._plan.request, inputs=inputs))
        return True


def _drop_estimators(request: Request, names: Collection[str]) -> Request:
    points = []
    for point in request.points:
        versions = {
            name: version for name, version in point.estimators.items() if name not in names
        }
        points.append(replace(point, estimators=versions))
    return replace(request, points=points)
