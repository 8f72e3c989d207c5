"""Opening a source, which is a file, a data frame or an array, as a table or a matrix."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
lazy from scipy.sparse import load_npz

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.io.arrow_columns import get_chunks
from mnarbench.io.columns import ID_ROLES, has_id_columns
from mnarbench.io.compression import decompress_file, load_numpy, register_and_guard_input
from mnarbench.io.formats import (
    read_json_lines,
    read_matrix_market,
    read_parquet_directory,
    read_parquet_file,
)
from mnarbench.io.options import ReadOptions
from mnarbench.io.paths import get_format_suffix, is_path
from mnarbench.io.raw_table import SAMPLE_SIZE, ArrowColumn, ColumnTypes, RawTable
from mnarbench.io.text import open_text_table


class SupportsArray(Protocol):
    """An object that NumPy converts to an array, such as a pandas frame or Series."""

    def __array__(self) -> Array: ...


class SupportsArrowStream(Protocol):
    """A table with Arrow's stream interface, such as a Polars frame."""

    def __arrow_c_stream__(self) -> object: ...


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array."""

    def tocoo(self) -> object: ...


class SupportsPredict(Protocol):
    """A fitted model, such as one that `train` returns."""

    def predict(self, users: Any, items: Any, /) -> object: ...


# A path, a dictionary of columns, a list of rows, an array or a data frame.
type Source = (
    str
    | Path
    | Mapping[Any, Any]
    | Sequence[Any]
    | SupportsArray
    | SupportsArrowStream
    | SparseMatrix
)
# An argument that is read like a source, or else called. Only a `Source` can be opened.
type SourceOrModel = Source | Callable[..., Any] | SupportsPredict

ARROW_ARRAY_TYPES = (pa.Array, pa.ChunkedArray)
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".zip", ".tar", ".xz", ".pkl", ".pickle")
_POLARS_ONLY_TYPES = ("Object", "Int128", "UInt128")
_SPARSE_ARCHIVE_KEYS = {"format", "shape", "data"}


class RawMatrix(NamedTuple):
    """A users × items matrix that is open but not yet validated.

    Attributes:
        name: The name of the source, for messages.
        values: A 2-D NumPy array or a SciPy sparse matrix.
        users: The id of each row, if the source has ids.
        items: The id of each column, likewise.
        header: Always empty, so that callers can treat a matrix like a `RawTable`.
        array_name: The key of the matrix in a .npz file.
    """

    name: str
    values: Any
    users: ArrowColumn | None = None
    items: ArrowColumn | None = None
    header: Sequence[str] = ()
    array_name: str = ""


def open_source(
    source: Source, name: str, options: ReadOptions, id_roles: Sequence[str] = ID_ROLES
) -> RawTable | RawMatrix:
    """Open a source, without parsing its columns.

    Args:
        source: A path, a data frame, a dictionary of columns, an array or a sparse matrix.
        name: The name of `source` in messages, unless it is a path.
        options: The options for parsing it.
        id_roles: The roles of the id columns that its header should name.
    """
    if is_path(source):
        return _open_file(Path(source), options, id_roles)
    return _open_object(source, name, options, id_roles)


def convert_matrix_columns_to_table(opened: RawTable | RawMatrix, options: ReadOptions) -> RawTable:
    """Convert an `opened` matrix to a table without a header. A table is returned unchanged."""
    if isinstance(opened, RawTable):
        return opened
    matrix = opened.values
    if is_sparse_matrix(matrix):
        matrix = matrix.toarray()
    table = _open_columns(dict(enumerate(matrix.T)), opened.name, options)
    return replace(table, header=[])


def is_sparse_matrix(source: object) -> bool:
    """Whether `source` is a SciPy sparse matrix. This does not import SciPy."""
    return hasattr(source, "tocoo")


def to_arrow_column(values: Iterable[Any]) -> ArrowColumn:
    """Convert `values` to an Arrow column without a dictionary, view or extension type."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iufU":
        # Arrow needs the native byte order, and has few kernels for float16.
        supported_dtype = "f4" if values.dtype == "f2" else values.dtype.newbyteorder("=")
        values = values.astype(supported_dtype, copy=False)
    column: ArrowColumn = values
    if not isinstance(column, ARROW_ARRAY_TYPES):
        try:
            column = pa.array(values, from_pandas=True)
        except pa.ArrowException, OverflowError:  # Mixed types, or arbitrary objects.
            return pa.array(list(map(_format_object, values)))

    if pa.types.is_dictionary(column.type):
        return pa.chunked_array(
            [to_arrow_column(chunk.dictionary).take(chunk.indices) for chunk in get_chunks(column)]
        )
    if isinstance(column.type, pa.BaseExtensionType):
        return column.cast(column.type.storage_type)
    view_replacements = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return column.cast(view_replacements.get(column.type, column.type))


def _format_object(value: object) -> str | None:
    is_missing = value is None or value != value  # Only NaN and NaT differ from themselves.
    return None if is_missing else str(value)


def _open_file(path: Path, options: ReadOptions, id_roles: Sequence[str]) -> RawTable | RawMatrix:
    suffix = get_format_suffix(path)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, Parquet or .npy.")
    with register_and_guard_input(path):
        if path.is_dir():
            content = read_parquet_directory(path)
        elif suffix in (".parquet", ".pq"):
            content = read_parquet_file(path)
        elif suffix in (".jsonl", ".ndjson", ".json"):
            content = read_json_lines(path, options.encoding)
        elif suffix == ".mtx":
            content = read_matrix_market(path, options.encoding)
        elif suffix in (".npy", ".npz"):
            return _open_numpy_file(path, options)
        else:
            return open_text_table(path, options, id_roles)
    return _open_object(content, str(path), options, id_roles)


def _open_numpy_file(path: Path, options: ReadOptions) -> RawTable | RawMatrix:
    name = str(path)
    content = load_numpy(path)
    if isinstance(content, np.ndarray):
        return _open_array(content, name, options)
    if _SPARSE_ARCHIVE_KEYS.issubset(content):
        return _open_array(load_npz(decompress_file(path)), name, options)

    arrays = dict(content)
    matrix_names = [key for key, array in arrays.items() if array.ndim == 2]
    if not matrix_names:
        return _open_columns(arrays, name, options)
    if len(matrix_names) > 1:
        raise ValueError("it holds several matrices. Save each in a separate file")

    opened = _open_array(arrays[matrix_names[0]], name, options)
    if isinstance(opened, RawTable):
        return opened
    matrix = opened._replace(array_name=matrix_names[0])
    if "users" not in arrays or "items" not in arrays:
        return matrix
    return matrix._replace(
        users=to_arrow_column(arrays["users"]), items=to_arrow_column(arrays["items"])
    )


def _open_object(
    source: Any, name: str, options: ReadOptions, id_roles: Sequence[str]
) -> RawTable | RawMatrix:
    """Open a source in memory. pandas and Polars are optional, so neither is imported."""
    pandas = sys.modules.get("pandas")
    if hasattr(source, "to_frame") and hasattr(source, "iloc"):  # A Series by user and item.
        source = source.to_frame(source.name or "value")
    if pandas is not None and isinstance(source, pandas.DataFrame):
        return _open_pandas_frame(source, name, options, id_roles)
    if hasattr(type(source), "collect_schema") and hasattr(type(source), "collect"):
        source = source.collect()  # A Polars LazyFrame.
    if hasattr(source, "get_columns"):
        columns = {series.name: _convert_polars_series(series) for series in source}
        return _open_columns(columns, name, options)
    if hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return _open_columns(columns, name, options)
    if isinstance(source, Mapping) and not is_sparse_matrix(source):  # SciPy's DOK is a dict.
        return _open_columns(source, name, options)
    return _open_array(source, name, options)


def _convert_polars_series(series: Any) -> ArrowColumn | list[object]:
    if str(series.dtype) in _POLARS_ONLY_TYPES:
        return series.to_list()
    return pa.chunked_array(series)


def _open_pandas_frame(
    frame: Any, name: str, options: ReadOptions, id_roles: Sequence[str]
) -> RawTable | RawMatrix:
    if _has_default_labels(frame.columns) and _has_default_labels(frame.index):
        return _open_array(frame.to_numpy(), name, options)  # It was made from an array.
    if _is_pivot_frame(frame, options, id_roles):
        users = to_arrow_column(frame.index)
        items = to_arrow_column(frame.columns)
        return RawMatrix(name, frame.to_numpy(float, na_value=np.nan), users, items)

    index_names = [
        level for level in frame.index.names if level is not None and level not in frame.columns
    ]
    if index_names:
        frame = frame.reset_index(index_names)
    return _open_columns(dict(frame.items()), name, options)


def _has_default_labels(axis: Any) -> bool:
    """Whether a pandas index is unnamed and counts from 0."""
    return axis.name is None and list(axis) == list(range(len(axis)))


def _is_pivot_frame(frame: Any, options: ReadOptions, id_roles: Sequence[str]) -> bool:
    """Whether a pandas frame has users as its index and items as its columns."""
    header = list(map(str, frame.columns))
    if len(id_roles) != 2 or any(has_id_columns(header, options, [role]) for role in id_roles):
        return False
    return bool(frame.columns.name) or frame.columns.dtype.kind in "iu"


def _open_array(source: Any, name: str, options: ReadOptions) -> RawTable | RawMatrix:
    """Open a sparse matrix, a record array, or anything that NumPy converts to a matrix."""
    if is_sparse_matrix(source):
        array = source
    elif isinstance(source, np.ma.MaskedArray):
        array = np.asarray(np.ma.filled(source.astype(float), np.nan))
    else:
        try:
            array = np.asarray(source)
        except ValueError:  # Its rows differ in length.
            array = np.empty(len(source), object)

    if array.dtype.names:
        return _open_columns({field: array[field] for field in array.dtype.names}, name, options)
    if array.ndim != 2 or 0 in array.shape or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be a users × items matrix of numbers, but has shape {array.shape} and "
            f"type {array.dtype}"
        )
    return RawMatrix(name, array)


@dataclass(frozen=True)
class _MemoryReader:
    """Converts columns in memory to Arrow, each only when it is requested."""

    columns: list[Iterable[Any]]

    def read_columns(
        self, indices: Sequence[int], numeric_types: ColumnTypes = frozendict()
    ) -> list[ArrowColumn]:
        return [to_arrow_column(self.columns[index]) for index in indices]


def _open_columns(columns_by_name: Mapping[Any, Any], name: str, options: ReadOptions) -> RawTable:
    columns = list(columns_by_name.values())
    lengths = set(map(_get_column_length, columns))
    if len(lengths) != 1 or 0 in lengths:
        raise InputError(f"{name} needs columns of one length, with at least one row")
    return RawTable(
        name=name,
        header=list(map(str, columns_by_name)),
        samples=[list(map(str, islice(column, SAMPLE_SIZE))) for column in columns],
        reader=_MemoryReader(columns),
        # Not a method of the reader: the parsed table keeps this, and must not keep the columns.
        locate_row=partial(_locate_memory_row, name),
        options=options,
    )


def _get_column_length(column: object) -> int:
    """The length of `column`, or 0 for a scalar."""
    if isinstance(column, Sized) and getattr(column, "shape", None) != ():
        return len(column)
    return 0


def _locate_memory_row(source_name: str, row: int) -> str:
    return f"{source_name}, row {row} (from 0)"
