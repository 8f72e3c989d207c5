"""Digests of values, files and the package's source code, for detecting changes."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from mnarbench.errors import InputError

DIGEST_LENGTH = 16  # hexadecimal digits of a short digest


def hash_bytes(content: bytes) -> str:
    """Compute the short digest of `content`."""
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def hash_values(*values: object) -> str:
    """Compute the short digest of `values`, whose `repr` must be the same in every process."""
    return hash_bytes(repr(values).encode())


def hash_path(path: Path) -> str:
    """Compute the full SHA-256 digest of the file or directory at `path`."""
    if path.is_dir():
        return _hash_directory(path)
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _hash_directory(directory: Path) -> str:
    """Hash the relative paths as well as the contents: Parquet partition names hold values."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    digests = [(path.relative_to(directory).as_posix(), hash_path(path)) for path in paths]
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()


def _hash_input(path: str | Path) -> str:
    return hash_path(Path(path))[:DIGEST_LENGTH]


def hash_inputs(paths: Iterable[str | Path]) -> dict[str, str]:
    """Map each of `paths`, made absolute, to its short digest, for `find_changed_files`."""
    return {str(Path(path).absolute()): _hash_input(path) for path in paths}


def find_changed_files(*recorded_digests: Mapping[str, str]) -> list[str]:
    """Find the paths whose current digest differs from one in `recorded_digests`, and sort them.

    An empty digest is ignored. So is a file that cannot be read, because the results may have been
    copied from another machine.
    """
    digests_by_path: dict[str, set[str]] = {}
    for digests in recorded_digests:
        for path, digest in digests.items():
            if digest:
                digests_by_path.setdefault(path, set()).add(digest)

    changed_paths = []
    for path, expected_digests in digests_by_path.items():
        with suppress(InputError):
            if expected_digests != {_hash_input(path)}:
                changed_paths.append(path)
    return sorted(changed_paths)


@cache
def list_package_sources() -> list[Path]:
    """List the package's Python files, sorted by path."""
    return sorted(Path(__file__).parents[1].rglob("*.py"))


@cache
def hash_package_source() -> str:
    """Compute the short digest of the package's source code.

    Stored results and compiled kernels are reused only by code with the same digest.
    """
    return hash_bytes(b"".join(path.read_bytes() for path in list_package_sources()))
