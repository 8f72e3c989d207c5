"""Arithmetic on the blocks of `simd.py`, so that a kernel can apply a scalar formula to a block.

Importing this module defines `+`, `-`, `*`, `/`, `min`, `max` and `<=` for two blocks, and for a
block and a number. A comparison gives 1.0 or 0.0. Unlike loops that LLVM must vectorize, such code
keeps its terms in registers, and compiles quickly because it needs no loop for a remainder.

The loads and stores take a C-contiguous float64 array of any shape, and an index into its flattened
entries. They touch only the first `size` lanes, where `size` may exceed `BLOCK_SIZE`.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, lower_builtin, type_callable

from mnarbench._utils.simd import (
    BLOCK,
    BLOCK_SIZE,
    DOUBLE_ALIGNMENT,
    LLVM_BLOCK,
    BlockType,
    Definition,
    emit_broadcast,
)

type _Operation = Callable[[ir.IRBuilder, ir.Value, ir.Value], ir.Value]
type _Arguments = Sequence[ir.Value]

_ZEROS = LLVM_BLOCK([0.0] * BLOCK_SIZE)
_ONES = LLVM_BLOCK([1.0] * BLOCK_SIZE)
_LANE_NUMBERS = ir.VectorType(ir.IntType(64), BLOCK_SIZE)(list(range(BLOCK_SIZE)))
_INDICES = ir.VectorType(ir.IntType(32), BLOCK_SIZE)
_PREFETCH_BLOCKS = 16
_PREFETCH_OPTIONS = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # read, keep, data
_ALIGNMENT = ir.IntType(32)(DOUBLE_ALIGNMENT)


def _emit_minimum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", second, first), second, first)


def _emit_maximum(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", second, first), second, first)


def _emit_less_or_equal(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<=", first, second), _ONES, _ZEROS)


_OPERATIONS: dict[object, _Operation] = {
    operator.add: ir.IRBuilder.fadd,
    operator.iadd: ir.IRBuilder.fadd,
    operator.sub: ir.IRBuilder.fsub,
    operator.mul: ir.IRBuilder.fmul,
    operator.imul: ir.IRBuilder.fmul,
    operator.truediv: ir.IRBuilder.fdiv,
    operator.le: _emit_less_or_equal,
    min: _emit_minimum,
    max: _emit_maximum,
}


def _emit_as_block(
    context: BaseContext, builder: ir.IRBuilder, value: ir.Value, value_type: types.Type
) -> ir.Value:
    if value_type == BLOCK:
        return value
    return emit_broadcast(builder, context.cast(builder, value, value_type, types.float64))


def _emit_operation(
    operation: _Operation,
    context: BaseContext,
    builder: ir.IRBuilder,
    signature: Signature,
    arguments: _Arguments,
) -> ir.Value:
    first = _emit_as_block(context, builder, arguments[0], signature.args[0])
    second = _emit_as_block(context, builder, arguments[1], signature.args[1])
    return operation(builder, first, second)


def _build_typer(typing_context: Context) -> Callable[..., BlockType | None]:
    def get_result_type(first: types.Type, second: types.Type | None = None) -> BlockType | None:
        return BLOCK if second is not None and BLOCK in (first, second) else None

    return get_result_type


def _register_operations() -> None:
    for function, operation in _OPERATIONS.items():
        type_callable(function)(_build_typer)
        emit = partial(_emit_operation, operation)
        lower_builtin(function, BlockType, BlockType)(emit)
        lower_builtin(function, BlockType, types.Number)(emit)
        lower_builtin(function, types.Number, BlockType)(emit)


_register_operations()


def _emit_call(
    builder: ir.IRBuilder, name: str, result_type: ir.Type, arguments: _Arguments
) -> ir.Value:
    """Emit a call of the LLVM intrinsic `name`."""
    function_type = ir.FunctionType(result_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.{name}")
    return builder.call(function, arguments)


def _emit_mask(builder: ir.IRBuilder, size: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", _LANE_NUMBERS, emit_broadcast(builder, size))


def _emit_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    """Emit the address at the first two `arguments`: an array, and a flat index."""
    array_type = signature.args[0]
    assert array_type.layout == "C"
    assert array_type.dtype == types.float64
    array = cgutils.create_struct_proxy(array_type)(context, builder, value=arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), LLVM_BLOCK.as_pointer())


def _emit_masked_load(
    builder: ir.IRBuilder, pointer: ir.Value, size: ir.Value, fill: ir.Value
) -> ir.Value:
    # Masked loads do not train the processor's prefetcher. A prefetch beyond the array is harmless.
    ahead = builder.gep(pointer, [ir.IntType(64)(_PREFETCH_BLOCKS)])
    _emit_call(builder, "prefetch.p0", ir.VoidType(), [ahead, *_PREFETCH_OPTIONS])
    arguments = [pointer, _ALIGNMENT, _emit_mask(builder, size), fill]
    return _emit_call(builder, "masked.load.v8f64.p0", LLVM_BLOCK, arguments)


def _emit_load(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    pointer = _emit_pointer(context, builder, signature, arguments)
    return _emit_masked_load(builder, pointer, arguments[2], emit_broadcast(builder, arguments[3]))


def _emit_store(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> None:
    pointer = _emit_pointer(context, builder, signature, arguments)
    size, block = arguments[2:]
    # On AMD processors without AVX-512, a masked store takes over ten times as long as a plain one.
    is_full = builder.icmp_signed(">=", size, size.type(BLOCK_SIZE))
    with builder.if_else(is_full, likely=True) as (full_branch, partial_branch):
        with full_branch:
            builder.store(block, pointer, align=DOUBLE_ALIGNMENT)
        with partial_branch:
            operands = [block, pointer, _ALIGNMENT, _emit_mask(builder, size)]
            _emit_call(builder, "masked.store.v8f64.p0", ir.VoidType(), operands)


def _emit_accumulate(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> None:
    pointer = _emit_pointer(context, builder, signature, arguments)
    total = builder.fadd(_emit_masked_load(builder, pointer, arguments[2], _ZEROS), arguments[3])
    _emit_store(context, builder, signature, [*arguments[:3], total])


def _emit_gather(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    indices_type = signature.args[2]
    assert indices_type.layout == "C"
    assert indices_type.dtype == types.uint32
    indices = cgutils.create_struct_proxy(indices_type)(context, builder, value=arguments[2])
    index_pointer = builder.bitcast(
        builder.gep(indices.data, [arguments[3]]), _INDICES.as_pointer()
    )
    mask = _emit_mask(builder, arguments[4])
    operands = [index_pointer, ir.IntType(32)(4), mask, _INDICES(None)]
    index = _emit_call(builder, "masked.load.v8i32.p0", _INDICES, operands)

    base = builder.ptrtoint(_emit_pointer(context, builder, signature, arguments), ir.IntType(64))
    entry_size = emit_broadcast(builder, ir.IntType(64)(DOUBLE_ALIGNMENT))
    distance = builder.mul(builder.zext(index, entry_size.type), entry_size)
    address = builder.add(emit_broadcast(builder, base), distance)
    pointers = builder.inttoptr(address, ir.VectorType(ir.DoubleType().as_pointer(), BLOCK_SIZE))
    # Without a gather instruction, a mask costs a branch for each lane. The masked lanes have the
    # index 0, so they can be read too.
    operands = [pointers, _ALIGNMENT, mask.type([1] * BLOCK_SIZE), _ZEROS]
    entries = _emit_call(builder, "masked.gather.v8f64.v8p0", LLVM_BLOCK, operands)
    return builder.select(mask, entries, _ZEROS)


def _emit_ones(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    return builder.select(_emit_mask(builder, arguments[0]), _ONES, _ZEROS)


def _emit_to_block(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    return _emit_as_block(context, builder, arguments[0], signature.args[0])


def _emit_root(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Arguments
) -> ir.Value:
    return _emit_call(builder, "sqrt.v8f64", LLVM_BLOCK, arguments)


def _define_load_lanes(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    size: types.Integer,
    fill: types.Float,
) -> Definition:
    """Return the entries of `array` from `start`, with `fill` in the lanes from `size` on."""
    return BLOCK(array, types.int64, types.int64, types.float64), _emit_load


def _define_store_lanes(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    size: types.Integer,
    block: BlockType,
) -> Definition:
    """Assign `block` to the entries of `array` from `start`."""
    return types.none(array, types.int64, types.int64, BLOCK), _emit_store


def _define_add_to_lanes(
    typing_context: Context,
    array: types.Array,
    start: types.Integer,
    size: types.Integer,
    block: BlockType,
) -> Definition:
    """Add `block` to the entries of `array` from `start`."""
    return types.none(array, types.int64, types.int64, BLOCK), _emit_accumulate


def _define_gather_lanes(
    typing_context: Context,
    array: types.Array,
    origin: types.Integer,
    indices: types.Array,
    start: types.Integer,
    size: types.Integer,
) -> Definition:
    """Return the entries of `array` at `origin` plus the uint32 `indices` from `start`, or 0."""
    return BLOCK(array, types.int64, indices, types.int64, types.int64), _emit_gather


def _define_create_ones(typing_context: Context, size: types.Integer) -> Definition:
    """Return a block with 1 in the first `size` lanes, and 0 in the others."""
    return BLOCK(types.int64), _emit_ones


def _define_to_block(typing_context: Context, value: types.Type) -> Definition:
    """Return `value` if it is a block, and otherwise a block that repeats it."""
    return BLOCK(value), _emit_to_block


def _define_compute_root(typing_context: Context, block: BlockType) -> Definition:
    """Return the square root of each lane of `block`."""
    return BLOCK(BLOCK), _emit_root


load_lanes = intrinsic(_define_load_lanes)
store_lanes = intrinsic(_define_store_lanes)
add_to_lanes = intrinsic(_define_add_to_lanes)
gather_lanes = intrinsic(_define_gather_lanes)
create_ones = intrinsic(_define_create_ones)
to_block = intrinsic(_define_to_block)
compute_root = intrinsic(_define_compute_root)
