"""Recording the data files that a user's function opens, with Python's audit hook.

The record is incomplete, since a library can open a file from compiled code. So it only adds
protection and warnings: no result is ever reused because of it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import Any

from mnarbench._utils.files import register_input

_CODE_SUFFIXES = ".py", ".pyc", ".kernel"
_SYSTEM_DIRECTORIES = "/dev/", "/etc/", "/proc/", "/sys/"

_active_record: ContextVar[OpenedFiles | None] = ContextVar("opened_files", default=None)


class OpenedFiles:
    """The files that one function has opened for reading, and has not written itself.

    Each is also registered as an input of the command that created this record, from any thread.

    Attributes:
        paths: Their absolute paths.
    """

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._seen_paths: set[str] = set()
        self._command_context = copy_context()

    @contextmanager
    def record_opens(self) -> Iterator[None]:
        """Record the files that this thread opens within the context."""
        _install_audit_hook()
        token = _active_record.set(self)
        try:
            yield
        finally:
            _active_record.reset(token)

    def add_file(self, path: Path, flags: int) -> None:
        """Note that the file at the absolute `path` is being opened with the `os.open` `flags`."""
        if str(path) in self._seen_paths:
            return
        self._seen_paths.add(str(path))
        is_read_only = not flags & (os.O_WRONLY | os.O_RDWR)
        if is_read_only and _is_data_file(path):
            self.paths.add(str(path))
            self._command_context.copy().run(register_input, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenedFiles, ()  # A worker starts a record of its own.


def _is_data_file(path: Path) -> bool:
    if path.suffix in _CODE_SUFFIXES or str(path).startswith(_SYSTEM_DIRECTORIES):
        return False
    # Unlike pathlib, os.path does not raise for a string that cannot be a path.
    return "site-packages" not in path.parts and os.path.isfile(path)  # noqa: PTH113


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (record := _active_record.get()):
        file, _, flags = arguments
        if not isinstance(file, int):  # An integer is a descriptor that is open already.
            record.add_file(Path(os.fsdecode(file)).absolute(), flags)
