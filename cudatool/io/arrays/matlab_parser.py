"""Parses the variables of a level 4 or level 5 .mat file, as specified in MathWorks' "MAT-File Format"."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import IO

import numpy as np
from isal import isal_zlib

from cudatool.core.arrays import Array, DType, cast_contiguous, is_integer, is_representable_integer
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape, round_up
from cudatool.io.arrays.sparse import check_dense_size, densify_entries, expand_index_pointers
from cudatool.io.resource_limits import ARRAY_LIMIT, check_memory, check_not_truncated

FILE_HEADER_BYTES, _TAG_BYTES, _LEVEL_4_HEADER_BYTES = 128, 8, 20
_MAX_HEADER_BYTES = 4096  # a variable's flags, shape and name
_MAX_VARIABLES = 50_000
MATRIX, COMPRESSED = 14, 15
STORED_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8", 16: "u1"}
_SPARSE, _OPAQUE = 5, 17
NUMERIC_CLASSES = dict(enumerate(("f8", "f8", "f4", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), _SPARSE))
_OTHER_CLASSES = {1: "cell", 2: "struct", 3: "object", 4: "char", 16: "function", _OPAQUE: "object"}
IS_LOGICAL, IS_GLOBAL, IS_COMPLEX = 0x200, 0x400, 0x800
LEVEL_4_TYPES = ("f8", "f4", "i4", "i2", "u2", "u1")
_LEVEL_4_TEXT, _LEVEL_4_SPARSE = 1, 2
_PARSE_ERRORS: tuple[type[Exception], ...] = (ValueError, LookupError, struct.error, isal_zlib.IsalError)  # type: ignore[assignment]


@dataclass(frozen=True)
class Variable:
    """Describes one variable from its header, and reads its values on demand."""

    name: str
    """Empty for the subsystem data, which holds the content of objects."""
    start: int
    end: int
    """The byte range in the file, including the tag."""
    shape: Shape | None
    type_name: str
    """The NumPy type of a numeric array, otherwise the MATLAB class."""
    is_sparse: bool = False
    is_compressed: bool = False
    is_global: bool = False
    read_values: Callable[[], Array] | None = None
    """None unless the variable is a numeric array."""


def iter_variables(stream: IO[bytes], length: int) -> Iterator[Variable | str]:
    """Yield each variable, or an error message for a damaged one. Only the headers are read."""
    head = _read_bytes(stream, 0, FILE_HEADER_BYTES)
    is_level_4, byte_order = 0 in head[:4], "<" if head.endswith(b"IM") else ">"
    start = 0 if is_level_4 else FILE_HEADER_BYTES
    for _ in range(_MAX_VARIABLES + 1):
        if start >= length:
            return
        end = None
        try:
            if is_level_4:
                variable = _parse_level_4_variable(stream, start, length)
                end = variable.end
            else:
                element_type, size = struct.unpack(f"{byte_order}II", _read_bytes(stream, start, _TAG_BYTES))
                end = start + _TAG_BYTES + size if element_type in (MATRIX, COMPRESSED) else None
                parser = _Level5Parser(stream, length, byte_order, start + _TAG_BYTES, size, element_type)
                variable = parser.parse_variable()
            yield variable
        except _PARSE_ERRORS:
            message = f"the variable at byte {start:,} cannot be read"
            if is_level_4:  # level 4 has no tags, so the previous variable's shape may be the cause
                raise InputError(f"it is damaged or truncated: {message}") from None
            yield message
        start = end or length
    raise InputError(f"it is damaged, or past the limit of {_MAX_VARIABLES:,} variables")


def _read_bytes(stream: IO[bytes], start: int, count: int) -> bytes:
    stream.seek(start)
    return stream.read(count)


def _read_buffer(stream: IO[bytes], length: int, start: int, count: int) -> Array:
    check_not_truncated(start + count, length)
    check_memory((count,), 1)
    stream.seek(start)
    content = np.empty(count, np.uint8)
    check_not_truncated(count, stream.readinto(content))  # type: ignore[attr-defined]
    return content


def is_exact_conversion(integers: Array, floats: Array, dtype: DType) -> bool:
    """Return whether `floats` equals `integers` when it is converted back to the integer `dtype`."""
    return bool((is_representable_integer(floats, dtype) & (cast_contiguous(floats, dtype) == integers)).all())


def _combine_components(components: list[Array], dtype: DType) -> Array:
    """Return an array from the real part and any imaginary part, which may be stored in a narrower type."""
    if len(components) == 1:
        return components[0].astype(dtype, copy=not components[0].flags.writeable)
    values = np.empty_like(components[0], np.promote_types(dtype, np.complex64))
    values.real, values.imag = components
    if is_integer(dtype) and dtype.itemsize == 8:
        for component, converted in zip(components, (values.real, values.imag), strict=True):
            if not is_exact_conversion(component, converted, dtype):
                raise InputError(
                    f"it is complex {dtype}, with values that complex128 would round; "
                    "save its real and imaginary parts separately"
                )
    return values


@dataclass(frozen=True)
class _Level5Parser:
    """Parses the data element of `size` bytes at offset `start` in a file of `length` bytes."""

    stream: IO[bytes]
    length: int
    byte_order: str
    start: int
    size: int
    element_type: int

    def parse_variable(self) -> Variable:
        head = _read_bytes(self.stream, self.start, min(self.size, 2 * _MAX_HEADER_BYTES))
        element_type, uncompressed_bytes = self.element_type, self.size
        if element_type == COMPRESSED:
            head = isal_zlib.decompressobj().decompress(head, _MAX_HEADER_BYTES)
            element_type, uncompressed_bytes = struct.unpack_from(f"{self.byte_order}II", head)
            head = head[_TAG_BYTES:]
        if element_type != MATRIX:
            raise InputError("the data element is not a variable")
        flags, shape, name = self._parse_header(self._iter_elements(np.frombuffer(head, np.uint8)))
        class_code = flags & 0xFF
        variable = Variable(
            name,
            self.start - _TAG_BYTES,
            self.start + self.size,
            shape or None,
            _OTHER_CLASSES.get(class_code, "variable of an unknown class"),
            is_sparse=class_code == _SPARSE,
            is_compressed=self.element_type == COMPRESSED,
            is_global=bool(flags & IS_GLOBAL),
        )
        if class_code not in NUMERIC_CLASSES:
            return variable
        dtype = np.dtype(bool if flags & IS_LOGICAL else NUMERIC_CLASSES[class_code])
        dtype = np.promote_types(dtype, np.complex64) if flags & IS_COMPLEX else dtype
        return replace(variable, type_name=dtype.name, read_values=partial(self._read_values, uncompressed_bytes))

    def _iter_elements(self, content: Array) -> Iterator[tuple[Array, DType]]:
        """Yield the bytes and the dtype of each subelement in `content`."""
        offset = 0
        while True:
            element_type, size = struct.unpack_from(f"{self.byte_order}II", content.data, offset)
            if element_type >> 16:  # the small element format stores up to four bytes in the tag
                element_type, size = element_type & 0xFFFF, element_type >> 16
                data_start, offset = offset + 4, offset + _TAG_BYTES
            else:
                data_start, offset = offset + _TAG_BYTES, offset + _TAG_BYTES + round_up(size, 8)
            if element_type not in STORED_TYPES or data_start + size > min(offset, len(content)):
                raise InputError("it is damaged or truncated: a part of the variable has a wrong type or size")
            yield content[data_start : data_start + size], np.dtype(self.byte_order + STORED_TYPES[element_type])

    def _parse_header(self, elements: Iterator[tuple[Array, DType]]) -> tuple[int, Shape, str]:
        flags = int(next(elements)[0].view(f"{self.byte_order}u4")[0])
        shape = () if flags & 0xFF == _OPAQUE else tuple(next(elements)[0].view(f"{self.byte_order}i4").tolist())
        return flags, shape, next(elements)[0].tobytes().decode("latin-1")

    def _read_content(self, uncompressed_bytes: int) -> Array:
        ARRAY_LIMIT.check_size(uncompressed_bytes, min(self.size, self.length))
        content = _read_buffer(self.stream, self.length, self.start, self.size)
        if self.element_type != COMPRESSED:
            return content
        check_memory((uncompressed_bytes,), 1)
        # The extra output space lets the decompressor reach the checksum, which some of MATLAB's streams lack.
        max_bytes = uncompressed_bytes + _MAX_HEADER_BYTES
        decompressed = isal_zlib.decompressobj().decompress(content.data, max_bytes)
        if len(decompressed) == max_bytes:
            raise InputError("it is damaged: the variable is longer than its header says")
        return np.frombuffer(decompressed, np.uint8)[_TAG_BYTES:]

    def _read_values(self, uncompressed_bytes: int) -> Array:
        elements = self._iter_elements(self._read_content(uncompressed_bytes))
        flags, shape, _ = self._parse_header(elements)
        dtype = np.dtype(bool if flags & IS_LOGICAL else NUMERIC_CLASSES[flags & 0xFF])
        part_count = 2 if flags & IS_COMPLEX else 1
        if flags & 0xFF != _SPARSE:
            check_memory(shape, part_count * dtype.itemsize)
            ARRAY_LIMIT.check_size(math.prod(shape) * part_count * dtype.itemsize, self.size)
            components = [np.ndarray.view(*next(elements)) for _ in range(part_count)]
            return _combine_components([component.reshape(shape, order="F") for component in components], dtype)
        check_dense_size(shape, part_count * dtype.itemsize, self.size)
        rows, column_pointers = (np.ndarray.view(*next(elements)) for _ in range(2))
        cols = expand_index_pointers(column_pointers[: shape[1] + 1], shape[1], len(rows))
        components = []
        for content, stored_dtype in (next(elements) for _ in range(part_count)):
            # MATLAB writes the values of a sparse logical array as bytes, under the tag of a wider type.
            has_wrong_type_tag = flags & IS_LOGICAL and len(content) < len(cols) * stored_dtype.itemsize
            components.append((content if has_wrong_type_tag else content.view(stored_dtype))[: len(cols)])
        return densify_entries(shape, [rows[: len(cols)], cols], _combine_components(components, dtype))


def _parse_level_4_variable(stream: IO[bytes], start: int, length: int) -> Variable:
    head = _read_bytes(stream, start, _LEVEL_4_HEADER_BYTES)
    byte_order = "<" if head[2:4] == b"\0\0" else ">"
    type_field, rows, cols, is_complex, name_bytes = struct.unpack(f"{byte_order}5I", head)
    stored_dtype, matrix_type = np.dtype(byte_order + LEVEL_4_TYPES[type_field % 1000 // 10]), type_field % 10
    is_ieee = type_field < 2000  # higher values mean VAX or Cray numbers
    if not is_ieee or matrix_type > _LEVEL_4_SPARSE or name_bytes > _MAX_HEADER_BYTES:
        raise InputError("the data element is not a variable")
    name, data_start = stream.read(name_bytes).strip(b"\0").decode("latin-1"), stream.tell()
    is_sparse, itemsize = matrix_type == _LEVEL_4_SPARSE, stored_dtype.itemsize
    part_count = 2 if is_complex == 1 and not is_sparse else 1
    size = part_count * rows * cols * itemsize
    shape: Shape = (rows, cols)
    if matrix_type == _LEVEL_4_TEXT:
        return Variable(name, start, data_start + size, shape, "char")
    if is_sparse:  # each row is an entry (row, column, real, imaginary), and the last row is the shape
        last_row = b"".join(_read_bytes(stream, data_start + (rows * n - 1) * itemsize, itemsize) for n in (1, 2))
        shape = tuple(cast_contiguous(np.frombuffer(last_row, stored_dtype), np.dtype(np.int64)).tolist())

    def read_values() -> Array:
        components = _read_buffer(stream, length, data_start, size).view(stored_dtype).reshape(part_count, cols, rows)
        if not is_sparse:
            return _combine_components([component.T for component in components], np.dtype(float))
        values = _combine_components(list(components[0, 2:, :-1]), np.dtype(float))
        check_dense_size(shape, values.itemsize, size)
        return densify_entries(shape, list(cast_contiguous(components[0, :2, :-1], np.dtype(np.int64)) - 1), values)

    type_name = "complex128" if part_count == 2 or (is_sparse and cols == 4) else "float64"
    return Variable(name, start, data_start + size, shape, type_name, is_sparse, read_values=read_values)
