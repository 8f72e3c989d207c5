"""Which stored searches and fits a later command reuses."""

import json
from pathlib import Path

import numpy as np

from mnarbench.training.fit_task import FitTask
from tests.support.training import TRAIN_WITH_TEST


def test_finished_fits_are_reused_and_a_damaged_one_is_recomputed(
    dataset, run_cli, monkeypatch, caplog
):
    command = ("train", "log.npy", "--no-search", "--format", "json")
    saving_command = (*command, "--save-predictions", "f.npy")
    expected_report = run_cli(*saving_command, "--seeds", 3, "--results", "fresh")
    expected_predictions = np.load("f.npy")
    run_cli(*saving_command, "--seeds", 2)
    damaged_path = next(Path("results/_fits").glob("*.json"))
    damaged_path.write_text("{")

    trained_seeds = []
    train_model = FitTask.train_model

    def record_seed(task, *arguments):
        trained_seeds.append(task.seed)
        return train_model(task, *arguments)

    monkeypatch.setattr(FitTask, "train_model", record_seed)
    assert run_cli(*command, "--seeds", 3) == expected_report
    assert len(trained_seeds) == 2
    assert damaged_path.name in caplog.text

    Path("f.npy").unlink()
    assert "1 of the 1 fits" not in caplog.text
    run_cli(*saving_command)
    assert "1 of the 1 fits" in caplog.text
    assert np.array_equal(np.load("f.npy"), expected_predictions)

    np.save("log.npy", dataset.log.clip(0, 4))
    caplog.clear()
    run_cli(*saving_command)
    assert "already stored" not in caplog.text


def test_stored_fit_depends_on_the_learner_its_imports_and_its_parameters(
    dataset, learner_spec, run_cli, caplog
):
    mses = []

    def assert_matches_fresh_run(model, *options):
        command = (*TRAIN_WITH_TEST, "--model", model, *options, "--format", "json")
        report = json.loads(run_cli(*command))
        assert report == json.loads(run_cli(*command, "--results", f"fresh{len(mses)}"))
        mses.append(report["models"][0]["mse"])

    assert_matches_fresh_run(learner_spec)
    assert_matches_fresh_run(f"{learner_spec}(shift=1)")
    assert_matches_fresh_run(learner_spec, "--fix", "shift=2")
    assert_matches_fresh_run(learner_spec, "--threshold", 2)
    Path("helper.py").write_text("PRIOR = 3.5")
    assert_matches_fresh_run(learner_spec)
    assert len(set(mses)) == 5
    assert "already stored" not in caplog.text
    assert_matches_fresh_run(learner_spec, "--resume")
    assert "already stored" in caplog.text


def test_additional_metric_reuses_the_search(dataset, run_cli):
    def get_search_modification_times():
        return [path.stat().st_mtime_ns for path in Path("results/_fits/searches").iterdir()]

    command = (*TRAIN_WITH_TEST, "--model", "PMF", "--threshold", 3, "--metric", "auc")
    run_cli(*command)
    (modification_time,) = get_search_modification_times()
    assert "F1@3" in run_cli(*command, "--metric", "f1@3")
    assert get_search_modification_times() == [modification_time]
