"""True ratings: the `[ratings]` table of a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated

import numpy as np
from msgspec import Meta

from mnarbench._utils.arrays import Array, compute_offsets
from mnarbench._utils.config import NonNegative, Real, TaggedConfig, index_by_kind
from mnarbench._utils.rng import create_bit_generator, create_rng
from mnarbench.errors import InputError

type Matrices = Mapping[str, Array]  # the user's matrices that a study names, by path
type Shape = tuple[int, int]  # the numbers of users and items

MAX_LEVELS = 256  # A cell's level must fit in one byte.


@dataclass(frozen=True)
class Ratings:
    """All cells in one order: in groups of equal rating, and randomly within a group.

    A cell's index in that order is its *position*. Trials work on positions, so the expensive
    shuffle that maps them to the matrix runs only on demand.

    Attributes:
        shape: The numbers of users and items.
        values: The value of each level of the scale: a rating, or the rate of a binary label.
        level: By group, the index into `values`.
        rating: By group.
        group_size: By group, the number of cells.
        compute_cells: Computes `cell_indices`.
    """

    shape: Shape
    values: Array
    level: Array
    rating: Array
    group_size: Array
    compute_cells: Callable[[], Array]

    @cached_property
    def cell_indices(self) -> Array:
        """By position, the cell's index in the flattened matrix: user × items + item."""
        return self.compute_cells()

    @property
    def level_size(self) -> Array:
        """The number of cells at each level."""
        return np.bincount(self.level, self.group_size, len(self.values)).astype(int)

    def to_matrix(self) -> Array:
        """The ratings as users × items."""
        return self.scatter_to_matrix(np.repeat(self.rating, self.group_size))

    def scatter_to_matrix(self, values: Array) -> Array:
        """Convert `values`, which are by position, to users × items."""
        matrix = np.empty(len(self.cell_indices), values.dtype)
        matrix[self.cell_indices] = values
        return matrix.reshape(self.shape)

    def check_matrix_shape(self, matrix: Array, path: str) -> None:
        """Raise `InputError` unless `matrix`, read from `path`, has the shape of the ratings."""
        if matrix.shape == self.shape:
            return
        row_count, column_count = matrix.shape
        user_count, item_count = self.shape
        hint = " It looks transposed." if (column_count, row_count) == self.shape else ""
        raise InputError(
            f"{path} is {row_count} × {column_count}, "
            f"but the study has {user_count} users × {item_count} items.{hint}"
        )

    def broadcast_to_levels(self, setting: float | tuple[float, ...], key: str) -> Array:
        """`setting` as an array with an entry for each level. An error names it as `key`."""
        if isinstance(setting, tuple) and len(setting) != len(self.values):
            raise InputError(
                f"{key} has {len(setting)} entries, but needs one for each of the "
                f"{len(self.values)} rating values ({_format_values(self.values)})"
            )
        return np.broadcast_to(np.array(setting, float), self.values.shape)

    def find_level(self, value: float, key: str) -> int:
        """The level of the rating `value`. An error names it as `key`."""
        if value not in self.values:
            raise InputError(
                f"{key} = {value:g} is not a rating value ({_format_values(self.values)})"
            )
        return int(np.searchsorted(self.values, value))


class RatingModel(TaggedConfig, frozen=True):
    """Generates the true rating of every cell.

    Attributes:
        binary: Whether the values are rates, at which each cell's label of 0 or 1 is drawn once.
    """

    binary: bool = False

    def draw_ratings(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        """The ratings of a matrix of `shape` under `seed`, given the user's `matrices`."""
        ratings = self._assign_levels(shape, seed, matrices)
        if self.binary:
            ratings = _draw_labels(ratings, create_rng(seed, "labels"))
        is_nonempty = ratings.group_size > 0
        return replace(
            ratings,
            level=ratings.level[is_nonempty],
            rating=ratings.rating[is_nonempty],
            group_size=ratings.group_size[is_nonempty],
        )

    def to_share_model(self) -> RatingModel:
        """The cheapest model that has the same number of cells of each rating."""
        return self

    def _assign_levels(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        """Ratings with one group for each level, which may be empty."""
        raise NotImplementedError


class _FixedShareModel(RatingModel, frozen=True):
    """A model in which each rating has a given share of the cells.

    Attributes:
        values: The rating scale.
        counts: The number of cells of each value, or shares if the total is not that of the cells.
    """

    values: tuple[Real, ...] = (1.0, 2.0, 3.0, 4.0, 5.0)
    counts: tuple[NonNegative, ...] = ()

    def to_share_model(self) -> RatingModel:
        return ShareRatings(values=self.values, counts=self.counts, binary=self.binary)

    def _check_scale(self) -> None:
        if len(self.counts) != len(self.values) or not any(self.counts):
            raise InputError(
                f"ratings.counts = [{_format_values(self.counts)}] needs a count or share, not all "
                f"0, for each of the {len(self.values)} ratings.values"
            )
        if len(self.values) > MAX_LEVELS:
            raise InputError(
                f"ratings.values has {len(self.values):,} entries, and the limit is {MAX_LEVELS}"
            )
        if any(lower >= higher for lower, higher in pairwise(self.values)):
            raise InputError(
                f"ratings.values = [{_format_values(self.values)}] must be strictly increasing"
            )

    def _apportion_cells(self, cell_count: int) -> Array:
        """Divide `cell_count` cells among the levels, by the largest remainder method."""
        self._check_scale()
        quotas = np.array(self.counts, float) * cell_count / sum(self.counts)
        level_sizes: Array = quotas.astype(int)
        levels_by_remainder = np.argsort(level_sizes - quotas, kind="stable")
        level_sizes[levels_by_remainder[: cell_count - level_sizes.sum()]] += 1
        return level_sizes

    def _quantize_scores(self, scores: Array, seed: int) -> Ratings:
        """Give the lowest `scores` the lowest value, and so on. Equal scores get equal ratings."""
        threshold_ranks = np.cumsum(self._apportion_cells(scores.size))[:-1]
        threshold_ranks = threshold_ranks[threshold_ranks < scores.size]
        levels = np.zeros(scores.shape, np.uint8)
        for threshold in np.sort(scores, axis=None)[threshold_ranks]:
            levels += scores >= threshold
        return _group_by_level(levels, np.array(self.values, float), seed)


class ShareRatings(_FixedShareModel, frozen=True, tag="shares"):
    """The given share of each value, assigned to cells at random."""

    def _assign_levels(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        cell_count = shape[0] * shape[1]
        values = np.array(self.values, float)
        level_sizes = self._apportion_cells(cell_count)
        compute_cells = partial(_shuffle_all_cells, cell_count, seed)
        return Ratings(shape, values, np.arange(len(values)), values, level_sizes, compute_cells)


class LowRankRatings(_FixedShareModel, frozen=True, tag="low-rank"):
    """Scores u·v + user offset + item offset + noise, quantized to the given shares.

    Attributes:
        rank: The length of the factors u and v, whose product has the standard deviation 1.
        offsets: The standard deviation of the user offsets, and of the item offsets.
        noise: The standard deviation of the noise.
    """

    rank: Annotated[int, Meta(ge=1, le=1000)] = 5
    offsets: NonNegative = 0.5
    noise: NonNegative = 0.5

    def _assign_levels(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        rng = create_rng(seed, "ratings")
        # Row 0 holds the offsets, and the other rows hold the factors.
        user_terms = rng.standard_normal((self.rank + 1, shape[0]))
        item_terms = rng.standard_normal((self.rank + 1, shape[1]))
        scores = np.einsum("ku,ki->ui", user_terms[1:] / np.sqrt(self.rank), item_terms[1:])
        scores += self.offsets * user_terms[0, :, None]
        scores += self.offsets * item_terms[0]
        scores += self.noise * rng.standard_normal(shape, np.float32)
        return self._quantize_scores(scores, seed)


class RatingMatrix(RatingModel, frozen=True, kw_only=True, tag="matrix"):
    """The user's full matrix in `file`, unchanged."""

    file: str

    def _assign_levels(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        matrix = matrices[self.file]
        values = np.unique(matrix).astype(float)
        if len(values) > MAX_LEVELS:
            raise InputError(
                f"{self.file} has {len(values):,} different ratings, and the limit is "
                f'{MAX_LEVELS}. Set ratings.kind = "scores" to quantize it to a scale.'
            )
        levels = np.searchsorted(values, matrix).astype(np.uint8)
        return _group_by_level(levels, values, seed)


class ScoreRatings(_FixedShareModel, frozen=True, kw_only=True, tag="scores"):
    """The user's full matrix in `file`, quantized to the given shares."""

    file: str

    def _assign_levels(self, shape: Shape, seed: int, matrices: Matrices) -> Ratings:
        return self._quantize_scores(matrices[self.file], seed)


class CompletedRatings(ScoreRatings, frozen=True, tag="completed"):
    """The user's log in `file`, completed by MF before the world is built, and quantized."""


RATING_MODELS: Mapping[str, type[RatingModel]] = index_by_kind(
    ShareRatings, LowRankRatings, ScoreRatings, CompletedRatings, RatingMatrix
)
FileRatingModel = RatingMatrix | ScoreRatings


def _group_by_level(levels: Array, values: Array, seed: int) -> Ratings:
    """The ratings for `levels`, a users × items matrix of indices into `values`."""
    level_sizes = np.array([np.count_nonzero(levels == level) for level in range(len(values))])
    compute_cells = partial(_shuffle_within_levels, levels, level_sizes, seed)
    return Ratings(levels.shape, values, np.arange(len(values)), values, level_sizes, compute_cells)


def _shuffle_all_cells(cell_count: int, seed: int) -> Array:
    cells = np.arange(cell_count, dtype=np.int32)
    _shuffle_in_place(cells, create_bit_generator(seed, "arrangement"))
    return cells


def _shuffle_within_levels(levels: Array, level_sizes: Array, seed: int) -> Array:
    """The flat indices of the matrix `levels`, sorted by level and shuffled within each."""
    cells = np.argsort(levels, axis=None, kind="stable").astype(np.int32)
    bit_generator = create_bit_generator(seed, "arrangement")
    for start, stop in pairwise(compute_offsets(level_sizes)):
        _shuffle_in_place(cells[start:stop], bit_generator)
    return cells


def _shuffle_in_place(cells: Array, bit_generator: np.random.PCG64) -> None:
    """Sort `cells` by random keys. A SIMD sort is faster than swaps, which miss the CPU cache."""
    keys = bit_generator.random_raw(len(cells))
    # The low bits of each key carry its cell through the sort.
    cell_mask = np.uint64((1 << int(cells.max(initial=0)).bit_length()) - 1)
    keys &= ~cell_mask
    keys |= cells.view(np.uint32)
    keys.sort()
    keys &= cell_mask
    cells[:] = keys


def _draw_labels(rates: Ratings, rng: np.random.Generator) -> Ratings:
    """Split each level of `rates` into a group with the label 0 and a group with the label 1."""
    if rates.values[0] < 0 or rates.values[-1] > 1:
        raise InputError(
            f"ratings.binary needs rates from 0 to 1, not {_format_values(rates.values)}"
        )
    # The order within a level is random, so its last cells can be the positive ones.
    positive_counts = rng.binomial(rates.group_size, rates.values)
    return replace(
        rates,
        level=np.repeat(rates.level, 2),
        rating=np.tile([0.0, 1.0], len(positive_counts)),
        group_size=np.column_stack([rates.group_size - positive_counts, positive_counts]).ravel(),
    )


def _format_values(values: Array | tuple[float, ...]) -> str:
    return ", ".join(f"{value:g}" for value in values)
