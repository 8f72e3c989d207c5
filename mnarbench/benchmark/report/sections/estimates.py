"""The section `estimates`, the main table: one measure of each estimator in each world."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from mnarbench.benchmark.analysis.measures import BIAS_AND_STD, MEASURES, Measure
from mnarbench.benchmark.analysis.performance import Performance
from mnarbench.benchmark.analysis.ties import get_ranking_value, iter_ties_with_best
from mnarbench.benchmark.report.labels import (
    describe_run,
    format_estimator_labels,
    format_measure_title,
)
from mnarbench.benchmark.report.notes import build_interval_notes, build_run_notes
from mnarbench.benchmark.report.options import ReportOptions
from mnarbench.benchmark.report.point_labels import PointFormatter
from mnarbench.benchmark.store.records import RunData, Series, SeriesMetadata
from mnarbench.errors import format_count
from mnarbench.reporting.document import (
    MISSING_TEXT,
    ORACLE_NOTE,
    Cell,
    NumberCell,
    Table,
    create_number_cell,
    format_fixed,
    format_partial_share,
    format_plus_minus,
    get_tie_marks,
    mark_best_cells,
)
lazy from mnarbench.benchmark.analysis.estimates import PerformanceRecord, build_performance_records

MAX_ESTIMATOR_COLUMNS = 8  # More would not fit across a page, so the table is transposed.
_INTERVAL_ATTRIBUTES = "coverage", "width", "relative_width"
_NOT_RUN_CELL = NumberCell("not run")


class _WorldCells(NamedTuple):
    """The part of the table that belongs to one world."""

    metadata: SeriesMetadata  # of one of its series
    estimator_cells: dict[str, NumberCell]
    undefined_counts: Counter[str]  # by estimator, the number of trials that gave no estimate
    interval_fractions: list[float]  # by estimator; empty unless the measure is about intervals

    @property
    def truth_cell(self) -> NumberCell:
        return create_number_cell(self.metadata.truth, 4)

    def get_estimator_cell(self, estimator: str) -> NumberCell:
        return self.estimator_cells.get(estimator, _NOT_RUN_CELL)


def compute_records(run: RunData, options: ReportOptions) -> Iterator[PerformanceRecord]:
    """Yield all measures of each series of `run`. No field of `options` affects them."""
    for block in run.group_by_block():
        yield from build_performance_records(block)


def build_tables(run: RunData, options: ReportOptions) -> Iterator[Table]:
    """Yield a table of `options.measure` for each loss of `run`."""
    for loss_run in run.split_by_loss():
        yield _build_table(loss_run, options)


def _build_table(run: RunData, options: ReportOptions) -> Table:
    measure = MEASURES[options.measure] if options.measure else BIAS_AND_STD
    worlds = [_build_world_cells(block, measure, options) for block in run.group_by_block()]
    estimator_labels = format_estimator_labels(run)
    point_formatter = PointFormatter(run.vary)
    scenarios = run.scenarios

    transpose = options.transpose
    if transpose is None:
        transpose = len(estimator_labels) > max(MAX_ESTIMATOR_COLUMNS, len(scenarios))
    if transpose:
        header = [*point_formatter.header, "Estimator", *scenarios]
        rows = list(_iter_estimator_rows(worlds, estimator_labels, scenarios, point_formatter))
    else:
        header = [*point_formatter.header, "Scenario", "Truth", *estimator_labels.values()]
        rows = list(_iter_world_rows(worlds, estimator_labels, point_formatter))

    notes = []
    ranked_by = f"by {options.ranking_measure.title}"
    if run.oracles:
        notes.append(ORACLE_NOTE)
        ranked_by += ", oracles apart"
    published = run.study.published
    if published and not run.vary and not options.measure:
        mentions_estimator = not estimator_labels.keys().isdisjoint(published.note.split())
        if mentions_estimator:
            notes.append(published.note)
    notes += _iter_missing_value_notes(run, worlds, measure)
    notes += _iter_unreached_cap_notes(run.series)
    notes += build_run_notes(run)

    caption = f"{_describe_cells(measure, options.unsigned)} ({describe_run(run)})."
    return Table(caption, header, rows, notes, ranked_by)


def _build_world_cells(
    block: list[Series], measure: Measure, options: ReportOptions
) -> _WorldCells:
    performances = [Performance(series) for series in block]
    ranked_cells = mark_best_cells(
        [_create_cell(performance, measure, options.unsigned) for performance in performances],
        [get_ranking_value(performance, options.ranking_measure) for performance in performances],
    )
    tie_marks = get_tie_marks(iter_ties_with_best(performances, options.ranking_measure))
    estimator_cells = {}
    undefined_counts = Counter[str]()
    for performance, cell in zip(performances, ranked_cells, strict=True):
        estimator = performance.metadata.estimator
        if cell.rank != 1:
            cell = cell._replace(marks=tie_marks.get(estimator, ""))
        estimator_cells[estimator] = cell
        undefined_counts[estimator] = performance.undefined_count
    interval_fractions = []
    if measure.attribute in _INTERVAL_ATTRIBUTES:
        interval_fractions = [performance.interval_fraction for performance in performances]
    return _WorldCells(block[0].metadata, estimator_cells, undefined_counts, interval_fractions)


def _create_cell(performance: Performance, measure: Measure, unsigned: bool) -> NumberCell:
    value, margin = measure.get_value_and_margin(performance)
    suffix = ""
    if measure.attribute in _INTERVAL_ATTRIBUTES:
        suffix = format_partial_share(performance.interval_fraction)
    if value is None:
        return NumberCell(MISSING_TEXT + suffix)
    is_bias = measure.attribute == "bias"
    if is_bias and unsigned:
        value = abs(value)
    shows_sign = is_bias and not unsigned
    decimals = measure.unit.decimals
    if measure.std_attribute:
        return NumberCell(format_plus_minus(value, margin, decimals, shows_sign))

    text = f"{format_fixed(value, decimals, shows_sign)} ({format_fixed(margin, decimals)})"
    return NumberCell(text + suffix)


def _iter_world_rows(
    worlds: list[_WorldCells], estimator_labels: dict[str, str], point_formatter: PointFormatter
) -> Iterator[list[Cell]]:
    """Yield a row for each world, with a column for the truth and for each estimator."""
    for world in worlds:
        point_cells = point_formatter.format_cells(world.metadata.settings)
        estimator_cells = [world.get_estimator_cell(estimator) for estimator in estimator_labels]
        yield [*point_cells, world.metadata.scenario, world.truth_cell, *estimator_cells]


def _iter_estimator_rows(
    worlds: list[_WorldCells],
    estimator_labels: dict[str, str],
    scenarios: list[str],
    point_formatter: PointFormatter,
) -> Iterator[list[Cell]]:
    """Yield for each sweep point a row of truths and a row for each estimator, by scenario."""
    for _, group in groupby(worlds, attrgetter("metadata.key.point")):
        point_worlds = list(group)
        point_cells = point_formatter.format_cells(point_worlds[0].metadata.settings)
        worlds_by_scenario = {world.metadata.scenario: world for world in point_worlds}
        columns = [worlds_by_scenario.get(scenario) for scenario in scenarios]
        truth_cells = [world.truth_cell if world else _NOT_RUN_CELL for world in columns]
        yield [*point_cells, "Truth", *truth_cells]
        for estimator, label in estimator_labels.items():
            cells = [
                world.get_estimator_cell(estimator) if world else _NOT_RUN_CELL for world in columns
            ]
            yield [*point_cells, label, *cells]


def _describe_cells(measure: Measure, unsigned: bool) -> str:
    """Return the start of the caption, which says what each cell contains."""
    title = format_measure_title(measure, unsigned)
    unit = measure.unit.caption_phrase
    if measure is BIAS_AND_STD:
        return f"{title} ± standard deviation, {unit}"
    if measure.std_attribute:
        return f"{title}, mean ± standard deviation, {unit}"
    return f"{title} {unit}, with its Monte Carlo standard error in brackets"


def _iter_missing_value_notes(
    run: RunData, worlds: list[_WorldCells], measure: Measure
) -> Iterator[str]:
    """Yield the reasons why values are missing, or are computed from only some of the trials."""
    cells = (cell for world in worlds for cell in world.estimator_cells.values())
    has_missing_value = any(cell.text.startswith(MISSING_TEXT) for cell in cells)
    yield from build_interval_notes(
        [fraction for world in worlds for fraction in world.interval_fractions],
        lacks_coverage=has_missing_value and measure.attribute == "coverage",
    )

    undefined_counts = sum((world.undefined_counts for world in worlds), Counter[str]())
    if undefined_counts:
        entries = [f"{estimator} {count:,}" for estimator, count in undefined_counts.items()]
        yield f"Trials left out for giving no estimate: {', '.join(entries)}."

    zero_truth_scenarios = dict.fromkeys(
        series.metadata.scenario for series in run.series if not series.metadata.truth
    )
    if zero_truth_scenarios and measure.unit.is_relative:
        scenario_count = format_count(len(zero_truth_scenarios), "scenario")
        yield (
            f"{MISSING_TEXT}: the truth is 0 in {scenario_count} "
            f"({', '.join(zero_truth_scenarios)}), so there is no percentage of it. "
            "--measure estimate gives the estimates themselves."
        )

    if any(series.trial_count == 1 for series in run.series):
        yield f"{MISSING_TEXT}: a single trial has no standard deviation."


def _iter_unreached_cap_notes(all_series: list[Series]) -> Iterator[str]:
    """Yield a note for each estimator whose cap or threshold changes no weight in some world."""
    binding_estimators = {series.metadata.estimator for series in all_series if series.binds}
    nonbinding_row_counts = Counter(
        series.metadata.estimator for series in all_series if series.binds is False
    )
    for estimator, row_count in nonbinding_row_counts.items():
        scope = ""
        if estimator in binding_estimators:
            scope = f" in {format_count(row_count, 'row')}"
        yield f"The cap or threshold of {estimator} never binds{scope}: no weight exceeds it."
