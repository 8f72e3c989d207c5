"""Measuring the time and memory of whole processes, and the time of function calls."""

import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

# On Linux a child inherits the peak memory of its parent, so a small launcher starts the child.
_LAUNCHER_SOURCE = """
import os, subprocess, sys, time
start_time = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
seconds = time.perf_counter() - start_time
peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)
sys.exit(status != 0)
"""


class ProcessError(Exception):
    """A measured process exited with an error."""


class Measurement(NamedTuple):
    """The elapsed time, the CPU time and the peak resident memory of a process."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float


def measure_process(argv, working_directory, environment_overrides=None):
    """Run `argv` in `working_directory` and return its `Measurement`, start-up included."""
    # An installed package has its bytecode, so a checkout is allowed to write its own.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (environment_overrides or {})
    launcher = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SOURCE, *argv],
        cwd=working_directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    if launcher.returncode != 0:
        raise ProcessError(f"{' '.join(argv)} failed:\n{launcher.stderr}")
    return Measurement(*map(float, launcher.stdout.split()))


def compute_median_measurement(measurements):
    """Compute the median of each field of `measurements`."""
    columns = zip(*measurements, strict=True)
    return Measurement(*map(statistics.median, columns))


def time_call(function, repeat_count):
    """Call `function()` `repeat_count` times, and return the median duration in seconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)
