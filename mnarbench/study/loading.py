"""Loading a study from its TOML file, with overrides, input matrices and identity."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from mnarbench._utils.arrays import Array
from mnarbench._utils.config import get_config_keys, read_toml, to_json_compatible
from mnarbench._utils.hashing import hash_inputs, hash_path
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.estimation.estimators.catalogue import DEFAULT_ESTIMATORS
from mnarbench.estimation.model_specs import KINDS_BY_STAGE, expand_model_spec
from mnarbench.io.options import ReadOptions
from mnarbench.io.paths import split_column_selector
from mnarbench.plugins.registry import PYTHON_FUNCTION_PREFIX, PluginRegistry
from mnarbench.study.overrides import (
    apply_world,
    get_dotted_value,
    label_world_errors,
    override_table,
)
from mnarbench.study.schema import (
    CLASSES_BY_SECTION,
    DEFAULT_KINDS,
    MAX_NAME_LENGTH,
    Study,
    parse_study,
)
lazy from mnarbench.io.matrices import read_full_matrices

DEFAULT_STUDY = "wang2019"

_IDENTITY_LENGTH = 10  # hexadecimal digits
# These keys do not affect the numbers of a trial, so they are not part of a run's identity.
_UNHASHED_KEYS = (
    "description",
    "published",
    "sweep",
    "worlds",
    "group",
    "groups",
    "trials",
    "keep_estimators",
)
# Any other key whose value is None is omitted, so adding an optional key changes no identity.
_KEYS_HASHED_IF_NONE = "users", "items", "clip"
# A key of a scenario is also omitted if it has one of these values.
_UNHASHED_SCENARIO_VALUES = ("trained_on", "uniform"), ("learner", "MF")


@dataclass(frozen=True)
class ResolvedStudy:
    """A study with its overrides applied, which determines all numbers of a run.

    Attributes:
        study: The validated settings.
        overrides: The overrides that were applied, by dotted key.
        file: The absolute path of the user's study file, or None for a shipped study.
        registry: The user's functions that the settings refer to.
        file_digest: The digest of `file` when it was read.
        seed_is_overridden: Whether the seed came from the caller and not from `file`.
    """

    study: Study
    overrides: Mapping[str, Any] = field(default_factory=dict)
    file: str | None = None
    registry: PluginRegistry = field(default_factory=PluginRegistry, compare=False)
    file_digest: str = ""
    seed_is_overridden: bool = True

    @property
    def input_paths(self) -> list[str]:
        """The study file, and the data files that the study names."""
        data_paths = [split_column_selector(file)[0] for file in self.study.roles_by_path]
        if self.file is None:
            return data_paths
        return [self.file, *data_paths]

    @cached_property
    def matrices(self) -> dict[str, Array]:
        """The input matrices that the study names, by path. A log is not yet completed."""
        return read_matrices(self.study)

    @cached_property
    def identity(self) -> str:
        """A digest of the settings and of the content of the matrices, but not of their paths."""
        serialized_settings = serialize_settings(self.study, _hash_matrix_file)
        return sha256(serialized_settings.encode()).hexdigest()[:_IDENTITY_LENGTH]

    @contextmanager
    def label_errors(self) -> Iterator[None]:
        """Prefix an `InputError` that is raised in this context with the user's study file."""
        try:
            yield
        except InputError as error:
            if self.file is None:
                raise
            raise InputError(t"{_get_base_name(self.file)}: {error}") from None

    def reload_study_file(self) -> ResolvedStudy:
        """Read the study file again and apply the same overrides. Without a file, return `self`."""
        if self.file is None or not Path(self.file).is_file():
            return self
        # Take the values from the settings, where relative paths are already resolved.
        table = to_json_compatible(self.study)
        overrides = {key: get_dotted_value(table, key) for key in self.overrides}
        seed = self.study.seed if self.seed_is_overridden else None
        return replace(load_study(self.file, overrides, seed), overrides=self.overrides)


def list_shipped_studies() -> dict[str, Path]:
    """Map the name of each study that ships with the package to its file."""
    package_directory = Path(__file__).parents[1]
    study_directory = package_directory / "scenarios"  # in an installed wheel
    if not study_directory.is_dir():
        study_directory = package_directory.parent / "scenarios"  # in a source checkout
    return {path.stem: path for path in sorted(study_directory.glob("*.toml"))}


def load_study(
    source: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
) -> ResolvedStudy:
    """Read a study, apply overrides and validate the result.

    Args:
        source: The name of a shipped study or the path of a TOML file. None is `DEFAULT_STUDY`.
        overrides: New values by dotted key, such as {"propensity.beta": 0.2}.
        seed: Replaces the study's seed, unless it is None.
    """
    if overrides is not None and not isinstance(overrides, Mapping):
        raise InputError(t"{Parameter('overrides')} must map keys to values, unlike {overrides!r}")
    path = _find_study_file(source or DEFAULT_STUDY)
    table = _read_study_table(path)
    registry = PluginRegistry()
    json_overrides = to_json_compatible(registry.encode_functions(overrides or {}))
    if "world" in table:
        json_overrides = {"world": table.pop("world")} | json_overrides
    if _adds_ratings_file(table, json_overrides):
        # The study's size describes the simulated ratings, which the file replaces.
        table.pop("users", None)
        table.pop("items", None)

    all_overrides = dict(json_overrides)
    if seed is not None:
        all_overrides["seed"] = seed
    try:
        study = apply_overrides(table, all_overrides)
    except InputError as error:
        if _is_caused_by_overrides(error, table, all_overrides):
            raise
        raise InputError(t"{path}: {error}") from None

    if path in list_shipped_studies().values():
        return ResolvedStudy(study, json_overrides, registry=registry)
    ((absolute_path, file_digest),) = hash_inputs([path]).items()
    return ResolvedStudy(
        study,
        json_overrides,
        file=absolute_path,
        registry=registry,
        file_digest=file_digest,
        seed_is_overridden=seed is not None,
    )


def _is_caused_by_overrides(
    error: InputError, table: Mapping[str, Any], overrides: Mapping[str, Any]
) -> bool:
    """Return whether `error` disappears without the `overrides` other than "world"."""
    world_selection = {key: value for key, value in overrides.items() if key == "world"}
    try:
        apply_overrides(table, world_selection)
    except InputError as table_error:
        return str(table_error) != str(error)
    return True


def _find_study_file(source: str | Path) -> Path:
    """Interpret `source` as the name of a shipped study or as a path."""
    shipped_studies = list_shipped_studies()
    if isinstance(source, str) and source.casefold() in shipped_studies:
        return shipped_studies[source.casefold()]
    path = Path(source)
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return path
    return shipped_studies[resolve_name(source, shipped_studies, "study")]


def _read_study_table(path: Path) -> dict[str, Any]:
    """Read the TOML file at `path`, fill in defaults, and resolve paths relative to the file."""
    table = read_toml(path, "study")
    table.setdefault("name", path.stem[:MAX_NAME_LENGTH])
    # Defaults that are explicit in the table can be overridden like any other key.
    table.setdefault("estimators", {name: {} for name in DEFAULT_ESTIMATORS})
    for section, kind in DEFAULT_KINDS.items():
        table.setdefault(section, {"kind": kind})
    _make_paths_absolute(table, path.parent)
    return table


def _adds_ratings_file(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> bool:
    """Return whether `overrides` set `ratings.file` in a study `table` that lacks this key."""
    ratings = override_table(table, overrides).get("ratings")
    has_file = isinstance(ratings, dict) and "file" in ratings
    return has_file and "file" not in table.get("ratings", ())


def apply_overrides(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> Study:
    """Apply overrides to a copy of a study's table, and parse the result.

    Args:
        table: The study's settings, as JSON-compatible values.
        overrides: New values by dotted key. The key "world" selects an entry of the study's
            `[worlds]`, whose overrides are applied first. Paths are relative to the working
            directory.
    """
    if "world" not in overrides:
        return _parse_overridden_table(table, overrides)
    if table.get("world"):
        raise InputError(f"the world {table['world']} is chosen already, so it cannot be varied")
    table = apply_world(table, overrides["world"])
    with label_world_errors(table["world"]):
        return _parse_overridden_table(table, {**overrides, "world": table["world"]})


def _parse_overridden_table(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> Study:
    table = {key: value for key, value in table.items() if value is not None}
    table = override_table(table, overrides)
    _make_paths_absolute(table, Path.cwd())
    return parse_study(table)


def _iter_path_entries(table: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield (subtable, key) for each key `file` or `function` at any depth of `table`."""
    for subtable in table.values():
        if isinstance(subtable, dict):
            for key in "file", "function":
                if isinstance(subtable.get(key), str):
                    yield subtable, key
            yield from _iter_path_entries(subtable)


def _make_paths_absolute(table: Mapping[str, Any], base_directory: Path) -> None:
    """Resolve the relative paths in `table` against `base_directory`, in place."""
    _expand_model_specs(table)
    for subtable, key in _iter_path_entries(table):
        if not subtable[key].startswith(PYTHON_FUNCTION_PREFIX):
            path = base_directory / Path(subtable[key]).expanduser()
            subtable[key] = str(path.absolute())


def _expand_model_specs(table: Mapping[str, Any]) -> None:
    """Replace each model that an entry of `[estimators]` gives as text by its table, in place."""
    entries = table.get("estimators")
    if not isinstance(entries, dict):
        return
    for entry in entries.values():
        if isinstance(entry, dict):
            for key in entry:
                if key.casefold() in KINDS_BY_STAGE:
                    entry[key] = expand_model_spec(entry[key])


def _get_base_name(path: str) -> str:
    return Path(path).name


def _hash_matrix_file(file: str) -> str:
    """Hash the content of `file`, and append the column if `file` has the form FILE:COLUMN."""
    path, column = split_column_selector(file)
    return hash_path(Path(path)) + column


def serialize_settings(
    study: Study, describe_file: Callable[[str], object] = _get_base_name
) -> str:
    """Serialize the settings that affect a run's numbers as canonical JSON, without directories.

    The identity of every stored run depends on this text, so its format must not change.

    Args:
        study: The settings.
        describe_file: Returns the value that replaces the path of a matrix.
    """
    # Round-trip the settings as a stored run does, so that a default of 1 equals a stored 1.0.
    table = to_json_compatible(parse_study(to_json_compatible(study)))
    for key in _UNHASHED_KEYS:
        del table[key]

    sections = [table[section] for section in CLASSES_BY_SECTION]
    for subtable in table, *sections, *table["scenarios"].values():
        for key, value in list(subtable.items()):
            if value is None and key not in _KEYS_HASHED_IF_NONE:
                del subtable[key]
    for scenario in table["scenarios"].values():
        for key, value in _UNHASHED_SCENARIO_VALUES:
            if scenario.get(key) == value:
                del scenario[key]

    for subtable, key in _iter_path_entries(table):
        if key == "file":
            subtable[key] = describe_file(subtable[key])
        else:
            subtable[key] = _get_base_name(subtable[key])
    return json.dumps(table, sort_keys=True)


def read_matrices(study: Study) -> dict[str, Array]:
    """Read the input matrices that `study` names, and return them by path.

    Completing a log takes long, so `complete_logs` does that after all arguments are checked.
    """
    if not study.roles_by_path:
        return {}
    try:
        return read_full_matrices(study.roles_by_path, study.reading or ReadOptions())
    except InputError as error:
        raise error.replace_parameters(_convert_read_option) from None


def _convert_read_option(parameter: Parameter) -> Parameter:
    """Convert a `ReadOptions` parameter to the override `reading.NAME` that sets it in a study."""
    if parameter.name not in get_config_keys(ReadOptions):
        return parameter
    value = "VALUE" if parameter.value is None else parameter.value
    return Parameter("overrides", value, key=f"reading.{parameter.name}")
