"""A reference fit of MF and FM by a general-purpose minimizer."""

import numpy as np
from scipy.optimize import minimize


def minimize_with_scipy(data, compute_loss, penalty, offset_penalty, factor_count, feature_penalty):
    """Return the score matrix of the FM that minimizes `compute_loss(scores)` plus the penalties.

    `compute_loss` returns the loss and its gradient. Without features in `data`, the FM is MF.
    """
    user_inputs, item_inputs = (
        np.eye(count) if features is None else np.hstack([np.eye(count), features])
        for count, features in zip(data.shape, data.features, strict=True)
    )
    inputs = np.array([np.append(user, item) for user in user_inputs for item in item_inputs])
    multipliers = np.concatenate(
        [
            np.where(np.arange(axis_inputs.shape[1]) < len(axis_inputs), 1, feature_penalty)
            for axis_inputs in (user_inputs, item_inputs)
        ]
    )
    penalties = np.outer(multipliers, [penalty] * factor_count + [offset_penalty])

    def compute_scores(vector):
        parameters = vector[1:].reshape(penalties.shape)
        factors = parameters[:, :-1]
        interactions = ((inputs @ factors) ** 2 - inputs**2 @ factors**2).sum(axis=1) / 2
        return (vector[0] + inputs @ parameters[:, -1] + interactions).reshape(data.shape)

    def compute_objective(vector):
        parameters = vector[1:].reshape(penalties.shape)
        factors = parameters[:, :-1]
        loss, d_scores = compute_loss(compute_scores(vector))
        d_scores = d_scores.reshape(-1, 1)
        d_factors = inputs.T @ (d_scores * (inputs @ factors)) - (inputs**2).T @ d_scores * factors
        d_parameters = np.hstack([d_factors, inputs.T @ d_scores]) + 2 * penalties * parameters
        return loss + (penalties * parameters**2).sum(), np.append(d_scores.sum(), d_parameters)

    start = np.random.default_rng(3).normal(0, 0.1, 1 + penalties.size)
    options = {"ftol": 0, "gtol": 1e-9}
    result = minimize(compute_objective, start, jac=True, method="L-BFGS-B", options=options)
    return compute_scores(result.x)
