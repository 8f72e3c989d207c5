"""Writing a table that the reader takes back unchanged."""

from collections.abc import Collection, Mapping
from pathlib import Path

import pyarrow as pa
lazy from pyarrow import csv, parquet

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import open_atomic
from mnarbench.errors import InputError, Parameter


def check_table_suffix(path: Path, parameter_name: str) -> None:
    """Raise an error that names `parameter_name` unless `write_table` can write `path`."""
    if path.suffix not in (".csv", ".parquet"):
        raise InputError(t"{Parameter(parameter_name)} must be a .csv or .parquet file, not {path}")


def write_table(
    path: Path, columns: pa.Table | Mapping[str, Array], input_paths: Collection[str]
) -> None:
    """Write `columns` to `path`, a .csv or .parquet file that is none of `input_paths`."""
    table = pa.table(columns)
    with open_atomic(path, input_paths) as file:
        if path.suffix == ".csv":
            csv.write_csv(table, file, csv.WriteOptions(quoting_header="none"))
        else:
            parquet.write_table(table, file)
