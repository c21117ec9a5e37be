"""Reads and writes raw binary, as `fwrite` produces it. The argument `FILE:DTYPE:SHAPE` describes its content."""

import re
from typing import IO, Literal

import numpy as np

from cudatool.core.arrays import C_TYPE_NAMES, NUMBER_TYPES, Array, ArraySpec, DType
from cudatool.core.errors import InputError, OutputError, UsageError
from cudatool.core.geometry import parse_size
from cudatool.io.arrays.npy import read_values, write_values
from cudatool.io.document import Document

_SUPPORTED_DTYPES = (*NUMBER_TYPES, "bool")
RAW_DESCRIPTION = re.compile(r"([^:]+):\d[^:]*")


def _parse_raw_dtype(name: str) -> DType | None:
    try:
        dtype = np.dtype(C_TYPE_NAMES.get(name, name))
    except (TypeError, ValueError, SyntaxError):
        return None
    return dtype if dtype.name in _SUPPORTED_DTYPES else None


def is_raw_description(text: str) -> bool:
    """Return whether `text` is DTYPE:SHAPE with a valid DTYPE."""
    match = RAW_DESCRIPTION.fullmatch(text)
    return match is not None and _parse_raw_dtype(match[1]) is not None


def read_raw(stream: IO[bytes], length: int, description: str, use_mmap: bool) -> Document:
    """Read `length` bytes as `description`, which is DTYPE:SHAPE. Raises `InputError` if the sizes differ."""
    name, _, shape = description.partition(":")
    if (dtype := _parse_raw_dtype(name)) is None:
        raise UsageError(f"{name!r} in FILE:DTYPE:SHAPE is not one of {', '.join(_SUPPORTED_DTYPES)}")
    spec = ArraySpec(parse_size(shape), dtype)
    if spec.nbytes != length:
        raise InputError(f"it has {length:,} bytes, but {spec} needs {spec.nbytes:,}")
    return Document(read_values(stream, spec, length, use_mmap), "bin")


def write_raw(stream: IO[bytes], array: Array, byte_order: Literal["<", ">"] | None) -> None:
    if array.dtype.name not in _SUPPORTED_DTYPES:
        raise OutputError(f"raw binary holds numbers, not {array.dtype}; use .npy")
    write_values(stream, array.astype(array.dtype.newbyteorder(byte_order or "="), copy=False))
