"""Numba intrinsics for copying a matrix in tiles of eight blocks. See `_utils/simd.py`."""

from collections.abc import Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from mnarbench._utils.simd import BLOCK_SIZE, DOUBLE_ALIGNMENT, LLVM_BLOCK, Definition

_SHUFFLE_MASK = ir.VectorType(ir.IntType(32), BLOCK_SIZE)
_WRITE_PREFETCH_OPTIONS = [ir.IntType(32)(flag) for flag in (1, 3, 1)]  # write, keep, data


def _emit_exchange(builder: ir.IRBuilder, rows: list[ir.Value], bit: int) -> list[ir.Value]:
    """Emit `rows` with `bit` exchanged between each entry's row index and its lane index."""
    exchanged_rows = []
    for row in range(BLOCK_SIZE):
        # A shuffle numbers the lanes of its second operand from BLOCK_SIZE.
        lanes = [
            bool(lane & bit) * BLOCK_SIZE + (lane & ~bit) + (row & bit)
            for lane in range(BLOCK_SIZE)
        ]
        operands = rows[row & ~bit], rows[row | bit]
        exchanged_rows.append(builder.shuffle_vector(*operands, _SHUFFLE_MASK(lanes)))
    return exchanged_rows


def _emit_transposition(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> None:
    tile_type = signature.args[0]
    assert tile_type.layout == "C"
    assert tile_type.dtype == types.float64
    tile = cgutils.create_struct_proxy(tile_type)(context, builder, value=arguments[0])
    pointers = [
        builder.bitcast(cgutils.gep(builder, tile.data, row * BLOCK_SIZE), LLVM_BLOCK.as_pointer())
        for row in range(BLOCK_SIZE)
    ]
    rows = [builder.load(pointer, align=DOUBLE_ALIGNMENT) for pointer in pointers]
    for bit in (1, 2, 4):
        rows = _emit_exchange(builder, rows, bit)
    for row, pointer in zip(rows, pointers, strict=True):
        builder.store(row, pointer, align=DOUBLE_ALIGNMENT)


def _emit_prefetch(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> None:
    array = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=arguments[0])
    pointer = builder.bitcast(builder.gep(array.data, [arguments[1]]), LLVM_BLOCK.as_pointer())
    operands = [pointer, *_WRITE_PREFETCH_OPTIONS]
    function_type = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, operands)


def _define_transpose_tile(typing_context: Context, tile: types.Array) -> Definition:
    """Transpose the C-contiguous float64 `tile` of BLOCK_SIZE × BLOCK_SIZE entries in place."""
    return types.none(tile), _emit_transposition


def _define_prefetch_for_store(
    typing_context: Context, array: types.Array, index: types.Integer
) -> Definition:
    """Start to load the cache line at the flat `index` of `array`, which may be out of bounds."""
    return types.none(array, types.int64), _emit_prefetch


transpose_tile = intrinsic(_define_transpose_tile)
prefetch_for_store = intrinsic(_define_prefetch_for_store)
