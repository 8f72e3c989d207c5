"""Resolving repeats: several rows of a table for one pair of a user and an item."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.options import Repeats

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _PairGroups:
    """The rows of a table, grouped by pair. Each mask and `pair_codes` is aligned with `order`.

    Attributes:
        order: The row indices, sorted by pair and then by index.
        is_repeated: For all but the last element, whether the next one has the same pair.
    """

    order: Array
    is_repeated: Array

    @cached_property
    def is_last(self) -> Array:
        """Whether an element is the last of its pair."""
        return np.append(~self.is_repeated, True)

    @cached_property
    def pair_codes(self) -> Array:
        """The index of each element's pair."""
        return np.append(0, np.cumsum(~self.is_repeated))

    @property
    def last_rows(self) -> Array:
        """The index of the last row of each pair."""
        return np.asarray(self.order[self.is_last])

    def compute_means(self, column: Array) -> Array:
        """The mean of `column` over the rows of each pair."""
        return np.bincount(self.pair_codes, column[self.order]) / np.bincount(self.pair_codes)


def resolve_repeats(
    table: InteractionTable, rule: Repeats, allow_identical: bool
) -> InteractionTable:
    """Return a table with one row for each pair of a user and an item.

    Args:
        table: A table in which pairs may repeat.
        rule: The value of the option `repeats`.
        allow_identical: Whether the rule "error" accepts a repeat whose values are all equal.
    """
    groups = _group_by_pair(table)
    if groups is None:
        return table
    is_conflict = _mark_differing_repeats(table, groups) if allow_identical else groups.is_repeated
    if rule == "error" and is_conflict.any():
        raise _create_repeat_error(table, groups, is_conflict)

    if rule in ("last", "latest"):
        resolved = table.take_rows(_select_rows_by_time(table, groups, rule))
    else:
        resolved = table.take_rows(groups.last_rows)
    if rule == "mean":
        extra = {key: groups.compute_means(column) for key, column in table.extra.items()}
        resolved = replace(resolved, values=groups.compute_means(table.values), extra=extra)

    if not is_conflict.any():
        outcome = "are identical, and were dropped"
    elif rule == "mean":
        outcome = "were replaced by their mean"
    else:
        outcome = f"were replaced by the {rule}"
    repeat_count = groups.is_repeated.sum()
    return replace(resolved, layout=f"{table.layout}; {repeat_count:,} repeats of a cell {outcome}")


def _group_by_pair(table: InteractionTable) -> _PairGroups | None:
    """None if no pair repeats, which an in-place sort shows without the slower `argsort`."""
    if table.is_dense:
        return None
    sorted_cells = table.cell_indices
    sorted_cells.sort()
    is_repeated = sorted_cells[1:] == sorted_cells[:-1]
    if not is_repeated.any():
        return None
    return _PairGroups(np.argsort(table.cell_indices, kind="stable"), is_repeated)


def _mark_differing_rows(table: InteractionTable, rows: Array, other_rows: Array) -> Array:
    """Whether each of `rows` differs from its counterpart in `other_rows`, in any value."""
    columns = (table.values, *table.extra.values())
    return np.asarray(np.any([column[rows] != column[other_rows] for column in columns], axis=0))


def _mark_differing_repeats(table: InteractionTable, groups: _PairGroups) -> Array:
    """Like `groups.is_repeated`, but only where the two rows differ in a value."""
    positions = np.flatnonzero(groups.is_repeated)
    is_conflict = np.zeros_like(groups.is_repeated)
    is_conflict[positions] = _mark_differing_rows(
        table, groups.order[positions], groups.order[positions + 1]
    )
    return is_conflict


def _create_repeat_error(
    table: InteractionTable, groups: _PairGroups, is_conflict: Array
) -> InputError:
    """The error that names the first row of the source that repeats a pair."""
    earlier_rows = groups.order[:-1][is_conflict]
    later_rows = groups.order[1:][is_conflict]
    first_conflict = later_rows.argmin()
    row = int(later_rows[first_conflict])
    earlier_location = table.locate_row(int(earlier_rows[first_conflict]))
    return InputError(
        t"{table.locate_row(row)}: {table.describe_pair(row)} already has a row, at "
        t"{earlier_location.removeprefix(f'{table.name}, ')}. {len(later_rows):,} of the rows "
        t"repeat a pair. If they are of several models, give {Parameter('model_column')}. "
        t"Otherwise choose with {Parameter('repeats', 'last')}, {Parameter('repeats', 'latest')} "
        t"or {Parameter('repeats', 'mean')}."
    )


def _select_rows_by_time(table: InteractionTable, groups: _PairGroups, rule: Repeats) -> Array:
    """The index of the row that each pair keeps under the `rule` "last" or "latest"."""
    last_rows = groups.last_rows
    # Only the pairs whose rows differ need a time.
    conflicting_pairs = groups.pair_codes[1:][_mark_differing_repeats(table, groups)]
    if not len(conflicting_pairs) or (table.times is None and rule == "last"):
        return last_rows
    needs_time = np.isin(groups.pair_codes, conflicting_pairs)
    rows = groups.order[needs_time]
    is_last = groups.is_last[needs_time]
    time_ranks = _rank_rows_by_time(table, rows, is_last, rule)

    time_order = np.lexsort((time_ranks, groups.pair_codes[needs_time]))
    latest_rows = last_rows.copy()
    latest_rows[needs_time[groups.is_last]] = rows[time_order][is_last]
    if rule == "last":
        _require_last_is_latest(table, last_rows, latest_rows)
    return latest_rows


def _rank_rows_by_time(
    table: InteractionTable, rows: Array, is_last: Array, rule: Repeats
) -> Array:
    """Rank `rows` by time. A missing time is an error for "latest", and a warning for "last".

    `is_last` marks the elements of `rows` that are the last of their pair.
    """
    if table.times is None:
        raise InputError(
            t"{table.name} has no time column for {Parameter('repeats', 'latest')}. Name it "
            t"'timestamp'."
        )
    ranks = table.times.compute_ranks(rows)
    is_missing = np.isnan(ranks)
    if not is_missing.any():
        return ranks

    row = int(rows[is_missing.argmax()])
    message = (
        f"{table.locate_row(row)}: {table.describe_pair(row)} is repeated, and its time in "
        f"{table.times.description} is missing or has an unknown or ambiguous format. Write times "
        f"in ISO 8601, as in 2025-03-13 14:30"
    )
    if rule == "latest":
        raise InputError(message)
    _logger.warning("%s. The later row may be the older.", message)
    # A row without a time is no evidence against the order of the rows.
    ranks[is_missing] = np.where(is_last[is_missing], np.inf, -np.inf)
    return ranks


def _require_last_is_latest(table: InteractionTable, last_rows: Array, latest_rows: Array) -> None:
    is_outdated = _mark_differing_rows(table, last_rows, latest_rows)
    if is_outdated.any():
        row = int(last_rows[is_outdated.argmax()])
        raise InputError(
            t"{table.locate_row(row)}: the last row of {table.describe_pair(row)} is not its "
            t"latest by time. Give {Parameter('repeats', 'latest')} or, to keep the later row, "
            t"remove the time column."
        )
