"""Loading the content of a file that may be compressed, and reporting a failure to load it."""

import codecs
import io
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mnarbench._utils.arrays import Array
from mnarbench._utils.files import register_input
from mnarbench._utils.memory_map import map_array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.paths import CODECS, get_format_suffix

_READ_ERRORS = (ValueError, OSError, EOFError, LookupError, zipfile.BadZipFile, pa.ArrowException)
_DECODE_BLOCK_BYTES = 1 << 17
# Copying a larger array into memory takes longer than using it.
_MIN_MEMORY_MAP_BYTES = 1 << 24


@contextmanager
def register_and_guard_input(path: Path) -> Iterator[None]:
    """Register `path` as an input, and convert a library's read errors to `InputError`."""
    register_input(path)
    try:
        yield
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise InputError(f"cannot read {path}: {_describe_read_error(path, error)}") from None


def _describe_read_error(path: Path, error: Exception) -> str:
    if not path.exists():
        return "there is no such file"
    reason = getattr(error, "strerror", None) or str(error).rstrip(".")
    if "pickle" in reason:
        return "it is pickled or is not an array, and loading a pickle can run code"
    if "json" in get_format_suffix(path):
        return (
            f"{reason}. Each line must be an object, with one type for each key. Write the file "
            f'with to_json(orient="records", lines=True) in pandas, or write_ndjson in Polars'
        )
    return reason


def decompress_file(path: Path) -> Path | io.BytesIO:
    """Return the decompressed content of `path`, or `path` itself if it is not compressed."""
    if path.suffix.lower() not in CODECS:
        return path
    with pa.input_stream(path.open("rb"), CODECS[path.suffix.lower()]) as stream:
        return io.BytesIO(stream.read())


def decompress_parquet_file(path: Path) -> Path | io.BytesIO:
    """Like `decompress_file`, but the .gz of log.parquet.gz may name only the internal codec."""
    with path.open("rb") as file:
        has_parquet_signature = file.read(4) == b"PAR1"
    if has_parquet_signature:
        return path
    return decompress_file(path)


def load_numpy(path: Path) -> Any:
    """Load the array of a .npy file, or the archive of a .npz file. No pickle is loaded."""
    with register_and_guard_input(path):
        file = decompress_file(path)
        if file is path and path.stat().st_size > _MIN_MEMORY_MAP_BYTES:
            return map_array(path)
        return np.load(file)


def load_arrays_after_matrix(path: Path) -> tuple[Array, Array] | None:
    """Load the two arrays that `train` appends to the matrix in a .npy file, if it has them."""
    content = decompress_file(path)
    with (
        register_and_guard_input(path),
        content.open("rb") if isinstance(content, Path) else content as file,
    ):
        if np.lib.format.read_magic(file) != (1, 0):  # Only record arrays need a later version.
            return None
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        file.seek(math.prod(shape) * dtype.itemsize, io.SEEK_CUR)
        appended_bytes = file.read()
        if not appended_bytes:
            return None
        stream = io.BytesIO(appended_bytes)
        return np.load(stream), np.load(stream)


def read_utf8(path: Path, encoding: str) -> bytes:
    """Read the text of `path`, which is in `encoding`, as UTF-8 with LF line ends and no BOM."""
    file = decompress_file(path)
    # One call, during which other threads can hold the GIL.
    text = file.read_bytes() if isinstance(file, Path) else file.getvalue()
    if codecs.lookup(encoding).name != "utf-8" or not _is_valid_utf8(text):
        text = _transcode_to_utf8(text, encoding, path)
    text = text.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text


def _is_valid_utf8(content: bytes) -> bool:
    """Unlike `bytes.decode`, this does not copy `content`."""
    offsets = np.array([0, len(content)], np.int64)
    string = pa.LargeStringArray.from_buffers(1, pa.py_buffer(offsets), pa.py_buffer(content))
    try:
        string.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _transcode_to_utf8(content: bytes, encoding: str, path: Path) -> bytes:
    """Convert the `content` of `path`, or raise an error that names the first invalid line."""
    utf8_buffer = io.BytesIO()
    # Blocks stay in the CPU cache, which makes this twice as fast as one decoding call.
    blocks = iter(partial(io.BytesIO(content).read, _DECODE_BLOCK_BYTES), b"")
    try:
        for decoded_block in codecs.iterdecode(blocks, encoding):
            utf8_buffer.write(decoded_block.encode())
    except UnicodeError as error:
        line_number = utf8_buffer.getvalue().count(b"\n") + 1
        if isinstance(error, UnicodeDecodeError):
            line_number += error.object[: error.start].count(b"\n")
        raise InputError(
            t"{path}, line {line_number}: this is not {encoding} text. Save all files as UTF-8, "
            t"or name their encoding, as in {Parameter('encoding', 'latin-1')} or "
            t"{Parameter('encoding', 'utf-16')}."
        ) from None
    return utf8_buffer.getvalue()
