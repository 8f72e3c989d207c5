"""Worlds with the long tails of MovieLens, in plain NumPy and independent of the package."""

from typing import NamedTuple

import numpy as np

# In MovieLens 100K, the standard deviations of the logarithm of a user's and of an item's number
# of ratings, and the correlation of the latter with the item's mean rating.
USER_SIGMA = 0.9
ITEM_SIGMA = 1.6
QUALITY_CORRELATION = 0.5
MAX_PROPENSITY = 0.95
RATING_SHARES = (0.20, 0.25, 0.28, 0.18, 0.09)
RANK = 4


class World(NamedTuple):
    """Three users × items arrays: the latent scores, the ratings and the true propensities."""

    score: np.ndarray
    rating: np.ndarray
    propensity: np.ndarray


def draw_world(rng, density, shape=(600, 900), user_sigma=USER_SIGMA, item_sigma=ITEM_SIGMA):
    """Draw ratings from 1 to 5, and propensities that depend on the user and the item alone.

    Args:
        rng: A NumPy generator.
        density: The expected fraction of logged cells.
        shape: The numbers of users and items.
        user_sigma, item_sigma: The standard deviations of log activity and of log popularity.
    """
    user_count, item_count = shape
    leniency = rng.normal(size=(user_count, 1))
    quality = rng.normal(size=item_count)
    taste = rng.normal(size=(user_count, RANK)) @ rng.normal(size=(RANK, item_count)) / RANK**0.5
    score = 0.4 * leniency + 0.5 * quality + 0.45 * taste + 0.62 * rng.normal(size=shape)
    rating = 1.0 + np.searchsorted(np.quantile(score, np.cumsum(RATING_SHARES[:-1])), score)

    activity = np.exp(user_sigma * rng.normal(size=(user_count, 1)))
    chance = np.sqrt(1 - QUALITY_CORRELATION**2) * rng.normal(size=item_count)
    popularity = np.exp(item_sigma * (QUALITY_CORRELATION * quality + chance))
    return World(score, rating, scale_to_density(activity * popularity, density))


def scale_to_density(rates, density):
    """Return propensities with the mean `density`: a multiple of `rates`, capped below 1."""
    scale = density / rates.mean()
    for _ in range(100):
        propensity = np.minimum(scale * rates, MAX_PROPENSITY)
        if propensity.mean() > (1 - 1e-6) * density:
            break
        scale *= density / propensity.mean()
    return propensity


def draw_mask(rng, propensity):
    """Return the user and item indices of a log in which each cell has its `propensity`."""
    return np.nonzero(rng.random(propensity.shape) < propensity)


def create_log(rating, users, items):
    """Return the cells `users`, `items` of `rating` as columns that `evaluate` reads."""
    return {"user": users, "item": items, "rating": rating[users, items]}


def train_factorization(rng, rating, propensity, rank=4, penalty=8.0, sweep_count=6):
    """Return all predictions of MF with offsets, fitted by ALS to a log of its own.

    Args:
        rng: Draws the training log and the initial factors.
        rating, propensity: Of all cells.
        rank, penalty, sweep_count: The settings of the model.
    """
    mask = (rng.random(rating.shape) < propensity).astype(float)
    mean = np.average(rating, weights=mask)
    residual = rating - mean
    item_factors = 0.1 * rng.normal(size=(rating.shape[1], rank))
    item_offsets = np.zeros(rating.shape[1])
    for _ in range(sweep_count):
        user_factors, user_offsets = _fit_rows(residual - item_offsets, mask, item_factors, penalty)
        item_factors, item_offsets = _fit_rows(
            residual.T - user_offsets, mask.T, user_factors, penalty
        )
    return mean + user_offsets[:, None] + item_offsets + user_factors @ item_factors.T


def _fit_rows(target, mask, column_factors, penalty):
    """Return the factors and the offset of each row of `target`, by ridge regression."""
    design = np.column_stack([column_factors, np.ones(len(column_factors))])
    width = design.shape[1]
    products = (design[:, :, None] * design[:, None, :]).reshape(len(design), -1)
    gram = (mask @ products).reshape(-1, width, width) + penalty * np.eye(width)
    solution = np.linalg.solve(gram, ((mask * target) @ design)[..., None])[..., 0]
    return solution[:, :-1], solution[:, -1]
