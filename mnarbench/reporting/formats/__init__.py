"""One renderer for each output format. All of them escape a user's text.

The renderers import their libraries lazily, so a command loads only those of its format.
"""

from collections.abc import Callable

from mnarbench.reporting.document import Page
from mnarbench.reporting.formats.html import render_html
from mnarbench.reporting.formats.latex import render_latex
from mnarbench.reporting.formats.markdown import render_markdown
from mnarbench.reporting.formats.table import render_plain_text

_RENDERERS: dict[str, Callable[[Page], str]] = {
    "table": render_plain_text,
    "markdown": render_markdown,
    "latex": render_latex,
    "html": render_html,
}


def render_page(page: Page, format: str = "table") -> str:
    """`page` in the `format` table, markdown, latex or html."""
    return _RENDERERS[format](page)
