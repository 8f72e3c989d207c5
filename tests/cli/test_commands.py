"""Help texts, the output of `list` and `simulate`, and the selection of a run."""

import os
from pathlib import Path

import pytest

from mnarbench.cli import cli
from mnarbench.study.loading import list_shipped_studies
from tests.support.commands import SMALL_OPTIONS


@pytest.mark.parametrize("command", cli.commands)
def test_help_has_an_example(run_cli, command):
    _, _, examples = run_cli(command, "--help").partition("Example")
    assert f"  mnarbench {command}" in examples


def test_list_shows_studies_scenarios_and_estimators(run_cli):
    first_words = {line.split()[0] for line in run_cli("list").splitlines() if line}
    assert {*list_shipped_studies(), "Skew", "MRDR", "DR-oracle†"} <= first_words


def test_simulate_prints_the_distribution_and_writes_under_150_mb(run_cli):
    rows = [line.split() for line in run_cli("simulate").splitlines()]
    assert ["5", "137,800", "0.223317", "2.6", "23.8"] in rows
    assert sum(path.stat().st_size for path in Path("results").rglob("*")) < 150e6


def test_runs_are_separate_and_the_latest_is_the_default(run_cli, caplog):
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 5, "--scenario", "one")
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 5, "--scenario", "one", "--seed", 4)
    run_cli("estimate", "--trials", 5, "--scenario", "rot", "--loss", "mae")
    assert "Continuing the run results/wang2019-seed4" in caplog.text.replace(os.sep, "/")

    latest_report = run_cli("report")
    for expected_text in "seed 4", "MAE", "MSE":
        assert expected_text in latest_report
    assert "MAE" not in run_cli("report", *SMALL_OPTIONS)
    assert not list(Path("results").rglob("*.npy"))
    assert "no trials of Skew" in run_cli("report", "--scenario", "skew", code=2)
    assert "eta must be" in run_cli("report", "--eta", "nan", code=2)
