"""Text that a spreadsheet shows and does not run, and that reads back unchanged."""

import re

import polars as pl

# Text that has such apostrophes already gets one more, so that taking one off always restores it.
_FORMULA = r"'*[=+\-@\t\r]"
_ESCAPED = re.compile(f"'{_FORMULA}")


def escape_formulas(texts: pl.Series) -> pl.Series:
    """Text that a spreadsheet would run gets a leading apostrophe."""
    return texts.str.replace(f"^{_FORMULA}", "'$0") if texts.str.contains(f"^{_FORMULA}").any() else texts


def unescape_formula(text: str) -> str:
    return text[1:] if _ESCAPED.match(text) else text


def unescape_formulas(texts: pl.Series) -> pl.Series:
    return texts.str.replace(f"^'({_FORMULA})", "$1") if texts.str.starts_with("'").any() else texts
