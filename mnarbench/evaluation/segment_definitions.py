"""Dividing the users or the items of the population into segments."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from mnarbench._utils.arrays import Array
from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.evaluation.exponents import count_interactions
from mnarbench.evaluation.inputs import LogInputs
from mnarbench.evaluation.options import EvaluationOptions
from mnarbench.evaluation.segment_keys import SegmentKey
from mnarbench.io.features import read_feature_labels

# The fractions of the items, and of the users, that have an interaction.
HEAD_FRACTION = 0.2
HEAVY_FRACTION = 0.5
MAX_SEGMENT_COUNT = 20  # for one feature
MISSING_LABEL = "missing"


class Segment(NamedTuple):
    """Some of the users or of the items of the population.

    Attributes:
        name: As reports and records show it.
        definition: Which ids it has, in words.
        role: "user" or "item".
        has_id: Whether it has each of the population's ids of that role.
        has_row: Whether it has each row of the log.
        has_click: The same by the counts without the row itself, if counts define the segment.
    """

    name: str
    definition: str
    role: str
    has_id: Array
    has_row: Array
    has_click: Array


def define_segments(inputs: LogInputs, options: EvaluationOptions) -> list[Segment]:
    """Return the segments of the population of `inputs` for each segment key of `options`."""
    population = inputs.population
    if not options.segment_keys:
        return []
    if population.shape != (len(population.users), len(population.items)):
        raise InputError(
            t"{Parameter('segment')} needs the ids of all users and items, but "
            t"{Parameter('users')} and {Parameter('items')} add some that have none"
        )
    user, item = inputs.dataset.log.encode_ids(population.users, population.items)
    segments = []
    for key in options.segment_keys:
        logged_ids = user if key.role == "user" else item
        if key.column is None:
            segments += _divide_by_counts(key, logged_ids, inputs)
        else:
            segments += _divide_by_feature(key, logged_ids, inputs, options)
    return segments


def _divide_by_counts(key: SegmentKey, logged_ids: Array, inputs: LogInputs) -> list[Segment]:
    """Split the ids by their rows in the log and the excluded pairs, keeping ties together."""
    axis = int(key.role == "item")
    population = inputs.population
    counts = count_interactions(logged_ids, population.excluded[axis], population.shape[axis])
    sorted_counts = np.sort(counts[counts > 0])
    limits = np.unique(sorted_counts)[:-1]
    if not len(limits):
        raise InputError(
            t"{Parameter('segment')} cannot divide the {key.role}s by their numbers of rows: each "
            t"has {counts.max():,}"
        )
    upper_fractions = 1 - np.searchsorted(sorted_counts, limits, side="right") / len(sorted_counts)
    target_fraction = HEAD_FRACTION if axis else HEAVY_FRACTION
    limit = int(limits[np.abs(upper_fractions - target_fraction).argmin()])

    is_upper = counts > limit
    masks = is_upper, is_upper[logged_ids], counts[logged_ids] - 1 > limit
    upper_name, lower_name = (
        ("head items", "tail items") if axis else ("heavy users", "light users")
    )
    rows = format_count(limit, "interaction")
    upper_ids = format_count(int(is_upper.sum()), key.role)
    lower_ids = format_count(int((~is_upper).sum()), key.role)
    upper = Segment(upper_name, f"the {upper_ids} with more than {rows}", key.role, *masks)
    lower_masks = [~mask for mask in masks]
    lower = Segment(lower_name, f"the {lower_ids} with at most {rows}", key.role, *lower_masks)
    return [upper, lower] if axis else [lower, upper]


def _divide_by_feature(
    key: SegmentKey, logged_ids: Array, inputs: LogInputs, options: EvaluationOptions
) -> list[Segment]:
    assert key.column is not None
    source = options.user_features if key.role == "user" else options.item_features
    key_text = f"{key.role}:{key.column}"
    if source is None:
        raise InputError(
            t"{Parameter('segment', key_text)} needs {Parameter(f'{key.role}_features')}, a table "
            t"with the {key.role} ids and that column"
        )
    column = read_feature_labels(
        source, key.role, key.column, inputs.population, options.read_options
    )
    labels = np.asarray(pc.fill_null(column.labels, MISSING_LABEL), object)
    if column.numbers is not None:
        labels = _label_numbers(column.numbers)
    names, codes = np.unique(labels, return_inverse=True)
    if not 1 < len(names) <= MAX_SEGMENT_COUNT + 1:
        raise InputError(
            t"{Parameter('segment', key_text)} needs 2 to {MAX_SEGMENT_COUNT} values, and the "
            t"column has {len(names):,}"
        )
    order = np.arange(len(names))
    if column.numbers is not None:
        order = np.argsort([column.numbers[codes == code].min() for code in order])

    segments = []
    for code in order:
        has_id = codes == code
        has_row = has_id[logged_ids]
        definition = format_count(int(has_id.sum()), key.role)
        segments.append(
            Segment(f"{key_text}={names[code]}", definition, key.role, has_id, has_row, has_row)
        )
    return segments


def _label_numbers(numbers: Array) -> Array:
    """A label for each of `numbers`: its value or, if there are many, the range of its quartile."""
    is_known = ~np.isnan(numbers)
    values, groups = np.unique(numbers[is_known], return_inverse=True)
    names = [f"{value:.10g}" for value in values[: MAX_SEGMENT_COUNT + 1]]
    if len(values) > MAX_SEGMENT_COUNT:
        edges = np.quantile(numbers[is_known], [0.25, 0.5, 0.75], method="lower")
        _, groups = np.unique(np.searchsorted(edges, numbers[is_known]), return_inverse=True)
        members = [numbers[is_known][groups == group] for group in range(groups.max() + 1)]
        names = [f"{group.min():.10g} to {group.max():.10g}" for group in members]
    labels = np.full(len(numbers), MISSING_LABEL, object)
    labels[is_known] = np.array(names, object)[groups]
    return labels
