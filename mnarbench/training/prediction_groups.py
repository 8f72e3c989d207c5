"""Grouping saved predictions into rows that have one source, or a source for each seed."""

import glob
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mnarbench.errors import InputError, Parameter, format_count
from mnarbench.io.factors import is_factor_source
from mnarbench.io.paths import is_path, split_column_selector
from mnarbench.io.sources import SourceOrModel
from mnarbench.learners.export import TrainedModel
from mnarbench.training.options import TrainingOptions

type PredictionGroups = dict[str, list[SourceOrModel]]  # by the name of the row


def group_predictions(predictions: Mapping[str, SourceOrModel]) -> PredictionGroups:
    """The sources of each row, in the order of the seeds.

    Args:
        predictions: By name, a source, a list of sources or a glob pattern. An entry that is named
            by its own text may be NAME=FILE, and those with the same NAME form one row.
    """
    groups: PredictionGroups = {}
    for name, source in predictions.items():
        if isinstance(source, str) and source == name:
            name, source = _split_row_name(source)
            if name != source and name in predictions:
                raise InputError(f"the predictions {name} are given twice")
        sources = _list_sources(source)
        if not sources:
            raise InputError(t"{Parameter('predictions')} has an empty list for {name}")
        groups.setdefault(name, []).extend(sources)
    return groups


def match_seed_count(options: TrainingOptions, groups: PredictionGroups) -> TrainingOptions:
    """`options`, in which `seeds` defaults to the size of the `groups` with several sources.

    Raises:
        InputError: If such a group does not have one source for each seed.
    """
    for name, sources in groups.items():
        if len(sources) == 1:
            continue
        if options.seeds is None:
            options = replace(options, seeds=len(sources))
        if len(sources) != options.seed_count:
            raise InputError(
                t"{name} has {len(sources)} sets of predictions, but the table has "
                t"{format_count(options.seed_count, 'seed')}. Each row of "
                t"{Parameter('predictions')} needs one set, or one for each seed: see "
                t"{Parameter('seeds')}."
            )
    return options


def _split_row_name(text: str) -> tuple[str, str]:
    """The name and the source in NAME=FILE. Any other `text`, such as "lr=0.1.npy", is both."""
    if _find_files(text):
        return text, text
    for separator in re.finditer("=", text):
        name = text[: separator.start()]
        source = text[separator.end() :]
        if name and source and _find_files(source):
            return name, source
    return text, text


def _list_sources(source: SourceOrModel) -> list[SourceOrModel]:
    """The elements of a list of models, the matches of a glob pattern, or `source` alone."""
    if isinstance(source, str):
        return [*_find_files(source)] or [source]  # The reader reports a missing file.
    if not isinstance(source, list | tuple) or is_factor_source(source):
        return [source]
    if all(map(_is_whole_model, source)):
        return [entry for element in source for entry in _list_sources(element)]
    return [source]


def _is_whole_model(element: SourceOrModel) -> bool:
    """Whether `element` of a list is a source of predictions, and not a row of one."""
    if is_path(element) or callable(element) or isinstance(element, TrainedModel):
        return True
    return len(getattr(element, "shape", ())) == 2 or is_factor_source(element)


def _find_files(pattern: str) -> list[str]:
    """`pattern` if it is an existing FILE or FILE:COLUMN, or else its matches in natural order."""
    path, _ = split_column_selector(pattern)
    if Path(path).exists():
        return [pattern]
    matches = glob.glob(pattern)  # noqa: PTH207 (`Path.glob` rejects an absolute pattern)
    return sorted(matches, key=_get_natural_sort_key)


def _get_natural_sort_key(path: str) -> list[str | int]:
    """A key that sorts s2.npy before s10.npy."""
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
