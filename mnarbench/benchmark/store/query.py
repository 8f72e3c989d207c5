"""Selecting the stored trials that a report shows: the latest finished version of each series."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from mnarbench.benchmark.store.provenance import build_provenance_record, warn_of_stale_series
from mnarbench.benchmark.store.records import (
    EstimatorVersion,
    RequestedSeries,
    RunData,
    Series,
    SeriesKey,
    SeriesMetadata,
    encode_point,
)
from mnarbench.benchmark.store.run import Run
from mnarbench.storage.migration import UNKNOWN_SIGNATURE

logger = logging.getLogger(__name__)


def select_run_data(
    run: Run,
    sweep: bool | None,
    scenarios: Collection[str],
    losses: Collection[str],
    *,
    is_command_output: bool = False,
) -> RunData:
    """The part of `run` to report. Whatever has changed since it ran is named in the log.

    Args:
        run: The stored run.
        sweep: True for the latest sweep, False for the plain study, None for whichever ran last.
        scenarios, losses: Those to show. If there are none, all are.
        is_command_output: Whether the command that made the latest request prints the data.
    """
    study = run.resolved_study.study
    matching = [request for request in run.requests if sweep in (None, bool(request.vary))]
    latest_points = matching[-1].points if matching else []
    point_index = _index_names(encode_point(point.settings) for point in latest_points)
    requested = [
        entry
        for request in run.requests
        for entry in request.list_series()
        if entry.key.point in point_index
        and (not scenarios or entry.key.scenario in scenarios)
        and (not losses or entry.key.loss in losses)
    ]
    selected = _drop_outdated_worlds(run, _VersionSelector(run, requested).select_series())
    warn_of_stale_series(run, selected, is_command_output)

    selected_keys = {entry.key.unversioned for entry in selected}
    keys = [entry.key for entry in requested if entry.key.unversioned in selected_keys]
    loss_index = _index_names(key.loss for key in keys)
    scenario_index = _index_names([*study.scenarios, *(key.scenario for key in keys)])
    estimator_index = _index_names([*study.estimators, *(key.estimator for key in keys)])

    def get_sort_key(entry: RequestedSeries) -> tuple[int, ...]:
        key = entry.key
        return (
            loss_index[key.loss],
            point_index[key.point],
            scenario_index[key.scenario],
            estimator_index[key.estimator],
        )

    stored = [run.series[entry.key] for entry in sorted(selected, key=get_sort_key)]
    series = [
        Series(list(stored_series.chunks)) for stored_series in stored if stored_series.chunks
    ]
    requested_count = sum(entry.request.trials for entry in selected)
    input_paths = set(run.resolved_study.input_paths)
    for request in run.requests:
        input_paths.update(*request.inputs.values())
    return RunData(
        study=study,
        overrides=run.resolved_study.overrides,
        provenance=build_provenance_record(run, series),
        vary=matching[-1].vary if matching else {},
        series=series,
        estimators=list(estimator_index),
        stored_count=requested_count - sum(_count_missing_trials(run, entry) for entry in selected),
        requested_count=requested_count,
        input_paths=sorted(input_paths),
    )


class _VersionSelector:
    """Selects one version of each series from `requested`, which is in the order of requests."""

    def __init__(self, run: Run, requested: list[RequestedSeries]) -> None:
        self._run = run
        self._requested = requested
        self._selected: dict[SeriesKey, RequestedSeries] = {}  # by unversioned key
        self._versions: dict[tuple[str, str], EstimatorVersion] = {}  # by point and estimator

    def select_series(self) -> list[RequestedSeries]:
        """The series to show, from the latest request to the earliest."""
        # One estimator's series of one request replace the earlier ones together, or not at all.
        groups: dict[tuple[int, str], list[RequestedSeries]] = defaultdict(list)
        for entry in self._requested:
            groups[id(entry.request), entry.key.estimator].append(entry)
        pending_estimators = set()
        for (_, estimator), group in reversed(groups.items()):
            entries = list(filter(self._is_selectable, group))
            is_finished = not any(_count_missing_trials(self._run, entry) for entry in entries)
            if not is_finished and any(map(self._replaces_finished_series, entries)):
                pending_estimators.add(estimator)
                continue
            for entry in entries:
                self._selected[entry.key.unversioned] = entry
                self._versions.setdefault((entry.key.point, estimator), entry.version)
        if pending_estimators:
            logger.warning(
                "A recomputation of %s is unfinished, so the earlier trials are shown. "
                "To finish it, repeat its command with --resume.",
                ", ".join(sorted(pending_estimators)),
            )
        return list(self._selected.values())

    def _is_selectable(self, entry: RequestedSeries) -> bool:
        """Whether no later request has replaced the series, or the code of its estimator."""
        if entry.key.unversioned in self._selected:
            return False
        version = entry.version
        latest = self._versions.get((entry.key.point, entry.key.estimator), version)
        if version.estimator_signature != latest.estimator_signature:
            return False
        return version.signature in (latest.signature, UNKNOWN_SIGNATURE)

    def _replaces_finished_series(self, entry: RequestedSeries) -> bool:
        return any(
            finished.key != entry.key and finished.request.sequence < entry.request.sequence
            for finished in self._finished_series[entry.key.unversioned]
        )

    @cached_property
    def _finished_series(self) -> dict[SeriesKey, list[RequestedSeries]]:
        finished = defaultdict(list)
        for entry in self._requested:
            if not _count_missing_trials(self._run, entry):
                finished[entry.key.unversioned].append(entry)
        return finished


def _drop_outdated_worlds(run: Run, selected: list[RequestedSeries]) -> list[RequestedSeries]:
    """Estimators are compared on one world: that of the first of `selected`, the latest."""
    metadata_by_block: dict[tuple[str, str, str], SeriesMetadata] = {}
    current = []
    outdated_estimators = set()
    for entry in selected:
        series = run.series[entry.key]
        if series.chunks:
            latest_metadata = metadata_by_block.setdefault(entry.key.block, series.metadata)
            if not series.metadata.has_same_truth(latest_metadata):
                outdated_estimators.add(entry.key.estimator)
                continue
        current.append(entry)
    if outdated_estimators:
        logger.warning(
            "The trials of %s are left out where the world has changed since they ran.",
            ", ".join(sorted(outdated_estimators)),
        )
    return current


def _count_missing_trials(run: Run, entry: RequestedSeries) -> int:
    return sum(map(len, run.series[entry.key].find_missing_trials(entry.request.trials)))


def _index_names(names: Iterable[str]) -> dict[str, int]:
    """The index of each of `names`, in the order in which they first appear."""
    return {name: index for index, name in enumerate(dict.fromkeys(names))}
