"""A real scheduler and workers on this machine, which share no directory with the run."""

import importlib
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES, wait_until

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow
LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def start_dask(tmp_path_factory):
    """Starts a scheduler or a worker in `start_dask.directory`, with or without this package."""
    directory = tmp_path_factory.mktemp("cluster")
    stub_directory = tmp_path_factory.mktemp("stub")
    (stub_directory / "mnarbench.py").write_text(
        "raise ModuleNotFoundError('No module named mnarbench')"
    )
    with ExitStack() as stack:

        def start_dask(*arguments, installed=True):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOCAL],
                cwd=directory,
                env=os.environ | ({} if installed else {"PYTHONPATH": str(stub_directory)}),
                stderr=subprocess.DEVNULL,
            )
            stack.callback(stack.enter_context(process).kill)
            return process

        start_dask.directory = directory
        yield start_dask


def start_scheduler(start_dask, **options):
    scheduler_file = start_dask.directory / "scheduler.json"
    scheduler = start_dask(
        "scheduler", "--port", "0", "--scheduler-file", scheduler_file, **options
    )
    wait_until(
        lambda: scheduler_file.exists() and scheduler_file.read_text().rstrip().endswith("}")
    )
    return json.loads(scheduler_file.read_text())["address"], scheduler


def start_worker(start_dask, address, **options):
    return start_dask("worker", address, "--nthreads", "1", "--no-nanny", **options)


def test_a_cluster_gives_the_local_numbers_though_a_worker_dies(start_dask):
    address, _ = start_scheduler(start_dask)
    workers = [start_worker(start_dask, address) for _ in range(2)]
    directory = start_dask.directory
    np.save("f.npy", np.random.default_rng(0).uniform(1, 5, (120, 80)))
    Path("helper.py").write_text("PAUSE = 0.01\n")
    Path("e.py").write_text(
        "import os, pathlib, time\nfrom helper import PAUSE\n"
        "def mine(sample):\n"
        "    pathlib.Path(f'{os.getpid()}.pid').touch()\n"
        f"    time.sleep(PAUSE * (os.getpid() != {os.getpid()}))\n"
        "    return sample.error.sum()\n"
        "def halve(sample):\n"
        "    return sample.propensity / 2\n"
    )
    options = {
        "overrides": SMALL_OVERRIDES | {"scenarios.Mine": {"kind": "matrix", "file": "f.npy"}},
        "vary": {"propensity.beta": [0, 0.5], "observation.alpha": [0.5, 0.8]},
        "scenarios": ["Rot", "Mine"],
        "estimators": [
            "IPS",
            "DR",
            "e.py:mine",
            lambda sample: sample.rating.sum(),
            "DR(propensity=exact, imputation=bins)",
            "IPS(propensity=e.py:halve)",
        ],
        "trials": 120,
    }
    local = mnarbench.sweep(**options)

    def kill_worker_midway(done):
        for name in "f.npy", "e.py", "helper.py":
            Path(name).unlink(missing_ok=True)
        if len(list(directory.glob("*.pid"))) == 2 and done < 1:
            workers[0].kill()

    remote = mnarbench.sweep(
        scheduler=address, progress=kill_worker_midway, results="out", **options
    )
    assert workers[0].wait(5) != 0 and not remote.failures
    assert remote.estimates() == local.estimates() and remote.bounds() == local.bounds()


def test_a_long_lived_worker_runs_the_helper_as_it_now_is(start_dask):
    address, _ = start_scheduler(start_dask)
    start_worker(start_dask, address)
    Path("e.py").write_text("def f(sample):\n    import helper\n    return helper.X\n")
    options = {
        "overrides": SMALL_OVERRIDES,
        "scenarios": "Rot",
        "estimators": "e.py:f",
        "trials": 2,
    }
    for value in 1, 2:
        Path("helper.py").write_text(f"X = {value}")
        results = mnarbench.estimate(scheduler=address, results="out", **options)
        assert results.trials("Rot", "f").tolist() == [value] * 2


def test_resume_replays_in_the_environment_of_the_workers(start_dask, monkeypatch, caplog):
    address, _ = start_scheduler(start_dask)
    Path("e.py").write_text("import os\ndef f(sample):\n    return int(os.environ['LEVEL'])\n")
    options = {
        "overrides": SMALL_OVERRIDES,
        "scenarios": "Rot",
        "estimators": "e.py:f",
        "trials": 9,
    }
    monkeypatch.setenv("LEVEL", "2")
    start_worker(start_dask, address)
    monkeypatch.setenv("LEVEL", "1")
    mnarbench.estimate(results="out", **options)
    results = mnarbench.estimate(scheduler=address, results="out", resume=True, **options)
    assert results.trials("Rot", "f").tolist() == [2] * 9 and "a replay gives 2" in caplog.text


def test_a_long_lived_worker_imports_the_helper_of_a_passed_function_anew(start_dask, monkeypatch):
    address, _ = start_scheduler(start_dask)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    start_worker(start_dask, address)
    monkeypatch.syspath_prepend(start_dask.directory)
    source = "def f(sample):\n    import shared_helper\n    return shared_helper.X\n"
    (start_dask.directory / "shared_script.py").write_text(source)
    function = importlib.import_module("shared_script").f
    options = {
        "overrides": SMALL_OVERRIDES,
        "scenarios": "Rot",
        "estimators": function,
        "trials": 2,
    }
    for value in 1, 2:
        (start_dask.directory / "shared_helper.py").write_text(f"X = {value}")
        results = mnarbench.estimate(scheduler=address, **options)
        assert results.trials("Rot", "f").tolist() == [value] * 2


@pytest.mark.parametrize("host", ["scheduler", "worker"])
def test_a_part_of_the_cluster_that_lacks_the_package_is_named(start_dask, run_cli, host):
    address, _ = start_scheduler(start_dask, installed=host != "scheduler")
    if host == "worker":
        start_worker(start_dask, address, installed=False)
    stderr = run_cli("estimate", *SMALL_OPTIONS, "--scheduler", address, code=2)
    assert f"Dask {host}" in stderr and "cannot import mnarbench" in stderr


def test_a_lost_scheduler_is_an_error_that_keeps_the_trials(start_dask):
    address, scheduler = start_scheduler(start_dask)
    start_worker(start_dask, address)
    options = {"overrides": SMALL_OVERRIDES, "trials": 20, "results": "out"}
    with pytest.raises(mnarbench.InputError, match="lost the Dask scheduler"):
        mnarbench.estimate(scheduler=address, progress=lambda _: scheduler.kill(), **options)
    assert "Unfinished" in mnarbench.load("out").report()


def test_an_unreachable_scheduler_is_an_error(run_cli, monkeypatch):
    monkeypatch.setattr("mnarbench.benchmark.execution.cluster.CONNECT_TIMEOUT", 1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in run_cli(
            "estimate", "--scheduler", address, code=2
        )
    assert not Path("results").exists()
