"""The kernels that draw cells, against plain Python. They determine every stored run's masks."""

from itertools import count, islice, pairwise

import numpy as np

from mnarbench._utils.arrays import compute_offsets
from mnarbench.simulation.binomial import BinomialSampler, compute_binomial_cdf
from mnarbench.simulation.kernels import sample_tiles, thin_cells


def iter_splitmix_words(key):
    for step in count(1):
        word = (int(key) + step * 0x9E3779B97F4A7C15) % 2**64
        word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        word = (word ^ word >> 27) * 0x94D049BB133111EB % 2**64
        yield word ^ word >> 31


def test_tile_sample_is_the_first_distinct_indices_of_its_stream():
    tile_offsets = np.array([0, 40, 41, 200_000])
    counts = np.array([[40, 0, 25], [1, 1, 0], [900, 3, 700]])
    keys = np.random.PCG64(0).random_raw(counts.shape)
    out_offsets = compute_offsets(counts)[:-1].reshape(counts.shape)
    positions = np.arange(tile_offsets[-1], dtype=np.uint32)
    out = np.empty((2, counts.sum()), np.uint32)
    sample_tiles((positions, 3 * positions), tile_offsets, counts, keys, out_offsets, out)

    expected = []
    for tile, (start, stop) in enumerate(pairwise(tile_offsets.tolist())):
        for key, cell_count in zip(keys[tile], counts[tile], strict=True):
            words = iter_splitmix_words(key)
            drawn = {}
            while len(drawn) < cell_count:
                drawn[start + (next(words) * (stop - start) >> 64)] = None
            expected += drawn
    assert out[0].tolist() == expected
    assert (out[1] == 3 * out[0]).all()


def test_thinning_accepts_the_cells_whose_uniform_draw_is_below_their_propensity():
    counts = np.array([50, 0, 37])
    sampling_rates = np.array([0.5, 0.3, 0.1])
    strata = np.arange(3).repeat(counts)
    propensity = (np.random.default_rng(0).random(87) * sampling_rates[strata]).astype(np.float32)
    uniform = np.array([(word >> 11) / 2**53 for word in islice(iter_splitmix_words(7), 87)])
    expected = np.flatnonzero(uniform * sampling_rates[strata] < propensity)

    accepted = np.empty(87, np.uint32)
    thin_cells(propensity, sampling_rates, np.uint64(7), counts, accepted)
    assert counts.tolist() == np.bincount(strata[expected], minlength=3).tolist()
    assert accepted[: len(expected)].tolist() == expected.tolist()


def test_binomial_counts_invert_the_cdf():
    sizes = np.array([3_000_000, 12, 5, 12])
    probabilities = np.array([0.01, 0.9, 1, 0.9])
    words = np.random.PCG64(0).random_raw((4, 5000))
    words[:, :2] = 0, 2**64 - 1
    counts = BinomialSampler(sizes, probabilities).draw_counts(words)
    for row, (size, probability) in enumerate(zip(sizes, probabilities, strict=True)):
        min_count, cdf = compute_binomial_cdf(size, probability)
        indices = np.searchsorted(np.floor(cdf * 2**46), words[row] >> 18, side="right")
        assert (counts[row] == min_count + indices).all()
