"""Tables as a complete LaTeX document for pdflatex."""

import re
from functools import partial
from typing import NamedTuple

from mnarbench.reporting.document import Cell, NumberCell, Page, Table
from mnarbench.reporting.formats.latex_text import escape_latex

_ROWS_PER_PAGE = 35
_MAX_NOTES_IN_FLOAT = 10  # More could overflow the page, so they follow the float as body text.
_MAX_CELL_LENGTH = 80  # characters; longer text is wrapped
# The approximate widths of one column of a two-column paper and of both, in a small font.
_CHARACTERS_PER_COLUMN = 56
_CHARACTERS_PER_PAGE = 120
_UNSAFE_LABEL_TEXT = re.compile(r"[^A-Za-z0-9-]+")

_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
% A table pasted into a paper needs these two lines.
\usepackage[T1]{fontenc}
\usepackage{booktabs,graphicx}
\begin{document}"""


class _TableLayout(NamedTuple):
    headings: list[str]  # as LaTeX source
    width: int  # of the table, in characters


def render_latex(page: Page) -> str:
    """The tables of `page` as a document. Each is a float that can be pasted into a paper."""
    floats = []
    for table in page.tables:
        layout = _compute_layout(table)
        for first_row in range(0, max(len(table.rows), 1), _ROWS_PER_PAGE):
            floats.append(_render_float(table, layout, first_row))
    return "\n\n".join([_PREAMBLE, *floats, "\\end{document}\n"])


def _compute_layout(table: Table) -> _TableLayout:
    """The headings and the width of `table`. Headings are rotated if that saves much width."""
    body_widths = [max(map(_get_text_length, column)) for column in zip(*table.rows, strict=True)]
    body_width = sum(body_widths)
    # A table without rows has no body widths.
    full_width = sum(map(max, map(len, table.header), body_widths, strict=False))
    padding_width = 2 * len(body_widths)
    headings = [escape_latex(heading) for heading in table.header]

    fits_page = full_width + padding_width <= _CHARACTERS_PER_PAGE
    rotation_saves_little = body_width > 0.7 * full_width
    if fits_page or rotation_saves_little:
        return _TableLayout(headings, full_width + padding_width)
    rotated_headings = [rf"\rotatebox{{90}}{{{heading}}}" for heading in headings[1:]]
    return _TableLayout([headings[0], *rotated_headings], body_width + padding_width)


def _get_text_length(cell: Cell) -> int:
    return len(cell if isinstance(cell, str) else cell.text)


def _render_float(table: Table, layout: _TableLayout, first_row: int) -> str:
    """One page of `table`, starting at the row index `first_row`."""
    rows = table.rows[first_row : first_row + _ROWS_PER_PAGE]
    caption = escape_latex(table.caption)
    if first_row > 0:
        caption += " (Continued.)"
    label = ""
    if table.label and first_row == 0:
        label = rf"\label{{tab:{_UNSAFE_LABEL_TEXT.sub('-', table.label)}}}"
    environment = "table"
    placement = "!htbp"
    if layout.width > _CHARACTERS_PER_COLUMN:
        environment = "table*"  # In a one-column paper, this is the same as table.
        placement = "!tp"

    # Grouped columns are many, and compact cells keep the table from being scaled down as far.
    render_cell = partial(_render_cell, is_compact=bool(table.column_groups))

    lines = [
        rf"\begin{{{environment}}}[{placement}]",
        r"\centering",
        rf"\caption{{{caption}}}{label}",
        r"\smallskip\small\setlength{\tabcolsep}{4pt}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{_format_column_spec(rows, table.is_numeric_column)}}}",
        r"\toprule",
        *_render_group_headings(table),
        " & ".join(layout.headings) + r" \\",
        r"\midrule",
        *(" & ".join(map(render_cell, row)) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    end_of_float = rf"\end{{{environment}}}"
    if first_row + _ROWS_PER_PAGE < len(table.rows):
        return "\n".join([*lines, end_of_float, r"\clearpage"])
    notes = [_render_note(note) for note in table.list_footnotes()]
    if len(notes) > _MAX_NOTES_IN_FLOAT:
        return "\n".join([*lines, end_of_float, *notes])
    return "\n".join([*lines, *notes, end_of_float])


def _render_group_headings(table: Table) -> list[str]:
    """The lines of the headings that span several columns, and of the rules below them."""
    if not table.column_groups:
        return []
    headings = []
    rules = ""
    last_column = 0
    for group, column_count in table.list_group_spans():
        headings.append(rf"\multicolumn{{{column_count}}}{{c}}{{{escape_latex(group)}}}")
        if group:
            rules += rf"\cmidrule(lr){{{last_column + 1}-{last_column + column_count}}}"
        last_column += column_count
    return [" & ".join(headings) + r" \\", rules]


def _format_column_spec(rows: list[list[Cell]], is_numeric_column: list[bool]) -> str:
    """The argument of the tabular environment for `rows`."""
    spec = ""
    for column_index, is_numeric in enumerate(is_numeric_column):
        spec += "r" if is_numeric else "l"
        # Marks extend into the gap after their column, so that the numbers stay aligned.
        cells = [row[column_index] for row in rows]
        mark_counts = [len(cell.marks) for cell in cells if isinstance(cell, NumberCell)]
        if any(mark_counts):
            spec += rf"@{{\hspace{{{6 + 5 * max(mark_counts)}pt}}}}"
    return spec


def _render_cell(cell: Cell, is_compact: bool) -> str:
    if isinstance(cell, str):
        if len(cell) > _MAX_CELL_LENGTH:
            return rf"\parbox[t]{{0.7\linewidth}}{{\raggedright {escape_latex(cell)}\strut}}"
        return escape_latex(cell)
    value, spread = cell.text, ""
    if is_compact:
        value, _, spread = cell.text.partition(" ± ")
    text = escape_latex(value.replace("-", "−"))
    text = cell.apply_rank_template(text, r"\textbf{%s}", r"\underline{%s}")
    if spread:
        text += rf"$_{{\pm\mbox{{\tiny {escape_latex(spread.removeprefix('0'))}}}}}$"
    if not cell.marks:
        return text
    math_marks = escape_latex(cell.marks).replace("$", "")
    return text + rf"\rlap{{$^{{{math_marks}}}$}}"


def _render_note(note: str) -> str:
    return rf"\par\smallskip{{\footnotesize\raggedright {escape_latex(note)}\par}}"
