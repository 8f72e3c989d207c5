"""Argument types and conversions that the functions of the Python API share."""

from collections.abc import Callable, Sequence
from pathlib import Path

StrPath = str | Path
NameOrNames = str | Sequence[str]
# Receives the completed fraction of a job, from 0 to 1.
type ProgressCallback = Callable[[float], None]


def to_name_list(names: NameOrNames | None) -> list[str]:
    """Convert `names`, a single string, a sequence of strings or None, to a list."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return list(names)
