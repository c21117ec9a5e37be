"""Reads a text file as a `Document`, and warns of the content that it skips."""

import re
from dataclasses import replace
from functools import cache
from typing import IO

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import NUMBER_TYPES, Array
from cudatool.core.errors import InputError
from cudatool.io.document import Document, ReadOptions
from cudatool.io.text.comments import TableContent, extract_table_content
from cudatool.io.text.label_extraction import extract_comment_columns, extract_labels
from cudatool.io.text.layout import TableLayout, fill_empty_rows, find_columns
from cudatool.io.text.lines import SPACES, read_lines
from cudatool.io.text.number_format import is_number
from cudatool.io.text.numeric_header import check_first_row
from cudatool.io.text.octave import is_octave, read_octave
from cudatool.io.text.preservation import list_dropped_content
from cudatool.io.text.row_index import separate_row_index
from cudatool.io.text.titles import check_titles, count_titles
from cudatool.io.text.values import read_values

_EMPTY_ARRAY_COMMENT = re.compile(rf"# empty (\d{{1,9}})x(\d{{1,9}}) ({'|'.join(NUMBER_TYPES)})\s*")
_SUMMARY_ROW = re.compile(r"\W*(grand )?(totals?|sum|mean|average)\b", re.IGNORECASE)
_FORMATS_BY_DELIMITER = {"\t": "tsv", SPACES: "txt"}


def read_text(stream: IO[bytes], options: ReadOptions, name: str | None = None) -> Document:
    """Read a table, or the variable `name` of an Octave file. Raises `InputError` for invalid or ambiguous content."""
    texts, encoding = read_lines(stream, options.encoding)
    if is_octave(texts):
        return read_octave(texts, name)
    if name is not None:
        raise InputError(f"it is a table with no named arrays, so there is no {name!r} in it")
    empty = _EMPTY_ARRAY_COMMENT.fullmatch(texts[0]) if len(texts) == 1 else None
    if empty and 0 in (shape := (int(empty[1]), int(empty[2]))):
        return Document(np.empty(shape, empty[3]), "csv")
    content = extract_table_content(texts, options)
    document, layout = parse_table(content, options, encoding)
    _warn_of_skipped_content(content, layout, options)
    return document


def parse_table(
    content: TableContent, options: ReadOptions, encoding: str | None = None
) -> tuple[Document, TableLayout]:
    """Return the table in `content` and its layout, or raise `InputError`. `encoding` is from `read_lines`."""
    layout = _find_layout(content, options)
    array, notations = read_values(layout, options)
    labels = extract_labels(layout)
    comment_columns = () if labels.columns else extract_comment_columns(content.header_comment, layout)
    if not (comment_columns and layout.label_columns and layout.delimiter != SPACES):
        check_first_row(array, labels.rows, layout, options)
    _check_decimal_comma(array, layout, options)
    dropped_content = (*list_dropped_content(content, layout, labels, encoding, options), *notations)

    read_without_index = None
    if options.index_col and labels.rows and all(map(is_number, labels.rows[-1].split())):
        read_without_index = cache(lambda: parse_table(content, replace(options, index_col=0), encoding)[0])
    labels = replace(labels, comment_columns=comment_columns, read_without_index=read_without_index)
    format = _FORMATS_BY_DELIMITER.get(layout.delimiter, "csv")
    return Document(array, format, dropped_content=dropped_content, labels=labels, stores_shape=False), layout


def _find_layout(content: TableContent, options: ReadOptions) -> TableLayout:
    layout = find_columns(content, options)
    count = count_titles(layout, options)
    layout = replace(layout, titles=tuple(layout.rows[:count]), rows=layout.rows[count:])
    if not layout.rows:
        raise InputError("it holds no numbers below its header; if that row is data, use --no-header")
    if layout.titles:
        check_titles(layout, options)
        layout = separate_row_index(layout, options)
    if content.ambiguous_comments and layout.has_row_labels:
        line = content.ambiguous_comments[0]
        raise InputError(
            f"{line.description} may be a comment or a row whose label starts with #; "
            "use --no-comments to read it, or remove the line"
        )
    return fill_empty_rows(content, layout, options)


def _warn_of_skipped_content(content: TableContent, layout: TableLayout, options: ReadOptions) -> None:
    skipped = _list_skipped_content(layout)
    if skipped and not (options.labels and len(layout.titles) < 2):
        diagnostics.warn(f"skipped {' and '.join(skipped)}")
    if options.index_col and not layout.has_index:
        diagnostics.warn("--index-col does not apply to a table of one column")
    if content.ambiguous_comments:
        first, *others = content.ambiguous_comments
        lines = f"line {first.number}" + f" (and {len(others)} more like it)" * bool(others)
        diagnostics.warn(f"skipped {lines} as a comment, though {first.text[:40]!r} has as many cells as a row")
    last_row = layout.rows[-1]
    if layout.label_columns and len(layout.rows) > 1 and _SUMMARY_ROW.match(last_row.text):
        diagnostics.warn(f"line {last_row.number} looks like a summary of the others, but is read as data")


def _check_decimal_comma(array: Array, layout: TableLayout, options: ReadOptions) -> None:
    is_integer_pair = layout.delimiter == "," and layout.width == 2 and array.dtype.kind == "i"
    if not is_integer_pair or options.delimiter or options.decimal or options.index_col:
        return
    for number, text in layout.rows:
        if re.fullmatch(r"-0,\d+|-?\d+,0\d+", text):
            raise InputError(f"line {number}: {text} may be one number or two; use --decimal , or --delimiter ,")


def _list_skipped_content(layout: TableLayout) -> list[str]:
    skipped = []
    if layout.titles:
        first, last = layout.titles[0], layout.titles[-1]
        lines = f"line {first.number}" if first == last else f"lines {first.number} to {last.number}"
        skipped.append(f"the title or header ({lines}: {first.text[:30]!r})")
    runs = range(layout.margin, layout.columns.start), range(layout.columns.stop, layout.width)
    left, right = (f"{run.start + 1}" + f" to {run.stop}" * (len(run) > 1) if run else "" for run in runs)
    if layout.has_index:
        skipped.append(f"the row index (column {left})")
    if columns := ", ".join(filter(None, (left * (not layout.has_index), right))):
        skipped.append(f"labels (column {columns})")
    return skipped
