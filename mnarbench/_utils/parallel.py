"""Thread pools that stop promptly after Ctrl-C."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

lazy from mnarbench._utils.blas import limit_blas_threads

# The built-in `map`, or the `map` of an executor.
MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class ThreadPool(NamedTuple):
    """A handle on a thread pool. The default instance runs everything on the calling thread.

    It hides the thread count: callers must partition their work independently of that count, so
    that a fitted model does not depend on it.

    Attributes:
        map: Applies a function to the elements of an iterable, and yields the results in order.
        cancelled: Set when the context of `open_thread_pool` exits.
    """

    map: MapFunction = map
    cancelled: threading.Event = threading.Event()

    def as_serial(self) -> ThreadPool:
        """Return a serial pool with the same `cancelled` event, for use on a pool thread."""
        return self._replace(map=map)

    def raise_if_cancelled(self) -> None:
        """Raise `CancelledError` if the pool is closed, so that a fit ends soon after Ctrl-C."""
        if self.cancelled.is_set():
            raise CancelledError


@contextmanager
def open_executor(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Open an executor with `thread_count` threads. An error or Ctrl-C cancels pending tasks."""
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield executor
        executor.shutdown()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPool]:
    """Open a pool of `thread_count` threads, with BLAS limited to one thread while it is open."""
    cancelled = threading.Event()
    try:
        with limit_blas_threads(), open_executor(thread_count) as executor:
            pool = ThreadPool(executor.map, cancelled)
            yield pool if thread_count > 1 else pool.as_serial()
    finally:
        cancelled.set()
