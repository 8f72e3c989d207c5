"""The tables of a run: their captions, layout and notes."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import mnarbench
from mnarbench.benchmark.report.section_names import SECTIONS
from mnarbench.benchmark.report.sections.registry import get_section
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES, index_by_series

MANY_ESTIMATORS = [f"NCIS(cap={cap})" for cap in range(2, 21)]


@pytest.fixture(scope="module")
def many_estimator_results():
    return mnarbench.estimate(overrides=SMALL_OVERRIDES, estimators=MANY_ESTIMATORS, trials=10)


@pytest.mark.parametrize("name", SECTIONS)
def test_each_section_name_resolves_to_its_module(name):
    assert get_section(name).__name__ == f"mnarbench.benchmark.report.sections.{name}"


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "html"])
def test_each_format_has_the_caption_and_the_oracle_note(format):
    results = mnarbench.estimate(overrides=SMALL_OVERRIDES, scenarios="Rot", seed=7, trials=60)
    text = " ".join(results.report(format).split())
    for phrase in "percent of the truth", "MSE", "60 trials", "seed 7", "An oracle", "Bernstein":
        assert phrase in text
    assert "published DR column corresponds to DR-oracle" in text
    assert re.search(r"DR-oracle(†|\$\^\\dagger)", text)


def test_json_has_the_documented_keys(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--trials", 60)
    report = json.loads(run_cli("report", "--format", "json", "--eta", 0.1))
    keys = "scenario loss estimator trials truth mean bias bias_mcse std rmse expected oracle"
    assert set(keys.split()) <= set(report["estimates"][0])
    keys = "scenario loss estimator kind eta bound quantile violations trials holds"
    assert set(keys.split()) <= set(report["bounds"][0])
    assert {bound["eta"] for bound in report["bounds"]} == {0.1}
    oracles = {record["estimator"] for record in report["estimates"] if record["oracle"]}
    assert oracles == {"DR-oracle"}
    assert report["run"]["format"] == 2
    assert "numpy" in report["run"]["versions"]


def test_bias_is_shown_signed_unsigned_and_beside_the_published_value(run_cli):
    run_cli("estimate", "--scenario", "Rot")
    assert "-18.5 ± 0.3" in run_cli("report")
    unsigned_text = run_cli("report", "--unsigned")
    assert " 18.5 ± 0.3" in unsigned_text
    assert "|Bias|" in unsigned_text
    assert re.search(
        r"DR-oracle† +10.4 ± 0.2 +10.3 ± 0.2 +\+0.0\d", run_cli("report", "--published")
    )


def test_selected_estimators_are_compared_with_a_baseline_by_relative_error(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--scenario", "Skew", "--trials", 30)
    options = "--estimator", "dr", "--estimator", "Naive", "--measure", "relative-error"
    text = run_cli("report", *options, "--baseline", "IPS")
    assert re.search(r"Truth +DR +Naive +IPS\n", text)

    results = mnarbench.load()
    truth = results.estimates()[0].truth
    dr_errors = abs(results.trials("Skew", "DR") / truth - 1)
    ips_errors = abs(results.trials("Skew", "IPS") / truth - 1)
    assert f"{dr_errors.mean():.4f} ± {dr_errors.std(ddof=1):.4f}" in text
    assert re.search(rf"DR +\{(dr_errors - ips_errors).mean():+.4f} +\[", text)


def test_many_estimators_become_the_rows_of_one_table(many_estimator_results):
    source = many_estimator_results.report("latex", sections=["estimates"])
    assert source.count(r"\begin{table*}") == source.count(r"\begin{tabular}") == 1
    assert "Estimator & One & Four" in source
    assert source.count("\nNCIS") == 19
    assert "Scenario & Truth" in many_estimator_results.report("latex", transpose=False)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_tables_stay_legible_in_a_two_column_paper(many_estimator_results):
    render_report = many_estimator_results.report
    names = MANY_ESTIMATORS
    sources = [
        render_report("latex", sections=["estimates", "summary"]),
        render_report("latex", estimators=names[:7], measure="rmse"),
        render_report("latex", estimators=names[:2], measure="relative-error", baseline=names[0]),
        render_report("latex", sections="points", transpose=False),
    ]
    floats = re.findall(r"\\begin\{table.*?\\end\{table\*?\}", "".join(sources), re.DOTALL)
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage[margin=2cm]{geometry}"
        r"\usepackage[T1]{fontenc}\usepackage{booktabs,graphicx}"
        # Instead of scaling a table, this logs its natural width and the available width.
        r"\renewcommand\resizebox[3]{\sbox0{#3}\typeout{WIDTH \the\wd0 \space\the\linewidth}}"
        rf"\begin{{document}}Text.{''.join(floats)}\end{{document}}",
        encoding="utf-8",
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "paper.tex"], input=b"").decode()
    assert "too large" not in log
    widths = re.findall(r"WIDTH ([\d.]+)pt ?([\d.]+)pt", log)
    assert len(widths) == len(floats) == 6
    # The font size is 9 points, and a paper requires at least 7.
    for natural_width, available_width in widths:
        assert float(natural_width) < 9 / 7 * float(available_width)


def test_undefined_estimates_are_counted_and_noted():
    overrides = {"users": 10, "items": 10, "observation.density": 0.01}
    results = mnarbench.estimate(overrides=overrides, trials=200)
    world = mnarbench.simulate(overrides=overrides)
    records = index_by_series(results.estimates())
    for scenario in "One", "Skew":
        empty_mask_count = sum(not world.mask(scenario, trial).any() for trial in range(200))
        assert records[scenario, "SNIPS"].undefined == empty_mask_count > 0
        assert records[scenario, "IPS"].undefined == 0
    assert "Trials left out" in results.report()


def test_zero_truth_and_a_single_trial_give_notes_and_no_nan():
    perfect_predictions = {"scenarios.Rot.to": [1, 2, 3, 4, 5]}
    results = mnarbench.estimate(overrides=SMALL_OVERRIDES | perfect_predictions, trials=1)
    text = results.report()
    assert "the truth is 0 in 1 scenario (Rot)" in text
    assert "a single trial" in text
    assert "too few trials" in text
    assert all(record.std is None for record in results.estimates())
    for format in "table", "markdown", "latex", "csv", "json":
        assert "nan" not in results.report(format).lower()
    assert results.figures("figures")


@pytest.mark.parametrize("command", [["estimate"], ["sweep", "--vary", "propensity.beta=0,1"]])
def test_note_on_an_unfinished_run_says_to_resume(run_cli, command):
    arguments = [*command, *SMALL_OPTIONS, "--scenario", "Rot"]
    run_cli(*arguments, "--trials", 5)
    first_files = set(Path("results").glob("*/_trials/*"))
    run_cli(*arguments, "--trials", 10)
    for path in set(Path("results").glob("*/_trials/*")) - first_files:
        path.unlink()

    text = " ".join(run_cli("report").split())
    assert "Unfinished" in text
    assert "(50%) are stored. To continue, repeat the command with --resume." in text
    run_cli(*arguments, "--trials", 10, "--resume")
    assert "Unfinished" not in run_cli("report")
