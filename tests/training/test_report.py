"""The tables of `train` in each format."""

import shutil

import pytest

from tests.support.docs import REPOSITORY_ROOT, read_code_blocks
from tests.support.training import TRAIN_WITH_TEST


@pytest.mark.parametrize(
    "format",
    ["table", "markdown", "latex", pytest.param("html", marks=pytest.mark.slow), "csv", "json"],
)
def test_every_format_lists_the_default_models(dataset, run_cli, format):
    options = ("--no-search", "--seeds", 2, "--baseline", "MF", "--format", format)
    assert "MF-DR-JL" in run_cli(*TRAIN_WITH_TEST, *options)


def test_section_selects_a_table(dataset, run_cli):
    command = (*TRAIN_WITH_TEST, "--model", "MF-DR-JL", "--no-search", "--format", "latex")
    all_tables = run_cli(*command)
    assert "Unshared" in all_tables
    assert r"\parbox" in all_tables

    metrics_table = run_cli(*command, "--section", "metrics")
    assert metrics_table.count(r"\caption") == 1
    assert "unshared" not in metrics_table.lower()
    assert run_cli("report", "--format", "latex", "--section", "metrics") == metrics_table


def test_first_example_of_the_manual_shows_its_output(run_cli):
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
    program, *arguments = read_code_blocks("docs/train.md", "sh")[0].split()
    assert program == "mnarbench"
    assert read_code_blocks("docs/train.md", "text")[0] in run_cli(*arguments)
