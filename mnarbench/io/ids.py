"""Integer ids, and matching the ids of tables to the rows and columns of matrices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.arrow_columns import all_values_match, find_first_mismatch
from mnarbench.io.interactions import InteractionTable, UserItemData, find_indices
from mnarbench.io.raw_table import ArrowColumn

_INTEGER_ID = r"0|[1-9]\d{0,17}"


def create_sequential_ids(first: int, count: int) -> ArrowColumn:
    """Return `count` consecutive integer ids from `first` on, as text."""
    return pa.array(np.arange(first, first + count)).cast(pa.string())


def parse_integer_ids(ids: ArrowColumn) -> Array | None:
    """Convert `ids` to integers, or return None unless all are canonical: "007" is a label."""
    if not all_values_match(ids, _INTEGER_ID):
        return None
    return np.asarray(ids.cast(pa.int64()))


def sort_ids(ids: ArrowColumn) -> ArrowColumn:
    """Sort `ids` numerically if all are integers, and otherwise as text."""
    integers = parse_integer_ids(ids)
    if integers is None:
        return ids.sort()
    return ids.take(np.argsort(integers))


def check_id_spelling(log: InteractionTable, other: InteractionTable) -> None:
    """Raise an error if `log` has an id of `other` only in another spelling, such as 007 for 7."""
    for role, log_ids, ids in ("user", log.users, other.users), ("item", log.items, other.items):
        assert log_ids is not None and ids is not None
        new_ids = ids.filter(find_indices(ids, log_ids) < 0)
        if not len(new_ids):
            continue
        log_indices = find_indices(_strip_zero_padding(new_ids), _strip_zero_padding(log_ids))
        if log_indices.max() >= 0:
            index = int(np.argmax(log_indices >= 0))
            raise InputError(
                f"{other.name} has the {role} '{new_ids[index]}' where {log.name} has "
                f"'{log_ids[int(log_indices[index])]}'. Ids are matched as text, so spell them "
                f"identically."
            )


def _strip_zero_padding(ids: ArrowColumn) -> ArrowColumn:
    """Rewrite 007 and 7.0 to 7."""
    return pc.replace_substring_regex(ids, r"^0*(\d+?)(?:\.0+)?$", r"\1")


def label_matrices[Data: UserItemData](
    files: Sequence[Data], first_id: int | None, exempt_table: Data | None = None
) -> list[Data]:
    """Give each matrix without ids the ids 0, 1, … or 1, 2, …, whichever fit the tables.

    Args:
        files: Matrices without ids and tables with ids. They are returned in the same order.
        first_id: The id of a matrix's first row and column, or None to infer it.
        exempt_table: The last of `files`, if its ids may exceed the matrices once the others have
            determined the first id.
    """
    matrices = [data for data in files if data.users is None]
    tables = [data for data in files if data.users is not None and data.shape[1]]
    if not matrices:
        return list(files)
    _require_equal_shapes(matrices)
    first_id = _infer_first_id(matrices[0], tables, first_id, exempt_table)
    user_count, item_count = matrices[0].shape
    users = create_sequential_ids(first_id, user_count)
    items = create_sequential_ids(first_id, item_count)
    return [
        replace(data, users=users, items=items, by_position=True) if data.users is None else data
        for data in files
    ]


def find_first_id_candidates(integer_ids: Array, row_count: int) -> set[int]:
    """Return which of 0 and 1 can be the first id of `row_count` rows that hold `integer_ids`."""
    return {
        first_id
        for first_id in (0, 1)
        if first_id <= integer_ids.min(initial=1)
        and integer_ids.max(initial=0) < first_id + row_count
    }


def _describe_shape(matrix: UserItemData) -> str:
    return f"{matrix.name} is {matrix.shape[0]:,} × {matrix.shape[1]:,}"


def _require_equal_shapes(matrices: Sequence[UserItemData]) -> None:
    reference = matrices[0]
    for matrix in matrices:
        if matrix.shape != reference.shape:
            hint = " It looks transposed." if matrix.shape == reference.shape[::-1] else ""
            raise InputError(f"{_describe_shape(matrix)}, but {_describe_shape(reference)}.{hint}")


def _infer_first_id(
    matrix: UserItemData,
    tables: Sequence[UserItemData],
    specified_first_id: int | None,
    exempt_table: UserItemData | None,
) -> int:
    """The first id with which `matrix` holds the ids of all `tables`; 0 if there are none."""
    candidates = {0, 1} if specified_first_id is None else {specified_first_id}
    for table in tables:
        if table is exempt_table and len(candidates) == 1:
            break
        table_candidates = _find_table_candidates(table, matrix)
        candidates &= table_candidates
        if not candidates:
            raise InputError(
                t"{table.name}: to fit {matrix.name} its ids must count from "
                t"{min(table_candidates)}, unlike {Parameter('first_id')} or another file"
            )
    if tables and len(candidates) > 1:
        raise InputError(
            t"{tables[0].name}: its ids fit {matrix.name} whether the first row of that matrix has "
            t"the id 0 or 1. Say which with {Parameter('first_id')}."
        )
    return min(candidates)


def _find_table_candidates(table: UserItemData, matrix: UserItemData) -> set[int]:
    """The first ids with which `matrix` holds the ids of `table`. Raises an error for none."""
    mismatch = (
        f"cannot be matched to {matrix.name}. Give both as tables with user and item columns."
    )
    for role, ids in ("user", table.users), ("item", table.items):
        assert ids is not None
        index = find_first_mismatch(ids, _INTEGER_ID)
        if index >= 0:
            raise InputError(
                f"{table.name}: the {role} id '{ids[index]}' is not a row or column number, so it "
                f"{mismatch}"
            )

    user_ids = np.asarray(table.users).astype(np.int64)
    item_ids = np.asarray(table.items).astype(np.int64)
    candidates = _find_common_candidates(user_ids, item_ids, matrix.shape)
    if candidates:
        return candidates
    is_transposed = bool(_find_common_candidates(item_ids, user_ids, matrix.shape))
    diagnosis = "look transposed." if is_transposed else mismatch
    id_ranges = " and ".join(
        f"{role} {ids.min()} to {ids.max()}"
        for role, ids in (("users", user_ids), ("items", item_ids))
        if len(ids)
    )
    raise InputError(
        f"{table.name} has {id_ranges}, but {_describe_shape(matrix)}. The ids {diagnosis}"
    )


def _find_common_candidates(row_ids: Array, column_ids: Array, shape: tuple[int, int]) -> set[int]:
    row_candidates = find_first_id_candidates(row_ids, shape[0])
    return row_candidates & find_first_id_candidates(column_ids, shape[1])
