"""The memory and CPUs available to this process, and size limits that are checked before a job."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
lazy import ctypes
lazy import resource

lazy import psutil

from mnarbench.errors import InputError, Parameter

MAX_CELLS = 2_000_000_000  # A cell index fits in 32 bits.
MAX_TRIALS = 100_000_000
MAX_POINTS = 10_000

# Python and NumPy alone take 50 MB, and reading the limits would slow down a short run.
_MIN_CHECKED_BYTES = 5e7

# Parameters of `mallopt`, from glibc's malloc.h.
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_CGROUP_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def check_limit(name: str, count: int, maximum: int) -> None:
    """Raise `InputError` unless 1 ≤ `count` ≤ `maximum`. `name` is a plural noun, like "cells"."""
    if count < 1:
        raise InputError(f"{name} must be at least 1, not {count:,}")
    if count > maximum:
        raise InputError(f"{count:,} {name} are more than the limit of {maximum:,}")


def check_memory(required_bytes: float, description: str) -> None:
    """Raise `InputError` if a computation cannot fit in the memory limit of this process.

    Args:
        required_bytes: A lower bound on the memory that the computation takes.
        description: A plural noun phrase for the data, such as "1,000 cells".
    """
    if required_bytes <= _MIN_CHECKED_BYTES:
        return
    memory_limit = get_memory_limit()
    if required_bytes > memory_limit:
        raise InputError(
            f"{description} need at least {required_bytes / 1e9:,.1f} GB of memory, "
            f"and this process may use {memory_limit / 1e9:,.1f} GB"
        )


def get_memory_limit() -> int:
    """Return the minimum of the physical memory, the cgroup limits and `ulimit`, in bytes."""
    limits = [psutil.virtual_memory().total]
    for file_name in "memory.max", "memory.limit_in_bytes":  # cgroup v2 and v1
        for (limit,) in _read_cgroup_limits("memory", file_name):
            limits.append(limit)
    if sys.platform != "win32":
        for resource_id in resource.RLIMIT_AS, resource.RLIMIT_DATA:
            soft_limit, _ = resource.getrlimit(resource_id)
            limits.append(soft_limit)
    return min(limit for limit in limits if limit > 0)


def get_worker_count(jobs: int | None) -> int:
    """Return `jobs`, or if it is None the CPU count that the affinity and the CPU quota allow."""
    if jobs is None:
        return _count_usable_cpus()
    if jobs < 1:
        raise InputError(t"{Parameter('jobs')} must be at least 1, not {jobs}")
    return int(jobs)


def _count_usable_cpus() -> int:
    cpu_count = os.process_cpu_count() or 1
    quotas = [
        *_read_cgroup_limits("cpu", "cpu.max"),  # cgroup v2
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),  # cgroup v1
    ]
    for quota, period in quotas:
        if quota > 0:
            cpu_count = min(cpu_count, math.ceil(quota / period))
    return cpu_count


def tune_allocator() -> None:
    """Make glibc keep freed memory, which speeds up NumPy's temporary arrays.

    By default glibc returns each large array to the system and page-faults it in again, which can
    double the run time. The setting is permanent, so call this only in a process that mnarbench
    started.
    """
    _set_malloc_option(_M_MMAP_THRESHOLD, 32 << 20)
    _set_malloc_option(_M_TOP_PAD, 64 << 20)


def share_allocator_arena() -> None:
    """Make glibc reuse the memory that one thread frees for all others. This is permanent too."""
    _set_malloc_option(_M_ARENA_MAX, 1)


def _set_malloc_option(parameter: int, value: int) -> None:
    if sys.platform == "linux":
        mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
        if mallopt is not None:  # musl has no `mallopt`.
            mallopt(parameter, value)


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the integers in `file_names` for each cgroup of `controller` that sets a limit."""
    for directory in _iter_cgroup_directories(controller):
        # Without a limit, a file is missing or contains "max".
        with suppress(OSError, ValueError):
            contents = [(directory / file_name).read_text() for file_name in file_names]
            yield [int(field) for field in " ".join(contents).split()]


def _iter_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's Linux cgroups for `controller`, and their parents."""
    if not _CGROUP_MEMBERSHIP_FILE.exists():
        return
    for line in _CGROUP_MEMBERSHIP_FILE.read_text().splitlines():
        _, controllers, group_path = line.split(":", 2)
        # The controller list of cgroup v2 is empty.
        if not controllers or controller in controllers.split(","):
            group = Path(group_path.lstrip("/"))
            for relative_path in group, *group.parents:
                yield _CGROUP_ROOT / controllers / relative_path
