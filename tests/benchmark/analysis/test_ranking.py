"""The ranking of estimators over a sweep, and the analysis of series with known errors."""

import csv
import io
import json
import pickle
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench.benchmark.report.section_names import SECTIONS
from mnarbench.estimation.theory import Theory
from mnarbench.reporting.document import FORMATS
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES
from tests.support.synthetic_series import SIGNS, build_results, build_series


def test_summary_matches_manually_computed_ratios():
    rmse_by_world = [
        {"A": 1, "B": 4, "C": 1, "Oracle": 0.5},
        {"A": 9, "B": 1, "Oracle": 0.5},
        {"A": 0, "B": 0.02, "C": 1e-15, "Oracle": 0},  # An RMSE counts as at least 0.01.
    ]
    series = [
        build_series(estimator, rmse * SIGNS, seed=seed)
        for seed, rmse_by_estimator in enumerate(rmse_by_world)
        for estimator, rmse in rmse_by_estimator.items()
    ]
    results = build_results([*series, build_series("A", 0 * SIGNS, seed=3, truth=0.0)])
    rows = results.summary()
    assert [row.estimator for row in rows] == ["Oracle", "C", "B", "A"]
    assert [row.mean_ratio for row in rows] == approx([0.25 ** (1 / 3), 1, 2, 9 ** (1 / 3)])
    assert [row.worst_ratio for row in rows] == approx([1, 1, 4, 9])
    assert [(row.wins, row.worlds) for row in rows] == [(None, 3), (2, 2), (1, 3), (2, 3)]
    assert [row.worst_settings["seed"] for row in rows[2:]] == [0, 1]
    assert [row.coverage for row in rows] == approx([1, 1, 2 / 3, 2 / 3])
    report = results.report()
    for expected in "1.00*", "2.00^", "Worlds", "Left out: 1 world":
        assert expected in report


def test_frequently_undefined_estimator_does_not_set_the_best_rmse():
    errors = np.where(np.arange(20) < 10, 0.1, np.nan)
    series = [build_series("Partial", errors, seed=0), build_series("A", SIGNS, seed=0)]
    rows = build_results(series).summary()
    assert [(row.estimator, row.mean_ratio) for row in rows] == [("A", 1), ("Partial", None)]


def build_series_with_intervals(estimator, interval_count, seed, stderr=1):
    """A series of 100 trials with errors of ±1, of which `interval_count` have an interval."""
    stderrs = np.where(np.arange(100) < interval_count, stderr, np.nan)
    return build_series(estimator, np.resize(SIGNS, 100), seed=seed, stderr=stderrs)


def test_coverage_of_too_few_intervals_is_not_printed_and_a_note_says_why():
    series = [build_series_with_intervals("A", 29, 0), build_series_with_intervals("B", 30, 0)]
    results = build_results(series)
    assert [row.coverage for row in results.summary()] == [None, 1]
    for report in results.report(), results.report(measure="coverage"):
        text = " ".join(report.split())
        assert "n/a [29%]" in text
        assert "n/a [30%]" not in text
        assert "at least 30 intervals" in text
        assert "docs/estimators.md" in text


def test_world_counts_in_the_coverage_with_its_share_of_intervals():
    series = [
        build_series_with_intervals("A", 99, seed=0),
        build_series_with_intervals("A", 1, seed=1, stderr=0.1),
        build_series_with_intervals("A", 0, seed=2),
    ]
    (row,) = build_results(series).summary()
    assert row.coverage == approx(0.99)


def test_share_of_trials_with_an_interval_is_reported_with_the_coverage():
    stderr = np.where(np.arange(20) < 5, np.nan, 1)
    series = [build_series("A", SIGNS, seed=0, stderr=stderr), build_series("B", SIGNS, seed=0)]
    results = build_results(series)
    for report in results.report(), results.report(measure="coverage"):
        assert report.count("[75%]") == report.count("%]") == 1
        assert "In square brackets" in report
    rows = csv.DictReader(io.StringIO(results.report("csv")))
    assert [row["intervals"] for row in rows] == ["0.75", "1.0"]


@pytest.mark.parametrize("seeds", [[None], [0, 1]])
def test_huge_and_infinite_estimates_are_reported_without_errors(seeds):
    theory = Theory(1e200, 1e200, np.inf, np.inf, np.inf, 1e200, True)
    errors = {"A": SIGNS, "Huge": 1e300 * SIGNS, "Inf": np.inf * SIGNS, "Up": np.inf + SIGNS}
    series = [
        build_series(estimator, values, scenario, seed, stderr=abs(values), theory=theory)
        for seed in seeds
        for scenario in "ST"
        for estimator, values in errors.items()
    ]
    results = build_results(series, "selection")
    reports = {
        format_name: results.report(format_name, sections=SECTIONS[:-1], baseline="A")
        for format_name in FORMATS
        if format_name != "csv"
    }
    assert "nan" not in (reports["table"] + results.report("csv")).lower()
    rows = json.loads(reports["json"], parse_constant=pytest.fail)["estimates"]
    assert [row["rmse"] for row in rows[:4]] == [1, approx(1e300), None, None]
    assert [row["rank"] for row in rows[:4]] == ["best", None, None, None]


def test_selection_by_a_ranking_metric_takes_the_maximum_and_gives_a_lower_bound():
    theory = Theory(0, 0, 0.01, 0.02, 0.02, 0.01, True)
    errors = np.where(np.arange(20) < 5, 3.0, 0)
    series = [
        build_series("IPS", errors, "Low", truth=8.0, loss="dcg@5", theory=theory),
        build_series("IPS", 0 * errors, "High", loss="dcg@5", theory=theory),
    ]
    (selection,) = build_results(series, "selection").selection()
    assert (selection.best, selection.best_truth, selection.most_picked) == ("High", 10, "High")
    assert (selection.hit_rate, selection.regret, selection.violations) == (0.75, 0.5, 5)
    assert selection.bound == approx(10.25 - (np.log(4 / 0.05) / 2 * 0.02) ** 0.5)


def test_sweep_prints_its_summary_and_the_html_page_starts_with_it(run_cli):
    command = ["sweep", *SMALL_OPTIONS, "--vary", "propensity.beta=0,1", "--scenario", "Skew"]
    command += ["--trials", 20, "--metric", "mae"]
    stdout = run_cli(*command)
    assert "in each of 2 worlds" in stdout
    assert "±" not in stdout
    assert stdout == run_cli("report")
    assert run_cli(*command, "--section", "estimates") == run_cli(
        "report", "--section", "estimates"
    )
    page = run_cli("report", "--format", "html")
    assert page.count("<table>") == 1
    assert page.index("Worst world") < page.index("<img")

    report = json.loads(run_cli("report", "--format", "json", "--figures", "figures"))
    rmse = defaultdict(list)
    for row in report["estimates"]:
        rmse[row["estimator"]].append(row["rmse"])
    best_rmse = np.min([values for name, values in rmse.items() if name != "DR-oracle"], axis=0)
    for row in report["summary"]:
        assert row["mean_ratio"] == approx(np.prod(rmse[row["estimator"]] / best_rmse) ** 0.5)
    figure_rows = csv.DictReader(io.StringIO(Path("figures/worlds.csv").read_text()))
    plotted_ratios = [float(row["ratio"]) for row in figure_rows if row["estimator"] == "DR"]
    assert plotted_ratios == approx(rmse["DR"] / best_rmse)


def test_results_of_a_sweep_can_be_pickled():
    def compute_mean_error(sample):
        return sample.error.mean()

    results = mnarbench.sweep(
        vary={"propensity.beta": [0, 1]},
        overrides=SMALL_OVERRIDES,
        estimators=["IPS", compute_mean_error],
        trials=5,
    )
    assert pickle.loads(pickle.dumps(results)).report("json") == results.report("json")
