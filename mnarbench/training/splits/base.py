"""The interface of a split: a training set and a test set for each repeat."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RatedCells
from mnarbench.io.labels import apply_threshold, check_threshold
from mnarbench.io.raw_table import ArrowColumn
from mnarbench.learners.data import Observations
from mnarbench.training.records import SplitKind


class TestSet(NamedTuple):
    """The ratings that a model is measured on, with an entry for each cell.

    Attributes:
        user, item: Indices into `Split.users` and `Split.items`.
        rating: The ratings, or their labels.
        propensity: For held-out ratings, the probability that a cell is logged and held out.
        is_shared: For a random test set, whether a cell is in the log too.
    """

    user: Array
    item: Array
    rating: Array
    propensity: Array | None = None
    is_shared: Array | None = None

    @property
    def shared_cell_count(self) -> int:
        """The number of cells that are in the log too."""
        return 0 if self.is_shared is None else int(self.is_shared.sum())


class RepeatSets(NamedTuple):
    """The ratings of one repeat.

    Attributes:
        training_set: The ratings to fit, with the propensities of the table.
        test_set: The ratings to measure on.
        own_propensities: For each model that a row names, the propensities of `training_set`.
        validation_set: The ratings to select the settings on, indexed as `test_set` is, or None
            for cross-validation.
    """

    training_set: Observations
    test_set: TestSet
    own_propensities: Mapping[str, Array]
    validation_set: RatedCells | None = None

    def get_training_set(self, propensity_spec: str | None) -> Observations:
        """The training set of a row with its own `propensity_spec`, or with None for no such."""
        if propensity_spec is None:
            return self.training_set
        propensity = self.own_propensities[propensity_spec]
        return replace(self.training_set, propensity=propensity, propensity_matrix=None)


@dataclass(kw_only=True, eq=False)
class Split(ABC):
    """A source of training and test ratings.

    Attributes:
        kind: Where the test ratings come from.
        description: The test ratings in words, for captions.
        users, items: The ids of the log, followed by those that only the test set has.
        first_seed: The seed of repeat 0.
        threshold: If not None, ratings of at least this value become 1 and the others 0.
        random_sample_ids: For each repeat, the user and item ids of the random sample beside a
            random test set.
    """

    kind: SplitKind
    description: str
    users: ArrowColumn
    items: ArrowColumn
    first_seed: int
    threshold: float | None
    random_sample_ids: list[tuple[Array, Array]] | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            self.threshold = float(self.threshold)  # A NumPy scalar cannot be stored as JSON.

    def draw_sets(self, repeat: int) -> RepeatSets:
        """The sets of the zero-based `repeat`, after `threshold`."""
        sets = self._draw_ratings(repeat)
        if self.threshold is None:
            return sets
        return _binarize_ratings(sets, self.threshold)

    def precompute_repeats(self, repeat_count: int) -> PrecomputedSplit:
        """A picklable equivalent of this split for its first `repeat_count` repeats."""
        return PrecomputedSplit(
            kind=self.kind,
            description=self.description,
            users=self.users,
            items=self.items,
            first_seed=self.first_seed,
            threshold=self.threshold,
            random_sample_ids=self.random_sample_ids,
            sets_by_repeat=[self._draw_ratings(repeat) for repeat in range(repeat_count)],
        )

    @abstractmethod
    def _draw_ratings(self, repeat: int) -> RepeatSets:
        """The sets of `repeat` before `threshold`. Every call gives the same ones."""


@dataclass(kw_only=True, eq=False)
class PrecomputedSplit(Split):
    """A split that holds the sets of every repeat."""

    sets_by_repeat: list[RepeatSets]

    def _draw_ratings(self, repeat: int) -> RepeatSets:
        return self.sets_by_repeat[repeat]


@contextmanager
def name_propensity_in_errors(spec: str) -> Iterator[None]:
    """Within this context, an `InputError` starts with `spec`, a row's own propensity model."""
    try:
        yield
    except InputError as error:
        raise InputError(t"propensity={spec}: {error}") from None


def _binarize_ratings(sets: RepeatSets, threshold: float) -> RepeatSets:
    """`sets` with 1 for a rating of at least `threshold`, and else 0. Propensities are kept."""
    training_set = sets.training_set
    check_threshold(training_set.rating, threshold)
    return sets._replace(
        training_set=replace(
            training_set,
            rating=apply_threshold(training_set.rating, threshold),
            random_sample=_binarize_cells(training_set.random_sample, threshold),
        ),
        test_set=sets.test_set._replace(rating=apply_threshold(sets.test_set.rating, threshold)),
        validation_set=_binarize_cells(sets.validation_set, threshold),
    )


def _binarize_cells(cells: RatedCells | None, threshold: float) -> RatedCells | None:
    if cells is None:
        return None
    return cells._replace(rating=apply_threshold(cells.rating, threshold))
