"""Predictions or propensities, joined by id to the rows of a log."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench._utils.memory_map import release_pages
from mnarbench.errors import InputError, format_remainder
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.raw_table import ArrowColumn
from mnarbench.io.reader import require_finite


@dataclass(frozen=True)
class JoinedValues:
    """Predictions or propensities that the user supplied.

    Attributes:
        logged: The value for each row of the log, with NaN for a missing prediction.
        table: The table or matrix that they were read from, or None for a column of the log.
        column_name: The name of their column, or "" if it has none.
        is_inverted: Whether they are propensities that were supplied as the weights 1/p.
        is_relative: Whether those weights were supplied only up to a constant factor.
    """

    logged: Array
    table: InteractionTable | None
    column_name: str = ""
    is_inverted: bool = False
    is_relative: bool = False

    def take_rows(self, rows: Array) -> Self:
        """Return the values for these `rows` of the log."""
        return replace(self, logged=self.logged[rows])


def join_table(
    log: InteractionTable, table: InteractionTable, role: str, *, missing_allowed: bool
) -> JoinedValues:
    """Look up the value of `table` for each row of `log`.

    Args:
        log: The ratings.
        table: The values, with their ids.
        role: "prediction", "propensity" or "weight", for messages.
        missing_allowed: Whether a logged cell may have no value.
    """
    logged = table.get_values_at(log)
    if not missing_allowed:
        is_missing = np.isnan(logged)
        if is_missing.any():
            raise InputError(describe_missing_values(log, is_missing, table.name, role, table))
    require_finite(table, table.values, role, allow_missing=True)
    require_finite(log, logged, role, missing_allowed)
    release_pages(table.values)
    return JoinedValues(logged, table, table.column)


def describe_missing_values(
    log: InteractionTable,
    is_missing: Array,
    source_name: str,
    role: str,
    table: InteractionTable | None = None,
) -> str:
    """Return an error message that names the first logged cell without a value.

    Args:
        log: The ratings.
        is_missing: For each row of `log`, whether it has no value.
        source_name: The file, column or model that should have the values.
        role: "prediction", "propensity" or "weight".
        table: The source's table, if it has one, so that a mismatch of ids can be named.
    """
    row = int(is_missing.argmax())
    message = (
        f"{log.locate_row(row)}: {source_name} has no {role} for {log.describe_pair(row)}"
        f"{format_remainder(int(is_missing.sum()), 'of the logged cells')}."
    )
    if table is None or _contains_log_ids(log, table.users, table.items):
        return message
    if _contains_log_ids(log, table.items, table.users):
        return f"{message} Its users and items look swapped."
    return f"{message} Ids are matched as text, and its first row has {table.describe_pair(0)}."


def _contains_log_ids(log: InteractionTable, users: ArrowColumn, items: ArrowColumn) -> bool:
    return all(indices.min() >= 0 for indices in log.encode_ids(users, items))
