"""Kernels that draw the observed cells of trials, and that reorder cells.

Every integer operand is unsigned: combined with a literal, a uint64 becomes signed and then
sign-extends.
"""

import numpy as np
from numpy import uint64

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_helper, compile_inline, compile_kernel

_PREFETCH_STRIDE = 16  # four-byte values in a cache line
_SPLITMIX_INCREMENT = uint64(0x9E3779B97F4A7C15)


@compile_helper
def _mix_bits(state: uint64) -> uint64:
    """SplitMix64 (Steele, Lea and Flood 2014). Its `state` is a counter, so loops vectorize."""
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@compile_helper
def _scale_to_range(word: uint64, size: uint64) -> uint64:
    """⌊`word` · `size` / 2⁶⁴⌋, for a `size` below 2³²."""
    high_product = (word >> uint64(32)) * size
    low_product = (word & uint64(0xFFFFFFFF)) * size
    return (high_product + (low_product >> uint64(32))) >> uint64(32)


@compile_kernel
def invert_cdfs(
    words: Array,
    word_shift: int,
    guide_shift: int,
    tables: tuple[Array, Array, Array, Array],
    out: Array,
) -> None:
    """Convert random words to counts, by a search in the tables of a `BinomialSampler`.

    Args:
        words: Random words, as trials × distributions.
        word_shift: The number of low bits of a word that its search key omits.
        guide_shift: The number of low bits of a key that the guide table ignores.
        tables: Each distribution's key prefix, the guide table, the thresholds and their counts.
        out: Receives the counts, as distributions × trials.
    """
    key_prefixes, guide, thresholds, counts = tables
    for row in range(out.shape[0]):
        for trial in range(out.shape[1]):
            key = np.int64(words[trial, row] >> uint64(word_shift)) | key_prefixes[row]
            index = uint64(guide[uint64(key >> guide_shift)])
            while thresholds[index] <= key:
                index += uint64(1)
            out[row, trial] = counts[index]


def sample_tiles(
    columns: tuple[Array, ...],
    tile_offsets: Array,
    counts: Array,
    keys: Array,
    out_offsets: Array,
    out: Array,
) -> None:
    """Draw cells uniformly without replacement from each tile, for each of up to 255 trials.

    Args:
        columns: Values by position, all of one dtype.
        tile_offsets: The position at which each tile starts, and that at which the last one ends.
        counts: The number of cells to draw, as tiles × trials.
        keys: The random words that alone determine which cells are drawn, as tiles × trials.
        out_offsets: The column of `out` for the first drawn cell, as tiles × trials.
        out: Receives the values of the drawn cells, with a row for each of `columns`.
    """
    indices = np.empty(counts.max(), np.uint32)
    stamps = np.empty(np.diff(tile_offsets).max(), np.uint8)
    _sample_tiles(columns, tile_offsets, counts, keys, out_offsets, out, indices, stamps)


@compile_kernel
def _sample_tiles(
    columns: tuple[Array, ...],
    tile_offsets: Array,
    counts: Array,
    keys: Array,
    out_offsets: Array,
    out: Array,
    indices: Array,
    stamps: Array,
) -> None:
    """Implement `sample_tiles`, with `indices` and `stamps` as scratch space.

    `stamps` detects duplicates: it holds for each cell of a tile the last trial that drew it.
    """
    for tile in range(len(tile_offsets) - 1):
        start = uint64(tile_offsets[tile])
        size = uint64(np.uint32(tile_offsets[tile + 1] - tile_offsets[tile]))
        # Prefetch: a sequential read loads the tile several times faster than random access.
        for column in range(len(columns)):
            values = columns[column]
            for i in range(0, np.int64(size), _PREFETCH_STRIDE):
                stamps[0] ^= values[start + uint64(i)]
        for i in range(np.int64(size)):
            stamps[i] = 0

        for trial in range(counts.shape[1]):
            slot = uint64(out_offsets[tile, trial])
            stop_slot = slot + uint64(counts[tile, trial])
            stamp = np.uint8(trial + 1)
            state = keys[tile, trial]
            while slot < stop_slot:  # Each further round replaces the duplicates of the last.
                draw_count = np.int64(stop_slot - slot)
                for i in range(draw_count):
                    state += _SPLITMIX_INCREMENT
                    indices[i] = _scale_to_range(_mix_bits(state), size)
                unique_count = uint64(0)
                for i in range(draw_count):
                    index = indices[i]
                    # Branchless: the next index overwrites a duplicate.
                    indices[unique_count] = index
                    unique_count += uint64(stamps[index] != stamp)
                    stamps[index] = stamp
                for column in range(len(columns)):
                    values = columns[column]
                    for i in range(np.int64(unique_count)):
                        out[column, slot + uint64(i)] = values[start + indices[i]]
                slot += unique_count


@compile_kernel
def drop_zeros(values: Array, offsets: Array, out_offsets: Array) -> None:
    """Move the nonzero `values` to the front, in place.

    Args:
        values: Consecutive segments.
        offsets: The start of each segment, and the end of the last.
        out_offsets: Receives the offsets of the segments without their zeros.
    """
    nonzero_count = uint64(0)
    out_offsets[0] = 0
    for segment in range(len(offsets) - 1):
        for i in range(offsets[segment], offsets[segment + 1]):
            value = values[uint64(i)]
            values[nonzero_count] = value
            nonzero_count += uint64(value != 0)
        out_offsets[segment + 1] = nonzero_count


@compile_kernel
def thin_cells(
    propensity: Array, sampling_rates: Array, key: uint64, counts: Array, out: Array
) -> None:
    """Accept each drawn cell of one trial with probability p / sampling rate.

    Args:
        propensity: p of the drawn cells, by stratum.
        sampling_rates: By stratum, the rate at which the cells were drawn.
        key: The trial's random word.
        counts: The number of drawn cells in each stratum. It is reduced to the accepted ones.
        out: Has an entry for each drawn cell. Its front receives the accepted cells' indices.
    """
    state = key
    start = uint64(0)
    accepted_count = uint64(0)
    for stratum in range(len(counts)):
        scale = sampling_rates[stratum] / 2.0**53
        drawn_count = counts[stratum]
        # `out` first holds the decisions, because a loop that only makes those is vectorized.
        for i in range(drawn_count):
            state += _SPLITMIX_INCREMENT
            uniform = np.int64(_mix_bits(state) >> uint64(11)) * scale
            out[start + uint64(i)] = uniform < propensity[start + uint64(i)]
        previous_count = accepted_count
        for i in range(drawn_count):
            is_accepted = uint64(out[start + uint64(i)])
            out[accepted_count] = start + uint64(i)
            accepted_count += is_accepted
        counts[stratum] = accepted_count - previous_count
        start += uint64(drawn_count)


@compile_inline
def _count_set_bits(word: uint64) -> uint64:
    """The population count. LLVM recognizes this idiom and emits one instruction."""
    word -= (word >> uint64(1)) & uint64(0x5555555555555555)
    pair_mask = uint64(0x3333333333333333)
    word = (word & pair_mask) + ((word >> uint64(2)) & pair_mask)
    word = (word + (word >> uint64(4))) & uint64(0x0F0F0F0F0F0F0F0F)
    return (word * uint64(0x0101010101010101)) >> uint64(56)


@compile_kernel
def rank_cells(cells: Array, bitmap: Array, prefix_counts: Array, out: Array) -> None:
    """Set `out` to the number of distinct `cells` below each one.

    That is the number of set bits below the cell's own in a bitmap, so no sort is needed. `bitmap`
    and `prefix_counts` are scratch space, with an entry for every 64 cells of the matrix.
    """
    bitmap[:] = 0
    for i in range(len(cells)):
        bitmap[cells[i] >> uint64(6)] |= uint64(1) << (cells[i] & uint64(63))
    total = uint64(0)
    for word in range(len(bitmap)):
        prefix_counts[word] = total
        total += _count_set_bits(bitmap[word])
    for i in range(len(cells)):
        cell_word = cells[i] >> uint64(6)
        lower_bits = (uint64(1) << (cells[i] & uint64(63))) - uint64(1)
        out[i] = prefix_counts[cell_word] + _count_set_bits(bitmap[cell_word] & lower_bits)


@compile_kernel
def sort_by_bucket(
    keys: Array, shift: int, first_position: int, bucket_ends: Array, out: Array
) -> None:
    """Sort consecutive positions by their buckets, `keys >> shift`, with a stable counting sort.

    Args:
        keys: An unsigned integer for each position.
        shift: The number of low bits of a key that are ignored.
        first_position: The position of `keys[0]`.
        bucket_ends: Must be zeros. Receives the offset at which each bucket ends in `out`.
        out: Receives the sorted positions.
    """
    for i in range(len(keys)):
        bucket_ends[keys[i] >> uint64(shift)] += uint64(1)
    start = uint64(0)
    for bucket in range(len(bucket_ends)):
        bucket_size = bucket_ends[bucket]
        bucket_ends[bucket] = start
        start += bucket_size
    for i in range(len(keys)):
        key_bucket = keys[i] >> uint64(shift)
        out[bucket_ends[key_bucket]] = first_position + i
        bucket_ends[key_bucket] += uint64(1)


def scatter_values(values: Array, permutation: Array) -> Array:
    """A new array with `values[i]` at `permutation[i]`, whose entries are unsigned."""
    out = np.empty_like(values)
    _scatter_kernel(values, permutation, out)
    return out


@compile_kernel
def _scatter_kernel(values: Array, indices: Array, out: Array) -> None:
    for i in range(len(indices)):
        out[indices[i]] = values[i]


def gather_values(values: Array, indices: Array, out: Array | None = None) -> Array:
    """`values[indices]`, without NumPy's checks and conversions. `indices` are unsigned.

    The result is written to `out`, if that is given.
    """
    if out is None:
        out = np.empty(len(indices), values.dtype)
    _gather_kernel(values, indices, out)
    return out


@compile_kernel
def _gather_kernel(values: Array, indices: Array, out: Array) -> None:
    for i in range(len(indices)):
        out[i] = values[indices[i]]
