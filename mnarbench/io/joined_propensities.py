"""Validation of supplied propensities, and their conversion from weights."""

import logging
import math
from dataclasses import replace

import numpy as np

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Message, Parameter
from mnarbench.io.interactions import InteractionTable
from mnarbench.io.joined_values import JoinedValues
from mnarbench.io.weights import check_weights, invert_weights

# The values of the `propensities` argument that name a method to fit, and not a file or a column.
PROPENSITY_METHODS = ("naive-bayes", "logistic", "popularity", "uniform")


def parse_propensity_method(propensities: object) -> str | None:
    """Return the entry of `PROPENSITY_METHODS` that `propensities` names, or None."""
    if not isinstance(propensities, str):
        return None
    method = propensities.lower().replace("_", "-")
    return method if method in PROPENSITY_METHODS else None


def check_propensities(
    log: InteractionTable, propensities: JoinedValues, zero_allowed: bool
) -> None:
    """Raise `InputError` for a propensity outside [0, 1].

    Args:
        log: The ratings.
        propensities: The values to check. A cell outside `log` may always have the propensity 0.
        zero_allowed: Whether a logged cell may have it too.
    """
    logged = replace(log, values=propensities.logged)
    table = propensities.table or logged
    _reject_invalid_propensities(table, (table.values < 0) | (table.values > 1))
    if not zero_allowed:
        _reject_invalid_propensities(logged, logged.values == 0)


def _reject_invalid_propensities(table: InteractionTable, is_invalid: Array) -> None:
    row = int(is_invalid.argmax())
    if not is_invalid[row]:
        return
    value = table.values[row]
    remedy: Message = ""
    if value == 0:
        remedy = t", unless {Parameter('floor')} raises it"
    elif value > 1:
        remedy = t". If these are the weights 1/p, give them with {Parameter('weights')}."
    raise InputError(
        t"{table.locate_row(row)}: the propensity of {table.describe_pair(row)} is {value:g}, "
        t"but must be above 0 and at most 1{remedy}"
    )


def convert_weights(log: InteractionTable, weights: JoinedValues) -> JoinedValues:
    """Return the propensities 1/w for the `weights` w of the ratings in `log`.

    A weight below 1 cannot be 1/p. If there is one, only the ratios of the weights are used.
    """
    check_weights(replace(log, values=weights.logged), zero_allowed=False)
    table = weights.table
    if table is not None:
        check_weights(table, zero_allowed=True)
        table = replace(table, values=invert_weights(table.values))
    logged = invert_weights(weights.logged)
    propensities = JoinedValues(logged, table, weights.column_name, is_inverted=True)
    if weights.logged.min() >= 1:
        return propensities
    logging.getLogger(__name__).warning(
        "Some weights are below 1, so they are not 1/p. They are taken as proportional to 1/p, "
        "and scaled to sum to the number of cells."
    )
    return rescale_weights(replace(propensities, is_relative=True), math.prod(log.shape))


def rescale_weights(propensities: JoinedValues, total_weight: float) -> JoinedValues:
    """Scale `propensities` so that the logged weights sum to `total_weight`, with none below 1."""
    logged = propensities.logged
    factor = min(np.sum(1 / logged) / total_weight, 1 / logged.max())
    table = propensities.table
    if table is not None:
        table = replace(table, values=np.minimum(table.values * factor, 1))
    return replace(propensities, logged=np.minimum(logged * factor, 1), table=table)
