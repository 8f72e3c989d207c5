"""Rows and columns of totals, which spreadsheets and `pandas.pivot_table` append to a table."""

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError
from mnarbench.io.interactions import InteractionTable

_TOTAL_LABELS = ("all", "total", "grand total")
_ROUNDING_TOLERANCE = 0.01


def reject_totals(table: InteractionTable) -> None:
    """Raise an error if the last row or column of `table` has the label and values of a total."""
    if table.users is None or table.items is None:
        return
    if table.is_dense:
        matrix = table.to_matrix()
        user_label = table.users[-1].as_py()
        item_label = table.items[-1].as_py()
        candidates = [(user_label, matrix), (item_label, matrix.T)]
    else:
        user_codes, item_codes = table.codes
        user_label = table.users[int(user_codes[-1])].as_py()
        item_label = table.items[int(item_codes[-1])].as_py()
        column = table.values[:, None]
        candidates = [(user_label, column), (item_label, column)]

    has_both_margins = user_label.casefold() in _TOTAL_LABELS and user_label == item_label
    for label, values in candidates:
        if label.casefold() not in _TOTAL_LABELS:
            continue
        if has_both_margins or label.casefold() == "grand total" or _ends_with_aggregate(values):
            raise InputError(f"{table.name}: '{label}' looks like a total. Remove it.")


def _ends_with_aggregate(values: Array) -> bool:
    """Whether the last row of `values` holds the sums or the means of the other rows."""
    last_row = np.nan_to_num(values[-1])
    other_rows = values[:-1]
    # A value that other rows have too is no evidence: it can equal an aggregate by chance.
    if np.isin(last_row, other_rows).all():
        return False
    sums = np.nansum(other_rows, axis=0)
    means = sums / np.maximum(np.count_nonzero(~np.isnan(other_rows), axis=0), 1)
    # One value near the mean is no evidence either, so only a matrix is compared with its means.
    aggregates = [sums, means] if len(last_row) > 1 else [sums]
    return any(np.allclose(last_row, row, rtol=_ROUNDING_TOLERANCE) for row in aggregates)
