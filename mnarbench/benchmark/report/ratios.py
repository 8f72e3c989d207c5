"""The formatting of RMSE ratios, which the sections `summary` and `points` and their maps share."""

import math

from mnarbench.benchmark.analysis.ranking import MIN_RELATIVE_RMSE, RankingRecord
from mnarbench.benchmark.report.notes import build_oracle_notes
from mnarbench.reporting.document import (
    MISSING_TEXT,
    NumberCell,
    capitalize_first,
    format_fixed,
    mark_best_cells,
)

RATIO_NOTE = (
    "Means of ratios are geometric. An RMSE below "
    f"{100 * MIN_RELATIVE_RMSE:g}% of the truth counts as {100 * MIN_RELATIVE_RMSE:g}%."
)


def format_ratio(ratio: float | None) -> str:
    """Format `ratio` with three digits, or with more if it is 1,000 or above."""
    if ratio is None or math.isnan(ratio):
        return MISSING_TEXT
    if ratio < 9.995:
        return format_fixed(ratio, 2)
    if ratio < 99.95:
        return format_fixed(ratio, 1)
    return format_fixed(ratio, 0)


def prefix_group(group: str | None, caption: str) -> str:
    """Return `caption` after the name of its `group` of worlds, if it has one."""
    if group is None:
        return caption
    return f"{capitalize_first(group)}: {caption}"


def create_ratio_cells(
    ratios: list[float | None], records: list[RankingRecord]
) -> list[NumberCell]:
    """Return a cell for each of `ratios`, with the best two marked.

    Args:
        ratios: One ratio for each estimator.
        records: The estimators, in the same order. Oracles are never marked.
    """
    cells = [NumberCell(format_ratio(ratio)) for ratio in ratios]
    ranking_values = [
        None if record.oracle else ratio for ratio, record in zip(ratios, records, strict=True)
    ]
    return mark_best_cells(cells, ranking_values)


def build_ratio_oracle_notes(records: list[RankingRecord]) -> list[str]:
    """Return the note on oracles for a table of ratios, if one of `records` is about an oracle."""
    return [f"{note} It never sets the best." for note in build_oracle_notes(records)]
