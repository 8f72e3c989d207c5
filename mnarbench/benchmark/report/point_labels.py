"""Labels for the keys, values and points of a sweep, in tables and figures."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from mnarbench.estimation.model_specs import KINDS_BY_STAGE, describe_model
from mnarbench.reporting.document import Cell, capitalize_first, format_setting
from mnarbench.study.overrides import split_dotted_key

_GREEK_LETTERS = {"alpha": "α", "beta": "β", "sigma": "σ", "lambda": "λ"}
_PATH_KEYS = "file", "function"  # A study makes the values of these keys absolute.


def split_sweep_key(key: str) -> list[str]:
    """Return the parts of a dotted `key`, without their quotes."""
    if "." not in key:
        return [key]
    return split_dotted_key(key)


def format_key_label(key: str) -> str:
    """Return a dotted `key` as words: "Propensity β" for `propensity.beta`."""
    parts = split_sweep_key(key)
    words = [_GREEK_LETTERS.get(part, part.replace("_", " ")) for part in parts]
    if parts[0] in ("scenarios", "estimators") and len(parts) > 1:
        user_defined_name = parts[1]
        return " ".join([user_defined_name, *words[2:]])
    return capitalize_first(" ".join(words))


def shorten_paths(paths: Collection[str]) -> dict[str, str]:
    """Map each of `paths` to its shortest suffix that distinguishes it from the others.

    No suffix includes a directory that all paths share, so /a/x.npy and /a/b/x.npy become x.npy
    and b/x.npy.
    """
    parts_by_path = {path: PurePath(path).parts for path in paths}
    shared_depth = _count_shared_directories(parts_by_path.values())
    suffixes_by_path = {
        path: _list_suffixes(parts[shared_depth:]) for path, parts in parts_by_path.items()
    }
    suffix_counts = Counter(suffix for suffixes in suffixes_by_path.values() for suffix in suffixes)
    short_paths = {}
    for path, suffixes in suffixes_by_path.items():
        unique_suffixes = (suffix for suffix in suffixes if suffix_counts[suffix] == 1)
        short_paths[path] = next(unique_suffixes, suffixes[-1])
    return short_paths


def _count_shared_directories(split_paths: Collection[Sequence[str]]) -> int:
    """Return the number of leading directories that all `split_paths` have in common."""
    shared_depth = 0
    for names in zip(*(parts[:-1] for parts in split_paths), strict=False):
        if len(set(names)) > 1:
            break
        shared_depth += 1
    return shared_depth


def _list_suffixes(parts: Sequence[str]) -> list[str]:
    """Return the suffixes of the path with these `parts`, from the file name to the whole."""
    return [PurePath(*parts[start:]).as_posix() for start in reversed(range(len(parts)))]


class PointFormatter:
    """Formats the points of a sweep. Paths are shortened, to keep the user's directories private.

    Args:
        vary: The values of each key of the sweep. It is empty for a run that is not a sweep.

    Attributes:
        header: The column headings of `format_cells`.
    """

    def __init__(self, vary: Mapping[str, list[Any]]) -> None:
        self.header = [format_key_label(key) for key in vary]
        self._short_paths_by_key = {}
        for key, values in vary.items():
            name = split_sweep_key(key)[-1]
            paths = [path for value in values for path in _iter_absolute_paths(name, value)]
            self._short_paths_by_key[key] = shorten_paths(paths)

    def format_value(self, key: str, value: object) -> str:
        """Return the text of one `value` of the sweep's `key`."""
        short_paths = self._short_paths_by_key.get(key)
        if short_paths:
            value = _replace_paths(value, short_paths)
        if isinstance(value, dict) and _is_estimator_model_key(key):
            return describe_model(value)
        return format_setting(value)

    def format_cells(self, settings: Mapping[str, Any]) -> list[Cell]:
        """Return the `settings` of a point as the first cells of a row."""
        return [self.format_value(key, value) for key, value in settings.items()]

    def format_assignments(self, settings: Mapping[str, Any]) -> list[str]:
        """Return "Key = value" for each entry of `settings`."""
        return [
            f"{format_key_label(key)} = {self.format_value(key, value)}"
            for key, value in settings.items()
        ]

    def format_label(self, settings: Mapping[str, Any]) -> str:
        """Return the `settings` of a point as one label. A single word is shown without its key."""
        if len(settings) == 1:
            ((key, value),) = settings.items()
            if isinstance(value, str) and value != "inf":
                return self.format_value(key, value)
        return ", ".join(self.format_assignments(settings))


def _is_estimator_model_key(key: str) -> bool:
    """Whether the dotted `key` is like `estimators.DR.propensity`."""
    parts = split_sweep_key(key)
    return len(parts) == 3 and parts[0] == "estimators" and parts[2].casefold() in KINDS_BY_STAGE


def _iter_absolute_paths(name: str, value: object) -> Iterator[str]:
    """Yield the absolute paths in the `value` of the key `name`, which can be a nested table."""
    if isinstance(value, dict):
        for inner_name, inner_value in value.items():
            yield from _iter_absolute_paths(inner_name, inner_value)
    elif name.casefold() in _PATH_KEYS and isinstance(value, str) and PurePath(value).is_absolute():
        yield value


def _replace_paths(value: object, replacements: Mapping[str, str]) -> object:
    if isinstance(value, dict):
        return {name: _replace_paths(inner, replacements) for name, inner in value.items()}
    if isinstance(value, str):
        return replacements.get(value, value)
    return value
