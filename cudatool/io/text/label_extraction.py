"""Extracts the column and row labels of a table."""

from cudatool.io.document import Labels
from cudatool.io.text.layout import TableLayout
from cudatool.io.text.lines import SPACES, get_filled_width, split_cells
from cudatool.io.text.special_values import is_label
from cudatool.io.text.titles import is_partial_header, is_sentence


def extract_labels(layout: TableLayout) -> Labels:
    """Return the labels in the header and in the label columns of `layout`."""
    header, columns = _select_header(layout), layout.columns
    corner_cells = header[layout.margin : columns.start] if layout.margin < columns.start else header[columns.stop :]
    return Labels(header[columns.start : columns.stop], _extract_row_labels(layout), " ".join(corner_cells).strip())


def extract_comment_columns(comment: str, layout: TableLayout) -> tuple[str, ...]:
    """Return the column names in `comment`, if it has one for each column of values."""
    cells = split_cells(comment, layout.delimiter)
    names = layout.select_values(cells) if len(cells) == layout.width else cells
    return tuple(names) if len(names) == len(layout.columns) and any(map(is_label, names)) else ()


def _select_header(layout: TableLayout) -> tuple[str, ...]:
    """Return the lowest header row, unless a row above it has more names, as a row above the units may.

    If those names repeat, as in a header of several levels, the rows are joined.
    """
    headers = []
    for title in reversed(layout.titles):
        cells = layout.split_line(title)
        is_short = len(cells) == layout.width - 1 and layout.has_row_labels
        if is_short and (layout.has_index or not is_sentence(title)):  # R omits the corner
            cells = ["", *cells]
        is_padded = len(cells) >= layout.width and title == layout.titles[-1] and is_partial_header(title, layout)
        if is_padded or layout.columns.stop <= get_filled_width(cells) <= layout.width:
            headers.append(tuple(cells))
    values = slice(layout.columns.start, layout.columns.stop)
    headers = [cells for cells in headers if cells[layout.margin].lower() not in ("unit", "units")] or headers
    header = max(headers, key=lambda cells: len({name for name in cells[values] if name[:1] not in "(["}), default=())
    if len(set(header[values])) == len(header[values]):
        return header
    return tuple(" ".join(levels).strip() for levels in zip(*reversed(headers), strict=False))


def _extract_row_labels(layout: TableLayout) -> tuple[str, ...]:
    """Return the joined label cells at the left of each row, or else those at its right."""
    start, stop = layout.margin, layout.columns.start
    if start == stop:
        start, stop = layout.columns.stop, layout.width
    if start == stop:
        return ()
    rows = (_split_first_cells(line.text, layout.delimiter, stop) for line in layout.rows)
    return tuple(" ".join(cells[start:]).strip() for cells in rows)


def _split_first_cells(text: str, delimiter: str, count: int) -> list[str]:
    if '"' in text or delimiter == SPACES:
        return split_cells(text, delimiter)[:count]
    return [cell.strip() for cell in text.split(delimiter, count)[:count]]
