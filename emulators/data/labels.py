"""Normalization of label text, and parsing of years."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

# What stands in for `year` in a table that has no column of that name, in order of preference.
YEAR_NAMES = ("year", "years", "yr", "time", "date")

_INVISIBLE = str.maketrans("", "", "\0\u200b\ufeff")
_TYPOGRAPHY = str.maketrans("\u2010\u2011\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "-----''\"\"")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
# Separators between digits are insignificant only inside a pathway's name: RCP8.5, SSP5-8.5.
_RCP = re.compile(r"rcp[\s_.-]*(\d)[\s_.,p-]?(\d)(?!\d)")
_SSP = re.compile(r"ssp[\s_.-]*(\d)[\s_.-]*(\d)[\s_.,p-]?(\d)(?!\d)")
_SSP_FORCING_LEVELS = ("19", "26", "34", "45", "60", "70", "85")
_GCAM_RUN_STAMP = re.compile(r",\s*date=\d{4}-.*")
_YEAR_HEADING = re.compile(r"(\d{1,5})(?:[.,][05]0*)?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_YEAR = re.compile(
    r"(?:x|y|t|yr|year)?[ _]?(\d{4})(?:[.,]0+| ?\[yr\d{4}\])?"  # 2020.0, X2020, 2020 [YR2020]
    rf"|\d\d{_MONTH}(\d{{4}})"  # 01jul2020
    r"|(\d{4})(?:[-/]\d\d?|[-/.]\d\d?[-/.]\d\d?(?:[ t].*)?)"  # 2020-07, 2020-07-01 12:00
    rf"|(?:(?:\d\d?|{_MONTH})[-/., ]+){{1,2}}(\d{{4}})(?: \d\d?:.*)?",  # 01.07.2020, July 1, 2020
    re.IGNORECASE,
)


def clean_text(text: object) -> str:
    """Convert a value to text with normalized whitespace.

    Args:
        text: Any value.

    Returns:
        The text. An integral float has no decimals.
    """
    if isinstance(text, float) and text.is_integer():
        return str(int(text))
    return " ".join(unicodedata.normalize("NFC", str(text)).translate(_INVISIBLE).split())


@lru_cache(maxsize=65536, typed=True)
def normalize_label(text: object) -> str:
    """Compute the key that all spellings of a label share, such as `RCP8.5` and `rcp_8p5`.

    Case, spaces, dots, hyphens and underscores are ignored, except where they change a number:
    `tax2.5` is not `tax25`, and `-1` is not `1`.

    Args:
        text: A heading or a label value.

    Returns:
        The key.
    """
    normalized = _GCAM_RUN_STAMP.sub("", clean_text(text).casefold().translate(_TYPOGRAPHY))
    if _NUMBER.fullmatch(normalized):
        return (
            str(int(normalized))
            if normalized.isdecimal()
            else clean_text(float(normalized.replace(",", ".")))
        )
    normalized = _SSP.sub(_normalize_ssp, _RCP.sub(r"rcp\1\2", normalized))
    normalized = re.sub(r"(?<![^\W_])-(?=\d)", "\u2212", normalized)
    normalized = re.sub(r"(?<=\d)[\s_.,-]+(?=\d)", "\0", normalized)
    normalized = re.sub(r"[\s_.-]+", "", normalized).replace("\0", ".")
    return re.sub(r"(rcp\d)(?!\d)", r"\g<1>0", normalized)


def _normalize_ssp(match: re.Match[str]) -> str:
    level = match[2] + match[3]
    return f"ssp{match[1]}{level}" if level in _SSP_FORCING_LEVELS else match[0]


def normalize_label_value(name: str, value: object) -> str:
    """Compute the key of a label's value. Under `rcp`, a bare `8.5` is RCP8.5.

    Args:
        name: The label.
        value: Its value.

    Returns:
        The key, as from `normalize_label`.
    """
    normalized = normalize_label(value)
    return (
        normalize_label(name + normalized)
        if name in ("rcp", "ssp") and normalized[:1].isdecimal()
        else normalized
    )


def parse_numeric_labels(texts: Iterable[str]) -> np.ndarray | None:
    """Parse the values of a label as numbers.

    Args:
        texts: The values, with a decimal point or comma.

    Returns:
        The numbers as float64, or None if any value is not a number.
    """
    numbers = []
    for text in texts:
        normalized = text.casefold().translate(_TYPOGRAPHY)
        if not _NUMBER.fullmatch(normalized):
            return None
        numbers.append(float(normalized.replace(",", ".")))
    return np.array(numbers)


def parse_year(text: object) -> int | None:
    """Parse the year of a heading or a date.

    Args:
        text: The heading or date.

    Returns:
        The four-digit year, or None if there is none.
    """
    match = _YEAR.fullmatch(str(text).strip())
    return int(match[match.lastindex or 0]) if match else None


def parse_year_heading(heading: str) -> int | None:
    """Parse the heading of a wide table's column.

    Args:
        heading: A year, a date, a mid-year (2030.5) or a model year (1).

    Returns:
        The year, or None for any other heading.
    """
    match = _YEAR_HEADING.fullmatch(heading.strip())
    return int(match[1]) if match else parse_year(heading)
