"""The kernels of top-K lists."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_kernel


@compile_kernel
def find_ranks(top_items: Array, user: Array, item: Array) -> Array:
    """The rank from 1 of each `item` in the row `user` of `top_items`, or 0 if it is not there."""
    ranks = np.zeros(len(user), np.int32)
    for cell in range(len(user)):
        listed_items = top_items[user[cell]]
        rank = 0
        for index in range(len(listed_items)):  # Without an early exit, the loop is vectorized.
            rank += (listed_items[index] == item[cell]) * (index + 1)
        ranks[cell] = rank
    return ranks


@compile_helper
def _compute_tie_key(user: int, item: int) -> np.uint64:
    """A pseudo-random key of a cell, from the mixing function of SplitMix64."""
    key = (np.uint64(user) << np.uint64(32)) + np.uint64(item) + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@compile_helper
def _contains_item(sorted_items: Array, item: int) -> bool:
    position = np.searchsorted(sorted_items, item)
    return bool(position < len(sorted_items) and sorted_items[position] == item)


@compile_kernel
def insert_listed_items(
    cells: tuple[Array, Array, Array], excluded: tuple[Array, Array], top_items: Array
) -> None:
    """Fill each row of `top_items`, which holds -1, with its user's best items in order.

    Args:
        cells: The user, the item and the score of each listed cell, in any order.
        excluded: The offset of each user in the second array, which has their sorted items to skip.
        top_items: Users × K.
    """
    users, items, scores = cells
    excluded_offsets, excluded_items = excluded
    user_count, cutoff = top_items.shape
    top_scores = np.empty((user_count, cutoff))
    lengths = np.zeros(user_count, np.int64)
    for cell in range(len(users)):
        user = users[cell]
        item = items[cell]
        score = scores[cell]
        start = excluded_offsets[user]
        stop = excluded_offsets[user + 1]
        if start < stop and _contains_item(excluded_items[start:stop], item):
            continue
        index = lengths[user]
        while index > 0 and top_scores[user, index - 1] <= score:
            previous_item = top_items[user, index - 1]
            is_tie = top_scores[user, index - 1] == score
            if is_tie and _compute_tie_key(user, previous_item) > _compute_tie_key(user, item):
                break
            if index < cutoff:
                top_items[user, index] = previous_item
                top_scores[user, index] = top_scores[user, index - 1]
            index -= 1
        if index < cutoff:
            top_items[user, index] = item
            top_scores[user, index] = score
        lengths[user] = min(lengths[user] + 1, cutoff)
