"""Worker processes. None is forked: that would deadlock the threads of libraries such as Polars."""

import ctypes
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

from loky import ProcessPoolExecutor
from loky.backend import get_context
lazy import psutil

from mnarbench._utils.resources import tune_allocator
from mnarbench.benchmark.execution.base import RESUME_ADVICE, WorkerResult, run_worker_task
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.errors import InputError, Parameter
from mnarbench.plugins.plugin import Plugin
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.matrix_store import MatrixStore
from mnarbench.simulation.ratings import Matrices

_WORKER_ENVIRONMENT = {
    # The workers already fill the cores, and a library's sums can depend on its thread count.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # loky would take a large world for a memory leak, and restart the worker that holds it.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}
_PR_SET_PDEATHSIG = 1  # from Linux's prctl.h

# The state of a worker process.
_worlds: WorldCache
_retained_plugins: set[Plugin] = set()  # keeps their modules imported between tasks


@contextmanager
def open_process_pool(
    matrices: Matrices, process_count: int, store: MatrixStore
) -> Iterator[Executor]:
    """`process_count` workers with `matrices` and `store`, killed when the context ends."""
    context = get_context("loky")
    log_level = logging.getLogger("mnarbench").getEffectiveLevel()
    environment = {
        name: value for name, value in _WORKER_ENVIRONMENT.items() if name not in os.environ
    }
    pool = ProcessPoolExecutor(
        process_count,
        context=context,
        initializer=_initialize_worker,
        initargs=(matrices, store, os.getpid(), context.Lock(), log_level),
        env=environment,
    )
    try:
        with _block_sigint():
            pool.submit(os.getpid)  # They start while the threads run the built-in estimators.
        yield pool
    except BrokenExecutor:
        raise InputError(
            t"a worker process died: a function of yours may crash, or it lacked memory, of "
            t"which {Parameter('jobs', 1)} needs less. {RESUME_ADVICE}"
        ) from None
    finally:
        pool.shutdown(kill_workers=True)


def run_in_process(task: Task, time_limit: float) -> WorkerResult:
    """Run `task` for `time_limit` seconds, in a worker of `open_process_pool`."""
    _retained_plugins.update(task.user_functions)
    return run_worker_task(task, _worlds, time_limit)


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Workers inherit the block. Otherwise Ctrl-C would make a starting one print a traceback."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Starting it unblocks the signal.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(
    matrices: Matrices, store: MatrixStore, parent_pid: int, logging_lock: Any, log_level: int
) -> None:
    global _worlds
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _bind_to_parent(parent_pid)
    os.dup2(2, 1)  # What a user's function prints must not end up among the results.
    sys.stdout = sys.stderr
    if logging_lock.acquire(block=False):  # One note that kernels are compiling is enough.
        logger = logging.getLogger("mnarbench")
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(log_level)
    tune_allocator()
    _worlds = WorldCache(matrices, store=store)


def _bind_to_parent(parent_pid: int) -> None:
    """Make this process end when the process `parent_pid` does, even by `kill -9`."""
    if sys.platform == "linux":
        # Unlike a polling thread, this works while a user's function holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)
    else:
        threading.Thread(target=_exit_after_process, args=[parent_pid], daemon=True).start()


def _exit_after_process(pid: int) -> None:
    while psutil.pid_exists(pid):
        time.sleep(0.2)
    os._exit(1)
