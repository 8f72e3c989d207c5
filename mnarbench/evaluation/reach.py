"""Detecting a random sample whose design does not match the models.

A sample's file has the probabilities of its own cells alone. But Σs/π over them estimates the total
of any weight s over the cells that the design can reach, and a model's total is known.
"""

import math
from collections.abc import Mapping

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.estimation.batch import SampleBatch, require_available
from mnarbench.io.dataset import INCLUSION_PROBABILITY

# A sample that does reach a model's cells falls this many standard errors short once in 30,000.
CRITICAL_VALUE = 4.0
PSEUDO_CELL_COUNT = 2
UNIFORMITY_TEST_LEVEL = 1e-6


def check_sample_reaches_models(batches: Mapping[str, SampleBatch], sample_name: str) -> None:
    """Raise `InputError` if a designed sample has too few of the cells that a model needs.

    Args:
        batches: Each model's batch under one metric, with the same designed sample.
        sample_name: The name of the sample, for the message.
    """
    first_batch = next(iter(batches.values()))
    all_cells = first_batch.all_cells
    sample = require_available(first_batch.random_sample)
    probabilities = require_available(sample.get_probabilities)()
    remedy = f"Design a sample for these models and {all_cells.metric.name}."
    if not all_cells.is_ranked:
        terms = 1 / probabilities
        if _is_short(terms, probabilities, all_cells.size, terms.mean()):
            raise InputError(
                f"{sample_name} cannot score {', '.join(batches)}: its design reaches about "
                f"{terms.sum() / all_cells.size:.0%} of the cells, and {all_cells.metric.title} "
                f"needs them all. {remedy}"
            )
        return

    user, item, _ = sample.get_cells()
    matrices = {
        name: require_available(batch.all_cells.metric_inputs) for name, batch in batches.items()
    }
    terms_by_model = {
        name: matrix.get_entries(user, item) / probabilities for name, matrix in matrices.items()
    }
    is_exclusive = np.count_nonzero(list(terms_by_model.values()), axis=0) == 1
    for name, terms in terms_by_model.items():
        listed_user, listed_item, weights = matrices[name].find_nonzero_entries()
        exclusive_weights = weights
        for other_name in matrices.keys() - {name}:
            is_shared = matrices[other_name].get_entries(listed_user, listed_item) != 0
            exclusive_weights = np.where(is_shared, 0, exclusive_weights)
        typical_term = float(terms.sum()) / max(int(np.count_nonzero(terms)), 1)
        # The cells that no other model lists reveal a model that was not part of the design.
        if _is_short(terms, probabilities, weights.sum(), typical_term) or _is_short(
            terms * is_exclusive, probabilities, exclusive_weights.sum(), typical_term
        ):
            raise InputError(
                f"{sample_name} cannot score {name}: its lists have cells that the sample's design "
                f"does not reach. The sampled cells stand for {terms.sum() / weights.sum():.0%} of "
                f"its rank weight. {remedy}"
            )


def check_sample_is_uniform(batches: Mapping[str, SampleBatch], sample_name: str) -> None:
    """Raise `InputError` if a sample without inclusion probabilities has only listed cells.

    Args:
        batches: Each model's batch under one ranking metric, with the same sample.
        sample_name: The name of the sample, for the message.
    """
    first_batch = next(iter(batches.values()))
    user, item, _ = require_available(first_batch.random_sample).get_cells()
    if min(user.min(), item.min()) < 0:
        return
    matrices = [require_available(batch.all_cells.metric_inputs) for batch in batches.values()]
    if not np.any([matrix.get_entries(user, item) for matrix in matrices], axis=0).all():
        return
    listed_count = sum(len(matrix.find_nonzero_entries()[0]) for matrix in matrices)
    listed_fraction = min(listed_count / first_batch.size, 1)
    # Cells of one item are not independent if whole items were sampled.
    if listed_fraction ** len(np.unique(item)) < UNIFORMITY_TEST_LEVEL:
        raise InputError(
            f"{sample_name} is not a uniform sample: each of its {len(user):,} cells is in a "
            f"model's top-K list. If it is a designed sample, keep its column "
            f"{INCLUSION_PROBABILITY}."
        )


def _is_short(terms: Array, probabilities: Array, total: float, typical_term: float) -> bool:
    """Whether the sum of `terms` is too far below `total` for a matter of chance."""
    pseudo_total = PSEUDO_CELL_COUNT * typical_term
    variance = np.sum((1 - probabilities) * terms**2) + pseudo_total**2
    upper_bound = terms.sum() + pseudo_total + CRITICAL_VALUE * math.sqrt(variance)
    return bool(upper_bound < total * (1 - 1e-9))
