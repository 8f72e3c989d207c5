"""Converting ratings to labels of 0 and 1 by a threshold."""

import logging
from dataclasses import replace

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.interactions import InteractionTable


def check_threshold(ratings: Array, threshold: float) -> None:
    """Raise `InputError` if `threshold` would give all the `ratings` of a log the same label."""
    min_rating = ratings.min()
    max_rating = ratings.max()
    if not min_rating < threshold <= max_rating:
        raise InputError(
            t"the ratings range from {min_rating:g} to {max_rating:g}, so "
            t"{Parameter('threshold', threshold)} would give them all the same label"
        )


def apply_threshold(ratings: Array, threshold: float) -> Array:
    """Return 1 for each of `ratings` that is at least `threshold`, and 0 for the others."""
    return (ratings >= threshold).astype(float)


def are_labels(ratings: Array) -> bool:
    """Whether all `ratings` are 0 or 1."""
    return bool(((ratings == 0) | (ratings == 1)).all())


def convert_to_labels(table: InteractionTable, threshold: float) -> InteractionTable:
    """Return `table` with the labels that `threshold` gives its ratings."""
    return replace(table, values=apply_threshold(table.values, threshold), zero_is_missing=False)


def is_labeled_already(sample: InteractionTable, threshold: float | None) -> bool:
    """Whether a random `sample` has labels of 0 and 1 that `threshold` would not separate."""
    return threshold is not None and not 0 < threshold <= 1 and are_labels(sample.values)


def convert_sample_to_labels(sample: InteractionTable, threshold: float) -> InteractionTable:
    """Like `convert_to_labels`, for a random `sample`, which may have labels already."""
    logger = logging.getLogger(__name__)
    if not is_labeled_already(sample, threshold):
        labels = convert_to_labels(sample, threshold)
        if labels.values.min() == labels.values.max():
            message = "The threshold %g gives every rating of %s the label %d."
            logger.warning(message, threshold, sample.name, labels.values[0])
        return labels
    if threshold > 1 and sample.values.min() == 1:
        raise InputError(
            t"every value of {sample.name} is 1, which may be a positive label or a rating below "
            t"{Parameter('threshold', threshold)}. Give ratings on the scale of the log or, in a "
            t"table, labels of both 0 and 1."
        )
    message = "%s has only 0 and 1, which are taken as labels: the threshold %g does not apply."
    logger.warning(message, sample.name, threshold)
    return replace(sample, zero_is_missing=False)
