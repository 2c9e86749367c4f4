"""Reversible escaping of CSV cells that a spreadsheet would evaluate as formulas."""

import re

# Leading apostrophes are matched too, so that text which looks escaped survives a round trip.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def escape_formula(text: str) -> str:
    """Escape text that a spreadsheet would evaluate.

    Args:
        text: A cell's text.

    Returns:
        The text, after an apostrophe if it starts like a formula and is not a plain number.
    """
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    """Reverse `escape_formula`.

    Args:
        text: A cell's text.

    Returns:
        The text without the added apostrophe. Other text is unchanged.
    """
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
