"""Measuring the elapsed time of a fit, without the work that is not part of its method."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

# Numba holds this lock while it compiles a kernel or loads one from its cache.
_KERNEL_LOADING_EVENT = "numba:compiler_lock"


class FitTimer(event.Listener):  # type: ignore[misc]
    """A wall-clock timer that pauses while Numba loads a kernel on any thread.

    Attributes:
        seconds: The time inside `measure_time` during which no pause was active.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._lock = threading.Lock()
        self._pause_count = 1  # Pauses can overlap. The initial one ends in `measure_time`.
        self._start_time = 0.0

    @contextmanager
    def measure_time(self) -> Iterator[None]:
        """Add the duration of this context to `seconds`."""
        with event.install_listener(_KERNEL_LOADING_EVENT, self):
            self._end_pause()
            try:
                yield
            finally:
                self._begin_pause()

    @contextmanager
    def exclude_time(self) -> Iterator[None]:
        """Exclude the duration of this context from `seconds`."""
        self._begin_pause()
        try:
            yield
        finally:
            self._end_pause()

    def on_start(self, numba_event: object) -> None:
        """Pause the timer. Numba calls this with a `numba_event` before it loads a kernel."""
        self._begin_pause()

    def on_end(self, numba_event: object) -> None:
        """End the pause of `on_start`. Numba calls this with the matching `numba_event`."""
        self._end_pause()

    def _begin_pause(self) -> None:
        with self._lock:
            if self._pause_count == 0:
                self.seconds += time.perf_counter() - self._start_time
            self._pause_count += 1

    def _end_pause(self) -> None:
        with self._lock:
            self._pause_count -= 1
            if self._pause_count == 0:
                self._start_time = time.perf_counter()
