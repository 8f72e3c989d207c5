"""The published results on the Coat data set, and the check that they are comparable."""

from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.training.records import TrainingRecord
lazy from mnarbench.learners.data import Observations
lazy from mnarbench.training.splits.base import TestSet


class PublishedErrors(NamedTuple):
    """A learner's errors on the test set of Coat."""

    mae: float
    mse: float


# From Wang et al. (2019). Reports show them for comparison; no computation uses them.
PUBLISHED_ERRORS = {
    "MF": PublishedErrors(0.920, 1.257),
    "PMF": PublishedErrors(0.903, 1.239),
    "CPT-v": PublishedErrors(0.969, 1.441),
    "MF-HI": PublishedErrors(0.922, 1.261),
    "MF-MNAR": PublishedErrors(0.884, 1.214),
    "MF-IPS": PublishedErrors(0.860, 1.093),
    "MF-JL": PublishedErrors(0.866, 1.136),
    "MF-DR-JL": PublishedErrors(0.778, 0.990),
    "FM": PublishedErrors(0.911, 1.252),
    "FM-IPS": PublishedErrors(0.853, 1.086),
    "FM-JL": PublishedErrors(0.859, 1.129),
    "FM-DR-JL": PublishedErrors(0.775, 0.986),
    "NFM": PublishedErrors(0.888, 1.218),
    "NFM-IPS": PublishedErrors(0.832, 1.065),
    "NFM-JL": PublishedErrors(0.838, 1.114),
    "NFM-DR-JL": PublishedErrors(0.756, 0.967),
}

_COAT_SHAPE = (290, 300)
# The number of occurrences of each rating from 1 to 5.
_COAT_LOG_HISTOGRAM = [1901, 1437, 1717, 1275, 630]
_COAT_TEST_HISTOGRAM = [1879, 899, 1002, 641, 219]


def is_coat_dataset(training_set: Observations, test_set: TestSet) -> bool:
    """Whether `training_set` and `test_set` have the shape and the rating histograms of Coat."""
    return (
        training_set.shape == _COAT_SHAPE
        and _has_histogram(training_set.rating, _COAT_LOG_HISTOGRAM)
        and _has_histogram(test_set.rating, _COAT_TEST_HISTOGRAM)
    )


def require_coat(record: TrainingRecord) -> None:
    """Raise `InputError` unless the results of `record` are comparable with the published ones."""
    if not record.is_coat:
        raise InputError(
            t"the results of {Parameter('published')} are for Coat's ratings from 1 to 5 and its "
            t"whole test set, so they are not comparable with those on {record.test_description}"
        )


def _has_histogram(rating: Array, expected_counts: list[int]) -> bool:
    values, counts = np.unique(rating, return_counts=True)
    return np.array_equal(values, [1, 2, 3, 4, 5]) and np.array_equal(counts, expected_counts)
