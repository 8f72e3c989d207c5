"""The notes that several tables of a report share."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from mnarbench.benchmark.analysis.measures import MIN_INTERVALS_FOR_COVERAGE
from mnarbench.benchmark.store.provenance import group_by_software
from mnarbench.benchmark.store.records import RunData, Series
from mnarbench.reporting.document import MISSING_TEXT, ORACLE_NOTE
from mnarbench.storage.software import describe_software, is_current_software

_INTERVALS_NOTE = "In square brackets: the share of the trials that have an interval."
_WITHHELD_NOTE = (
    "An interval is withheld where the data contradict its assumptions, for example if fitted "
    "propensities leave many users or items without a rating. docs/estimators.md lists all "
    "reasons, under Intervals."
)
_TOO_FEW_INTERVALS_NOTE = (
    f"{MISSING_TEXT}: a coverage needs at least {MIN_INTERVALS_FOR_COVERAGE} intervals."
)
# A sweep key is reported as having no effect if it changes none of this many first trials.
_COMPARED_TRIAL_COUNT = 100


class _HasOracleFlag(Protocol):
    @property
    def oracle(self) -> bool: ...


def build_oracle_notes(records: Iterable[_HasOracleFlag]) -> list[str]:
    """Return the note that explains the oracle mark, if one of `records` is about an oracle."""
    if any(record.oracle for record in records):
        return [ORACLE_NOTE]
    return []


def build_interval_notes(interval_fractions: Collection[float], lacks_coverage: bool) -> list[str]:
    """Return the notes on the missing intervals of a table that shows their coverage or width.

    Args:
        interval_fractions: For each cell, the fraction of the trials that have an interval.
        lacks_coverage: Whether some cell has too few intervals to show a coverage.
    """
    notes = []
    if any(0 < fraction < 1 for fraction in interval_fractions):
        notes.append(_INTERVALS_NOTE)
    if any(fraction < 1 for fraction in interval_fractions):
        notes.append(_WITHHELD_NOTE)
    if lacks_coverage:
        notes.append(_TOO_FEW_INTERVALS_NOTE)
    return notes


def build_run_notes(run: RunData) -> list[str]:
    """Return the notes on `run` that apply to every measure."""
    notes = _build_trial_count_notes(run.series)
    notes += [f"{key} changes none of these estimates." for key in _iter_ineffective_keys(run)]
    notes += _iter_mixed_version_notes(run)
    if run.stored_count < run.requested_count:
        stored_percent = run.stored_count * 100 // run.requested_count
        notes.append(
            f"Unfinished: {run.stored_count:,} of the {run.requested_count:,} requested estimates "
            f"({stored_percent}%) are stored. To continue, repeat the command with --resume."
        )
    return notes


def _build_trial_count_notes(all_series: list[Series]) -> list[str]:
    """Return a note that names the estimators or scenarios with fewer trials, if there are any."""
    max_count = max(series.trial_count for series in all_series)
    by_estimator = {(series.metadata.estimator, series.trial_count) for series in all_series}
    by_scenario = {(series.metadata.scenario, series.trial_count) for series in all_series}
    for named_counts in by_estimator, by_scenario:
        names = {name for name, _ in named_counts}
        has_one_count_per_name = len(names) == len(named_counts)
        if not has_one_count_per_name:
            continue
        entries = [f"{name} {count:,}" for name, count in sorted(named_counts) if count < max_count]
        if not entries:
            return []
        return [f"Fewer than {max_count:,} trials: {', '.join(entries)}."]
    return ["The number of trials differs from cell to cell; CSV and JSON give each."]


def _iter_mixed_version_notes(run: RunData) -> Iterator[str]:
    """Yield a note for each other version's trials, if `run` has those of several versions."""
    groups = group_by_software(run.series)
    if len(groups) < 2:
        return
    for versions, estimators in groups:
        if not is_current_software(versions):
            yield (
                f"This table has trials of {', '.join(estimators)} from "
                f"{describe_software(versions)}, whose estimates and intervals can differ."
            )


def _iter_ineffective_keys(run: RunData) -> Iterator[str]:
    """Yield each key of a sweep whose values all give the same estimates in the first trials."""
    if not run.vary:
        return
    samples = [series.estimate[:_COMPARED_TRIAL_COUNT].tobytes() for series in run.series]
    for key in run.vary:
        # The series of a group differ only in the value of `key`.
        samples_by_group: dict[str, list[bytes]] = defaultdict(list)
        for series, sample in zip(run.series, samples, strict=True):
            metadata = series.metadata
            other_values = [value for name, value in metadata.settings.items() if name != key]
            group_key = repr([other_values, metadata.scenario, metadata.loss, metadata.estimator])
            samples_by_group[group_key].append(sample)
        comparable_groups = [group for group in samples_by_group.values() if len(group) > 1]
        if comparable_groups and all(len(set(group)) == 1 for group in comparable_groups):
            yield key
