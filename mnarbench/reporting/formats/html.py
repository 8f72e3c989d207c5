"""A page as one self-contained HTML file."""

from collections.abc import Iterator, Mapping, Sequence
lazy import base64
lazy import html

from mnarbench.reporting.document import Cell, NumberCell, Page, Picture, Table, format_setting

_REM_PER_INCH = 9
_STYLESHEET = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
section { margin: 2.5rem 0 }
.scroll { overflow: auto; max-height: 85vh }
table { border-collapse: collapse; font-variant-numeric: tabular-nums;
        border-top: 2px solid; border-bottom: 2px solid }
th, td { padding: .25rem .7rem; text-align: left; white-space: nowrap }
th { position: sticky; top: 0; background: #fff; box-shadow: inset 0 -1px }
tbody tr:nth-child(even) { background: #f4f5f7 }
.number { text-align: right }
.group { text-align: center; position: static }
.caption { font-weight: 600 }
.note, figcaption { color: #555; font-size: .875rem; margin: .4rem 0 }
figure { display: inline-block; vertical-align: top; max-width: 100%; margin: 0 2rem 2rem 0 }
img { width: 100% }
pre { background: #f4f5f7; padding: 1rem; overflow: auto }
"""


def render_html(page: Page) -> str:
    """The tables of `page`, followed by its pictures and its settings."""
    elements = [_render_table(table) for table in page.tables]
    if page.pictures:
        elements.append("<h2>Figures</h2>\n")
        elements += map(_render_picture, page.pictures)
    if page.settings:
        settings_text = html.escape("".join(_iter_setting_lines(page.settings)))
        elements.append(f"<h2>Settings</h2>\n<pre>{settings_text}</pre>\n")
    title = html.escape(page.title)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLESHEET}</style>\n</head>\n"
        f"<body>\n<h1>{title}</h1>\n{''.join(elements)}</body>\n</html>\n"
    )


def _render_table(table: Table) -> str:
    is_numeric_column = table.is_numeric_column
    header = _render_row("th", table.header, is_numeric_column)
    if table.column_groups:
        group_cells = [
            f'<th class="group" colspan="{column_count}">{html.escape(group)}</th>'
            for group, column_count in table.list_group_spans()
        ]
        header = f"<tr>{''.join(group_cells)}</tr>\n{header}"
    body = "".join(_render_row("td", row, is_numeric_column) for row in table.rows)
    notes = "".join(f'<p class="note">{html.escape(note)}</p>\n' for note in table.list_footnotes())
    return (
        f'<section>\n<p class="caption">{html.escape(table.caption)}</p>\n'
        f'<div class="scroll"><table>\n<thead>{header}</thead>\n'
        f"<tbody>\n{body}</tbody>\n"
        f"</table></div>\n{notes}</section>\n"
    )


def _render_row(cell_tag: str, cells: Sequence[Cell], is_numeric_column: list[bool]) -> str:
    elements = []
    for cell, is_numeric in zip(cells, is_numeric_column, strict=True):
        attributes = ' class="number"' if is_numeric else ""
        elements.append(f"<{cell_tag}{attributes}>{_render_cell(cell)}</{cell_tag}>")
    return f"<tr>{''.join(elements)}</tr>\n"


def _render_cell(cell: Cell) -> str:
    if not isinstance(cell, NumberCell):
        return html.escape(cell)
    text = html.escape(cell.text)
    return cell.apply_rank_template(text, "<strong>%s</strong>", "<u>%s</u>") + cell.marks


def _render_picture(picture: Picture) -> str:
    caption = html.escape(picture.caption)
    encoded_png = base64.b64encode(picture.png).decode()
    return (
        f'<figure style="width: {_REM_PER_INCH * picture.width_inches:.0f}rem">'
        f'<img alt="{caption}" src="data:image/png;base64,{encoded_png}">'
        f"<figcaption>{caption}</figcaption></figure>\n"
    )


def _iter_setting_lines(settings: Mapping[str, object], key_prefix: str = "") -> Iterator[str]:
    """A line "dotted.key = value" for each value of the nested `settings` that is not None."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _iter_setting_lines(value, f"{key_prefix}{key}.")
        elif value is not None:
            yield f"{key_prefix}{key} = {format_setting(value)}\n"
