"""Comparing a stored result of a user's function with its replay, for trials and fits alike."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

# Another processor or thread count can change the last digits of a sum.
RELATIVE_TOLERANCE = 1e-9


def describe_mismatch(subject: str, stored: float, replayed: float) -> str | None:
    """How the `replayed` value of `subject` differs from the `stored` one, or None if equal."""
    both_missing = math.isnan(stored) and math.isnan(replayed)
    if both_missing or math.isclose(stored, replayed, rel_tol=RELATIVE_TOLERANCE):
        return None
    return f"{subject} was {stored:.10g}, and a replay gives {replayed:.10g}"


def describe_changed_inputs(stored: Mapping[str, str], current: Mapping[str, str]) -> str:
    """Why a signature has changed, given the `stored` and `current` digests of files by path."""
    changed_paths = [path for path, digest in current.items() if digest not in stored.values()]
    if not changed_paths:
        return "the function or its parameters have changed"
    return describe_changed_files(changed_paths)


def describe_changed_files(paths: Sequence[str]) -> str:
    """The clause that says that the files at `paths` have changed."""
    names = ", ".join(Path(path).name for path in paths)
    verb = "has" if len(paths) == 1 else "have"
    return f"{names} {verb} changed"
