"""Arrays that are mapped from files, and that occupy memory only during a pass over them."""

import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from mnarbench._utils.arrays import Array, iter_slices

_VALUES_PER_RELEASE = 1 << 21

# A caller's own copy-on-write map may have modifications, which releasing it would discard.
_own_maps: WeakSet[mmap.mmap] = WeakSet()


def map_array(path: Path) -> Any:
    """Map the array of a .npy file, which must not be modified. A .npz file is only opened."""
    # A read-only array would be another type to Numba, and compile each kernel again.
    array = np.load(path, mmap_mode="c")
    if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
        _own_maps.add(array.base)
    return array


def iter_value_chunks(values: Array) -> Iterator[Array]:
    """Yield cache-sized chunks of the vector `values`, and release its pages along the way."""
    for section in iter_slices(0, len(values), _VALUES_PER_RELEASE):
        for span in iter_slices(section.start, section.stop):
            yield values[span]
        release_pages(values)


def release_pages(array: Array) -> None:
    """If `array` is a view of a result of `map_array`, remove its file from resident memory.

    The pages stay in the system's file cache, from which the next access maps them again.
    """
    owner: object = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if isinstance(owner, mmap.mmap) and owner in _own_maps and hasattr(mmap, "MADV_DONTNEED"):
        owner.madvise(mmap.MADV_DONTNEED)
