"""MF and the factorization machine, against dense NumPy."""

import numpy as np
import pytest
from pytest import approx

from mnarbench.learners.data import ITEM_AXIS
from mnarbench.learners.factorization import FM, MF
from tests.support.learners import (
    compute_fm_terms,
    compute_numerical_gradient,
    compute_problem_loss,
    create_context,
    create_random_problem,
    fit_and_predict,
    predict_all_cells,
    to_dense_matrix,
)
from tests.support.observations import create_observations


def predict_textbook_fm(data, parameters, global_offset):
    linear_term, interactions = compute_fm_terms(data, parameters, global_offset)
    return linear_term + interactions.sum(axis=2)


@pytest.mark.parametrize("shape", [(9, 7), (400, 3)])
@pytest.mark.parametrize("factors", [1, 3, 6, 7, 8, 20])  # around the SIMD block boundaries
def test_als_round_matches_dense_least_squares(shape, factors):
    data = create_observations(shape)
    problem = create_random_problem(data)
    model = MF(create_context(data, factors=factors))
    model.run_round(problem)

    user_embeddings, item_embeddings = model.embeddings
    user_count = len(user_embeddings)
    # Each user has two rows: one for the observed term, and one for the dense term.
    design = np.tile(np.column_stack([user_embeddings[:, :-1], np.ones(user_count)]), (2, 1))
    fixed_offsets = np.tile(model.global_offset + user_embeddings[:, -1], 2)
    dense_weights = np.full(shape, problem.dense_weight)
    dense_targets = predict_all_cells(problem.dense_targets[0], shape)
    weights = np.vstack([to_dense_matrix(data, problem.weight), dense_weights])
    targets = np.vstack([to_dense_matrix(data, problem.target), dense_targets])
    for item, embedding in enumerate(item_embeddings):
        sqrt_weights = np.sqrt(weights[:, item])
        matrix = np.vstack([sqrt_weights[:, None] * design, np.diag(model.penalty**0.5)])
        rhs = np.append(sqrt_weights * (targets[:, item] - fixed_offsets), np.zeros(factors + 1))
        expected_embedding = np.linalg.lstsq(matrix, rhs)[0]
        assert embedding == approx(expected_embedding)


def test_fm_matches_its_definition_and_descends_to_a_stationary_point():
    data = create_observations(with_features=True)
    problem = create_random_problem(data)
    model = FM(create_context(data))
    global_offset = np.zeros(1)  # an array, so that it can be perturbed in place

    def compute_loss():
        predictions = predict_textbook_fm(data, model.parameters, global_offset[0])
        penalty_loss = sum(
            (penalty * parameters**2).sum()
            for penalty, parameters in zip(model.penalties, model.parameters, strict=True)
        )
        return compute_problem_loss(problem, data, predictions) + penalty_loss

    losses = []
    for _ in range(600):
        model.run_round(problem)
        global_offset[0] = model.global_offset
        losses.append(compute_loss())

    assert (np.diff(losses) < 1e-10).all()
    expected_predictions = predict_textbook_fm(data, model.parameters, model.global_offset)
    assert predict_all_cells(model.create_predictor(), data.shape) == approx(expected_predictions)
    for array in [*model.parameters, global_offset]:
        assert abs(compute_numerical_gradient(compute_loss, array)).max() < 1e-3


@pytest.mark.parametrize("factors", [7, 8, 18])
def test_fm_round_solves_exactly_for_the_last_feature(factors):
    data = create_observations(with_features=True)
    problem = create_random_problem(data)
    model = FM(create_context(data, factors=factors))
    model.run_round(problem)
    feature_parameters = model.parameters[ITEM_AXIS][-1]
    feature_penalty = model.penalties[ITEM_AXIS][-1]

    def compute_loss():
        predictions = predict_textbook_fm(data, model.parameters, model.global_offset)
        penalty_loss = feature_penalty @ feature_parameters**2
        return compute_problem_loss(problem, data, predictions) + penalty_loss

    assert feature_parameters.all()
    assert compute_numerical_gradient(compute_loss, feature_parameters) == approx(0, abs=1e-6)


def test_fm_without_features_equals_mf():
    data = create_observations()
    assert fit_and_predict("FM", data) == approx(fit_and_predict("MF", data))
