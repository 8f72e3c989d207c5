"""Expanding the varied keys of a sweep into its points."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from mnarbench._utils.config import to_json_compatible
from mnarbench._utils.resources import MAX_POINTS, check_limit
from mnarbench.errors import InputError, resolve_name
from mnarbench.study.loading import (
    ResolvedStudy,
    apply_overrides,
)
from mnarbench.study.overrides import apply_world, drop_unused_overrides, get_dotted_value
from mnarbench.study.schema import Study


class SweepPoint(NamedTuple):
    """The values of the varied keys at one point, and the study that results."""

    settings: dict[str, Any]
    study: Study


def expand_grid(
    resolved_study: ResolvedStudy, vary: Mapping[str, Iterable[Any]]
) -> list[SweepPoint]:
    """Each distinct combination of the values in `vary`, applied to `resolved_study`."""
    if not vary:
        return [SweepPoint({}, resolved_study.study)]
    values_by_key = {}
    for key, values in vary.items():
        encoded = map(resolved_study.registry.encode_functions, values)
        values_by_key[key] = list(map(to_json_compatible, encoded))
        if not values_by_key[key]:
            raise InputError(f"the sweep has no values for {key}")
    check_limit("sweep points", prod(map(len, values_by_key.values())), MAX_POINTS)

    table = to_json_compatible(resolved_study.study)
    base_overrides = {}
    if "world" in vary:  # A world replaces whole tables, and the user's overrides must outlast it.
        base_overrides = {key: get_dotted_value(table, key) for key in resolved_study.overrides}
    points = {}
    for combination in itertools.product(*values_by_key.values()):
        overrides = dict(zip(vary, combination, strict=True))
        with resolved_study.label_errors():
            if base_overrides:
                world_table = apply_world(table, overrides["world"])
                overrides = drop_unused_overrides(world_table, base_overrides) | overrides
            study = apply_overrides(table, overrides)
        # Read back from the study, 1 and 1.0 are the same point.
        point_table = to_json_compatible(study)
        settings = {key: get_dotted_value(point_table, key) for key in vary}
        points[repr(settings)] = SweepPoint(settings, study)
    return list(points.values())


def select_point_scenarios(
    study: Study, points: Sequence[SweepPoint], names: Sequence[str]
) -> list[str]:
    """Those of the scenarios `names` that `study` has. No names selects all of its scenarios.

    Raises:
        InputError: If none of the sweep's `points` has one of `names`.
    """
    if not names:
        return list(study.scenarios)
    all_names = [name for point in points for name in point.study.scenarios]
    selected_names = {resolve_name(name, all_names, "scenario").casefold() for name in names}
    return [name for name in study.scenarios if name.casefold() in selected_names]


def collect_grid_values(points: Sequence[SweepPoint]) -> dict[str, list[Any]]:
    """The distinct values of each varied key among `points`, in order."""
    grid = {}
    for key in points[0].settings:
        distinct = {repr(point.settings[key]): point.settings[key] for point in points}
        grid[key] = list(distinct.values())
    return grid
