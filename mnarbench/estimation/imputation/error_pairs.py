"""The errors at a spread below and above a rating, for logged cells and summed over all cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.memory_map import release_pages
from mnarbench.estimation.grouping import to_column
from mnarbench.estimation.imputation.matrix_summaries import (
    get_ranked_cells,
    sum_quadratic_errors,
)
from mnarbench.estimation.matrices import CellIndices, LazyMatrix
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import RankingMetric
lazy from mnarbench.estimation.imputation.error_kernels import ERROR_KERNELS


@dataclass(frozen=True)
class AdditiveRatings:
    """A rating for every cell: a linear function of predictions, plus a user's and an item's term.

    Attributes:
        matrices: The predictions of zero or more models.
        slopes: The coefficient of each of `matrices`.
        user_terms, item_terms: The term of each user and item.
        limits: The range to which the ratings are clipped, if any.
    """

    matrices: Sequence[LazyMatrix]
    slopes: Array
    user_terms: Array
    item_terms: Array
    limits: tuple[float, float] | None = None

    def get_entries(self, user: Array, item: Array) -> Array:
        """The ratings of the cells with the indices `user` and `item`."""
        predictions = [matrix.get_entries(user, item) for matrix in self.matrices]
        return self.add_predictions(self.user_terms[user] + self.item_terms[item], predictions)

    def get_rows(self, user_slice: slice) -> Array:
        """The ratings of the users in `user_slice`."""
        blocks = [matrix.get_rows(user_slice) for matrix in self.matrices]
        return self.add_predictions(self.user_terms[user_slice, None] + self.item_terms, blocks)

    def add_predictions(self, terms: Array, predictions: Sequence[Array]) -> Array:
        """Convert the `terms` of some cells to ratings in place, given their `predictions`."""
        for slope, prediction in zip(self.slopes, predictions, strict=True):
            terms += slope * prediction
        if self.limits is not None:
            terms.clip(*self.limits, out=terms)
        return terms


@dataclass(frozen=True)
class ErrorPairs:
    """The errors under `metric` at `spread` below a rating, and at `spread` above it."""

    metric: Metric
    spread: float

    def compute_errors(self, inputs: Array, ratings: Array) -> list[Array]:
        """Both errors for the metric's `inputs` and `ratings`, of any shape."""
        return [
            self.metric.value(inputs, ratings - self.spread),
            self.metric.value(inputs, ratings + self.spread),
        ]

    def fill_errors(self, inputs: Array, ratings: Array, lower: Array, upper: Array) -> Array:
        """Store both errors in `lower` and `upper`, which may be `ratings`, and sum each.

        The arguments are results of `grouping.to_column`.
        """
        if self.metric.value not in ERROR_KERNELS:
            errors = self.compute_errors(inputs, ratings)
            lower[:], upper[:] = errors
            return np.array([values.sum() for values in errors])
        kernels = ERROR_KERNELS[self.metric.value]
        sums = kernels.fill_error_pairs(inputs, ratings, self.spread, lower, upper)
        return np.array(sums)

    def sum_all_cells(
        self, inputs: LazyMatrix, ratings: AdditiveRatings, excluded: CellIndices
    ) -> Array:
        """The sums of both errors over all cells that are not `excluded`."""
        is_quadratic = self.metric.curvature is not None and ratings.limits is None
        if is_quadratic and list(ratings.matrices) == [inputs]:
            shifted_terms = ratings.user_terms + np.array([[-self.spread], [self.spread]])
            sums = sum_quadratic_errors(
                self.metric, inputs, ratings.slopes[0], shifted_terms, ratings.item_terms
            )
            if len(excluded.user):
                sums -= np.sum(self._compute_cell_errors(inputs, ratings, excluded), axis=1)
            return sums
        user_sums = self.sum_by_user([inputs], ratings, excluded)[0]
        return np.array([user_sums[:, 0].sum(), user_sums[:, 1].sum()])

    def sum_by_user(
        self, input_matrices: Sequence[LazyMatrix], ratings: AdditiveRatings, excluded: CellIndices
    ) -> Array:
        """The sums over each user's cells that are not `excluded`, as models × users × 2.

        `input_matrices` has the metric's inputs for each model.
        """
        sums = np.zeros((len(input_matrices), len(ratings.user_terms), 2))
        if isinstance(self.metric, RankingMetric):
            for inputs, model_sums in zip(input_matrices, sums, strict=True):
                self._add_ranked_cells(inputs, ratings, model_sums)
        else:
            self._fill_user_sums(input_matrices, ratings, sums)
        if len(excluded.user):
            for inputs, model_sums in zip(input_matrices, sums, strict=True):
                errors = self._compute_cell_errors(inputs, ratings, excluded)
                _add_by_user(excluded.user, [-values for values in errors], model_sums)
        return sums

    def _compute_cell_errors(
        self, inputs: LazyMatrix, ratings: AdditiveRatings, cells: CellIndices
    ) -> list[Array]:
        return self.compute_errors(inputs.get_entries(*cells), ratings.get_entries(*cells))

    def _add_ranked_cells(self, inputs: LazyMatrix, ratings: AdditiveRatings, out: Array) -> None:
        """Add the gains of the cells with a rank in `inputs` to `out`. Other cells have no gain."""
        cells = get_ranked_cells(inputs)
        terms = ratings.user_terms.take(cells.user) + ratings.item_terms.take(cells.item)
        predictions = [cells.get_predictions(matrix) for matrix in ratings.matrices]
        errors = self.compute_errors(cells.weight, ratings.add_predictions(terms, predictions))
        _add_by_user(cells.user, errors, out)

    def _fill_user_sums(
        self, input_matrices: Sequence[LazyMatrix], ratings: AdditiveRatings, out: Array
    ) -> None:
        """Fill `out` of `sum_by_user` in one pass over all cells."""
        first_matrix = input_matrices[0]
        matrices = list(dict.fromkeys([*input_matrices, *ratings.matrices]))

        def fill_block_sums(user_slice: slice, first_block: Array) -> float:
            blocks = {matrix: matrix.get_rows(user_slice) for matrix in matrices[1:]}
            blocks[first_matrix] = first_block
            self._sum_block(
                [blocks[matrix] for matrix in input_matrices],
                [blocks[matrix] for matrix in ratings.matrices],
                ratings,
                user_slice,
                out,
            )
            return 0.0

        array = first_matrix.get_dense_array()
        is_compiled = self.metric.value in ERROR_KERNELS
        if is_compiled and len(matrices) == 1 and array is not None and _is_kernel_input(array):
            fill_block_sums(slice(None), array)
            release_pages(array)
        else:
            # `sum_blocks` is called only to distribute the blocks over the cores.
            first_matrix.sum_blocks(fill_block_sums)

    def _sum_block(
        self,
        input_blocks: Sequence[Array],
        prediction_blocks: Sequence[Array],
        ratings: AdditiveRatings,
        user_slice: slice,
        out: Array,
    ) -> None:
        user_terms = ratings.user_terms[user_slice]
        if self.metric.value not in ERROR_KERNELS:
            terms = user_terms[:, None] + ratings.item_terms
            block_ratings = ratings.add_predictions(terms, prediction_blocks)
            for inputs, sums in zip(input_blocks, out, strict=True):
                sums[user_slice] = np.sum(self.compute_errors(inputs, block_ratings), axis=2).T
            return

        if len(prediction_blocks) == 1:
            slope = float(ratings.slopes[0])
            predictions = _to_kernel_input(prediction_blocks[0])
        else:
            slope = 1.0
            predictions = np.zeros(input_blocks[0].shape)
            for model_slope, block in zip(ratings.slopes, prediction_blocks, strict=True):
                predictions += model_slope * block
        low, high = map(float, ratings.limits or (-np.inf, np.inf))
        rating_terms = slope, to_column(user_terms), to_column(ratings.item_terms), low, high
        kernels = ERROR_KERNELS[self.metric.value]
        for inputs, sums in zip(input_blocks, out, strict=True):
            kernels.sum_error_pairs(
                _to_kernel_input(inputs), predictions, rating_terms, self.spread, sums[user_slice]
            )


def _is_kernel_input(block: Array) -> bool:
    return block.flags.c_contiguous and block.dtype in (np.float32, np.float64)


def _to_kernel_input(block: Array) -> Array:
    """`block` as a read-only array, so that the kernel has one signature for each precision."""
    view = block.view() if _is_kernel_input(block) else np.array(block, float, order="C")
    view.flags.writeable = False
    return view


def _add_by_user(user: Array, errors: Sequence[Array], out: Array) -> None:
    for side, values in enumerate(errors):
        out[:, side] += np.bincount(user, values, len(out))
