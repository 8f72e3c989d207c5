"""Removing missing ratings: NaN, the zeros of a dense matrix, or a marker that the user names."""

from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io.interactions import InteractionTable

_MARKER_REMEDY = t"Specify the marker of a missing rating with {Parameter('missing_value')}."
_MIN_MARKER_FRACTION = 0.05


def drop_marked_ratings(table: InteractionTable, marker: float) -> InteractionTable:
    """Return `table` without the rows whose value is NaN or equals `marker`."""
    is_missing = np.isnan(table.values) | (table.values == marker)
    observed = table.take_rows(np.flatnonzero(~is_missing))
    return replace(observed, layout=f"{table.layout}; {is_missing.sum():,} marked as missing")


def drop_unobserved_cells(matrix: InteractionTable) -> InteractionTable:
    """Return a dense `matrix` of ratings without its NaNs or, if it has none, without its zeros.

    Raises an error if the values suggest another missing-value marker.
    """
    values = matrix.values
    is_nan = np.isnan(values)
    nan_count = int(np.count_nonzero(is_nan))
    zero_count = int(np.count_nonzero(values == 0))
    if zero_count > nan_count > 0 and np.nanmax(values) > 1:
        raise InputError(
            t"{matrix.locate_row(int(is_nan.argmax()))}: this cell is empty or NaN, but "
            t"{zero_count:,} are 0. {_MARKER_REMEDY}"
        )

    if nan_count:
        observed = matrix.take_rows(np.flatnonzero(~is_nan))
        layout = "a matrix in which an empty cell or NaN is missing"
    else:
        observed = matrix.take_rows(np.flatnonzero(values))
        layout = "a matrix in which 0 is missing"
    suspected_marker = _detect_marker(observed.values, len(values), has_zeros=zero_count > 0)
    if suspected_marker is not None:
        marker, fraction = suspected_marker
        raise InputError(
            t"{matrix.name}: {fraction:.0%} of its cells are {marker:g}. {_MARKER_REMEDY}"
        )
    return replace(observed, layout=layout, zero_is_missing=nan_count == 0)


def _detect_marker(ratings: Array, cell_count: int, has_zeros: bool) -> tuple[float, float] | None:
    """A frequent extreme value that is an outlier or the only negative one, and its frequency."""
    distinct_values, counts = np.unique(ratings, return_counts=True)
    if len(distinct_values) < 2:
        return None
    for index, other_values in (0, distinct_values[1:]), (-1, distinct_values[:-1]):
        fraction = counts[index] / cell_count
        if fraction <= _MIN_MARKER_FRACTION:
            continue
        candidate = distinct_values[index]
        scale = np.append(other_values, [0] if has_zeros else [])
        is_outlier = np.abs(scale - candidate).min() > 4 * np.ptp(scale) > 0
        is_only_negative = candidate < 0 <= scale.min()
        # On a scale such as -1, 0, 1 the negative value is a rating, unless it fills most cells.
        if is_outlier or (is_only_negative and (len(scale) > 2 or fraction > 0.5)):
            return candidate, fraction
    return None
