"""The section `summary`: the ranking of the estimators over each group of a sweep's worlds."""

from collections.abc import Iterator, Sequence

from mnarbench.benchmark.analysis.ranking import (
    MAX_USEFUL_RMSE,
    RankingRecord,
    SweepRanking,
    rank_groups,
)
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run
from mnarbench.benchmark.report.notes import build_interval_notes, build_run_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.report.ratios import (
    RATIO_NOTE,
    build_ratio_oracle_notes,
    create_ratio_cells,
    format_ratio,
    prefix_group,
)
from mnarbench.benchmark.store.records import RunData
from mnarbench.errors import format_count
from mnarbench.reporting.document import (
    MISSING_TEXT,
    Cell,
    NumberCell,
    Table,
    create_count_cell,
    format_estimator_name,
    format_fixed,
    format_partial_share,
)

_MAX_LISTED_POINTS = 8  # in the note on the worlds in which no estimator works
_LEGEND = (
    f"A world is one sweep point and scenario, counted once for each loss. {RATIO_NOTE} "
    "Wins: worlds in which no RMSE is lower. Coverage: the percentage of the 95% intervals "
    "that hold the truth."
)
_WORLDS_COLUMN_NOTE = (
    "Worlds: those that its row is about. In the others it was not run, or gave no "
    "estimate in over 5% of the trials."
)


def compute_records(run: RunData, options: ReportOptions) -> list[RankingRecord]:
    """Return a record for each group and estimator of `run`. No field of `options` applies."""
    return [record for ranking in rank_groups(run) for record in ranking.records]


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each group of `run`, with its estimators from the best to the worst."""
    return map(_build_table, rank_groups(run))


def _build_table(ranking: SweepRanking) -> Table:
    run = ranking.run
    records = ranking.records
    world_count = len(ranking.worlds)
    columns = _build_columns(records, SeriesFormatter(run))

    notes = [*_build_failure_notes(ranking), _LEGEND]
    notes += build_interval_notes(
        [record.intervals for record in records if record.intervals is not None],
        lacks_coverage=any(record.worlds and record.coverage is None for record in records),
    )
    if all(record.worlds == world_count for record in records):
        del columns["Worlds"]
    else:
        notes.append(_WORLDS_COLUMN_NOTE)
    if ranking.excluded_world_count:
        excluded_worlds = format_count(ranking.excluded_world_count, "world")
        notes.append(f"Left out: {excluded_worlds} with a truth of 0 or no finite RMSE.")
    notes += build_ratio_oracle_notes(records)
    notes += build_run_notes(run)

    caption = (
        f"RMSE as a multiple of the best in each of {format_count(world_count, 'world')} "
        f"({describe_run(run)})."
    )
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    return Table(prefix_group(ranking.group, caption), list(columns), rows, notes)


def _build_failure_notes(ranking: SweepRanking) -> list[str]:
    """Return the note that names the worlds in which every RMSE is high, if there are any."""
    failure_count = int((ranking.best_rmse > MAX_USEFUL_RMSE).sum())
    if not failure_count:
        return []
    formatter = PointFormatter(ranking.run.vary)
    failed_points = []
    for rows in ranking.list_point_rows():
        highest_rmse = float(ranking.best_rmse[rows].max())
        if highest_rmse > MAX_USEFUL_RMSE:
            label = formatter.format_label(ranking.worlds[rows[0]].settings)
            failed_points.append((highest_rmse, label))
    failed_points.sort(reverse=True)
    entries = [
        f"{format_ratio(100 * rmse)}% at {label or 'worst'}"
        for rmse, label in failed_points[:_MAX_LISTED_POINTS]
    ]
    if len(failed_points) > _MAX_LISTED_POINTS:
        omitted_points = format_count(len(failed_points) - _MAX_LISTED_POINTS, "other sweep point")
        entries.append(f"less at {omitted_points}")
    return [
        f"No estimator works in {failure_count:,} of {format_count(len(ranking.worlds), 'world')}: "
        f"the lowest RMSE exceeds {MAX_USEFUL_RMSE:.0%} of the truth. "
        f"It reaches {'; '.join(entries)}."
    ]


def _build_columns(
    records: list[RankingRecord], formatter: SeriesFormatter
) -> dict[str, Sequence[Cell]]:
    """Return the cells of each column, by its heading."""
    return {
        "Estimator": [format_estimator_name(record.estimator, record.oracle) for record in records],
        "Mean": create_ratio_cells([record.mean_ratio for record in records], records),
        "Worst": create_ratio_cells([record.worst_ratio for record in records], records),
        "Wins": [create_count_cell(record.wins) for record in records],
        "Worlds": [create_count_cell(record.worlds) for record in records],
        "Coverage": [_create_coverage_cell(record) for record in records],
        "Worst world": [_format_worst_world(record, formatter) for record in records],
    }


def _create_coverage_cell(record: RankingRecord) -> NumberCell:
    percent = MISSING_TEXT
    if record.coverage is not None:
        percent = format_fixed(100 * record.coverage, 1)
    return NumberCell(percent + format_partial_share(record.intervals))


def _format_worst_world(record: RankingRecord, formatter: SeriesFormatter) -> str:
    if record.worst_scenario is None or record.worst_loss is None:
        return ""
    settings = record.worst_settings or {}
    return formatter.format_world_label(settings, record.worst_scenario, record.worst_loss)
