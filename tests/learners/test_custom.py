"""A user's function as a learner."""

import pickle

import numpy as np
import pytest
from pytest import approx

import mnarbench
from mnarbench import InputError
from mnarbench._utils.parallel import ThreadPool
from mnarbench.learners.custom import CustomLearner
from mnarbench.learners.fitting import fit_learner
from mnarbench.plugins.plugin import Plugin
from tests.support.observations import create_observations

DATA = create_observations((50, 20))


def fit_function(function, **settings):
    learner = CustomLearner(Plugin.load(function), weighted=False)
    return fit_learner(learner, DATA, settings, 0, ThreadPool())


def test_scores_are_not_clipped_and_an_unknown_user_gets_the_mean():
    def fit_index_model(log, repeats=2):
        def predict(user, item):
            return len(range(repeats)) * 1e4 * user + item  # `range` requires an int.

        return predict

    model = pickle.loads(pickle.dumps(fit_function(fit_index_model, repeats=1.0)))
    assert model.predict_scores(np.array([3, -1]), np.array([2, 2])) == approx([30_002, 245_002])
    assert model.predict(np.array([3]), np.array([2])) == [5]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: None, r"must work as f\(log"),
        (lambda log, rate: None, "missing a required argument: 'rate'"),
        (mnarbench.learner(typo=[1])(lambda log: None), "unexpected keyword argument 'typo'"),
        (lambda log: 1 / 0, "ZeroDivisionError"),
        (lambda log: np.ones(log.shape), "must return a function"),
        (lambda log: lambda user, item: user[99_999], "IndexError"),
        (lambda log: lambda user, item: None, "array of numbers, not NoneType"),
        (lambda log: lambda user, item: np.ones(log.shape), r"shape \(50, 20\)"),
        (lambda log: lambda user, item: 1 / user, "returned inf for user 0"),
    ],
)
def test_error_of_a_faulty_learner_names_its_line(function, message):
    with pytest.raises(InputError, match=rf"test_custom.py, line \d+: .*{message}"):
        fit_function(function).predict(DATA.user, DATA.item)


@pytest.mark.parametrize("grid", [3, [], ["adam"], [np.nan]])
def test_grid_must_be_a_list_of_finite_numbers(grid):
    with pytest.raises(InputError, match="the setting rate needs a list of numbers"):
        mnarbench.learner(rate=grid)
