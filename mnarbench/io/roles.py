"""Assigning the roles of user, item, value and model to the columns of a long table."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence

from mnarbench.errors import InputError, Parameter
from mnarbench.io import columns
from mnarbench.io.columns import CLICKS_REMEDY, ID_ROLES, NO_VALUE
from mnarbench.io.raw_table import RawTable, all_fields_match, is_number
from mnarbench.io.weights import check_column_name

# The index of the column of each role, or None while it is unknown.
type _RoleIndices = dict[str, int | None]


_LABELS_REMEDY = " If its cells have no labels yet, add them as a column 'rating'."
_AMAZON_USER_ID = r"A[0-9A-Z]{8,}"
_AMAZON_ITEM_ID = r"B[0-9A-Z]{9}|\d{9}[\dX]"
_TIME_FIELD = r"\d{9,}(\.\d*)?|\d{1,4}[-/.]\d\d?[-/.]\d+.*"
_INTEGER_OR_HALF_FIELD = r"-?\d+([.,][05]0*)?"
_INDEX_OR_TIME_NAME = "|".join([columns.INDEX_NAME, *columns.TIME_NAMES])


def list_binding_roles(value_role: str, is_log: bool) -> tuple[str, ...]:
    """Return the roles whose selector, if the user specifies one, must match a column of a file.

    The column options describe the log, and FILE:COLUMN describes only that file.

    Args:
        value_role: The role of the file's values.
        is_log: Whether the file is the log.
    """
    if is_log:
        return _list_roles(value_role)
    if value_role in ("rating", NO_VALUE):
        return ()
    return (value_role,)


def _list_roles(value_role: str) -> tuple[str, ...]:
    return ID_ROLES if value_role == NO_VALUE else (*ID_ROLES, value_role)


def assign_roles(
    table: RawTable, value_role: str, extra_columns: Mapping[str, int], is_log: bool
) -> dict[str, int]:
    """Return the column index of "user", "item", `value_role`, each extra key and any "model".

    Args:
        table: A table with a row for each pair of a user and an item.
        value_role: The role of its values, or `NO_VALUE`.
        extra_columns: The indices of further columns to read, by key.
        is_log: Whether `table` is the log.
    """
    binding_roles = list_binding_roles(value_role, is_log)
    indices = {
        role: _find_column(table, role, is_binding=role in binding_roles)
        for role in _list_roles(value_role)
    }
    if not table.header:
        indices = _assign_by_position(table, indices)
    elif value_role != NO_VALUE and _needs_inference(table, value_role, indices[value_role]):
        assigned_columns = {indices["user"], indices["item"], *extra_columns.values()}
        indices[value_role] = _infer_value_column(table, value_role, assigned_columns)

    assignment = _require_all_roles(table, indices, is_log)
    if len(set(assignment.values()) - set(extra_columns.values())) < len(assignment):
        *first_roles, last_role = assignment
        raise InputError(
            t"{table.name}: the {', the '.join(first_roles)} and the {last_role} each need a "
            t"separate column. {columns.format_selector_remedy(last_role)}"
        )
    assignment.update(extra_columns)

    if is_log or value_role == "prediction":
        model_column = _find_column(table, "model", is_binding=False)
        if model_column is not None and model_column not in assignment.values():
            assignment["model"] = model_column
    return assignment


def assign_item_roles(table: RawTable, value_role: str) -> dict[str, int] | None:
    """Return the column index of "item" and of `value_role`, if `table` has a row for each item.

    That is a table that names no user column, and whose first rows have distinct items.
    """
    has_item_column = columns.has_id_columns(table.header, table.options, ["item"])
    if not has_item_column or _find_column(table, "user", is_binding=False) is not None:
        return None
    item_column = _find_column(table, "item", is_binding=False)
    assert item_column is not None
    item_ids = [field for field in table.samples[item_column] if field]
    if len(set(item_ids)) < len(item_ids):
        return None
    value_column = _find_column(table, value_role, is_binding=True)
    if value_column is None:
        value_column = _infer_value_column(table, value_role, {item_column})
    return _require_all_roles(table, {"item": item_column, value_role: value_column})


def has_rating_column(table: RawTable) -> bool:
    """Whether an option, a name or its position identifies a column of ratings in `table`."""
    if table.options.get_column_selector("rating"):
        return True
    if not table.header:
        return table.column_count > 2 and not all_fields_match(_TIME_FIELD, table.samples[2])
    rating_column = _find_column(table, "rating", is_binding=False)
    return not _needs_inference(table, "rating", rating_column)


def can_assign_ratings(table: RawTable, extra_columns: Iterable[int]) -> bool:
    """Whether `table` has a column of ratings, identified or inferred, besides `extra_columns`."""
    if has_rating_column(table):
        return True
    if not table.header:
        return False
    id_columns = [_find_column(table, role, is_binding=True) for role in ID_ROLES]
    return _infer_value_column(table, "rating", {*id_columns, *extra_columns}) is not None


def _find_column(table: RawTable, role: str, is_binding: bool) -> int | None:
    selector = table.options.get_column_selector(role)
    return columns.find_role_column(table, role, selector, is_binding)


def _require_all_roles(
    table: RawTable, indices: _RoleIndices, is_log: bool = False
) -> dict[str, int]:
    rating_remedy = CLICKS_REMEDY if is_log else _LABELS_REMEDY
    assignment = {}
    for role, index in indices.items():
        if index is None:
            raise InputError(
                t"{table.name}: cannot tell which column is the {role}. It has: "
                t"{', '.join(table.header)}. {columns.format_selector_remedy(role)}"
                t"{rating_remedy if role == 'rating' else ''}"
            )
        assignment[role] = index
    return assignment


def _needs_inference(table: RawTable, value_role: str, value_column: int | None) -> bool:
    """Whether the header does not identify the column of the values."""
    if value_column is None:
        return True
    if value_role != "rating" or table.options.get_column_selector("rating"):
        return False
    # A column named score may hold a model's output, unless its values are integers or halves.
    is_named_score = columns.normalize_column_name(table.header[value_column]) == "score"
    return is_named_score and not all_fields_match(
        _INTEGER_OR_HALF_FIELD, table.samples[value_column]
    )


def _infer_value_column(
    table: RawTable, value_role: str, assigned_columns: Container[int | None]
) -> int | None:
    """The only numeric column that is not an id, an index or a time, nor named for another role."""
    other_roles = {"prediction", "propensity", "model"} - {value_role}
    # A model's file may name its predictions "rating", so that alias does not exclude them.
    if value_role in ("propensity", "weight"):
        other_roles.add("rating")
    other_role_columns = {
        index
        for role in other_roles
        for index in columns.find_columns_by_alias(table.header, role, use_fallback_aliases=False)
    }
    candidates = [
        index
        for index in range(table.column_count)
        if index not in assigned_columns
        and index not in other_role_columns
        and _could_hold_values(table.header[index], table.samples[index])
    ]
    if len(candidates) != 1:
        if value_role == "weight":  # A file of propensities gets a more specific message.
            for index in columns.find_columns_by_alias(table.header, "propensity"):
                check_column_name(table.header[index], value_role, table.name)
        return None

    value_column = candidates[0]
    if value_role == "prediction" and columns.is_weight_name(table.header[value_column]):
        raise InputError(
            t"{table.name}: the column {table.describe_column(value_column)} is named as a weight. "
            t"Give weights with {Parameter('weights')}. If it holds predictions, select it with "
            t"FILE:COLUMN."
        )
    return value_column


def _could_hold_values(column_name: str, fields: Sequence[str]) -> bool:
    """Whether a column has numbers among its first `fields`, and is not an index or a time."""
    if re.fullmatch(_INDEX_OR_TIME_NAME, columns.normalize_column_name(column_name)):
        return False
    return any(map(is_number, fields)) and not all_fields_match(_TIME_FIELD, fields)


def _assign_by_position(table: RawTable, selected: _RoleIndices) -> _RoleIndices:
    """Complete the `selected` columns of a table without a header, in the order of the roles."""
    samples = table.samples
    has_selection = any(index is not None for index in selected.values())
    has_value = len(selected) > len(ID_ROLES)
    has_known_layout = _has_movielens_layout(samples) if has_value else _starts_with_ids(samples)
    if not has_selection and not has_known_layout:
        raise InputError(
            t"{table.name} has no header, and its {table.column_count} columns are not clearly "
            t"user, item, value and time. Add a header, or give their numbers with "
            t"{Parameter('user_column')}, {Parameter('item_column')} and "
            t"{Parameter('rating_column')}. If it is a matrix, end its name in .ascii."
        )

    free_columns = [index for index in range(table.column_count) if index not in selected.values()]
    if selected["user"] is None and selected["item"] is None and _has_item_first(samples):
        free_columns[:2] = reversed(free_columns[:2])
    indices = dict(selected)
    for role, index in selected.items():
        if index is None and free_columns:
            indices[role] = free_columns.pop(0)
    return indices


def _has_movielens_layout(samples: list[list[str]]) -> bool:
    """Whether the columns are user, item, value and optionally time."""
    if len(samples) not in (3, 4) or all_fields_match(_TIME_FIELD, samples[2]):
        return False
    if len(samples) == 3:
        return True
    first_column = samples[0]
    could_be_index = len(first_column) >= 3 and len(set(first_column)) == len(first_column)
    return not could_be_index or all_fields_match(_TIME_FIELD, samples[3])


def _starts_with_ids(samples: list[list[str]]) -> bool:
    """Whether the first two columns are user and item, and not a row number and the user."""
    first_column = samples[0]
    is_row_number = first_column == [str(number) for number in range(len(first_column))]
    return len(samples) == 2 or not is_row_number


def _has_item_first(samples: list[list[str]]) -> bool:
    """Whether the ids are those of Amazon's files of 2018, which start with the item."""
    return _majority_matches(_AMAZON_ITEM_ID, samples[0]) and _majority_matches(
        _AMAZON_USER_ID, samples[1]
    )


def _majority_matches(pattern: str, fields: Sequence[str]) -> bool:
    match_count = sum(re.fullmatch(pattern, field) is not None for field in fields)
    return 2 * match_count > len(fields)
