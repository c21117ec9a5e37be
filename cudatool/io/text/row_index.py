"""Decides whether a table's leading numeric columns are a row index, as pandas and R write one."""

import re
from dataclasses import replace

from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.text.layout import UNNAMED_CORNERS, TableLayout
from cudatool.io.text.lines import SPACES, get_filled_width, is_fully_quoted
from cudatool.io.text.number_format import is_number
from cudatool.io.text.special_values import is_label, is_number_or_placeholder, is_year
from cudatool.io.text.titles import is_sentence

_SAMPLE_ROWS = 40
_IDENTIFIER = re.compile(r"\w{1,2}|\w+[\d_.][\w.]*")


def separate_row_index(layout: TableLayout, options: ReadOptions) -> TableLayout:
    """Return `layout` without its index in `columns`. Raises `InputError` if the header is ambiguous."""
    if options.index_col is not None or layout.margin not in layout.columns[:-1]:
        return layout
    rows = [layout.split_line(line) for line in layout.rows[:_SAMPLE_ROWS]]
    index = [cells[layout.margin] if len(cells) > layout.margin else "" for cells in rows]
    titles = [layout.split_line(line) for line in layout.titles]
    header = next((cells for cells in reversed(titles) if _has_empty_corner(cells, layout)), None)
    if not _has_quoted_index(layout, index):
        if header is not None:
            _check_numeric_header(layout, header, index, options)
        elif not _is_short_header(layout, titles, index, options):
            return layout

    def is_index_level(column: int) -> bool:
        is_unnamed = header is not None and not header[column]
        cells = [cells[column] for cells in rows if len(cells) > column]
        return is_unnamed or (any(map(is_label, cells)) and not any(map(is_number, cells)))

    start = next((column for column in layout.columns[1:-1] if not is_index_level(column)), layout.columns[-1])
    return replace(layout, has_index=True, columns=range(start, layout.columns.stop))


def _has_empty_corner(cells: list[str], layout: TableLayout) -> bool:
    filled_width = get_filled_width(cells)
    is_header = filled_width == layout.width or (len(cells) >= layout.width and any(cells[layout.margin + 1 :]))
    return is_header and filled_width <= layout.width and cells[layout.margin] in UNNAMED_CORNERS


def _has_quoted_index(layout: TableLayout, index: list[str]) -> bool:
    """Return whether the header and the first column are quoted as text, and the values are not."""
    return (
        is_fully_quoted(layout.titles[-1].text, layout.delimiter)
        and all(line.text.startswith('"') and not line.text.endswith('"') for line in layout.rows[:_SAMPLE_ROWS])
        and not any("," in cell and is_number(cell) for cell in index)
    )


def _is_consecutive_from(cells: list[str], start: int) -> bool:
    return cells == [str(number) for number in range(start, start + len(cells))]


def _are_identifiers(index: list[str]) -> bool:
    return all(map(str.isdigit, index)) and len(set(index)) == len(index)


def _check_numeric_header(layout: TableLayout, header: list[str], index: list[str], options: ReadOptions) -> None:
    """Raise `InputError` if an empty cell followed by numbers may be either a header or a row with a missing value."""
    names = header[layout.margin + 1 : layout.columns.stop]
    line = layout.titles[-1]
    if options.header or header[layout.margin] or is_fully_quoted(line.text, layout.delimiter):
        return
    if not all(map(is_number_or_placeholder, names)):
        return
    has_default_names = _is_consecutive_from(names, 0) and len(names) > 1 and _are_identifiers(index)
    has_default_index = _is_consecutive_from(index, 0) and (
        len(index) > 2 or _is_consecutive_from(names, 0) or all(map(is_year, names))
    )
    if not (has_default_names or has_default_index):
        raise InputError(
            f"line {line.number}, column {layout.margin + 1} is empty, so that row may be a header above a row index, "
            "or data; use --header or --index-col 1 to skip both, or --missing nan to read the cell as NaN"
        )


def _is_short_header(layout: TableLayout, titles: list[list[str]], index: list[str], options: ReadOptions) -> bool:
    """Detect R's header, which omits the cell above the row names. Raises `InputError` if it may be a title."""
    line, names = layout.titles[-1], titles[-1]
    is_short = get_filled_width(names) == layout.width - 1 and len(names) < len(layout.split_line(layout.rows[0]))
    if not is_short or any(get_filled_width(cells) == layout.width for cells in titles):
        return False
    is_consecutive = len(index) > 1 and (_is_consecutive_from(index, 1) or _is_consecutive_from(index, 0))
    is_quoted = is_fully_quoted(line.text, layout.delimiter)
    if options.header or (is_quoted and (len(names) > 1 or is_consecutive)):
        return True
    if is_sentence(line) or len(names) == 1 or any(map(is_number, names)):
        if not (is_consecutive and (len(names) > 1 or " " not in names[0])):
            return False
    elif is_consecutive or (
        _are_identifiers(index) and (layout.delimiter != SPACES or all(map(_IDENTIFIER.fullmatch, names)))
    ):
        return True
    raise InputError(
        f"{line.description} has one cell fewer than the rows, so it may be a title, or a header "
        "above row names; use --index-col 1 if the first column holds row names, or --index-col 0 if it is data"
    )
