"""The kernel cache. The slow tests run on a copy of the package with two extra modules."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

import mnarbench
from mnarbench._utils import kernel_cache

KERNEL_SOURCE = """
from mnarbench._utils.jit import compile_kernel
lazy from mnarbench.example_helpers import OFFSET, scale
@compile_kernel
def transform(x):
    return scale(x) + OFFSET
"""
HELPER_SOURCE = """
from mnarbench._utils.jit import compile_inline
OFFSET = {offset}
@compile_inline
def scale(x):
    return {factor} * x
"""
SCRIPT = """
from numba.core import event
from mnarbench.example_kernel import transform
{setup}
with event.install_recorder("numba:compile") as recorder:
    print(transform(1), "compiled" if recorder.buffer else "cached")
"""
HELPER_PATH = Path("mnarbench/example_helpers.py")


def write_helpers(offset=0, factor=2):
    HELPER_PATH.write_text(HELPER_SOURCE.format(offset=offset, factor=factor))
    time.sleep(1.1)  # A process's start time has a resolution of one second.


def run_kernel(setup="", numba_cache_directory=""):
    """Call the kernel in a new process. Return its result followed by "compiled" or "cached"."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": numba_cache_directory,
        "XDG_CACHE_HOME": "user-cache",
    }
    command = [sys.executable, "-B", "-c", SCRIPT.format(setup=setup)]
    return subprocess.check_output(command, env=environment, text=True, timeout=120).strip()


def flip_middle_bit(content):
    corrupted = bytearray(content)
    corrupted[len(corrupted) // 2] ^= 1
    return corrupted


@pytest.fixture
def package_copy(empty_working_directory):
    source_directory = Path(mnarbench.__file__).parent
    shutil.copytree(source_directory, "mnarbench", ignore=shutil.ignore_patterns("__pycache__"))
    Path("mnarbench/example_kernel.py").write_text(KERNEL_SOURCE)
    write_helpers()


def test_entry_is_restored_only_for_the_same_source_and_content(monkeypatch):
    def is_cache_hit():
        return kernel_cache.CacheEntry(write_helpers, ()).extract_to("extracted")

    monkeypatch.setenv("NUMBA_CACHE_DIR", "cache")
    monkeypatch.setattr(kernel_cache, "_has_source_changed", Mock(return_value=False))
    Path("compiled").mkdir()
    Path("compiled/code").write_bytes(b"machine code")
    assert not is_cache_hit()

    kernel_cache.CacheEntry(write_helpers, ()).update_from("compiled")
    assert is_cache_hit()
    assert Path("extracted/code").read_bytes() == b"machine code"

    with monkeypatch.context() as patch:
        patch.setattr(kernel_cache, "hash_package_source", Mock(return_value="edited"))
        assert not is_cache_hit()

    (entry_path,) = Path("cache").iterdir()
    entry_path.write_bytes(flip_middle_bit(entry_path.read_bytes()))
    assert not is_cache_hit()


@pytest.mark.slow
def test_edit_in_another_file_invalidates_the_cache(package_copy):
    assert [run_kernel(), run_kernel()] == ["2 compiled", "2 cached"]
    write_helpers(factor=3)
    assert run_kernel() == "3 compiled"
    write_helpers(factor=3, offset=5)
    assert run_kernel() == "8 compiled"


@pytest.mark.slow
def test_code_imported_before_an_edit_is_not_cached_for_the_edited_source(package_copy):
    edited_source = HELPER_SOURCE.format(offset=0, factor=7)
    assert run_kernel(f"open({str(HELPER_PATH)!r}, 'w').write({edited_source!r})") == "2 compiled"
    time.sleep(1.1)
    assert run_kernel() == "7 compiled"


@pytest.mark.slow
def test_corrupt_entry_is_recompiled_once(package_copy):
    run_kernel()
    (path,) = Path("mnarbench").rglob("*.kernel")
    for content in b"", flip_middle_bit(path.read_bytes()):
        path.write_bytes(content)
        assert [run_kernel(), run_kernel()] == ["2 compiled", "2 cached"]


@pytest.mark.slow
def test_unwritable_cache_falls_back_to_the_user_cache_or_compilation(package_copy):
    Path("mnarbench/__pycache__").touch()  # Unlike permissions, a file blocks root too.
    assert [run_kernel(), run_kernel()] == ["2 compiled", "2 cached"]
    assert list(Path("user-cache").rglob("*.kernel"))
    assert run_kernel(numba_cache_directory="mnarbench/__pycache__") == "2 compiled"


@pytest.mark.skipif(sys.platform == "win32", reason="needs the resource module")
@pytest.mark.slow
def test_kernel_runs_when_the_disk_is_full(package_copy):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    assert [run_kernel(setup), run_kernel()] == ["2 compiled", "2 compiled"]
