"""Reads, writes and updates MATLAB's .mat files, up to version 7.

SciPy's reader is not used: it crashes the process on a damaged type or index, decompresses without a limit, and cannot
list a file that holds an object. Its writer supports neither the global flag nor a non-native byte order, which an
existing file may have.
"""

import struct
from collections.abc import Iterator, Mapping
from typing import IO

import numpy as np
from isal import isal_zlib

from cudatool.core import diagnostics
from cudatool.core.arrays import NUMBER_TYPES, Array, DType, cast_contiguous, is_integer, view_bytes
from cudatool.core.errors import InputError, OutputError
from cudatool.core.geometry import Shape, format_shape, round_up
from cudatool.io.arrays import matlab_parser as mat
from cudatool.io.arrays.container import ArrayEntry, NewArray, copy_range, select_array
from cudatool.io.arrays.sparse import SPARSE_STORAGE
from cudatool.io.document import Document, Storage
from cudatool.io.resource_limits import check_not_truncated

_SUBSYSTEM_OFFSET_POSITION = 116
_NEW_FILE_HEADER = b"MATLAB 5.0 MAT-file, written by cudatool".ljust(116) + bytes(8) + b"\0\1IM"
_MAX_VARIABLE_BYTES, _MAX_HEADER_BYTES = 2**31, 512
_STORAGE_CODES = {dtype: code for code, dtype in reversed(mat.STORED_TYPES.items())}
_CLASS_CODES = {dtype: code for code, dtype in mat.NUMERIC_CLASSES.items()}


def _index_variables(stream: IO[bytes], length: int) -> tuple[dict[str, mat.Variable], list[str]]:
    """Return the named variables, and a message for each damaged or duplicate one."""
    variables: dict[str, mat.Variable] = {}
    errors = []
    for variable in mat.iter_variables(stream, length):
        if isinstance(variable, str):
            errors.append(variable)
        elif variable.name:
            if variable.name in variables:
                errors.append(f"an earlier {variable.name} is replaced by a later one")
            variables[variable.name] = variable
    return variables, errors


def list_mat(stream: IO[bytes], length: int) -> list[ArrayEntry]:
    """Return the variables of a file of `length` bytes, including those that are not numeric."""
    variables, errors = _index_variables(stream, length)
    entries = [
        ArrayEntry(name, variable.shape, variable.type_name, bool(variable.read_values))
        for name, variable in variables.items()
    ]
    if errors and not entries:
        raise InputError(f"it is damaged or truncated: {errors[0]}")
    if sum(entry.is_readable for entry in entries) != 1:  # otherwise `read_mat` reports the damage
        check_not_truncated(max((variable.end for variable in variables.values()), default=0), length)
        if errors:
            diagnostics.warn(errors[0])
    return entries


def read_mat(stream: IO[bytes], length: int, name: str | None) -> Document:
    """Read the variable `name`, or the only numeric one if that is None. Damage in another variable is a warning."""
    variables, errors = _index_variables(stream, length)
    array_names = [variable.name for variable in variables.values() if variable.read_values]
    if errors and (name not in variables if name else not array_names):
        raise InputError(f"it is damaged or truncated: {errors[0]}")
    if name in variables and name not in array_names:
        array_names = [name]
    name, dropped_content = select_array(array_names or [*variables], name)
    if not (read_values := variables[name].read_values):
        raise InputError(f"{name} is a MATLAB {variables[name].type_name}, not an array of numbers")
    array = read_values()
    if errors:
        diagnostics.warn(f"{name} was read, but {errors[0]}")
    siblings = dropped_content + ("other variables",) * bool(errors or len(array_names) < len(variables))
    sparse_storage = (SPARSE_STORAGE,) * variables[name].is_sparse
    storage = Storage(name, variables[name].is_compressed, has_siblings=bool(siblings), lost_on_update=sparse_storage)
    return Document(array, "mat", dropped_content=siblings + sparse_storage, storage=storage)


def write_mat(stream: IO[bytes], array: Array, name: str | None = None, is_compressed: bool = False) -> None:
    """Write a level 5 file that holds only `array`."""
    stream.write(_NEW_FILE_HEADER)
    _write_level_5_variable(stream, name or "result", array, "<", is_compressed, is_global=False)


class MatEditor:
    """Copies a .mat file with some variables substituted, in the file's own level and byte order."""

    def __init__(self, source: IO[bytes], length: int) -> None:
        self._source = source
        self._header = source.read(mat.FILE_HEADER_BYTES) or _NEW_FILE_HEADER
        self._is_level_4 = 0 in self._header[:4]
        self._variables: list[mat.Variable] = []
        for variable in mat.iter_variables(source, length):
            if isinstance(variable, str):
                raise InputError(f"it is damaged or truncated: {variable}")
            if variable.end > length:
                raise InputError(f"it is truncated: {variable.name} ends at byte {variable.end:,} of {length:,}")
            self._variables.append(variable)
        self.names = {variable.name for variable in self._variables}
        if self._is_level_4:
            self._byte_order = "<" if self._header[2:4] == b"\0\0" else ">"
        elif self._header[mat.FILE_HEADER_BYTES - 2 :] in (b"IM", b"MI"):
            self._byte_order = "<" if self._header.endswith(b"IM") else ">"
        else:
            raise InputError("it is damaged or truncated: its header has no byte order mark")

    def write(self, stream: IO[bytes], arrays: Mapping[str, NewArray]) -> None:
        # MATLAB ends a file with the subsystem data of its objects, a variable with no name.
        named = [variable for variable in self._variables if variable.name]
        unnamed = [variable for variable in self._variables if not variable.name]
        latest = {variable.name: variable for variable in named}
        if not self._is_level_4:
            stream.write(self._header)
        for variable in named:
            if variable.name not in arrays:
                copy_range(self._source, variable.start, variable.end, stream)
            elif variable is latest[variable.name]:
                self._write_variable(stream, variable.name, arrays, variable.is_compressed, variable.is_global)
        is_compressed = any(variable.is_compressed for variable in named)
        for name in arrays:
            if name not in latest:
                self._write_variable(stream, name, arrays, is_compressed, is_global=False)
        for variable in unnamed:
            self._update_subsystem_offset(stream, variable.start)
            copy_range(self._source, variable.start, variable.end, stream)

    def _write_variable(
        self, stream: IO[bytes], name: str, arrays: Mapping[str, NewArray], is_compressed: bool, is_global: bool
    ) -> None:
        if self._is_level_4:
            _write_level_4_variable(stream, name, arrays[name].array, self._byte_order)
        else:
            _write_level_5_variable(stream, name, arrays[name].array, self._byte_order, is_compressed, is_global)

    def _update_subsystem_offset(self, stream: IO[bytes], old_offset: int) -> None:
        """If the file header points to `old_offset`, make it point to the current position of `stream`."""
        field, new_offset = struct.Struct(f"{self._byte_order}Q"), stream.tell()
        if not self._is_level_4 and field.unpack_from(self._header, _SUBSYSTEM_OFFSET_POSITION) == (old_offset,):
            stream.seek(_SUBSYSTEM_OFFSET_POSITION)
            stream.write(field.pack(new_offset))
            stream.seek(new_offset)


def _write_level_5_variable(
    stream: IO[bytes], name: str, array: Array, byte_order: str, is_compressed: bool, is_global: bool
) -> None:
    """Write `array` as the variable `name`. Raises `OutputError` if its dtype or size is not supported."""
    shape, dtype = _pad_shape(array), _get_component_dtype(array)
    _check_size(array, dtype)
    type_code, is_complex = dtype.str[1:], array.dtype.kind == "c"
    flags = _CLASS_CODES[type_code] | mat.IS_COMPLEX * is_complex | mat.IS_GLOBAL * is_global
    flags |= mat.IS_LOGICAL * (array.dtype.kind == "b")
    elements: list[tuple[str, bytes | memoryview]] = [
        ("u4", np.array([flags, 0], f"{byte_order}u4").tobytes()),
        ("i4", np.array(shape, f"{byte_order}i4").tobytes()),
        ("i1", name.encode("latin-1")),
        *((type_code, part) for part in _encode_components(array, np.dtype(byte_order + type_code))),
    ]
    tag = struct.Struct(f"{byte_order}II")
    variable_bytes = sum(tag.size + round_up(len(content), 8) for _, content in elements)
    chunks: list[bytes | memoryview] = [tag.pack(mat.MATRIX, variable_bytes)]
    for element_type, content in elements:
        chunks += [tag.pack(_STORAGE_CODES[element_type], len(content)), content, bytes(-len(content) % 8)]
    if is_compressed:
        compressor = isal_zlib.compressobj()
        chunks = [*map(compressor.compress, chunks), compressor.flush()]
        stream.write(tag.pack(mat.COMPRESSED, sum(map(len, chunks))))
    stream.writelines(chunks)


def _write_level_4_variable(stream: IO[bytes], name: str, array: Array, byte_order: str) -> None:
    """Write `array` as the variable `name`. Raises `OutputError` unless level 4 holds it exactly."""
    shape, dtype = _pad_shape(array), _get_component_dtype(array)
    if len(shape) > 2:
        raise OutputError(
            f"a version 4 .mat holds only matrices, but {name} is {format_shape(shape)}; name another OUT"
        )
    if dtype.str[1:] not in mat.LEVEL_4_TYPES:
        dtype = np.dtype(np.float64)
    _check_size(array, dtype)
    may_round = is_integer(array.dtype) and array.itemsize == 8
    if may_round and not mat.is_exact_conversion(array, cast_contiguous(array, dtype), array.dtype):
        raise OutputError(f"a version 4 .mat has no {array.dtype}, and float64 would round {name}; name another OUT")
    type_field = 1000 * (byte_order == ">") + 10 * mat.LEVEL_4_TYPES.index(dtype.str[1:])
    encoded_name = name.encode("latin-1") + b"\0"
    stream.write(struct.pack(f"{byte_order}5I", type_field, *shape, array.dtype.kind == "c", len(encoded_name)))
    stream.write(encoded_name)
    stream.writelines(_encode_components(array, np.dtype(byte_order + dtype.str[1:])))


def _pad_shape(array: Array) -> Shape:
    """Return the shape with at least two dimensions, as MATLAB requires. A vector becomes a column."""
    return array.shape + (1,) * (2 - array.ndim)


def _get_component_dtype(array: Array) -> DType:
    """Return the type in which the real part, and any imaginary part, is stored."""
    if array.dtype.name not in (*NUMBER_TYPES, "bool"):
        raise OutputError(f".mat holds numbers of up to 64 bits, not {array.dtype}; use .npy")
    name = array.real.dtype.name
    return np.dtype({"bool": "uint8", "float16": "float64"}.get(name, name))


def _check_size(array: Array, component_dtype: DType) -> None:
    stored_bytes = array.size * component_dtype.itemsize * (2 if array.dtype.kind == "c" else 1)
    if max(stored_bytes + _MAX_HEADER_BYTES, *array.shape, 0) >= _MAX_VARIABLE_BYTES:
        raise OutputError(
            f"a variable of a .mat holds less than 2 GiB, and this needs {stored_bytes:,} bytes; use .npy"
        )


def _encode_components(array: Array, dtype: DType) -> Iterator[memoryview]:
    """Yield the real part, and then any imaginary part, in column-major order."""
    for component in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
        yield view_bytes(cast_contiguous(component.T, dtype)).data
