"""Sampling of masks: the cells that each trial observes.

Independent Bernoulli(p) cells are drawn as a binomial count for each tile of a stratum, and then as
that many uniform positions in the tile. A pooled trial stops at the counts. If its cells are
requested, they are drawn to match those counts, so the mask and the trial always agree.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, compute_offsets, iter_slices
from mnarbench._utils.rng import create_bit_generator
from mnarbench.simulation.binomial import BinomialSampler
from mnarbench.simulation.draws import (
    CellDraw,
    CellIds,
    ObservedCells,
    PooledDraw,
    QuadratureDraw,
    StratifiedDraw,
)
from mnarbench.simulation.metric_input import MetricInput
from mnarbench.simulation.scratch import ScratchBuffers
from mnarbench.simulation.world import World
lazy from mnarbench.simulation.kernels import drop_zeros, gather_values, sample_tiles, thin_cells

# In cells: 64 kB of predictions, which stay in the CPU cache while a whole block draws from them.
TILE_SIZE = 1 << 14
MAX_BLOCK_CELLS = 1 << 24  # drawn cells in a block, unless the world is very large

# In trials:
POOLED_BLOCK_SIZE = 10_000  # enough to amortize a NumPy call, and the wait for the GIL after it
FIRST_POOLED_BLOCK_SIZE = 1000  # Most runs have few trials.
CELL_BLOCK_SIZE = 100  # unless that many would exceed MAX_BLOCK_CELLS
SINGLE_TRIAL_BLOCK_SIZE = 25  # drawn together, and then run one by one


class _DrawnTrial(NamedTuple):
    """One trial's share of a block. Its `columns` must be read before the next is drawn."""

    trials: range
    columns: dict[str, Array]
    cells: ObservedCells


class MaskSampler:
    """Draws the masks of the trials of `world`, with one method for each trial path.

    All methods give a trial the same mask. Those that draw blocks yield every block that overlaps
    the requested trials in full, because the order in which NumPy adds, and so the last digit of
    a sum, depends on an array's shape.
    """

    def __init__(self, world: World) -> None:
        self.world = world
        stratum_offsets = world.stratum_offsets
        self._tile_offsets = stratum_offsets
        if not world.spec.is_pooled:
            self._tile_offsets = _split_into_tiles(stratum_offsets)
        self._first_tiles = np.searchsorted(self._tile_offsets, stratum_offsets[:-1])
        tile_strata = np.searchsorted(stratum_offsets, self._tile_offsets[:-1], side="right") - 1
        tile_sizes = np.diff(self._tile_offsets)
        self._binomial_sampler = BinomialSampler(tile_sizes, world.sampling_rate[tile_strata])

        cells_per_trial = (world.stratum_size * world.sampling_rate).sum()
        # Each block reads the whole world once, so a larger world needs larger blocks.
        max_block_cells = max(MAX_BLOCK_CELLS, world.size / 2)
        max_block_size = max_block_cells // (cells_per_trial + 1)
        self._cell_block_size = int(np.clip(max_block_size, 1, CELL_BLOCK_SIZE))

    def draw_pooled_blocks(self, trials: range) -> Iterator[PooledDraw]:
        """Draw only the count of each stratum, for the blocks that cover `trials`."""
        bounds = _list_block_bounds(trials, POOLED_BLOCK_SIZE)
        if bounds[0] == 0:
            bounds.insert(1, FIRST_POOLED_BLOCK_SIZE)
        for block in _iter_overlapping_blocks(bounds, trials):
            yield PooledDraw(self.world, block, self._draw_tile_counts(block).astype(float))

    def draw_stratified_blocks(
        self, trials: range, metric_input: MetricInput
    ) -> Iterator[StratifiedDraw]:
        """Draw the `metric_input` of the observed cells, for the blocks that cover `trials`."""
        scratch = ScratchBuffers()
        for block in self._iter_cell_blocks(trials):
            columns, offsets = self._draw_columns(block, scratch, prediction=metric_input.values)
            values = columns["prediction"]
            zero_counts = np.zeros(len(offsets) - 1, int)
            if metric_input.rank_weights is not None:
                # Most cells are unranked, and only need to be counted.
                ranked_offsets = np.empty_like(offsets)
                drop_zeros(values, offsets, ranked_offsets)
                values = gather_values(metric_input.rank_weights, values[: ranked_offsets[-1]])
                zero_counts = np.diff(offsets - ranked_offsets)
                offsets = ranked_offsets
            yield StratifiedDraw(self.world, block, values, offsets, zero_counts)

    def draw_quadrature_blocks(
        self, trials: range, metric_input: MetricInput, perturbed_propensity: Array | None
    ) -> Iterator[QuadratureDraw]:
        """Draw the propensities and metric inputs of the observed cells, block by block.

        Args:
            trials: The trials that the blocks must cover.
            metric_input: The metric's input for all cells.
            perturbed_propensity: By position, what the estimators get in place of the true p.
        """
        scratch = ScratchBuffers()
        is_perturbed = perturbed_propensity is not None
        for block in self._iter_cell_blocks(trials):
            columns, offsets = self._draw_columns(
                block,
                scratch,
                prediction=metric_input.values,
                propensity=self.world.propensity,
                perturbed=perturbed_propensity,
            )
            if self.world.propensity is not None:
                columns, offsets = self._thin_block(block, columns, offsets, scratch)
            propensity = columns["perturbed" if is_perturbed else "propensity"]
            values = columns.get("prediction")
            if metric_input.rank_weights is not None:
                ranks = columns["prediction"]
                buffer = scratch.get_array("rank weights", len(ranks), float)
                values = gather_values(metric_input.rank_weights, ranks, buffer)
            yield QuadratureDraw(self.world, block, propensity, values, offsets, is_perturbed)

    def draw_cell_trials(
        self,
        trials: range,
        metric_values: Array | None,
        with_noise: bool = False,
        ids: CellIds = CellIds.SORTED,
    ) -> Iterator[CellDraw]:
        """Draw a row for each observed cell, for each of `trials`.

        Args:
            trials: The trials to draw.
            metric_values: The metric's input by position, or None if each stratum has only one.
            with_noise: Whether the rows carry the noise that perturbs their propensities.
            ids: Whether the cells have their users and items, and are sorted by them.
        """
        world = self.world
        noise = world.noise if with_noise else None
        for drawn in self._iter_drawn_trials(trials, ids, prediction=metric_values, noise=noise):
            cells = drawn.cells
            columns = {
                name: cells.select_values(values, float) for name, values in drawn.columns.items()
            }
            if "prediction" not in columns:
                columns["prediction"] = cells.expand_to_cells(world.prediction)
            if "propensity" not in columns:
                columns["propensity"] = cells.expand_to_cells(world.sampling_rate)
            yield CellDraw(
                world,
                drawn.trials,
                cells,
                prediction=columns["prediction"],
                propensity=columns["propensity"],
                noise=columns.get("noise"),
            )

    def draw_mask(self, trial: int) -> Array:
        """The cells that `trial` observes, as a users × items matrix of booleans."""
        (drawn,) = self._iter_drawn_trials(range(trial, trial + 1), CellIds.UNSORTED)
        cells = drawn.cells.get_rated_cells()
        mask = np.zeros(self.world.spec.shape, bool)
        mask[cells.user, cells.item] = True
        return mask

    def _iter_cell_blocks(self, trials: range) -> Iterator[range]:
        bounds = _list_block_bounds(trials, self._cell_block_size)
        return _iter_overlapping_blocks(bounds, trials)

    def _iter_drawn_trials(
        self, trials: range, ids: CellIds, **sources: Array | None
    ) -> Iterator[_DrawnTrial]:
        """Draw the cells of each of `trials`, with their `ids` and their values in `sources`."""
        world = self.world
        stratum_count = len(world.stratum_size)
        block_size = min(self._cell_block_size, SINGLE_TRIAL_BLOCK_SIZE)
        sources["propensity"] = world.propensity
        if ids is not CellIds.NONE:
            sources["cell"] = world.cells.view(np.uint32)
        scratch = ScratchBuffers()
        for block_slice in iter_slices(trials.start, trials.stop, block_size):
            block = range(block_slice.start, block_slice.stop)
            block_columns, block_offsets = self._draw_columns(block, scratch, **sources)
            thinning_keys = self._draw_random_words("thinning", block, 1)[0]
            for index, trial in enumerate(block):
                offsets = block_offsets[index * stratum_count : (index + 1) * stratum_count + 1]
                span = slice(offsets[0], offsets[-1])
                columns = {name: values[span] for name, values in block_columns.items()}
                counts = offsets[1:] - offsets[:-1]
                accepted_indices = None
                if world.propensity is not None:
                    propensity = columns["propensity"]
                    buffer = scratch.get_array("accepted", len(propensity), np.uint32)
                    thin_cells(
                        propensity, world.sampling_rate, thinning_keys[index], counts, buffer
                    )
                    accepted_indices = buffer[: counts.sum()]
                if world.spec.observation.positives_only:
                    counts, accepted_indices = _keep_positives(world, counts, accepted_indices)
                cells = ObservedCells(world, counts, accepted_indices, columns.pop("cell", None))
                if ids is CellIds.SORTED:
                    cells.sort_by_id(scratch)
                yield _DrawnTrial(range(trial, trial + 1), columns, cells)

    def _thin_block(
        self, block: range, columns: dict[str, Array], offsets: Array, scratch: ScratchBuffers
    ) -> tuple[dict[str, Array], Array]:
        """The `columns` and `offsets` of `block` without its rejected cells, compacted in place."""
        sampling_rate = self.world.sampling_rate
        counts = np.diff(offsets).reshape(len(block), -1)
        spans = pairwise(offsets[:: len(sampling_rate)].tolist())
        keys = self._draw_random_words("thinning", block, 1)[0]
        kept_count = 0
        for (start, stop), trial_counts, key in zip(spans, counts, keys, strict=True):
            buffer = scratch.get_array("accepted", stop - start, np.uint32)
            thin_cells(columns["propensity"][start:stop], sampling_rate, key, trial_counts, buffer)
            indices = buffer[: trial_counts.sum()]
            for values in columns.values():
                out = values[kept_count : kept_count + len(indices)]
                gather_values(values[start:stop], indices, out)
            kept_count += len(indices)
        kept_columns = {name: values[:kept_count] for name, values in columns.items()}
        return kept_columns, compute_offsets(counts.ravel())

    def _draw_columns(
        self, block: range, scratch: ScratchBuffers, **sources: Array | None
    ) -> tuple[dict[str, Array], Array]:
        """Draw the cells of the trials in `block`, and gather their values from `sources`.

        Args:
            block: The trials.
            scratch: Provides the memory of the returned columns.
            sources: Values by position. Those that are None are skipped.

        Returns:
            The columns by name, ordered by trial and then by stratum, and the offsets of those
            segments. If p varies within a stratum, the cells have yet to be thinned.
        """
        counts = self._draw_tile_counts(block)
        keys = np.ascontiguousarray(self._draw_random_words("places", block, len(counts)))
        flat_offsets = compute_offsets(counts.T)
        drawn_count = flat_offsets[-1]
        out_offsets = np.ascontiguousarray(flat_offsets[:-1].reshape(len(block), -1).T)

        columns = {}
        for raw_dtype, group in _group_by_raw_dtype(sources).items():
            buffer = scratch.get_array(raw_dtype, len(group) * drawn_count, raw_dtype)
            out = buffer.reshape(len(group), -1)
            raw_sources = tuple(source.view(raw_dtype) for source in group.values())
            sample_tiles(raw_sources, self._tile_offsets, counts, keys, out_offsets, out)
            for row, (name, source) in enumerate(group.items()):
                columns[name] = out[row].view(source.dtype)

        offsets = np.append(out_offsets[self._first_tiles].T, drawn_count)
        return columns, offsets

    def _draw_tile_counts(self, trials: range) -> Array:
        """The number of drawn cells, as tiles × `trials`."""
        tile_count = len(self._tile_offsets) - 1
        random_words = self._draw_random_words("counts", trials, tile_count)
        return self._binomial_sampler.draw_counts(random_words)

    def _draw_random_words(self, purpose: str, trials: range, words_per_trial: int) -> Array:
        """Raw words from the stream for `purpose`, as `words_per_trial` × `trials`."""
        spec = self.world.spec
        bit_generator = create_bit_generator(spec.seed, purpose, spec.stream_key)
        bit_generator.advance(trials.start * words_per_trial)
        return bit_generator.random_raw((len(trials), words_per_trial)).T


def _keep_positives(world: World, counts: Array, indices: Array | None) -> tuple[Array, Array]:
    """The stratum `counts` and the `indices` of a trial's observed cells with the label 1."""
    is_positive = world.rating == 1
    positions = np.flatnonzero(is_positive.repeat(counts)).astype(np.uint32)
    return counts * is_positive, positions if indices is None else indices[positions]


def _split_into_tiles(stratum_offsets: Array) -> Array:
    """The offsets of tiles of at most `TILE_SIZE` cells, none of which spans two strata."""
    starts = [np.arange(start, stop, TILE_SIZE) for start, stop in pairwise(stratum_offsets)]
    return np.concatenate([*starts, stratum_offsets[-1:]])


def _list_block_bounds(trials: range, block_size: int) -> list[int]:
    """The consecutive multiples of `block_size` that enclose `trials`."""
    first_bound = trials.start - trials.start % block_size
    return list(range(first_bound, trials.stop + block_size, block_size))


def _iter_overlapping_blocks(bounds: list[int], trials: range) -> Iterator[range]:
    for start, stop in pairwise(bounds):
        if trials.start < stop and start < trials.stop:
            yield range(start, stop)


def _group_by_raw_dtype(sources: dict[str, Array | None]) -> dict[str, dict[str, Array]]:
    """Group `sources` by the unsigned dtype of their width, skipping those that are None.

    Only the width matters for a copy, so one compiled kernel serves integers and floats.
    """
    groups: dict[str, dict[str, Array]] = defaultdict(dict)
    for name, source in sources.items():
        if source is not None:
            groups[f"u{source.itemsize}"][name] = source
    return groups
