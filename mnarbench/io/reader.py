"""The entry points that read ratings, predictions, propensities and weights from any source."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.errors import InputError, format_count
from mnarbench.io import layouts, wide
from mnarbench.io.columns import NO_VALUE
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.item_values import convert_item_mapping, parse_item_table
from mnarbench.io.lists import drop_padding, open_prediction_source
from mnarbench.io.long import ParsedSource, parse_long_table
from mnarbench.io.missing import drop_marked_ratings, drop_unobserved_cells
from mnarbench.io.options import ReadOptions
from mnarbench.io.paths import split_column_selector
from mnarbench.io.raw_table import RawTable
from mnarbench.io.repeats import resolve_repeats
from mnarbench.io.roles import assign_roles, list_binding_roles
from mnarbench.io.sources import RawMatrix, Source, convert_matrix_columns_to_table, open_source
from mnarbench.io.totals import reject_totals
from mnarbench.io.weights import check_column_name

type TablesByModel = dict[str, InteractionTable]

# A log with a model column stacks its models only if at most this fraction of its rows are
# distinct pairs. In the log of an experiment, each model has served other pairs.
_MAX_DISTINCT_PAIR_FRACTION = 0.75

_logger = logging.getLogger(__name__)


def read_ratings(
    opened: RawTable | RawMatrix,
    options: ReadOptions,
    extra: Mapping[str, int | Array],
    is_log: bool = True,
) -> tuple[InteractionTable, TablesByModel]:
    """Read the observed ratings of a source.

    Args:
        opened: The result of `open_source`.
        options: The options for parsing it.
        extra: Further columns by key, each as a column index or as an array along the rows.
            An array of another length is ignored.
        is_log: Whether the column options must match this source. Others may use the aliases.

    Returns:
        The ratings, with one row for each pair, and the rows of each model if the source stacks
        several models.
    """
    table, model_names = parse_log_rows(opened, "rating", options, extra, is_log)
    return resolve_log_rows(table, model_names, options, allow_identical=False)


def parse_log_rows(
    opened: RawTable | RawMatrix,
    value_role: str,
    options: ReadOptions,
    extra: Mapping[str, int | Array],
    is_log: bool,
) -> ParsedSource:
    """Parse the rows that `read_ratings` reads, with the `value_role` "rating" or `NO_VALUE`."""
    extra_columns = {key: column for key, column in extra.items() if isinstance(column, int)}
    extra_arrays = {key: column for key, column in extra.items() if not isinstance(column, int)}
    table, model_names = _parse_source(opened, value_role, options, extra_columns, is_log)
    if table.is_dense and options.missing_value is None:
        table = drop_unobserved_cells(table)
    row_arrays = {
        key: array for key, array in extra_arrays.items() if len(array) == len(table.values)
    }
    table = replace(table, extra=table.extra | row_arrays)
    if options.missing_value is not None:
        table = drop_marked_ratings(table, options.missing_number)
    if not len(table.values):
        raise InputError(f"{table.name} has no ratings")
    table = replace(table, values=table.values.astype(float, copy=False))
    require_finite(table, table.values, "rating")
    return ParsedSource(table, model_names)


def resolve_log_rows(
    table: InteractionTable, model_names: list[str], options: ReadOptions, allow_identical: bool
) -> tuple[InteractionTable, TablesByModel]:
    """Return the result of `read_ratings` for the `table` and `model_names` of `parse_log_rows`.

    `options` has the rule for repeats, and `allow_identical` is whether equal rows need no rule.
    """
    table, model_tables = _separate_models(table, model_names, options, allow_identical)
    is_stacked = bool(model_tables) and _repeats_many_pairs(table)
    if is_stacked:
        shared_keys = table.extra.keys() & {"propensity", "weight"}
        table = replace(table, extra={key: table.extra[key] for key in shared_keys})
    else:
        model_tables = {}
    table = resolve_repeats(table, options.repeats, allow_identical or is_stacked)
    _log_summary(table)
    return table, model_tables


def read_models(source: Source, name: str, role: str, options: ReadOptions) -> TablesByModel:
    """Read the values of each model in a source. The only key is "" unless it stacks several.

    Args:
        source: The source. A path may have the form FILE:COLUMN.
        name: The name of `source` in messages, unless it is a path.
        role: The role of its values: "rating", "prediction", "propensity" or "weight".
        options: The options for parsing it.
    """
    source, selector = split_column_selector(source)
    if selector or role != "rating":
        options = structs.replace(options, rating_column=selector or None)
    if role == "prediction":
        opened = open_prediction_source(source, name, options)
    else:
        opened = open_source(convert_item_mapping(source), name, options)
    if role != "rating" and (item_table := parse_item_table(opened, role)) is not None:
        message = "Read %s: one %s for each of %s, which applies to every user."
        _logger.info(message, item_table.name, role, format_count(item_table.shape[1], "item"))
        return {"": item_table}

    table, model_names = _parse_source(opened, role, options, {}, is_log=False)
    if role == "prediction":
        table = drop_padding(table)
    table, model_tables = _separate_models(table, model_names, options, allow_identical=True)
    if not model_tables:
        model_tables = {"": resolve_repeats(table, options.repeats, allow_identical=True)}
    for model_table in model_tables.values():
        _log_summary(model_table)
    return model_tables


def read_values(source: Source, name: str, role: str, options: ReadOptions) -> InteractionTable:
    """Like `read_models`, with the same parameters, for a source that must hold one model."""
    tables = list(read_models(source, name, role, options).values())
    if len(tables) > 1:
        raise InputError(f"{tables[0].name} stacks {len(tables)} models, where one is needed")
    return tables[0]


def require_finite(
    table: InteractionTable, values: Array, role: str, allow_missing: bool = False
) -> None:
    """Raise an error that names the first value that is NaN or exceeds `MAX_VALUE` in magnitude.

    Args:
        table: Supplies the location and the pair of each row.
        values: A value for each row of `table`.
        role: The name of a value in the message, such as "rating".
        allow_missing: Whether NaN is valid, and so is −∞, which masks a cell.
    """
    if -MAX_VALUE <= values.min(initial=0) <= values.max(initial=0) <= MAX_VALUE:
        return
    is_invalid = values > MAX_VALUE
    if not allow_missing:
        is_invalid |= ~(values >= -MAX_VALUE)
    if is_invalid.any():
        row = int(is_invalid.argmax())
        problem = "missing" if np.isnan(values[row]) else f"{values[row]:g}, which is too large"
        raise InputError(
            f"{table.locate_row(row)}: the {role} of {table.describe_pair(row)} is {problem}"
        )


def _parse_source(
    opened: RawTable | RawMatrix,
    value_role: str,
    options: ReadOptions,
    extra_columns: Mapping[str, int],
    is_log: bool,
) -> ParsedSource:
    """Detect the layout of a source, and parse its rows in their original order."""
    has_column_number = any(
        options.get_column_selector(role).isdecimal()
        for role in list_binding_roles(value_role, is_log)
    )
    if isinstance(opened, RawMatrix) and layouts.is_long_array(
        opened, value_role, has_column_number
    ):
        opened = convert_matrix_columns_to_table(opened, options)

    if isinstance(opened, RawMatrix):
        parsed = ParsedSource(wide.flatten_matrix(opened), [])
    elif layouts.is_text_matrix(opened, value_role, has_column_number):
        matrix = wide.parse_text_matrix(opened, value_role)
        parsed = ParsedSource(wide.flatten_matrix(matrix, opened.locate_row), [])
    else:
        column_indices = assign_roles(opened, value_role, extra_columns, is_log)
        parsed = parse_long_table(opened, value_role, column_indices)

    table = parsed.table
    if not len(table.values):
        noun = {"rating": "ratings", NO_VALUE: "rows"}.get(value_role, "values")
        raise InputError(f"{table.name} has no {noun}")
    reject_totals(table)
    if value_role in ("propensity", "weight"):
        check_column_name(table.column, value_role, table.name)
    return parsed


def _separate_models(
    table: InteractionTable, model_names: list[str], options: ReadOptions, allow_identical: bool
) -> tuple[InteractionTable, TablesByModel]:
    """The table without its model column, and the rows of each model if there are several."""
    extra = dict(table.extra)
    model_codes = extra.pop("model", None)
    table = replace(table, extra=extra)

    model_tables = {}
    for code, model_name in enumerate(model_names):
        rows = np.flatnonzero(model_codes == code)
        if not len(rows):
            continue
        model_table = table.take_rows(rows).drop_unused_ids()
        model_table = replace(model_table, layout=f"{table.layout}, here '{model_name}'")
        model_tables[model_name] = resolve_repeats(model_table, options.repeats, allow_identical)
    if len(model_tables) < 2:
        return table, {}
    return table, model_tables


def _repeats_many_pairs(table: InteractionTable) -> bool:
    distinct_pair_count = len(np.unique(table.cell_indices))
    return distinct_pair_count <= _MAX_DISTINCT_PAIR_FRACTION * len(table.values)


def _log_summary(table: InteractionTable) -> None:
    """Log one line with the size of `table` and the role of each column."""
    _logger.info(
        "Read %s: %s, %s, %s; %s.",
        table.name,
        format_count(len(table.values), table.row_noun),
        format_count(table.shape[0], "user"),
        format_count(table.shape[1], "item"),
        table.layout,
    )
