"""The section `published`: the measured values beside those that the study cites."""

from collections.abc import Iterator
from dataclasses import replace

from mnarbench.benchmark.analysis.published import PublishedComparison, compare_with_published
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run
from mnarbench.benchmark.report.notes import build_oracle_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import (
    Cell,
    NumberCell,
    Table,
    format_fixed,
    format_plus_minus,
)

_UNIT_DESCRIPTIONS = {
    "unsigned-percent": "|bias| ± standard deviation in percent of the truth",
    "relative-bias": "bias as a share of the truth",
    "estimate": "the estimate, mean ± standard deviation",
}


def compute_records(run: RunData, options: ReportOptions) -> list[PublishedComparison]:
    """Return the comparisons of `run` with its study. No field of `options` affects them."""
    return compare_with_published(run)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield one table, with a row for each published figure that `run` has measured."""
    comparisons = compute_records(run, options)
    published = run.study.published
    assert published is not None
    loss_series = [series for series in run.series if series.metadata.loss == published.loss]
    run_description = describe_run(replace(run, series=loss_series))
    unit_description = _UNIT_DESCRIPTIONS[published.unit]
    caption = f"Ours beside {published.source}: {unit_description} ({run_description})."

    formatter = SeriesFormatter(run)
    header = [*formatter.header, "Ours", published.heading, "Difference"]
    rows = [_build_row(comparison, published.decimals, formatter) for comparison in comparisons]
    notes = build_oracle_notes(comparisons)
    if published.note:
        notes.append(published.note)
    if run.overrides:
        notes.append("This run overrides settings of the study, so it need not match the paper.")
    yield Table(caption, header, rows, notes)


def _build_row(
    comparison: PublishedComparison, decimals: int, formatter: SeriesFormatter
) -> list[Cell]:
    shows_sign = comparison.unit == "relative-bias"
    difference = format_fixed(comparison.difference, decimals + 1, signed=True)
    if comparison.published_std is None:
        measured = format_fixed(comparison.ours, decimals, shows_sign)
        published = format_fixed(comparison.published, decimals, shows_sign)
    else:
        measured = format_plus_minus(comparison.ours, comparison.our_std, decimals, shows_sign)
        published = format_plus_minus(
            comparison.published, comparison.published_std, decimals, shows_sign
        )
        difference += f" / {format_fixed(comparison.std_difference, decimals + 1, signed=True)}"
    return [
        *formatter.format_key_cells(comparison),
        NumberCell(measured),
        NumberCell(published),
        NumberCell(difference),
    ]
