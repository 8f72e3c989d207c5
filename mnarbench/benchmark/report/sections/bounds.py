"""The section `bounds`: the tail bounds, compared with the trials."""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from mnarbench.benchmark.analysis.bounds import BoundCheck, check_bounds, compute_min_trial_count
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run
from mnarbench.benchmark.report.notes import build_oracle_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import (
    MISSING_TEXT,
    Cell,
    NumberCell,
    Table,
    create_count_cell,
    create_percent_cell,
    format_fixed,
)
lazy from mnarbench.benchmark.analysis.selection import SelectionRecord

VERDICT_LABELS = {True: "holds", False: "VIOLATED", None: "too few trials"}
_COLUMNS = "Quantile", "Hoeffding", "Slack", "Over", "Bernstein", "Slack", "Over", "Verdict"
_LEGEND = (
    "Hoeffding's is the paper's bound. Quantile: the measured 1 − η quantile. Slack: bound over "
    "quantile. Over: violations, the trials beyond the bound. A bound is violated if there are "
    "more of them than a rate of η and Monte Carlo noise explain."
)
_LIMITS_NOTE = (
    "The theory needs imputed errors and propensities that do not depend on the mask, so both "
    "are held at their limits for these bounds, on the same masks."
)


def compute_records(run: RunData, options: ReportOptions) -> Iterator[BoundCheck]:
    """Yield the checks at the level `options.eta` of each series of `run` that has a theory."""
    for series in run.series:
        yield from check_bounds(series, options.eta)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each loss of `run`, with both bounds of a series in one row."""
    formatter = SeriesFormatter(run)
    for loss_run in run.filter_series(attrgetter("theory")).split_by_loss():
        rows = []
        all_checks = []
        for series in loss_run.series:
            checks = check_bounds(series, options.eta)
            rows.append(_build_row(checks, formatter))
            all_checks += checks
        caption = (
            f"Tail bounds on |estimate − expectation| at η = {options.eta:g}, in percent of the "
            f"truth ({describe_run(loss_run)})."
        )
        notes = [_LEGEND, *build_bound_notes(all_checks)]
        yield Table(caption, [*formatter.header, *_COLUMNS], rows, notes)


def build_bound_notes(checks: Sequence[BoundCheck | SelectionRecord]) -> list[str]:
    """Return the notes of a table that shows these `checks` of a bound."""
    notes = [_LIMITS_NOTE, *build_oracle_notes(checks)]
    if any(check.holds is None and check.violations is not None for check in checks):
        eta = checks[0].eta
        notes.append(
            f"Too few trials: they cannot tell whether the rate of violations is below η = "
            f"{eta:g}. With no violation it takes {compute_min_trial_count(eta):,}."
        )
    return notes


def _build_row(checks: list[BoundCheck], formatter: SeriesFormatter) -> list[Cell]:
    """`checks` belong to one series, so they share their quantile."""
    first_check = checks[0]
    row = formatter.format_key_cells(first_check)
    row.append(create_percent_cell(first_check.quantile, first_check.truth))
    for check in checks:
        row.append(create_percent_cell(check.bound, check.truth))
        row.append(_create_slack_cell(check.slack))
        row.append(create_count_cell(check.violations))
    distinct_verdicts = dict.fromkeys(VERDICT_LABELS[check.holds] for check in checks)
    row.append(" / ".join(distinct_verdicts))
    return row


def _create_slack_cell(slack: float | None) -> NumberCell:
    if slack is None:
        return NumberCell(MISSING_TEXT)
    return NumberCell(f"{format_fixed(slack, 1)}×")
