"""Fixtures for all tests."""

import logging
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from mnarbench.cli import cli

# pytest's `filterwarnings` does not apply to subprocesses and workers.
os.environ["PYTHONWARNINGS"] = "error::DeprecationWarning"


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_cli(caplog):
    """A function that runs the command line in this process, with its log messages in `caplog`.

    It asserts that the exit code is `code`. It returns stdout if that is 0, and otherwise stderr.
    """
    caplog.set_level(logging.INFO, "mnarbench")

    def run_command(*arguments, code=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    return run_command


@pytest.fixture(scope="session")
def coat_directory():
    """The directory of the Coat data set, which belongs to its authors and is not distributed."""
    default_directory = Path(__file__).parents[2] / "shared" / "data" / "coat"
    directory = Path(os.environ.get("MNARBENCH_COAT", default_directory)).absolute()
    if not (directory / "train.ascii").exists():
        pytest.skip("needs the Coat data: set MNARBENCH_COAT to its directory")
    return directory
