"""Tables as plain text, for a terminal."""

lazy import textwrap

lazy from tabulate import tabulate

from mnarbench.reporting.document import Cell, NumberCell, Page, Table

_LINE_LENGTH = 100  # characters, of captions and notes
_BEST_MARK = "*"
_SECOND_BEST_MARK = "^"


def render_plain_text(page: Page) -> str:
    """The tables of `page`."""
    return "\n\n\n".join(map(_render_table, page.tables)) + "\n"


def format_grid(
    header: list[str], rows: list[list[str]], is_numeric_column: list[bool], table_format: str
) -> str:
    """Align the cells of a table.

    Args:
        header, rows: The text of the cells.
        is_numeric_column: For each column, whether it is right-aligned.
        table_format: One of tabulate's formats, such as "simple".
    """
    alignments = ["right" if is_numeric else "left" for is_numeric in is_numeric_column]
    return tabulate(
        rows,
        header,
        table_format,
        disable_numparse=True,  # It would turn "0.100" into 0.1, and the name "1.10" into 1.1.
        preserve_whitespace=True,
        colalign=alignments if rows else None,
    )


def _render_table(table: Table) -> str:
    # All marks are padded to the same width, so that the digits stay aligned.
    marks_width = max((len(_format_marks(cell)) for cell in table.number_cells), default=0)
    rows = [[_render_cell(cell, marks_width) for cell in row] for row in table.rows]
    notes = [
        textwrap.fill(note, _LINE_LENGTH, break_on_hyphens=False)
        for note in table.list_footnotes(_BEST_MARK, _SECOND_BEST_MARK)
    ]
    paragraphs = [
        textwrap.fill(table.caption, _LINE_LENGTH),
        format_grid(table.list_full_headings("\n"), rows, table.is_numeric_column, "simple"),
        "\n".join(notes),
    ]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _render_cell(cell: Cell, marks_width: int) -> str:
    if isinstance(cell, str):
        return cell
    return cell.text + _format_marks(cell).ljust(marks_width)


def _format_marks(cell: NumberCell) -> str:
    rank_mark = cell.apply_rank_template("", f"%s{_BEST_MARK}", f"%s{_SECOND_BEST_MARK}")
    return rank_mark + cell.marks
