"""Format-independent tables and pages, and the formatting of their cells."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

FORMATS = ("table", "markdown", "latex", "csv", "json", "html")
MISSING_TEXT = "n/a"
ORACLE_MARK = "†"
ORACLE_NOTE = f"{ORACLE_MARK} An oracle: it reads unobserved ratings, so no real log can give it."

_TIE_MARK = "="
_UNCERTAIN_TIE_MARK = "?"
_MAX_FIXED_POINT_VALUE = 1e9


class NumberCell(NamedTuple):
    """A table cell with a number. Any other cell is a `str`, and may be a user's text.

    Attributes:
        text: The formatted number.
        rank: 1 for the best value and 2 for the second best, as `mark_best_cells` sets it.
        marks: A character for the outcome of each paired test.
    """

    text: str
    rank: int | None = None
    marks: str = ""

    def apply_rank_template(self, text: str, best_template: str, second_template: str) -> str:
        """Insert `text` into the %-template for this cell's rank. Without a rank, return it."""
        if self.rank == 1:
            return best_template % text
        if self.rank == 2:
            return second_template % text
        return text


Cell = str | NumberCell


@dataclass
class Table:
    """A table before rendering. Each row has a cell for each entry of `header`.

    Attributes:
        notes: Sentences that follow the table.
        ranked_by: The words after "best" in the legend of the marks, such as "by RMSE".
        column_groups: For each column, a heading that it shares with its neighbors, or "". The list
            is empty if there are no groups.
        label: The name by which a LaTeX document refers to the table, or "" for none.
    """

    caption: str
    header: list[str]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)
    ranked_by: str = ""
    column_groups: list[str] = field(default_factory=list)
    label: str = ""

    def list_group_spans(self) -> list[tuple[str, int]]:
        """The heading and the column count of each run of equal `column_groups`."""
        return [(group, len(list(columns))) for group, columns in groupby(self.column_groups)]

    def list_full_headings(self, separator: str) -> list[str]:
        """`header`, with each heading after that of its group and `separator`."""
        if not self.column_groups:
            return self.header
        return [
            group + separator + heading if group else heading
            for group, heading in zip(self.column_groups, self.header, strict=True)
        ]

    @property
    def is_numeric_column(self) -> list[bool]:
        """For each column, whether it contains a number and is therefore right-aligned."""
        return [
            any(isinstance(row[column_index], NumberCell) for row in self.rows)
            for column_index in range(len(self.header))
        ]

    @property
    def number_cells(self) -> list[NumberCell]:
        """The cells that contain numbers."""
        return [cell for row in self.rows for cell in row if isinstance(cell, NumberCell)]

    def list_footnotes(
        self, best_label: str = "Bold:", second_label: str = "underlined:"
    ) -> list[str]:
        """A legend of the ranks and marks that occur, if any, followed by the notes.

        Args:
            best_label, second_label: How the output format highlights ranks 1 and 2.
        """
        cells = self.number_cells
        ranks = {cell.rank for cell in cells}
        marks = "".join(cell.marks for cell in cells)
        legend = []
        if 1 in ranks:
            legend.append(f"{best_label} best {self.ranked_by}".strip())
        if 2 in ranks:
            legend.append(f"{second_label} second best")
        if _TIE_MARK in marks:
            legend.append(f"{_TIE_MARK} a paired test cannot tell it from the best")
        if _UNCERTAIN_TIE_MARK in marks:
            legend.append(
                f"{_UNCERTAIN_TIE_MARK} not clearly worse than the best, but behind one that is"
            )
        if not legend:
            return self.notes
        return ["; ".join(legend) + ".", *self.notes]


class Picture(NamedTuple):
    """A rendered chart."""

    caption: str
    png: bytes
    width_inches: float


@dataclass
class Page:
    """A complete report. Only HTML shows its title, pictures and settings."""

    title: str
    tables: Sequence[Table]
    pictures: Sequence[Picture] = ()
    settings: Mapping[str, object] | None = None


def mark_best_cells(
    cells: Sequence[NumberCell], values: Sequence[float | None], higher_is_better: bool = False
) -> list[NumberCell]:
    """Set the ranks of the best and the second best of some cells, such as a column.

    Args:
        cells: The cells. Those with equal text share a rank.
        values: The value that each cell is ranked by. None excludes it from the ranking.
        higher_is_better: Whether the largest value is the best.

    Returns:
        The cells in the same order. The only one of one and the second of two get no rank, since
        they are also the worst.
    """
    entries = [
        (value, cell.text) for value, cell in zip(values, cells, strict=True) if value is not None
    ]
    entries.sort(reverse=higher_is_better)
    distinct_texts = list(dict.fromkeys(text for _, text in entries))
    rank_count = min(2, len(entries) - 1)
    rank_by_text = {text: rank for rank, text in enumerate(distinct_texts[:rank_count], 1)}
    return [
        cell if value is None else cell._replace(rank=rank_by_text.get(cell.text))
        for cell, value in zip(cells, values, strict=True)
    ]


def get_tie_marks(ties: Iterable[tuple[str, bool]]) -> dict[str, str]:
    """Map each name to its mark: "=" or "?" for a tie with the best, and otherwise "".

    Args:
        ties: Each name and whether it ties with the best, from better to worse values. A tie that
            follows a significantly worse entry gets "?".
    """
    marks = {}
    tie_mark = _TIE_MARK
    for name, is_tie in ties:
        if is_tie:
            marks[name] = tie_mark
        else:
            marks[name] = ""
            tie_mark = _UNCERTAIN_TIE_MARK
    return marks


def format_fixed(value: float | None, decimals: int, signed: bool = False) -> str:
    """`value` with `decimals` decimals, and a plus sign if `signed`. From 1e9, with an exponent."""
    if value is None or math.isnan(value):
        return MISSING_TEXT
    sign_spec = "+" if signed else ""
    precision_spec = f"{decimals}f" if abs(value) < _MAX_FIXED_POINT_VALUE else "1e"
    return f"{value:{sign_spec}z.{precision_spec}}".replace("inf", "∞")


def create_number_cell(value: float | None, decimals: int, signed: bool = False) -> NumberCell:
    """A cell with `value`, `decimals` and `signed` as `format_fixed` takes them."""
    return NumberCell(format_fixed(value, decimals, signed))


def format_plus_minus(
    value: float | None, spread: float | None, decimals: int, signed: bool = False
) -> str:
    """The text "`value` ± `spread`", with `decimals` and `signed` as for `format_fixed`."""
    if value is None:
        return MISSING_TEXT
    return f"{format_fixed(value, decimals, signed)} ± {format_fixed(spread, decimals)}"


def create_percent_cell(value: float | None, reference: float, signed: bool = False) -> NumberCell:
    """A cell with `value` as a percentage of |`reference`|, and a plus sign if `signed`."""
    if value is None or not reference:
        return NumberCell(MISSING_TEXT)
    return create_number_cell(100 * value / abs(reference), 2, signed)


def create_percent_error_cell(
    value: float | None, stderr: float | None, reference: float, signed: bool = False
) -> NumberCell:
    """Like `create_percent_cell`, followed by the percentage for `stderr` in parentheses."""
    value_text = create_percent_cell(value, reference, signed).text
    stderr_text = create_percent_cell(stderr, reference).text
    return NumberCell(f"{value_text} ({stderr_text})")


def format_partial_share(share: float | None) -> str:
    """A suffix such as " [40%]" for a `share` between 0 and 1. It never rounds to 0% or 100%."""
    if not share or not share < 1:
        return ""
    clamped_share = min(max(share, 0.01), 0.99)
    return f" [{clamped_share:.0%}]"


def create_p_value_cell(p_value: float | None) -> NumberCell:
    """A cell with `p_value` to three decimals."""
    if p_value is not None and p_value < 0.001:
        return NumberCell("<0.001")
    return create_number_cell(p_value, 3)


def create_count_cell(count: int | None) -> NumberCell:
    """A cell with `count`, with thousands separators."""
    return NumberCell(MISSING_TEXT if count is None else f"{count:,}")


def capitalize_first(text: str) -> str:
    """`text` with an uppercase first letter. Unlike `str.capitalize`, this preserves "RMSE"."""
    return text[:1].upper() + text[1:]


def format_estimator_name(name: str, oracle: bool) -> str:
    """An estimator's `name`, followed by `ORACLE_MARK` if it is an `oracle`."""
    return name + ORACLE_MARK if oracle else name


def format_setting(value: object) -> str:
    """The `value` of a setting as text. A float has at most ten significant digits."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_setting, value))}]"
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value)
