"""Restricting an evaluation to the users and items that its ratings can represent."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.predictions import ModelPredictions
from mnarbench.evaluation.sample_selection import is_selected_by_activity
from mnarbench.io.dataset import Dataset
from mnarbench.io.interactions import InteractionTable, find_indices
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.population import Population
from mnarbench.io.raw_table import ArrowColumn

# These methods have no information about a user or an item without a rating.
ID_BASED_METHODS = ("popularity", "logistic")


class _SampledIds(NamedTuple):
    """The users or the items of a random sample that does not represent the others.

    Attributes:
        noun: "user" or "item".
        adjective: What they have more of than the others: "active" or "popular".
        mask: Whether each id of the catalog is one of them.
    """

    noun: str
    adjective: str
    mask: Array


class Subpopulation(NamedTuple):
    """The cells that the estimates describe, and the ratings among them.

    Attributes:
        population: The cells.
        log_rows, sample_rows: The indices of the rows that remain, or None if all do.
        is_rated: Whether it consists of the users and items that have a rating in the log.
        notes: The reasons for the restriction, for the output.
    """

    population: Population
    log_rows: Array | None = None
    sample_rows: Array | None = None
    is_rated: bool = False
    notes: tuple[str, ...] = ()

    def restrict_dataset(self, dataset: Dataset) -> Dataset:
        """Return `dataset` with only the rows that remain."""
        if self.log_rows is not None:
            dataset = dataset.take_rows(self.log_rows)
        if dataset.random_sample is not None and self.sample_rows is not None:
            sample = dataset.random_sample.take_rows(self.sample_rows)
            dataset = replace(dataset, random_sample=sample if len(self.sample_rows) else None)
        return dataset

    def restrict_rows(self, model: ModelPredictions) -> ModelPredictions:
        """Return `model` for the rows of the log and the random sample that remain."""
        if self.log_rows is not None:
            model = replace(model, logged=model.logged[self.log_rows])
        if model.sampled is not None and self.sample_rows is not None:
            sampled = model.sampled[self.sample_rows]
            model = replace(model, sampled=sampled if len(sampled) else None)
        return model

    def restrict_model(self, model: ModelPredictions) -> ModelPredictions:
        """Return `model`, which predicts the catalog, for the rows and cells that remain."""
        model = self.restrict_rows(model)
        if self.population.parent is None:
            return model
        indices = self.population.find_catalog_indices()
        if model.matrix is not None:
            model = replace(model, matrix=model.matrix.take_submatrix(*indices))
        if model.ranking_scores is not None:
            model = replace(model, ranking_scores=model.ranking_scores.take_submatrix(*indices))
        return model


def select_subpopulation(
    dataset: Dataset,
    original_dataset: Dataset,
    catalog: Population,
    has_list: Array,
    options: EvaluationOptions,
) -> Subpopulation:
    """Return the part of `catalog` that the estimates describe.

    Args:
        dataset: The ratings to evaluate on.
        original_dataset: The same before the fitted cells were removed, for the counts of ratings.
        catalog: All known users and items.
        has_list: Whether every model ranks items for each user. The other users have no rating.
        options: Supplies the requested population, if there is one.
    """
    selections = _find_selected_ids(original_dataset, catalog)
    if options.population == "all":
        if not selections:
            return Subpopulation(catalog)
        return _discard_random_sample(dataset, catalog, selections[0])

    # A random sample represents the users and items without a rating too.
    is_rated = options.population == "rated" or (
        dataset.random_sample is None and _describes_only_rated_ids(original_dataset)
    )
    if not selections and not is_rated and has_list.all():
        return Subpopulation(catalog)

    masks = {selection.noun: selection.mask for selection in selections}
    has_user = masks.get("user", np.ones(len(catalog.users), bool))
    has_item = masks.get("item", np.ones(len(catalog.items), bool))
    log = dataset.log
    log_rows = None
    criteria = []
    notes = [_describe_selection(selection) for selection in selections]
    if selections:
        nouns = " and ".join(f"{noun}s" for noun in masks)
        criteria.append(f"the {nouns} of the random sample")
        user, item = log.encode_ids(catalog.users, catalog.items)
        log_rows = np.flatnonzero(has_user[user] & has_item[item])
        if not len(log_rows):
            raise InputError(
                f"the random sample represents only its own {nouns}, and {log.name} has no rating "
                f"of theirs that no model was fitted to. Evaluate on held-out ratings of theirs."
            )
        log = log.take_rows(log_rows)
    if not is_rated and not has_list.all():
        has_user = has_user & has_list
        criteria.append("the users with a list")
        unlisted_users = format_count(int(np.count_nonzero(~has_list)), "user")
        notes.append(f"Not in the population: {unlisted_users} with neither a list nor a rating.")
    if is_rated:
        candidate_shape = (int(has_user.sum()), int(has_item.sum()))
        user_codes, item_codes = log.codes
        has_user = _mark_used_ids(catalog.users, log.users, user_codes)
        has_item = _mark_used_ids(catalog.items, log.items, item_codes)
        rated_shape = (int(has_user.sum()), int(has_item.sum()))
        criteria.append("those with a rating")
        if rated_shape != candidate_shape:
            notes.append(_describe_unrated_ids(candidate_shape, rated_shape, options))
    if has_user.all() and has_item.all():
        return Subpopulation(catalog, is_rated=is_rated)

    population = catalog.take_ids(has_user, has_item, " and, of these, ".join(criteria))
    sample_rows = find_rows_inside(dataset.random_sample, population)
    return Subpopulation(population, log_rows, sample_rows, is_rated, tuple(notes))


def _describes_only_rated_ids(dataset: Dataset) -> bool:
    """Whether the method that fits the propensities says nothing about ids without a rating."""
    if dataset.propensities == "uniform":
        # A log with every pair of its own ids is no uniform sample of more users or items.
        return dataset.log.is_full
    return dataset.propensities in ID_BASED_METHODS


def _mark_used_ids(catalog_ids: ArrowColumn, table_ids: ArrowColumn, codes: Array) -> Array:
    """Return a mask of the `catalog_ids` that occur in a table, whose `codes` index `table_ids`."""
    is_used = np.zeros(len(table_ids), bool)
    is_used[codes] = True
    return find_indices(catalog_ids, table_ids.filter(is_used)) >= 0


def _find_selected_ids(dataset: Dataset, catalog: Population) -> list[_SampledIds]:
    """Return the random sample's users and its items, each if they have unusually many ratings."""
    sample = dataset.random_sample
    if sample is None or dataset.inclusion_probabilities is not None:
        return []
    user_codes, item_codes = sample.codes
    candidates = [
        _SampledIds("user", "active", _mark_used_ids(catalog.users, sample.users, user_codes)),
        _SampledIds("item", "popular", _mark_used_ids(catalog.items, sample.items, item_codes)),
    ]
    logged_ids = dataset.log.encode_ids(catalog.users, catalog.items)
    selections = []
    for candidate, ids in zip(candidates, logged_ids, strict=True):
        rating_counts = np.bincount(ids[ids >= 0], minlength=len(candidate.mask))
        if is_selected_by_activity(rating_counts, candidate.mask):
            selections.append(candidate)
    return selections


def _discard_random_sample(
    dataset: Dataset, catalog: Population, selection: _SampledIds
) -> Subpopulation:
    """Return all of `catalog` without its sample of `selection`, if the log needs no sample."""
    ids = f"{selection.noun}s"
    problem = (
        f"has {ids} that are more {selection.adjective} than the others, so it does not represent "
        f"all {ids}"
    )
    if not (
        isinstance(dataset.propensities, JoinedValues) or dataset.propensities in ID_BASED_METHODS
    ):
        raise InputError(
            t"the random sample {problem}. To estimate over its {ids}, omit "
            t"{Parameter('population', 'all')}, {Parameter('users')} and {Parameter('items')}."
        )
    note = f"The random sample is not used: it {problem}."
    return Subpopulation(catalog, sample_rows=np.empty(0, int), notes=(note,))


def find_rows_inside(table: InteractionTable | None, population: Population) -> Array | None:
    """Return the rows of `table` whose ids are in `population`, or None if there is no table."""
    if table is None:
        return None
    user, item = table.encode_ids(population.users, population.items)
    return np.flatnonzero(np.minimum(user, item) >= 0)


def _describe_selection(selection: _SampledIds) -> str:
    noun = selection.noun
    other_ids = format_count(int(np.count_nonzero(~selection.mask)), f"other {noun}")
    return (
        f"The {noun}s of the random sample have more ratings in the log than the {other_ids}, so "
        f"the estimates describe only the sampled {noun}s."
    )


def _describe_unrated_ids(
    candidate_shape: tuple[int, int], rated_shape: tuple[int, int], options: EvaluationOptions
) -> str:
    """Return the note on the ids that are in `candidate_shape`, but have no rating."""
    counts = zip(np.subtract(candidate_shape, rated_shape).tolist(), ("user", "item"), strict=True)
    omitted_ids = " and ".join(format_count(count, noun) for count, noun in counts if count)
    fraction = 1 - math.prod(rated_shape) / math.prod(candidate_shape)
    # With a random sample `rated` is never the default, and `all` may reject the sample.
    remedy = "give --population all" if options.random_sample is None else "omit --population"
    return (
        f"Not in the population: {omitted_ids} without an evaluated rating, or {fraction:.1%} of "
        f"the cells. To include them, {remedy}."
    )
