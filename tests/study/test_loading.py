"""Reading study files: invalid content, encodings, defaults and edits."""

from pathlib import Path

import pytest

from mnarbench.study.loading import list_shipped_studies
from tests.support.commands import SMALL_OPTIONS

STUDY_TEXT = list_shipped_studies()["wang2019"].read_text()


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (STUDY_TEXT.replace("alpha = 0.5", "alpha = 0,5").encode(), "line 18"),
        (
            STUDY_TEXT.replace("alpha = 0.5", "alfa = 0.5").encode(),
            "Did you mean 'observation.alpha'",
        ),
        (STUDY_TEXT.replace("alpha = 0.5", "").encode(), "needs the key alpha"),
        (STUDY_TEXT.replace('kind = "normal"', "").encode(), "scenarios.Skew needs a kind"),
        (STUDY_TEXT.replace("scenarios.Four", "scenarios.one").encode(), "differ only in case"),
        (STUDY_TEXT.encode("utf-16"), "not UTF-8"),
        (b"", "needs a [ratings] table"),
        (b"ratings = 1\nobservation = 2\nscenarios = 3", "must be a table"),
    ],
    ids=range(8),
)
def test_error_in_a_study_file_names_the_file(run_cli, content, expected_message):
    Path("mine.toml").write_bytes(content)
    stderr = run_cli("estimate", "--study", "mine.toml", code=2)
    assert "mine.toml" in stderr
    assert expected_message in stderr


def test_crlf_and_byte_order_mark_do_not_change_the_results(run_cli):
    Path("wang2019.toml").write_bytes(STUDY_TEXT.replace("\n", "\r\n").encode("utf-8-sig"))
    options = (*SMALL_OPTIONS, "--trials", 5)
    expected = run_cli("estimate", *options, "--results", "shipped")
    assert run_cli("estimate", "--study", "wang2019.toml", *options) == expected


def test_run_of_a_study_with_defaults_is_continued_and_an_edit_is_reported(run_cli, caplog):
    study_text = STUDY_TEXT.replace("values = [1, 2, 3, 4, 5]", "")
    Path("mine.toml").write_text(study_text)
    run_cli("estimate", "--study", "mine.toml", *SMALL_OPTIONS, "--trials", 2, "--estimator", "IPS")
    table = run_cli("estimate", "--trials", 3, "--estimator", "Naive")
    assert "Fewer than 3 trials: IPS 2." in table
    assert "published" not in table
    assert len(list(Path("results").glob("mine*"))) == 1
    assert "has changed" not in caplog.text

    Path("mine.toml").write_text(study_text.replace("beta = 0.5", "beta = 0"))
    run_cli("report")
    assert "mine.toml has changed" in caplog.text
