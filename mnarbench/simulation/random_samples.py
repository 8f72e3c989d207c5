"""The random sample of a trial: cells drawn independently of its mask."""

from functools import cached_property

import numpy as np

from mnarbench._utils.arrays import Array, compute_offsets
from mnarbench._utils.rng import create_rng
from mnarbench.errors import InputError
from mnarbench.estimation.batch import RandomSample, RatedCells
from mnarbench.estimation.sample_design import DesignedCells, SampleDesign
from mnarbench.simulation.world import World

SAMPLE_BLOCK_SIZE = 1000  # trials whose random samples come from one random stream


def create_random_sample(
    world: World, size: int, trials: range | None, design: SampleDesign | None = None
) -> RandomSample:
    """Random samples of `size` cells of `world`, which are drawn on first use.

    There is one for each of `trials`. If `trials` is None, the counts are the expected ones. With
    a `design`, only the cells of a single trial can be read.
    """
    if design is not None:
        designed = _DesignedSample(world, design, trials)
        return RandomSample(
            _reject_counts, designed.get_cells, get_probabilities=designed.get_probabilities
        )
    sample = _LazyRandomSample(world, size, trials)
    return RandomSample(sample.get_counts, sample.get_cells)


def _reject_counts() -> tuple[Array, Array]:
    raise InputError("naive-bayes needs a uniform random sample, and designed_sample is set")


class _DesignedSample:
    """Draws the cells of `design` in `world` for a single one of `trials`, at most once."""

    def __init__(self, world: World, design: SampleDesign, trials: range | None) -> None:
        self._world = world
        self._design = design
        self._trials = trials

    def get_cells(self) -> RatedCells:
        """The sampled cells, in matrix order."""
        user, item, _ = self._cells
        return RatedCells(user, item, self._world.rating_matrix[user, item])

    def get_probabilities(self) -> Array:
        """Their inclusion probabilities."""
        return self._cells.probability

    @cached_property
    def _cells(self) -> DesignedCells:
        assert self._trials is not None and len(self._trials) == 1
        spec = self._world.spec
        rng = create_rng(spec.seed, "designed cells", spec.stream_key, self._trials.start)
        return self._design.draw_cells(rng)


class _LazyRandomSample:
    """Draws the rating counts, and then cells to match, each at most once."""

    def __init__(self, world: World, size: int, trials: range | None) -> None:
        self._world = world
        self._size = size
        self._trials = trials
        self._values, self._group_value_index = np.unique(world.ratings.rating, return_inverse=True)
        self._counts: Array | None = None
        self._cells: RatedCells | None = None

    def get_counts(self) -> tuple[Array, Array]:
        """The distinct ratings, and how often each was drawn, as ratings × trials."""
        if self._counts is None:
            self._counts = self._draw_counts()
        return self._values, self._counts

    def get_cells(self) -> RatedCells:
        """The sampled cells of a single trial, in matrix order."""
        if self._cells is None:
            self._cells = self._draw_cells()
        return self._cells

    def _draw_counts(self) -> Array:
        world = self._world
        trials = self._trials
        shares = np.bincount(self._group_value_index, world.ratings.group_size) / world.size
        if trials is None:
            return self._size * shares
        first_block, first_row = divmod(trials.start, SAMPLE_BLOCK_SIZE)
        last_block = (trials.stop - 1) // SAMPLE_BLOCK_SIZE
        block_counts = []
        for block in range(first_block, last_block + 1):
            rng = create_rng(world.spec.seed, "random sample", world.spec.stream_key, block)
            block_counts.append(rng.multinomial(self._size, shares, SAMPLE_BLOCK_SIZE))
        return np.concatenate(block_counts)[first_row : first_row + len(trials)].T

    def _draw_cells(self) -> RatedCells:
        assert self._trials is not None and len(self._trials) == 1
        spec = self._world.spec
        rng = create_rng(spec.seed, "sampled cells", spec.stream_key, self._trials.start)
        values, counts = self.get_counts()
        positions = [
            self._draw_positions(value_index, count, rng)
            for value_index, count in enumerate(counts[:, 0])
        ]
        rating = np.repeat(values, list(map(len, positions)))
        flat_indices = self._world.ratings.cell_indices[np.concatenate(positions)]
        order = np.argsort(flat_indices)
        user, item = np.divmod(flat_indices[order], spec.shape[1])
        return RatedCells(user, item, rating[order])

    def _draw_positions(self, value_index: int, count: int, rng: np.random.Generator) -> Array:
        """Up to `count` distinct positions among the cells whose rating has `value_index`."""
        group_sizes = self._world.ratings.group_size
        groups = np.flatnonzero(self._group_value_index == value_index)
        group_starts = compute_offsets(group_sizes)[groups]
        offsets = compute_offsets(group_sizes[groups])
        cell_count = offsets[-1]
        indices = rng.choice(cell_count, min(count, cell_count), replace=False)
        group_index = np.searchsorted(offsets, indices, side="right") - 1
        positions: Array = group_starts[group_index] + indices - offsets[group_index]
        return positions
