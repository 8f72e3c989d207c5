"""Reading a model that is supplied as user and item factors."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mnarbench._utils.arrays import MAX_VALUE, Array
from mnarbench.errors import InputError, resolve_name
from mnarbench.io.compression import load_numpy, register_and_guard_input
from mnarbench.io.id_maps import has_custom_index, parse_unique_ids
from mnarbench.io.interactions import UserItemData
from mnarbench.io.paths import get_format_suffix, is_path
from mnarbench.io.raw_table import ArrowColumn
from mnarbench.io.sources import SourceOrModel, to_arrow_column

_FACTOR_KEYS = ("user_factors", "item_factors")
_BIAS_KEYS = ("user_bias", "item_bias", "global_bias")
_VALID_KEYS = (*_FACTOR_KEYS, "users", "items", *_BIAS_KEYS, "clip", "fitted_user", "fitted_item")
# An array with such a name probably affects the predictions, so ignoring it would change them.
_BIAS_OR_ID_PATTERN = "bias|mean|offset|ids?$"


@dataclass(frozen=True)
class Factors(UserItemData):
    """A model whose prediction is the dot product of a user's row and an item's row.

    Attributes:
        user_factors, item_factors: The rows. Biases are included as two further columns.
        clip_range: The minimum and the maximum prediction, if the model has them.
    """

    user_factors: Array
    item_factors: Array
    clip_range: tuple[float, float] | None


def is_factor_source(source: SourceOrModel) -> bool:
    """Whether `source` is a pair of matrices, or a mapping or .npz file with `user_factors`."""
    if isinstance(source, tuple):
        return len(source) == 2 and all(len(getattr(part, "shape", ())) == 2 for part in source)
    if is_path(source) and get_format_suffix(source) == ".npz":
        source = load_numpy(Path(source))
    return isinstance(source, Mapping) and "user_factors" in source


def read_factors(source: SourceOrModel, model_name: str) -> Factors:
    """Read and validate a factor model.

    Args:
        source: One for which `is_factor_source` holds. A data frame's index supplies its ids.
        model_name: The name of the model, for messages.
    """
    arrays = _collect_arrays(source)
    for key in arrays:
        resolve_name(key, _VALID_KEYS, f"array of the factors {model_name}:")
    try:
        clip_range = _parse_clip_range(arrays)
        user_factors, item_factors = _build_factor_matrices(arrays)
        max_product = np.abs(user_factors).max() * np.abs(item_factors).max()
    except (ValueError, TypeError, LookupError) as error:
        raise InputError(f"cannot read the factors {model_name}: {error}") from None
    if not max_product <= MAX_VALUE:
        raise InputError(f"the factors {model_name} hold a number that is missing or too large")
    users = _read_ids(arrays, "user", model_name)
    items = _read_ids(arrays, "item", model_name)
    if (users is None) != (items is None):
        raise InputError(
            f"the factors {model_name} need the ids of both users and items, or of neither"
        )
    shape = (len(user_factors), len(item_factors))
    return Factors(model_name, shape, users, items, user_factors, item_factors, clip_range)


def _collect_arrays(source: SourceOrModel) -> dict[str, Any]:
    """Return the arrays of `source` by key, without the settings that a library saves with them."""
    if isinstance(source, tuple):
        return dict(zip(_FACTOR_KEYS, source, strict=True))
    if not is_path(source):
        assert isinstance(source, Mapping)
        return dict(source)
    path = Path(source)
    with register_and_guard_input(path), load_numpy(path) as archive:
        # A bias under an unknown key is kept, so that it is rejected and not silently lost.
        return {
            key: archive[key]
            for key in archive
            if key in _VALID_KEYS or re.search(_BIAS_OR_ID_PATTERN, key)
        }


def _parse_clip_range(arrays: Mapping[str, Any]) -> tuple[float, float] | None:
    if "clip" not in arrays:
        return None
    minimum, maximum = map(float, arrays["clip"])
    if not minimum < maximum:
        raise ValueError(
            f"clip must hold the minimum and then the maximum prediction, "
            f"not {minimum:g} and {maximum:g}"
        )
    return minimum, maximum


def _build_factor_matrices(arrays: Mapping[str, Any]) -> tuple[Array, Array]:
    """Return the user and the item factors, with two more columns if there are biases."""
    user_factors = np.asarray(arrays["user_factors"], float)
    item_factors = np.asarray(arrays["item_factors"], float)
    are_matrices = user_factors.ndim == item_factors.ndim == 2
    if not are_matrices or user_factors.shape[1] != item_factors.shape[1]:
        raise ValueError(
            f"they have shapes {user_factors.shape} and {item_factors.shape}, so no common width"
        )
    if arrays.keys().isdisjoint(_BIAS_KEYS):
        return user_factors, item_factors
    user_bias, item_bias, global_bias = (np.ravel(arrays.get(key, 0.0)) for key in _BIAS_KEYS)
    user_offsets = np.zeros(len(user_factors)) + user_bias + global_bias
    item_offsets = np.zeros(len(item_factors)) + item_bias
    return (
        np.column_stack([user_factors, user_offsets, np.ones(len(user_factors))]),
        np.column_stack([item_factors, np.ones(len(item_factors)), item_offsets]),
    )


def _read_ids(arrays: Mapping[str, Any], role: str, model_name: str) -> ArrowColumn | None:
    """Return the ids of the factors of `role`, which is "user" or "item", if they have any."""
    factors = arrays[f"{role}_factors"]
    ids = arrays.get(f"{role}s")
    if ids is None and has_custom_index(factors):
        ids = factors.index
    if ids is None:
        return None
    if len(ids) != len(factors):
        raise InputError(
            f"{model_name} has {len(ids):,} {role} ids for {len(factors):,} rows of factors"
        )
    return parse_unique_ids(to_arrow_column(ids), f"the {role} ids of {model_name}")
