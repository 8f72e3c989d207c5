"""The figures of `train`, checked through the CSV files with their values."""

import json

import pandas as pd
import pytest
from pytest import approx

import mnarbench
from tests.support.training import TRAIN_WITH_TEST, create_constant_predictor

pytestmark = pytest.mark.usefixtures("dataset")


def test_learning_curve_ends_at_the_reported_mse(run_cli):
    options = ("--no-search", "--seeds", 2, "--figures", "figures", "--format", "json")
    fits = json.loads(run_cli(*TRAIN_WITH_TEST, *options))["fits"]
    last_fit_of_first_seed = fits[2]
    curves = pd.read_csv("figures/learning-curves.csv")
    assert curves.test_mse.iloc[-1] == approx(last_fit_of_first_seed["mse"])


def test_sweep_shows_each_value_and_the_models_without_the_setting(run_cli, learner_spec):
    command = (*TRAIN_WITH_TEST, "--no-search", "--model", "MF", "--format", "json")
    sweep_options = ("--model", learner_spec, "--vary", "factors=1,30", "--figures", "figures")
    rows = json.loads(run_cli(*command, *sweep_options))["models"]
    assert [row["model"] for row in rows] == ["MF(factors=1)", "MF(factors=30)", "fit_means"]
    (fixed_row,) = json.loads(run_cli(*command, "--fix", "factors=30", "--results", "fresh"))[
        "models"
    ]
    assert rows[0]["mse"] != rows[1]["mse"] == fixed_row["mse"]

    plotted = pd.read_csv("figures/mae-by-factors.csv")
    assert list(plotted.factors[:2]) == [1, 30]
    assert plotted.mae[1] == approx(fixed_row["mae"])
    assert (plotted.model[2], plotted.mae[2]) == ("fit_means", approx(rows[2]["mae"]))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["rmse", "log"])
def test_sweep_shows_the_first_metric(metric):
    training = mnarbench.train(
        "log.npy", "MF", threshold=3, metric=metric, vary={"factors": [1, 2]}, search=False
    )
    training.figures("figures")
    plotted = pd.read_csv(f"figures/{metric}-by-factors.csv")
    assert list(plotted[metric]) == approx([row[metric] for row in training.models])


@pytest.mark.slow
def test_learner_keywords_may_have_the_names_of_columns_and_built_in_settings():
    def fit_model(log, model="a", joint_rounds=2):
        return create_constant_predictor(1.0 + len(model))

    mnarbench.train("log.npy", fit_model, vary={"model": ["a", "bb"]}).figures("figures")
    plotted = pd.read_csv("figures/mae-by-model.csv")
    assert list(plotted["model"]) == ["fit_model", "fit_model"]
    assert list(plotted["model (setting)"]) == ["a", "bb"]
