"""The shared formula Σê / N + Σo·g·δ / D, for several estimators at once."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic
from mnarbench._utils.simd import BLOCK_SIZE
from mnarbench._utils.simd_arithmetic import load_lanes, store_lanes, to_block
from mnarbench.estimation.engine.lanes import (
    NO_VALUES,
    Lanes,
    flatten_indices,
    flatten_values,
    get_cell_columns,
)
from mnarbench.estimation.engine.passes import (
    CENTER,
    COEFFICIENT_COUNT,
    RESIDUAL_SUM,
    SCALE,
    SUM_COUNT,
    WEIGHT_SUM,
    add_sums,
)
from mnarbench.estimation.engine.transforms import encode_transforms
from mnarbench.estimation.estimators.base import Estimator, keep_weight
from mnarbench.estimation.imputation.fitted import (
    NO_FIT_COLUMNS,
    FittedImputation,
    ScaledImputation,
)
from mnarbench.estimation.rows import RowChunks, Rows


class _Variants(NamedTuple):
    """What distinguishes some estimators in the shared formula, as the kernels take it."""

    transforms: tuple[Array, Array]
    summed_transforms: tuple[Array, Array]  # those, and then g(w) = w if an estimator is limited
    is_normalized: Array
    is_limited: Array


@lru_cache(maxsize=256)
def _encode_variants(estimators: tuple[Estimator, ...]) -> _Variants:
    functions = [(estimator.get_transform(), estimator.parameter) for estimator in estimators]
    is_limited = np.array([estimator.limited for estimator in estimators])
    unlimited_functions = [(keep_weight, 0.0)] if is_limited.any() else []
    return _Variants(
        encode_transforms(functions),
        encode_transforms([*functions, *unlimited_functions]),
        np.array([estimator.normalized for estimator in estimators]),
        is_limited,
    )


class FormulaResult(NamedTuple):
    """The shared formula of some estimators. Each array ends with the axes estimators × trials.

    Attributes:
        values: The estimates.
        limiting_biases: Their changes due to capping or shrinking the weights.
        coefficients: Those of `add_influences`, of which only `CENTER` and `SCALE` are set.
        sums: Those of `add_sums`.
        bin_sums: Σg in each bin, as estimators × bins × trials.
    """

    values: Array
    limiting_biases: Array
    coefficients: Array
    sums: Array
    bin_sums: Array


class SharedFormula:
    """Accumulates the formula of `estimators`, which all take ê from `imputation`.

    Args:
        estimators: Those with the shared formula.
        imputation: The fitted ê.
        lanes: The lanes of the chunks that `add_chunk` receives.
        is_linearized: Whether to add the sums for the effect of fitting ê too.

    Attributes:
        transforms: The function g of each estimator.
    """

    def __init__(
        self,
        estimators: Sequence[Estimator],
        imputation: FittedImputation,
        lanes: Lanes,
        is_linearized: bool,
    ) -> None:
        self._imputation = imputation
        self._lanes = lanes
        self._is_linearized = is_linearized
        self._variants = _encode_variants(tuple(estimators))
        self.transforms = self._variants.transforms
        if isinstance(imputation, ScaledImputation):
            self._scales = np.full(lanes.lane_count, imputation.scale, float)
        transform_count = len(self._variants.summed_transforms[0])
        self._sums = np.zeros((SUM_COUNT, transform_count, lanes.lane_count))
        self._bin_sums = np.zeros((transform_count, imputation.bin_count * lanes.trial_count))

    def get_cell_columns(self, rows: Rows) -> tuple[Array, ...]:
        """The argument `cells` of the passes."""
        imputation = self._imputation
        if isinstance(imputation, ScaledImputation):
            unscaled_errors = flatten_values(rows, imputation.get_unscaled_errors(rows))
            return *get_cell_columns(rows, rows.error), unscaled_errors, self._scales
        return *get_cell_columns(rows, imputation.compute_residuals(rows)), NO_VALUES, NO_VALUES

    def add_chunk(self, rows: Rows) -> None:
        """Add the cells of `rows` to the sums."""
        columns = self._imputation.get_fit_columns(rows) if self._is_linearized else NO_FIT_COLUMNS
        derivatives = (
            flatten_values(rows, columns.first_derivative),
            flatten_values(rows, columns.second_derivative),
            flatten_indices(rows, columns.bin_index),
        )
        cells = self.get_cell_columns(rows)
        add_sums(cells, self._variants.summed_transforms, derivatives, self._sums, self._bin_sums)

    def compute_result(self, size: int) -> FormulaResult:
        """The formula on the chunks that were added. `size` is N, the number of all cells."""
        variants = self._variants
        sums = self._lanes.collect_sums(self._sums)
        estimator_count = len(variants.is_limited)
        shape = estimator_count, self._lanes.trial_count
        values, biases = np.empty((2, *shape))
        coefficients = np.empty((COEFFICIENT_COUNT, *shape))
        flags = variants.is_normalized, variants.is_limited
        _divide_sums(sums, flags, float(size), values, biases, coefficients)
        values += self._imputation.total / size
        bin_sums = self._bin_sums[:estimator_count].reshape(estimator_count, -1, shape[1])
        return FormulaResult(values, biases, coefficients, sums[:, :estimator_count], bin_sums)


@compile_monomorphic
def _divide_sums(
    sums: Array,
    flags: tuple[Array, Array],
    size: float,
    corrections: Array,
    biases: Array,
    coefficients: Array,
) -> None:
    """Set `corrections` to Σo·g·δ / D, and the other arrays of `FormulaResult` that follow."""
    is_normalized, is_limited = flags
    estimator_count, trial_count = corrections.shape
    plane = sums.shape[1] * trial_count
    for k in range(estimator_count):
        for trial in range(0, trial_count, BLOCK_SIZE):
            width = trial_count - trial
            offset = k * trial_count + trial
            denominator = to_block(size)
            if is_normalized[k]:
                denominator = load_lanes(sums, WEIGHT_SUM * plane + offset, width, 1.0)
            correction = load_lanes(sums, RESIDUAL_SUM * plane + offset, width, 0.0) / denominator
            store_lanes(corrections, offset, width, correction)
            store_lanes(coefficients, SCALE * corrections.size + offset, width, 1 / denominator)
            center = correction if is_normalized[k] else to_block(0.0)
            store_lanes(coefficients, CENTER * corrections.size + offset, width, center)

            bias = to_block(0.0)
            if is_limited[k]:
                unlimited = estimator_count * trial_count + trial
                if is_normalized[k]:
                    denominator = load_lanes(sums, WEIGHT_SUM * plane + unlimited, width, 1.0)
                residual_sum = load_lanes(sums, RESIDUAL_SUM * plane + unlimited, width, 0.0)
                bias = correction - residual_sum / denominator
            store_lanes(biases, offset, width, bias)


def compute_estimates(
    cases: Mapping[str, tuple[Estimator, FittedImputation]], chunks: RowChunks, size: int
) -> dict[str, Array]:
    """Evaluate the shared formula with fixed imputations, in one pass that retains no chunk.

    Args:
        cases: Each estimator with its ê, by name.
        chunks: The observed cells, with their weights.
        size: N, the number of all cells.

    Returns:
        By name, an estimate for each trial.
    """
    names_by_imputation: dict[FittedImputation, list[str]] = {}
    for name, (_, imputation) in cases.items():
        names_by_imputation.setdefault(imputation, []).append(name)
    lanes = Lanes(chunks)
    formulas = [
        SharedFormula([cases[name][0] for name in names], imputation, lanes, is_linearized=False)
        for imputation, names in names_by_imputation.items()
    ]
    for rows in chunks:
        for formula in formulas:
            formula.add_chunk(rows)

    estimates: dict[str, Array] = {}
    for formula, names in zip(formulas, names_by_imputation.values(), strict=True):
        estimates.update(zip(names, formula.compute_result(size).values, strict=True))
    return estimates
