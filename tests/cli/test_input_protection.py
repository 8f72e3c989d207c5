"""No command overwrites one of its inputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mnarbench

SHAPE = (30, 20)
EVALUATE_COMMAND = ("evaluate", "log.csv", "--predictions", "model.npy")
TRAIN_COMMAND = ("train", "--model", "MF", "--no-search")
STUDY_TEXT = """
ratings = { kind = "matrix", file = "ratings.npy" }
observation = { kind = "matrix", file = "propensities.npy" }
scenarios.M = { kind = "matrix", file = "model.npy" }
trials = 3
"""


@pytest.fixture(autouse=True)
def log(empty_working_directory):
    """The table in log.csv, which is written together with a study and its matrices."""
    rng = np.random.default_rng(0)
    ratings = rng.integers(1, 6, SHAPE)
    np.save("ratings.npy", ratings)
    np.save("propensities.npy", np.full(SHAPE, 0.5))
    np.save("model.npy", rng.uniform(1, 5, SHAPE))
    Path("study.toml").write_text(STUDY_TEXT)
    user, item = np.nonzero(rng.random(SHAPE) < 0.5)
    table = pd.DataFrame(
        {"user": user, "item": item, "rating": ratings[user, item], "propensity": 0.5}
    )
    table.to_csv("log.csv", index=False)
    return table


def read_files_outside_results():
    paths = [path for path in Path().rglob("*") if path.parts[0] != "results"]
    return {path: path.read_bytes() for path in paths if path.is_file()}


def assert_output_is_rejected(run_cli, *arguments):
    original_files = read_files_outside_results()
    assert " input" in run_cli(*arguments, code=2)
    assert read_files_outside_results() == original_files


@pytest.mark.parametrize("input_path", ["weights.csv", "./weights.csv:propensity", "link.csv"])
def test_figures_do_not_replace_an_input_of_evaluate(run_cli, log, input_path):
    log[["user", "item", "propensity"]].to_csv("weights.csv", index=False)
    Path("link.csv").symlink_to("weights.csv")
    assert_output_is_rejected(
        run_cli, *EVALUATE_COMMAND, "--propensities", input_path, "--figures", "."
    )


def test_figures_from_python_do_not_replace_an_input(log, monkeypatch, tmp_path):
    log.to_csv("weights.csv", index=False)
    evaluation = mnarbench.evaluate("weights.csv", "model.npy")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(mnarbench.InputError, match="is an input"):
        evaluation.figures(tmp_path)


def test_outputs_inside_an_input_directory_are_rejected(run_cli, log):
    Path("data").mkdir()
    log.to_parquet("data/part.parquet")
    assert_output_is_rejected(
        run_cli, "evaluate", "data", "--predictions", "model.npy", "--figures", "data/plots"
    )
    assert_output_is_rejected(
        run_cli, *TRAIN_COMMAND, "data", "--save-held-out", "data/more.parquet"
    )
    assert_output_is_rejected(run_cli, *TRAIN_COMMAND, "data", "--results", "data/results")


def test_directory_named_like_a_propensity_method_is_not_an_input(run_cli):
    Path("popularity").mkdir()
    run_cli(*EVALUATE_COMMAND, "--propensities", "popularity", "--figures", "popularity")
    assert Path("popularity/weights.csv").exists()


@pytest.mark.parametrize("output", ["ratings.npy", "propensities.npy", "model.npy"])
def test_saved_predictions_do_not_replace_a_file_of_the_study(run_cli, output):
    assert_output_is_rejected(
        run_cli, *TRAIN_COMMAND, "--study", "study.toml", "--save-predictions", output
    )


def test_saved_model_does_not_replace_its_log():
    training = mnarbench.train("ratings.npy", "MF", search=False)
    with pytest.raises(mnarbench.InputError, match="is an input"):
        training.model().save("ratings.npy")


def test_figures_of_a_stored_run_or_training_do_not_replace_its_inputs(run_cli, log):
    user, item = np.indices(SHAPE).reshape(2, -1)
    pd.DataFrame({"user": user, "item": item, "score": 3.5}).to_csv("bias-mse.csv", index=False)
    run_cli("estimate", "--study", "study.toml", "--set", "scenarios.M.file=bias-mse.csv")
    assert_output_is_rejected(run_cli, "report", "--figures", ".")
    log.to_csv("learning-curves.csv", index=False)
    run_cli(*TRAIN_COMMAND, "learning-curves.csv")
    assert_output_is_rejected(run_cli, "report", "--fits", "--figures", ".")
