"""Random samples and held-out ratings as they are really drawn, for the coverage table.

Each generator of `SITUATIONS` takes the number of logs and a NumPy generator. For each log it
yields the arguments of `mnarbench.evaluate`, and the truth for the population that it will state.
If `evaluate` selects that population by a test, the truth is a function of its diagnostics.
"""

from functools import partial

import numpy as np
from dense_worlds import create_log, draw_mask, draw_world, train_factorization

import mnarbench

DENSITY = 0.05
UNIFORM_CELL_COUNT = 2400
CUTOFF = 10


def draw_items_for_users(rng, users, item_count, items_per_user):
    """Return the user and item indices of `items_per_user` random items for each of `users`."""
    items = rng.random((len(users), item_count)).argsort(axis=1)[:, :items_per_user]
    return np.repeat(users, items_per_user), items.ravel()


def draw_uniform_cells(rng, activity, item_count):
    """Return the cells of a uniform sample."""
    shape = (len(activity), item_count)
    flat_indices = rng.choice(np.prod(shape), UNIFORM_CELL_COUNT, replace=False)
    return np.unravel_index(flat_indices, shape)


def draw_for_every_user(rng, activity, item_count):
    """Return 16 items for every user, as in Coat."""
    return draw_items_for_users(rng, np.arange(len(activity)), item_count, 16)


def draw_for_random_users(rng, activity, item_count):
    """Return 40 items for a random tenth of the users."""
    users = rng.choice(len(activity), len(activity) // 10, replace=False)
    return draw_items_for_users(rng, users, item_count, 40)


def draw_for_active_users(rng, activity, item_count):
    """Return 10 items for the most active third of the users."""
    users = np.flatnonzero(activity > np.quantile(activity, 2 / 3))
    return draw_items_for_users(rng, users, item_count, 10)


def draw_for_few_users(rng, activity, item_count):
    """Return 30 items for each of 20 random users."""
    users = rng.choice(len(activity), 20, replace=False)
    return draw_items_for_users(rng, users, item_count, 30)


def draw_for_few_active_users(rng, activity, item_count):
    """Return 15 items for each of 30 random users among the most active three quarters."""
    eligible_users = np.flatnonzero(activity > np.quantile(activity, 1 / 4))
    users = rng.choice(eligible_users, 30, replace=False)
    return draw_items_for_users(rng, users, item_count, 15)


def draw_shared_items(rng, activity, item_count):
    """Return the same 8 random items for every user."""
    items = rng.choice(item_count, 8, replace=False)
    return np.repeat(np.arange(len(activity)), len(items)), np.tile(items, len(activity))


def generate_random_samples(draw_sample, log_count, rng, noise_std=0.0):
    """Yield logs with a random sample, for the MSE of one trained model.

    Args:
        draw_sample: Returns the user and item indices of the sample.
        log_count, rng: The number of logs, and the source of all randomness.
        noise_std: That of noise on a typical user's predictions. Less active users get more.
    """
    world = draw_world(rng, DENSITY)
    predictions = train_factorization(rng, world.rating, world.propensity)
    if noise_std:
        user_propensity = world.propensity.mean(axis=1, keepdims=True)
        user_std = noise_std * np.sqrt(np.median(user_propensity) / user_propensity)
        predictions += user_std * rng.normal(size=predictions.shape)
    errors = (predictions - world.rating) ** 2
    user_count, item_count = errors.shape
    for _ in range(log_count):
        users, items = draw_mask(rng, world.propensity)
        activity = np.bincount(users, minlength=user_count)
        sampled_cells = draw_sample(rng, activity, item_count)
        arguments = {
            "log": create_log(world.rating, users, items),
            "predictions": predictions,
            "random_sample": create_log(world.rating, *sampled_cells),
            "first_id": 0,
        }
        yield arguments, partial(compute_stated_mean, errors, sampled_cells)


def compute_stated_mean(errors, sampled_cells, diagnostics):
    """Return the mean of `errors` over all users and items or, if stated, the sampled ones."""
    users, items = sampled_cells
    if diagnostics.omitted_users:
        errors = errors[np.unique(users)]
    if diagnostics.omitted_items:
        errors = errors[:, np.unique(items)]
    return errors.mean()


def compute_unfitted_mse(predictions, rating, is_fitted):
    """Return the MSE over the cells outside the mask `is_fitted`."""
    return np.mean((predictions - rating)[~is_fitted] ** 2)


def compute_unfitted_dcg(predictions, rating, is_fitted):
    """Return the mean DCG of each user's top `CUTOFF` among the cells outside `is_fitted`."""
    scores = np.where(is_fitted, -np.inf, predictions)
    # Clipped predictions have ties. Each tied cell gets the mean discount of their ranks.
    discounts = np.zeros(rating.shape[1])
    discounts[:CUTOFF] = 1 / np.log2(np.arange(2, CUTOFF + 2))
    total = 0.0
    for user_scores, user_ratings in zip(scores, rating, strict=True):
        order = np.argsort(-user_scores)
        _, tie_group = np.unique(user_scores[order], return_inverse=True)
        mean_discounts = np.bincount(tie_group, discounts) / np.bincount(tie_group)
        total += mean_discounts[tie_group] @ user_ratings[order]
    return total / len(rating)


def generate_held_out_logs(loss, compute_truth, log_count, rng):
    """Yield logs with exact propensities, each with the MF that `train` fits to nine tenths."""
    world = draw_world(rng, DENSITY)
    all_users, all_items = np.indices(world.rating.shape).reshape(2, -1)
    for _ in range(log_count):
        log = create_log(world.rating, *draw_mask(rng, world.propensity))
        seed = int(rng.integers(2**31))
        model = mnarbench.train(log, "MF", "uniform", search=False, seed=seed, seeds=1).model()
        is_fitted = np.zeros(world.rating.shape, bool)
        fitted_users, fitted_items = model.fitted_cells
        is_fitted[fitted_users.astype(int), fitted_items.astype(int)] = True
        predictions = model.predict(all_users, all_items).reshape(is_fitted.shape)
        arguments = {
            "log": log,
            "predictions": model,
            "propensities": world.propensity,
            "loss": loss,
            "first_id": 0,
        }
        yield arguments, compute_truth(predictions, world.rating, is_fitted)


SITUATIONS = {
    "a random sample of 2,400 cells": partial(generate_random_samples, draw_uniform_cells),
    "a random sample of 16 items for every user": partial(
        generate_random_samples, draw_for_every_user
    ),
    "a random sample of 40 items for 10% of users": partial(
        generate_random_samples, draw_for_random_users
    ),
    "a random sample of active users alone": partial(
        generate_random_samples, draw_for_active_users
    ),
    "a random sample of 30 active users, skewed errors": partial(
        generate_random_samples, draw_for_few_active_users, noise_std=0.6
    ),
    "a random sample of 20 users, skewed errors": partial(
        generate_random_samples, draw_for_few_users, noise_std=0.6
    ),
    "a random sample of the same 8 items for every user": partial(
        generate_random_samples, draw_shared_items
    ),
    "a model from `train`, held-out MSE": partial(
        generate_held_out_logs, "mse", compute_unfitted_mse
    ),
    "a model from `train`, held-out DCG@10": partial(
        generate_held_out_logs, f"dcg@{CUTOFF}", compute_unfitted_dcg
    ),
}
