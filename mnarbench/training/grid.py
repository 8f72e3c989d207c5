"""Applying the settings of `fixed` and `vary` to the candidates."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from mnarbench._utils.resources import MAX_POINTS, check_limit
from mnarbench.errors import InputError, Parameter, resolve_name
from mnarbench.learners.base import to_python_scalar
from mnarbench.learners.data import Observations
from mnarbench.learners.options import UnsupportedOptionError, list_option_names, parse_options
from mnarbench.learners.search import get_initial_settings
from mnarbench.plugins.plugin import Plugin
from mnarbench.plugins.registry import format_call
from mnarbench.training.candidates import Candidate, to_value_list

logger = logging.getLogger(__name__)


def expand_candidates(
    candidates: list[Candidate],
    training_set: Observations,
    fixed: Mapping[str, object],
    vary: Mapping[str, Iterable[object]],
) -> list[Candidate]:
    """A candidate for each trainable model and each point of the grid.

    A setting in `fixed` or `vary` applies to the candidates that have it and do not set it
    themselves.

    Args:
        candidates: The models. An optional one is skipped if it cannot be trained.
        training_set: The ratings to train on.
        fixed: A value for each fixed setting.
        vary: The values of each varied setting. Their Cartesian product is the grid.
    """
    candidates, setting_names = _select_trainable_candidates(candidates, training_set)
    fixed = _resolve_setting_names(fixed, setting_names, "setting")
    vary = _resolve_setting_names(vary, setting_names, "setting")
    grid = {name: to_value_list(values) for name, values in vary.items()}
    if conflicting_names := fixed.keys() & grid.keys():
        raise InputError(
            t"the setting {min(conflicting_names)} cannot be both fixed and varied. Remove it from "
            t"{Parameter('fixed')} or {Parameter('vary')}."
        )
    for key, values in grid.items():
        if not values:
            raise InputError(t"{Parameter('vary')} has no values for {key}")
    check_limit("points", math.prod(map(len, grid.values())), MAX_POINTS)

    # A point may be listed twice in `vary`, or also be requested by name in `models`.
    candidate_by_name = {}
    for candidate in candidates:
        for expanded in _iter_grid_candidates(candidate, training_set, fixed, grid):
            candidate_by_name[expanded.name] = expanded
    return list(candidate_by_name.values())


def _select_trainable_candidates(
    candidates: list[Candidate], training_set: Observations
) -> tuple[list[Candidate], list[str]]:
    """The `candidates` that can be trained on `training_set`, and the names of their settings."""
    trainable_candidates = []
    setting_names = []
    for candidate in candidates:
        try:
            setting_names += candidate.list_setting_names(training_set)
        except InputError as error:
            if not candidate.is_optional:
                raise InputError(t"{candidate.name}: {error}") from None
            first_sentence, _, _ = str(error).partition(". ")
            logger.info("%s is skipped: %s.", candidate.name, first_sentence)
        else:
            trainable_candidates.append(candidate)
    return trainable_candidates, setting_names


def _resolve_setting_names[T](
    settings: Mapping[str, T], valid_names: Iterable[str], noun: str
) -> dict[str, T]:
    """`settings` with its keys spelled as in `valid_names`. An error calls a key `noun`."""
    return {resolve_name(name, valid_names, noun): value for name, value in settings.items()}


def _iter_grid_candidates(
    candidate: Candidate,
    training_set: Observations,
    fixed: Mapping[str, object],
    grid: Mapping[str, list[object]],
) -> Iterator[Candidate]:
    """`candidate` at each point of `grid`, restricted to the settings that it leaves open."""
    setting_names = candidate.list_setting_names(training_set)
    own_settings = _resolve_setting_names(
        candidate.fixed_settings, setting_names, f"setting of {candidate.source}"
    )
    open_names = set(setting_names).difference(own_settings, candidate.options)
    if isinstance(candidate.source, Plugin):
        open_names.difference_update(candidate.source.parameters)
    base_settings = own_settings | {name: fixed[name] for name in fixed if name in open_names}

    varied_names = [name for name in grid if name in open_names]
    for values in product(*(grid[name] for name in varied_names)):
        varied_settings = dict(zip(varied_names, map(to_python_scalar, values), strict=True))
        # The point is printed and stored, so a function is represented by its name.
        point = {name: getattr(value, "__name__", value) for name, value in varied_settings.items()}
        try:
            configured = _apply_settings(candidate, training_set, base_settings | varied_settings)
        except UnsupportedOptionError as error:
            if not candidate.is_optional:
                raise
            logger.info("%s is skipped: %s.", format_call(candidate.name, point), error)
            continue
        yield replace(
            configured,
            name=format_call(candidate.name, point),
            sweep_point=point,
            base_name=candidate.name,
        )


def _apply_settings(
    candidate: Candidate, training_set: Observations, settings: Mapping[str, Any]
) -> Candidate:
    """`candidate` with `settings`, which are validated here and can include options."""
    source = candidate.source
    if isinstance(source, str):
        option_names = list_option_names(source)
        option_values = {name: value for name, value in settings.items() if name in option_names}
        options = candidate.options | parse_options(source, option_values)
        candidate = replace(candidate, options=options)

    search_space = candidate.get_learner(training_set).get_search_space(training_set)
    validated_settings = get_initial_settings(search_space, settings)
    numeric_settings = {
        name: float(validated_settings[name]) for name in settings if name in search_space
    }
    # A non-numeric keyword of a user's function is passed to it as a parameter.
    parameters = {name: value for name, value in settings.items() if name not in search_space}
    if parameters and isinstance(source, Plugin):
        source = replace(source, parameters=source.parameters | parameters)
    return replace(candidate, source=source, fixed_settings=numeric_settings)
