"""Finds the columns of a table that hold values, and those that hold labels."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.text.comments import TableContent
from cudatool.io.text.delimiter import find_common_width, sample_last_rows
from cudatool.io.text.lines import Line, get_filled_width, split_cells
from cudatool.io.text.number_format import is_number
from cudatool.io.text.special_values import is_boolean, is_label, is_number_or_boolean, is_row_label

MISSING_HINT = "--missing nan reads it as NaN"
UNNAMED_CORNERS = ("", "Unnamed: 0")


@dataclass(frozen=True)
class TableLayout:
    """Locates the values, labels and titles of a table."""

    delimiter: str
    rows: list[Line]
    width: int
    margin: int
    """The number of empty columns at the left."""
    columns: range
    """The columns that hold the values."""
    label_columns: frozenset[int]
    """The columns of text, in which a number is an error."""
    has_booleans: bool
    titles: tuple[Line, ...] = ()
    """Title and header rows."""
    has_index: bool = False
    """Whether the columns before the numbers are a row index, whose labels may be numbers."""

    def split_line(self, line: Line) -> list[str]:
        return split_cells(line.text, self.delimiter)

    def select_values(self, cells: list[str]) -> list[str]:
        return cells[self.columns.start : self.columns.stop]

    @property
    def has_row_labels(self) -> bool:
        """Whether labels or an index precede the numbers."""
        return self.columns.start > self.margin

    @property
    def has_full_header(self) -> bool:
        """Whether one of `titles` has a cell for every column."""
        return any(get_filled_width(self.split_line(line)) == self.width for line in self.titles)


def fill_empty_rows(content: TableContent, layout: TableLayout, options: ReadOptions) -> TableLayout:
    """Return `layout` with the rows of bare separators among its data, which need `--missing`."""
    if len(layout.titles) + len(layout.rows) == len(content.lines):
        return layout
    # Empty rows directly below a title or at the end are only padding.
    start = layout.titles[-1].number if layout.titles else 0
    if layout.titles and get_filled_width(layout.split_line(layout.titles[-1])) < layout.width:
        start = layout.rows[0].number
    empty_rows = [
        line
        for line in content.lines
        if start < line.number < layout.rows[-1].number
        and _is_blank(line.text, layout.delimiter)
        and (line.text.strip() or (layout.delimiter == "\t" and line.text.count("\t") >= layout.width - 1 > 0))
    ]
    if empty_rows and not options.missing:
        raise InputError(f"line {empty_rows[0].number} has only empty cells; {MISSING_HINT}, or remove the line")
    padded_rows = [Line(line.number, layout.delimiter * (layout.width - 1)) for line in empty_rows]
    return replace(layout, rows=sorted(layout.rows + padded_rows))


def _is_blank(text: str, delimiter: str) -> bool:
    """Detect whitespace, or the bare delimiters of a blank spreadsheet row. A lone "" is pandas' missing value."""
    return text.isspace() or (delimiter in text and not text.strip(delimiter + ' \t"'))


def find_columns(content: TableContent, options: ReadOptions) -> TableLayout:
    """Return the layout with every line as a row. Raises `InputError` if there are no values.

    True and False are values unless they serve as labels.
    """
    lines = [line for line in content.lines if line.text[0].isdigit() or not _is_blank(line.text, content.delimiter)]
    rows = [split_cells(text, content.delimiter) for text in sample_last_rows(line.text for line in reversed(lines))]
    for is_value in (is_number, is_number_or_boolean):
        sample = [cells for cells in rows if any(map(is_value, cells))]
        if not sample:
            continue
        width = find_common_width(sample)
        margin = min(map(_count_leading_empty_cells, sample))
        if options.missing:
            margin, width = _extend_over_empty_columns(lines, content.delimiter, sample, margin, width)
        full_rows = [
            cells for cells in sample if (len(cells) >= width if options.missing else get_filled_width(cells) == width)
        ]
        index_count = _get_index_count(options, width)
        margin = 0 if index_count else margin
        label_columns = _find_label_columns(full_rows, range(margin, width), is_value, index_count)
        numeric_columns = [column for column in range(margin, width) if column not in label_columns]
        columns = range(numeric_columns[0], numeric_columns[-1] + 1)
        has_booleans = is_value is is_number_or_boolean
        # Numbers that are only an index, or only in the header, may come with a table of booleans.
        last_values = rows[-1][columns.start + (len(columns) > 1) :]
        may_be_boolean = any(map(is_boolean, last_values)) and not any(map(is_number, last_values))
        if has_booleans or not may_be_boolean or columns.stop < width:
            layout = TableLayout(content.delimiter, lines, width, margin, columns, label_columns, has_booleans)
            return replace(layout, has_index=bool(index_count))
    example = f"; line {lines[-1].number} is {lines[-1].text[:40]!r}" if lines else ""
    if content.ambiguous_comments:
        example += "; if its rows start with #, use --no-comments"
    elif lines and not lines[-1].text.isascii() and not options.encoding:
        example += "; if that is garbled, use --encoding"
    raise InputError(f"it holds no numbers{example}")


def _count_leading_empty_cells(cells: list[str]) -> int:
    return next(column for column, cell in enumerate(cells) if cell)


def _extend_over_empty_columns(
    lines: list[Line], delimiter: str, sample: list[list[str]], margin: int, width: int
) -> tuple[int, int]:
    """Return the margin and width of a table whose outer columns may have only one value, or only a header."""
    cell_count = Counter(map(len, reversed(sample))).most_common(1)[0][0]
    for line in lines:
        if (margin, width) == (0, cell_count):
            break
        cells = split_cells(line.text, delimiter)
        if len(cells) == cell_count and (cell_count - cells.count("") > 1 or any(map(is_number, cells))):
            margin, width = min(margin, _count_leading_empty_cells(cells)), max(width, get_filled_width(cells))
    return margin, width


def _get_index_count(options: ReadOptions, width: int) -> int | None:
    """Return the number of index columns. For a single column, `--index-col` is meant for the other input."""
    if options.index_col and width == 1:
        return 0
    if options.index_col and options.index_col >= width:
        raise InputError(f"--index-col is {options.index_col}, which leaves no values in a table of {width} columns")
    return options.index_col


def _find_label_columns(
    sample: list[list[str]], columns: range, is_value: Callable[[str], bool], index_count: int | None
) -> frozenset[int]:
    """Return the runs of columns without values at the left and at the right."""
    if index_count == 0:
        return frozenset()

    def has_labels(column: int) -> bool:
        cells = [cells[column] for cells in sample]
        if any(map(is_value, cells)):
            return False
        # Percentages that repeat or have decimals are more likely measurements than categories.
        is_measurement = all(cell.endswith("%") for cell in cells) and (
            len(set(cells)) < len(cells) or not all(map(is_row_label, cells))
        )
        return any(map(is_row_label if column == columns.start and not is_measurement else is_label, cells))

    left_columns = list(range(index_count) if index_count else itertools.takewhile(has_labels, columns[:-1]))
    return frozenset((*left_columns, *itertools.takewhile(has_labels, reversed(columns[len(left_columns) + 1 :]))))
