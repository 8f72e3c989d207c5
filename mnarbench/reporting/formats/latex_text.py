"""Escaping arbitrary text for pdflatex."""

from itertools import pairwise
lazy import unicodedata

# The commands for the code points from α on. LaTeX has none for omicron.
_GREEK_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "
    "varsigma sigma tau upsilon phi chi psi omega"
)
_GREEK_ESCAPES = {
    chr(code_point): f"$\\{command}$"
    for code_point, command in enumerate(_GREEK_COMMANDS.split(), ord("α"))
    if command != "omicron"
}
_ESCAPES = {
    **{character: "\\" + character for character in "&%$#_{}"},
    # Braces keep a row that starts with [ or * from being parsed as an argument of \\.
    **{character: f"{{{character}}}" for character in "[]*"},
    **_GREEK_ESCAPES,
    "\\": r"\textbackslash{}",
    "`": r"\textasciigrave{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "∞": r"$\infty$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "†": r"$^\dagger$",
    "Σ": r"$\Sigma$",
    "Γ": r"$\Gamma$",
    "Δ": r"$\Delta$",
    "–": "--",
    "—": "---",
    "’": "'",
}
_ACCENT_COMMANDS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING CEDILLA}": "c",
    "\N{COMBINING OGONEK}": "k",
}
# These form a ligature when repeated. The characters of the other ligatures are escaped.
_LIGATURE_CHARACTERS = "-,'"
_SUPPORTED_NON_ASCII_LETTERS = frozenset("ßæÆøØðÐþÞłŁđĐœŒı")


def escape_latex(text: str) -> str:
    """LaTeX source that prints `text` literally."""
    tokens: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        # In this normal form, an accent follows its letter.
        if character in _ACCENT_COMMANDS and tokens and _accepts_accent(tokens[-1]):
            tokens[-1] = f"\\{_ACCENT_COMMANDS[character]}{{{tokens[-1]}}}"
        else:
            tokens.append(_escape_character(character))
    for index, (left, right) in enumerate(pairwise(tokens)):
        if left[-1] == right[0] and right[0] in _LIGATURE_CHARACTERS:
            tokens[index] = left + "{}"
    return "".join(tokens)


def _accepts_accent(token: str) -> bool:
    """Whether `token` is a letter, which may already have an accent."""
    return token.isalpha() or token[1:2] in _ACCENT_COMMANDS.values()


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isspace():
        return " "
    is_printable_ascii = character.isascii() and character.isprintable()
    if is_printable_ascii or character in _SUPPORTED_NON_ASCII_LETTERS:
        return character
    # pdflatex has no glyph for it, and would stop with an error.
    return f"{{[}}U+{ord(character):04X}{{]}}"
