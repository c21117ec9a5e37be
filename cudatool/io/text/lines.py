"""Decodes a file into numbered lines, and splits a line into cells."""

import codecs
import csv
import io
import math
import re
from contextlib import suppress
from typing import IO, NamedTuple

from cudatool.core.errors import InputError
from cudatool.io.resource_limits import check_memory

SPACES = " "
"""The delimiter that stands for any run of whitespace."""

# Any other code page gives the same numbers when decoded as Latin-1. As candidates, they would be chosen for small
# UTF-8 and Latin-1 tables, and would corrupt the minus signs and no-break spaces in numbers.
_ENCODINGS = ["utf_8", "latin_1"]
_ENCODINGS_WITH_ZEROS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]  # every digit has a zero byte
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_SPACE_DELIMITED_CELL = re.compile(r'(?:"[^"]*")+(?!\S)|[^ \t]+')
_QUOTED_CELL = re.compile(r'(?:"[^"]*")+')
# Complete cells, and then a quote that opens a cell and is not closed.
_OPEN_QUOTE = re.compile(r'(?:[^"#]|(?<=\S)#|(?<![^,;\t |])(?:"[^"]*")++|(?<=[^,;\t |"])")*+"(?:[^"]|"")*+')
_CLOSING_QUOTE = re.compile(r'(?:[^"]|"")*+"(?![^,;\t |])')
_MAX_LINES_PER_CELL = 100
MAX_LINES = 50_000_000
_BYTES_PER_LINE = 200  # Python's overhead for a line, besides its characters


class Line(NamedTuple):
    number: int
    text: str

    @property
    def description(self) -> str:
        """The line's number and first characters, for messages."""
        return f"line {self.number} ({self.text[:40]!r})"


def read_lines(stream: IO[bytes], encoding: str | None) -> tuple[list[str], str | None]:
    """Return the lines, and the encoding unless the content is UTF-8 without a byte order mark."""
    content = stream.read()
    encoding = encoding or _detect_encoding(content)
    try:
        with io.TextIOWrapper(io.BytesIO(content), encoding) as decoder:
            if _CONTROL.search(decoder.read(4096)):
                raise InputError("its format is not recognized: it is neither text nor a known image or array file")
            _check_line_count(content)
            decoder.seek(0)
            texts = [line.rstrip("\n\x1a") for line in decoder]
    except (UnicodeError, LookupError):
        raise InputError(f"it is not text in {encoding}; name its encoding with --encoding") from None
    texts[:1] = [text.removeprefix("\ufeff") for text in texts[:1]]
    if b'"' in content:
        _join_quoted_lines(texts)
    if content.startswith(codecs.BOM_UTF8):
        return texts, "UTF-8 with a byte order mark"
    name = codecs.lookup(encoding).name
    return texts, None if name.startswith("utf-8") or (content.isascii() and b"\0" not in content) else name


def _join_quoted_lines(texts: list[str]) -> None:
    """Join the lines of each quoted cell that has line breaks. Empty lines replace them, to keep the line numbers."""
    for start, text in enumerate(texts):
        stop = start + 1
        while text.count('"') % 2 and _OPEN_QUOTE.fullmatch(text):
            following_indices = range(stop, min(stop + _MAX_LINES_PER_CELL, len(texts)))
            end = next((index for index in following_indices if '"' in texts[index].replace('""', "")), None)
            if end is None or not _CLOSING_QUOTE.match(texts[end]) or end - start > _MAX_LINES_PER_CELL:
                break
            text = texts[start] = "\n".join([text, *texts[stop : end + 1]])
            texts[stop : end + 1] = [""] * (end + 1 - stop)
            stop = end + 1


def _check_line_count(content: bytes) -> None:
    count = content.count(b"\n") or content.count(b"\r")
    if count > MAX_LINES:
        raise InputError(f"it has {count:,} lines, and a text file may have {MAX_LINES:,}; save the array as .npy")
    check_memory((count,), _BYTES_PER_LINE)


def _detect_encoding(content: bytes) -> str:
    has_zeros = b"\0" in content
    if content.isascii() and not has_zeros:  # avoids the import for most files
        return "ascii"
    from charset_normalizer import from_bytes

    candidates = _ENCODINGS + _ENCODINGS_WITH_ZEROS * has_zeros
    # A table is not prose, so the detector's limit on irregular text is disabled.
    match = from_bytes(content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False).best()
    return match.encoding if match else "utf_8"


def split_cells(text: str, delimiter: str) -> list[str]:
    """Return the cells of `text`, without their quotes and surrounding whitespace."""
    if delimiter == SPACES:
        cells = _SPACE_DELIMITED_CELL.findall(text)
    else:
        cells = text.split(delimiter)
        if '"' in text:
            with suppress(csv.Error):
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True, strict=True))
                return [cell.strip() for cell in cells]
    cells = [cell.strip() for cell in cells]
    return list(map(_unquote_cell, cells)) if '"' in text else cells


def _unquote_cell(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def is_fully_quoted(text: str, delimiter: str) -> bool:
    """Return whether every cell of `text` is in quotes."""
    return '"' in text and not _QUOTED_CELL.sub("", text).strip(delimiter + " \t")


def get_filled_width(cells: list[str]) -> int:
    """Return the number of `cells` up to the last one that is not empty."""
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width
