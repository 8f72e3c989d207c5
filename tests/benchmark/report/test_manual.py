"""The commands in docs/reports.md print the tables that the page shows."""

import re

import pytest

from tests.support.docs import REPOSITORY_ROOT


@pytest.fixture(scope="module")
def examples():
    """The arguments and the expected table of each command whose output the page shows."""
    page = (REPOSITORY_ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    matches = re.findall(r"```sh\nmnarbench ([^`]*)```\n\n```text\n([^`]*)```", page)
    assert len(matches) == 3
    return [(command.replace("\\", "").split(), table) for command, table in matches]


def test_run_examples_print_their_tables(run_cli, examples):
    for arguments, table in examples[:2]:
        assert table in run_cli(*arguments)


@pytest.mark.slow
def test_sweep_example_prints_its_table(run_cli, examples):
    arguments, table = examples[2]
    assert table in run_cli(*arguments)
