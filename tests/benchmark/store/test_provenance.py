"""A report names the software and the edited files behind its trials, and gives no path away."""

import json
import os
import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mnarbench
from tests.support.commands import SMALL_OPTIONS, SMALL_OVERRIDES
from tests.support.workers import run_plugins_on_threads

SHAPE = 30, 20
STUDY = """
users = 30
items = 20
trials = 3
ratings = { kind = "low-rank", counts = [1, 1, 1, 1, 1] }
observation = { kind = "uniform", density = 0.3 }
scenarios.M = { kind = "matrix", file = "v1/pred.npy" }
estimators = { IPS = {}, SNIPS = {} }
worlds.dense = { "observation.density" = 0.5 }
sweep.world = ["dense"]
"""
FEW = {"overrides": SMALL_OVERRIDES, "scenarios": "Rot", "results": "results"}


@pytest.fixture
def study():
    for name, value in ("v1", 2.0), ("v2", 5.0):
        Path(name).mkdir()
        np.save(f"{name}/pred.npy", np.full(SHAPE, value))
    Path("s.toml").write_text(STUDY)
    return Path("s.toml")


def write_parquet_directory(name, seed):
    user, item = np.indices(SHAPE).reshape(2, -1)
    value = np.random.default_rng(seed).integers(1, 6, user.size)
    Path(name).mkdir(exist_ok=True)
    pq.write_table(pa.table({"user": user, "item": item, "score": value}), f"{name}/part.parquet")


def test_another_path_in_the_study_is_named_by_report_and_applied_by_estimate(
    run_cli, caplog, study
):
    before = run_cli("estimate", "--study", study)
    study.write_text(STUDY.replace("v1/", "v2/"))
    run_cli("report")
    assert "s.toml has changed" in caplog.text
    assert (
        before != run_cli("estimate") == run_cli("estimate", "--study", study, "--results", "fresh")
    )
    caplog.clear()
    run_cli("report")
    assert "has changed" not in caplog.text


def test_a_bare_command_keeps_the_overrides_from_another_directory(run_cli, study, monkeypatch):
    run_cli("estimate", "--study", study, "--set", "scenarios.M.file=v2/pred.npy", "--seed", 4)
    expected = run_cli("estimate", "--trials", 5)
    monkeypatch.chdir("v1")
    assert run_cli("estimate", "--trials", 5, "--results", "../results") == expected
    assert "seed 4" in expected


@pytest.mark.parametrize("selection", [(), ("--study", "s.toml")])
def test_an_edited_world_is_named_even_after_another_command(run_cli, caplog, study, selection):
    before = run_cli("sweep", "--study", study, "--section", "estimates")
    study.write_text(STUDY.replace("0.5", "0.9"))
    run_cli("estimate", "--study", study)
    caplog.clear()
    run_cli("report", "--sweep", *selection)
    assert "s.toml has changed" in caplog.text
    assert run_cli("sweep", "--section", "estimates") != before


def test_a_rewritten_parquet_directory_is_named(run_cli, caplog, study):
    write_parquet_directory("data", 0)
    run_cli("estimate", "--study", study, "--set", "scenarios.M.file=data")
    run_cli("train", "data", "--model", "MF", "--no-search")
    write_parquet_directory("data", 1)
    for options in (), ("--fits",):
        caplog.clear()
        run_cli("report", *options)
        assert "data has changed" in caplog.text


@pytest.mark.parametrize(
    ("target", "description"),
    [
        ("numpy.__version__", "NumPy 0.9"),
        ("mnarbench.storage.software.__version__", "mnarbench 0.9"),
    ],
)
def test_trials_of_other_software_are_named_and_never_pooled(
    monkeypatch, caplog, target, description
):
    with monkeypatch.context() as patch:
        patch.setattr(target, "0.9")
        mnarbench.estimate(estimators=["IPS", "DR"], trials=5, **FEW)
    results = mnarbench.estimate(estimators="IPS", trials=9, **FEW)
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert warning.startswith("Trials of DR come from") and description in warning
    groups = json.loads(results.report("json"))["run"]["estimator_versions"]
    is_old = {tuple(g["estimators"]): "0.9" in g["versions"].values() for g in groups}
    assert is_old == {("DR",): True, ("IPS",): False}


def test_fits_of_other_software_are_named(monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("mnarbench.storage.software.__version__", "0.9")
        mnarbench.train(
            models="MF", overrides=SMALL_OVERRIDES, seeds=1, search=False, results="results"
        )
    assert mnarbench.load_training() and "trained by mnarbench 0.9" in caplog.text


def test_the_latest_version_does_not_depend_on_the_clock(monkeypatch):
    future = time.time_ns() + 300 * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: future)
        mnarbench.estimate(estimators={"c": lambda sample: 1}, trials=2, **FEW)
    # Earlier releases numbered their requests by the clock.
    (path,) = Path().glob("results/*/_requests/*")
    request = json.loads(path.read_text())
    request["content"]["time"] = future
    path.write_text(json.dumps(request | {"checksum": "", "versions": {"mnarbench": "0.1.0"}}))
    mnarbench.estimate(estimators={"c": lambda sample: 2}, trials=2, **FEW)
    assert mnarbench.load().trials("Rot", "c").tolist() == [2, 2]


def test_no_stored_file_holds_an_absolute_path(
    run_cli, caplog, study, tmp_path, tmp_path_factory, monkeypatch
):
    run_plugins_on_threads(monkeypatch)
    Path("e.py").write_text("def f(sample):\n    return 1")
    write_parquet_directory("data", 0)
    vary = f"scenarios.M.file=v1/pred.npy,{tmp_path}/v2/pred.npy"
    run_cli("sweep", "--study", study.absolute(), "--vary", vary, "--estimator", "e.py:f")
    run_cli("train", tmp_path / "data", "--model", "MF", "--no-search")
    for path in filter(Path.is_file, Path("results").rglob("*")):
        is_archive = path.suffix == ".npz"
        content = zipfile.ZipFile(path).read("header.npy") if is_archive else path.read_bytes()
        assert tmp_path.name.encode() not in content, path

    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "project")
    (moved / "e.py").write_text("")
    assert len(mnarbench.load(moved / "results").estimates()) == 2
    assert f"{moved / 'e.py'} has changed" in caplog.text


@pytest.mark.parametrize("command", [["estimate", "--trials", 3], ["train", "--no-search"]])
def test_a_fully_stored_command_works_in_a_read_only_directory(run_cli, monkeypatch, command):
    def refuse_write(descriptor):
        raise PermissionError(13, "Permission denied")

    expected = run_cli(*command, *SMALL_OPTIONS)
    monkeypatch.setattr(os, "fsync", refuse_write)  # Permissions do not bind root.
    assert run_cli(*command, *SMALL_OPTIONS) == expected
    assert "Permission denied" in run_cli(*command, *SMALL_OPTIONS, "--seed", 1, code=2)


@pytest.mark.parametrize(("masks", "cause"), [(10**12, "must be from 0"), (10**8, "GB free")])
def test_more_masks_than_can_be_written_are_refused(run_cli, masks, cause):
    assert cause in run_cli("simulate", "--masks", masks, code=2)
    assert not Path("results").exists()


def test_a_missing_input_is_named(run_cli, caplog, study):
    run_cli("estimate", "--study", study)
    Path("v1/pred.npy").unlink()
    run_cli("report")
    assert "Inputs are missing" in caplog.text and "pred.npy" in caplog.text
