"""The rules that replace missing predictions."""

import numpy as np

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.errors import InputError, Parameter, resolve_name

# One of `FILL_RULES`, a constant, or None if a missing prediction is an error.
type FillRule = str | float | None

FILL_RULES = ("mean", "user-mean", "item-mean")
FILL_REMEDY = (
    t"To fill missing predictions, give {Parameter('fill')}: mean, user-mean, item-mean or a "
    t"number."
)


def parse_fill_rule(fill: str | float | None) -> FillRule:
    """Return the argument `fill` as one of `FILL_RULES`, a finite float, or None."""
    if fill is None:
        return None
    try:
        constant = float(fill)
    except TypeError, ValueError:
        return resolve_name(fill, FILL_RULES, "fill rule")
    if not abs(constant) <= MAX_VALUE:
        raise InputError(t"{Parameter('fill')} must be a finite number, not {constant:g}")
    return constant


def build_fill_factors(
    rule: FillRule, mean: float, user_offsets: Array, item_offsets: Array
) -> tuple[Array, Array]:
    """Return user and item factors whose product is the fill value of each cell.

    Args:
        rule: The result of `parse_fill_rule`.
        mean: The model's mean prediction.
        user_offsets, item_offsets: Each user's and each item's mean prediction, minus `mean`.
    """
    constant = rule if isinstance(rule, float) else mean
    user_terms = constant + user_offsets * (rule == "user-mean")
    item_terms = item_offsets * (rule == "item-mean")
    return (
        np.column_stack([user_terms, np.ones(len(user_offsets))]),
        np.column_stack([np.ones(len(item_offsets)), item_terms]),
    )
