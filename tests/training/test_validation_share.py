"""Selecting the settings on a part of the random test set."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import mnarbench
from tests.support.training import FAST_OPTIONS, create_constant_predictor, to_rating_table

LEVELS = np.arange(1, 5, 0.25).tolist()


@mnarbench.learner(level=LEVELS)
def fit_constant(log, level):
    return create_constant_predictor(level)


@pytest.fixture
def test_table(dataset):
    return to_rating_table(dataset.test * (dataset.log == 0))


def to_cell_set(users, items):
    return set(zip(map(int, users), map(int, items), strict=True))


def test_search_fits_the_whole_log_and_scores_the_validation_ratings(dataset, test_table):
    log_sizes = set()

    @mnarbench.learner(level=LEVELS)
    def fit_and_record(log, level):
        log_sizes.add(len(log.rating))
        return create_constant_predictor(level)

    options = {"test": test_table, "validation_share": 0.2, "save_held_out": "rest.csv"}
    training = mnarbench.train("log.npy", fit_and_record, "p.npy", **options)
    rest = pd.read_csv("rest.csv").drop(columns="propensity")
    validation = pd.concat([test_table, rest]).drop_duplicates(keep=False)
    assert len(validation) == round(0.2 * len(test_table)) == len(test_table) - len(rest)
    assert log_sizes == {np.count_nonzero(dataset.log)}

    losses = {level: ((validation.rating - level) ** 2).mean() for level in LEVELS}
    best_level = min(losses, key=losses.get)
    (score,) = training.scores
    assert score.settings == {"level": best_level}
    assert score.validation_mse == approx(losses[best_level])
    assert score.mse == approx(((rest.rating - best_level) ** 2).mean())
    report = training.report("markdown")
    assert report.count("on a separate validation set, 20% of the random ratings") == 2
    assert "cross-validation" not in report


def test_sample_validation_and_test_are_disjoint(dataset, test_table):
    samples = []

    @mnarbench.learner(level=[2, 3])
    def fit_and_record(log, level):
        samples.append(to_cell_set(log.random_sample.user, log.random_sample.item))
        return create_constant_predictor(level)

    options = {"sample_share": 0.1, "validation_share": 0.3, "save_held_out": "rest.csv"}
    training = mnarbench.train("log.npy", fit_and_record, test=test_table, **options)
    rest = pd.read_csv("rest.csv")
    seen_cells = to_cell_set(*training.model().fitted_cells) - to_cell_set(*dataset.log.nonzero())
    assert len(samples[0]) == round(0.1 * len(test_table))
    assert len(seen_cells - samples[0]) == round(0.3 * len(test_table))
    assert seen_cells ^ to_cell_set(rest.user, rest.item) == to_cell_set(
        test_table.user, test_table.item
    )
    assert len(seen_cells) + len(rest) == len(test_table)


def test_each_seed_draws_its_own_validation_set(dataset, test_table):
    log = to_rating_table(dataset.log)
    test_table["user"] += 5  # Some users are not in the log.
    options = {"test": test_table, "validation_share": 0.2, "threshold": 3, "metric": "ndcg@2"}
    options["fixed"] = {"factors": 2, "rounds": 2, "penalty": 3}
    training = mnarbench.train(log, "MF", seeds=2, **options)
    single = mnarbench.train(log, "MF", seed=1, **options)
    assert training.scores[1] == single.scores[0]
    assert pickle.loads(pickle.dumps(training)).report() == training.report()


def test_stored_search_is_not_reused_for_another_selection(dataset):
    options = {"test": "test.npy", "fixed": {"factors": 2, "rounds": 2, "penalty": 3}}
    for share in None, 0.2, 0.4:
        stored = mnarbench.train(
            "log.npy", "MF", validation_share=share, results="results", **options
        )
        fresh = mnarbench.train("log.npy", "MF", validation_share=share, **options)
        assert stored.scores == fresh.scores
        assert mnarbench.load_training().report() == fresh.report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": None}, "`validation_share` needs `test`"),
        (FAST_OPTIONS, "cannot be combined with `search=False`"),
        ({"validation_share": 1}, "`validation_share=1` does not split"),
        ({"validation_share": "0.1"}, "`validation_share` must be a number"),
        ({"sample_share": 0.8}, "leave no rating"),
        ({"validation_share": 0.002, "threshold": 3, "metric": "auc"}, "undefined on the valid"),
    ],
)
def test_invalid_options_are_rejected(dataset, options, message):
    options = {"test": "test.npy", "validation_share": 0.2} | options
    with pytest.raises(mnarbench.InputError, match=message):
        mnarbench.train("log.npy", fit_constant, **options)
