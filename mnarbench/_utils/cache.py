"""A thread-safe LRU cache."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any


class _CacheSlot:
    """The value of one key, and the lock that is held while it is computed."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.is_computed = False
        self.value: Any = None


class LockingCache:
    """An LRU cache of `capacity` values.

    Unlike with `functools.lru_cache`, a thread that requests a value while another one computes it
    waits for that result.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._slots: OrderedDict[Hashable, _CacheSlot] = OrderedDict()

    def get_or_compute[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the cached value of `key`. On a cache miss, store the result of `compute()`."""
        slot = self._get_or_create_slot(key)
        with slot.lock:
            if not slot.is_computed:
                slot.value = compute()
                slot.is_computed = True
        value: T = slot.value
        return value

    def _get_or_create_slot(self, key: Hashable) -> _CacheSlot:
        with self._lock:
            slot = self._slots.setdefault(key, _CacheSlot())
            self._slots.move_to_end(key)
            if len(self._slots) > self._capacity:
                self._slots.popitem(last=False)
        return slot
