"""Finds the title and header rows above a table's data, and refuses those that may be data."""

import re

from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.text.layout import MISSING_HINT, UNNAMED_CORNERS, TableLayout
from cudatool.io.text.lines import SPACES, Line, get_filled_width, is_fully_quoted
from cudatool.io.text.number_format import is_number
from cudatool.io.text.special_values import is_axis_name, is_label, is_number_or_boolean, is_placeholder, is_year

_MAX_TITLE_LINES = 100
_NUMBER_WITH_SYMBOL = re.compile(r"[^\w\s]+\s*\d[\d.,]*\W*|\d[\d.,]*\s*[^\w\s]+")
_SENTENCE = re.compile(r"[A-Z][a-z]+:?( [a-z]{2,}| [A-Z][a-z]+(?= [a-z]{2})| \d+)+[.:]?|.*\w[:,] .*")


def count_titles(layout: TableLayout, options: ReadOptions) -> int:
    """Return the number of title and header rows at the start of `layout.rows`.

    A row that mixes text and numbers may be data with a typo, so it needs more evidence to count as a title.
    """
    if options.header is False:
        return _count_single_cell_titles(layout)
    is_value = is_number_or_boolean if layout.has_booleans else is_number
    count, has_header = 0, False
    for row_index, line in enumerate(layout.rows[:_MAX_TITLE_LINES]):
        cells = layout.split_line(line)
        values, is_full = layout.select_values(cells), get_filled_width(cells) == layout.width
        all_numbers = all(map(is_value, values))
        if not has_header and _is_quoted_header(cells, row_index, layout):
            return row_index + 1
        if options.missing and (has_header or any(values)) and _is_row_with_missing_values(cells, row_index, layout):
            break
        if not any(map(is_value, values)):
            if all(map(is_placeholder, values if is_full else cells)):
                break
            count, has_header = row_index + 1, has_header or is_full
        elif is_full and not has_header and cells[layout.margin] in UNNAMED_CORNERS:
            return row_index + 1
        elif not is_label(next(filter(None, cells))) or (all_numbers and is_full):
            break
        elif not is_full and not has_header and (layout.columns.start == layout.margin or not all_numbers):
            count = row_index + 1
    if not options.header or has_header:
        return count
    if 0 < count < len(layout.rows) and is_partial_header(layout.rows[count - 1], layout):
        first, *others = layout.split_line(layout.rows[count])
        return count + (is_axis_name(first) or all(map(is_year, others)))
    return count + 1


def _count_single_cell_titles(layout: TableLayout) -> int:
    """Count the leading lines that are not rows of the table even with `--no-header`."""
    for row_index, line in enumerate(layout.rows[:_MAX_TITLE_LINES]):
        cells = layout.split_line(line)
        if not (is_label(cells[0]) and (len(cells) == 1 < layout.width or _is_padded_title(cells, layout))):
            return row_index
    return 0


def _is_padded_title(cells: list[str], layout: TableLayout) -> bool:
    if layout.delimiter == SPACES:
        return len(cells) != layout.width and not any(map(is_number, cells))
    return not layout.has_row_labels and get_filled_width(cells) == 1 < layout.width


def _is_quoted_header(cells: list[str], row_index: int, layout: TableLayout) -> bool:
    """Detect a numeric header from a writer that quotes only text, as R does. Decimal commas are also quoted."""
    line, *next_rows = layout.rows[row_index : row_index + 2]
    has_header_width = len(cells) in (layout.width, layout.width - 1)
    if not (next_rows and has_header_width and is_fully_quoted(line.text, layout.delimiter)):
        return False
    if all(map(is_placeholder, cells)) or any("," in cell and is_number(cell) for cell in cells):
        return False
    return not next_rows[0].text.rstrip().endswith('"') and is_number(layout.split_line(next_rows[0])[-1])


def _is_row_with_missing_values(cells: list[str], row_index: int, layout: TableLayout) -> bool:
    """Treat an empty first cell as a missing value, except above labels, in R's quotes, or before pandas' 0, 1, 2."""
    values = layout.select_values(cells)
    if len(cells) < layout.width or not all(is_number(cell) or is_placeholder(cell) for cell in values):
        return False
    if cells[layout.margin] or not all(values[1:]):
        return True
    line, *next_rows = layout.rows[row_index : row_index + 2]
    is_consecutive = values[1:] == [str(column) for column in range(len(values) - 1)]
    is_pandas = is_consecutive and (len(values) > 2 or any(layout.split_line(row)[0] == "0" for row in next_rows))
    is_r = line.text.startswith('""') and any(row.text.count('"') == 2 for row in next_rows)
    return not (layout.margin in layout.label_columns or is_pandas or is_r)


def is_sentence(line: Line) -> bool:
    """Return whether the delimiters in `line` may be the spaces and punctuation of a title."""
    return bool(_SENTENCE.fullmatch(line.text.strip()))


def is_partial_header(line: Line, layout: TableLayout) -> bool:
    """Return whether `line` names the columns, but omits the corner cell, as R does, or ends in empty names."""
    cells = layout.split_line(line)
    if is_fully_quoted(line.text, layout.delimiter) and len(cells) == layout.width - 1:
        return True
    if any(map(is_number, cells)) or is_sentence(line):
        return False
    if len(cells) == layout.width - 1:
        return len(cells) > 1 or layout.has_row_labels
    return 1 < get_filled_width(cells) < layout.width <= len(cells)


def check_titles(layout: TableLayout, options: ReadOptions) -> None:
    """Raise `InputError` if a row that would be skipped may be data, or if the header names an empty column."""
    rows = [layout.split_line(line) for line in layout.titles]
    headers = [index for index, cells in enumerate(rows) if get_filled_width(cells) == layout.width]
    has_header = bool(headers) or options.header or is_partial_header(layout.titles[-1], layout)
    for index, (line, cells) in enumerate(zip(layout.titles, rows, strict=True)):
        is_below_header = bool(headers) and index > headers[0]
        is_marked = options.header or (not is_below_header and is_fully_quoted(line.text, layout.delimiter))
        if index in headers and not is_marked and _may_be_invalid_data(cells, layout, is_below_header):
            raise InputError(
                f"{line.description} may be a header or a row with invalid numbers; "
                "use --header to skip it, or correct its values"
            )
        if index not in headers and (is_below_header or not has_header) and _may_be_incomplete_row(cells, layout):
            option = "--missing nan" if is_below_header else "--no-header --missing nan"
            raise InputError(
                f"{line.description} may be a title or a row with missing values; "
                f"use {option} to read it as a row, or start it with # and remove its separators to skip it"
            )
    # Below a named column, a trailing separator is a missing value.
    header_width, cells = get_filled_width(rows[-1]), layout.split_line(layout.rows[0])
    if layout.width < header_width <= len(cells) and get_filled_width(cells) == layout.width:
        raise InputError(f"line {layout.rows[0].number}, column {layout.width + 1} is empty; {MISSING_HINT}")


def _may_be_invalid_data(cells: list[str], layout: TableLayout, is_below_header: bool) -> bool:
    """Detect rows such as `$1,$2` at the top, or `Bonn,absent,absent` below a header."""
    values = layout.select_values(cells)
    if layout.has_row_labels:
        if cells[layout.margin] in UNNAMED_CORNERS or is_axis_name(cells[layout.margin]):
            return False
        if is_below_header:
            return not all(value.startswith(("(", "[")) for value in values)
    has_symbols = [bool(_NUMBER_WITH_SYMBOL.fullmatch(value)) for value in values]
    return any(has_symbols) and all(
        has_symbol or (value and is_placeholder(value)) for has_symbol, value in zip(has_symbols, values, strict=True)
    )


def _may_be_incomplete_row(cells: list[str], layout: TableLayout) -> bool:
    values = layout.select_values(cells)
    has_values = bool(values) and all(is_number(value) or is_placeholder(value) for value in values)
    return layout.has_row_labels and has_values and get_filled_width(cells) <= layout.width
