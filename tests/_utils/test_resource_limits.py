"""The memory limit and the allocator, in a process of their own."""

import subprocess
import sys

import pytest

from tests.support.commands import run_process

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


@linux
@pytest.mark.slow
def test_the_memory_check_follows_ulimit():
    import resource

    process = run_process(
        *("simulate", "--set", "users=20000", "--set", "items=10000"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9)),
    )
    assert process.returncode == 2 and "may use 2.0 GB" in process.stderr


@linux
@pytest.mark.slow
def test_the_library_leaves_the_allocator_alone():
    # glibc keeps a large block off the heap until it has seen one freed, as the first call does.
    code = """
import numpy as np, mnarbench.benchmark.api
def is_mapped():
    address, heap = np.empty(24 << 20, np.uint8).ctypes.data, open("/proc/self/maps").read()
    start = int(heap[: heap.index("[heap]")].splitlines()[-1].split("-")[0], 16)
    return not 0 <= address - start < 1 << 32
print(is_mapped(), is_mapped())
"""
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert process.stdout.split() == ["True", "False"], process.stderr
