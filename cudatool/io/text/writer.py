"""Writes arrays as text that reads back with the same values."""

import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from cudatool.core.arrays import NUMBER_TYPES, Array
from cudatool.core.errors import InputError, OutputError
from cudatool.core.geometry import format_shape
from cudatool.io.document import NO_LABELS, Labels, ReadOptions
from cudatool.io.text.label_matching import escape_label

_VALUES_PER_WRITE = 1 << 16
_SAMPLE_ROWS = 50


def convert_to_table(array: Array) -> Array:
    """Return `array` as a numeric matrix, in which a vector is a column, or raise `OutputError`."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim > 2 or array.dtype.name not in (*NUMBER_TYPES, "bool"):
        raise OutputError(
            f"text cannot hold a {format_shape(array.shape)} {array.dtype} array; use .npy or --format npy"
        )
    table = array if array.ndim == 2 else array.reshape(-1, 1)
    return table.astype(np.uint8) if table.dtype.kind == "b" else table


def write_text(stream: IO[bytes], array: Array, separator: str = ",", labels: Labels = NO_LABELS) -> None:
    """Write `array` as a delimited table. All `labels` are quoted if the reader could mistake one for data."""
    table = convert_to_table(array)
    if table.size == 0:
        stream.write(f"# empty {format_shape(table.shape)} {table.dtype.name}\n".encode())
        return
    quotes_all = (bool(labels.columns) or bool(labels.rows)) and not _can_read_back(table, separator, labels)
    if quotes_all and not any(labels.columns):
        labels = Labels(tuple(map(str, range(table.shape[1]))) if labels.rows else (), labels.rows, labels.corner)
    for text in _format_table(table, separator, labels, quotes_all):
        stream.write(text.encode())


def _format_table(table: Array, separator: str, labels: Labels, quotes_all: bool) -> Iterator[str]:
    # tolist() widens to float64, whose shortest digits round-trip any narrower float exactly.
    format_value: Callable[[Any], str] = _format_complex if table.dtype.kind == "c" else str
    rows_per_write = max(1, _VALUES_PER_WRITE // table.shape[1])
    if labels.columns:
        header = [labels.corner] * bool(labels.rows) + [*labels.columns]
        yield separator.join(_format_label(label, separator, quotes_all) for label in header) + "\n"
    for start in range(0, len(table), rows_per_write):
        lines = [separator.join(map(format_value, row)) for row in table[start : start + rows_per_write].tolist()]
        for offset, label in enumerate(labels.rows[start : start + rows_per_write]):
            lines[offset] = _format_label(label, separator, quotes_all) + separator + lines[offset]
        yield "\n".join(lines) + "\n"


def _can_read_back(table: Array, separator: str, labels: Labels) -> bool:
    """Return whether the reader finds `labels` when they are not quoted. It examines only the first and last rows."""
    from cudatool.io.text.comments import extract_table_content
    from cudatool.io.text.lines import read_lines
    from cudatool.io.text.number_format import is_number
    from cudatool.io.text.reader import parse_table

    has_empty_corner = bool(labels.columns) and not labels.corner
    if not has_empty_corner and any(map(is_number, labels.rows)):
        return False
    if len(table) > 2 * _SAMPLE_ROWS:
        table = np.concatenate((table[:_SAMPLE_ROWS], table[-_SAMPLE_ROWS:]))
        labels = Labels(labels.columns, labels.rows[:_SAMPLE_ROWS] + labels.rows[-_SAMPLE_ROWS:], labels.corner)
    text = "".join(_format_table(table, separator, labels, quotes_all=False))
    options = ReadOptions(allows_rounding=True)
    try:
        texts, _ = read_lines(io.BytesIO(text.encode()), "utf-8")
        document, _ = parse_table(extract_table_content(texts, options), options)
    except InputError:
        return False
    return document.array.shape == table.shape and all(
        list(map(escape_label, expected)) == list(actual)
        for expected, actual in ((labels.columns, document.labels.columns), (labels.rows, document.labels.rows))
    )


def _format_label(label: str, separator: str, is_quoted: bool) -> str:
    label = escape_label(label)
    needs_quotes = any(character in label for character in f'{separator},;\t"#\r\n') or (separator == " " and not label)
    return '"' + label.replace('"', '""') + '"' if is_quoted or needs_quotes else label


def print_array(stream: IO[bytes], array: Array, labels: Labels = NO_LABELS, index: tuple[int, ...] = ()) -> None:
    """Write an array of any rank for display, as one matrix after another, each below a comment with its `index`."""
    if array.ndim > 2:
        for plane_index, plane in enumerate(array):
            print_array(stream, plane, index=(*index, plane_index))
        return
    if index:
        stream.write(f"# [{', '.join(map(str, index))}, :, :]\n".encode())
    write_text(stream, array, labels=labels)


def _format_complex(value: complex) -> str:
    return f"{value.real}{value.imag:+}j"
