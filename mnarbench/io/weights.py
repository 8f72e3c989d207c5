"""Weights 1/p that the user supplies instead of the propensities p."""

from dataclasses import dataclass

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter
from mnarbench.io import columns
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.sources import Source


@dataclass(frozen=True)
class WeightSource:
    """Marks a `source` as holding the weights 1/p, where propensities p are expected."""

    source: Source


def check_column_name(column: str, role: str, source_name: str) -> None:
    """Raise an error if the name of a column contradicts its role.

    Args:
        column: The name of the column, or "" if it has none.
        role: "propensity" or "weight".
        source_name: The file or table that has the column.
    """
    subject = f"{source_name}: the column '{column}' is named as"
    remedy = f"If it does hold {role} values, rename it to '{role}'."
    if columns.is_distance_name(column):
        raise InputError(f"{subject} a distance, not a {role}. {remedy}")
    if role == "propensity" and columns.is_weight_name(column):
        raise InputError(
            t"{subject} a weight. Give weights, 1/p, with {Parameter('weights')}. {remedy}"
        )
    if role == "weight" and columns.find_columns_by_alias([column], "propensity"):
        raise InputError(
            t"{subject} a propensity. Give it with {Parameter('propensities')}. {remedy}"
        )


def check_weights(table: InteractionTable, zero_allowed: bool) -> None:
    """Raise an error for a negative weight in `table`, and for 0 unless `zero_allowed`."""
    is_invalid = table.values < 0 if zero_allowed else table.values <= 0
    if is_invalid.any():
        row = int(is_invalid.argmax())
        raise InputError(
            f"{table.locate_row(row)}: the weight of {table.describe_pair(row)} is "
            f"{table.values[row]:g}, but must be above 0"
        )


def invert_weights(weights: Array) -> Array:
    """Return 1 / `weights`. A weight of 0, which marks a cell outside the log, gives 0."""
    return np.divide(1, weights, out=np.zeros(len(weights)), where=weights != 0, dtype=float)
