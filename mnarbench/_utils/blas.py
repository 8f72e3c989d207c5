"""Limiting BLAS to one thread.

BLAS threads would compete with the package's thread pools, and their number changes the order of
summation.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_active_limit = ExitStack()
_reference_count = 0


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    The limit is global to the process, so it is reference-counted: the last context to exit
    restores the previous setting.
    """
    global _reference_count
    import_module("scipy.linalg")  # threadpoolctl limits only a BLAS that is already loaded.
    with _lock:
        if _reference_count == 0:
            _active_limit.enter_context(threadpool_limits(1, "blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if _reference_count == 0:
                _active_limit.close()
