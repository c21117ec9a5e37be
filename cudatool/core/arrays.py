"""Describes arrays by shape and dtype, and converts between dtypes without silent loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from cudatool.core import diagnostics
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, format_shape
from cudatool.core.regions import Region, iter_contiguous_regions

Array = NDArray[Any]
DType = np.dtype[Any]

INTEGER_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
REAL_TYPES = (*INTEGER_TYPES, "float16", "float32", "float64")
NUMBER_TYPES = (*REAL_TYPES, "complex64", "complex128")
C_TYPE_NAMES = {"float": "float32", "int": "int32"}
"""The type names that mean 32 bits in C, but 64 bits in NumPy."""
_SCAN_CHUNK_SIZE = 1 << 20


@dataclass(frozen=True)
class ArraySpec:
    """The shape and dtype of an array. `content` holds its values only if a launch plan depends on them."""

    shape: Shape
    dtype: DType
    content: bytes | None = field(default=None, repr=False)

    @classmethod
    def from_array(cls, array: Array) -> "ArraySpec":
        """Return the spec of `array`, in native byte order."""
        return cls(array.shape, array.dtype.newbyteorder("="))

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{format_shape(self.shape)} {self.dtype}"


class FileMapping:
    """The `base` of a memory-mapped array.

    Direct access raises SIGBUS if the file has been truncated, so read such an array through `cast_contiguous`.
    """

    def read_into(self, target: Array, source: Array) -> None:
        """Copy `source`, which is a view of this mapping, into `target`."""
        raise NotImplementedError


def get_file_mapping(array: Array) -> FileMapping | None:
    """Return the file mapping that backs `array`, or None if the array is in memory."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, FileMapping) else None


def compute_c_strides(spec: ArraySpec) -> Shape:
    """Return the byte strides of a C-contiguous array."""
    return tuple(spec.dtype.itemsize * math.prod(spec.shape[axis + 1 :]) for axis in range(len(spec.shape)))


def normalize_strides(spec: ArraySpec, strides: Shape | None) -> Shape | None:
    """Return `strides`, or None if they describe a C-contiguous array."""
    axes = zip(spec.shape, strides or (), compute_c_strides(spec), strict=False)
    is_contiguous = all(extent <= 1 or stride == c_stride for extent, stride, c_stride in axes)
    return None if is_contiguous else strides


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def view_bytes(array: Array) -> Array:
    """Return a flat uint8 view of a C-contiguous array."""
    return array.reshape(-1).view(np.uint8)


def view_region(array: Array, region: Region) -> Array:
    """Return a view of `region`, even if `array` is zero-dimensional."""
    return array[region] if region else array


def format_index(flat_index: int, shape: Shape) -> str:
    """Format `flat_index` as a multidimensional index, such as `[2, 0]`."""
    return f"[{', '.join(str(i) for i in np.unravel_index(flat_index, shape))}]"


def format_bytes(nbytes: float) -> str:
    """Format a size with a binary unit, such as `1.5 MiB`."""
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{nbytes:.4g} {unit}"
        nbytes /= 1024
    return f"{nbytes:.4g} TiB"


def parse_dtype(value: DTypeLike) -> DType:
    """Return the `--dtype` value in native byte order. Raise `UsageError` if it is ambiguous or unsupported."""
    if isinstance(value, str) and value in C_TYPE_NAMES:
        raise UsageError(
            f"--dtype {value} is ambiguous: it is {C_TYPE_NAMES[value]} in C and in FILE:DTYPE:SHAPE, "
            f"but {value}64 in NumPy; use {value}32 or {value}64"
        )
    try:
        name = np.dtype(value).name
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if name not in (*NUMBER_TYPES, "bool"):
        raise UsageError(f"--dtype {value} is not one of bool, {', '.join(NUMBER_TYPES)}")
    return np.dtype(name)


def validate_conversion(array: Array, dtype: DType, name: str, suggested_fix: str = "choose another --dtype") -> Array:
    """Check that `array` converts to `dtype`, and return the array to cast (the real part, if `dtype` is real).

    Floats may round. A value that would become a different integer or lose its imaginary part raises `InputError`,
    whose message calls the array `name` and ends with `suggested_fix`.
    """

    def reject_values(predicate: Callable[[Array], Array], values: Array) -> None:
        if (flat_index := _find_first_index(predicate, values)) is not None:
            region = tuple(slice(index, index + 1) for index in np.unravel_index(flat_index, values.shape))
            value = cast_contiguous(view_region(values, region), values.dtype).flat[0]
            index_text = format_index(flat_index, values.shape)
            raise InputError(f"{name} has {value} at {index_text}, which {dtype} cannot hold; {suggested_fix}")

    def becomes_infinite(chunk: Array) -> Array:
        return np.asarray(np.isinf(cast_contiguous(chunk, dtype)) & np.isfinite(chunk))

    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} has the non-numeric dtype {array.dtype}, which --dtype cannot convert")
    if array.dtype == dtype:
        return array
    if array.dtype.kind == "c" and dtype.kind != "c":
        reject_values(lambda chunk: chunk.imag != 0, array)
        array = array.real
    if dtype.kind in "biu":
        reject_values(lambda chunk: ~is_representable_integer(chunk, dtype), array)
    elif _find_first_index(becomes_infinite, array) is not None:
        diagnostics.warn(f"{name} has values too large for {dtype}, which became infinite")
    return array


def cast_contiguous(array: Array, dtype: DType) -> Array:
    """Return `array` as a C-contiguous, in-memory array of `dtype`, copying only if necessary."""
    if mapping := get_file_mapping(array):
        mapping.read_into(values := np.empty(array.shape, dtype), array)
        return values
    if array.dtype == dtype and array.flags.c_contiguous:
        return np.asarray(array)
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(array, dtype, order="C")


def is_representable_integer(array: Array, dtype: DType) -> Array:
    """Return a mask of the real values in `array` that the integer `dtype` represents exactly."""
    lowest, highest = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if array.dtype.kind == "b":
        return np.ones(array.shape, bool)
    if is_integer(array.dtype):
        return np.asarray((array >= lowest) & (array <= highest))
    # highest + 1 is a power of two, so unlike highest it is exact as a float.
    in_range = (array >= np.float64(lowest)) & (array < np.float64(highest + 1))
    return np.asarray(in_range & (array == np.floor(array)))


def _find_first_index(predicate: Callable[[Array], Array], array: Array) -> int | None:
    """Return the flat index of the first match. Scan in chunks, because `array` may be memory-mapped."""
    offset = 0
    for region in iter_contiguous_regions(array.shape, _SCAN_CHUNK_SIZE):
        if (mask := predicate(cast_contiguous(view_region(array, region), array.dtype))).any():
            return offset + int(np.argmax(mask))
        offset += mask.size
    return None
