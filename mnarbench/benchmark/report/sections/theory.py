"""The section `theory`: the formulas for the bias and the variance, compared with the trials."""

from collections.abc import Iterator
from operator import attrgetter

from mnarbench.benchmark.analysis.bounds import TheoryCheck, check_theory
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run
from mnarbench.benchmark.report.notes import build_oracle_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import Cell, Table, create_percent_cell, create_percent_error_cell

_COLUMNS = "Lemma", "Measured", "Refitted", "Formula std", "Std", "Premise", "Bound ≤ IPS's"
_BOOLEAN_LABELS = {True: "yes", False: "no", None: ""}
_LEGEND = (
    "Measured: the bias at the limits, with its Monte Carlo standard error. Refitted: the bias of "
    "the main table. The corollary says that the paper's bound is at most IPS's if its premise, "
    "0 ≤ ê ≤ 2e on every cell, holds."
)


def compute_records(run: RunData, options: ReportOptions) -> Iterator[TheoryCheck]:
    """Yield a check for each series of `run` with a theory. No field of `options` affects them."""
    for series in run.series:
        if series.metadata.theory:
            yield check_theory(series)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each loss of `run`, with a row for each series that has a theory."""
    formatter = SeriesFormatter(run)
    for loss_run in run.filter_series(attrgetter("theory")).split_by_loss():
        checks = list(compute_records(loss_run, options))
        caption = (
            "The bias lemma, the variance and the corollary, in percent of the truth "
            f"({describe_run(loss_run)})."
        )
        rows = [_build_row(check, formatter) for check in checks]
        notes = [_LEGEND, *build_oracle_notes(checks)]
        yield Table(caption, [*formatter.header, *_COLUMNS], rows, notes)


def _build_row(check: TheoryCheck, formatter: SeriesFormatter) -> list[Cell]:
    return [
        *formatter.format_key_cells(check),
        create_percent_cell(check.lemma_bias, check.truth, signed=True),
        create_percent_error_cell(check.held_bias, check.held_bias_mcse, check.truth, signed=True),
        create_percent_cell(check.refitted_bias, check.truth, signed=True),
        create_percent_cell(check.formula_std, check.truth),
        create_percent_cell(check.held_std, check.truth),
        _BOOLEAN_LABELS[check.premise],
        _BOOLEAN_LABELS[check.bound_at_most_ips],
    ]
