"""The latest training, as `report` and `load_training` open it."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import mnarbench
from tests.support.docs import REPOSITORY_ROOT
from tests.support.training import (
    FAST_OPTIONS,
    STUDY_ARGUMENTS,
    TRAIN_WITH_TEST,
    create_constant_predictor,
)

# Release 0.2.0 wrote these files, and the path of the log was then made relative:
#   mnarbench train examples/log.csv --model MF --model MF-IPS --vary factors=2,3 --fix rounds=3 \
#       --seeds 2 --baseline 'MF(factors=2)'
#   mnarbench report --fits --format json > report.json
RELEASED_TRAINING = REPOSITORY_ROOT / "tests" / "data" / "training-0.2.0"


def interrupt_training(fraction):
    """A progress callback that simulates Ctrl-C."""
    raise KeyboardInterrupt


def test_report_shows_the_latest_training_and_names_a_changed_input(dataset, run_cli, caplog):
    table = run_cli(*TRAIN_WITH_TEST, "--no-search", "--format", "latex")
    assert run_cli("report", "--format", "latex") == table

    run_cli("estimate", *STUDY_ARGUMENTS, "--trials", 2)
    assert "MF-IPS" not in run_cli("report")
    assert "Paired differences from MF." in run_cli("report", "--fits", "--baseline", "mf")
    assert "--measure is for a run" in run_cli("report", "--fits", "--measure", "rmse", code=2)

    assert "has changed" not in caplog.text
    np.save("test.npy", dataset.test.clip(0, 3))
    mnarbench.load_training()
    assert "test.npy has changed" in caplog.text


def test_log_that_is_edited_during_the_training_counts_as_changed(dataset, caplog):
    def edit_log(fraction):
        np.save("log.npy", dataset.log.clip(0, 3))

    mnarbench.train("log.npy", "MF", results="results", progress=edit_log, **FAST_OPTIONS)
    mnarbench.load_training()
    assert "log.npy has changed" in caplog.text


def test_learner_may_read_and_delete_a_temporary_file(dataset, caplog):
    def fit_model(log):
        np.save("checkpoint.npy", log.rating.mean())
        mean = np.load("checkpoint.npy")
        Path("checkpoint.npy").unlink()
        return create_constant_predictor(mean)

    training = mnarbench.train("log.npy", fit_model, results="results")
    assert mnarbench.load_training().models == training.models
    assert "has changed" not in caplog.text


def test_report_names_a_later_unfinished_training(dataset, run_cli, caplog):
    earlier_table = run_cli("train", "log.npy", "--no-search")
    run_cli("report", "--fits")
    assert "unfinished" not in caplog.text

    options = {"search": False, "seeds": 2, "results": "results"}
    with pytest.raises(KeyboardInterrupt):
        mnarbench.train("log.npy", "PMF", progress=interrupt_training, **options)
    assert run_cli("report", "--fits") == earlier_table
    assert "A later training in results is unfinished" in caplog.text
    assert "--resume" in caplog.text

    caplog.clear()
    later_table = run_cli(
        "train", "log.npy", "--model", "PMF", "--no-search", "--seeds", 2, "--resume"
    )
    assert "1 of the 2 fits" in caplog.text
    assert run_cli("report", "--fits") == later_table
    assert "unfinished" not in caplog.text


def test_command_that_is_rejected_before_its_fits_is_not_unfinished(dataset, run_cli, caplog):
    run_cli("train", "log.npy", "--no-search")
    run_cli("train", "log.npy", "--baseline", "typo", code=2)
    run_cli("report", "--fits")
    assert "unfinished" not in caplog.text


def test_finishing_training_keeps_the_marker_of_a_concurrent_later_one(dataset, caplog):
    options = {"log": "log.npy", "results": "results", **FAST_OPTIONS}

    def start_later_training(fraction):
        with pytest.raises(KeyboardInterrupt):
            mnarbench.train(models="PMF", progress=interrupt_training, **options)

    mnarbench.train(models="MF", progress=start_later_training, **options)
    assert mnarbench.load_training().models[0].model == "MF"
    assert "unfinished" in caplog.text


def test_fully_stored_training_in_a_read_only_directory_is_not_unfinished(
    dataset, run_cli, monkeypatch, caplog
):
    def deny_write(descriptor):
        raise PermissionError(13, "Permission denied")

    table = run_cli("train", "log.npy", "--no-search")
    monkeypatch.setattr(os, "fsync", deny_write)  # File permissions do not apply to root.
    assert run_cli("train", "log.npy", "--no-search") == table
    assert run_cli("report", "--fits") == table
    assert "unfinished" not in caplog.text


def test_missing_or_damaged_record_is_an_error_that_names_resume(dataset, run_cli):
    assert "no training has finished in results" in run_cli("report", "--fits", code=2)
    run_cli("train", "log.npy", "--no-search")
    with pytest.raises(mnarbench.InputError, match=r"not stored.*`resume=True`"):
        mnarbench.load_training().model()
    Path("results/_fits/.latest").write_text("{")
    assert "is damaged. Run train first. With --resume" in run_cli("report", "--fits", code=2)


def test_training_of_release_0_2_0_opens_with_all_its_values(run_cli, caplog):
    shutil.copytree(RELEASED_TRAINING, "results")
    expected = json.loads(Path("results/report.json").read_text())
    report = json.loads(run_cli("report", "--format", "json"))
    assert report.pop("versions")["mnarbench"].startswith("0.2.0")
    # The release did not adjust for the number of models, which can only widen an interval.
    for row, released in zip(report.pop("differences"), expected.pop("differences"), strict=True):
        assert row["difference"] == released["difference"]
        assert row["unadjusted_p_value"] == released["p_value"] <= row["p_value"]
        assert row["low"] < released["low"] < released["high"] < row["high"]
    del report["may_be_best"]
    assert report == expected
    assert "trained by" in caplog.text

    table = run_cli("report")
    assert "MF-IPS(factors=3)  1.356 ± 0.033↑" in table
    assert "chosen for MSE" in table


def test_training_of_release_0_2_0_detects_a_changed_input_by_its_time(caplog):
    shutil.copytree(RELEASED_TRAINING, "results")
    envelope = json.loads(Path("results/_fits/.latest").read_text())
    ((log_path, modification_time),) = envelope["content"]["inputs"].items()
    shutil.copytree(REPOSITORY_ROOT / "examples", "examples")

    os.utime(log_path, ns=(modification_time, modification_time))
    mnarbench.load_training()
    assert "has changed" not in caplog.text
    os.utime(log_path, ns=(0, 0))
    mnarbench.load_training()
    assert "log.csv has changed" in caplog.text
