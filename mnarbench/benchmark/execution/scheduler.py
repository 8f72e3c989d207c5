"""Splitting tasks among workers, so that all stay busy and results arrive often."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from itertools import islice
from math import ceil

from mnarbench.benchmark.execution.base import WorkerPool, WorkerResult
from mnarbench.benchmark.trials.paths import TrialPath
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.simulation.masks import CELL_BLOCK_SIZE

MAX_ESTIMATES_PER_TASK = 700_000  # and so in one shard, of about 10 MB
# A task's time limit, in seconds, grows from the first to the second as the command goes on.
MIN_TIME_LIMIT = 1.0
MAX_TIME_LIMIT = 20
# In seconds. Polling notices new workers, and Ctrl-C where it cannot interrupt a wait.
POLL_INTERVAL = 0.5
POOLED_TRIAL_COST = 0.001  # relative to a trial on any other path


class TaskScheduler:
    """Runs `tasks` on `pool`.

    Attributes:
        failures: The reason for each estimator that has failed, by name. Its trials are dropped.
    """

    def __init__(self, tasks: list[Task], pool: WorkerPool) -> None:
        self.failures: dict[str, str] = {}
        self._pool = pool
        self._queue = deque(tasks)
        self._running: dict[Future[WorkerResult], Task] = {}
        self._total_cost = sum(map(_estimate_cost, tasks))
        self._start_time = time.monotonic()

    @property
    def progress(self) -> float:
        """The share of the work that is done."""
        remaining_tasks = [*self._queue, *self._running.values()]
        return 1 - sum(map(_estimate_cost, remaining_tasks)) / self._total_cost

    def iter_results(self) -> Iterator[WorkerResult]:
        """Run all tasks, and yield each result as it arrives."""
        self._submit_tasks()
        while self._running:
            results = self._collect_results()
            self._submit_tasks()  # The workers are busy again before the results are written.
            yield from results

    def _submit_tasks(self) -> None:
        capacity = self._pool.get_capacity()
        # A crash then costs a twentieth of the time so far, and the shards stay few.
        elapsed = time.monotonic() - self._start_time
        time_limit = min(max(elapsed / 20, MIN_TIME_LIMIT), MAX_TIME_LIMIT)
        while self._queue and len(self._running) < capacity:
            task = _drop_estimators(self._queue.popleft(), self.failures)
            if not task.jobs:
                continue
            task, remainder = _split_task(task, self._count_parts(task, capacity))
            if remainder.trials:
                self._queue.appendleft(remainder)
            self._running[self._pool.submit_task(task, time_limit)] = task

    def _count_parts(self, task: Task, capacity: int) -> int:
        """Into how many parts to split `task`, so that no worker is left without one."""
        upcoming = islice(self._queue, capacity)
        slow_task_count = 1 + sum(queued.path is not TrialPath.POOLED for queued in upcoming)
        worker_count = capacity
        # A long task also leaves a part for each busy worker, which will be free before it ends.
        if len(task.trials) <= 4 * CELL_BLOCK_SIZE:
            worker_count -= len(self._running)
        return ceil(worker_count / slow_task_count)

    def _collect_results(self) -> list[WorkerResult]:
        results = []
        for future in wait(self._running, POLL_INTERVAL, FIRST_COMPLETED).done:
            task = self._running.pop(future)
            result = future.result()
            for name, reason in result.task_result.failures.items():
                self.failures.setdefault(name, reason)
            if remaining_trials := result.task_result.remaining_trials:
                self._queue.appendleft(task._replace(trials=remaining_trials))
            results.append(result)
        return results


def _estimate_cost(task: Task) -> float:
    trial_cost = POOLED_TRIAL_COST if task.path is TrialPath.POOLED else 1
    return len(task.trials) * len(task.jobs) * trial_cost


def _split_task(task: Task, part_count: int) -> tuple[Task, Task]:
    """The first of `part_count` equal parts, ending with a block of trials, and the remainder."""
    trials = task.trials
    length = min(ceil(len(trials) / part_count), ceil(MAX_ESTIMATES_PER_TASK / task.series_count))
    stop = ceil((trials.start + length) / task.block_size) * task.block_size
    index = stop - trials.start
    return task._replace(trials=trials[:index]), task._replace(trials=trials[index:])


def _drop_estimators(task: Task, names: Collection[str]) -> Task:
    jobs = []
    for job in task.jobs:
        plugins = {name: plugin for name, plugin in job.plugins.items() if name not in names}
        if plugins or job.built_in:
            jobs.append(replace(job, plugins=plugins))
    return task._replace(jobs=jobs)
