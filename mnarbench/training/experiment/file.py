"""An experiment file, as the options of one training for each of its data sets."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mnarbench._utils.arguments import to_name_list
from mnarbench._utils.config import (
    PositiveInt,
    format_error_with_keys,
    get_config_keys,
    parse_config,
    read_toml,
    require_table,
)
from mnarbench.errors import InputError, Parameter
from mnarbench.io.options import ReadOptions
from mnarbench.training.options import TrainingOptions

# The names of the command line, where they differ from the keys.
_KEY_BY_ALIAS = {"metric": "metrics", "model": "models", "fix": "fixed", "set": "overrides"}
_COMMAND_LINE_OPTIONS = "format", "section", "figures", "results", "jobs", "resume"
# A data set's entries of these tables are added to those of the top level.
_MERGED_KEYS = "fixed", "overrides"


class _DatasetKeys(ReadOptions, frozen=True):
    """The keys of a data set. They are the arguments of `train`, which documents them."""

    log: str | None = None
    models: dict[str, str] | list[str] | str = msgspec.field(default_factory=list)
    propensities: list[str] | str | None = None
    weights: str | None = None
    test: str | None = None
    random_sample: str | None = None
    sample_share: float | None = None
    validation_share: float | None = None
    user_features: str | None = None
    item_features: str | None = None
    floor: float | None = None
    threshold: float | None = None
    metrics: list[str] | str = msgspec.field(default_factory=list)
    predictions: dict[str, list[str] | str] = msgspec.field(default_factory=dict)
    baseline: str | None = None
    study: str | None = None
    overrides: dict[str, Any] = msgspec.field(default_factory=dict)
    seed: int | None = None
    seeds: PositiveInt | None = None
    fixed: dict[str, Any] = msgspec.field(default_factory=dict)
    vary: dict[str, list[Any]] = msgspec.field(default_factory=dict)
    search: bool = True
    published: bool = False


class _TopLevelKeys(_DatasetKeys, frozen=True):
    """The keys of all data sets, and those that only the top level has."""

    datasets: dict[str, Any] = msgspec.field(default_factory=dict)
    training_time: bool = False


class ExperimentFile(NamedTuple):
    """The content of an experiment file.

    Attributes:
        options_by_dataset: The training of each data set, by its label. Paths are relative to the
            file's directory.
        training_time: Whether the table shows the time of a fit.
    """

    options_by_dataset: dict[str, TrainingOptions]
    training_time: bool


def read_experiment_file(path: Path, options: TrainingOptions) -> ExperimentFile:
    """Read and validate an experiment file.

    Args:
        path: The TOML file.
        options: The other arguments of `train`, which take precedence over the file's keys.
    """
    table = read_toml(path, "experiment")
    try:
        top_level = _normalize_keys(table)
        settings = parse_config(_TopLevelKeys, top_level, "", "an experiment")
        if not settings.datasets:
            raise InputError("it has no data set. Add a table such as [datasets.Coat].")
        del top_level["datasets"]
        top_level.pop("training_time", None)
        options_by_dataset = {}
        for label, dataset_table in settings.datasets.items():
            keys = _parse_dataset_keys(top_level, dataset_table, f"datasets.{label}")
            with label_dataset_errors(label):
                options_by_dataset[label] = _create_options(keys, options)
    except InputError as error:
        raise InputError(t"{path}: {error}") from None
    return ExperimentFile(options_by_dataset, settings.training_time)


@contextmanager
def label_dataset_errors(label: str) -> Iterator[None]:
    """Prefix an `InputError` with the data set `label`, and name its parameters as keys."""
    try:
        yield
    except InputError as error:
        raise InputError(f"datasets.{label}: {format_error_with_keys(error)}") from None


def _normalize_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with each key in the spelling of `_DatasetKeys`."""
    normalized = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        name = _KEY_BY_ALIAS.get(name, name)
        if name in normalized:
            raise InputError(f"the key {name} is given twice, once as {key}")
        if name in _COMMAND_LINE_OPTIONS:
            raise InputError(f"{key} is not a key. Give it on the command line, as --{name}.")
        if name == "train":
            raise InputError(f"{key} is not a key. The key of the training ratings is log.")
        if name == "models" and isinstance(value, Mapping):
            _check_model_table(value)
        if name == "overrides":
            value = dict(_iter_dotted_entries(require_table(value, key)))
        normalized[name] = value
    return normalized


def _check_model_table(models: Mapping[str, Any]) -> None:
    """Reject the entries of `models` that TOML's rules for tables and dots have put there."""
    if not models:
        raise InputError('[models] is empty. Add a row such as IPS = "MF-IPS".')
    option_keys = {*get_config_keys(_TopLevelKeys), *_KEY_BY_ALIAS} - {"log", "weights"}
    for label, spec in models.items():
        if label.replace("-", "_") in option_keys:
            raise InputError(
                f"{label} follows [models], so TOML reads it as a model. Move it above the first "
                f"table or, if it is the label of a row, capitalize it."
            )
        if isinstance(spec, Mapping):
            raise InputError(
                f'models.{label} must be a text such as "MF-IPS(loss=log)". Put a label that '
                f"contains a dot in quotes."
            )


def _iter_dotted_entries(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Undo TOML's nesting of dotted keys, so that an override replaces one key of a section."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _iter_dotted_entries(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parse_dataset_keys(top_level: Mapping[str, Any], table: object, name: str) -> _DatasetKeys:
    """The keys of the data set's `table` of the dotted `name`, completed from `top_level`."""
    own_keys = _normalize_keys(require_table(table, name))
    if "training_time" in own_keys:
        raise InputError(f"move {name}.training_time above the first table: it is for all of them")
    for key, value in own_keys.items():
        if isinstance(value, Mapping) and key not in get_config_keys(_DatasetKeys):
            raise InputError(
                f"unknown table '{name}.{key}'. Put a label that contains a dot in quotes."
            )
    keys = {**top_level, **own_keys}
    for key in _MERGED_KEYS:
        own_entries = require_table(own_keys.get(key, {}), f"{name}.{key}")
        keys[key] = {**top_level.get(key, {}), **own_entries}
    return parse_config(_DatasetKeys, keys, name)


def _create_options(keys: _DatasetKeys, options: TrainingOptions) -> TrainingOptions:
    if keys.log is None and keys.study is None:
        raise InputError(t"it needs the key {Parameter('log')} or {Parameter('study')}")
    arguments = msgspec.structs.asdict(keys)
    read_keywords = {key: arguments.pop(key) for key in get_config_keys(ReadOptions)}
    metrics = arguments.pop("metrics")
    arguments |= {
        "experiment": None,
        "read_options": ReadOptions(**read_keywords),
        "predictions": keys.predictions or None,
        "metric": options.metric or to_name_list(metrics),
        "search": options.search and keys.search,
        "fixed": {**keys.fixed, **options.fixed},
    }
    if not options.search:
        arguments["validation_share"] = None
    for name in "seed", "seeds", "baseline":
        if getattr(options, name) is not None:
            arguments[name] = getattr(options, name)
    return replace(options, **arguments)
