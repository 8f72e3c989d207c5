"""Numba intrinsics for blocks of eight doubles that stay in the processor's SIMD registers.

The rows of a factorization are too short for the compiler to vectorize well, and too numerous for
one BLAS call each. The intrinsics can only be called from kernels, and they do not check bounds: an
array must be a C-contiguous float64 matrix whose row length is a multiple of `BLOCK_SIZE`.

Numba calls each `_define_*` function with the *types* of the intrinsic's arguments. It returns the
signature and a function that emits the LLVM instructions.
"""

from collections.abc import Callable, Sequence

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, models, register_model

BLOCK_SIZE = 8
DOUBLE_ALIGNMENT = 8  # in bytes; a block need not be aligned to its own size
LLVM_BLOCK = ir.VectorType(ir.DoubleType(), BLOCK_SIZE)

type _Emitter = Callable[
    [BaseContext, ir.IRBuilder, Signature, Sequence[ir.Value]], ir.Value | None
]
type Definition = tuple[Signature, _Emitter]


class BlockType(types.Type):  # type: ignore[misc]
    """Numba's type for a block."""


class _BlockModel(models.PrimitiveModel):  # type: ignore[misc]
    """Represents a `BlockType` as an LLVM vector."""

    def __init__(self, manager: DataModelManager, block_type: BlockType) -> None:
        super().__init__(manager, block_type, LLVM_BLOCK)


BLOCK = BlockType("block")
register_model(BlockType)(_BlockModel)


def round_up(length: int, multiple: int) -> int:
    """Round `length` up to a multiple of `multiple`."""
    return -(-length // multiple) * multiple


def emit_broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Emit a vector that has `scalar` in each of its `BLOCK_SIZE` lanes."""
    vector = ir.VectorType(scalar.type, BLOCK_SIZE)(None)
    vector = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), BLOCK_SIZE)(None))


def _emit_block_pointer(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    """Emit the address of the block at the first three `arguments`: matrix, row and column."""
    matrix_type = signature.args[0]
    assert matrix_type.layout == "C"
    assert matrix_type.dtype == types.float64
    assert matrix_type.ndim == 2
    matrix, row, column = arguments[:3]
    matrix_struct = cgutils.create_struct_proxy(matrix_type)(context, builder, value=matrix)
    row_length = builder.extract_value(matrix_struct.shape, 1)
    offset = builder.add(builder.mul(row, row_length), column)
    element_pointer = builder.gep(matrix_struct.data, [offset])
    return builder.bitcast(element_pointer, LLVM_BLOCK.as_pointer())


def _emit_load(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    pointer = _emit_block_pointer(context, builder, signature, arguments)
    return builder.load(pointer, align=DOUBLE_ALIGNMENT)


def _emit_store(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> None:
    pointer = _emit_block_pointer(context, builder, signature, arguments)
    builder.store(arguments[3], pointer, align=DOUBLE_ALIGNMENT)


def _emit_zero_block(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    # Unlike 0.0, −0.0 is the identity of IEEE addition, so adding it costs no instruction.
    return LLVM_BLOCK([-0.0] * BLOCK_SIZE)


def _emit_add_scaled(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    accumulator, scalar, block = arguments
    # The flag "contract" lets LLVM fuse the multiplication and the addition.
    product = builder.fmul(emit_broadcast(builder, scalar), block, flags=["contract"])
    return builder.fadd(accumulator, product, flags=["contract"])


def _emit_stack_matrix(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
) -> ir.Value:
    row_count, block_count = (argument.literal_value for argument in signature.args)
    blocks = cgutils.alloca_once(builder, LLVM_BLOCK, row_count * block_count)
    index_type = context.get_value_type(types.intp)
    row_length = block_count * BLOCK_SIZE
    item_size = types.float64.bitwidth // 8
    fields = {
        "data": builder.bitcast(blocks, ir.DoubleType().as_pointer()),
        "nitems": index_type(row_count * row_length),
        "itemsize": index_type(item_size),
        "shape": ir.ArrayType(index_type, 2)([row_count, row_length]),
        "strides": ir.ArrayType(index_type, 2)([row_length * item_size, item_size]),
    }
    # The other fields stay null, so the matrix has no reference count.
    matrix = context.get_constant_null(signature.return_type)
    model = context.data_model_manager[signature.return_type]
    for name, value in fields.items():
        matrix = model.set(builder, matrix, value, name)
    return matrix


def _define_allocate_blocks(
    typing_context: Context, row_count: types.IntegerLiteral, block_count: types.IntegerLiteral
) -> Definition:
    """Return an uninitialized matrix with `row_count` rows of `block_count` blocks.

    Both must be constants. The matrix is on the stack, so the caller must not return it.
    """
    return types.Array(types.float64, 2, "C")(row_count, block_count), _emit_stack_matrix


def _define_load_block(
    typing_context: Context, matrix: types.Array, row: types.Integer, column: types.Integer
) -> Definition:
    """Return matrix[row, column : column + BLOCK_SIZE]."""
    return BLOCK(matrix, types.intp, types.intp), _emit_load


def _define_store_block(
    typing_context: Context,
    matrix: types.Array,
    row: types.Integer,
    column: types.Integer,
    block: BlockType,
) -> Definition:
    """Assign `block` to matrix[row, column : column + BLOCK_SIZE]."""
    return types.none(matrix, types.intp, types.intp, BLOCK), _emit_store


def _define_create_zero_block(typing_context: Context) -> Definition:
    """Return a block of zeros."""
    return BLOCK(), _emit_zero_block


def _define_add_scaled(
    typing_context: Context, accumulator: BlockType, scalar: types.Float, block: BlockType
) -> Definition:
    """Return accumulator + scalar * block."""
    return BLOCK(BLOCK, types.float64, BLOCK), _emit_add_scaled


allocate_blocks = intrinsic(prefer_literal=True)(_define_allocate_blocks)
load_block = intrinsic(_define_load_block)
store_block = intrinsic(_define_store_block)
create_zero_block = intrinsic(_define_create_zero_block)
add_scaled = intrinsic(_define_add_scaled)
