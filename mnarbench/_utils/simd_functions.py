"""The exponential function and the horizontal sum, for the blocks of `simd.py`.

Numba's `exp` calls the C library for each value, so it cannot be vectorized.
"""

import math
from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from mnarbench._utils.simd import BLOCK, BLOCK_SIZE, LLVM_BLOCK, BlockType, Definition

EXPONENT_LIMIT = 708.0  # Up to this magnitude of x, exp(x) is a normal double.

_TAYLOR_DEGREE = 12  # The remainder is below 3e-16 for |r| ≤ log(2) / 2.
_MANTISSA_BITS = 52
# Adding this rounds to an integer n, and leaves the biased exponent of 2ⁿ in the lowest bits.
_ROUNDING_OFFSET = 1.5 * 2**_MANTISSA_BITS + 1023
# log(2) in two parts. The first has so few bits that its product with n is exact.
_LOG_2_PARTS = 0.6931471803691238, 1.9082149292705877e-10
_INTEGER_BLOCK = ir.VectorType(ir.IntType(64), BLOCK_SIZE)
_SHUFFLE_MASK = ir.VectorType(ir.IntType(32), BLOCK_SIZE)


def _create_constant(value: float) -> ir.Value:
    return LLVM_BLOCK([value] * BLOCK_SIZE)


def _emit_multiply_add(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, addend: ir.Value
) -> ir.Value:
    product = builder.fmul(first, second, flags=["contract"])
    return builder.fadd(product, addend, flags=["contract"])


def _emit_taylor_polynomial(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit that of exp by Estrin's scheme, which has a third of the latency of Horner's."""
    terms = [_create_constant(1 / math.factorial(degree)) for degree in range(_TAYLOR_DEGREE + 1)]
    power = x
    while len(terms) > 1:
        pair_sums = []
        for index in range(0, len(terms) - 1, 2):
            pair_sums.append(_emit_multiply_add(builder, terms[index + 1], power, terms[index]))
        terms = pair_sums + terms[2 * len(pair_sums) :]
        power = builder.fmul(power, power)
    return terms[0]


def _emit_exp(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Emit exp(x) as 2ⁿ·exp(r), where x = n·log(2) + r."""
    (x,) = arguments
    for comparison, limit in ("<", -EXPONENT_LIMIT), (">", EXPONENT_LIMIT):
        bound = _create_constant(limit)
        x = builder.select(builder.fcmp_ordered(comparison, x, bound), bound, x)

    offset = _create_constant(_ROUNDING_OFFSET)
    rounded = _emit_multiply_add(builder, x, _create_constant(1 / math.log(2)), offset)
    binary_exponent = builder.fsub(rounded, offset)
    remainder = x
    for part in _LOG_2_PARTS:
        remainder = _emit_multiply_add(builder, binary_exponent, _create_constant(-part), remainder)

    polynomial = _emit_taylor_polynomial(builder, remainder)
    shift = _INTEGER_BLOCK([_MANTISSA_BITS] * BLOCK_SIZE)
    power_bits = builder.shl(builder.bitcast(rounded, _INTEGER_BLOCK), shift)
    return builder.fmul(polynomial, builder.bitcast(power_bits, LLVM_BLOCK))


def _emit_sum(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    (block,) = arguments
    distance = BLOCK_SIZE // 2
    while distance:
        partners = _SHUFFLE_MASK([lane ^ distance for lane in range(BLOCK_SIZE)])
        block = builder.fadd(block, builder.shuffle_vector(block, block, partners))
        distance //= 2
    return builder.extract_element(block, ir.IntType(32)(0))


def _define_compute_exp(typing_context: Context, block: BlockType) -> Definition:
    """Return exp of each lane of `block`, after clipping it to ± `EXPONENT_LIMIT`."""
    return BLOCK(BLOCK), _emit_exp


def _define_sum_lanes(typing_context: Context, block: BlockType) -> Definition:
    """Return the sum of the lanes of `block`, added pairwise."""
    return types.float64(BLOCK), _emit_sum


compute_exp = intrinsic(_define_compute_exp)
sum_lanes = intrinsic(_define_sum_lanes)
