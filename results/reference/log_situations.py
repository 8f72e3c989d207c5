"""Logs with long tails and rare labels, for the coverage table.

Each generator of `SITUATIONS` takes the number of logs and a NumPy generator. For each log it
yields the arguments of `mnarbench.evaluate`, and the truth for the population that it will state.
"""

from functools import partial

import numpy as np
from dense_worlds import create_log, draw_mask, draw_world, scale_to_density, train_factorization

SHAPE = (400, 600)
LOGS_PER_WORLD = 25
CUTOFF = 10
RATING_EFFECT = 1.6  # One more point of rating multiplies the propensity by this.


def get_ratings(world):
    """Return the ratings from 1 to 5."""
    return world.rating


def compute_labels(positive_share, world):
    """Return 1 for the `positive_share` of cells with the highest scores, and otherwise 0."""
    return 1.0 * (world.score > np.quantile(world.score, 1 - positive_share))


def compute_watch_time(world):
    """Return log-normal values, whose logarithm has a standard deviation of 1."""
    return np.exp(world.score)


def train_item_means(rng, rating, propensity):
    """Return each item's smoothed mean in a log of its own. Rare items get the extreme ones."""
    mask = rng.random(rating.shape) < propensity
    means = ((rating * mask).sum(axis=0) + rating[mask].mean()) / (mask.sum(axis=0) + 1)
    return means + 1e-6 * rng.random(rating.shape)


def compute_cell_values(loss, predictions, rating):
    """Return each cell's term of `loss`. Their mean over all cells is the metric."""
    if loss == "mse":
        return (predictions - rating) ** 2
    if loss == "log":
        return -np.log(np.where(rating == 1, predictions, 1 - predictions))
    rank = 1 + (-predictions).argsort(axis=1).argsort(axis=1)
    return rating * (rank <= CUTOFF) / np.log2(rank + 1) * rating.shape[1]


def generate_logs(
    log_count,
    rng,
    density=0.05,
    propensities="exact",
    compute_ratings=get_ratings,
    loss="mse",
    rating_effect=1.0,
    population=None,
    train_model=train_factorization,
):
    """Yield logs, each with a model that was trained on another log of its world.

    Args:
        log_count, rng: The number of logs, and the source of all randomness.
        density: The expected fraction of logged cells.
        propensities: "exact", or the method that fits them.
        compute_ratings: Returns all ratings of a world.
        loss: The metric.
        rating_effect: The factor on the propensity for each point of the rating.
        population: The argument of `evaluate`.
        train_model: Returns all predictions, given a generator, the ratings and the propensities.
    """
    for log_index in range(log_count):
        if log_index % LOGS_PER_WORLD == 0:
            world = draw_world(rng, density, SHAPE)
            rating = compute_ratings(world)
            propensity = scale_to_density(world.propensity * rating_effect**world.rating, density)
            predictions = train_model(rng, rating, propensity)
            if loss == "log":
                predictions = predictions.clip(0.002, 0.9)
            values = compute_cell_values(loss, predictions, rating)

        users, items = draw_mask(rng, propensity)
        arguments = {
            "log": create_log(rating, users, items),
            "predictions": predictions,
            "propensities": propensity[users, items] if propensities == "exact" else propensities,
            "loss": loss,
            "population": population,
            "first_id": 0,
        }
        if propensities == "exact" or population == "all":
            yield arguments, values.mean()
        else:
            yield arguments, values[np.ix_(np.unique(users), np.unique(items))].mean()


generate_fitted_logs = partial(generate_logs, propensities="popularity")
compute_rare_labels = partial(compute_labels, 0.015)
compute_rare_clicks = partial(compute_labels, 0.02)

SITUATIONS = {
    "5% logged, exact": generate_logs,
    "5% logged, `popularity`": generate_fitted_logs,
    "5% logged, `logistic`": partial(generate_logs, propensities="logistic"),
    "5% logged, `popularity`, `--population all`": partial(generate_fitted_logs, population="all"),
    "1% logged, exact": partial(generate_logs, density=0.01),
    "1% logged, `popularity`": partial(generate_fitted_logs, density=0.01),
    "0.3% logged, `popularity`": partial(generate_fitted_logs, density=0.003),
    "selection by rating too, exact": partial(generate_logs, rating_effect=RATING_EFFECT),
    "1.5% positives, MSE, exact": partial(generate_logs, compute_ratings=compute_rare_labels),
    "1.5% positives, log loss, `popularity`": partial(
        generate_fitted_logs, compute_ratings=compute_rare_labels, loss="log"
    ),
    "watch time, exact": partial(generate_logs, compute_ratings=compute_watch_time),
    "watch time, `popularity`": partial(generate_fitted_logs, compute_ratings=compute_watch_time),
    "DCG@10 of ratings, exact": partial(generate_logs, loss="dcg@10"),
    "DCG@10 of item means, exact": partial(
        generate_logs, loss="dcg@10", train_model=train_item_means
    ),
    "DCG@10 with 2% positives, exact": partial(
        generate_logs, compute_ratings=compute_rare_clicks, loss="dcg@10"
    ),
    "FAILS: selection by rating too, `popularity`": partial(
        generate_fitted_logs, rating_effect=RATING_EFFECT
    ),
}
