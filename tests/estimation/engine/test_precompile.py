"""The program that compiles kernels for another process."""

from pathlib import Path
from unittest.mock import MagicMock

import pytest

import mnarbench
from mnarbench.benchmark.execution import local
from mnarbench.estimation.engine.precompile import compile_interval_kernels
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES, run_process


def test_precompiled_kernels_have_the_signatures_of_a_trial():
    # A monomorphic kernel raises a TypeError for any other signature than its first.
    mnarbench.estimate(overrides=SMALL_OVERRIDES, scenarios="One", trials=2)
    compile_interval_kernels()


@pytest.mark.parametrize(
    ("job_count", "is_cache_empty", "expected_count"), [(2, True, 1), (1, True, 0), (2, False, 0)]
)
def test_precompiler_needs_an_empty_cache_and_a_second_job(
    job_count, is_cache_empty, expected_count, monkeypatch
):
    start_precompiler = MagicMock(side_effect=OSError)
    monkeypatch.setattr(local, "_start_precompiler", start_precompiler)
    monkeypatch.setattr(local, "is_cache_empty", lambda: is_cache_empty)
    local._start_numba(job_count)
    assert start_precompiler.call_count == expected_count


@pytest.mark.slow
def test_command_reuses_the_entries_of_the_precompiler(monkeypatch):
    cache_directory = Path("cache").absolute()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache_directory))
    assert local._start_precompiler().wait(120) == 0
    inodes = {path: path.stat().st_ino for path in cache_directory.iterdir()}
    assert len(inodes) == 3
    assert run_process("estimate", *SMALL_OPTIONS, "--trials", 2, "--jobs", 1).returncode == 0
    assert {path: path.stat().st_ino for path in inodes} == inodes
    assert len(list(cache_directory.glob("*add_influences*"))) == 1
