"""Reads and writes NumPy's .npy format, and the headerless values that other formats share with it."""

import io
import math
import os
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cudatool.core.arrays import Array, ArraySpec, DType, view_bytes
from cudatool.core.errors import InputError, OutputError
from cudatool.core.geometry import Shape
from cudatool.io.arrays.mapped import map_array
from cudatool.io.document import Document
from cudatool.io.resource_limits import can_map, check_extents, check_memory, check_not_truncated

MIN_MAPPED_BYTES = 4 << 20


def parse_header(stream: IO[bytes]) -> tuple[tuple[int, int], Shape, bool, DType]:
    """Return the version, the shape, whether the order is Fortran's, and the type."""
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    return version, *read_header(stream)


def _read_validated_header(stream: IO[bytes]) -> tuple[tuple[int, int], Shape, bool, DType]:
    version, shape, fortran_order, dtype = parse_header(stream)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; save an array of numbers")
    if not dtype.itemsize:
        raise InputError(f"its type, {dtype.str}, holds no values; save an array of numbers")
    check_extents(shape)
    return version, shape, fortran_order, dtype


def read_declared_length(stream: IO[bytes]) -> int:
    """Return the file length that the header at the start of `stream` declares."""
    _, shape, _, dtype = _read_validated_header(stream)
    return stream.tell() + math.prod(shape) * dtype.itemsize


def read_npy(stream: IO[bytes], length: int, use_mmap: bool = False) -> Document:
    """Read a file of `length` bytes. With `use_mmap`, a large array is memory-mapped instead of loaded."""
    version, shape, fortran_order, dtype = _read_validated_header(stream)
    nbytes = math.prod(shape) * dtype.itemsize
    check_not_truncated(stream.tell() + nbytes, length)
    array = None
    # Version 3 encodes field names in UTF-8, which `parse_header` does not decode.
    if use_mmap and nbytes >= MIN_MAPPED_BYTES and version < (3, 0) and can_map(length):
        with suppress(OSError):  # not every file can be mapped
            array = map_array(stream, shape, dtype, fortran_order)
            stream.seek(nbytes, os.SEEK_CUR)
    if array is None:
        check_memory(shape, dtype.itemsize)
        stream.seek(0)
        array = npy.read_array(stream, allow_pickle=False)
    if (trailing_bytes := stream.read(len(npy.MAGIC_PREFIX))) == npy.MAGIC_PREFIX:
        raise InputError("it holds several arrays, one after another; save them in separate files, or in an .npz")
    return Document(array, "npy", dropped_content=("the data after the array",) * bool(trailing_bytes))


def read_values(stream: IO[bytes], spec: ArraySpec, length: int, use_mmap: bool) -> Array:
    """Read C-order values of `spec` at the position of `stream`, which has `length` bytes in total."""
    check_extents(spec.shape)
    check_not_truncated(stream.tell() + spec.nbytes, length)
    if use_mmap and spec.nbytes >= MIN_MAPPED_BYTES and can_map(length):
        with suppress(OSError):
            return map_array(stream, spec.shape, spec.dtype, fortran_order=False)
    check_memory(spec.shape, spec.dtype.itemsize)
    return np.frombuffer(stream.read(spec.nbytes), spec.dtype).reshape(spec.shape)


def write_values(stream: IO[bytes], array: Array) -> None:
    """Write the values of `array` in C order, with no header."""
    stream.write(view_bytes(np.asarray(array, order="C")).data)


def write_npy(stream: IO[bytes], array: Array) -> None:
    """Write `array` as a .npy file. Raises `OutputError` if it would need pickling."""
    if array.dtype.hasobject:
        raise OutputError(f"an array of type {array.dtype} would need pickling, which is not supported; convert it")
    # Given a real file, numpy.save seeks, which a pipe cannot, and loses the cause of a failed write.
    if array.dtype.names:  # field names may need a later version of the header
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        stream.write(buffer.getvalue())
        return
    write_npy_header(stream, ArraySpec(array.shape, array.dtype))
    write_values(stream, array)


def write_npy_header(stream: IO[bytes], spec: ArraySpec) -> None:
    header = {"descr": npy.dtype_to_descr(spec.dtype), "fortran_order": False, "shape": spec.shape}
    npy.write_array_header_1_0(stream, header)
