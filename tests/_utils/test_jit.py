"""Compiling and dispatching kernels."""

import subprocess
import sys

import numpy as np
import pytest

from mnarbench._utils.jit import compile_kernel

CONCURRENT_IMPORT_SCRIPT = """
import threading
from importlib import import_module
import numpy as np
lazy from mnarbench.simulation.kernels import gather_values

def import_and_warm_up():
    import_module("mnarbench._utils.jit").warm_up_numba()

thread = threading.Thread(target=import_and_warm_up)
thread.start()
print(gather_values(np.array([5.0, 6.0]), np.array([1, 0], np.uint32)))
thread.join()
"""


@pytest.mark.slow
def test_threads_can_start_numba_concurrently():
    command = [sys.executable, "-c", CONCURRENT_IMPORT_SCRIPT]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    assert process.stdout.strip() == "[6. 5.]"
    assert "Traceback" not in process.stderr  # An error in the thread leaves the exit code at 0.


def test_kernel_is_compiled_for_each_argument_type(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    @compile_kernel
    def get_second(values):
        return values[1]

    values = np.arange(4) + 0.5
    arguments = [values, values[::2], values.astype(np.int32), (1, 2), (1.5, 2.5)]
    assert [get_second(argument) for argument in arguments] == [1.5, 2.5, 1, 2, 2.5]
