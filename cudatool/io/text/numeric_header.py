"""Refuses a numeric first row that may be a header, such as `country,2019,2020` or pandas' `0,1,2`."""

import re
from collections.abc import Sequence

import numpy as np

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.text.layout import TableLayout
from cudatool.io.text.number_format import is_number
from cudatool.io.text.special_values import is_axis_name, is_year
from cudatool.io.text.titles import is_partial_header
from cudatool.io.text.values import get_value_cells

_SAMPLE_ROWS = 20
_MIN_YEAR, _MAX_YEAR = 1800, 2100
_UNIT_SYMBOLS = "%#$€£°()[] "


def check_first_row(array: Array, row_labels: Sequence[str], layout: TableLayout, options: ReadOptions) -> None:
    """Raise `InputError` if no header was found or specified, and the first row of `array` may be one."""
    if options.header is not None or len(array) < 2 or array.dtype.kind == "b" or layout.has_full_header:
        return
    line = layout.rows[0]
    first_cell = get_value_cells(line, layout)[0]
    if not row_labels and (array.dtype.kind == "c" or (first_cell and not first_cell.isdigit())):
        return
    cells = [get_value_cells(row, layout) for row in layout.rows[:_SAMPLE_ROWS]]
    if layout.titles and is_partial_header(layout.titles[-1], layout):
        may_be_header = bool(row_labels) and is_axis_name(row_labels[0]) and _has_year_header(cells)
    elif row_labels:
        may_be_header = not np.isnan(array[0]).any() and _may_be_labeled_header(row_labels[:_SAMPLE_ROWS], cells)
    elif array.dtype.kind in "iu":
        may_be_header = _starts_with_consecutive_years(array)
    else:
        with np.errstate(all="ignore"):  # infinities may be subtracted
            may_be_header = _may_be_unlabeled_header(cells, array[:_SAMPLE_ROWS])
    if may_be_header:
        raise InputError(f"{line.description} may be a header or data; use --header or --no-header")


def _starts_with_consecutive_years(table: Array) -> bool:
    values = table[:_SAMPLE_ROWS].astype(float)
    steps = np.diff(values)
    if min(table.shape) < 2 or not (steps[0] == 1).all():
        return False
    holds_years = ((values >= _MIN_YEAR) & (values <= _MAX_YEAR)).all(axis=1)
    return bool(holds_years[0] and not holds_years[1:].any() and (steps != 1).any())


def _has_year_header(cells: list[list[str]]) -> bool:
    return all(map(is_year, cells[0])) and not any(all(map(is_year, row)) for row in cells[1:])


def _has_integers_above_floats(cells: list[list[str]]) -> bool:
    return all(map(str.isdigit, cells[0])) and not any(cell.lstrip("-").isdigit() for row in cells[1:] for cell in row)


def _may_be_unlabeled_header(cells: list[list[str]], values: Array) -> bool:
    first_row, steps = values[0], np.diff(values[0])
    if not cells[0][0]:  # --missing nan read an empty corner
        index = values[1:, 0]
        return len(first_row) > 1 and len(index) > 1 and index[0] in (0, 1) and bool((np.diff(index) == 1).all())
    has_floats = any(is_number(cell) and not cell.lstrip("+-").isdigit() for row in cells[1:] for cell in row)
    if not (has_floats and all(map(str.isdigit, cells[0]))):
        return False
    if np.array_equal(first_row, range(len(first_row))):
        return len(first_row) > 1 or _has_integers_above_floats(cells)
    if len(first_row) < 2 or len(set(first_row)) < len(first_row):
        return False
    is_increasing = len(first_row) > 2 and len(values) > 2 and bool((steps > 0).all())
    return _has_year_header(cells) or (is_increasing and _has_integers_above_floats(cells))


def _may_be_labeled_header(labels: Sequence[str], cells: list[list[str]]) -> bool:
    """Return False only if the first of `labels` is certainly a row label, and not the name of its column."""
    first, *others = (re.sub(r"\d+", "0", label) for label in labels)
    if is_number(labels[0]):
        return _has_year_header(cells)
    if first in others:  # a series such as dates or run1 and run2, or a repeated category
        return False
    is_symbolic = not any(map(str.isalpha, first)) and bool(first.strip(_UNIT_SYMBOLS))  # such as +/- or <10
    return not is_symbolic or _has_year_header(cells)
