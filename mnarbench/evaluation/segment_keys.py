"""The keys by which `evaluate` divides the population into segments."""

from typing import Literal, NamedTuple

from mnarbench.errors import resolve_name


class SegmentKey(NamedTuple):
    """A way to divide the users or the items.

    Attributes:
        role: Which of the two it divides.
        column: The name of a feature, or None for their numbers of interactions.
    """

    role: Literal["user", "item"]
    column: str | None


def parse_segment_key(text: str) -> SegmentKey:
    """Parse an entry of the argument `segment`."""
    role, _, column = str(text).partition(":")
    if column and role.casefold() in ("user", "item"):
        return SegmentKey("user" if role.casefold() == "user" else "item", column)
    choices = ["user-activity", "item-popularity", "user:COLUMN", "item:COLUMN"]
    name = resolve_name(str(text).replace("_", "-"), choices, "segment")
    return SegmentKey("user" if name == "user-activity" else "item", None)
