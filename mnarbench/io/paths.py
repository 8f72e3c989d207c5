"""File name conventions. Studies import this module without the reader's libraries."""

from pathlib import Path
from typing import TypeIs

CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}
# Parquet compresses its own pages, and a name such as log.parquet.snappy states their codec.
_CODEC_SUFFIXES = (*CODECS, ".snappy", ".brotli", ".lz4")


def is_path(source: object) -> TypeIs[str | Path]:
    """Whether `source` is a string or a `Path`."""
    return isinstance(source, str | Path)


def strip_compression_suffix(path: str | Path) -> Path:
    """Return `path` without a suffix such as .gz."""
    path = Path(path)
    if path.suffix.lower() in _CODEC_SUFFIXES:
        return path.with_suffix("")
    return path


def get_format_suffix(path: str | Path) -> str:
    """Return the suffix of `path` that names its format, in lower case: ".csv" for LOG.CSV.GZ."""
    return strip_compression_suffix(path).suffix.lower()


def split_column_selector[T](source: T) -> tuple[T | str, str]:
    """Split FILE:COLUMN into the file and the column. Any other `source` has the column ""."""
    if isinstance(source, str) and not Path(source).exists():
        file, _, column = source.rpartition(":")
        if file and Path(file).exists():
            return file, column
    return source, ""
