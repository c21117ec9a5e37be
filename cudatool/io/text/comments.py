"""Removes the comments of a table. Its delimiter and width decide whether a # starts a comment or a cell."""

import re
from dataclasses import dataclass, field

from cudatool.io.document import ReadOptions
from cudatool.io.text.delimiter import find_common_width, find_delimiter, sample_last_rows
from cudatool.io.text.lines import SPACES, Line, get_filled_width, split_cells
from cudatool.io.text.number_format import is_number
from cudatool.io.text.special_values import (
    is_error,
    is_number_or_boolean,
    is_number_or_placeholder,
    is_overflow_marker,
    is_placeholder,
    is_row_label,
)

_HASH = re.compile(r'(?<![^\s\d,;"])#[^\s,;|]*')
_QUOTED = re.compile(r'"[^"]*"')
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?')


@dataclass
class TableContent:
    """Holds the lines of a table after blank lines and comments were removed."""

    delimiter: str
    has_separator_line: bool
    lines: list[Line]
    """The lines that are not blank, without their trailing comments."""
    has_comments: bool = False
    ambiguous_comments: list[Line] = field(default_factory=list)
    """The lines that were skipped as comments although they resemble rows."""
    header_comment: str = ""
    """The last comment above all other lines, without its #. `numpy.savetxt` writes its header there."""


@dataclass(frozen=True)
class _TableFormat:
    delimiter: str
    width: int
    has_row_labels: bool


def extract_table_content(texts: list[str], options: ReadOptions) -> TableContent:
    """Detect the delimiter of the lines in `texts`, and remove blank lines, comments and Excel's `sep=` line."""
    delimiter = options.delimiter
    lines = [Line(number, text) for number, text in enumerate(texts, 1) if "\t" in text or text.strip()]
    first_line = next((line for line in lines if not _starts_with_hash(line.text) and line.text.strip()), None)
    separator_match = _EXCEL_SEPARATOR_LINE.fullmatch(first_line.text) if first_line else None
    if first_line and separator_match:
        delimiter = delimiter or separator_match[1]
        lines.remove(first_line)
    may_have_comments = not options.no_comments and any("#" in text for text in texts)
    uncommented_texts = (_strip_possible_comment(line.text) for line in reversed(lines)) if may_have_comments else ()
    sample = sample_last_rows(uncommented_texts) or sample_last_rows(line.text for line in reversed(lines))
    delimiter = delimiter or find_delimiter(sample, options.decimal)
    if not may_have_comments:
        return TableContent(delimiter, bool(separator_match), lines)

    rows = [cells for text in sample if any(map(is_number_or_boolean, cells := split_cells(text, delimiter)))]
    ends_in_hashes = delimiter in ",;" and all(re.search(f"{delimiter}#[^ ]", line.text) for line in lines[-2:])
    width = find_common_width(rows) + (ends_in_hashes and all(not cells[-1] for cells in rows[-2:]))
    has_row_labels = bool(options.index_col) or any(is_row_label(cells[0]) for cells in rows[-1:])
    table = _TableFormat(delimiter, width, has_row_labels)
    return _remove_comments(lines, table, has_separator_line=bool(separator_match))


def _starts_with_hash(text: str) -> bool:
    return text.lstrip().startswith("#")


def _mask_quoted_text(text: str) -> str:
    """Replace each quoted cell with zeros of the same length, so that its characters have no special meaning."""
    return _QUOTED.sub(lambda quoted: "0" * len(quoted[0]), text)


def _strip_possible_comment(text: str) -> str:
    if _starts_with_hash(text):
        return ""
    starts = (match.start() for match in _HASH.finditer(_mask_quoted_text(text)) if not is_error(match[0]))
    return text[: next(starts, None)] if "#" in text else text


def _remove_comments(lines: list[Line], table: _TableFormat, has_separator_line: bool) -> TableContent:
    content = TableContent(table.delimiter, has_separator_line, lines=[])
    for index, line in enumerate(lines):
        if "#" not in line.text:
            content.lines.append(line)
        elif not _starts_with_hash(line.text):
            content.lines.append(Line(line.number, line.text[: _find_comment_start(line.text, table)]))
            content.has_comments |= content.lines[-1] != line
        else:
            cells, is_below_rows = split_cells(line.text, table.delimiter), bool(content.lines)
            if is_overflow_marker(line.text.strip()) and _is_comment_border(lines, index):
                content.has_comments = True
            elif _starts_with_error(cells, table, is_below_rows):
                comment_start = _find_comment_start(line.text, table, first_column=1)
                content.lines.append(Line(line.number, line.text[:comment_start]))
            else:
                content.has_comments = True
                if not is_below_rows and any(map(str.isalnum, line.text)):
                    content.header_comment = line.text.strip().lstrip("#")
                if _resembles_row(cells, table, is_below_rows):
                    content.ambiguous_comments.append(line)
    return content


def _is_comment_border(lines: list[Line], index: int) -> bool:
    neighbors = [line.text.strip() for line in lines[max(index - 1, 0) : index + 2]]
    return any(text.startswith("#") and not is_placeholder(text) for text in neighbors)


def _may_be_error(cell: str) -> bool:
    """Return whether `cell` is one uppercase word, as a spreadsheet error value or a comment tag can be."""
    return cell.isupper() and bool(re.fullmatch(r"#[^\W\d][\w./]*", cell))


def _starts_with_error(cells: list[str], table: _TableFormat, is_below_rows: bool) -> bool:
    first, *others = cells
    has_table_width = table.width in (len(cells), get_filled_width(cells))
    if is_error(first):
        has_values = all(map(is_number_or_placeholder, others)) or any(map(is_number, others[: table.width - 1]))
        return first.startswith("#N/A") or has_values
    if not has_table_width or table.has_row_labels:
        return False
    if not any(others):
        return is_overflow_marker(first) and is_below_rows and table.width == 1
    is_certain = is_overflow_marker(first) or (_may_be_error(first) and (is_below_rows or table.delimiter != SPACES))
    return is_certain and all(is_number_or_placeholder(cell) or _may_be_error(cell) for cell in others)


def _resembles_row(cells: list[str], table: _TableFormat, is_below_rows: bool) -> bool:
    first, *others = cells
    if table.width not in (len(cells), get_filled_width(cells)):
        return False
    if table.width == 1:
        return is_number(first[1:]) or is_overflow_marker(first) or (is_below_rows and _may_be_error(first))
    if not (is_below_rows or table.has_row_labels or first[1:2].strip()):
        return False  # "# size, 3" above the table
    has_only_values, has_numbers = all(map(is_number_or_placeholder, others)), any(map(is_number, others))
    if table.delimiter == SPACES:
        return (first != "#" or table.has_row_labels) and has_only_values and has_numbers
    return (any(others) and has_only_values) or (is_below_rows and has_numbers)


def _find_comment_start(text: str, table: _TableFormat, first_column: int = 0) -> int | None:
    masked = _mask_quoted_text(text)
    row, comment_marker, _ = masked.partition(" # ")
    if comment_marker and "#" not in row and is_number(row.rpartition(table.delimiter)[2]):  # fast path
        return len(row)
    raw_cells = re.findall(r"\s*\S+|\s+", masked) if table.delimiter == SPACES else masked.split(table.delimiter)
    last_numeric_column = _find_last_numeric_column(raw_cells, table.delimiter)
    start = 0
    for column, raw_cell in enumerate(raw_cells):
        match = _HASH.search(raw_cell) if column >= first_column else None
        if match and _is_comment_start(raw_cell, match.start(), column, column < last_numeric_column, table):
            return start + match.start()
        start += len(raw_cell) + (table.delimiter != SPACES)
    return None


def _find_last_numeric_column(raw_cells: list[str], delimiter: str) -> int:
    """Return the index of the last numeric cell, or -1. Between spaces, numbers that follow text are prose."""
    last_column = -1
    for column, raw_cell in enumerate(map(str.strip, raw_cells)):
        if is_number(raw_cell):
            last_column = column
        elif delimiter == SPACES and last_column >= 0 and not is_placeholder(raw_cell):
            break
    return last_column


def _is_comment_start(raw_cell: str, offset: int, column: int, precedes_numbers: bool, table: _TableFormat) -> bool:
    prefix, cell = raw_cell[:offset].strip(), raw_cell.strip()
    precedes_space = not raw_cell[offset + 1 : offset + 2].strip()
    if prefix:  # "2 # note", or a label such as "Item #2"
        is_trailing = column >= max(table.width - 1, precedes_numbers)
        is_followed_by_text = precedes_space and bool(raw_cell[offset + 1 :].strip())
        return is_number_or_placeholder(prefix) or (is_trailing and is_followed_by_text)
    if is_error(cell):
        return False
    if table.delimiter == SPACES:
        return (precedes_space or column >= table.width) and not (precedes_numbers and is_overflow_marker(cell))
    is_inner_cell = precedes_numbers and not (precedes_space and column > 1)
    return not (column < table.width or is_overflow_marker(cell) or is_inner_cell)
