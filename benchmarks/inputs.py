"""Generators of the input files that the workloads read."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

FACTOR_COUNT = 32
FEATURE_COUNT = 5


def write_csv(path, columns):
    csv.write_csv(pa.table(columns), path, csv.WriteOptions(quoting_header="none"))


def draw_cells(shape, cell_count, rng):
    """Draw `cell_count` distinct cells uniformly, and return their user and item indices."""
    user_count, item_count = shape
    cell_indices = rng.choice(user_count * item_count, cell_count, replace=False)
    return np.divmod(cell_indices, item_count)


def draw_ratings(scores, noise_std, rng):
    """Add normal noise to `scores`, and round them to ratings from 1 to 5."""
    return np.rint(rng.normal(scores, noise_std)).clip(1, 5)


def copy_plugin(directory):
    shutil.copy(Path(__file__).with_name("plugin.py"), directory)


def write_log_with_predictions(directory, row_count):
    """Write log.csv, for 500,000 users and 100,000 items, with predictions and propensities."""
    user_count = 500_000
    item_count = 100_000
    rng = np.random.default_rng(0)
    user, item = draw_cells((user_count, item_count), row_count, rng)
    rating = rng.integers(1, 6, row_count)
    density = row_count / user_count / item_count
    columns = {
        "user": user,
        "item": item,
        "rating": rating,
        "prediction": rng.normal(rating, 1).round(4),
        "propensity": (density * rng.lognormal(0.125, 0.5, row_count)).round(9),
    }
    write_csv(directory / "log.csv", columns)


def write_factor_log(directory, shape, row_count, rng):
    """Write log.csv with ratings of low rank, and return the true user and item factors."""
    user_count, item_count = shape
    user_factors = rng.normal(0, 0.3, (user_count, FACTOR_COUNT))
    item_factors = rng.normal(0, 0.3, (item_count, FACTOR_COUNT))
    user, item = draw_cells(shape, row_count, rng)
    scores = 3 + (user_factors[user] * item_factors[item]).sum(axis=1)
    columns = {
        "user": user,
        "item": item,
        "rating": draw_ratings(scores, 0.7, rng),
        "propensity": np.full(row_count, row_count / user_count / item_count),
    }
    write_csv(directory / "log.csv", columns)
    return user_factors, item_factors


def write_log_with_factor_models(directory, shape, row_count):
    """Write log.csv, and two models a.npz and b.npz whose user factors are perturbed."""
    rng = np.random.default_rng(0)
    user_factors, item_factors = write_factor_log(directory, shape, row_count, rng)
    for file_name in "a.npz", "b.npz":
        np.savez(
            directory / file_name,
            user_factors=rng.normal(user_factors, 0.1),
            item_factors=item_factors,
            global_bias=3,
        )


def write_log_with_features(directory, shape, row_count):
    """Write log.csv, and continuous features as users.npy and items.npy."""
    rng = np.random.default_rng(0)
    user_factors, item_factors = write_factor_log(directory, shape, row_count, rng)
    np.save(directory / "users.npy", user_factors[:, :FEATURE_COUNT])
    np.save(directory / "items.npy", item_factors[:, :FEATURE_COUNT])


def write_log_with_matrices(directory, shape, row_count):
    """Write log.csv, and two full matrices of predictions as scores.npy and rounded.npy."""
    user_count, item_count = shape
    rng = np.random.default_rng(0)
    scores = 3 + 0.4 * rng.normal(size=(user_count, 4)) @ rng.normal(size=(4, item_count))
    user, item = draw_cells(shape, row_count, rng)
    rating = draw_ratings(scores[user, item], 0.7, rng)
    write_csv(directory / "log.csv", {"user": user, "item": item, "rating": rating})
    np.save(directory / "scores.npy", scores)
    np.save(directory / "rounded.npy", scores.round())


def generate_training_split(shape, row_count):
    """Generate ratings of rank 10 with offsets and noise, and with skewed activity and popularity.

    Returns:
        A training log of `row_count` rows, and a test log of a tenth as many. Each is a dictionary
        of the columns user, item, rating and propensity.
    """
    user_count, item_count = shape
    rng = np.random.default_rng(0)
    user = _draw_skewed_indices(user_count, 2 * row_count, rng)
    item = _draw_skewed_indices(item_count, 2 * row_count, rng)
    cell_indices = rng.permutation(np.unique(user * item_count + item))
    user, item = np.divmod(cell_indices[: row_count + row_count // 10], item_count)

    # Column 0 is the offset, and the other columns are the factors.
    user_parameters = rng.normal(0, 0.45, (user_count, 11))[user]
    item_parameters = rng.normal(0, 0.45, (item_count, 11))[item]
    interaction = (user_parameters[:, 1:] * item_parameters[:, 1:]).sum(axis=1)
    scores = 3.5 + user_parameters[:, 0] + item_parameters[:, 0] + interaction
    rating = draw_ratings(scores, 0.6, rng)
    propensity = row_count / user_count / item_count * 1.5 ** (rating - 3)

    columns = {"user": user, "item": item, "rating": rating, "propensity": propensity}
    training_log = {name: column[:row_count] for name, column in columns.items()}
    test_log = {name: column[row_count:] for name, column in columns.items()}
    return training_log, test_log


def _draw_skewed_indices(index_count, sample_size, rng):
    weights = rng.lognormal(0, 0.8, index_count)
    return rng.choice(index_count, sample_size, p=weights / weights.sum())


def write_training_log(directory, shape, row_count):
    """Write the training log of `generate_training_split` as log.csv."""
    training_log, _ = generate_training_split(shape, row_count)
    write_csv(directory / "log.csv", training_log)
