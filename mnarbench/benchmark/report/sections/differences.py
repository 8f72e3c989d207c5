"""The section `differences`: each estimator's paired difference from a baseline."""

from collections.abc import Iterator

from mnarbench.benchmark.analysis.differences import PairedComparison, compare_with_baseline
from mnarbench.benchmark.analysis.measures import DisplayUnit
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.analysis.ties import FAMILYWISE_LEVEL
from mnarbench.benchmark.report.labels import SeriesFormatter, describe_run, format_measure_title
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.store.records import RunData
from mnarbench.reporting.document import (
    MISSING_TEXT,
    ORACLE_NOTE,
    Cell,
    NumberCell,
    Table,
    create_p_value_cell,
    format_estimator_name,
    format_fixed,
)

_COLUMNS = "Difference", "95% interval", "p"


def compute_records(run: RunData, options: ReportOptions) -> Iterator[PairedComparison]:
    """Yield the comparison of each estimator with `options.baseline`, in each world of `run`."""
    assert options.baseline is not None
    for block in run.group_by_block():
        performances = [Performance(series) for series in block]
        yield from compare_with_baseline(performances, options.baseline, options.ranking_measure)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table for each loss of `run` that has `options.baseline` and another estimator."""
    measure = options.ranking_measure
    formatter = SeriesFormatter(run)
    for loss_run in run.split_by_loss():
        comparisons = list(compute_records(loss_run, options))
        if not comparisons:
            continue
        baseline = comparisons[0].baseline
        baseline_label = format_estimator_name(baseline, baseline in loss_run.oracles)
        caption = (
            f"{format_measure_title(measure, unsigned=True)} less that of {baseline_label}, "
            f"{measure.unit.caption_phrase} ({describe_run(loss_run)})."
        )
        rows = [_build_row(comparison, measure.unit, formatter) for comparison in comparisons]
        notes = [
            f"Below 0 is better than {baseline_label}. Intervals and p-values are from paired "
            "t-tests on the shared masks, with no correction for their number. The marks of a tie "
            f"with the best use the same test at {FAMILYWISE_LEVEL:.0%} divided by the number of "
            "pairs, and repeat it with rare huge errors clipped."
        ]
        if loss_run.oracles:
            notes.append(ORACLE_NOTE)
        yield Table(caption, [*formatter.header, *_COLUMNS], rows, notes)


def _build_row(
    comparison: PairedComparison, unit: DisplayUnit, formatter: SeriesFormatter
) -> list[Cell]:
    difference = _format_signed(comparison.difference, comparison.truth, unit)
    low = _format_signed(comparison.low, comparison.truth, unit)
    high = _format_signed(comparison.high, comparison.truth, unit)
    interval = MISSING_TEXT if low == MISSING_TEXT else f"[{low}, {high}]"
    return [
        *formatter.format_key_cells(comparison),
        NumberCell(difference),
        NumberCell(interval),
        create_p_value_cell(comparison.p_value),
    ]


def _format_signed(raw_value: float | None, truth: float, unit: DisplayUnit) -> str:
    """Format `raw_value`, which is in the loss's units, in `unit` and with its sign."""
    value = unit.convert_value(raw_value, truth)
    if value is None:
        return MISSING_TEXT
    # A value that rounds to 0 keeps its sign, which shows whether an interval contains 0.
    sign = "-" if value < 0 else "+"
    return sign + format_fixed(abs(value), unit.decimals)
