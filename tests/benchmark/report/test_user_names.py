"""Names with characters that are special in LaTeX, Markdown, HTML, CSV or paths stay text."""

import csv
import html
import io
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import mnarbench
from mnarbench._utils.files import escape_file_name
from tests.support.commands import SMALL_OVERRIDES

NAMES = ["my_model 5%", "[v2]", "a|b", "<b>", "=1+1", "1.10", "../../up", "$x^{$", "*é--β&#\\~"]


@pytest.fixture(scope="module")
def overrides():
    """The settings of a study whose scenarios and estimators have `NAMES`."""
    scenarios = {
        name: {"kind": "map", "to": [2, 2, 3, 4, 1 + index]} for index, name in enumerate(NAMES)
    }
    estimators = {
        name: {"kind": "NCIS", "cap": 5 + 5 * index} for index, name in enumerate(NAMES[:6])
    }
    estimators["DR-oracle"] = {}
    return SMALL_OVERRIDES | {"name": "../5% <i>", "scenarios": scenarios, "estimators": estimators}


@pytest.fixture(scope="module")
def results(overrides):
    return mnarbench.estimate(overrides=overrides, trials=60)


def compile_latex_to_text(source):
    """Compile `source`, assert that everything fits on its page, and return the PDF's text."""
    Path("tables.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "tables.tex"]
    process = subprocess.run(command, capture_output=True, input=b"")
    log = process.stdout.decode(errors="replace")
    assert process.returncode == 0, log[-1500:]
    assert "too large" not in log
    assert "Overfull" not in log
    return subprocess.check_output(["pdftotext", "-layout", "tables.pdf", "-"]).decode()


def unescape_markdown(text):
    return html.unescape(re.sub(r"\\(.)", r"\1", text))


requires_pdf_tools = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and pdftotext",
)


@requires_pdf_tools
def test_latex_compiles_and_shows_the_names(results):
    text = compile_latex_to_text(results.report("latex"))
    for name in NAMES[:7]:
        assert name in text


@requires_pdf_tools
def test_latex_compiles_long_tables_of_a_study_with_a_chinese_name():
    vary = {"propensity.beta": [step / 10 for step in range(11)]}
    results = mnarbench.sweep(vary=vary, overrides=SMALL_OVERRIDES | {"name": "模型"}, trials=20)
    text = compile_latex_to_text(results.report("latex", sections=["estimates", "bounds"]))
    assert text.count("CRS") == 11 * 4


def test_markdown_keeps_its_columns(results):
    lines = results.report("markdown", sections=["estimates"]).splitlines()
    table_lines = [line for line in lines if line.startswith("|")]
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in table_lines]
    assert {len(row) for row in rows} == {9}
    assert [unescape_markdown(row[0].strip()) for row in rows[2:]] == NAMES
    assert "<b>" not in "".join(table_lines)


def test_html_is_self_contained_and_escapes_the_names(results):
    page = results.report("html")
    assert "<b>" not in page
    assert "<i>" not in page
    assert "<td>&lt;b&gt;</td>" in page
    assert page.count('src="data:image/png') == page.count("src=") == 2
    assert "propensity.beta = 0.5" in page


def test_csv_quotes_the_names_that_a_spreadsheet_would_convert(results):
    rows = list(csv.DictReader(io.StringIO(results.report("csv"))))
    scenarios = list(dict.fromkeys(row["scenario"] for row in rows))
    assert scenarios == [f"'{name}" if name in ("=1+1", "1.10") else name for name in NAMES]
    assert float(rows[0]["bias"]) == results.estimates()[0].bias


@pytest.mark.slow
def test_no_name_escapes_the_run_directory(overrides, tmp_path):
    results_directory = tmp_path / "a" / "b" / "results"
    mnarbench.simulate(overrides=overrides, results=results_directory)
    (run_directory,) = results_directory.glob("[!.]*")
    vary = {"propensity.beta": [0, 1]}
    results = mnarbench.sweep(vary=vary, scenarios=NAMES[6:8], trials=2, results=results_directory)
    results.figures(run_directory / "figures", estimators=NAMES[:2])

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    external_files = [path for path in files if run_directory not in path.parents]
    assert external_files == [results_directory / ".latest"]
    assert len(list(run_directory.glob("*/predictions.npy"))) == len(NAMES)


def test_escaped_file_names_are_distinct_and_not_reserved():
    reserved_names = {"run.json", "_trials", ".."}
    escaped_names = {escape_file_name(name) for name in ["a/b", "a%2Fb", *reserved_names]}
    assert len(escaped_names - reserved_names) == 5
