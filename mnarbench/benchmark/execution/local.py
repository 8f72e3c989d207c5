"""Workers on this machine.

Built-in estimators run on threads, unless there is so much work that it pays to start processes,
which share no GIL. A user's file always runs in a process, which can be stopped whatever it does.
"""

import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import ceil, prod
lazy import subprocess
lazy from multiprocessing import current_process

from mnarbench._utils.parallel import open_executor
from mnarbench._utils.resources import get_memory_limit
from mnarbench.benchmark.execution.base import WorkerPool, WorkerResult, run_worker_task
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.ratings import Matrices
lazy from mnarbench._utils.jit import is_cache_empty, warm_up_numba
lazy from mnarbench.benchmark.execution.processes import open_process_pool, run_in_process

BYTES_PER_CELL = 60  # an upper estimate for a world, of which each process builds its own
# Each estimator holds the GIL for about 0.2 ms in each block of trials. Beyond this many of those,
# the threads wait for each other for longer than a process needs to import Numba and build a world.
MIN_CALLS_FOR_PROCESSES = 10_000


@contextmanager
def open_local_pool(
    tasks: list[Task], matrices: Matrices, job_count: int, store: MatrixStore
) -> Iterator[WorkerPool]:
    """Workers that run `job_count` of `tasks` at a time, on the user's `matrices` and `store`."""
    call_count = sum(map(_count_estimator_calls, tasks))
    is_gil_bound = job_count > 1 and call_count > MIN_CALLS_FOR_PROCESSES
    process_tasks = [task for task in tasks if needs_process(task, is_gil_bound)]
    stop_event = threading.Event()
    with ExitStack() as stack:
        threads = stack.enter_context(open_executor(job_count))
        stack.callback(stop_event.set)
        processes = None
        if process_tasks:
            process_count = min(job_count, _count_processes_in_memory(process_tasks, matrices))
            processes = stack.enter_context(open_process_pool(matrices, process_count, store))
        if len(process_tasks) < len(tasks):
            # It runs while the first world is built.
            threading.Thread(target=_start_numba, args=[job_count]).start()
        worlds = WorldCache(matrices, job_count, store)
        yield _LocalPool(job_count, threads, processes, worlds, stop_event, is_gil_bound)


@dataclass(frozen=True)
class _LocalPool:
    job_count: int
    threads: Executor
    processes: Executor | None
    worlds: WorldCache  # shared by the threads
    stop_event: threading.Event
    is_gil_bound: bool

    def submit_task(self, task: Task, time_limit: float) -> Future[WorkerResult]:
        if self.processes is not None and needs_process(task, self.is_gil_bound):
            return self.processes.submit(run_in_process, task, time_limit)
        is_stopped = self.stop_event.is_set
        return self.threads.submit(run_worker_task, task, self.worlds, time_limit, is_stopped)

    def get_capacity(self) -> int:
        return self.job_count


def needs_process(task: Task, is_gil_bound: bool) -> bool:
    """Whether `task` runs in a worker process, in a command that `is_gil_bound` or not."""
    if not (task.user_functions or is_gil_bound):
        return False
    # A function passed from Python may write to the caller's variables, so it stays in this
    # process. The workers of a multiprocessing pool are not allowed to start processes.
    has_passed_function = any(callable(plugin.code) for plugin in task.user_functions)
    return not has_passed_function and not current_process().daemon


def _count_estimator_calls(task: Task) -> int:
    return task.series_count * ceil(len(task.trials) / task.block_size)


def _count_processes_in_memory(tasks: list[Task], matrices: Matrices) -> int:
    """How many processes for `tasks` fit in memory beside this one."""
    cell_count = max(prod(task.spec.shape) for task in tasks)
    process_size = BYTES_PER_CELL * cell_count + sum(matrix.nbytes for matrix in matrices.values())
    return max(get_memory_limit() // process_size - 1, 1)


def _start_numba(job_count: int) -> None:
    """Load Numba. If no kernel is cached and `job_count` allows, a second process compiles some."""
    with ExitStack() as stack:
        # Resolving the lazy imports here keeps them off the calling thread.
        if job_count > 1 and sys.executable and is_cache_empty():
            with suppress(OSError):  # This process compiles whatever the other one has not.
                stack.enter_context(_start_precompiler())
        warm_up_numba()


def _start_precompiler() -> subprocess.Popen[bytes]:
    # With -P and this path, it imports the same copy of the package as this process.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mnarbench.estimation.engine.precompile"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
