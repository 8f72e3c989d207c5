"""Interruptions, damaged files, concurrent commands and restricted environments."""

import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mnarbench
from mnarbench.study.loading import list_shipped_studies
from tests.support.commands import COMMAND, SMALL_OPTIONS, SMALL_OVERRIDES, run_process, wait_until

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and fork")
# Slow in a command of its own, and quick when the tests call it.
SLOW_ESTIMATOR = f"""import os, time
def slow(sample):
    time.sleep(0.2 * (os.getppid() != {os.getpid()}))
    return sample.error.sum()
"""


def start_command(arguments):
    return subprocess.Popen(
        [*COMMAND, *arguments],
        stderr=subprocess.PIPE,
        # A job in the background inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def list_shards(results="results"):
    return sorted(Path(results).glob("*/_trials/*.npz"))


@posix
@pytest.mark.parametrize(("signal_name", "jobs"), [("SIGINT", 1), ("SIGKILL", 2)])
@pytest.mark.parametrize("command", [["estimate"], ["sweep", "--vary", "propensity.beta=0,1"]])
@pytest.mark.slow
def test_an_interrupted_run_ends_with_the_numbers_of_an_uninterrupted_one(
    run_cli, command, signal_name, jobs
):
    Path("e.py").write_text(SLOW_ESTIMATOR)
    arguments = [
        *command,
        *SMALL_OPTIONS,
        "--scenario",
        "Skew",
        "--trials",
        "400",
        "--jobs",
        str(jobs),
    ]
    arguments += ["--estimator", "DR", "--estimator", "e.py:slow"]
    with start_command(arguments) as process:
        wait_until(lambda: len(list_shards()) > 2)
        process.send_signal(getattr(signal, signal_name))
        # This returns only when every process that holds the pipe has gone, the workers too.
        _, stderr = process.communicate(timeout=15)
    assert b"Traceback" not in stderr and (b"--resume" in stderr) == (signal_name == "SIGINT")
    assert process.returncode == {"SIGINT": 130, "SIGKILL": -9}[signal_name]
    assert "Unfinished" in run_cli("report")
    saved_shards = set(list_shards())
    run_cli(*arguments, "--resume")
    run_cli(*arguments, "--results", "uninterrupted")
    per_trial = "report", "--per-trial", "--format", "csv"
    assert run_cli(*per_trial) == run_cli(*per_trial, "--results", "uninterrupted")
    assert saved_shards < set(list_shards()) and "Unfinished" not in run_cli("report")


@posix
@pytest.mark.slow
def test_an_interrupted_training_continues(run_cli):
    arguments = ["train", *SMALL_OPTIONS, "--model", "MF", "--seeds", "12", "--format", "json"]
    with start_command(arguments) as process:
        wait_until(lambda: list(Path("results/_fits").glob("*.json")))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=15)
    assert process.returncode == 130 and "finished fit" in run_cli("report", code=2)
    assert run_cli(*arguments) == run_cli(*arguments, "--results", "uninterrupted")


@pytest.mark.parametrize("writes", range(7))
def test_a_full_disk_loses_nothing(run_cli, monkeypatch, writes):
    remaining_writes = iter(range(writes))
    fsync = os.fsync

    def fsync_until_full(file):
        if next(remaining_writes, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(file)

    arguments = "estimate", *SMALL_OPTIONS, "--trials", 20
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync_until_full)
        assert "No space left" in run_cli(*arguments, code=2)
    assert not list(Path().rglob("*.part"))
    assert run_cli(*arguments) == run_cli(*arguments, "--results", "uninterrupted")


@pytest.mark.slow
def test_an_estimator_that_kills_its_process_gets_a_message():
    Path("e.py").write_text("import os\ndef f(sample):\n    os._exit(1)\n")
    process = run_process("estimate", *SMALL_OPTIONS, "--estimator", "e.py:f", "--jobs", 2)
    assert process.returncode == 2 and "worker process died" in process.stderr


@pytest.mark.slow
def test_two_processes_share_a_run(run_cli):
    arguments = ["estimate", *SMALL_OPTIONS, "--trials", "3000"]
    scenario_options = [
        ["--scenario", "Skew"],
        ["--scenario", "One", "--scenario", "Skew"],
        ["--scenario", "Rot"],
    ]
    processes = [
        subprocess.Popen([*COMMAND, *arguments, *scenario_option], stdout=subprocess.DEVNULL)
        for scenario_option in scenario_options
    ]
    assert [process.wait(120) for process in processes] == [0, 0, 0]
    run_cli(*arguments, *scenario_options[1], *scenario_options[2], "--results", "alone")
    assert run_cli("report", "--format", "csv") == run_cli(
        "report", "--format", "csv", "--results", "alone"
    )


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)


def copy_from_another_run(path):
    mnarbench.estimate(overrides=SMALL_OVERRIDES, seed=9, trials=50, results="other")
    shutil.copy(list_shards("other")[0], path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_text("notes"),
        lambda path: np.savez(path, estimate=np.ones((7, 50))),
        lambda path: (np.save("a.npy", np.ones(3)), Path("a.npy").replace(path)),
        flip_a_byte,
        copy_from_another_run,
    ],
)
def test_a_damaged_file_is_named_and_its_trials_are_redone(run_cli, caplog, damage):
    expected = run_cli("estimate", *SMALL_OPTIONS, "--trials", 50)
    damage(path := list_shards()[0])
    assert "(80%) are stored" in run_cli("report") and path.name in caplog.text
    assert run_cli("estimate", "--trials", 50) == expected


@pytest.mark.parametrize("pattern", ["run.json", "_requests/*"])
def test_damaged_settings_are_named_and_written_anew(run_cli, caplog, pattern):
    arguments = "estimate", *SMALL_OPTIONS, "--trials", 50
    expected = run_cli(*arguments)
    (path,) = Path("results").glob(f"*/{pattern}")
    path.write_text("{")
    assert path.name in run_cli("report", code=2) + caplog.text
    before = list_shards()
    assert run_cli(*arguments) == expected and list_shards() == before


def test_a_world_that_has_changed_takes_no_more_trials(run_cli, monkeypatch):
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 5)
    monkeypatch.setattr(
        "mnarbench.simulation.cache.create_rng", lambda *_: np.random.default_rng(5)
    )
    assert "no longer the world" in run_cli("estimate", "--trials", 9, "--scenario", "Skew", code=2)


def estimate_skew_mean(kind):
    overrides = SMALL_OVERRIDES | {"observation.kind": kind}
    return mnarbench.estimate(overrides=overrides, trials=60).trials("Skew", "DR").mean()


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.slow
def test_it_works_in_a_forked_pool():
    kinds = ["rating", "popularity"]
    expected = list(map(estimate_skew_mean, kinds))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(estimate_skew_mean, kinds).get(120) == expected


@posix
@pytest.mark.slow
def test_it_works_where_nothing_but_the_results_can_be_written(tmp_path):
    # Permissions do not bind root. A file where a directory is needed binds everyone.
    package = Path(mnarbench.__file__).parent
    shutil.copytree(package, "site/mnarbench", ignore=shutil.ignore_patterns("__pycache__"))
    for init_file in Path("site").rglob("__init__.py"):
        init_file.with_name("__pycache__").touch()
    Path("home").touch()
    environment = {
        k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "NUMBA_", "MPL"))
    }
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path / "site")}
    shutil.copytree(
        list_shipped_studies()["wang2019"].parent, "site/mnarbench/scenarios", dirs_exist_ok=True
    )
    process = run_process("estimate", *SMALL_OPTIONS, "--trials", 5, env=environment)
    assert process.returncode == 0 and "Compiling" in process.stderr and "Skew" in process.stdout
    assert run_process("report", "--figures", "f", env=environment).returncode == 0
    assert not list(tmp_path.rglob("*.kernel"))
