"""Splitting a random sample and a validation set off the test set."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError, Parameter
from mnarbench.io.dataset import Dataset
from mnarbench.io.ids import sort_ids
from mnarbench.io.interactions import InteractionTable
from mnarbench.training.options import TrainingOptions


class RepeatDataset(NamedTuple):
    """The `dataset` of one repeat, and the `validation` ratings that left its test set."""

    dataset: Dataset
    validation: InteractionTable | None = None


def split_test_shares(dataset: Dataset, options: TrainingOptions) -> list[RepeatDataset]:
    """Apply the `sample_share` and the `validation_share` of `options` to `dataset`.

    Returns:
        An entry for each seed or, without either share, one for all seeds.
    """
    if options.sample_share is None and options.validation_share is None:
        return [RepeatDataset(dataset)]
    if dataset.test is None:
        raise InputError(t"{Parameter('sample_share')} needs {Parameter('test')}")
    if options.sample_share is not None and dataset.random_sample is not None:
        raise InputError(
            t"{Parameter('sample_share')} cannot be combined with {Parameter('random_sample')}"
        )
    sample_size = _compute_share_size("sample_share", options.sample_share, dataset.test)
    validation_size = _compute_share_size(
        "validation_share", options.validation_share, dataset.test
    )
    if sample_size + validation_size >= len(dataset.test.values):
        raise InputError(
            t"{Parameter('sample_share', options.sample_share)} and "
            t"{Parameter('validation_share', options.validation_share)} leave no rating of "
            t"{dataset.test.name} to test on"
        )
    return [
        _split_test_set(dataset, sample_size, validation_size, options.first_log_seed + repeat)
        for repeat in range(options.seed_count)
    ]


def _compute_share_size(parameter_name: str, share: float | None, test: InteractionTable) -> int:
    """The number of ratings in the fraction `share` of `test`, or 0 if `share` is None."""
    if share is None:
        return 0
    row_count = len(test.values)
    if not 1 <= share * row_count <= row_count - 1:
        raise InputError(
            t"{Parameter(parameter_name, share)} does not split the {row_count:,} ratings of "
            t"{test.name} into two non-empty parts"
        )
    return round(share * row_count)


def _split_test_set(
    dataset: Dataset, sample_size: int, validation_size: int, seed: int
) -> RepeatDataset:
    """Draw both parts from opposite ends of one permutation, so neither depends on the other."""
    test = dataset.test
    assert test is not None
    row_count = len(test.values)
    # Sorting the cells by their ids makes the result independent of the file's row order.
    sorted_rows = np.lexsort(test.encode_ids(sort_ids(test.users), sort_ids(test.items)))
    shuffled_rows = sorted_rows[create_rng(seed, "sample of the test").permutation(row_count)]
    sample_rows, test_rows, validation_rows = map(
        np.sort, np.split(shuffled_rows, [sample_size, row_count - validation_size])
    )

    part_names = []
    validation = None
    if sample_size:
        dataset = replace(dataset, random_sample=test.take_rows(sample_rows))
        part_names.append("the random sample")
    if validation_size:
        validation = test.take_rows(validation_rows)
        part_names.append("the validation set")
    name = f"{test.name} outside {' and '.join(part_names)}"
    remaining_test = replace(test.take_rows(test_rows), name=name)
    return RepeatDataset(replace(dataset, test=remaining_test), validation)
