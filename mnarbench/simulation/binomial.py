"""Binomial sampling by inversion, vectorized over many distributions.

Each draw consumes one raw 64-bit word. Any trial can therefore be reached without drawing those
before it, and the draws depend only on the bit generator, the one stream that NumPy keeps stable
across versions. It is also several times faster than `Generator.binomial`.
"""

import numpy as np

from mnarbench._utils.arrays import Array
lazy from mnarbench.simulation.kernels import invert_cdfs

_UNIFORM_BITS = 46  # The low bits of a search key. The bits above hold the distribution's index.
_GUIDE_BITS = 17  # One guide table serves all distributions, and fits in the CPU cache.
_MIN_GUIDE_BITS_PER_DISTRIBUTION = 6


def compute_binomial_cdf(n: int, p: float) -> tuple[int, Array]:
    """The cumulative distribution function of Binomial(`n`, `p`), without its negligible tails.

    Returns:
        The lowest count that is included, and the cumulative probabilities from that count on.
    """
    if not 0 < p < 1:
        certain_count = n if p else 0
        return certain_count, np.ones(1)
    half_width = 9 * np.sqrt(n * p * (1 - p)) + 30  # The mass beyond it is below 2^-50.
    min_count = max(0, int(n * p - half_width))
    max_count = min(n, int(n * p + half_width))
    counts = np.arange(min_count, max_count)
    mass_ratios = (n - counts) / (counts + 1) * (p / (1 - p))
    log_mass = np.append(0, np.cumsum(np.log(mass_ratios)))
    cumulative_mass = np.cumsum(np.exp(log_mass - log_mass.max()))
    return min_count, cumulative_mass / cumulative_mass[-1]


class BinomialSampler:
    """Draws independent counts from Binomial(`n[i]`, `p[i]`) for each index i."""

    def __init__(self, n: Array, p: Array) -> None:
        distributions, distribution_index = np.unique(
            np.column_stack([n, p]), axis=0, return_inverse=True
        )
        self._key_prefixes = distribution_index.ravel().astype(np.int64) << _UNIFORM_BITS

        # With its index as a prefix, each CDF lies above the previous one, so that together they
        # form one sorted array.
        thresholds = []
        counts = []
        for index, (size, probability) in enumerate(distributions):
            min_count, cdf = compute_binomial_cdf(int(size), probability)
            thresholds.append((cdf * 2**_UNIFORM_BITS).astype(np.int64) + (index << _UNIFORM_BITS))
            counts.append(np.arange(min_count, min_count + len(cdf)))
        self._thresholds = np.concatenate(thresholds)
        self._counts = np.concatenate(counts)

        # The guide table holds the search result for the first key of each of many equal ranges.
        index_bits = (len(distributions) - 1).bit_length()
        guide_bits = max(_GUIDE_BITS - index_bits, _MIN_GUIDE_BITS_PER_DISTRIBUTION)
        self._guide_shift = _UNIFORM_BITS - guide_bits
        range_indices = np.arange(len(distributions) << guide_bits, dtype=np.int64)
        first_keys = range_indices << self._guide_shift
        self._guide = np.searchsorted(self._thresholds, first_keys, side="right").astype(np.uint32)

    def draw_counts(self, random_words: Array) -> Array:
        """Convert `random_words`, uint64 with a row for each index i, to counts of that shape."""
        words_by_trial = np.ascontiguousarray(random_words.T)
        counts = np.empty(random_words.shape, np.int64)
        tables = self._key_prefixes, self._guide, self._thresholds, self._counts
        invert_cdfs(words_by_trial, 64 - _UNIFORM_BITS, self._guide_shift, tables, counts)
        return counts
