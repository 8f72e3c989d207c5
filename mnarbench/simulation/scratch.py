"""Reusable arrays for temporary results."""

import numpy as np
from numpy.typing import DTypeLike

from mnarbench._utils.arrays import Array


class ScratchBuffers:
    """Arrays that successive blocks of trials overwrite, because new memory must be paged in."""

    def __init__(self) -> None:
        self._buffers: dict[str, Array] = {}

    def get_array(self, name: str, length: int, dtype: DTypeLike) -> Array:
        """An uninitialized array of `length` in the buffer `name`, which has only one `dtype`."""
        if name not in self._buffers or len(self._buffers[name]) < length:
            self._buffers[name] = np.empty(length + length // 64, dtype)
        return self._buffers[name][:length]
