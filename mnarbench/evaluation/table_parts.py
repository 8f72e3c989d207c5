"""The cells, grids and notes that the tables of an evaluation share."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

import numpy as np

from mnarbench.evaluation.records import Interval, Verdict
from mnarbench.reporting.document import MISSING_TEXT, Cell, NumberCell, Table, format_fixed

# The number of interval columns in one table. Further ones continue in the next table.
MAX_MODEL_COLUMNS = 3
MAX_OTHER_COLUMNS = 4


def select_decimals(answer: Sequence[Interval]) -> int:
    """Return 4, or enough decimals for three significant digits of smaller estimates."""
    magnitude = float(np.median([abs(interval.estimate) for interval in answer])) or 1
    return min(max(4, 2 - math.floor(math.log10(magnitude))), 12)


def describe_verdicts(verdicts: Sequence[Verdict], is_weighted: bool = True) -> Iterator[str]:
    """Yield notes on the models that the best one beats, and on those that may be best.

    `is_weighted` is whether `verdicts` are about estimates, and not about logged metrics.
    """
    if not verdicts:
        return
    best_model = verdicts[0].better
    undecided = [verdict for verdict in verdicts if not verdict.decided]
    tied_models = [verdict.worse for verdict in undecided if verdict.low is not None]
    untested_models = [verdict.worse for verdict in undecided if verdict.low is None]
    beaten_models = [verdict.worse for verdict in verdicts if verdict.decided]
    if beaten_models:
        gammas = [verdict.gamma for verdict in verdicts if verdict.gamma]
        if gammas:
            caveat = f"Weights that are off by a factor of {min(gammas):.2f} could change that."
        else:
            caveat = "No error in the weights could change that."
        claim = f"{best_model} is better than {', '.join(beaten_models)}."
        yield f"{claim} {caveat}" if is_weighted else claim
    if tied_models:
        yield (
            f"These data cannot tell {best_model} from {', '.join(tied_models)}, so any of these "
            f"{len(tied_models) + 1} models may be the best."
        )
    if untested_models:
        yield (
            f"{best_model} was not tested against {', '.join(untested_models)}: a difference "
            f"without an interval gives no verdict."
        )
    if len(verdicts) > 1:
        yield f"The differences allow for comparing all {len(verdicts) + 1} models with each other."


def describe_withheld_intervals(intervals: Sequence[Interval]) -> list[str]:
    """Return a note for each reason why some of `intervals` are withheld."""
    estimators_by_reason: dict[str, list[str]] = defaultdict(list)
    for interval in intervals:
        if interval.withheld:
            estimators_by_reason[interval.withheld].append(interval.estimator)
    return [
        f"No interval for {', '.join(dict.fromkeys(estimator_names))}: {reason}."
        for reason, estimator_names in estimators_by_reason.items()
    ]


def summarize_verdicts(verdicts: Sequence[Verdict]) -> str:
    """Return the models that may be best by `verdicts`, for a table's cell."""
    if not verdicts:
        return ""
    tied_models = [verdict.worse for verdict in verdicts if not verdict.decided]
    return " or ".join([verdicts[0].better, *tied_models])


def build_grid_tables(
    intervals: Mapping[tuple[str, str], Interval],
    row_heading: str,
    caption: str,
    decimals: int,
    notes: Sequence[str],
    best_by_row: Mapping[str, str] | None = None,
) -> Iterator[Table]:
    """Yield tables with a column for each model or, if there are many, a row for each.

    Args:
        intervals: By the name of the row, such as an estimator's, and that of the model.
        row_heading: The heading of the rows' names.
        caption: The caption without its end.
        decimals: The number of decimals.
        notes: The notes below the last table.
        best_by_row: The entries of a further column that names the best models.
    """
    cells: dict[tuple[str, str], Cell] = {
        key: create_interval_cell(interval, decimals) for key, interval in intervals.items()
    }
    row_names = list(dict.fromkeys(row_name for row_name, _ in intervals))
    model_names = list(dict.fromkeys(model for _, model in intervals))
    has_best = bool(best_by_row) and len(model_names) > 1
    if len(model_names) > max(len(row_names), MAX_MODEL_COLUMNS) and not has_best:
        cells = {(model, row_name): cell for (row_name, model), cell in cells.items()}
        column_groups = list(batched(row_names, MAX_OTHER_COLUMNS, strict=False))
        row_heading = "Model"
        row_names = model_names
    else:
        column_groups = list(batched(model_names, MAX_MODEL_COLUMNS, strict=False))

    missing_cell = NumberCell(MISSING_TEXT)
    for table_number, column_names in enumerate(column_groups, 1):
        header = [row_heading, *column_names]
        rows: list[list[Cell]] = [
            [row_name, *(cells.get((row_name, name), missing_cell) for name in column_names)]
            for row_name in row_names
        ]
        is_last_table = table_number == len(column_groups)
        if best_by_row and has_best and is_last_table:
            header.append("Best")
            for row, row_name in zip(rows, row_names, strict=True):
                row.append(best_by_row.get(row_name, ""))
        caption_end = "with 95% intervals" if table_number == 1 else "continued"
        yield Table(
            f"{caption}, {caption_end}.", header, rows, list(notes) if is_last_table else []
        )


def create_interval_cell(interval: Interval, decimals: int) -> NumberCell:
    """Return `interval` as a cell with `decimals` decimals."""
    return format_interval(interval.estimate, interval.low, interval.high, decimals)


def format_interval(
    estimate: float, low: float | None, high: float | None, decimals: int, is_signed: bool = False
) -> NumberCell:
    """Return "estimate [low, high]" with `decimals` decimals, and plus signs if `is_signed`."""
    estimate_text = format_fixed(estimate, decimals, is_signed)
    if low is None:
        return NumberCell(f"{estimate_text} [{MISSING_TEXT}]")
    low_text = format_fixed(low, decimals, is_signed)
    high_text = format_fixed(high, decimals, is_signed)
    return NumberCell(f"{estimate_text} [{low_text}, {high_text}]")
