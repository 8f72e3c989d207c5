"""The figures of a run and of a sweep, and the CSV files of their numbers."""

import csv
import json
from pathlib import Path

import pytest

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def test_run_figures_are_written_with_their_numbers(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--scenario", "Rot", "--scenario", "Skew", "--trials", 30)
    records = json.loads(run_cli("report", "--figures", "figures", "--format", "json"))["estimates"]
    for name in "bias-mse", "bounds-mse":
        assert Path(f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    plotted = [float(row["bias_percent"]) for row in read_csv_rows("figures/bias-mse.csv")]
    expected = [100 * record["bias"] / record["truth"] for record in records]
    assert plotted == pytest.approx(expected)


def test_sweep_has_a_curve_for_each_key_and_maps_over_two(run_cli):
    vary = "--vary", "propensity.beta=0,1", "--vary", "imputation.kind=none,bins"
    estimators = "--estimator", "IPS", "--estimator", "DR", "--estimator", "DR-oracle"
    run_cli("sweep", *SMALL_OPTIONS, *vary, *estimators, "--scenario", "Rot", "--trials", 30)
    run_cli("report", "--figures", "figures")
    assert {path.stem for path in Path("figures").glob("*.png")} == {
        "rmse-by-propensity.beta-Rot-mse",
        "rmse-by-imputation.kind-Rot-mse",
        "winner-Rot-mse",
        "bias-map-Rot-mse",
        "worlds",
    }


def test_figure_shows_the_selected_measure(run_cli):
    run_cli("estimate", *SMALL_OPTIONS, "--scenario", "Rot", "--estimator", "NCIS", "--trials", 5)
    run_cli("report", "--measure", "absolute-error", "--figures", "figures", "--no-title")
    (record,) = mnarbench.load().estimates()
    (row,) = read_csv_rows("figures/absolute-error-mse.csv")
    expected = 100 * record.mean_absolute_error / record.truth
    assert float(row["absolute_error_percent"]) == pytest.approx(expected)


def test_quoted_key_is_unquoted_in_file_names_and_labels():
    vary = {'estimators."NCIS".cap': [5, 9]}
    results = mnarbench.sweep(vary=vary, scenarios="Rot", overrides=SMALL_OVERRIDES, trials=2)
    paths = results.figures("figures", estimators=["NCIS"])
    assert Path("figures/rmse-by-estimators.NCIS.cap-Rot-mse.pdf") in paths
    assert "NCIS cap = " in results.report()
