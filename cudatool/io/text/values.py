"""Parses the values of a table. Cells that NumPy cannot parse are first normalized or refused."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.text.layout import MISSING_HINT, TableLayout
from cudatool.io.text.lines import SPACES, Line, get_filled_width
from cudatool.io.text.number_format import NumberFormat, detect_number_format, is_number
from cudatool.io.text.special_values import (
    BOOLEAN_DIGITS,
    is_boolean,
    is_error,
    is_missing,
    is_overflow_marker,
    is_placeholder,
    is_row_label,
)

_INTEGER = re.compile(r"[-+]?\d+")


def read_values(layout: TableLayout, options: ReadOptions) -> tuple[Array, list[str]]:
    """Return the values, and descriptions of the notations in them that the writer does not reproduce."""
    notations = ["its True and False values"] * layout.has_booleans
    array = _read_booleans(layout, options) if layout.has_booleans else _try_read_directly(layout, options)
    if array is None:
        number_format = _select_number_format(layout, options)
        array = _read_cell_by_cell(layout, number_format, options, notations)
    _check_large_values(array, layout, options)
    if options.missing and array.dtype.kind in "fc":
        _warn_of_errors(layout)
        rows_with_nan = (layout.rows[row] for row in np.flatnonzero(np.isnan(array).any(axis=1)))
        if any(_is_read_as_nan(cell, options) for line in rows_with_nan for cell in get_value_cells(line, layout)):
            notations.append("its notation of missing values")
    return array, notations


def _parse_rows(rows: list[str], delimiter: str | None, options: ReadOptions) -> Array:
    """Parse `rows` with NumPy in the first dtype that holds them, or raise `ValueError`."""

    def has_any_character(characters: str) -> bool:
        return any(character in row for row in rows for character in characters)

    types: list[type] = [np.int64, np.uint64, *([np.float64] if options.allows_rounding else [])]
    if has_any_character(".eEnNj"):
        types = [np.complex128 if has_any_character("j") else np.float64]
    for dtype in types[:-1]:
        with suppress(ValueError):
            return np.loadtxt(rows, dtype, comments=None, delimiter=delimiter, ndmin=2)
    return np.loadtxt(rows, types[-1], comments=None, delimiter=delimiter, ndmin=2)


def _try_read_directly(layout: TableLayout, options: ReadOptions) -> Array | None:
    rows = [line.text for line in layout.rows]
    # NumPy's complex parser takes (5) for 5, and with semicolons a point may be a thousands separator.
    needs_cell_parsing = layout.delimiter == ";" or any("(" in row for row in rows)
    if len(layout.columns) < layout.width or options.decimal == "," or needs_cell_parsing:
        return None
    with suppress(ValueError):
        return _parse_rows(rows, None if layout.delimiter == SPACES else layout.delimiter, options)
    return None


def get_value_cells(line: Line, layout: TableLayout) -> list[str]:
    """Return the cells of `line` that hold values. Raises `InputError` if the row does not match `layout`."""
    cells = layout.split_line(line)
    if (width := get_filled_width(cells)) > layout.width or len(cells) < layout.columns.stop:
        hint = ""
        if layout.delimiter == "," and max(width, layout.width) == 2:
            hint = "; for decimal commas, use --decimal ,"
        if width > layout.width and len(layout.split_line(layout.rows[-1])) == len(cells):
            hint = "; if they end in empty cells, use --missing nan"
        raise InputError(
            f"line {line.number}, column {min(width, layout.width) + 1}: the row has {width} "
            f"value{'s' * (width != 1)}, but others have {layout.width}{hint}"
        )
    left_width = layout.margin if layout.has_index else layout.columns.start
    for column in (*range(left_width), *range(layout.columns.stop, width)):
        if is_number(cells[column]) or (cells[column] and column not in layout.label_columns):
            raise InputError(
                f"line {line.number}, column {column + 1}: {cells[column][:40]!r} is in a column that holds "
                "no numbers in the last rows; fill that column, or remove it"
                + "; or use --missing nan" * (not layout.label_columns)
                + f"; if it holds row labels, use --index-col {layout.columns.start}"
                * (layout.margin <= column < layout.columns.start)
            )
    return layout.select_values(cells)


def _read_booleans(layout: TableLayout, options: ReadOptions) -> Array:
    rows = []
    for line in layout.rows:
        cells = get_value_cells(line, layout)
        digits = [
            BOOLEAN_DIGITS.get(cell.lower()) or ("nan" if _is_read_as_nan(cell, options) else "") for cell in cells
        ]
        if not all(digits):
            cell = cells[offset := digits.index("")]
            reason = f"{cell[:40]!r} is among True and False; use only booleans or only numbers"
            reason = _describe_invalid_cell(cell) if is_missing(cell) or is_error(cell) else reason
            raise InputError(f"line {line.number}, column {layout.columns.start + offset + 1}: {reason}")
        rows.append("\t".join(digits))
    array = _parse_rows(rows, "\t", options)
    return array.astype(bool) if array.dtype.kind == "i" else array


def _is_read_as_nan(cell: str, options: ReadOptions) -> bool:
    return bool(options.missing) and (is_missing(cell) or is_error(cell))


def _replace_missing_cells(line: Line, layout: TableLayout, options: ReadOptions) -> list[str]:
    cells = get_value_cells(line, layout)
    return ["nan" if _is_read_as_nan(cell, options) else cell for cell in cells] if options.missing else cells


def _read_cell_by_cell(
    layout: TableLayout, number_format: NumberFormat, options: ReadOptions, notations: list[str]
) -> Array:
    """Parse each cell separately. Append to `notations` if a value has a decimal comma or a thousands separator."""
    has_only_number_characters = re.compile(rf"[-+0-9eEna\t{number_format.decimal}]+").fullmatch
    is_localized = re.compile(r",|\d[^-+\w\t" + "." * (number_format.decimal == ".") + r"]\d{3}").search
    rows, has_localized_values = [], False
    for line in layout.rows:
        row = "\t".join(cells := _replace_missing_cells(line, layout, options))
        is_numpy_compatible = has_only_number_characters(row) and row.count("\t") == len(cells) - 1
        has_localized_values = has_localized_values or ("," in row if is_numpy_compatible else bool(is_localized(row)))
        rows.append(
            row.replace(",", ".") if is_numpy_compatible else _normalize_row(line, layout, number_format, options)
        )
    notations += ["its decimal commas or thousands separators"] * has_localized_values
    with suppress(ValueError):
        return _parse_rows(rows, "\t", options)
    rows = [_normalize_row(line, layout, number_format, options) for line in layout.rows]
    with suppress(ValueError):
        return _parse_rows(rows, "\t", options)
    # Every cell is a number, so these are integers that no one type holds.
    number, column, cell = next(
        (number, column, cell)
        for number, column, cell in _iter_cells(layout)
        if not -(2**63) <= int((number_format.normalize_cell(cell) or "0")[:4000]) < 2**63
    )
    location = f"line {number}, column {column}"
    raise InputError(f"{location}: {cell[:40]} does not fit in int64; --dtype float64 would round it")


def _iter_cells(layout: TableLayout) -> Iterator[tuple[int, int, str]]:
    for line in layout.rows:
        for column, cell in enumerate(get_value_cells(line, layout), layout.columns.start + 1):
            yield line.number, column, cell


def _select_number_format(layout: TableLayout, options: ReadOptions) -> NumberFormat:
    if options.decimal:
        return NumberFormat(options.decimal, allows_grouping=True)
    if layout.delimiter == "," and not any('"' in line.text for line in layout.rows):
        return NumberFormat()
    cells_with_separators = ((line, cell) for line, _, cell in _iter_cells(layout) if "." in cell or "," in cell)
    has_integers = any(_INTEGER.fullmatch(cell) for _, _, cell in _iter_cells(layout))
    return detect_number_format(cells_with_separators, layout.delimiter, has_integers)


def _normalize_row(line: Line, layout: TableLayout, number_format: NumberFormat, options: ReadOptions) -> str:
    cells = []
    for column, cell in enumerate(_replace_missing_cells(line, layout, options), layout.columns.start + 1):
        # A space is certainly a thousands separator only if the delimiter is a semicolon.
        has_ambiguous_space = layout.delimiter != ";" and re.search(r"\d \d", cell)
        normalized = None if has_ambiguous_space else number_format.normalize_cell(cell)
        if normalized is None:
            hint = f"; if this column holds row labels, use --index-col {column}" * _may_be_label(cell, column, layout)
            may_be_header = line == layout.rows[0] and options.header is None and not layout.has_full_header
            reason = _describe_invalid_cell(cell, may_be_header)
            raise InputError(f"line {line.number}, column {column}: {reason}{hint}")
        cells.append(normalized)
    return "\t".join(cells)


def _may_be_label(cell: str, column: int, layout: TableLayout) -> bool:
    """Return whether `cell`, in the 1-based `column`, may be a row label."""
    if column > layout.columns.start + 2 or column >= layout.columns.stop or is_placeholder(cell):
        return False
    end_cells = (layout.split_line(line)[column - 1 : column] for line in (layout.rows[0], layout.rows[-1]))
    return is_row_label(cell) or not any(is_number(end) for cells in end_cells for end in cells)


def _describe_invalid_cell(cell: str, may_be_header: bool = False) -> str:
    if not cell:
        return f"the cell is empty; {MISSING_HINT}"
    if is_number(cell):
        return f"{cell[:40]} has a different format from the other numbers; see --decimal and --delimiter"
    hint = "; if this row is a header, use --header" * may_be_header
    if is_missing(cell) or is_error(cell):
        hint = f"; {MISSING_HINT}"
    elif is_overflow_marker(cell):
        hint = "; widen its column in the spreadsheet, and save it again"
    elif is_boolean(cell):
        hint = f"; True and False are read only in a table of nothing else{hint}"
    return f"{cell[:40]!r} is not a number{hint}"


def _check_large_values(array: Array, layout: TableLayout, options: ReadOptions) -> None:
    """Raise `InputError` if float64 turned a value such as 1e999 into infinity, or rounded a long integer."""
    if array.dtype.kind != "f" or max(np.fmax.reduce(array, None), -np.fmin.reduce(array, None)) < 2**53:
        return
    for row in np.flatnonzero((abs(array) >= 2**53).any(axis=1)):
        line = layout.rows[row]
        if not re.search(r"(?<![\d.])\d{16}|[eEdD]\+?\d{3}", line.text):
            continue
        for column, (cell, value) in enumerate(zip(get_value_cells(line, layout), array[row], strict=True), 1):
            location = f"line {line.number}, column {layout.columns.start + column}: {cell[:40]}"
            if np.isinf(value) and "inf" not in cell.lower():
                raise InputError(f"{location} is too large for float64")
            if _INTEGER.fullmatch(cell) and int(cell) != int(value) and not options.allows_rounding:
                raise InputError(
                    f"{location} does not fit in float64, which the other values need; --dtype float64 would round it"
                )


def _warn_of_errors(layout: TableLayout) -> None:
    for line in layout.rows:
        if "#" in line.text or "Err:" in line.text:
            for column, cell in enumerate(get_value_cells(line, layout), layout.columns.start + 1):
                if is_error(cell) and not is_missing(cell):
                    location = f"line {line.number}, column {column}"
                    diagnostics.warn(f"error values are read as NaN, first {cell} at {location}")
                    return
