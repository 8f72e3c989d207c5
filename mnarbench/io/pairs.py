"""Sources that list pairs of a user and an item: clicks, and the cells to exclude."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io import columns
from mnarbench.io.columns import NO_VALUE
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.labels import check_threshold, convert_to_labels
from mnarbench.io.layouts import is_long_array, is_text_matrix
from mnarbench.io.lists import open_interaction_source
from mnarbench.io.long import ParsedSource
from mnarbench.io.options import ReadOptions
from mnarbench.io.raw_table import RawTable
from mnarbench.io.reader import TablesByModel, parse_log_rows, resolve_log_rows
from mnarbench.io.roles import can_assign_ratings, has_rating_column
from mnarbench.io.sources import RawMatrix, Source

_CLICK_NAMES = ("click", "clicks", "clicked", "isclick", "isclicked", "like", "liked", "islike")


def read_clicks(
    opened: RawTable | RawMatrix,
    options: ReadOptions,
    extra: Mapping[str, int | Array],
    threshold: float | None,
    has_sample: bool = False,
) -> tuple[InteractionTable, TablesByModel]:
    """Like `read_ratings`, for a log of clicks. Every value of the result is 1.

    Args:
        opened: The result of `open_source`.
        options: The options for parsing it.
        extra: Further columns by key, each as a column index or as an array along the rows.
        threshold: The lowest rating that counts as a click, or None if every row is one.
        has_sample: Whether `threshold` also applies to a random sample, so that the log needs no
            ratings.
    """
    if threshold is not None:
        rows = _parse_rated_rows(opened, options, extra)
        if rows is not None and not (has_sample and (rows.table.values == 1).all()):
            return _select_clicks(rows, options, threshold)
        if not has_sample:
            raise InputError(
                t"{Parameter('threshold')} needs ratings, and no column of {opened.name} is "
                t"clearly the rating. Select one with {Parameter('rating_column')} or, if every "
                t"row is a click, omit the threshold."
            )
        message = "%s has no ratings, so the threshold applies only to the random sample."
        logging.getLogger(__name__).info(message, opened.name)

    has_values = isinstance(opened, RawTable) and _has_value_column(opened)
    value_role = "rating" if has_values else NO_VALUE
    table, model_names = parse_log_rows(opened, value_role, options, extra, is_log=True)
    is_negative = table.values <= 0
    if is_negative.any():
        row = int(is_negative.argmax())
        raise InputError(
            t"{table.locate_row(row)}: {table.describe_pair(row)} has the value "
            t"{table.values[row]:g}, so it is no click. Omit {Parameter('positives_only', True)} "
            t"to use such rows as negatives, or give {Parameter('threshold')} to drop them."
        )
    clicks = replace(table, values=np.ones(len(table.values)), zero_is_missing=False)
    return resolve_log_rows(clicks, model_names, options, allow_identical=True)


def _parse_rated_rows(
    opened: RawTable | RawMatrix, options: ReadOptions, extra: Mapping[str, int | Array]
) -> ParsedSource | None:
    """The rows of a log with their ratings, or None if it has no column of ratings."""
    extra_columns = [column for column in extra.values() if isinstance(column, int)]
    if isinstance(opened, RawMatrix):
        has_ratings = opened.values.shape[1] != 2 or not is_long_array(opened, NO_VALUE, False)
    else:
        has_ratings = is_text_matrix(opened, NO_VALUE, False) or can_assign_ratings(
            opened, extra_columns
        )
    if not has_ratings:
        return None
    return parse_log_rows(opened, "rating", options, extra, is_log=True)


def _select_clicks(
    rows: ParsedSource, options: ReadOptions, threshold: float
) -> tuple[InteractionTable, TablesByModel]:
    """The pairs of `rows` that reach `threshold`: in any row, unless `options` have a rule."""
    ratings, model_names = rows
    if options.repeats == "error":
        is_kept = ratings.values >= threshold
        if not is_kept.any():
            check_threshold(ratings.values, threshold)
        if model_names:  # Stacked models keep their predictions for the other pairs.
            cells = ratings.cell_indices
            is_kept |= ~np.isin(cells, cells[is_kept])
        labels = convert_to_labels(ratings.take_rows(np.flatnonzero(is_kept)), threshold)
        labels, model_tables = resolve_log_rows(labels, model_names, options, allow_identical=True)
    else:
        ratings, model_tables = resolve_log_rows(
            ratings, model_names, options, allow_identical=False
        )
        if ratings.values.max() < threshold:
            check_threshold(ratings.values, threshold)
        labels = convert_to_labels(ratings, threshold)
    return labels.take_rows(np.flatnonzero(labels.values)), model_tables


def _has_value_column(table: RawTable) -> bool:
    names = map(columns.normalize_column_name, table.header)
    return has_rating_column(table) or any(name in _CLICK_NAMES for name in names)


def read_pairs(source: Source, name: str, options: ReadOptions) -> InteractionTable:
    """Read the distinct pairs of a table, or the filled cells of a matrix, with the value 1.

    Args:
        source: The source. Any further column is ignored.
        name: The name of `source` in messages, unless it is a path.
        options: The options for parsing it.
    """
    if isinstance(source, list | set) and all(isinstance(pair, tuple) for pair in source):
        source = {"user": [pair[0] for pair in source], "item": [pair[1] for pair in source]}
    options = structs.replace(options, repeats="error")
    opened = open_interaction_source(source, name, options)
    table, _ = parse_log_rows(opened, NO_VALUE, options, {}, is_log=False)
    pairs = replace(table, values=np.ones(len(table.values)))
    return resolve_log_rows(pairs, [], options, allow_identical=True)[0]
