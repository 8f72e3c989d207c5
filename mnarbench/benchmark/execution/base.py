"""What threads, processes and a cluster have in common."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, Protocol

from mnarbench.benchmark.trials.runner import run_task
from mnarbench.benchmark.trials.tasks import Task, TaskResult
from mnarbench.errors import Parameter
from mnarbench.simulation.cache import WorldCache

RESUME_ADVICE = (
    t"To continue from what was saved, repeat the command with {Parameter('resume', True)}."
)


class WorkerResult(NamedTuple):
    """A task's result, and the files that each of the user's functions read, by its signature."""

    task_result: TaskResult
    opened_paths: dict[str, list[str]]


class WorkerPool(Protocol):
    """Runs tasks on threads, in processes or on a cluster."""

    def submit_task(self, task: Task, time_limit: float) -> Future[WorkerResult]:
        """Start `task`, which stops after the trial in which `time_limit` seconds run out."""

    def get_capacity(self) -> int:
        """The number of tasks that can run at once. A cluster's can grow and shrink."""


def _never_stop() -> bool:
    return False


def run_worker_task(
    task: Task, worlds: WorldCache, time_limit: float, is_stopped: Callable[[], bool] = _never_stop
) -> WorkerResult:
    """Run `task` on `worlds` for `time_limit` seconds, or until `is_stopped` returns True."""
    task_result = run_task(task, worlds, time_limit, is_stopped)
    opened_paths = {
        plugin.signature: sorted(plugin.opened_files.paths) for plugin in task.user_functions
    }
    return WorkerResult(task_result, opened_paths)
