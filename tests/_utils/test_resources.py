"""The memory limit and the worker count, under simulated cgroup files."""

from pathlib import Path

import pytest

from mnarbench._utils import resources

CGROUP_V2_FILES = {
    "membership": "0::/job/step",
    "job/memory.max": 5000,
    "job/step/memory.max": "max",
    "cpu.max": "50 100",
}
CGROUP_V1_FILES = {
    "membership": "4:memory:/hidden/by/the/container\n3:cpu,cpuacct:/job",
    "memory/memory.limit_in_bytes": 5000,
    "cpu,cpuacct/cpu.cfs_quota_us": -1,
    "cpu,cpuacct/cpu.cfs_period_us": 100,
    "cpu,cpuacct/job/cpu.cfs_quota_us": 100,
    "cpu,cpuacct/job/cpu.cfs_period_us": 100,
}


@pytest.mark.parametrize("files", [CGROUP_V2_FILES, CGROUP_V1_FILES], ids=["v2", "v1"])
def test_cgroup_limits_apply_to_memory_and_default_worker_count(monkeypatch, files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP_FILE", Path("membership"))
    monkeypatch.setattr(resources, "_CGROUP_ROOT", Path())

    assert resources.get_memory_limit() == 5000
    assert resources.get_worker_count(None) == 1
    assert resources.get_worker_count(3) == 3
