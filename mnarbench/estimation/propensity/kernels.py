"""The kernels of the propensity models. Importing this module imports Numba.

A *member* is a user or an item. `index` has the member of each logged cell on the axis that a
kernel updates, and `other_index` its member on the other axis. Both are unsigned 32-bit. The cells
may have any order, but a sum stays in a register for as long as `index` repeats.
"""

from mnarbench._utils.arrays import Array
from mnarbench._utils.jit import compile_monomorphic, compile_reduction
from mnarbench._utils.simd import BLOCK_SIZE, add_scaled, create_zero_block, load_block, store_block
from mnarbench._utils.simd_arithmetic import load_lanes, store_lanes
from mnarbench._utils.simd_functions import compute_exp


@compile_monomorphic
def perturb_propensities(
    propensity: Array, noise: Array, sigma: float, min_propensity: float, out: Array
) -> None:
    """Set `out` to `propensity` · exp(`sigma` · `noise`), clipped to [`min_propensity`, 1]."""
    for cell in range(0, len(out), BLOCK_SIZE):
        size = len(out) - cell
        factor = compute_exp(sigma * load_lanes(noise, cell, size, 0.0))
        perturbed = load_lanes(propensity, cell, size, 0.0) * factor
        store_lanes(out, cell, size, min(max(perturbed, min_propensity), 1.0))


@compile_monomorphic
def count_ratings(user: Array, item: Array, user_counts: Array, item_counts: Array) -> None:
    """Add 1 to the counts of each cell's `user` and `item`."""
    for cell in range(len(user)):
        user_counts[user[cell]] += 1
        item_counts[item[cell]] += 1


@compile_monomorphic
def sum_by_group(
    index: Array,
    other_index: Array,
    values: Array,
    other_scales: Array,
    initial_scales: Array,
    group: Array,
    member_sums: Array,
    group_sums: Array,
) -> None:
    """Set `group_sums` to Σ `initial_scales[index] * other_scales[other_index] * values`.

    Empty `values` count as 1. `group` has each member's group, and `member_sums` is a workspace.
    """
    for member in range(len(member_sums)):
        member_sums[member] = 0.0
    if len(index):
        run_member = index[0]
        run_sum = 0.0
        for cell in range(len(index)):
            term = other_scales[other_index[cell]]
            if len(values):
                term *= values[cell]
            if index[cell] == run_member:
                run_sum += term
            else:
                member_sums[run_member] += run_sum
                run_member = index[cell]
                run_sum = term
        member_sums[run_member] += run_sum

    for entry in range(len(group_sums)):
        group_sums[entry] = 0.0
    for member in range(len(group)):
        group_sums[group[member]] += initial_scales[member] * member_sums[member]


@compile_monomorphic
def update_factors(
    targets: Array,
    group_sums: Array,
    reference_factors: Array,
    max_ratio: float,
    initial_scales: Array,
    group: Array,
    factors: Array,
    scales: Array,
) -> float:
    """Set `factors` to `targets / group_sums`, and `scales` to `initial_scales * factors[group]`.

    A factor is 0 if its sum is. It is clipped to within `max_ratio` of any `reference_factors`.

    Returns:
        The largest relative change of a factor that was positive.
    """
    max_change = 0.0
    for entry in range(len(factors)):
        factor = 0.0
        if group_sums[entry] != 0:
            factor = targets[entry] / group_sums[entry]
        if len(reference_factors):
            factor = max(factor, reference_factors[entry] / max_ratio)
            factor = min(factor, reference_factors[entry] * max_ratio)
        if factors[entry] > 0:
            max_change = max(max_change, abs(factor - factors[entry]) / factors[entry])
        factors[entry] = factor
    for member in range(len(group)):
        scales[member] = initial_scales[member] * factors[group[member]]
    return max_change


@compile_monomorphic
def multiply_scales(
    user: Array, item: Array, user_scales: Array, item_scales: Array, values: Array, out: Array
) -> None:
    """Set `out` to `user_scales[user] * item_scales[item]`, times any `values`."""
    for cell in range(len(user)):
        product = user_scales[user[cell]] * item_scales[item[cell]]
        if len(values):
            product *= values[cell]
        out[cell] = product


@compile_monomorphic
def fill_leverages(
    user: Array,
    item: Array,
    terms: Array,
    inverse_user_sums: Array,
    inverse_item_sums: Array,
    out: Array,
) -> None:
    """Set `out` to 1 − (1 − s)(1 − t) for a term that is s of its user's sum, t of its item's."""
    for cell in range(len(user)):
        user_fraction = terms[cell] * inverse_user_sums[user[cell]]
        item_fraction = terms[cell] * inverse_item_sums[item[cell]]
        out[cell] = user_fraction + item_fraction - user_fraction * item_fraction


@compile_monomorphic
def update_effects(
    index: Array,
    other_index: Array,
    terms: Array,
    other_effects: Array,
    gradients: Array,
    inverse_sums: Array,
    group: Array,
    group_sums: Array,
    effects: Array,
) -> None:
    """Set the members' `effects` so that each group's gradients and weighted effects sum to 0.

    A cell's weighted effect is `terms * (effects[index] + other_effects[other_index])`.

    Args:
        index, other_index: The members of each cell.
        terms: The weight of each cell, or an empty array if `other_effects` count as 0.
        other_effects, gradients, effects: Members × estimators, padded to whole blocks.
        inverse_sums: For each member, 1 / Σ `terms` over its group.
        group: The group index of each member.
        group_sums: A workspace with at least a row for each group, and one block in each row.
    """
    for column in range(0, effects.shape[1], BLOCK_SIZE):
        for member in range(len(group)):
            store_block(effects, member, column, load_block(gradients, member, column))
            store_block(group_sums, group[member], 0, create_zero_block())
        if len(terms):
            run_member = index[0]
            run_sum = load_block(effects, run_member, column)
            for cell in range(len(terms)):
                if index[cell] != run_member:
                    store_block(effects, run_member, column, run_sum)
                    run_member = index[cell]
                    run_sum = load_block(effects, run_member, column)
                other_effect = load_block(other_effects, other_index[cell], column)
                run_sum = add_scaled(run_sum, terms[cell], other_effect)
            store_block(effects, run_member, column, run_sum)

        for member in range(len(group)):
            total = load_block(group_sums, group[member], 0)
            residual = load_block(effects, member, column)
            total = add_scaled(total, -inverse_sums[member], residual)
            store_block(group_sums, group[member], 0, total)
        for member in range(len(group)):
            store_block(effects, member, column, load_block(group_sums, group[member], 0))


@compile_reduction
def sum_probabilities(odds: float, other_odds: Array, other_sizes: Array) -> tuple[float, float]:
    """Σp and Σp(1 − p) over groups of `other_sizes` cells with the odds `odds * other_odds`."""
    mean = 0.0
    variance = 0.0
    for entry in range(len(other_odds)):
        cell_odds = odds * other_odds[entry]
        complement = 1 / (1 + cell_odds)
        expected_count = other_sizes[entry] * cell_odds * complement
        mean += expected_count
        variance += expected_count * complement
    return mean, variance


@compile_monomorphic
def fill_count_moments(
    odds: Array, other_odds: Array, other_sizes: Array, means: Array, variances: Array
) -> None:
    """Set `means` and `variances` to the results of `sum_probabilities` for each of `odds`."""
    for entry in range(len(odds)):
        mean, variance = sum_probabilities(odds[entry], other_odds, other_sizes)
        means[entry] = mean
        variances[entry] = variance
