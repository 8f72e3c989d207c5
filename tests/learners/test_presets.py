"""The contract that every built-in learner must satisfy."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from mnarbench._utils.parallel import open_thread_pool
from mnarbench.learners.presets import LEARNERS
from tests.support.learners import fit_and_predict, fit_preset, predict_all_cells
from tests.support.observations import create_observations

DATA = create_observations((220, 30), with_features=True)


@pytest.fixture(scope="module", params=LEARNERS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    return fit_on_threads(name, thread_count=1, seed=0)


def fit_on_threads(name, thread_count, seed):
    with open_thread_pool(thread_count) as threads:
        return fit_preset(name, DATA, threads, seed, rounds=3)


def predict_matrix(model):
    return predict_all_cells(model, DATA.shape)


def test_thread_count_does_not_change_the_model(name, model):
    parallel_model = fit_on_threads(name, thread_count=3, seed=0)
    assert (predict_matrix(parallel_model) == predict_matrix(model)).all()


def test_seed_changes_the_model(name, model):
    reseeded_model = fit_on_threads(name, thread_count=1, seed=1)
    assert (predict_matrix(reseeded_model) != predict_matrix(model)).any()


def test_predictions_are_within_the_rating_range(model):
    predictions = predict_matrix(model)
    assert predictions.min() >= 1
    assert predictions.max() <= 5


def test_model_can_be_pickled(model):
    restored_model = pickle.loads(pickle.dumps(model))
    assert (predict_matrix(restored_model) == predict_matrix(model)).all()


def test_unknown_users_and_items_are_predicted_near_the_mean(model):
    predictions = model.predict(np.array([-1, -1, 0]), np.array([-1, 0, -1]))
    assert predictions == approx([3, 3, 3], abs=0.9)


def test_constant_ratings_are_reproduced(name):
    data = create_observations()
    constant_data = replace(data, rating=np.full(len(data), 4.0))
    assert fit_and_predict(name, constant_data, rounds=3) == approx(4)
