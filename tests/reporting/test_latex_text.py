"""Escaping text for LaTeX."""

import unicodedata

from mnarbench.reporting.formats.latex_text import escape_latex


def test_each_greek_letter_becomes_the_command_of_its_unicode_name():
    for letter in "αβγδεζηθικμνξπρστυφχψω":
        name = unicodedata.name(letter).removeprefix("GREEK SMALL LETTER ").lower()
        assert escape_latex(letter) == f"$\\{name}$"
    assert escape_latex("λς") == r"$\lambda$$\varsigma$"  # Unicode has other names for these.
    assert escape_latex("ο") == "{[}U+03BF{]}"  # LaTeX has no command for omicron.
