"""Bounds on a weighted mean if each weight may be wrong by a factor between 1/Γ and Γ."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array, divide_or_default
lazy from mnarbench.estimation.tilted_sums import sum_tilted_terms

MIN_SIZE_FOR_WARM_START = 1_000_000
WARM_START_STRIDE = 61

type WeightedChunks = Sequence[tuple[Array, Array]]  # The weights and the values of each chunk.


class TiltedMean(NamedTuple):
    """A weighted mean under modified weights, and its standard error under those weights."""

    mean: float
    stderr: float


class TiltedMeans(NamedTuple):
    """A weighted mean under the weights that minimize it, as it is, and at its maximum."""

    lowest: TiltedMean
    central: TiltedMean
    highest: TiltedMean
    is_nonnegative: bool  # Whether no value is below 0.

    def widen_interval(self, low: float, high: float) -> tuple[float, float]:
        """Extend the interval of the central mean, from `low` to `high`, to the extreme means.

        Each margin keeps its number of standard errors. So the result has the interval's allowance
        for skewness, clusters and fitted weights, and equals it if Γ is 1.
        """
        lowest = self._move_bound(low, self.lowest)
        highest = self._move_bound(high, self.highest)
        if self.is_nonnegative:
            lowest = max(lowest, 0.0)
        return min(lowest, low), max(highest, high)

    def _move_bound(self, bound: float, extreme: TiltedMean) -> float:
        stderr_ratio = divide_or_default(extreme.stderr, self.central.stderr, 1.0)
        return extreme.mean + stderr_ratio * (bound - self.central.mean)


def compute_tilted_means(chunks: WeightedChunks, gamma: float) -> TiltedMeans:
    """The weighted mean and its extremes.

    Args:
        chunks: The weight and the value of each cell.
        gamma: Γ, the largest factor by which a weight may be wrong.
    """
    mean = _tilt_weights(chunks, 0.0, 1.0).mean
    return TiltedMeans(
        lowest=_compute_extreme_mean(chunks, mean, gamma**-2),
        central=_tilt_weights(chunks, mean, 1.0),
        highest=_compute_extreme_mean(chunks, mean, gamma**2),
        is_nonnegative=all(values.min() >= 0 for _, values in chunks),
    )


def _compute_extreme_mean(chunks: WeightedChunks, start: float, factor: float) -> TiltedMean:
    """The result of `_find_extreme_mean`, with its standard error."""
    mean = _find_extreme_mean(chunks, start, factor)
    return _tilt_weights(chunks, mean, factor)


def _find_extreme_mean(chunks: WeightedChunks, start: float, factor: float) -> float:
    """The mean that results from multiplying the weights of the values above it by `factor`.

    Dinkelbach's iteration from `start` finds it in a few passes. Sorting would take several times
    as long.
    """
    mean = start
    if sum(len(weights) for weights, _ in chunks) > MIN_SIZE_FOR_WARM_START:
        subsample = (
            np.concatenate([weights[::WARM_START_STRIDE] for weights, _ in chunks]),
            np.concatenate([values[::WARM_START_STRIDE] for _, values in chunks]),
        )
        mean = _find_extreme_mean([subsample], start, factor)
    while True:
        next_mean = _tilt_weights(chunks, mean, factor).mean
        if abs(next_mean - mean) <= 1e-5 * abs(mean) + 1e-300:  # Convergence is quadratic.
            return next_mean
        mean = next_mean


def _tilt_weights(chunks: WeightedChunks, threshold: float, factor: float) -> TiltedMean:
    """The mean if the weights of the values above `threshold` are multiplied by `factor`.

    The standard error is that of deviations from `threshold`.
    """
    chunk_sums = [
        sum_tilted_terms(weights, values, threshold, float(factor)) for weights, values in chunks
    ]
    total_weight, weighted_sum, sum_of_squares = np.sum(chunk_sums, axis=0).tolist()
    return TiltedMean(weighted_sum / total_weight, math.sqrt(sum_of_squares) / total_weight)


class SignedSums(NamedTuple):
    """Sums over the cells of z = w·t, where w is a cell's weight and t its value.

    Attributes:
        positive, negative: Σ|z| over the cells of each sign.
        positive_squares, negative_squares: Σz² over the same cells.
        nonzero_count: The number of cells of either sign.
        weight, weight_squares, weight_products: Σw, Σw² and Σw·z.
    """

    positive: float
    negative: float
    positive_squares: float
    negative_squares: float
    nonzero_count: float
    weight: float
    weight_squares: float
    weight_products: float

    @property
    def centered_squares(self) -> float:
        """Σw²·(t − m)², where m is the weighted mean of t."""
        mean = (self.positive - self.negative) / self.weight
        squares = self.positive_squares + self.negative_squares
        centered = squares - 2 * mean * self.weight_products + mean**2 * self.weight_squares
        return max(centered, 0)


def sum_by_sign(weight: Array, weighted_values: Array) -> SignedSums:
    """The sums of one chunk, whose `weighted_values` are already multiplied by `weight`."""
    positive = np.maximum(weighted_values, 0)
    negative = positive - weighted_values
    return SignedSums(
        positive=positive.sum(),
        negative=negative.sum(),
        positive_squares=np.einsum("i,i->", positive, positive),
        negative_squares=np.einsum("i,i->", negative, negative),
        nonzero_count=float(np.count_nonzero(weighted_values != 0)),
        weight=weight.sum(),
        weight_squares=np.einsum("i,i->", weight, weight),
        weight_products=np.einsum("i,i->", weight, weighted_values),
    )


def compute_flipping_gamma(sums: SignedSums) -> float | None:
    """The smallest Γ at which the weighted mean behind `sums` can be 0, or None if none can.

    The weights of one sign's values are multiplied by Γ and the others divided by it, so the
    positive and the negative sum cancel where Γ² is their ratio.
    """
    smaller_sum, larger_sum = sorted((sums.positive, sums.negative))
    if not larger_sum:
        return 1.0
    if not smaller_sum:
        return None
    return math.sqrt(larger_sum / smaller_sum)


def compute_critical_gamma(sums: SignedSums, margin_ratio: float) -> float:
    """A lower confidence bound on the Γ at which the mean over all cells can be 0.

    Γ² is the ratio of the larger to the smaller of the two sums, and the bound is taken on its
    logarithm. The variance of that is the variance of the mean at the tilted weights, where the few
    cells of the smaller sum count as much as all the others.

    Args:
        sums: Those of a weighted mean whose interval excludes 0.
        margin_ratio: The distance from that mean to its bound nearer to 0, as a fraction of the
            mean. The bound on Γ keeps that number of standard errors, and so that level.
    """
    positive = (sums.positive, sums.positive_squares)
    negative = (sums.negative, sums.negative_squares)
    (smaller_sum, smaller_squares), (larger_sum, larger_squares) = sorted((positive, negative))
    if not larger_sum:
        return 1.0
    # Even if no logged cell has the rarer sign, others may. So it gets one more cell of mean size.
    pseudo_cell = (larger_sum + smaller_sum) / sums.nonzero_count
    margin = margin_ratio * (larger_sum - smaller_sum)
    critical_value = margin / math.sqrt(sums.centered_squares + pseudo_cell**2)
    smaller_sum += pseudo_cell
    smaller_squares += pseudo_cell**2
    log_stderr = math.sqrt(larger_squares / larger_sum**2 + smaller_squares / smaller_sum**2)
    log_ratio = math.log(larger_sum / smaller_sum) - critical_value * log_stderr
    return math.exp(max(log_ratio, 0) / 2)
