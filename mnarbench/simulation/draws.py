"""The observed cells of trials, in one representation for each trial path."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from mnarbench._utils.arrays import Array, compute_segment_indices
from mnarbench.estimation.batch import RatedCells, SampleBatch
from mnarbench.estimation.rows import RowChunks, Rows
from mnarbench.metrics.base import Metric
from mnarbench.simulation.scratch import ScratchBuffers
from mnarbench.simulation.world import World
from mnarbench.simulation.world_rows import aggregate_bands
lazy from mnarbench.estimation.aggregation.strata import StratifiedRows
lazy from mnarbench.simulation.kernels import gather_values, rank_cells, scatter_values


class CellIds(Enum):
    """What a draw of single cells provides about their users and items. Each costs more time."""

    NONE = "no ids, and the cells in the order in which they were drawn"
    UNSORTED = "ids, and the cells in the order in which they were drawn"
    SORTED = "ids, and the cells ordered by user and item"


@dataclass(eq=False)
class MaskDraw:
    """The cells of `world` that `trials` observed.

    A draw of a block of trials is valid only until the next is drawn, which reuses its arrays.
    A draw of a single trial stays valid.
    """

    world: World
    trials: range

    def get_chunks(self, metric: Metric, edges: Array) -> RowChunks:
        """The observed cells as rows under `metric`.

        Predictions on different sides of one of the bin `edges` do not share a row.
        """
        raise NotImplementedError

    def attach_cells(self, batch: SampleBatch) -> None:
        """Give `batch` access to the users and items of its cells, if this draw has them."""


@dataclass(eq=False)
class PooledDraw(MaskDraw):
    """A block of trials in a world whose strata each consist of identical cells.

    Attributes:
        counts: The number of observed cells, as strata × trials.
    """

    counts: Array

    def get_chunks(self, metric: Metric, edges: Array) -> RowChunks:
        rating = self.world.rating[:, None]
        prediction = self.world.prediction[:, None]
        propensity = self.world.sampling_rate[:, None]
        return [Rows(metric, rating, prediction, propensity, self.counts)]


@dataclass(eq=False)
class StratifiedDraw(MaskDraw):
    """A block of trials in a world whose strata each have one propensity.

    Attributes:
        values: The metric inputs of the observed cells, by trial and then by stratum.
        offsets: The start of each stratum of each trial in `values`, and the end of the last.
        zero_counts: For each stratum of each trial, the number of further cells with the input 0.
    """

    values: Array
    offsets: Array
    zero_counts: Array

    def get_chunks(self, metric: Metric, edges: Array) -> RowChunks:
        rating = self.world.rating
        propensity = self.world.sampling_rate
        rows = StratifiedRows(
            metric, rating, propensity, self.values, self.offsets, edges, self.zero_counts
        )
        return [rows]


@dataclass(eq=False)
class QuadratureDraw(MaskDraw):
    """A block of trials whose propensities differ from cell to cell.

    The attributes are the arguments of the same names of `aggregate_bands`.
    """

    propensity: Array
    values: Array | None
    offsets: Array
    is_perturbed: bool

    def get_chunks(self, metric: Metric, edges: Array) -> RowChunks:
        rows = aggregate_bands(
            self.world, metric, self.propensity, self.values, self.offsets, self.is_perturbed
        )
        return [rows]


class ObservedCells:
    """Selects the observed cells of one trial from its drawn cells, which are ordered by stratum.

    Args:
        world: The world from which they were drawn.
        stratum_counts: The number of observed cells in each stratum.
        accepted_indices: The indices of the observed cells among the drawn ones, or None for all.
        flat_indices: Each drawn cell's index in the flattened matrix, or None if not drawn.
    """

    def __init__(
        self,
        world: World,
        stratum_counts: Array,
        accepted_indices: Array | None,
        flat_indices: Array | None,
    ) -> None:
        self._world = world
        self._stratum_counts = stratum_counts
        self._drawn_indices = accepted_indices
        self._strata: Array | None = None  # by cell, once they are no longer ordered by stratum
        self._rated_cells: RatedCells | None = None
        self._flat_indices = None
        if flat_indices is not None:
            self._flat_indices = self.select_values(flat_indices, np.uint32)

    @property
    def has_ids(self) -> bool:
        """Whether `get_rated_cells` and `sort_by_id` are available."""
        return self._flat_indices is not None

    @cached_property
    def rating(self) -> Array:
        """The rating of each observed cell."""
        return self.expand_to_cells(self._world.rating)

    def sort_by_id(self, scratch: ScratchBuffers) -> None:
        """Order the cells by user and item, before any is read. `scratch` is temporary storage."""
        assert self._flat_indices is not None
        word_count = self._world.size // 64 + 1
        bitmap = scratch.get_array("bitmap", word_count, np.uint64)
        prefix_counts = scratch.get_array("prefix counts", word_count, np.uint32)
        ranks = scratch.get_array("ranks", len(self._flat_indices), np.uint32)
        rank_cells(self._flat_indices, bitmap, prefix_counts, ranks)

        if self._drawn_indices is None:
            self._drawn_indices = np.arange(len(ranks), dtype=np.uint32)
        self._drawn_indices = scatter_values(self._drawn_indices, ranks)
        self._flat_indices = scatter_values(self._flat_indices, ranks)
        self._strata = scatter_values(compute_segment_indices(self._stratum_counts), ranks)

    def select_values(self, values: Array, dtype: DTypeLike) -> Array:
        """Convert `values` by drawn cell to a new array of `dtype` by observed cell."""
        if self._drawn_indices is None:
            return values.astype(dtype)
        return gather_values(values, self._drawn_indices, np.empty(len(self._drawn_indices), dtype))

    def expand_to_cells(self, stratum_values: Array) -> Array:
        """Convert `stratum_values`, one for each stratum, to an array by observed cell."""
        if self._strata is None:
            return stratum_values.repeat(self._stratum_counts)
        return gather_values(stratum_values, self._strata)

    def get_rated_cells(self) -> RatedCells:
        """The user, item and rating of each observed cell, computed on first use."""
        if self._rated_cells is None:
            assert self._flat_indices is not None
            flat_indices = self._flat_indices.view(np.int32)
            item_count = self._world.spec.shape[1]
            user = flat_indices // item_count
            item = user * item_count
            np.subtract(flat_indices, item, out=item)
            self._rated_cells = RatedCells(user, item, self.rating)
        return self._rated_cells


@dataclass(eq=False)
class CellDraw(MaskDraw):
    """A single trial with a row for each of its observed `cells`.

    The other attributes are the arguments of the same names of `Rows`.
    """

    cells: ObservedCells
    prediction: Array
    propensity: Array
    noise: Array | None

    def get_chunks(self, metric: Metric, edges: Array) -> RowChunks:
        rating = self.cells.rating
        return [Rows(metric, rating, self.prediction, self.propensity, noise=self.noise)]

    def get_cells(self) -> RatedCells:
        """The user, item and rating of each observed cell."""
        return self.cells.get_rated_cells()

    def attach_cells(self, batch: SampleBatch) -> None:
        if self.cells.has_ids:
            batch.get_cells = self.cells.get_rated_cells
