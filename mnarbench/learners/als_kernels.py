"""The kernels of alternating least squares (ALS).

An *entity* is a user or an item, and its *embedding* z holds its factors and then its offset. While
the other axis is fixed, the loss in z is zᵀHz − 2v·z, which is minimal where Hz = v. A *system* is
the augmented matrix [H | v], padded with zeros to a multiple of the SIMD block size. H is
symmetric, so only its upper triangle is updated.

Some loops count with unsigned integers, which avoids Numba's check for negative indices.
"""

from typing import NamedTuple

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_inline, compile_kernel, compile_reduction
from mnarbench._utils.simd import (
    BLOCK_SIZE,
    add_scaled,
    create_zero_block,
    load_block,
    store_block,
)

ROWS_PER_TILE = 4  # `_accumulate_cells` is unrolled over this many rows of a system
_CELLS_PER_BATCH = 128  # A batch is read once for each tile, so it must fit in the CPU cache.


class NormalEquations(NamedTuple):
    """The inputs from which the systems of all entities of one axis are built.

    Attributes:
        cell_offsets: The index of each entity's first cell, followed by the number of cells.
        other_index: For each cell, its entity on the other axis.
        weight, target: For each cell, its weight and its target in the least-squares problem.
        design: A padded row for each entity of the other axis: its factors, 1, and minus the sum
            of its offset and the global offset.
        shared_system: The term that the systems of all entities have in common. Its shape is that
            of a system, whose height must be a multiple of `ROWS_PER_TILE`.
        dense_rhs: For each entity, the term that the dense target adds to v. It has no rows if
            there is no dense target.
    """

    cell_offsets: Array
    other_index: Array
    weight: Array
    target: Array
    design: Array
    shared_system: Array
    dense_rhs: Array


@compile_reduction
def compute_weighted_sums(cell_offsets: Array, weight: Array, target: Array) -> Array:
    """Compute Σ weight and Σ weight·target over each entity's cells, as the two rows of a matrix.

    The parameters are those of `NormalEquations`.
    """
    entity_count = len(cell_offsets) - 1
    sums = np.empty((2, entity_count))
    for entity in range(entity_count):
        weight_sum = 0.0
        weighted_target_sum = 0.0
        for cell in range(cell_offsets[entity], cell_offsets[entity + 1]):
            weight_sum += weight[cell]
            weighted_target_sum += weight[cell] * target[cell]
        sums[0, entity] = weight_sum
        sums[1, entity] = weighted_target_sum
    return sums


@compile_inline
def _round_down_to_block(column: int) -> int:
    """Return the first column of the block that contains `column`."""
    return column // BLOCK_SIZE * BLOCK_SIZE


@compile_kernel
def _solve_system(system: Array, penalty: Array, solution: Array) -> None:
    """Write the z with (H + diag(penalty))·z = v to `solution`, and overwrite `system`.

    The solution is NaN unless that matrix is positive definite.
    """
    size = len(solution)
    # Gaussian elimination, during which `solution` stores the inverses of the pivots.
    for pivot_row in range(size):
        pivot = system[pivot_row, pivot_row] + penalty[pivot_row]
        inverse_pivot = 1 / pivot if pivot > 0 else np.nan
        solution[pivot_row] = inverse_pivot
        for column in range(_round_down_to_block(pivot_row + 1), system.shape[1], BLOCK_SIZE):
            pivot_block = load_block(system, pivot_row, column)
            pivot_block = add_scaled(create_zero_block(), -inverse_pivot, pivot_block)
            for row in range(np.uint64(pivot_row + 1), np.uint64(min(column + BLOCK_SIZE, size))):
                block = load_block(system, row, column)
                block = add_scaled(block, system[pivot_row, row], pivot_block)
                store_block(system, row, column, block)
    # Back substitution.
    for pivot_row in range(size - 1, -1, -1):
        value = solution[pivot_row] * system[pivot_row, size]
        solution[pivot_row] = value
        for row in range(np.uint64(pivot_row)):
            system[row, size] -= system[row, pivot_row] * value


@compile_inline
def _accumulate_cells(
    system: Array, equations: NormalEquations, start: int, stop: int, rhs_indicator: Array
) -> None:
    """Add the cells from `start` to `stop` to `system`.

    With d as a cell's row of the design matrix, this adds Σ weight·d·(d + target·rhs_indicator)ᵀ.
    `rhs_indicator` is one row with a 1 in the column of v, so one product updates both H and v.
    """
    other_index = equations.other_index
    weight = equations.weight
    target = equations.target
    design = equations.design
    # A tile is four rows by one block, so that its sums stay in registers.
    for row in range(0, len(system), ROWS_PER_TILE):
        for column in range(_round_down_to_block(row), system.shape[1], BLOCK_SIZE):
            sum_0 = load_block(system, row, column)
            sum_1 = load_block(system, row + 1, column)
            sum_2 = load_block(system, row + 2, column)
            sum_3 = load_block(system, row + 3, column)
            for cell in range(np.uint64(start), np.uint64(stop)):
                design_row = np.uint32(other_index[cell])
                block = load_block(design, design_row, column)
                block = add_scaled(block, target[cell], load_block(rhs_indicator, 0, column))
                block = add_scaled(create_zero_block(), weight[cell], block)
                sum_0 = add_scaled(sum_0, design[design_row, row], block)
                sum_1 = add_scaled(sum_1, design[design_row, row + 1], block)
                sum_2 = add_scaled(sum_2, design[design_row, row + 2], block)
                sum_3 = add_scaled(sum_3, design[design_row, row + 3], block)
            store_block(system, row, column, sum_0)
            store_block(system, row + 1, column, sum_1)
            store_block(system, row + 2, column, sum_2)
            store_block(system, row + 3, column, sum_3)


@compile_inline
def _build_system(
    system: Array, equations: NormalEquations, entity: int, rhs_indicator: Array
) -> None:
    """Write the system of `entity` to `system`: the shared term, its dense target and its cells."""
    for row in range(len(system)):
        for column in range(0, system.shape[1], BLOCK_SIZE):
            store_block(system, row, column, load_block(equations.shared_system, row, column))
    size = equations.dense_rhs.shape[1]
    if len(equations.dense_rhs):
        for row in range(size):
            system[row, size] += equations.dense_rhs[entity, row]
    stop = equations.cell_offsets[entity + 1]
    for batch_start in range(equations.cell_offsets[entity], stop, _CELLS_PER_BATCH):
        batch_stop = min(batch_start + _CELLS_PER_BATCH, stop)
        _accumulate_cells(system, equations, batch_start, batch_stop, rhs_indicator)


@compile_kernel
def solve_embeddings(
    equations: NormalEquations, start: int, stop: int, penalty: Array, embeddings: Array
) -> None:
    """Solve the ridge regression of each entity in a range.

    Args:
        equations: The normal equations of the axis.
        start, stop: The range of entities.
        penalty: The L2 penalty of each component of an embedding.
        embeddings: The embeddings of the axis. The rows in the range are overwritten.
    """
    system = np.empty_like(equations.shared_system)
    rhs_indicator = np.zeros((1, equations.shared_system.shape[1]))
    rhs_indicator[0, len(penalty)] = 1
    for entity in range(start, stop):
        _build_system(system, equations, entity, rhs_indicator)
        _solve_system(system, penalty, embeddings[entity])


@compile_kernel
def build_symmetric_systems(equations: NormalEquations) -> Array:
    """Build the system of every entity of `equations`, with both triangles of H filled in."""
    entity_count = len(equations.cell_offsets) - 1
    size = equations.dense_rhs.shape[1]
    height, width = equations.shared_system.shape
    systems = np.empty((entity_count, height, width))
    rhs_indicator = np.zeros((1, width))
    rhs_indicator[0, size] = 1
    for entity in range(entity_count):
        system = systems[entity]
        _build_system(system, equations, entity, rhs_indicator)
        for row in range(size):
            for column in range(_round_down_to_block(row)):
                system[row, column] = system[column, row]
    return systems


@compile_inline
def _add_feature(embedding: Array, feature_parameters: Array, feature_value: float) -> None:
    """Add the contribution of one feature to an entity's `embedding`, in place."""
    # The feature's interactions with the entity's other features become part of the offset.
    interaction = 0.0
    for factor in range(len(embedding) - 1):
        interaction += embedding[factor] * feature_parameters[factor]
        embedding[factor] += feature_value * feature_parameters[factor]
    embedding[-1] += feature_value * (feature_parameters[-1] + interaction)


@compile_inline
def _remove_feature(embedding: Array, feature_parameters: Array, feature_value: float) -> None:
    """Subtract the contribution of one feature from an entity's `embedding`, in place."""
    interaction = 0.0
    for factor in range(len(embedding) - 1):
        embedding[factor] -= feature_value * feature_parameters[factor]
        interaction += embedding[factor] * feature_parameters[factor]
    embedding[-1] -= feature_value * (feature_parameters[-1] + interaction)


@compile_inline
def _accumulate_entity(
    feature_system: Array,
    feature_rhs: Array,
    entity_system: Array,
    embedding: Array,
    feature_value: float,
    factors: Array,
    fitted_rhs: Array,
) -> None:
    """Add the loss of one entity to the normal equations of one of its features.

    A feature with the parameters θ and the value x turns the entity's embedding z into z + x·Mθ,
    where M is the identity with the factors of z added to its last row. So the feature's H gains
    x²·MᵀHM and its v gains x·Mᵀ(v − Hz), in terms of the entity's H and v.

    Args:
        feature_system, feature_rhs: The feature's H and v, which are updated.
        entity_system: The entity's symmetric system.
        embedding: z, without the contribution of this feature.
        feature_value: x.
        factors: A scratch matrix of one zero-padded row, for the factors of z.
        fitted_rhs: A scratch matrix of one row, for Hz.
    """
    size = len(embedding)
    last = size - 1
    for row in range(last):
        factors[0, row] = embedding[row]
    for column in range(0, feature_system.shape[1], BLOCK_SIZE):
        fitted_block = create_zero_block()
        for row in range(size):
            entity_block = load_block(entity_system, row, column)
            fitted_block = add_scaled(fitted_block, embedding[row], entity_block)
        store_block(fitted_rhs, 0, column, fitted_block)
        for row in range(np.uint64(min(column + BLOCK_SIZE, size))):
            # A block of MᵀH, and the entry of the same row in column `last`.
            block = load_block(entity_system, row, column)
            block = add_scaled(block, factors[0, row], load_block(entity_system, last, column))
            last_entry = entity_system[last, row] + factors[0, row] * entity_system[last, last]
            # The block of MᵀHM.
            block = add_scaled(block, last_entry, load_block(factors, 0, column))
            feature_block = load_block(feature_system, row, column)
            feature_block = add_scaled(feature_block, feature_value * feature_value, block)
            store_block(feature_system, row, column, feature_block)
    for row in range(size):
        residual = entity_system[row, size] - fitted_rhs[0, row]
        last_residual = entity_system[last, size] - fitted_rhs[0, last]
        feature_rhs[row] += feature_value * (residual + factors[0, row] * last_residual)


@compile_kernel
def solve_feature_parameters(
    entity_systems: Array,
    feature_csc: tuple[Array, Array, Array],
    penalties: Array,
    parameters: Array,
    embeddings: Array,
) -> None:
    """Run one sweep of block coordinate descent over the features of a factorization machine.

    The prediction is linear in the parameters of one feature, so each block is solved exactly.

    Args:
        entity_systems: The result of `build_symmetric_systems` for the axis.
        feature_csc: The data, indices and index pointers of the entities × features CSC matrix.
        penalties: A row of L2 penalties for each feature.
        parameters: A row for each feature, which is overwritten.
        embeddings: A row for each entity, which is kept consistent with `parameters`.
    """
    values, entities, entry_offsets = feature_csc
    size = embeddings.shape[1]
    system = np.empty_like(entity_systems[0])
    rhs = np.empty(size)
    factors = np.zeros_like(system[:1])
    fitted_rhs = np.zeros_like(system[:1])
    for feature in range(len(parameters)):
        feature_parameters = parameters[feature]
        system[:] = 0
        rhs[:] = 0
        for entry in range(entry_offsets[feature], entry_offsets[feature + 1]):
            embedding = embeddings[entities[entry]]
            entity_system = entity_systems[entities[entry]]
            value = values[entry]
            _remove_feature(embedding, feature_parameters, value)
            _accumulate_entity(system, rhs, entity_system, embedding, value, factors, fitted_rhs)
        for row in range(size):
            system[row, size] = rhs[row]
        _solve_system(system, penalties[feature], feature_parameters)
        for entry in range(entry_offsets[feature], entry_offsets[feature + 1]):
            _add_feature(embeddings[entities[entry]], feature_parameters, values[entry])
