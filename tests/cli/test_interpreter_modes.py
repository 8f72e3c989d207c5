"""The commands under PYTHON_LAZY_IMPORTS and PYTHONWARNINGS."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import SMALL_OPTIONS, run_process
from tests.support.docs import REPOSITORY_ROOT

LOG_PATH = REPOSITORY_ROOT / "examples" / "log.csv"
PREDICTIONS_PATH = LOG_PATH.with_name("cautious.npy")
ESTIMATE_COMMAND = ("estimate", *SMALL_OPTIONS, "--trials", 20)
TRAINED_OPTIONS = ("--set", "scenarios.MF.kind=trained", "--scenario", "MF")
FITTED_OPTIONS = ("--set", "propensity.kind=logistic", "--set", "imputation.kind=offsets")
COMMAND_SEQUENCES = {
    "list": [("list",)],
    "simulate": [("simulate", *SMALL_OPTIONS, "--set", "observation.kind=popularity")],
    "report": [ESTIMATE_COMMAND, ("report", "--format", "latex", "--figures", "figures")],
    "kinds": [
        (
            *ESTIMATE_COMMAND,
            *TRAINED_OPTIONS,
            *FITTED_OPTIONS,
            "--estimator",
            "Calibrated",
            "--estimator",
            "DR",
        )
    ],
    "sweep": [("sweep", *SMALL_OPTIONS, "--trials", 20, "--vary", "observation.kind=popularity")],
    "evaluate": [
        ("evaluate", LOG_PATH, "--predictions", PREDICTIONS_PATH, "--propensities", "logistic")
    ],
    "train": [
        ("train", LOG_PATH, "--propensities", "popularity", "--model", "MF-IPS", "--no-search")
    ],
}
SLOW_SEQUENCES = [name for name in COMMAND_SEQUENCES if name != "list"]


@pytest.mark.parametrize(
    "name",
    ["list", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_SEQUENCES)],
)
def test_output_is_the_same_when_all_imports_are_lazy(name, tmp_path):
    outputs = {}
    for mode in "all", "normal":
        directory = tmp_path / mode
        directory.mkdir()
        environment = os.environ | {"PYTHON_LAZY_IMPORTS": mode}
        for arguments in COMMAND_SEQUENCES[name]:
            process = run_process(*arguments, env=environment, cwd=directory)
            assert process.returncode == 0, process.stderr
            outputs[mode] = process.stdout
    assert outputs["all"] == outputs["normal"] != ""


def test_deprecation_warning_is_an_error_in_test_subprocesses():
    script = "import warnings; warnings.warn('old', DeprecationWarning)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert process.returncode == 1
