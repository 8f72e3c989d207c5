"""The neural factorization machine (NFM; He and Chua 2017).

It predicts μ + linear term + Σz + output_weights·relu(Wᵀz + b), where the *interaction vector* z
sums the elementwise products of the factors of each pair of a cell's ids and features. With output
weights of 0 it equals the factorization machine, from which it is initialized.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_kernel
from mnarbench._utils.optimize import minimize_lbfgs
from mnarbench.learners.base import FitContext, LeastSquaresProblem, Predictor
from mnarbench.learners.data import ITEM_AXIS, USER_AXIS, Observations
from mnarbench.learners.factorization import FM
from mnarbench.learners.low_rank import append_mean_row
from mnarbench.learners.settings import SearchSpace, create_geometric_spec, create_integer_spec

LBFGS_STEPS_PER_ROUND = 8
SAMPLED_CELLS_PER_RATING = 3  # The sample approximates the sum over all cells.
_CELLS_PER_BATCH = 128  # The hidden activations of a batch must fit in the CPU cache.


class NetworkParameters(NamedTuple):
    """The trainable parameters of the NFM, or a gradient with respect to them.

    Attributes:
        user_parameters, item_parameters: The `FM.parameters` of each axis.
        hidden_weights: The matrix W, with the bias b as its last row.
        output_weights: One weight for each hidden unit.
        global_offset: The constant μ, as an array of length 1.
    """

    user_parameters: Array
    item_parameters: Array
    hidden_weights: Array
    output_weights: Array
    global_offset: Array


class PooledNetwork(NamedTuple):
    """The network after each entity's features are pooled, or a gradient with respect to it.

    Attributes:
        users, items: A row for each entity: the sum of the factors of its id and features, the sum
            of their pairwise products, and its linear term. The users' linear terms include μ.
        hidden_weights, output_weights: As in `NetworkParameters`.
    """

    users: Array
    items: Array
    hidden_weights: Array
    output_weights: Array

    def predict(self, user: Array, item: Array) -> Array:
        """Predict each pair of `user` and `item` indices."""
        return _predict_in_batches(self, user, item)


class WeightedCells(NamedTuple):
    """Cells that define the loss Σ(weight·f² − 2·weighted_target·f) of the predictions f."""

    user: Array
    item: Array
    weight: Array
    weighted_target: Array


@compile_kernel
def _run_forward_pass(
    network: PooledNetwork, user: Array, item: Array
) -> tuple[Array, Array, Array]:
    """Return each cell's prediction, interaction vector with a 1 appended, and activations."""
    users, items, hidden_weights, output_weights = network
    factor_count = len(hidden_weights) - 1
    linear_column = 2 * factor_count
    fm_predictions = np.empty(len(user))
    interactions = np.empty((len(user), factor_count + 1))
    for cell in range(len(user)):
        user_index = user[cell]
        item_index = item[cell]
        fm_prediction = users[user_index, linear_column] + items[item_index, linear_column]
        for factor in range(factor_count):
            interactions[cell, factor] = (
                users[user_index, factor] * items[item_index, factor]
                + users[user_index, factor_count + factor]
                + items[item_index, factor_count + factor]
            )
            fm_prediction += interactions[cell, factor]
        fm_predictions[cell] = fm_prediction
        interactions[cell, factor_count] = 1
    activations = np.maximum(interactions @ hidden_weights, 0.0)
    return fm_predictions + activations @ output_weights, interactions, activations


@compile_kernel
def _predict_in_batches(network: PooledNetwork, user: Array, item: Array) -> Array:
    predictions = np.empty(len(user))
    for start in range(0, len(user), _CELLS_PER_BATCH):
        batch = slice(start, start + _CELLS_PER_BATCH)
        predictions[batch] = _run_forward_pass(network, user[batch], item[batch])[0]
    return predictions


@compile_kernel
def _accumulate_gradient(
    network: PooledNetwork, cells: WeightedCells, gradient: PooledNetwork
) -> float:
    """Add the gradient of the loss over `cells` to `gradient`, and return the loss.

    A variable d_x is the derivative of the loss with respect to x.
    """
    users, items, hidden_weights, output_weights = network
    d_users, d_items, d_hidden_weights, d_output_weights = gradient
    factor_count = len(hidden_weights) - 1
    linear_column = 2 * factor_count
    loss = 0.0
    for start in range(0, len(cells.user), _CELLS_PER_BATCH):
        batch = slice(start, start + _CELLS_PER_BATCH)
        user = cells.user[batch]
        item = cells.item[batch]
        weight = cells.weight[batch]
        weighted_target = cells.weighted_target[batch]
        predictions, interactions, activations = _run_forward_pass(network, user, item)
        loss += predictions @ (weight * predictions - 2 * weighted_target)

        d_predictions = 2 * (weight * predictions - weighted_target)
        d_output_weights += d_predictions @ activations
        d_preactivations = np.empty_like(activations)
        for cell in range(len(predictions)):
            for unit in range(len(output_weights)):
                d_activation = d_predictions[cell] * output_weights[unit]
                d_preactivations[cell, unit] = d_activation * (activations[cell, unit] > 0)
        d_hidden_weights += interactions.T @ d_preactivations
        d_hidden_inputs = d_preactivations @ hidden_weights.T
        for cell in range(len(predictions)):
            user_index = user[cell]
            item_index = item[cell]
            d_users[user_index, linear_column] += d_predictions[cell]
            d_items[item_index, linear_column] += d_predictions[cell]
            for factor in range(factor_count):
                d_interaction = d_hidden_inputs[cell, factor] + d_predictions[cell]
                d_users[user_index, factor] += d_interaction * items[item_index, factor]
                d_items[item_index, factor] += d_interaction * users[user_index, factor]
                d_users[user_index, factor_count + factor] += d_interaction
                d_items[item_index, factor_count + factor] += d_interaction
    return loss


class _PoolingLayer:
    """Maps the `FM.parameters` of one axis to its rows of a `PooledNetwork`."""

    def __init__(self, feature_matrix: sparse.csc_array) -> None:
        self._features = feature_matrix.tocsr()
        self._squared_features = self._features.multiply(self._features)
        # SciPy takes longer to transpose a small matrix than to multiply by it.
        self._features_transposed = self._features.T
        self._squared_features_transposed = self._squared_features.T

    def pool_parameters(self, parameters: Array) -> Array:
        """Compute the pooled row of each entity from `parameters`."""
        sums = self._features @ parameters
        factor_sums = sums[:, :-1]
        sums_of_squares = self._squared_features @ parameters[:, :-1] ** 2
        pairwise_products = (factor_sums**2 - sums_of_squares) / 2
        return np.hstack([factor_sums, pairwise_products, sums[:, -1:]])

    def backpropagate_gradient(self, parameters: Array, pooled: Array, d_pooled: Array) -> Array:
        """Convert `d_pooled`, a gradient at the rows `pooled`, into a gradient at `parameters`."""
        factor_count = parameters.shape[1] - 1
        d_products = d_pooled[:, factor_count:-1]
        d_factor_sums = d_pooled[:, :factor_count] + d_products * pooled[:, :factor_count]
        d_sums = np.column_stack([d_factor_sums, d_pooled[:, -1]])
        gradient: Array = self._features_transposed @ d_sums
        gradient[:, :-1] -= parameters[:, :-1] * (self._squared_features_transposed @ d_products)
        return gradient

    def estimate_curvature(self, entity: Array, weight: Array) -> Array:
        """Approximate the loss's second derivative for each id and feature, as a column.

        `entity` and `weight` are the index on this axis and the weight of each cell.
        """
        weight_by_entity = np.bincount(entity, weight, minlength=self._features.shape[0])
        curvature: Array = self._squared_features_transposed @ weight_by_entity
        return curvature[:, None]


class NFM:
    """A factorization machine with one hidden layer.

    The first two thirds of the setting `rounds` fit only the FM, by alternating least squares. All
    later rounds update the complete network by L-BFGS.
    """

    parameters: NetworkParameters  # assigned by the first round

    def __init__(self, context: FitContext) -> None:
        self._context = context
        self._fm = FM(context)
        self._completed_rounds = 0
        self._user_pooling = _PoolingLayer(self._fm.feature_matrices[USER_AXIS])
        self._item_pooling = _PoolingLayer(self._fm.feature_matrices[ITEM_AXIS])
        factor_count = int(context.settings["factors"])
        unit_count = int(context.settings["hidden"])
        # The penalty shrinks the hidden weights toward these values. Shrunk toward 0, the layer
        # would never learn.
        self._initial_hidden_weights = context.rng.normal(0, 1, (factor_count + 1, unit_count))
        self._initial_hidden_weights[-1] *= 0.5

    @staticmethod
    def get_search_space(data: Observations) -> SearchSpace:
        return FM.get_search_space(data) | {
            "network_penalty": create_geometric_spec(4096, ratio=4, step_count=5),
            "hidden": create_integer_spec(16),
        }

    def run_round(self, problem: LeastSquaresProblem) -> None:
        """Update the FM or, in a later round, the complete network to fit `problem`."""
        fm_round_count = max(self._context.settings["rounds"] * 2 // 3, 1)
        if self._completed_rounds < fm_round_count:
            self._run_fm_round(problem)
        else:
            self._run_lbfgs_round(problem)
        self._completed_rounds += 1

    def create_predictor(self) -> Predictor:
        if not self._completed_rounds or not self.parameters.output_weights.any():
            return self._fm.create_predictor()
        network = self._pool_network(self.parameters)
        return network._replace(
            users=append_mean_row(network.users), items=append_mean_row(network.items)
        )

    def build_weighted_cells(self, problem: LeastSquaresProblem) -> WeightedCells:
        """Express `problem` as a sum over cells, with a random sample for its dense term."""
        data = self._context.data
        weighted_target = problem.weight * problem.target
        if not problem.dense_weight:
            return WeightedCells(data.user, data.item, problem.weight, weighted_target)
        sample_size = SAMPLED_CELLS_PER_RATING * len(data)
        user, item = data.sample_matrix_cells(sample_size, self._context.rng)
        total_weight = problem.dense_weight * data.shape[0] * data.shape[1]
        weight = np.full(len(user), total_weight / len(user))
        target = sum(predictor.predict(user, item) for predictor in problem.dense_targets)
        return WeightedCells(
            user=np.append(data.user, user),
            item=np.append(data.item, item),
            weight=np.append(problem.weight, weight),
            weighted_target=np.append(weighted_target, weight * target),
        )

    def compute_loss_and_gradient(
        self, cells: WeightedCells, parameter_arrays: list[Array]
    ) -> tuple[float, list[Array]]:
        """Compute the penalized loss over `cells`, and its gradient at `parameter_arrays`.

        `parameter_arrays` and the gradient hold the fields of `NetworkParameters`, in order.
        """
        parameters = NetworkParameters(*parameter_arrays)
        network = self._pool_network(parameters)
        d_network = PooledNetwork(*map(np.zeros_like, network))
        loss = _accumulate_gradient(network, cells, d_network)
        gradient = NetworkParameters(
            user_parameters=self._user_pooling.backpropagate_gradient(
                parameters.user_parameters, network.users, d_network.users
            ),
            item_parameters=self._item_pooling.backpropagate_gradient(
                parameters.item_parameters, network.items, d_network.items
            ),
            hidden_weights=d_network.hidden_weights,
            output_weights=d_network.output_weights,
            global_offset=d_network.users[:, -1].sum(keepdims=True),
        )

        user_penalty, item_penalty = self._fm.penalties
        network_penalty = self._context.settings["network_penalty"]
        hidden_deviation = parameters.hidden_weights - self._initial_hidden_weights
        loss += _apply_penalty(user_penalty, parameters.user_parameters, gradient.user_parameters)
        loss += _apply_penalty(item_penalty, parameters.item_parameters, gradient.item_parameters)
        loss += _apply_penalty(network_penalty, hidden_deviation, gradient.hidden_weights)
        loss += _apply_penalty(network_penalty, parameters.output_weights, gradient.output_weights)
        return loss, list(gradient)

    def _run_fm_round(self, problem: LeastSquaresProblem) -> None:
        self._fm.run_round(problem)
        unit_count = self._initial_hidden_weights.shape[1]
        self.parameters = NetworkParameters(
            user_parameters=self._fm.parameters[USER_AXIS],
            item_parameters=self._fm.parameters[ITEM_AXIS],
            hidden_weights=self._initial_hidden_weights,
            output_weights=np.zeros(unit_count),
            global_offset=np.array([self._fm.global_offset]),
        )

    def _run_lbfgs_round(self, problem: LeastSquaresProblem) -> None:
        cells = self.build_weighted_cells(problem)
        objective = partial(self.compute_loss_and_gradient, cells)
        curvature = self._estimate_curvature(cells)
        solution = minimize_lbfgs(objective, self.parameters, curvature, LBFGS_STEPS_PER_ROUND)
        self.parameters = NetworkParameters(*solution)

    def _estimate_curvature(self, cells: WeightedCells) -> list[Array | float]:
        """Approximate the loss's second derivative for each field of `NetworkParameters`."""
        user_penalty, item_penalty = self._fm.penalties
        network_penalty = self._context.settings["network_penalty"]
        total_weight = cells.weight.sum()
        return [
            self._user_pooling.estimate_curvature(cells.user, cells.weight) + user_penalty,
            self._item_pooling.estimate_curvature(cells.item, cells.weight) + item_penalty,
            0.01 * total_weight + network_penalty,
            total_weight + network_penalty,
            total_weight,
        ]

    def _pool_network(self, parameters: NetworkParameters) -> PooledNetwork:
        users = self._user_pooling.pool_parameters(parameters.user_parameters)
        items = self._item_pooling.pool_parameters(parameters.item_parameters)
        users[:, -1] += parameters.global_offset
        return PooledNetwork(users, items, parameters.hidden_weights, parameters.output_weights)


def _apply_penalty(penalty: Array | float, deviation: Array, gradient: Array) -> float:
    """Return Σ penalty·deviation², and add its derivative to `gradient` in place."""
    gradient += 2 * penalty * deviation
    return float((penalty * deviation**2).sum())
