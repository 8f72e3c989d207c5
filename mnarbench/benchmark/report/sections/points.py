"""The section `points`: each estimator's mean RMSE ratio at each point of a sweep."""

from collections.abc import Iterator

from mnarbench.benchmark.analysis.ranking import PointRatio, SweepRanking, rank_groups
from mnarbench.benchmark.report.labels import describe_run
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
from mnarbench.reporting.document import Cell, NumberCell, Table, format_estimator_name

_BEST_RMSE_HEADING = "Best RMSE"
_BEST_RMSE_NOTE = f"{_BEST_RMSE_HEADING}: the RMSE that has the ratio 1, in percent of the truth."


def compute_records(run: RunData, options: ReportOptions) -> Iterator[PointRatio]:
    """Yield a record for each point and estimator of `run`. No field of `options` affects them."""
    for ranking in rank_groups(run):
        for point_ratios in ranking.compute_point_ratios():
            yield from point_ratios


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each group of `run`. A point is a row, unless `options.transpose`."""
    for ranking in rank_groups(run):
        yield _build_table(ranking, options)


def _build_table(ranking: SweepRanking, options: ReportOptions) -> Table:
    run = ranking.run
    formatter = PointFormatter(run.vary)
    labels = [format_estimator_name(record.estimator, record.oracle) for record in ranking.records]
    labels.append(_BEST_RMSE_HEADING)
    point_settings = []
    point_cells = []
    for point_ratios in ranking.compute_point_ratios():
        point_settings.append(point_ratios[0].settings)
        mean_ratios = [point_ratio.mean_ratio for point_ratio in point_ratios]
        best_rmse_cell = NumberCell(format_ratio(100 * point_ratios[0].best_rmse))
        point_cells.append([*create_ratio_cells(mean_ratios, ranking.records), best_rmse_cell])

    rows: list[list[Cell]]
    if options.transpose:
        header = ["Estimator", *map(formatter.format_label, point_settings)]
        rows = [list(row) for row in zip(labels, *point_cells, strict=True)]
    else:
        header = [*formatter.header, *labels]
        rows = [
            [*formatter.format_cells(settings), *cells]
            for settings, cells in zip(point_settings, point_cells, strict=True)
        ]
    caption = (
        "RMSE as a multiple of the best in each world, averaged over the worlds of each sweep "
        f"point ({describe_run(run)})."
    )
    notes = [f"{_BEST_RMSE_NOTE} {RATIO_NOTE}", *build_ratio_oracle_notes(ranking.records)]
    return Table(prefix_group(ranking.group, caption), header, rows, notes)
