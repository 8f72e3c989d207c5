"""Worker processes, and NumPy scalars as arguments."""

import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import mnarbench
from tests.support.commands import COMMAND, SMALL_OPTIONS, SMALL_OVERRIDES, run_process, wait_until

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals")
FEW = *SMALL_OPTIONS, "--scenario", "Skew", "--trials", 40, "--jobs", 2
THREADED_LIBRARIES = {
    "polars": "import polars as pl\n"
    "def total(x): return pl.DataFrame({'x': x}).sort('x').group_by('x').sum().height and x.sum()",
    "numba": "import numba\n@numba.njit(parallel=True)\ndef total(x): return x.sum()",
}


@pytest.mark.parametrize("library", THREADED_LIBRARIES)
@pytest.mark.slow
def test_an_estimator_may_use_a_threaded_library_as_it_is_imported(library):
    pytest.importorskip(library)
    source = "\nimport numpy\ntotal(numpy.arange(1e5))\nf = lambda s: total(s.error) / len(s.error)"
    Path("e.py").write_text(THREADED_LIBRARIES[library] + source)
    process = run_process("estimate", *FEW, "--estimator", "e.py:f", "--estimator", "Naive")
    assert process.returncode == 0, process.stderr
    results = mnarbench.load()
    assert results.trials("Skew", "f") == pytest.approx(results.trials("Skew", "Naive"))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@linux
@pytest.mark.parametrize("interruption", ["Ctrl-C", "Ctrl-C as they start", "kill -9"])
@pytest.mark.slow
def test_no_worker_outlives_the_command_though_it_holds_the_gil(interruption):
    Path("e.py").write_text("def f(sample):\n    open('busy', 'w').close()\n    sum(range(10**12))")
    with subprocess.Popen(
        [*COMMAND, "estimate", *map(str, FEW), "--estimator", "e.py:f"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            children = psutil.Process(command.pid).children
            # Two of the children are the pool's own, and clean up after it.
            wait_until(
                lambda: len(children()) == 4 and ("start" in interruption or Path("busy").exists())
            )
            started = children()
            command.kill() if interruption == "kill -9" else os.killpg(command.pid, signal.SIGINT)
            _, stderr = command.communicate(timeout=20)
            wait_until(lambda: not any(map(is_alive, started)), 20)
        except BaseException:
            os.killpg(command.pid, signal.SIGKILL)
            raise
    if interruption != "kill -9":
        assert command.returncode == 130
        assert "Stopped" in stderr and "Traceback" not in stderr and "Warning" not in stderr


def test_numpy_scalars_are_accepted_and_the_results_can_be_pickled():
    def report_estimates(number, results):
        options = {
            "overrides": {k: number(v) for k, v in SMALL_OVERRIDES.items()},
            "seed": number(3),
        }
        vary = {"propensity.beta": [number(0), number(1)]}
        mnarbench.simulate(masks=number(1), results=results, **options)
        mnarbench.sweep(vary=vary, trials=number(4), jobs=number(2), results=results, **options)
        loaded = mnarbench.load(results, scenarios=np.array(["One", "Skew"]), **options)
        return pickle.loads(pickle.dumps(loaded)).report("json")

    assert report_estimates(np.int32, "a") == report_estimates(int, "b")
    with pytest.raises(mnarbench.InputError, match="`trials` must be a whole number"):
        mnarbench.estimate(trials=2.5)
