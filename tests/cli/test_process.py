"""The command line as a process: imports at start-up, compilation, pipes and terminals."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import COMMAND, SMALL_OPTIONS, run_process


@pytest.mark.parametrize("arguments", [["--help"], ["report"], ["report", "--format", "latex"]])
def test_text_output_does_not_import_heavy_libraries(run_cli, arguments):
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 5)
    process = run_process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "click" in imported_modules
    assert not imported_modules & {"numba", "matplotlib", "pandas"}


@pytest.mark.slow
def test_only_the_first_process_compiles_kernels(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first_process = run_process("estimate", *SMALL_OPTIONS, "--seed", 1, env=environment)
    second_process = run_process("estimate", *SMALL_OPTIONS, "--seed", 2, env=environment)
    assert "Compiling" in first_process.stderr
    assert "Compiling" not in second_process.stderr


def test_closed_pipe_prints_no_error(run_cli):
    run_cli("estimate", "--scenario", "One", "--trials", 20_000)
    command = [*COMMAND, "report", "--per-trial", "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"scenario")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_bar_is_shown_only_on_a_terminal():
    controller_fd, terminal_fd = os.openpty()
    command = [*COMMAND, "estimate", "--scenario", "One"]
    subprocess.run(command, stderr=terminal_fd, stdout=subprocess.PIPE)
    assert b"100%" in os.read(controller_fd, 10_000)
    assert "%" not in run_process("estimate", "--scenario", "Rot").stderr
