"""Reading and overriding a study's table by dotted keys, before the table is validated."""

import csv
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import msgspec

from mnarbench._utils.config import TaggedConfig, get_config_keys, require_table, to_json_compatible
from mnarbench.errors import InputError, resolve_name
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.estimation.model_specs import KINDS_BY_STAGE
from mnarbench.study.schema import CLASSES_BY_SECTION, PREDICTION_MODELS, Study

# Every section in which the key `kind` selects a class, directly or in each named entry.
_TAGGED_SECTIONS: dict[str, Mapping[str, type[TaggedConfig]]] = CLASSES_BY_SECTION | {
    "scenarios": PREDICTION_MODELS,
    "estimators": ESTIMATORS,
}
# By section and key, the key that it can make inapplicable.
_SUPERSEDED_KEYS = {
    ("observation", "user_sigma"): "user_ratio",
    ("observation", "item_sigma"): "item_ratio",
    ("scenarios", "trained_on"): "density",
}


def split_dotted_key(key: str) -> list[str]:
    """Split `key` at its dots. As in TOML, double quotes protect a dot within a name.

    Raises:
        InputError: If the first segment is not a top-level key of a study.
    """
    segments = next(csv.reader([key], delimiter="."), None) or [""]
    return [_resolve_top_level_key(segments[0]), *segments[1:]]


def _resolve_top_level_key(key: str) -> str:
    """Like `resolve_name`, but suggest the dotted key if `key` belongs inside a section."""
    top_level_keys = get_config_keys(Study)
    if key not in top_level_keys:
        for section, classes in CLASSES_BY_SECTION.items():
            if any(key in get_config_keys(config_class) for config_class in classes.values()):
                raise InputError(f"unknown key '{key}'. Did you mean '{section}.{key}'?")
    return resolve_name(key, top_level_keys, "key")


def get_dotted_value(table: Mapping[str, Any], key: str) -> Any:
    """Return the value of the dotted `key` in a study's `table`, or None if it has none."""
    return _get_value(table, split_dotted_key(key))


def _get_value(table: Mapping[str, Any], key_path: list[str]) -> Any:
    value: Any = table
    for segment in key_path:
        if not isinstance(value, Mapping):
            return None
        value = value.get(_match_key_case(segment, value))
    return value


def override_table(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a deep copy of a study's `table` with the values of `overrides`, by dotted key."""
    new_table = deepcopy(dict(table))
    assignments = [(split_dotted_key(key), value) for key, value in overrides.items()]
    new_scenarios = _find_new_scenarios(key_path for key_path, _ in assignments)

    # First, so that a superseded key which is among `overrides` remains, and is rejected.
    for key_path, value in assignments:
        _remove_superseded_key(new_table, key_path, value)
    for key_path, value in sorted(assignments, key=_get_assignment_order):
        if key_path[0] == "scenarios" and len(key_path) > 2 and key_path[1] not in new_scenarios:
            resolve_name(key_path[1], new_table.get("scenarios", ()), "scenario")
        _set_value(new_table, key_path, to_json_compatible(value))
    return new_table


def apply_world(table: Mapping[str, Any], world_name: str) -> dict[str, Any]:
    """Return a copy of a study's `table` with the overrides of `world_name` and of its group."""
    worlds = require_table(table.get("worlds") or {}, "worlds")
    world_name = resolve_name(world_name, worlds, "world")
    world_overrides = require_table(worlds[world_name], f"worlds.{world_name}")
    groups = require_table(table.get("groups") or {}, "groups")
    with label_world_errors(world_name):
        group_name = get_world_group(world_overrides, table.get("group"), groups)
        if group_name and groups:
            group_overrides = require_table(groups[group_name], f"groups.{group_name}")
            table = override_table(table, group_overrides)
        return override_table(table, world_overrides) | {"world": world_name}


@contextmanager
def label_world_errors(world_name: str) -> Iterator[None]:
    """Prefix an `InputError` that is raised in this context with the variant `world_name`."""
    try:
        yield
    except InputError as error:
        raise InputError(t"in the variant {world_name}: {error}") from None


def get_world_group(
    world_overrides: Mapping[str, Any], default_group: str | None, groups: Collection[str]
) -> str | None:
    """Return the group that `world_overrides` set, or else `default_group`.

    Raises:
        InputError: If the study declares `groups`, and the result is not one of them.
    """
    group_name: str | None = get_dotted_value(world_overrides, "group") or default_group
    if group_name and groups:
        return resolve_name(group_name, groups, "group")
    return group_name


def drop_unused_overrides(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return `overrides` without the keys of scenarios that neither `table` has nor they add."""
    key_paths = {key: split_dotted_key(key) for key in overrides}
    scenario_names = {*table["scenarios"], *_find_new_scenarios(key_paths.values())}
    folded_names = {name.casefold() for name in scenario_names}
    return {
        key: overrides[key]
        for key, path in key_paths.items()
        if path[0] != "scenarios" or len(path) <= 2 or path[1].casefold() in folded_names
    }


def list_scenario_names(study: Study) -> list[str]:
    """Return the names of the scenarios of `study` and, unless it is a world, of its worlds."""
    names = list(study.scenarios)
    if study.worlds and not study.world:
        table = to_json_compatible(study)
        for world_name in study.worlds:
            names += apply_world(table, world_name)["scenarios"]
    return list(dict.fromkeys(names))


def _find_new_scenarios(key_paths: Iterable[list[str]]) -> set[str]:
    """Setting `scenarios.NAME.kind` may add a scenario. Any other key needs an existing one."""
    return {key_path[1] for key_path in key_paths if key_path[2:] == ["kind"]}


def _get_assignment_order(assignment: tuple[list[str], Any]) -> tuple[int, bool]:
    """Sort by depth, and `kind` first within a depth, because it removes the old kind's keys."""
    key_path, _ = assignment
    return len(key_path), key_path[-1] != "kind"


def _remove_superseded_key(table: dict[str, Any], key_path: list[str], value: object) -> None:
    """Remove the key of `table`, if any, that `value` at `key_path` would make inapplicable."""
    superseded_key = _SUPERSEDED_KEYS.get((key_path[0], key_path[-1].casefold()))
    # A uniform training set still has a density.
    if superseded_key is None or value in (None, "uniform"):
        return
    subtable = _get_value(table, key_path[:-1])
    if isinstance(subtable, dict):
        subtable.pop(_match_key_case(superseded_key, subtable), None)


def _set_value(table: dict[str, Any], key_path: list[str], value: object) -> None:
    """Set the entry of `table` at `key_path` to `value`, creating subtables as needed."""
    section = key_path[0]
    *parent_path, leaf_key = key_path
    subtable = table
    for depth, segment in enumerate(parent_path, 1):
        key = _match_key_case(segment, subtable, section)
        if subtable.get(key) is None:
            subtable[key] = {}
        if not isinstance(subtable[key], dict):
            raise InputError(f"{'.'.join(key_path[:depth])} is a value, so it has no keys")
        subtable = subtable[key]

    if leaf_key == "kind" and section in _TAGGED_SECTIONS:
        is_estimator_model = section == "estimators" and len(parent_path) > 2
        tagged_section = parent_path[-1].casefold() if is_estimator_model else section
        classes = _TAGGED_SECTIONS.get(tagged_section, _TAGGED_SECTIONS[section])
        new_kind = resolve_name(value, classes, f"kind of {'.'.join(parent_path)}")
        old_class = classes.get(subtable.get("kind", ""))
        if old_class is not None and old_class is not classes[new_kind]:
            _remove_keys_of_old_kind(subtable, old_class, classes[new_kind])
    subtable[_match_key_case(leaf_key, subtable, section)] = value


def _match_key_case(key: str, table: Mapping[str, Any], section: str | None = None) -> str:
    """Return the key of `table` that equals `key` except for letter case, or else `key`.

    In the `section` "estimators", the names of the built-in estimators also match.
    """
    candidates = list(table)
    if section == "estimators":
        candidates.extend(ESTIMATORS)
    for candidate in candidates:
        if candidate.casefold() == key.casefold():
            return candidate
    return key


def _remove_keys_of_old_kind(
    table: dict[str, Any], old_class: type[TaggedConfig], new_class: type[TaggedConfig]
) -> None:
    """Remove the keys of `table` that `new_class` lacks or that hold a default of `old_class`."""
    old_defaults = {
        field.encode_name: to_json_compatible(field.default)
        for field in msgspec.structs.fields(old_class)
    }
    for key, value in list(table.items()):
        if key in KINDS_BY_STAGE:  # An estimator's own models do not depend on its kind.
            continue
        if key not in get_config_keys(new_class) or value == old_defaults.get(key):
            del table[key]
