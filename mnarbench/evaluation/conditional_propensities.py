"""Converting supplied propensities to those of the evaluated ratings in their population."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.io.dataset import Dataset
from mnarbench.io.joined_propensities import rescale_weights
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.population import Population

# The number of standard errors beyond which a deviation from a random split is significant.
_CRITICAL_VALUE = 4.0


class HeldOutDesign(NamedTuple):
    """How the evaluated ratings were drawn from the log that the propensities describe.

    Attributes:
        share: The probability that a rating of that log is evaluated.
        fitted_ratio: The number of fitted ratings for each evaluated one, or 0 unless both are
            parts of one log.
    """

    share: float
    fitted_ratio: float

    def condition_propensities(self, propensities: Array) -> Array:
        """Return the probability that a cell is evaluated, given that it was not fitted.

        For a split with the held-out share s, that is s·p / (1 − (1 − s)·p), up to 1.
        """
        marginal = self.share * propensities
        conditional: Array = marginal / np.maximum(1 - self.fitted_ratio * marginal, marginal)
        return conditional


def infer_held_out_design(
    evaluated_count: int,
    removed_count: int,
    population: Population,
    share: float,
    is_training_set: bool = True,
) -> HeldOutDesign:
    """Infer from their overlap how the log is related to the fitted cells.

    Args:
        evaluated_count: The number of the log's ratings that no model was fitted to.
        removed_count: The number of its other ratings.
        population: Its excluded cells are the fitted ones.
        share: The log is this random fraction of the one that the propensities describe.
        is_training_set: Whether the excluded cells are known to be one. If not, they count as the
            other part of a split only as far as `share` leaves room for one.
    """
    fitted_count = len(population.excluded.user)
    log_count = evaluated_count + removed_count
    chance_overlap = log_count * fitted_count / (population.size + fitted_count)
    if removed_count > (chance_overlap + fitted_count) / 2:
        # The log has both parts of a split.
        return HeldOutDesign(share * evaluated_count / log_count, removed_count / evaluated_count)
    if removed_count < chance_overlap / 2:
        # The log is the held-out part.
        max_ratio = np.inf if is_training_set else (1 - share) / share
        return HeldOutDesign(share, min(fitted_count / evaluated_count, max_ratio))
    # The log was drawn independently of the fitted cells.
    return HeldOutDesign(share, fitted_ratio=0)


def infer_unstated_share(
    design: HeldOutDesign, propensities: Array, population: Population
) -> HeldOutDesign:
    """Return `design` with the held-out share, if `propensities` are those of the whole log.

    The rows of a held-out part may have either kind. The sum of their weights estimates the number
    of all cells if they are the part's own, and otherwise that number times the share.
    """
    share = 1 / (1 + design.fitted_ratio)
    weight_ratio = np.sum(1 / propensities[propensities > 0]) / math.prod(population.shape)
    return design._replace(share=share) if weight_ratio < math.sqrt(share) else design


def detect_whole_log_propensities(
    dataset: Dataset, removed_count: int, population: Population
) -> HeldOutDesign | None:
    """Return the design of a split, if the data show that the propensities describe both parts.

    Args:
        dataset: The evaluated rows, with supplied propensities.
        removed_count: The number of the log's rows that were among the excluded cells.
        population: Its excluded cells may be the other part of the split.
    """
    propensities = dataset.propensities
    assert isinstance(propensities, JoinedValues)
    row_count = len(dataset.log.values)
    design = infer_held_out_design(row_count, removed_count, population, share=1)
    if design.share < 1 or not design.fitted_ratio or propensities.is_relative:
        return None
    share = 1 / (1 + design.fitted_ratio)
    if dataset.positives_only:
        # The weights of clicks have no known sum, but a part's own propensity is at most its share.
        share_stderr = share * math.sqrt((1 - share) / row_count)
        is_whole_log = propensities.logged.max() > share + _CRITICAL_VALUE * share_stderr
    else:
        is_whole_log = infer_unstated_share(design, propensities.logged, population).share < 1
    if is_whole_log and _is_random_split(dataset, population, share):
        return design._replace(share=share)
    return None


def _is_random_split(dataset: Dataset, population: Population, share: float) -> bool:
    """Pearson's test that the log has the fraction `share` of each item's logged or excluded cells.

    The statistic is standardized by its exact binomial moments, since most counts are small.
    """
    _, item = dataset.log.encode_ids(population.users, population.items)
    item_count = population.shape[1]
    logged_counts = np.bincount(item, minlength=item_count)
    total_counts = logged_counts + np.bincount(population.excluded.item, minlength=item_count)
    has_cells = total_counts > 0
    label_variance = share * (1 - share)
    variances = label_variance * total_counts[has_cells]
    terms = (logged_counts - share * total_counts)[has_cells] ** 2 / variances
    statistic_variance = np.sum(2 + (1 - 6 * label_variance) / variances)
    return bool(np.sum(terms - 1) <= _CRITICAL_VALUE * math.sqrt(max(statistic_variance, 1)))


def condition_on_fitted_cells(
    propensities: JoinedValues, design: HeldOutDesign, population: Population
) -> JoinedValues:
    """Return `propensities` for the cells of `population`, which omits the fitted ones."""
    if propensities.is_relative:
        total_weight = population.size + design.fitted_ratio * len(propensities.logged)
        propensities = rescale_weights(propensities, total_weight)
    if design == HeldOutDesign(share=1, fitted_ratio=0):
        return propensities
    table = propensities.table
    if table is not None:
        table = replace(table, values=design.condition_propensities(table.values))
    logged = design.condition_propensities(propensities.logged)
    return replace(propensities, logged=logged, table=table)


def condition_on_rated_ids(dataset: Dataset) -> Dataset:
    """Return `dataset` with its supplied propensities for the users and items that have a rating.

    The only rating of a user or an item gets the propensity 1: without it, its cell would not be in
    the population. That makes IPS unbiased for the total over the rated users and items.
    """
    propensities = dataset.propensities
    if not isinstance(propensities, JoinedValues):
        return dataset
    user, item = dataset.log.codes
    is_only_rating = (np.bincount(user)[user] == 1) | (np.bincount(item)[item] == 1)
    logged = np.where(is_only_rating, 1.0, propensities.logged)
    return replace(dataset, propensities=replace(propensities, logged=logged))
