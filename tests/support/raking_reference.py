"""Raking on dense matrices, with an indicator matrix for the groups of each axis."""

import numpy as np


def build_group_indicators(rating_counts):
    """Return groups × members: equal counts below 16 share a group, as do the lowest with 0."""
    labels = np.where(rating_counts < 16, rating_counts, 16 + np.arange(len(rating_counts)))
    pooled_counts = np.sort(rating_counts)[: 2 * np.sum(rating_counts == 0)]
    labels[np.isin(rating_counts, pooled_counts)] = 0
    return (np.unique(labels)[:, None] == labels).astype(float)


def rake_dense_matrix(observed, initial, constant, population=True):
    """Return the unclipped weight of every cell, after the same sweeps as the product."""
    users = build_group_indicators(observed.sum(axis=1))
    items = build_group_indicators(observed.sum(axis=0))
    terms = users @ (initial * observed) @ items.T
    targets = users @ (population * 1.0 - constant * observed) @ items.T
    user_targets = targets.sum(axis=1)
    item_targets = targets.sum(axis=0)
    first_user_factors = user_factors = user_targets / terms.sum(axis=1)
    first_item_factors = item_factors = item_targets / (user_factors @ terms)
    for _ in range(200):
        previous_factors = user_factors
        user_factors = user_targets / (terms @ item_factors)
        user_factors = user_factors.clip(first_user_factors / 2, first_user_factors * 2)
        item_factors = item_targets / (user_factors @ terms)
        item_factors = item_factors.clip(first_item_factors / 2, first_item_factors * 2)
        if np.allclose(user_factors, previous_factors, rtol=1e-3, atol=0):
            break
    scale = targets.sum() / (user_factors @ terms @ item_factors)
    return constant + scale * initial * np.outer(user_factors @ users, item_factors @ items)
