"""Reads and writes Matrix Market files as dense matrices, through SciPy."""

import io
import re
from typing import IO

import numpy as np
import scipy.io

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.arrays.sparse import SPARSE_STORAGE, check_dense_size, densify_entries
from cudatool.io.document import Document
from cudatool.io.text.writer import convert_to_table

_REAL_PATTERN = rb"[-+]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?+\d++)?+|(?i:inf(?:inity)?+|nan))"
_VALUE_PATTERNS = {
    "pattern": [],
    "integer": [rb"[-+]?+\d++"],
    "unsigned-integer": [rb"\d++"],
    "complex": [_REAL_PATTERN, _REAL_PATTERN],
}
_FIELD_TYPES = {"real": "float64", "complex": "complex128", "integer": "int64", "unsigned-integer": "uint64"}
_HEADER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%+\s*MatrixMarket([^\n]*)\n(?:\s*%[^\n]*\n)*+\s*([^\n]*)\n", re.IGNORECASE)


def read_mtx(content: bytes) -> Document:
    """Return the full matrix that `content` describes. Raises `InputError` for invalid entries."""
    header_match = _HEADER.match(content := content + b"\n")
    if not header_match:
        raise InputError("its Matrix Market header has no size line")
    header = b"%%MatrixMarket" + header_match[1] + b"\n" + header_match[2] + b"\n"
    rows, cols, _, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(header))
    if symmetry != "general" and rows != cols:
        raise InputError(f"it is {symmetry}, but {rows}x{cols}")
    body = content[header_match.end() :].translate(bytes.maketrans(b"dD", b"ee"))  # Fortran's exponents

    # SciPy ignores the rest of a line after a valid prefix, so 1,5 or an integer 1.5 would become 1.
    token_patterns = [rb"\d++"] * 2 * (layout == "coordinate") + _VALUE_PATTERNS.get(field, [_REAL_PATTERN])
    well_formed = re.compile(rb"(?:\s*+" + rb"[ \t]++".join(token_patterns) + rb"[ \t\r]*+\n)*+\s*+").match(body)
    if well_formed and well_formed.end() < len(body):
        line = content.count(b"\n", 0, header_match.end() + well_formed.end()) + 1
        raise InputError(f"line {line} is not an entry of a {field} {layout} matrix")
    triangle_count = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    dense_count = rows * cols if symmetry == "general" else triangle_count
    declared_count = int(header_match[2].split()[-1]) if layout == "coordinate" else dense_count
    if (actual_count := len(re.findall(rb"\S[^\n]*", body))) != declared_count:
        raise InputError(f"its header declares {declared_count:,} entries, but it holds {actual_count:,}")
    check_dense_size((rows, cols), 16 if field == "complex" else 8, len(content))
    has_comments = bool(content[header_match.end(1) : header_match.start(2)].strip(b"% \t\r\n"))
    dropped_content = (
        ("comments",) * has_comments
        + (SPARSE_STORAGE,) * (layout == "coordinate")
        + ("its pattern field",) * (field == "pattern")
        + (f"its {symmetry} storage",) * (symmetry != "general")
    )
    if rows * cols == 0:
        empty_matrix = np.zeros((rows, cols), _FIELD_TYPES.get(field, "float64"))
        return Document(empty_matrix, "mtx", dropped_content=dropped_content)

    if is_skew := symmetry == "skew-symmetric":  # the mirror of an unsigned value is negative
        header = re.sub(rb"(?i)unsigned-", b"", header)
    matrix = scipy.io.mmread(io.BytesIO(header + body.replace(b"+", b"")), spmatrix=False)
    values = matrix.data if layout == "coordinate" else matrix
    if is_skew and values.dtype.kind == "i" and (values == (minimum := np.iinfo(values.dtype).min)).any():
        raise InputError(f"the mirror of its entry {minimum} is {-minimum}, which {values.dtype} cannot hold")
    array = densify_entries((rows, cols), matrix.coords, values) if layout == "coordinate" else values
    return Document(array, "mtx", dropped_content=dropped_content)


def write_mtx(stream: IO[bytes], array: Array) -> None:
    """Write `array` as a general dense matrix with 64-bit values."""
    table = convert_to_table(array)
    integer_field = "unsigned-integer" if table.dtype.name == "uint64" else "integer"
    field = {"f": "real", "c": "complex"}.get(table.dtype.kind, integer_field)
    if table.size == 0:  # mmwrite hangs on an empty matrix
        stream.write(f"%%MatrixMarket matrix array {field} general\n{table.shape[0]} {table.shape[1]}\n".encode())
        return
    buffer = io.BytesIO()
    scipy.io.mmwrite(buffer, table.astype(_FIELD_TYPES[field]), symmetry="general")
    stream.write(buffer.getvalue())
