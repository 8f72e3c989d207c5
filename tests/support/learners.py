"""Helpers that fit learners, and dense NumPy references for their mathematics."""

import numpy as np

from mnarbench._utils.parallel import ThreadPool
from mnarbench.learners.base import FitContext, LeastSquaresProblem
from mnarbench.learners.fitting import fit_learner
from mnarbench.learners.low_rank import LowRankPredictor
from mnarbench.learners.presets import LEARNERS
from mnarbench.learners.search import get_initial_settings

SETTINGS = {
    "factors": 3,
    "rounds": 3,
    "penalty": 0.7,
    "offset_penalty": 0.4,
    "feature_penalty": 2,
    "network_penalty": 0.3,
    "hidden": 4,
    "selection_penalty": 3,
    "joint_rounds": 1,
    "pattern_features": 0,
    "imputation_penalty": 0.5,
    "imputation_offset_penalty": 1,
    "omega": 0.2,
    "gamma": 2,
    "bias_share": 0.3,
}


def create_context(data, **overrides):
    return FitContext(data, SETTINGS | overrides, np.random.default_rng(1))


def create_random_problem(data):
    """Create a problem with random weights and a random dense target of rank 2."""
    rng = np.random.default_rng(2)
    user_factors, item_factors = (rng.normal(size=(count + 1, 2)) for count in data.shape)
    return LeastSquaresProblem(
        weight=rng.uniform(0, 2, len(data)),
        target=data.rating,
        dense_weight=0.3,
        dense_targets=(LowRankPredictor(user_factors, item_factors),),
    )


def fit_preset(name, data, threads=None, seed=0, **fixed):
    """Fit the built-in learner `name` with its initial settings, except for those in `fixed`."""
    learner = LEARNERS[name]
    settings = get_initial_settings(learner.get_search_space(data), fixed)
    return fit_learner(learner, data, settings, seed, threads or ThreadPool())


def fit_and_predict(name, data, **options):
    """Return the prediction matrix of `fit_preset`."""
    return predict_all_cells(fit_preset(name, data, **options), data.shape)


def predict_all_cells(predictor, shape):
    user, item = np.indices(shape, np.int32).reshape(2, -1)
    return predictor.predict(user, item).reshape(shape)


def to_dense_matrix(data, values):
    """Return a matrix with `values` in the observed cells of `data`, and 0 elsewhere."""
    matrix = np.zeros(data.shape)
    matrix[data.user, data.item] = values
    return matrix


def compute_problem_loss(problem, data, predictions):
    """Evaluate the definition of a `LeastSquaresProblem` at the matrix `predictions`."""
    observed_loss = problem.weight @ (predictions[data.user, data.item] - problem.target) ** 2
    dense_target = sum(predict_all_cells(target, data.shape) for target in problem.dense_targets)
    return observed_loss + problem.dense_weight * ((predictions - dense_target) ** 2).sum()


def assert_problem_matches_loss(problem, data, compute_expected_loss):
    """Assert that both losses differ only by a constant, at several random prediction matrices."""
    differences = [
        compute_problem_loss(problem, data, predictions) - compute_expected_loss(predictions)
        for predictions in np.random.default_rng(0).normal(size=(4, *data.shape))
    ]
    assert np.ptp(differences) < 1e-9


def compute_fm_terms(data, parameters_by_axis, global_offset):
    """Evaluate the textbook factorization machine on every cell.

    Returns:
        The linear term, and for each factor the sum over all pairs of a cell's ids and features.
    """
    user_inputs, item_inputs = (
        np.hstack([np.eye(count), features])
        for count, features in zip(data.shape, data.features, strict=True)
    )
    inputs = np.array([[np.append(user, item) for item in item_inputs] for user in user_inputs])
    parameters = np.vstack(parameters_by_axis)
    factors = parameters[:, :-1]
    is_pair = np.triu(np.ones((len(parameters), len(parameters))), 1)
    pair_products = is_pair[:, :, None] * factors[:, None] * factors[None]
    interactions = np.einsum("uia,uib,abk->uik", inputs, inputs, pair_products)
    return global_offset + inputs @ parameters[:, -1], interactions


def compute_numerical_gradient(compute_loss, array, step=1e-5):
    """Compute central differences by perturbing `array`, which `compute_loss()` reads, in place."""
    gradient = np.empty(array.shape)
    for index in np.ndindex(array.shape):
        original_value = array[index]
        array[index] = original_value + step
        upper_loss = compute_loss()
        array[index] = original_value - step
        lower_loss = compute_loss()
        array[index] = original_value
        gradient[index] = (upper_loss - lower_loss) / (2 * step)
    return gradient
