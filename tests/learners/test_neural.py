"""The neural factorization machine, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.learners.neural import NFM, NetworkParameters
from tests.support.learners import (
    compute_fm_terms,
    compute_numerical_gradient,
    compute_problem_loss,
    create_context,
    create_random_problem,
    predict_all_cells,
)
from tests.support.observations import create_observations

DATA = create_observations(with_features=True)
PROBLEM = create_random_problem(DATA)


@pytest.fixture
def model():
    """An NFM with random parameters."""
    nfm = NFM(create_context(DATA))
    nfm.run_round(PROBLEM)
    rng = np.random.default_rng(3)
    random_arrays = [rng.normal(0, 0.5, array.shape) for array in nfm.parameters]
    nfm.parameters = NetworkParameters(*random_arrays)
    return nfm


def predict_textbook_nfm(parameters):
    fm_parameters = parameters.user_parameters, parameters.item_parameters
    linear_term, interactions = compute_fm_terms(DATA, fm_parameters, parameters.global_offset[0])
    preactivations = interactions @ parameters.hidden_weights[:-1] + parameters.hidden_weights[-1]
    network_term = np.maximum(preactivations, 0) @ parameters.output_weights
    return linear_term + interactions.sum(axis=2) + network_term


def test_predictions_match_the_definition(model):
    expected = predict_textbook_nfm(model.parameters)
    assert predict_all_cells(model.create_predictor(), DATA.shape) == approx(expected)


def test_weighted_cells_match_the_problem_up_to_a_constant(model):
    predictions = predict_textbook_nfm(model.parameters)
    cells = model.build_weighted_cells(PROBLEM)
    cell_predictions = predictions[cells.user, cells.item]
    loss = cells.weight @ cell_predictions**2 - 2 * cells.weighted_target @ cell_predictions
    constant = compute_problem_loss(PROBLEM, DATA, np.zeros(DATA.shape))
    assert loss == approx(compute_problem_loss(PROBLEM, DATA, predictions) - constant)


def test_gradient_matches_finite_differences(model):
    cells = model.build_weighted_cells(PROBLEM)

    def compute_loss():
        return model.compute_loss_and_gradient(cells, model.parameters)[0]

    _, gradients = model.compute_loss_and_gradient(cells, model.parameters)
    for array, gradient in zip(model.parameters, gradients, strict=True):
        assert gradient == approx(compute_numerical_gradient(compute_loss, array), abs=1e-4)
