"""The files of `save_predictions` and `save_held_out`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mnarbench
from mnarbench.learners.export import read_fitted_cells
from tests.support.training import FAST_OPTIONS, get_estimate, to_rating_table

WARM_START_SOURCE = """
import numpy as np

def fit_warm(log):
    matrix = np.load("warm.npy")
    return lambda user, item: matrix[user, item] + 0.1
"""


@pytest.mark.parametrize("path", ["f.npy", "f.npz"])
def test_fitted_cells_and_held_out_ratings_partition_the_log(dataset, path):
    training = mnarbench.train(
        "log.npy", "MF", "p.npy", save_predictions=path, save_held_out="held.csv", **FAST_OPTIONS
    )
    assert np.array_equal(read_fitted_cells(path), training.model().fitted_cells)
    assert read_fitted_cells("log.npy") is None

    fitted_user, fitted_item = (ids.astype(int) for ids in read_fitted_cells(path))
    held_out = pd.read_csv("held.csv")
    held_out_cells = (held_out.user, held_out.item)
    cell_counts = np.zeros(dataset.log.shape)
    np.add.at(cell_counts, (fitted_user, fitted_item), 1)
    np.add.at(cell_counts, held_out_cells, 1)
    assert (cell_counts == (dataset.log > 0)).all()
    assert (held_out.rating == dataset.log[held_out_cells]).all()
    share = len(held_out) / np.count_nonzero(dataset.log)
    assert held_out.propensity.to_numpy() == approx(share * dataset.propensities[held_out_cells])

    expected = get_estimate(mnarbench.evaluate("held.csv", path), "SNIPS")
    (row,) = training.models
    assert row.mse_snips == approx(expected.estimate)
    assert (row.mse_snips_low, row.mse_snips_high) == approx((expected.low, expected.high))


@pytest.mark.parametrize("path", ["f.npy", "f.npz"])
def test_saved_model_covers_ids_that_only_the_test_set_has(dataset, path):
    log = to_rating_table(dataset.log[:80, :50])
    test = to_rating_table(dataset.test * (dataset.log == 0))
    training = mnarbench.train(log, "MF", test=test, save_predictions=path, **FAST_OPTIONS)
    naive = get_estimate(mnarbench.evaluate(test, path, "popularity"), "Naive")
    assert naive.estimate == approx(training.models[0].mse)


@pytest.mark.parametrize("learner_name", ["MF", "FM-DR-JL", "CPT-v"])
def test_large_low_rank_model_is_saved_as_factors(dataset, monkeypatch, learner_name):
    log = to_rating_table(dataset.log[:80, :50])
    test = to_rating_table(dataset.test)
    model = mnarbench.train(log, learner_name, "popularity", test=test, search=False).model()
    model.save("dense.npz")
    monkeypatch.setattr("mnarbench.learners.export.MAX_DENSE_CELLS", 100)
    model.save("factors.npz")

    with np.load("dense.npz") as dense, np.load("factors.npz") as factors:
        assert "predictions" not in factors
        product = factors["user_factors"] @ factors["item_factors"].T
        np.testing.assert_allclose(np.clip(product, *factors["clip"]), dense["predictions"], 1e-6)
        assert (factors["items"] == dense["items"]).all()
    evaluation = mnarbench.evaluate(test, ["dense.npz", "factors.npz"], "popularity")
    dense_row, factors_row = evaluation.answer
    assert factors_row.estimate == approx(dense_row.estimate)


def test_text_ids_are_saved_with_the_predictions(dataset):
    log = to_rating_table(dataset.log)
    log["user"] = "u" + log.user.astype(str)
    with pytest.raises(mnarbench.InputError, match=r"f\.npz"):
        mnarbench.train(log, save_predictions="f.npy")

    model = mnarbench.train(log, save_predictions="f.npz", **FAST_OPTIONS).model()
    fitted_cells = set(zip(*model.fitted_cells, strict=True))
    log_cells = zip(log.user, log.item.astype(str), strict=True)
    held_out = log[[cell not in fitted_cells for cell in log_cells]]
    errors = (model.predict(held_out.user, held_out.item) - held_out.rating) ** 2
    naive = get_estimate(mnarbench.evaluate(log, "f.npz", "popularity"), "Naive")
    assert naive.estimate == approx(errors.mean())


def test_each_of_several_models_gets_a_file(dataset):
    training = mnarbench.train(
        "log.npy",
        ["MF", "PMF"],
        save_predictions="f.npz",
        save_held_out="h.parquet",
        **FAST_OPTIONS,
    )
    held_out = pd.read_parquet("h.parquet")
    for row in training.models:
        evaluation = mnarbench.evaluate(held_out, f"f-{row.model}.npz", "uniform")
        assert get_estimate(evaluation, "Naive").estimate == approx(row.mse)


@pytest.fixture
def warm_start_path(dataset):
    """The file that the learner warm.py:fit_warm loads."""
    Path("warm.py").write_text(WARM_START_SOURCE)
    np.save("warm.npy", np.full(dataset.log.shape, 2.0))
    return Path("warm.npy")


def test_output_does_not_replace_a_file_that_the_learner_reads(run_cli, warm_start_path):
    original_content = warm_start_path.read_bytes()
    command = ("train", "log.npy", "--model", "warm.py:fit_warm")
    outputs = ("--save-predictions", warm_start_path, "--save-held-out", "held.csv")
    assert "warm.npy is an input" in run_cli(*command, *outputs, code=2)
    assert warm_start_path.read_bytes() == original_content
    assert not Path("held.csv").exists()

    model = mnarbench.train("log.npy", "warm.py:fit_warm").model()
    with pytest.raises(mnarbench.InputError, match="is an input"):
        model.save(warm_start_path)
    assert warm_start_path.read_bytes() == original_content


def test_change_of_a_file_that_the_learner_reads_is_reported(run_cli, warm_start_path, caplog):
    run_cli("train", "log.npy", "--model", "warm.py:fit_warm")
    run_cli("report")
    assert "has changed" not in caplog.text
    np.save(warm_start_path, np.load(warm_start_path) + 1)
    run_cli("report")
    assert "warm.npy has changed" in caplog.text
