"""Propensities that `evaluate` fits to a log."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from mnarbench import InputError, evaluate
from mnarbench.io.joined_propensities import PROPENSITY_METHODS
from tests.support.evaluation import (
    LOG,
    OBSERVED,
    RATINGS,
    SCORES,
    RandomPopulation,
    draw_mask,
    make_table,
)


@pytest.mark.parametrize("method", PROPENSITY_METHODS)
def test_every_method_name_of_the_reader_selects_a_propensity_model(method):
    sample = make_table(RATINGS, draw_mask(2, 0.1), "rating")
    evaluation = evaluate(LOG, SCORES[OBSERVED], method, random_sample=sample)
    assert evaluation.diagnostics.propensities == f"fitted by {method}"


def test_logistic_weights_on_coat_are_near_those_of_its_authors(coat_directory):
    features = {
        f"{role}_features": coat_directory / f"{role}_features.ascii" for role in ("user", "item")
    }
    models = {constant: np.full((290, 300), constant) for constant in (1, 4)}
    fitted = evaluate(coat_directory / "train.ascii", models, "logistic", **features)
    published = evaluate(
        coat_directory / "train.ascii", models, coat_directory / "propensities.ascii"
    )
    assert np.corrcoef(np.log(fitted.weights), np.log(published.weights))[0, 1] > 0.75
    differences = {record.estimator: record for record in fitted.differences}
    assert differences["SNIPS"].high < 0 < differences["Naive"].low


def test_naive_bayes_equals_a_worked_example():
    # 6 of 20 cells are logged: two 1s, a 3 and three 5s. The sample is 1, 1, 1, 3 and has no 5, so
    # its smoothed shares are 4/7, 2/7 and 1/7. The propensities are (2/20)/(4/7), (1/20)/(2/7),
    # and (3/20)/(1/7), which is above 1.
    log = np.zeros((4, 5))
    log.flat[:6] = [1, 1, 3, 5, 5, 5]
    sample = np.zeros((4, 5))
    sample.flat[-4:] = [1, 1, 1, 3]
    evaluation = evaluate(log, np.ones((4, 5)), "naive-bayes", random_sample=sample)
    assert 1 / evaluation.weights == approx([0.175, 0.175, 0.175, 1, 1, 1])
    assert evaluation.diagnostics.lowered_to_one == 3


@pytest.mark.parametrize("method", ["logistic", "popularity"])
def test_fitted_weights_sum_to_the_cell_count_of_each_user_and_item(method):
    rng = np.random.default_rng(0)
    shape = (120, 90)
    observed = rng.random(shape) < np.outer(rng.uniform(0.5, 0.8, 120), rng.uniform(0.6, 0.9, 90))
    log = observed * rng.integers(1, 6, shape)
    weights = np.zeros(shape)
    weights[observed] = evaluate(log, np.ones(shape), method).weights
    assert weights.sum(axis=1) == approx(90, rel=3e-3)
    assert weights.sum(axis=0) == approx(120, rel=3e-3)


def test_features_as_a_table_equal_the_matrix():
    population = RandomPopulation()
    log = population.draw_log()
    rng = np.random.default_rng(1)
    groups = rng.integers(0, 3, 30)
    one_hot_groups = np.eye(3)[groups]
    prices = rng.uniform(5, 50, (20, 1))

    def fit_weights(user_features=None, item_features=None):
        features = {"user_features": user_features, "item_features": item_features}
        return evaluate(log, population.models, "logistic", **features).weights

    expected = fit_weights(one_hot_groups, prices)
    user_table = pd.DataFrame({"user": range(30), "group": np.array(list("abc"))[groups]})
    user_table[::-1].to_csv("users.csv")
    item_table = pd.DataFrame({"item_id": range(20), "price": prices[:, 0]})
    weights_from_tables = fit_weights("users.csv", item_table)
    assert weights_from_tables == approx(expected, rel=1e-5)
    assert weights_from_tables != approx(fit_weights(), rel=1e-3)

    headerless_items = np.column_stack([np.arange(20), prices])[::-1]
    assert fit_weights(pd.DataFrame(one_hot_groups), headerless_items) == approx(expected)
    with pytest.raises(InputError, match="30 rows, but there are 20 items"):
        fit_weights("users.csv", one_hot_groups)
    with pytest.raises(InputError, match="no row for"):
        fit_weights("users.csv", item_table[:3])
