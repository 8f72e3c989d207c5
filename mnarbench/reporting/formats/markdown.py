"""Tables as GitHub Flavored Markdown."""

import re
lazy import html

from mnarbench.reporting.document import Cell, Page, Table
from mnarbench.reporting.formats.table import format_grid


def render_markdown(page: Page) -> str:
    """The tables of `page`."""
    return "\n\n".join(map(_render_table, page.tables)) + "\n"


def _render_table(table: Table) -> str:
    header = [_escape_text(heading) for heading in table.list_full_headings(": ")]
    rows = [[_render_cell(cell) for cell in row] for row in table.rows]
    grid = format_grid(header, rows, table.is_numeric_column, "pipe")
    notes = [_escape_text(note) for note in table.list_footnotes()]
    return "\n\n".join([_escape_text(table.caption), grid, *notes])


def _render_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _escape_text(cell)
    return cell.apply_rank_template(html.escape(cell.text), "**%s**", "<ins>%s</ins>") + cell.marks


def _escape_text(text: str) -> str:
    single_line = " ".join(text.splitlines())
    escaped_markup = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", single_line)
    return html.escape(escaped_markup, quote=False)
