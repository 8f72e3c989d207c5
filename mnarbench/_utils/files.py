"""Atomic file output that never overwrites an input, and portable file names."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO
lazy import shutil

from mnarbench.errors import InputError

_tracked_inputs: ContextVar[list[str]] = ContextVar("tracked_inputs")

_UNSAFE_CHARACTER = re.compile(
    r"""
    [\x00-\x1f/\\:*?"<>|%]  # invalid on some file system, or the escape character
    | ^[._]                 # would hide the file, or collide with a run's reserved directories
    | [. ]$                 # Windows drops a trailing dot or space
    | \.(?=(?:npy|json)$)   # would collide with a run's .npy and .json files
    """,
    re.IGNORECASE | re.VERBOSE,
)


class WriteError(InputError):
    """An output could not be written because of a file system error."""


def escape_file_name(text: str) -> str:
    """Percent-encode `text` as a single path component. Distinct texts give distinct names."""
    return _UNSAFE_CHARACTER.sub(_percent_encode, text)


def _percent_encode(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"


@contextmanager
def track_inputs() -> Iterator[list[str]]:
    """Collect the absolute path of each input that this thread opens within the context."""
    paths: list[str] = []
    token = _tracked_inputs.set(paths)
    try:
        yield paths
    finally:
        _tracked_inputs.reset(token)


def register_input(path: Path) -> None:
    """Add `path` to the list of the enclosing `track_inputs`, if there is one."""
    paths = _tracked_inputs.get(None)
    if paths is None:
        return
    absolute_path = str(path.absolute())
    if absolute_path not in paths:
        paths.append(absolute_path)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Raise `InputError` if one of `outputs` is one of `inputs`, or is inside an input directory.

    Files are compared by device and inode, so links and other spellings of a path are detected.
    """
    input_by_id = {_get_file_id(Path(path)): path for path in inputs}
    input_by_id.pop(None, None)
    if not input_by_id:
        return
    for output in outputs:
        real_path = Path(os.path.realpath(output))
        if _get_file_id(real_path) in input_by_id:
            raise InputError(f"{output} is an input, and would be replaced. Choose another path.")
        for directory in real_path.parents:
            input_directory = input_by_id.get(_get_file_id(directory))
            if input_directory is not None:
                raise InputError(
                    f"{output} would be written into the input {input_directory}. "
                    "Choose another path."
                )


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode numbers of `path`, or None if it cannot be accessed."""
    try:
        status = path.stat()
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def check_disk_space(directory: Path, required_bytes: int, description: str) -> None:
    """Raise `InputError` if a file system has too little free space.

    Args:
        directory: The output directory, which need not exist yet.
        required_bytes: The size of the output.
        description: A plural noun phrase for the output, such as "100 masks".
    """
    ancestors = [directory, *directory.absolute().parents]
    existing_directory = next(path for path in ancestors if path.exists())
    free_bytes = shutil.disk_usage(existing_directory).free
    if required_bytes > free_bytes:
        raise InputError(
            f"{description} need {required_bytes / 1e9:,.1f} GB in {directory}, "
            f"which has {free_bytes / 1e9:,.1f} GB free"
        )


@contextmanager
def open_atomic(path: Path, inputs: Iterable[str | Path]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once it is complete and synced to disk.

    Every output of the package is written through this function.

    Args:
        path: The output file. Missing parent directories are created.
        inputs: The files and directories that the command read, which `path` must not overwrite.

    Raises:
        WriteError: If the file system reports an error.
    """
    check_outputs([path], inputs)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error


def write_bytes(path: Path, content: bytes, inputs: Iterable[str | Path]) -> None:
    """Atomically replace the file at `path` with `content`, unless it is one of `inputs`."""
    with open_atomic(path, inputs) as file:
        file.write(content)
