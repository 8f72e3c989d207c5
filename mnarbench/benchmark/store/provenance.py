"""Naming the software, files and commands that the trials of a report come from."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mnarbench._utils.hashing import find_changed_files
from mnarbench.benchmark.store.records import RequestedSeries, Series, SeriesKey
from mnarbench.benchmark.store.run import Run
from mnarbench.errors import InputError
from mnarbench.storage.envelope import FORMAT
from mnarbench.storage.migration import UNKNOWN_SIGNATURE
from mnarbench.storage.software import describe_software, get_software_key, is_current_software

logger = logging.getLogger(__name__)


def build_provenance_record(run: Run, series: list[Series]) -> dict[str, Any]:
    """The name and format of `run`, and the software versions behind `series`, for JSON."""
    groups = group_by_software(series)
    values_by_name: dict[str, set[str]] = defaultdict(set)
    for versions, _ in groups:
        for name, version in versions.items():
            values_by_name[name].add(version)
    return {
        "name": run.directory.name if run.directory else run.resolved_study.study.name,
        "format": FORMAT,
        "versions": {name: ", ".join(sorted(values)) for name, values in values_by_name.items()},
        "estimator_versions": [
            {"versions": versions, "estimators": estimators} for versions, estimators in groups
        ],
    }


def warn_of_stale_series(
    run: Run, selected: list[RequestedSeries], is_command_output: bool
) -> None:
    """Log each reason why a fresh run could give other numbers than the `selected` series.

    Args:
        run: Holds their trials.
        selected: The series that a report shows.
        is_command_output: Whether the command that made the latest request prints the report.
    """
    selected = [entry for entry in selected if run.series[entry.key].chunks]
    for versions, estimators in group_by_software(run.series[entry.key] for entry in selected):
        if not is_current_software(versions):
            logger.warning(
                "Trials of %s come from %s. Repeat their command to recompute them.",
                ", ".join(estimators),
                describe_software(versions),
            )
    _warn_of_changed_inputs(run, selected)
    _warn_of_earlier_plugin_trials(run, selected, is_command_output)


def group_by_software(series: Iterable[Series]) -> list[tuple[Mapping[str, str], list[str]]]:
    """Each set of software versions among `series`, with the names of its estimators."""
    versions_by_key: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    estimators_by_key: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for chunk in (chunk for stored_series in series for chunk in stored_series.chunks):
        key = get_software_key(chunk.versions)
        versions_by_key[key] |= chunk.versions
        estimators_by_key[key].add(chunk.metadata.estimator)
    return [
        (versions_by_key[key], sorted(estimators_by_key[key])) for key in sorted(versions_by_key)
    ]


def _warn_of_changed_inputs(run: Run, selected: list[RequestedSeries]) -> None:
    # Many series share one dictionary of digests.
    recorded = {id(entry.input_digests): entry.input_digests for entry in selected}.values()
    changed_paths = set(find_changed_files(*recorded))
    study_file = run.resolved_study.file
    lacks_study_digest = any(entry.version.signature == UNKNOWN_SIGNATURE for entry in selected)
    if study_file and lacks_study_digest and _has_study_file_changed(run):
        changed_paths.add(study_file)
    for path in sorted(changed_paths):
        logger.warning(
            "%s has changed since trials that are shown here ran. "
            "Repeat the command that made them to bring them up to date.",
            path,
        )
    all_paths = {path for digests in recorded for path in digests}
    if missing_paths := sorted(path for path in all_paths if not Path(path).exists()):
        logger.warning("Inputs are missing, so edits cannot be seen: %s.", ", ".join(missing_paths))


def _has_study_file_changed(run: Run) -> bool:
    try:
        return run.resolved_study.reload_study_file().study != run.resolved_study.study
    except InputError:
        return True


def _warn_of_earlier_plugin_trials(
    run: Run, selected: list[RequestedSeries], is_command_output: bool
) -> None:
    """Name the results of a user's functions that stand beside results of a later command."""
    entries = [entry for entry in selected if entry.version.calls_user_code]
    latest_sequence = max((entry.request.sequence for entry in entries), default=0)
    if is_command_output:
        latest_sequence = run.requests[-1].sequence
    keys_by_estimator: dict[str, list[SeriesKey]] = defaultdict(list)
    for key, _, request in entries:
        if request.sequence < latest_sequence:
            keys_by_estimator[key.estimator].append(key)
    for estimator, keys in keys_by_estimator.items():
        logger.warning(
            "Trials of %s on %s come from an earlier command (%s). Your function may have read "
            "other data then; one command for all of them rules that out.",
            estimator,
            ", ".join(sorted({key.scenario for key in keys})),
            ", ".join(sorted({key.loss for key in keys})),
        )
