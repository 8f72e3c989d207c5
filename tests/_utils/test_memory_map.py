"""Releasing the pages of a mapped array."""

import sys

import numpy as np
import psutil
import pytest

from mnarbench._utils.memory_map import iter_value_chunks, map_array, release_pages


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may ignore the advice")
def test_released_array_leaves_resident_memory_and_keeps_its_values(tmp_path):
    values = np.arange(4_000_000.0).reshape(2000, -1)
    np.save(tmp_path / "values.npy", values)
    view = np.asarray(map_array(tmp_path / "values.npy")).ravel()
    assert view.sum() == values.sum()

    resident_bytes = psutil.Process().memory_info().rss
    release_pages(view)
    assert resident_bytes - psutil.Process().memory_info().rss > values.nbytes / 2
    assert np.array_equal(np.concatenate(list(iter_value_chunks(view))), values.ravel())


def test_callers_map_keeps_its_modifications(tmp_path):
    np.save(tmp_path / "values.npy", np.zeros(10_000))
    array = np.load(tmp_path / "values.npy", mmap_mode="c")
    array += 1
    release_pages(array)
    assert array.sum() == 10_000
