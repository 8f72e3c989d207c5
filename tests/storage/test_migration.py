"""Runs that earlier releases stored open whole, and a newer format is refused."""

import json
import shutil
from pathlib import Path

import numpy as np
from pytest import approx

import mnarbench
from tests.support.commands import SMALL_OVERRIDES
from tests.support.docs import REPOSITORY_ROOT

FORMAT_1_RUN = REPOSITORY_ROOT / "tests" / "data" / "format1"


def test_a_newer_format_is_refused(run_cli):
    shutil.copytree(FORMAT_1_RUN, "results")
    (path,) = Path("results").glob("*/run.json")
    path.write_text(json.dumps({"format": 3, "all": "different"}))
    for command in "report", "estimate", "simulate":
        assert "has format 3" in run_cli(command, code=2)


def test_a_run_stored_in_format_1_opens_whole_and_can_be_continued(run_cli):
    shutil.copytree(FORMAT_1_RUN, "results")
    for view in "--sweep", "--no-sweep":
        stored = json.loads((FORMAT_1_RUN / f"report{view[1:]}.json").read_text(encoding="utf-8"))
        now = json.loads(run_cli("report", view, "--format", "json"))
        for section in "estimates", "bounds", "theory":
            for old, new in zip(stored[section], now[section], strict=True):
                assert old.pop("settings") == new["settings"]
                assert {key: new[key] for key in old} == approx(old)
    options = {"scenarios": "Rot", "estimators": "DR", "trials": 20}
    continued = mnarbench.estimate(results="results", **options).trials("Rot", "DR")
    assert len(list(Path("results").glob("*/run.json"))) == 1
    fresh = mnarbench.estimate(overrides=SMALL_OVERRIDES, **options).trials("Rot", "DR")
    assert continued == approx(fresh, rel=1e-12)


def test_trials_with_no_fingerprint_are_shown_until_others_replace_them():
    def count_shown_trials():
        rows = mnarbench.load(sweep=False).estimates()
        return {(row.loss, row.scenario, row.estimator): row.trials for row in rows}

    shutil.copytree(FORMAT_1_RUN, "results")
    before = count_shown_trials()
    loss, scenario, estimator = next(iter(before))
    options = {"loss": loss, "scenarios": scenario, "estimators": estimator}
    mnarbench.estimate(trials=30, results="results", **options)
    assert len(before) > 2 and count_shown_trials() == before | {(loss, scenario, estimator): 30}


def test_a_run_of_release_0_2_0_opens_whole_and_is_attributed_to_it(run_cli, caplog):
    shutil.copytree(REPOSITORY_ROOT / "tests" / "data" / "run-0.2.0", "results")
    stored = json.loads(Path("results/report.json").read_text(encoding="utf-8"))
    report = json.loads(run_cli("report", "--format", "json"))
    assert [row["estimator"] for row in report["estimates"]] == ["IPS", "ours"]
    for section in "estimates", "bounds", "theory":
        for old_row, new_row in zip(stored[section], report[section], strict=True):
            assert old_row.pop("settings") == new_row["settings"]
            assert {key: new_row[key] for key in old_row} == approx(old_row)
    assert "Trials of IPS, ours come from mnarbench 0.2.0" in caplog.text


def test_intervals_of_format_1_are_the_estimate_plus_minus_its_standard_errors():
    shutil.copytree(REPOSITORY_ROOT / "tests" / "data" / "run-0.2.0", "results")
    results = mnarbench.load()
    paths = list(Path("results").glob("*/_trials/*.npz"))
    assert len(paths) == 2
    for path in paths:
        with np.load(path) as arrays:
            (series,) = json.loads(arrays["header"].tobytes())["content"]["series"]
            expected = arrays["estimate"] + np.array([[-1.959964], [1.959964]]) * arrays["stderr"]
        np.testing.assert_allclose(
            results.intervals(series["scenario"], series["estimator"]), expected, rtol=1e-6
        )


def test_continuing_a_run_of_format_1_recomputes_its_intervals_and_writes_format_2():
    shutil.copytree(FORMAT_1_RUN, "results")
    earlier_paths = set(Path("results").glob("*/_trials/*"))
    options = {"scenarios": "Rot", "estimators": "DR", "trials": 20}
    mnarbench.estimate(results="results", resume=True, **options)
    fresh = mnarbench.estimate(overrides=SMALL_OVERRIDES, **options)
    np.testing.assert_array_equal(
        mnarbench.load().intervals("Rot", "DR", "mse"), fresh.intervals("Rot", "DR")
    )
    assert "from mnarbench 0.1.0" in " ".join(mnarbench.load().report(measure="coverage").split())
    assert "from mnarbench" not in " ".join(fresh.report(measure="coverage").split())
    # A release that reads only format 1 opens the manifest first, and stops there.
    (manifest_path,) = Path("results").glob("*/run.json")
    assert json.loads(manifest_path.read_text())["format"] == 2
    new_paths = set(Path("results").glob("*/_trials/*")) - earlier_paths
    assert min(int(path.name.split("-")[0]) for path in new_paths) == 0


def test_only_release_0_1_0_may_lack_a_checksum(run_cli):
    shutil.copytree(REPOSITORY_ROOT / "tests" / "data" / "run-0.2.0", "results")
    (path,) = Path("results").glob("*/run.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"checksum": ""}))
    assert "run.json is damaged" in run_cli("report", code=2)
