"""The section `selection`: how well each estimator selects the best of the scenarios."""

from collections.abc import Iterator

from mnarbench.benchmark.analysis.selection import SelectionRecord, evaluate_model_selection
from mnarbench.benchmark.report.labels import describe_run
from mnarbench.benchmark.report.notes import build_oracle_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.report.sections.bounds import VERDICT_LABELS, build_bound_notes
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import (
    Cell,
    Table,
    create_count_cell,
    create_percent_cell,
    create_percent_error_cell,
    format_estimator_name,
)

_COLUMNS = "Picks the best", "Regret", "Usual pick", "True best"
_BOUND_COLUMNS = "Slack", "Over", "Verdict"
_LEGEND = (
    "Picks the best: percent of the trials. Regret: how much worse the pick truly is than the "
    "best, as a mean in percent of the best's truth. Monte Carlo standard errors are in brackets."
)
_LEGEND_WITH_BOUND = (
    "Picks the best: percent of the trials. Regret: how much worse the pick truly is than the "
    "best. Slack: the distance from the pick's truth to its bound. Both are means in percent of "
    "the best's truth. Over: violations. Monte Carlo standard errors are in brackets."
)


def compute_records(run: RunData, options: ReportOptions) -> list[SelectionRecord]:
    """Return a record for each point, loss and estimator of `run`, at the level `options.eta`."""
    return evaluate_model_selection(run, options.eta)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each loss of `run` that has two or more scenarios on shared masks."""
    formatter = PointFormatter(run.vary)
    for loss_run in run.split_by_loss():
        records = compute_records(loss_run, options)
        if not records:
            continue
        subject = f"Model selection among {records[0].candidates} candidates on shared masks"
        header = [*formatter.header, "Estimator", *_COLUMNS]
        rows = [_build_row(record, formatter) for record in records]
        if any(record.violations is not None for record in records):
            subject += f", and the generalization bound at η = {options.eta:g}"
            header += _BOUND_COLUMNS
            for row, record in zip(rows, records, strict=True):
                row.extend(_build_bound_cells(record))
            notes = [_LEGEND_WITH_BOUND, *build_bound_notes(records)]
        else:
            notes = [_LEGEND, *build_oracle_notes(records)]
        yield Table(f"{subject} ({describe_run(loss_run)}).", header, rows, notes)


def _build_bound_cells(record: SelectionRecord) -> list[Cell]:
    if record.violations is None:
        return ["", "", ""]
    return [
        create_percent_cell(record.slack, record.best_truth),
        create_count_cell(record.violations),
        VERDICT_LABELS[record.holds],
    ]


def _build_row(record: SelectionRecord, formatter: PointFormatter) -> list[Cell]:
    return [
        *formatter.format_cells(record.settings),
        format_estimator_name(record.estimator, record.oracle),
        create_percent_error_cell(record.hit_rate, record.hit_rate_mcse, 1),
        create_percent_error_cell(record.regret, record.regret_mcse, record.best_truth),
        record.most_picked,
        record.best,
    ]
