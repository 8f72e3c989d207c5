"""Predictions or propensities that follow the rows of the log, and so have no ids of their own."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, resolve_name
from mnarbench.io import columns
from mnarbench.io.compression import load_numpy, register_and_guard_input
from mnarbench.io.joined_propensities import PROPENSITY_METHODS
from mnarbench.io.paths import get_format_suffix, is_path, split_column_selector
from mnarbench.io.raw_table import RawTable
from mnarbench.io.sources import ARROW_ARRAY_TYPES, RawMatrix, Source
from mnarbench.io.weights import check_column_name


@dataclass(frozen=True)
class LogColumn:
    """A column of the log, or a vector with a value for each of its rows or for each item.

    Attributes:
        index_or_values: The index of the column, or the values of the vector.
        name: The name of the column or of the pandas Series, or "" if it has none.
    """

    index_or_values: int | Array
    name: str

    def check_name(self, role: str, log_name: str) -> None:
        """Raise an error if the name contradicts `role`, which is "propensity" or "weight".

        A Series such as `1 / log.propensity` inherits its name. Values above 1 show that it does
        not hold propensities.
        """
        if not isinstance(self.index_or_values, np.ndarray):
            check_column_name(self.name, role, log_name)
        elif role != "weight" or not np.any(self.index_or_values > 1):
            check_column_name(self.name, role, f"the Series of {role} values")


def find_log_column(
    source: Source, key: str, raw_log: RawTable | RawMatrix, log_source: Source
) -> LogColumn | None:
    """Return the column that `source` names or holds, or None if it is a table or a matrix.

    Args:
        source: The predictions, propensities or weights, as the user passed them.
        key: Their name in messages, which starts with their role: "prediction 'MF'".
        raw_log: The opened log.
        log_source: The log as the user passed it.
    """
    if is_path(source) and (vector := _load_vector(Path(source))) is not None:
        return LogColumn(vector, "")
    if is_path(source):
        index = _find_column_index(source, columns.get_role(key), raw_log)
        if index is None:
            return None
        return LogColumn(index, raw_log.header[index] if raw_log.header else "")
    if not _is_row_vector(source):
        return None
    if _is_indexed_by_item(source) and not _have_equal_indexes(source, log_source):
        return None
    if _are_pandas_objects(source, log_source) and not _have_equal_indexes(source, log_source):
        raise InputError(f"the {key} has another index than the log, so its rows may not match")
    try:
        values = np.asarray(source, float)
    except TypeError, ValueError:
        raise InputError(f"the values of the {key} must be numbers") from None
    return LogColumn(values, str(getattr(source, "name", None) or ""))


def _load_vector(path: Path) -> Array | None:
    """The numbers in a one-dimensional .npy file, or None for any other `path`."""
    if get_format_suffix(path) != ".npy" or not path.is_file():
        return None
    with register_and_guard_input(path):
        array = load_numpy(path)
    if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.kind not in "biuf":
        return None
    return np.array(array, float)


def _are_pandas_objects(first: Any, second: Any) -> bool:
    return hasattr(first, "iloc") and hasattr(second, "iloc")


def _have_equal_indexes(first: Any, second: Any) -> bool:
    return _are_pandas_objects(first, second) and bool(first.index.equals(second.index))


def _is_indexed_by_item(source: Any) -> bool:
    """Whether `source` is a pandas Series whose index is named as a column of items."""
    if not hasattr(source, "iloc"):
        return False
    return bool(columns.find_columns_by_alias([str(source.index.name)], "item"))


def _find_column_index(source: str | Path, role: str, raw_log: RawTable | RawMatrix) -> int | None:
    """Return the index of the column that `source` names or numbers, or None if it is a path."""
    path = Path(split_column_selector(source)[0])
    if isinstance(source, Path) or path.is_file():
        return None
    if isinstance(raw_log, RawTable) and (
        columns.find_columns_by_name(raw_log.header, source) or source.isdecimal()
    ):
        return columns.find_role_column(raw_log, role, source, is_binding=True)
    has_file_suffix = path.suffix[1:2].isalpha()
    if not path.exists() and not has_file_suffix:
        # It is probably a misspelled name, so the error suggests the nearest one.
        if role == "propensity":
            choices = [*PROPENSITY_METHODS, *raw_log.header]
            resolve_name(source, choices, "propensity file, method or column")
        else:
            resolve_name(source, raw_log.header, f"{role} file or column")
    return None


def _is_row_vector(source: Source) -> bool:
    """Whether `source` is one-dimensional and has no ids."""
    # A pandas Series whose index has two levels has ids: those of the user and the item.
    if getattr(getattr(source, "index", None), "nlevels", 1) == 2:
        return False
    if isinstance(source, list | tuple | range):
        return all(map(np.isscalar, source[:1]))
    return isinstance(source, ARROW_ARRAY_TYPES) or len(getattr(source, "shape", ())) == 1
