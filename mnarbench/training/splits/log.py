"""Splits of a user's log: against a random test set, or by holding out a tenth."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.io.dataset import INCLUSION_PROBABILITY, Dataset
from mnarbench.io.features import read_features
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.population import Population, append_new_ids, infer_population
from mnarbench.io.raw_table import ArrowColumn
from mnarbench.learners.data import Observations
from mnarbench.training.options import TrainingOptions
from mnarbench.training.records import SplitKind
from mnarbench.training.splits.base import (
    PrecomputedSplit,
    RepeatSets,
    Split,
    TestSet,
    name_propensity_in_errors,
)
from mnarbench.training.splits.log_propensities import PropensityFitter, PropensitySource
from mnarbench.training.splits.shares import RepeatDataset

HELD_OUT_FRACTION = 0.1


@dataclass(kw_only=True, eq=False)
class HeldOutSplit(Split):
    """Each repeat holds out another random tenth of `log`, whose rows have `own_propensities`."""

    kind: SplitKind = "held-out"
    log: Observations
    own_propensities: Mapping[str, Array]

    def _draw_ratings(self, repeat: int) -> RepeatSets:
        rng = create_rng(self.first_seed + repeat, "held out")
        row_count = len(self.log)
        is_held_out = rng.permutation(row_count) < max(HELD_OUT_FRACTION * row_count, 1)
        held_out = self.log.take_rows(is_held_out, float(is_held_out.mean()))
        test_set = TestSet(held_out.user, held_out.item, held_out.rating, held_out.propensity)

        training_share = 1 - HELD_OUT_FRACTION
        training_set = self.log.take_rows(~is_held_out, training_share)
        training_set = training_set.exclude_from_sample(held_out.user, held_out.item)
        own_propensities = {
            spec: propensity[~is_held_out] * training_share
            for spec, propensity in self.own_propensities.items()
        }
        return RepeatSets(training_set, test_set, own_propensities)


def build_log_split(
    repeats: Sequence[RepeatDataset],
    sources: Mapping[str | None, PropensitySource],
    options: TrainingOptions,
    has_custom_learner: bool,
) -> Split:
    """Split a log. Its test set influences no id, scale or propensity of the training set.

    Args:
        repeats: The log, with its random sample, test set and validation set. There is one entry
            for all repeats, or one for each, which differ only in those three parts.
        sources: The rows' own propensity models, and that of the table under the key None.
        options: Supplies the features, `floor`, `threshold` and the seeds.
        has_custom_learner: Whether the training sets get the random sample and the propensities of
            all cells.
    """
    dataset = repeats[0].dataset
    dataset.log.require_distinct_values()
    population = infer_population(dataset.log, dataset.propensity_tables).with_sorted_ids()
    features = read_features(
        options.user_features, options.item_features, population, dataset.read_options
    )
    user, item = dataset.log.encode_ids(population.users, population.items)
    log = Observations.from_unsorted(
        population.shape, user, item, dataset.log.values, features=features
    )
    row_order = np.lexsort((item, user))  # that of `log`
    fitter = PropensityFitter(population, features, row_order, options, has_custom_learner)

    def build_training_set(repeat_dataset: Dataset) -> Observations:
        propensity, matrix = fitter.fit_propensities(repeat_dataset, sources[None])
        sample = _encode_random_sample(repeat_dataset, population) if has_custom_learner else None
        return replace(log, propensity=propensity, propensity_matrix=matrix, random_sample=sample)

    if dataset.test is None:
        return HeldOutSplit(
            description=f"a held-out tenth of {_strip_directory(dataset.log.name)}",
            users=population.users,
            items=population.items,
            first_seed=options.first_log_seed,
            threshold=options.threshold,
            log=build_training_set(dataset),
            own_propensities=_fit_own_propensities(fitter, dataset, sources),
        )

    users = append_new_ids(population.users, dataset.test.users)
    items = append_new_ids(population.items, dataset.test.items)
    sets = []
    sample_ids = []
    for repeat_dataset, validation in repeats:
        training_set = build_training_set(repeat_dataset)
        test_set = _build_test_set(repeat_dataset, population, users, items)
        training_set = training_set.exclude_from_sample(test_set.user, test_set.item)
        validation_set = None
        if validation is not None:
            validation_set = _encode_sorted_cells(validation, users, items)
            training_set = training_set.exclude_from_sample(
                validation_set.user, validation_set.item
            )
        own_propensities = _fit_own_propensities(fitter, repeat_dataset, sources)
        sets.append(RepeatSets(training_set, test_set, own_propensities, validation_set))
        if repeat_dataset.random_sample is not None:
            sample_ids.append(repeat_dataset.random_sample.ids)
    copy_count = options.seed_count // len(repeats)
    test_name = _strip_directory(dataset.test.name)
    return PrecomputedSplit(
        kind="test",
        description=f"the {len(dataset.test.values):,} ratings of {test_name}",
        users=users,
        items=items,
        first_seed=options.first_log_seed,
        threshold=options.threshold,
        random_sample_ids=copy_count * sample_ids,
        sets_by_repeat=copy_count * sets,
    )


def _fit_own_propensities(
    fitter: PropensityFitter, dataset: Dataset, sources: Mapping[str | None, PropensitySource]
) -> dict[str, Array]:
    """The propensities of the logged cells under each of `sources` except the table's."""
    own_propensities = {}
    for spec, source in sources.items():
        if spec is not None:
            with name_propensity_in_errors(spec):
                propensity = fitter.fit_propensities(dataset, source).logged
            assert propensity is not None
            own_propensities[spec] = propensity
    return own_propensities


def _encode_random_sample(dataset: Dataset, population: Population) -> RatedCells | None:
    """The cells of the random sample that are in `population`, or None without a uniform sample."""
    if dataset.random_sample is None or dataset.inclusion_probabilities is not None:
        return None
    return _encode_sorted_cells(dataset.random_sample, population.users, population.items)


def _encode_sorted_cells(
    table: InteractionTable, users: ArrowColumn, items: ArrowColumn
) -> RatedCells:
    """The rows of `table` whose ids are among `users` and `items`, sorted by user and item."""
    user, item = table.encode_ids(users, items)
    rows = np.lexsort((item, user))
    rows = rows[np.minimum(user, item)[rows] >= 0]
    return RatedCells(user[rows], item[rows], table.values[rows])


def _build_test_set(
    dataset: Dataset, population: Population, users: ArrowColumn, items: ArrowColumn
) -> TestSet:
    """Check the test ratings of `dataset`, and encode them as indices into `users` and `items`."""
    test = dataset.test
    assert test is not None
    if INCLUSION_PROBABILITY in test.extra:
        raise InputError(
            f"{test.name} has inclusion probabilities, and a test set must be uniform. Give it to "
            f"evaluate as the random sample."
        )
    if dataset.random_sample is not None:
        _check_sample_differs_from_test(dataset.random_sample, test)
    is_shared = ~np.isnan(dataset.log.get_values_at(test))
    if is_shared.all():
        raise InputError(
            f"every cell of {test.name} is in {dataset.log.name} too, so it has no unseen ratings"
        )
    _check_test_ids_match_log(test, population, dataset.log.name)
    return TestSet(*test.encode_ids(users, items), test.values, is_shared=is_shared)


def _check_sample_differs_from_test(
    random_sample: InteractionTable, test: InteractionTable
) -> None:
    common_rating_count = np.count_nonzero(random_sample.get_values_at(test) == test.values)
    if common_rating_count > min(len(random_sample.values), len(test.values)) / 2:
        raise InputError(
            f"{random_sample.name} contains the ratings of {test.name}, so the test set would "
            f"influence the propensities. Split the random sample in two."
        )


def _check_test_ids_match_log(
    test: InteractionTable, population: Population, log_name: str
) -> None:
    user, item = test.encode_ids(population.users, population.items)
    has_unknown_id = (user < 0) | (item < 0)
    if has_unknown_id.all():
        raise InputError(
            f"no rating of {test.name} has both a user and an item of {log_name}. Ids are matched "
            f"as text, and its first are {test.describe_pair(0)}."
        )


def _strip_directory(source_name: str) -> str:
    """`source_name` for storage and captions. An absolute path can contain a user name."""
    path = Path(source_name)
    return path.name if path.is_absolute() else source_name
