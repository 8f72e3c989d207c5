"""The tables of an evaluation."""

from collections.abc import Iterator, Sequence

from mnarbench.errors import format_count
from mnarbench.estimation.estimators.catalogue import ESTIMATORS
from mnarbench.evaluation.ranking_tables import (
    build_exponent_tables,
    build_logged_tables,
    build_segment_tables,
)
from mnarbench.evaluation.records import (
    Calibration,
    Diagnostics,
    EvaluationResult,
    Interval,
    Sensitivity,
    group_by_metric,
    select_intervals,
)
from mnarbench.evaluation.table_parts import (
    build_grid_tables,
    create_interval_cell,
    describe_verdicts,
    describe_withheld_intervals,
    format_interval,
    select_decimals,
)
from mnarbench.evaluation.verdicts import sort_best_first
from mnarbench.metrics.base import Metric
from mnarbench.metrics.ranking import is_pooled_recall
from mnarbench.metrics.registry import get_metric
from mnarbench.reporting.document import (
    Cell,
    NumberCell,
    Table,
    capitalize_first,
    create_count_cell,
    create_number_cell,
    create_p_value_cell,
)

ANSWER_DESCRIPTIONS = {
    "Combined": "the random sample, sharpened by errors that were imputed from the log",
    "Random sample": "the random sample",
    "SNDR": "the self-normalised doubly robust estimator",
    "SNIPS": "self-normalised inverse propensity scoring",
    "IPS": "inverse propensity scoring",
}


def build_tables(result: EvaluationResult) -> Iterator[Table]:
    """Yield the tables of `result`: those of each answer first, and the diagnostics last."""
    for metric_name, answer in group_by_metric(result.answer).items():
        yield from _build_metric_tables(result, answer, get_metric(metric_name))
    yield from build_logged_tables(result)
    yield from build_exponent_tables(result)
    yield from build_segment_tables(result)
    if len(result.weights):
        yield _build_diagnostics_table(result.diagnostics, result.positives_only)


def _build_metric_tables(
    result: EvaluationResult, answer: Sequence[Interval], metric: Metric
) -> Iterator[Table]:
    decimals = select_decimals(answer)
    yield _build_answer_table(result, answer, metric, decimals)

    displayed_estimates = []
    for estimator_name in result.displayed_estimators:
        displayed_estimates += select_intervals(result.estimates, metric.name, estimator_name)
    yield from build_grid_tables(
        {(interval.estimator, interval.model): interval for interval in displayed_estimates},
        "Estimator",
        f"{metric.title} by estimator",
        decimals,
        describe_withheld_intervals(displayed_estimates),
    )

    ranges = [record for record in result.sensitivity if record.loss == metric.name]
    has_ranges = any(record.lowest is not None for record in ranges)
    if has_ranges and not ESTIMATORS[ranges[0].estimator].reads_random_sample:
        yield _build_sensitivity_table(ranges, metric, decimals)

    if "Calibrated" in result.displayed_estimators and result.calibration:
        calibrations = [record for record in result.calibration if record.loss == metric.name]
        yield _build_calibration_table(calibrations, metric)


def _build_answer_table(
    result: EvaluationResult, answer: Sequence[Interval], metric: Metric, decimals: int
) -> Table:
    diagnostics = result.diagnostics
    estimator_name = answer[0].estimator
    verdicts = [verdict for verdict in result.verdicts if verdict.loss == metric.name]
    sorted_answer = sort_best_first(answer, metric)
    header = ["Model", metric.title]
    rows: list[list[Cell]] = [
        [interval.model, create_interval_cell(interval, decimals)] for interval in sorted_answer
    ]
    if verdicts:
        header.append("Difference from the best")
        rows[0].append(NumberCell(""))
        for row, verdict in zip(rows[1:], verdicts, strict=True):
            numbers = (verdict.difference, verdict.low, verdict.high)
            row.append(format_interval(*numbers, decimals, is_signed=True))
    logged = {row.model: row.estimate for row in result.logged_metrics if row.metric == metric.name}
    if logged:
        header.append("Logged")
        for row, interval in zip(rows, sorted_answer, strict=True):
            row.append(create_number_cell(logged[interval.model], decimals))

    notes = [
        *describe_verdicts(verdicts),
        *describe_withheld_intervals(answer),
        *_select_notes(result, metric.name),
    ]
    if diagnostics.left_out:
        excluded_ratings = format_count(diagnostics.left_out, "rating")
        notes.append(f"Left out: {excluded_ratings} that a model was fitted to.")
    if not ESTIMATORS[estimator_name].reads_random_sample:
        notes.append("The intervals hold if the propensities are right.")
    direction = "higher" if metric.higher_is_better else "lower"
    title = f"pooled {metric.title}" if is_pooled_recall(metric) else metric.title
    origin = format_count(diagnostics.observed, "click" if result.positives_only else "rating")
    if len(result.weights):
        origin = f"from {origin} with propensities {diagnostics.propensities}"
    else:
        origin = f"beside {origin} without propensities"
    caption = (
        f"{capitalize_first(title)} over {diagnostics.population}, with 95% intervals; "
        f"{direction} is better. By {ANSWER_DESCRIPTIONS[estimator_name]} ({estimator_name}), "
        f"{origin}."
    )
    return Table(caption, header, rows, notes)


def _select_notes(result: EvaluationResult, metric_name: str) -> Iterator[str]:
    """Yield the notes on `metric_name`. The first answer also gets those that concern no answer."""
    answered_names = list(group_by_metric(result.answer))
    for note in result.notes:
        names = [name for name in result.metrics_by_note.get(note, ()) if name in answered_names]
        if metric_name in (names or answered_names[:1]):
            yield note


def _build_sensitivity_table(ranges: Sequence[Sensitivity], metric: Metric, decimals: int) -> Table:
    caption = (
        f"The range of {ranges[0].estimator} for {metric.title}, with its sampling error, if each "
        f"weight may be off by a factor of {ranges[0].gamma:g}."
    )
    rows: list[list[Cell]] = [
        [
            record.model,
            create_number_cell(record.lowest, decimals),
            create_number_cell(record.highest, decimals),
        ]
        for record in ranges
    ]
    return Table(caption, ["Model", "Lowest", "Highest"], rows)


def _build_calibration_table(calibrations: Sequence[Calibration], metric: Metric) -> Table:
    caption = (
        f"Calibrated for {metric.title}: the test of its assumption, and what the data decide."
    )
    header = ["Model", "p-value", "Weights follow the prediction", "From the data"]
    rows: list[list[Cell]] = [
        [
            record.model,
            create_p_value_cell(record.p_value),
            "yes" if record.follows_prediction else "no",
            NumberCell(f"{record.from_data:z.0%}"),
        ]
        for record in calibrations
    ]
    return Table(caption, header, rows)


def _build_diagnostics_table(diagnostics: Diagnostics, positives_only: bool) -> Table:
    ratio_label = "Σw / N, the share of relevant cells" if positives_only else "Σw / N"
    rows: list[list[Cell]] = [
        ["Logged cells", create_count_cell(diagnostics.observed)],
        ["Effective sample size", create_count_cell(round(diagnostics.effective_sample_size))],
        ["Largest weight", NumberCell(f"{diagnostics.largest_weight:,.1f}")],
        [ratio_label, create_number_cell(diagnostics.weight_ratio, 3)],
        [f"Weights above the cap of {diagnostics.cap:,.1f}", create_count_cell(diagnostics.capped)],
    ]
    if diagnostics.floor:
        label = f"Propensities raised to {diagnostics.floor:g}"
        rows.append([label, create_count_cell(diagnostics.raised_to_floor)])
    if diagnostics.lowered_to_one:
        label = "Fitted propensities lowered to 1"
        rows.append([label, create_count_cell(diagnostics.lowered_to_one)])
    for model_name, filled_count in diagnostics.filled.items():
        rows.append([f"Predictions filled in {model_name}", create_count_cell(filled_count)])
    return Table("Diagnostics of the weights, w = 1 / propensity.", ["Measure", "Value"], rows)
