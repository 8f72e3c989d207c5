"""The file formats that a library parses: Parquet, JSON Lines and Matrix Market.

These functions raise the libraries' errors and `ValueError`, which `register_and_guard_input`
converts.
"""

import io
import re
from pathlib import Path

import pyarrow as pa
lazy from pyarrow import json as arrow_json
lazy from pyarrow.dataset import dataset, partitioning
lazy from pyarrow.parquet import ParquetFile
lazy from scipy.io import mmread
lazy from scipy.sparse import coo_array

from mnarbench._utils.arrays import Array
from mnarbench.io.compression import decompress_parquet_file, read_utf8

_JSON_BLOCK_BYTES = 1 << 24
_MATRIX_MARKET_CHARACTERS = b"0123456789+-.eENna \t\n"


def read_parquet_file(path: Path) -> pa.Table:
    """Read the Parquet file at `path`."""
    return ParquetFile(decompress_parquet_file(path)).read()


def read_parquet_directory(path: Path) -> pa.Table:
    """Read the Parquet files in the directory `path`, with any Hive partition keys as columns."""
    partition_keys = {entry.name.partition("=")[0] for entry in path.rglob("*=*") if entry.is_dir()}
    # A key in a directory name, as in user=007, is text unless the files hold that column too.
    text_keys = partition_keys - set(dataset(path).schema.names)
    partition_schema = pa.schema(dict.fromkeys(text_keys, pa.string()))
    return dataset(path, partitioning=partitioning(partition_schema, flavor="hive")).to_table()


def read_json_lines(path: Path, encoding: str) -> pa.Table:
    """Read the file at `path`, which has one JSON object on each line and is in `encoding`."""
    stream = pa.BufferReader(read_utf8(path, encoding))
    table = arrow_json.read_json(stream, arrow_json.ReadOptions(block_size=_JSON_BLOCK_BYTES))
    if table.num_rows == 1 and all(map(pa.types.is_nested, table.schema.types)):
        raise ValueError("it holds the whole table in one object")
    return table


def read_matrix_market(path: Path, encoding: str) -> Array | coo_array:
    """Read the Matrix Market file at `path`, which is in `encoding`."""
    text = read_utf8(path, encoding)
    # SciPy reads 4,5 or the integer 4.5 as 4, and can crash if the last line has no line end.
    invalid_bytes = re.sub(rb"%.*", b"", text).translate(None, _MATRIX_MARKET_CHARACTERS)
    if invalid_bytes:
        raise ValueError(f"its numbers contain {chr(invalid_bytes[0])!r}")
    text = text.replace(b" integer ", b" real ", 1) + b"\n"
    return mmread(io.BytesIO(text), spmatrix=False)
