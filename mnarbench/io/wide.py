"""Wide layouts, which have a row for each user and a column for each item."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.io.arrow_columns import mark_blank_cells
from mnarbench.io.id_encoding import encode_id_column
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.layouts import drop_index_column
from mnarbench.io.number_parsing import parse_numbers
from mnarbench.io.raw_table import ArrowColumn, RawTable, RowLocator
from mnarbench.io.sources import RawMatrix, is_sparse_matrix


def parse_text_matrix(table: RawTable, value_role: str) -> RawMatrix:
    """Parse a `table` for which `is_text_matrix` holds. Messages call a value `value_role`."""
    value_columns = table.read_all_columns()
    user_ids = value_columns.pop(0) if table.header else None
    values = _parse_value_columns(table, value_columns, value_role)
    is_missing = np.isnan(values)
    has_values = ~is_missing.all(axis=1)

    # A separator at the end of each line makes an empty last column. Without a header, that
    # cannot be distinguished from an item without ratings if other cells are missing too.
    if table.header:
        may_have_trailing_separator = table.header[-1] == ""
    else:
        may_have_trailing_separator = not is_missing[has_values, :-1].any()
    item_count = values.shape[1]
    if may_have_trailing_separator and is_missing[:, -1].all():
        item_count -= 1

    if user_ids is not None:
        is_user_row = has_values | ~mark_blank_cells(user_ids)
        users = user_ids.filter(is_user_row)
        items = pa.array(table.header[1 : item_count + 1])
        return RawMatrix(table.name, values[is_user_row, :item_count], users, items)
    # In a complete matrix an empty line is a spacer. In any other it is a user without ratings.
    if not is_missing[has_values, :item_count].any():
        values = values[has_values, :item_count]
    return RawMatrix(table.name, drop_index_column(values))


def _parse_value_columns(table: RawTable, columns: list[ArrowColumn], value_role: str) -> Array:
    """Parse text `columns` as one, so that they share a decimal mark, and return their matrix."""
    row_count = len(columns[0])
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    locate_cell = partial(_locate_column_major_cell, table.locate_row, row_count)
    values = parse_numbers(replace(table, locate_row=locate_cell), cells, value_role)
    return values.reshape(-1, row_count).T


def _locate_column_major_cell(locate_row: RowLocator, row_count: int, cell_index: int) -> str:
    return locate_row(cell_index % row_count)


@dataclass(frozen=True)
class _CellLocator:
    """Finds the location of a matrix's cell in its source.

    Attributes:
        source_name: The name of the source.
        column_count: The number of columns of the matrix.
        sparse_coordinates: The row and column of each stored cell, or None for a dense matrix.
        locate_line: Maps a row of the matrix to its line, if the source is text.
        first_column_number: The number of the field that holds the matrix's first column.
    """

    source_name: str
    column_count: int
    sparse_coordinates: tuple[Array, Array] | None
    locate_line: RowLocator | None
    first_column_number: int

    def locate_cell(self, index: int) -> str:
        """Return the location of the cell that became the row `index` of an `InteractionTable`."""
        if self.sparse_coordinates is None:
            row, column = divmod(index, self.column_count)
        else:
            row, column = (int(axis[index]) for axis in self.sparse_coordinates)
        if self.locate_line is None:
            return f"{self.source_name}, at [{row}, {column}]"
        return f"{self.locate_line(row)}, column {self.first_column_number + column}"


def flatten_matrix(matrix: RawMatrix, locate_line: RowLocator | None = None) -> InteractionTable:
    """Return a table of all cells of a dense matrix, or of the stored cells of a sparse one.

    Args:
        matrix: The open matrix.
        locate_line: Maps a row of `matrix` to its line, if the source is text.
    """
    shape = matrix.values.shape
    users = _parse_axis_ids(matrix.users, shape[0], matrix.name)
    items = _parse_axis_ids(matrix.items, shape[1], matrix.name)
    if is_sparse_matrix(matrix.values):
        stored_cells = matrix.values.tocoo(copy=True)
        if matrix.values.format == "bsr":  # Its zeros only pad the blocks.
            stored_cells.eliminate_zeros()
        coordinates = stored_cells.coords
        values = stored_cells.data.astype(float)
        layout = "a sparse matrix"
    else:
        coordinates = None
        dtype = np.float32 if matrix.values.dtype == np.float32 else np.float64
        values = np.asarray(matrix.values, dtype).ravel()
        layout = "a matrix"

    first_column_number = 1 if users is None else 2
    locator = _CellLocator(matrix.name, shape[1], coordinates, locate_line, first_column_number)
    user_codes, item_codes = coordinates or (None, None)
    return InteractionTable(
        name=matrix.name,
        shape=shape,
        users=users,
        items=items,
        user=user_codes,
        item=item_codes,
        values=values,
        locate_row=locator.locate_cell,
        layout=layout,
        column=matrix.array_name,
    )


def _parse_axis_ids(ids: ArrowColumn | None, length: int, source_name: str) -> ArrowColumn | None:
    """Convert the `ids` of a matrix's axis to text. There must be `length` distinct ones."""
    if ids is None:
        return None
    encoded_ids = encode_id_column(ids, f"{source_name}: the")
    if encoded_ids.has_duplicates or len(ids) != length:
        raise InputError(f"{source_name}: each row and each column needs a unique id")
    return encoded_ids.decode_rows()
