"""Options for parsing input files: column names, encoding and missing-value marker."""

import math
from typing import Literal, TypedDict, get_args

from mnarbench._utils.config import Config
from mnarbench.errors import InputError, Parameter

Repeats = Literal["error", "last", "latest", "mean"]


class ReadOptionKeywords(TypedDict, total=False):
    """The fields of `ReadOptions`, as keyword arguments."""

    user_column: str | int | None
    item_column: str | int | None
    rating_column: str | int | None
    model_column: str | int | None
    repeats: Repeats
    first_id: int | None
    encoding: str
    decimal: str | None
    missing_value: str | float | None


class ReadOptions(Config, frozen=True):
    """Options for parsing input files. A column is selected by its name, or its number from 1.

    Attributes:
        user_column: The column of the user ids.
        item_column: The column of the item ids.
        rating_column: The column of the ratings.
        model_column: The column of the model names, in a table that stacks several models.
        repeats: The rule for a pair of user and item that has several rows.
        first_id: The id of a matrix's first row and column, 0 or 1.
        encoding: The encoding of all text files.
        decimal: The decimal mark, "." or ",". The other mark then groups thousands.
        missing_value: The marker of a missing value. A number applies only to ratings, and a
            string to any value.
    """

    user_column: str | int | None = None
    item_column: str | int | None = None
    rating_column: str | int | None = None
    model_column: str | int | None = None
    repeats: Repeats = "error"
    first_id: int | None = None
    encoding: str = "UTF-8"
    decimal: str | None = None
    missing_value: str | float | None = None

    def __post_init__(self) -> None:
        if self.repeats not in get_args(Repeats):
            raise InputError(
                t"{Parameter('repeats')} must be error, last, latest or mean, not '{self.repeats}'"
            )
        if self.first_id not in (None, 0, 1):
            raise InputError(t"{Parameter('first_id')} must be 0 or 1, not {self.first_id!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(t"{Parameter('decimal')} must be '.' or ',', not '{self.decimal}'")
        try:
            "a".encode(self.encoding)
        except LookupError, TypeError, ValueError:
            raise InputError(
                t"{Parameter('encoding')}: unknown encoding '{self.encoding}'"
            ) from None

    def get_column_selector(self, role: str) -> str:
        """Return the name or number of the column that is selected for `role`, or "".

        `rating_column` also applies to the roles "prediction", "propensity" and "weight".
        """
        selector = getattr(self, f"{role}_column", self.rating_column)
        return "" if selector is None else str(selector)

    @property
    def missing_number(self) -> float:
        """`missing_value` if it is a number, and otherwise NaN."""
        try:
            return float(str(self.missing_value))
        except ValueError:
            return math.nan
