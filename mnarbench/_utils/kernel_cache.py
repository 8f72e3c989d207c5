"""Persistent storage for the files that Numba's `cache=True` writes.

Numba misses edits to a helper in another file, runs damaged machine code, and can pair its index
with the wrong code when two processes write at once. So it works in a temporary directory, whose
files are stored here as one atomically replaced file with a checksum.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import msgspec
import numba
import numpy as np
import psutil

from mnarbench._utils.files import write_bytes
from mnarbench._utils.hashing import hash_bytes, hash_package_source, list_package_sources
from mnarbench.errors import InputError


class CacheEntry:
    """The stored machine code of `function` for the argument types in `signature`."""

    def __init__(self, function: Callable[..., Any], signature: tuple[object, ...]) -> None:
        source_path = Path(function.__code__.co_filename)
        key = hash_bytes(repr((source_path, signature)).encode())
        file_name = f"{function.__module__}.{function.__name__}-{key}.kernel"
        library_versions = np.__version__, numba.__version__, llvmlite.__version__
        self._version = repr((hash_package_source(), sys.version, library_versions)).encode()
        self._paths = [directory / file_name for directory in _list_cache_directories(source_path)]
        if _has_source_changed():
            # The imported code may differ from the files that `hash_package_source` read.
            self._paths = []
        self._files: dict[str, bytes] = {}

    def exists(self) -> bool:
        """Return whether there is a valid entry."""
        return bool(self._read_files())

    def extract_to(self, directory: str) -> bool:
        """Write the stored files into `directory`. Return False if there is no valid entry."""
        self._files = self._read_files()
        for name, content in self._files.items():
            path = Path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return bool(self._files)

    def update_from(self, directory: str) -> None:
        """Store the files in `directory` if Numba changed them and a cache path is writable."""
        files = {
            str(path.relative_to(directory)): path.read_bytes()
            for path in Path(directory).rglob("*")
            if path.is_file()
        }
        if files == self._files:
            return
        payload = msgspec.msgpack.encode(files)
        content = self._compute_checksum(payload) + b"\n" + payload
        for path in self._paths:
            with suppress(InputError):
                write_bytes(path, content, inputs=())
                return

    def _read_files(self) -> dict[str, bytes]:
        """Read the first valid entry, as file contents by relative path. Empty on a miss."""
        for path in self._paths:
            with suppress(OSError):
                checksum, _, payload = path.read_bytes().partition(b"\n")
                if checksum == self._compute_checksum(payload):
                    return msgspec.msgpack.decode(payload, type=dict[str, bytes])
        return {}

    def _compute_checksum(self, payload: bytes) -> bytes:
        """Compute a checksum of `payload`, the source code and the library versions."""
        return hash_bytes(self._version + payload).encode()


def _list_cache_directories(source_path: Path) -> list[Path]:
    """List the cache directories for a kernel defined in `source_path`, in order of preference."""
    if configured_directory := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(configured_directory)]
    directories = [source_path.parent / "__pycache__"]
    with suppress(RuntimeError):  # The user has no home directory.
        user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        directories.append(Path(user_cache, "mnarbench"))
    return directories


def _has_source_changed() -> bool:
    """Return whether a source file of the package was written after this process started."""
    start_time = psutil.Process().create_time()
    for path in list_package_sources():
        status = path.stat()
        change_time = max(status.st_mtime, status.st_ctime)
        # A timestamp in the future comes from clock skew.
        if start_time < change_time <= time.time():
            return True
    return False
