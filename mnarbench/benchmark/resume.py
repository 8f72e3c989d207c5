"""Deciding which stored trials of a user's functions `--resume` reuses.

What a function reads cannot be known. So its source files and parameters must be unchanged, and a
replay of some stored trials of each series must give the stored numbers.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from copy import replace

import numpy as np

from mnarbench._utils.hashing import find_changed_files
from mnarbench.benchmark.grouping import build_tasks
from mnarbench.benchmark.plan import Plan
from mnarbench.benchmark.store.records import (
    Request,
    RequestedSeries,
    Series,
    SeriesKey,
    TrialChunk,
    encode_point,
)
from mnarbench.benchmark.store.run import Run
from mnarbench.benchmark.trials.tasks import Task
from mnarbench.storage.replay import (
    describe_changed_files,
    describe_changed_inputs,
    describe_mismatch,
)
from mnarbench.storage.software import describe_software, is_current_software

logger = logging.getLogger(__name__)

# The replay covers this many trials at the start of a series, and as many at its end.
REPLAY_TRIALS = 3


def find_resumable_series(
    run: Run, plan: Plan, replay_tasks: Callable[[list[Task]], Iterable[TrialChunk]]
) -> dict[SeriesKey, RequestedSeries]:
    """Check which stored series of a user's functions `plan` may continue.

    Args:
        run: Holds the stored trials.
        plan: As `create_plan` returned it, with a new fingerprint for each such series.
        replay_tasks: Runs tasks where the command's other trials will run.

    Returns:
        The stored series, by their keys in `plan`. The log says why the others are left out.
    """
    candidates, reasons = _find_candidates(run, plan.request)

    def select_trials(key: SeriesKey) -> list[range]:
        if key not in candidates:
            return []
        return _select_replay_trials(run.series[candidates[key].key])

    replayed: dict[SeriesKey, list[TrialChunk]] = defaultdict(list)
    for chunk in replay_tasks(build_tasks(plan, select_trials)):
        replayed[chunk.metadata.key].append(chunk)
    # One mismatch discredits all that its command stored for the estimator.
    discredited = set()
    for key, stored in candidates.items():
        if mismatch := _compare_replay(run.series[stored.key], replayed[key]):
            reasons.setdefault(key.estimator, mismatch)
            discredited.add((key.estimator, stored.key.fingerprint))
    for estimator, reason in reasons.items():
        logger.warning("Stored trials of %s are recomputed: %s.", estimator, reason)

    resumable = {
        key: stored
        for key, stored in candidates.items()
        if (key.estimator, stored.key.fingerprint) not in discredited
    }
    if resumable:
        names = ", ".join(dict.fromkeys(key.estimator for key in resumable))
        logger.info("Reusing stored trials of %s: a replay gave the same numbers.", names)
    return resumable


def _find_candidates(
    run: Run, request: Request
) -> tuple[dict[SeriesKey, RequestedSeries], dict[str, str]]:
    """The stored series to replay for each series of `request`, and what changed, by estimator."""
    history: dict[SeriesKey, list[RequestedSeries]] = defaultdict(list)  # the latest first
    for earlier_request in reversed(run.requests):
        for stored in earlier_request.list_series():
            if run.series[stored.key].chunks:
                history[stored.key.unversioned].append(stored)

    candidates = {}
    reasons = {}
    changes: dict[tuple[str, str], str | None] = {}  # by the stored and the new fingerprint
    for current in request.list_series():
        versions = history[current.key.unversioned]
        if not current.version.calls_user_code or not versions:
            continue
        signature = current.version.signature
        stored = next((s for s in versions if s.version.signature == signature), versions[0])
        pair = stored.key.fingerprint, current.key.fingerprint
        if pair not in changes:
            changes[pair] = _describe_change(run, stored, current)
        if change := changes[pair]:
            reasons[current.key.estimator] = change
        else:
            candidates[current.key] = stored
    return candidates, reasons


def _describe_change(run: Run, stored: RequestedSeries, current: RequestedSeries) -> str | None:
    """Why the `stored` series cannot serve as the `current` one, or None if a replay decides."""
    software = run.series[stored.key].chunks[0].versions
    if not is_current_software(software):
        return f"they come from {describe_software(software)}"
    if stored.version.signature != current.version.signature:
        return describe_changed_inputs(stored.input_digests, current.input_digests)
    # An edit to the study file that matters has changed the run's identity or the signature.
    changed_paths = set(find_changed_files(stored.input_digests)) - {run.resolved_study.file}
    return describe_changed_files(sorted(changed_paths)) if changed_paths else None


def _select_replay_trials(series: Series) -> list[range]:
    """The first and the last stored trials of `series`, as ranges of consecutive ones."""
    stored_trials = np.flatnonzero(series.stored_mask)
    trials = np.union1d(stored_trials[:REPLAY_TRIALS], stored_trials[-REPLAY_TRIALS:])
    consecutive_runs = np.split(trials, np.flatnonzero(np.diff(trials) > 1) + 1)
    return [range(int(run[0]), int(run[-1]) + 1) for run in consecutive_runs]


def _compare_replay(stored: Series, replayed: list[TrialChunk]) -> str | None:
    """How the `replayed` trials differ from the `stored` ones, or None if they do not."""
    expected_count = sum(map(len, _select_replay_trials(stored)))
    if sum(len(chunk.estimate) for chunk in replayed) < expected_count:
        return "the replay failed"
    label = stored.metadata
    stored_margins = stored.margins
    for chunk in replayed:
        if not label.has_same_truth(chunk.metadata) or label.oracle != chunk.metadata.oracle:
            return f"the replay of {label.scenario} has another truth, or another oracle mark"
        columns = [
            ("estimate", stored.estimate, chunk.estimate),
            ("interval's lower margin", stored_margins[0], chunk.margins[0]),
            ("interval's upper margin", stored_margins[1], chunk.margins[1]),
        ]
        for column_name, stored_values, values in columns:
            for trial, value in enumerate(values, chunk.start):
                subject = f"the {column_name} of trial {trial} of {label.scenario}"
                if mismatch := describe_mismatch(subject, stored_values[trial], value):
                    return mismatch
    return None


def adopt_series(request: Request, resumable: Mapping[SeriesKey, RequestedSeries]) -> Request:
    """`request` with the fingerprints and input files of the stored series in `resumable`."""
    fingerprints: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(dict)
    inputs = dict(request.inputs)
    for key, stored in resumable.items():
        by_loss = fingerprints[key.point, key.estimator]
        by_loss.setdefault(key.loss, {})[key.scenario] = stored.key.fingerprint
        inputs[key.fingerprint] = stored.input_digests | inputs[key.fingerprint]
    points = []
    for point in request.points:
        point_key = encode_point(point.settings)
        estimators = {
            name: replace(version, resumed=fingerprints[point_key, name])
            for name, version in point.estimators.items()
        }
        points.append(replace(point, estimators=estimators))
    return replace(request, points=points, inputs=inputs)


def find_replaced_series(run: Run, request: Request) -> set[SeriesKey]:
    """The series of a user's unchanged functions that the finished `request` has recomputed."""
    replacements = {
        (key.unversioned, version.signature): key
        for key, version, _ in request.list_series()
        if version.calls_user_code and run.series[key].chunks
    }
    if not replacements:
        return set()
    replaced = set()
    for earlier in run.requests:
        for key, version, _ in earlier.list_series():
            replacement = replacements.get((key.unversioned, version.signature), key)
            if replacement == key or not run.series[key].chunks:
                continue
            if not run.series[replacement].find_missing_trials(len(run.series[key].stored_mask)):
                replaced.add(key)
    return replaced
