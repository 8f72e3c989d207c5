"""The training and test ratings of a log and of a study."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mnarbench
from mnarbench.training.fit_task import FitTask
from tests.support.training import (
    FAST_OPTIONS,
    STUDY_ARGUMENTS,
    STUDY_OVERRIDES,
    to_rating_table,
)


def test_test_set_and_row_order_do_not_affect_predictions(dataset):
    def predict_matrix(log, test):
        training = mnarbench.train(log, "MF-DR-JL", "logistic", test=test, fixed={"factors": 2})
        return training.model().matrix()

    log = to_rating_table(dataset.log)
    test = to_rating_table(dataset.test)
    new_user_row = pd.DataFrame({"user": [900], "item": [3], "rating": [-7]})
    other_test = pd.concat([test[:20].assign(rating=50), new_user_row])
    assert np.array_equal(predict_matrix(log, test), predict_matrix(log[::-1], other_test))


def test_random_sample_must_differ_from_the_test_set(dataset):
    arguments = ("log.npy", "MF-IPS", "naive-bayes")
    with pytest.raises(mnarbench.InputError, match="Split the random sample"):
        mnarbench.train(*arguments, random_sample="test.npy", test="test.npy")
    random_sample = np.triu(dataset.test)
    test = np.tril(dataset.test, -1)
    training = mnarbench.train(*arguments, random_sample=random_sample, test=test, **FAST_OPTIONS)
    assert [row.model for row in training.models] == ["MF-IPS"]


def test_sample_share_moves_test_ratings_to_the_random_sample(dataset):
    test = to_rating_table(dataset.test * (dataset.log == 0))
    options = {"log": "log.npy", "models": "MF-IPS", **FAST_OPTIONS}
    automatic = mnarbench.train(test=test, sample_share=0.2, save_held_out="test.csv", **options)
    remaining_test = pd.read_csv("test.csv").drop(columns="propensity")
    sample = pd.concat([test, remaining_test]).drop_duplicates(keep=False)
    assert len(sample) == round(0.2 * len(test)) == len(test) - len(remaining_test)

    manual = mnarbench.train(
        propensities="naive-bayes", test=remaining_test, random_sample=sample, **options
    )
    reordered = mnarbench.train(test=test[::-1], sample_share=0.2, **options)
    assert automatic.models[0].mse == approx(manual.models[0].mse) == reordered.models[0].mse


def test_sample_share_overrides_the_propensity_column_unless_that_is_named(dataset):
    log = to_rating_table(dataset.log)
    log_with_column = log.assign(propensity=np.linspace(0.05, 0.9, len(log)))
    options = {"models": "MF-IPS", "test": "test.npy", "sample_share": 0.2, **FAST_OPTIONS}
    (expected,) = mnarbench.train(log, propensities="naive-bayes", **options).models
    (default,) = mnarbench.train(log_with_column, **options).models
    (named,) = mnarbench.train(log_with_column, propensities="propensity", **options).models
    assert default.mse == expected.mse != named.mse


def test_each_seed_draws_its_own_random_sample(dataset):
    saved = {"saved": np.random.default_rng(0).uniform(1, 5, dataset.test.shape)}
    options = {"test": "test.npy", "sample_share": 0.2, "predictions": saved, **FAST_OPTIONS}
    training = mnarbench.train("log.npy", "MF-IPS", seed=3, seeds=2, **options)
    for repeat, seed in enumerate([3, 4]):
        single = mnarbench.train("log.npy", "MF-IPS", seed=seed, **options)
        actual = {row.model: row.mse for row in training.scores if row.seed == seed}
        assert actual == {row.model: row.mse for row in single.scores}
        fitted_cells = training.model(repeat=repeat).fitted_cells
        assert np.array_equal(fitted_cells, single.model().fitted_cells)
    assert training.models[1].mse_std > 0


def test_seeds_may_differ_in_whether_their_test_set_shares_cells_with_the_log(dataset):
    test = dataset.test * (dataset.log == 0)
    test[*np.argwhere(dataset.log)[0]] = 3
    options = {"test": test, "sample_share": 0.5, "baseline": "MF", **FAST_OPTIONS}
    training = mnarbench.train("log.npy", ["MF", "MF-IPS"], seeds=6, **options)
    rows = [row for row in training.scores if row.model == "MF"]
    assert {row.mse_unshared is None for row in rows} == {False, True}
    expected = np.mean([row.mse_unshared or row.mse for row in rows])
    assert training.models[0].mse_unshared == approx(expected)


def test_test_set_may_have_new_users(dataset):
    log = to_rating_table(dataset.log)
    test = to_rating_table(dataset.test)
    test["user"] += 5
    training = mnarbench.train(log, "MF-IPS", dataset.propensities, test=test, **FAST_OPTIONS)
    assert training.model().predict(0, 1).shape == (1,)


def test_a_tenth_is_held_out_without_a_test_set(dataset, monkeypatch):
    tasks = []
    train_model = FitTask.train_model

    def record_task(task, *arguments):
        tasks.append(task)
        return train_model(task, *arguments)

    monkeypatch.setattr(FitTask, "train_model", record_task)
    training = mnarbench.train("log.npy", "MF", "p.npy", **FAST_OPTIONS)
    training_set = tasks[0].training_set
    test_set = tasks[0].test_set

    rating_count = np.count_nonzero(dataset.log)
    assert len(training_set) + len(test_set.rating) == rating_count
    assert len(test_set.rating) == approx(rating_count / 10, abs=1)
    training_cells = set(zip(training_set.user, training_set.item, strict=True))
    assert training_cells.isdisjoint(zip(test_set.user, test_set.item, strict=True))
    log_propensities = dataset.propensities[training_set.user, training_set.item]
    assert training_set.propensity == approx(0.9 * log_propensities)

    errors = (training.model().predict(test_set.user, test_set.item) - test_set.rating) ** 2
    # Given that it was not fitted, a cell is held out with the probability 0.1·p / (1 − 0.9·p).
    propensities = dataset.propensities[test_set.user, test_set.item]
    weights = (1 - 0.9 * propensities) / (0.1 * propensities)
    assert training.models[0].mse == approx(errors.mean())
    assert training.models[0].mse_snips == approx(np.average(errors, weights=weights), rel=1e-3)


def test_model_trained_on_a_study_can_be_its_scenario(run_cli):
    options = ("--model", "MF", "--seeds", 1, "--save-predictions", "mf.npy", "--format", "json")
    report = json.loads(run_cli("train", *STUDY_ARGUMENTS, *options))
    overrides = STUDY_OVERRIDES | {"scenarios.MF": {"kind": "matrix", "file": "mf.npy"}}
    results = mnarbench.estimate("learning", overrides=overrides, scenarios="MF", estimators="IPS")
    (row,) = results.estimates()
    assert row.truth == approx(report["models"][0]["mse"])
    assert abs(row.bias) < 4 * row.bias_mcse  # The model was trained on other masks.


def test_completed_log_has_the_requested_counts_and_resembles_the_truth(dataset):
    overrides = {"ratings": {"kind": "completed", "file": "log.npy", "counts": [5, 2, 1, 1, 1]}}
    completed = mnarbench.simulate("schnabel2016", overrides=overrides).ratings
    assert np.bincount(completed.ravel())[1:] == approx([2700, 1080, 540, 540, 540], abs=3)
    assert np.corrcoef(completed.ravel(), dataset.true_ratings.ravel())[0, 1] > 0.4


def test_model_of_a_completed_log_with_text_ids_can_be_its_scenario(dataset):
    log = to_rating_table(dataset.log)
    log["user"] = "u" + log.user.astype(str)
    log.to_csv("log.csv")
    overrides = {"ratings.kind": "completed", "ratings.file": "log.csv"}
    training = mnarbench.train(
        models="MF", overrides=overrides, seeds=1, save_predictions="mf.npy", **FAST_OPTIONS
    )
    overrides["scenarios"] = {"MF": {"kind": "matrix", "file": "mf.npy"}}
    results = mnarbench.estimate("learning", overrides=overrides, trials=1)
    assert results.estimates()[0].truth == approx(training.models[0].mse)
