"""Marks, notes and escaping in the output formats."""

import pytest

from mnarbench.reporting.document import Page, Table, create_number_cell, mark_best_cells
from mnarbench.reporting.formats import render_page
from mnarbench.reporting.formats.latex_text import escape_latex
from mnarbench.reporting.formats.records import to_csv_field

VALUES = [0.3, 0.1004, 0.2, 0.1001, None]


@pytest.fixture
def ranked_cells():
    return mark_best_cells([create_number_cell(value, 3) for value in VALUES], VALUES)


def test_cells_with_equal_text_share_a_rank(ranked_cells):
    assert [cell.rank for cell in ranked_cells] == [None, 1, 2, 1, None]
    descending_cells = mark_best_cells(ranked_cells, VALUES, higher_is_better=True)
    assert [cell.rank for cell in descending_cells[:4]] == [1, None, 2, None]


@pytest.mark.parametrize(
    ("format", "best", "second_best"),
    [
        ("table", "0.100*", "0.200^"),
        ("markdown", "**0.100**", "<ins>0.200</ins>"),
        ("latex", r"\textbf{0.100}", r"\underline{0.200}"),
        ("html", "<strong>0.100</strong>", "<u>0.200</u>"),
    ],
)
def test_each_format_marks_the_best_two_ranks(ranked_cells, format, best, second_best):
    table = Table("", ["x"], [[cell] for cell in ranked_cells])
    text = render_page(Page("", [table]), format)
    assert text.count(best) == 2
    assert text.count(second_best) == 1
    assert text.count("second best") == 1


def test_latex_puts_many_notes_after_the_float():
    table = Table("", ["x"], [["y"]], ["A note."] * 45)
    source = render_page(Page("", [table]), "latex")
    _, _, after_float = source.partition(r"\end{table}")
    assert after_float.count("A note.") == source.count("A note.") == 45


def test_latex_keeps_each_accent():
    expected = r"""\`{a} \'{e} \^{o} \~{n} \={u} \u{g} \.{z} \"{u} \r{a} \H{o} \v{s} \c{c} \k{e}"""
    assert escape_latex("à é ô ñ ū ğ ż ü å ő š ç ę") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a---b", "a-{}-{}-b"),
        ("a,,,b", "a,{},{},b"),
        ("'''’", "'{}'{}'{}'"),
        ("–-—", "--{}-{}---"),
        ("!`?``", r"!\textasciigrave{}?\textasciigrave{}\textasciigrave{}"),
        ("<<>>", r"\textless{}\textless{}\textgreater{}\textgreater{}"),
    ],
)
def test_latex_forms_no_ligature_from_punctuation(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.parametrize("text", ["-x", "@x", "1e5", "5%", "1/2", "TRUE", "Mar-1"])
def test_csv_prefixes_text_that_a_spreadsheet_would_convert(text):
    assert to_csv_field(text) == f"'{text}"


@pytest.mark.parametrize("text", ["5fold", "Skew", "v1.10", "marker"])
def test_csv_leaves_other_text_unchanged(text):
    assert to_csv_field(text) == text
