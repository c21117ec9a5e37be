"""Classifies cells that are not numbers: missing values, spreadsheet error values, booleans and labels."""

import re

from cudatool.io.text.number_format import is_number

BOOLEAN_DIGITS = {"true": "1", "false": "0"}

# #N/A in the languages of Excel and LibreOffice.
_NOT_AVAILABLE = r"#(?:[^\W\d]/[^\W\d]!?|N/A .*|NA|NV|YOK|BRAK|SAKNAS!|PUUTTUU!|HI.NYZIK|NEN._K_DISPOZICI|NEDOSTUPN.)"
_MISSING = re.compile(rf"[-?.\u2013\u2014]*|(?i:n/?a|n\.a\.|<na>|null|none)|\\N|{_NOT_AVAILABLE}")
_ERROR = re.compile(
    rf"{_NOT_AVAILABLE}|#[^\s#a-z,;|!?]++[!?]|#(?:GETTING_DATA|ERROR|Error|Div/0!|Num!|Name\?)|Err:\d{{3}}"
)
_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{1,4}([ T].*)?|\d{4}-\d\d|\d+:\d\d.*")
_NUMBER_WITH_UNIT = re.compile(r"\W*+\d[\d.,]*+\s*+[^\W\d]{1,3}")
# Genotypes (+/-), fractions, ranges, bounds (<10, 65+) and integer percentages.
_CATEGORY = re.compile(
    r"[^\w\s,;|.\"]+|\d[\d.]*+ ?[-/\u2013] ?\d[\d.]*+%?|\d++/[-+]|[-+]/\d++|(?:[<>]=?|[\u2264\u2265]) ?\d[\d.]*+%?"
    r"|\d++ ?[+%]|[(\[][-\d.]++, ?[-\d.]++[)\]]"
)
_YEAR = re.compile(r"(?:1[89]|20)\d\d(?:(?:0[1-9]|1[0-2])(?:[0-3]\d)?|[.,]0)?|2100")
# Nouns that head a column of row labels.
_AXIS_NAME = re.compile(
    r"(?:.*[\W_])?(?:name|id|label|key|code|index|row|item|type|kind|class|group|category|variable|feature|unit|country"
    r"|region|state|province|county|district|city|town|site|station|location|store|product|company|sector|team|player"
    r"|student|subject|patient|participant|sample|gene|probe|species|genotype|strain|treatment|condition|dose|model"
    r"|method|metric|indicator|series|date|time|year|month|week|day|wavelength|frequency)s?(?: ?[(\[].*)?|.+\\.+",
    re.IGNORECASE,
)


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or marks a missing value, as NA and null do."""
    return bool(_MISSING.fullmatch(cell))


def is_error(cell: str) -> bool:
    """Return whether `cell` is a spreadsheet error value, such as #DIV/0! or #NV."""
    return bool(_ERROR.fullmatch(cell))


def is_overflow_marker(cell: str) -> bool:
    """Return whether `cell` is the ### that a spreadsheet shows for a number that is too wide for its column."""
    return len(cell) > 1 and not cell.strip("#")


def is_boolean(cell: str) -> bool:
    return cell.lower() in BOOLEAN_DIGITS


def is_number_or_boolean(cell: str) -> bool:
    return is_number(cell) or is_boolean(cell)


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` is a missing value, an error value, an overflow marker or a boolean."""
    return is_missing(cell) or is_error(cell) or is_overflow_marker(cell) or is_boolean(cell)


def is_number_or_placeholder(cell: str) -> bool:
    return is_number(cell) or is_placeholder(cell)


def is_label(cell: str) -> bool:
    """Return whether `cell` is text, a date or #1. A number with a unit, such as $5, 5% or 5 kg, is not a label."""
    if _DATE.fullmatch(cell):
        return not is_number(cell)
    has_text = cell.startswith("#") or (any(map(str.isalpha, cell)) and not _NUMBER_WITH_UNIT.fullmatch(cell))
    return has_text and not is_number_or_placeholder(cell)


def is_row_label(cell: str) -> bool:
    """Return whether `cell` is a label in the first column, which includes categories such as +/-, <10 and 5%."""
    return is_label(cell) or (bool(_CATEGORY.fullmatch(cell)) and not is_number_or_placeholder(cell))


def is_year(cell: str) -> bool:
    """Return whether `cell` has the form YYYY, YYYYMM or YYYYMMDD."""
    return bool(_YEAR.fullmatch(cell))


def is_axis_name(cell: str) -> bool:
    """Return whether `cell` is a noun that typically heads a column of row labels, such as `country`."""
    return bool(_AXIS_NAME.fullmatch(cell))
