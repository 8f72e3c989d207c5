"""Bias, variance and tail bounds of Σ[ê + o·w·δ] / N when Ê and P̂ do not depend on the mask."""

import math
from collections.abc import Sequence
from operator import attrgetter

import msgspec
import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.estimation.imputation.fitted import (
    ZERO_IMPUTATION,
    FittedImputation,
    ScaledImputation,
)
from mnarbench.estimation.rows import RowChunks, RowFunction
lazy from mnarbench._utils.simd import BLOCK_SIZE
lazy from mnarbench.estimation.aggregation.theory_sums import SUM_COUNT, add_theory_sums
lazy from mnarbench.estimation.engine.lanes import flatten_values


class Theory(msgspec.Struct, frozen=True):
    """Sums over all cells, with a = δ·w / N. The field names are keys of stored runs."""

    bias: float  # the bias lemma, −Σ(1 − p/p̂)·δ / N
    absolute_bias: float  # Σ|(1 − p/p̂)·δ| / N
    variance: float  # Σp(1 − p)·a²
    squares: float  # Σa²
    squares_of_ips: float  # Σa² with ê = 0
    largest: float  # max|a|
    premise: bool  # whether the corollary's premise holds: 0 ≤ ê ≤ 2e on every cell

    def compute_hoeffding_bound(self, eta: float) -> float:
        """Hoeffding's bound on |estimate − expectation|, valid with probability 1 − `eta`."""
        return math.sqrt(math.log(2 / eta) / 2 * self.squares)

    def compute_bernstein_bound(self, eta: float) -> float:
        """Bernstein's bound on |estimate − expectation|, valid with probability 1 − `eta`."""
        log_term = math.log(2 / eta)
        range_term = log_term * self.largest / 3
        return range_term + math.sqrt(range_term * range_term + 2 * self.variance * log_term)


def compute_theories(
    population: RowChunks,
    compute_weights: RowFunction,
    imputations: Sequence[FittedImputation],
    size: int,
) -> list[Theory]:
    """The `Theory` for each of `imputations`, in one pass over all cells.

    Args:
        population: All cells, with their true propensities p.
        compute_weights: Returns w = 1/p̂ for a chunk.
        imputations: The fitted ê of each estimator.
        size: N, the number of all cells.
    """
    lane_sums = np.zeros((len(imputations), SUM_COUNT, BLOCK_SIZE))
    lane_maxima = np.zeros((len(imputations), 2, BLOCK_SIZE))
    for rows in population:
        count = flatten_values(rows, rows.count)
        propensity = flatten_values(rows, rows.propensity)
        weight = flatten_values(rows, compute_weights(rows))
        error = flatten_values(rows, rows.error)
        for imputation, sums, maxima in zip(imputations, lane_sums, lane_maxima, strict=True):
            residual = flatten_values(rows, imputation.compute_residuals(rows))
            add_theory_sums(count, propensity, weight, error, residual, sums, maxima)

    theories = []
    for sums, maxima in zip(lane_sums.sum(axis=2), lane_maxima.max(axis=2), strict=True):
        bias, absolute_bias, variance, squares, ips_squares = sums.tolist()
        largest, is_violated = maxima.tolist()
        theory = Theory(
            bias=bias / size,
            absolute_bias=absolute_bias / size,
            variance=variance / size**2,
            squares=squares / size**2,
            squares_of_ips=ips_squares / size**2,
            largest=largest / size,
            premise=not is_violated,
        )
        theories.append(theory)
    return theories


def compute_fixed_model_estimates(
    chunks: RowChunks, imputations: Sequence[FittedImputation], size: int
) -> list[Array]:
    """Σ[ê + o·w·δ] / N, the quantity that `Theory` describes, for each of `imputations`.

    Args:
        chunks: The observed cells of one or more trials, with weights that are not fitted to them.
        imputations: Each ê, which is not fitted to them either.
        size: N, the number of all cells.
    """
    totals = [np.asarray(imputation.total) for imputation in imputations]
    for rows in chunks:
        error_sum = rows.sum_product(rows.weight, rows.error)
        for index, imputation in enumerate(imputations):
            if imputation is ZERO_IMPUTATION:
                residual_sum = error_sum
            elif isinstance(imputation, ScaledImputation):  # It needs no array for δ.
                unscaled_sum = rows.sum_product(rows.weight, imputation.get_unscaled_errors(rows))
                residual_sum = error_sum - imputation.scale * unscaled_sum
            else:
                residual_sum = rows.sum_product(rows.weight, imputation.compute_residuals(rows))
            totals[index] = totals[index] + residual_sum
    return [total / size for total in totals]


def compute_generalization_margin(
    candidates: Sequence[Theory], selected: Theory, eta: float
) -> float:
    """A bound on true error − DR estimate for the model that minimizes DR.

    Args:
        candidates: The theory of each model that could have been selected.
        selected: That of the model with the lowest DR estimate.
        eta: The probability with which the bound may fail.
    """
    widest = max(candidates, key=attrgetter("squares"))
    return selected.absolute_bias + widest.compute_hoeffding_bound(eta / len(candidates))
