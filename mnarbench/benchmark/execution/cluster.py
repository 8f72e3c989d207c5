"""Workers on a Dask cluster. They rebuild each world from its settings, and share no disk."""

import copy
import logging
import os
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

lazy import distributed

from mnarbench._utils.cache import LockingCache
from mnarbench.benchmark.execution.base import (
    RESUME_ADVICE,
    WorkerPool,
    WorkerResult,
    run_worker_task,
)
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.errors import InputError, Parameter
from mnarbench.plugins.plugin import Plugin
from mnarbench.simulation.cache import WorldCache
from mnarbench.simulation.ratings import Matrices
from mnarbench.storage.software import describe_software, get_software_versions

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT = 5  # seconds

_worker_states = LockingCache(1)  # on a worker, by command


@contextmanager
def open_cluster_pool(matrices: Matrices, address: str) -> Iterator[WorkerPool]:
    """The workers of the scheduler at `address`, which are sent the user's `matrices`."""
    client = _connect_client(address)
    connection_error = InputError(t"lost the Dask scheduler at {address}. {RESUME_ADVICE}")
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            yield _ClusterPool(client, matrices, address)
        except ImportError as error:
            raise InputError(str(error)) from None
        except distributed.KilledWorker:
            raise InputError(
                t"one task ended every worker that ran it: a function of yours may crash, or "
                t"they lack memory. {RESUME_ADVICE}"
            ) from None
        except CancelledError, OSError:
            raise connection_error from None
        except Exception as error:
            # A client without a scheduler raises plain exceptions of several types.
            if client.status == "running" or isinstance(error, InputError):
                raise
            raise connection_error from None


def _connect_client(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except ImportError:
        raise InputError(
            t'{Parameter("scheduler")} needs Dask. Install it with: pip install ".[dask]"'
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None


class _ClusterPool:
    def __init__(self, client: Any, matrices: Matrices, address: str) -> None:
        self._client = client
        self._entry_point = _create_entry_point()
        client.run_on_scheduler(self._entry_point, f"the Dask scheduler at {address}")
        if not client.nthreads():
            logger.warning("The cluster has no workers; waiting for one.")
        # Dask takes tuples and dicts apart in search of its own tasks, so the data is wrapped.
        # As a task, unlike as scattered data, the matrices outlive the workers that hold them.
        command_data = SimpleNamespace(matrices=dict(matrices), command_id=os.urandom(8))
        self._command_data = client.submit(copy.copy, command_data, pure=False)
        self._executor = client.get_executor(pure=False)

    def submit_task(self, task: Task, time_limit: float) -> Future[WorkerResult]:
        future: Future[WorkerResult] = self._executor.submit(
            self._entry_point, "a Dask worker", pickle.dumps(task), self._command_data, time_limit
        )
        return future

    def get_capacity(self) -> int:
        return max(int(sum(self._client.nthreads().values())), 1)


def _create_entry_point() -> Callable[..., Any]:
    """A function that checks the software where it runs, and then runs a task if it is given one.

    Being nested, it is pickled by value. A reference to this package would kill a worker that lacks
    the package, and leave the command waiting.
    """
    expected_versions = get_software_versions()
    advice = f"Install {describe_software(expected_versions)} there, and restart it."
    module_name = __name__

    def check_and_run(host: str, *task_arguments: object) -> Any:
        try:
            from mnarbench.storage import software
        except ImportError as error:
            raise ImportError(f"{host} cannot import mnarbench ({error}). {advice}") from None
        if not software.is_current_software(expected_versions):
            actual = software.describe_software(software.get_software_versions())
            raise ImportError(f"{host} has other code, of {actual}. {advice}")
        if not task_arguments:
            return None
        return import_module(module_name).run_on_worker(*task_arguments)

    return check_and_run


class _WorkerState:
    """What a worker keeps between the tasks of one command."""

    def __init__(self, matrices: Matrices) -> None:
        self.worlds = WorldCache(matrices, 2)
        self._packages: set[object] = set()
        self._unloaded_modules = {"__main__"}

    def add_plugins(self, plugins: list[Plugin]) -> None:
        """Keep the modules of `plugins` imported, and drop copies that an earlier command left."""
        self._packages.update(plugin.code for plugin in plugins if not callable(plugin.code))
        # A function passed from Python can import one of the user's modules when it is called.
        names = {name for plugin in plugins for name in plugin.module_names}
        names -= self._unloaded_modules
        if not names:
            return
        self._unloaded_modules |= names
        for name in sys.modules.copy():
            if name.partition(".")[0] in names:
                sys.modules.pop(name, None)


def run_on_worker(
    pickled_task: bytes, command_data: SimpleNamespace, time_limit: float
) -> WorkerResult:
    """Run `pickled_task` for `time_limit` seconds, on the matrices in `command_data`."""
    try:
        task = pickle.loads(pickled_task)
    except (ImportError, AttributeError) as error:
        raise InputError(f"a Dask worker lacks something that the task needs: {error}") from None
    create_state = partial(_WorkerState, command_data.matrices)
    state = _worker_states.get_or_compute(command_data.command_id, create_state)
    state.add_plugins(task.user_functions)
    return run_worker_task(task, state.worlds, time_limit)
