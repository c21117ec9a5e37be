"""Detects the delimiter and the width of a table from a sample of its rows."""

import re
from collections import Counter
from collections.abc import Iterable

from cudatool.io.text.lines import SPACES, get_filled_width, split_cells
from cudatool.io.text.special_values import is_label, is_number_or_boolean, is_placeholder, is_row_label

_DELIMITERS = ("\t", ";", ",", "|", SPACES)
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 40, 4000
_NUMBER, _BOOLEAN = re.compile(r"\d|nan|inf", re.IGNORECASE), re.compile("true|false", re.IGNORECASE)


def sample_last_rows(reversed_texts: Iterable[str]) -> list[str]:
    """Return the last lines that hold values, in file order. The end of a file has no titles or headers."""
    sample: list[str] = []
    character_count = 0
    for text in reversed_texts:
        # Above rows of numbers, "true" is a column's name.
        if _NUMBER.search(text) or (_BOOLEAN.search(text) and (not sample or _BOOLEAN.search(sample[0]))):
            sample.append(text)
            character_count += len(text)
        if len(sample) >= _SAMPLE_LINES or (character_count > _SAMPLE_CHARACTERS and len(sample) > 1):
            break
    return sample[::-1]


def find_delimiter(sample: list[str], decimal: str | None) -> str:
    """Return the delimiter that splits the most lines of `sample` into well-formed rows. `decimal` is `--decimal`."""
    unquoted = [re.sub(r'"[^"]*"', "", text) for text in sample]
    is_quoted = unquoted != sample
    texts = sample[-5:]
    scores: dict[str, int] = {}
    for delimiter in _DELIMITERS:
        if delimiter == decimal and not is_quoted:
            continue
        if delimiter == SPACES and scores and any(is_label(cell) for text in texts for cell in text.split()[1:]):
            break  # "1,5 kg" is not a decimal comma and a label
        if delimiter == SPACES or any(delimiter in text for text in unquoted[-2:]):
            scores[delimiter] = sum(_is_well_formed_row(split_cells(text, delimiter), delimiter) for text in texts)
            if scores[delimiter] == len(texts):
                break
    return max(scores, key=scores.__getitem__)


def _is_well_formed_row(cells: list[str], delimiter: str) -> bool:
    """Return whether `cells` has a number, and otherwise only labels and placeholders."""
    numeric_flags = [
        is_number_or_boolean(cell) and (delimiter == ";" or " " not in cell or cell[-1] in "ij)") for cell in cells[:50]
    ]
    return any(numeric_flags) and all(
        is_numeric or (is_label(cell) if column else is_row_label(cell)) or is_placeholder(cell)
        for column, (is_numeric, cell) in enumerate(zip(numeric_flags, cells, strict=False))
    )


def find_common_width(sample: list[list[str]]) -> int:
    """Return the most common row width. A tie goes to the first row without labels, or else to the last row."""
    numeric_rows = [cells for cells in sample if not any(map(is_label, cells[:3]))]
    counts = Counter(map(get_filled_width, sample))
    return max(map(get_filled_width, (*numeric_rows, *reversed(sample))), key=counts.__getitem__, default=0)
