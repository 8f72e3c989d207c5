"""The tables of the logged metrics, of the popularity exponents and of the segments."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from mnarbench.errors import format_count
from mnarbench.evaluation.records import (
    LOGGED,
    EvaluationResult,
    LoggedValue,
    Verdict,
    group_by_metric,
)
from mnarbench.evaluation.table_parts import (
    build_grid_tables,
    describe_verdicts,
    describe_withheld_intervals,
    select_decimals,
    summarize_verdicts,
)
from mnarbench.metrics.registry import get_evaluation_metric, get_logged_metric
from mnarbench.reporting.document import Table, capitalize_first

_DEFINITIONS = (
    "A user's list is scored against their logged positives, as in trec_eval and ranx: recall and "
    "MAP divide by the number of those. The intervals are over the users."
)


def build_logged_tables(result: EvaluationResult) -> Iterator[Table]:
    """Yield the logged metrics of `result`, with a table for each K."""
    records_by_cutoff: dict[int, list[LoggedValue]] = defaultdict(list)
    for record in result.logged_metrics:
        records_by_cutoff[get_logged_metric(record.metric).cutoff].append(record)
    answered_names = group_by_metric(result.answer)
    general_notes = [] if result.answer else result.notes
    for records in records_by_cutoff.values():
        titles = {record.metric: get_logged_metric(record.metric).title for record in records}
        notes = []
        for name, title in titles.items():
            verdicts = [verdict for verdict in result.logged_verdicts if verdict.loss == name]
            if verdicts and name not in answered_names:
                sentences = " ".join(describe_verdicts(verdicts, is_weighted=False))
                notes.append(f"By the logged {title}: {sentences}")
        intervals = {(titles[row.metric], row.model): row.to_interval() for row in records}
        users = format_count(records[0].users, "user")
        yield from build_grid_tables(
            intervals,
            "Metric",
            f"Logged metrics, which no propensity corrects, over the {users} with a positive",
            select_decimals(list(intervals.values())),
            [*notes, _DEFINITIONS, *general_notes],
        )
        general_notes = []


def build_exponent_tables(result: EvaluationResult) -> Iterator[Table]:
    """Yield the recall of `result` at each popularity exponent, with a table for each K."""
    for name, rows in group_by_metric(result.exponents).items():
        verdicts_by_row: dict[str, list[Verdict]] = defaultdict(list)
        for verdict in result.exponent_verdicts:
            if verdict.loss == name:
                verdicts_by_row[f"a = {verdict.exponent:g}"].append(verdict)
        notes = [
            *_describe_stability(verdicts_by_row),
            "Clicks do not tell which exponent is right, if any is. For a debiased answer give "
            "--propensities, or a labelled sample from design-sample together with the --metric "
            "that it was designed for.",
            *describe_withheld_intervals(rows),
        ]
        yield from build_grid_tables(
            {(f"a = {row.exponent:g}", row.model): row for row in rows},
            "Exponent",
            f"Pooled {name} if exposure is proportional to the item's clicks to the power a",
            select_decimals(rows),
            notes,
            {label: summarize_verdicts(verdicts) for label, verdicts in verdicts_by_row.items()},
        )


def _describe_stability(verdicts_by_row: Mapping[str, Sequence[Verdict]]) -> list[str]:
    """Return a note on whether one model beats all others at every exponent."""
    if not verdicts_by_row:
        return []
    winners = {
        label: verdicts[0].better if all(verdict.decided for verdict in verdicts) else None
        for label, verdicts in verdicts_by_row.items()
    }
    distinct_winners = set(winners.values())
    if distinct_winners == {None}:
        return ["There is no verdict at any exponent: the data cannot tell the best models apart."]
    if len(distinct_winners) == 1:
        return [f"The verdict holds across the exponents: {distinct_winners.pop()} is the best."]
    clauses = []
    for winner, group in groupby(winners, winners.__getitem__):
        first_label, *other_labels = group
        span = f"from {first_label} to {other_labels[-1]}" if other_labels else f"at {first_label}"
        clauses.append(f"{winner or 'no model'} is clearly the best {span}")
    return [f"The verdict does not hold across the exponents: {'; '.join(clauses)}."]


def build_segment_tables(result: EvaluationResult) -> Iterator[Table]:
    """Yield the segments of `result`, with a table for each metric."""
    definitions = [f"{name}, {text}" for name, text in result.segment_definitions.items()]
    for name, rows in group_by_metric(result.segments).items():
        verdicts_by_segment: dict[str, list[Verdict]] = defaultdict(list)
        for verdict in result.segment_verdicts:
            if verdict.loss == name:
                verdicts_by_segment[verdict.segment].append(verdict)
        notes = [f"The segments: {'; '.join(definitions)}.", *describe_withheld_intervals(rows)]
        notes += [
            f"The estimate of {row.model} for {row.segment} is outside the metric's range. The "
            f"cause is that {row.out_of_range}."
            for row in rows
            if row.out_of_range
        ]
        if verdicts_by_segment:
            notes.append("Best lists the models that may be best, allowing for all segments.")
        title = capitalize_first(get_evaluation_metric(name).title)
        method = "as logged" if rows[0].estimator == LOGGED else f"by {rows[0].estimator}"
        yield from build_grid_tables(
            {(row.segment, row.model): row for row in rows},
            "Segment",
            f"{title} in each segment, {method}",
            select_decimals(rows),
            notes,
            {label: summarize_verdicts(group) for label, group in verdicts_by_segment.items()},
        )
