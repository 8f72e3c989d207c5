"""Helpers for tests that run the command line or a small study."""

import subprocess
import sys
import time

# Overrides that shrink a study, for the Python API and for the command line.
SMALL_OVERRIDES = {"users": 120, "items": 80}
SMALL_OPTIONS = ("--set", "users=120", "--set", "items=80")

COMMAND = (sys.executable, "-m", "mnarbench")


def run_process(*arguments, **subprocess_options):
    """Run mnarbench with `arguments` in a subprocess, and return the `CompletedProcess`."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, **subprocess_options
    )


def wait_until(condition, timeout=90):
    """Poll `condition()` until it is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met within the timeout"
        time.sleep(0.02)


def index_by_series(records):
    """Map (scenario, estimator) to the corresponding one of `records`."""
    return {(record.scenario, record.estimator): record for record in records}
