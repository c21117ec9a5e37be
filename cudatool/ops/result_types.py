"""Selects types that hold the exact result of an integer operation. They depend on the input types, not the data."""

from collections.abc import Iterable

import numpy as np

from cudatool.core.arrays import ArraySpec, DType, is_integer
from cudatool.ops.pixels import Destination, JobTraits

_INTEGER_TYPES = tuple(map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8")))


def get_integer_range(dtype: DType) -> tuple[int, int]:
    """Return the minimum and maximum of the integer or boolean type `dtype`."""
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def find_exact_type(*values: int) -> str | None:
    """Return the name of the narrowest kernel integer type that holds all `values`, or None."""
    value_bits = {"int32": 31, "int64": 63, "__int128": 127}
    signed = (name for name, bits in value_bits.items() if -(2**bits) <= min(values) and max(values) < 2**bits)
    return next(signed, "unsigned __int128" if min(values) >= 0 and max(values) < 2**128 else None)


def find_integer_type(lowest: int, highest: int) -> DType | None:
    """Return the narrowest integer type that holds `lowest` to `highest`, or None if 64 bits are too few."""
    for dtype in _INTEGER_TYPES:
        if np.iinfo(dtype).min <= lowest and highest <= np.iinfo(dtype).max:
            return dtype
    return None


def choose_float_type(traits: JobTraits, inputs: Iterable[ArraySpec]) -> DType:
    """Return the type of a fractional result of `inputs`, among which scalars do not count.

    Integers alone give float64, as in NumPy, except in a TIFF: few image programs read float64, and float32 is 256
    times finer than a 16-bit sample.
    """
    dtypes = [spec.dtype for spec in inputs if spec.shape]
    if traits.destination != Destination.TIFF and all(map(is_integer, dtypes)):
        return np.dtype(np.float64)
    return np.result_type(np.float32, *dtypes)


def choose_mean_type(traits: JobTraits, spec: ArraySpec, preserves_uint8: bool) -> DType | None:
    """Return the float type in which a weighted mean of `spec` is computed, or None if it keeps its type.

    A mean always lies in the range of its input, so it keeps an integer type where the destination has no other.
    With `preserves_uint8`, uint8 is preserved for every destination.
    """
    requires_input_type = traits.destination in (Destination.INPUT_TYPE, Destination.INTEGER_IMAGE)
    if requires_input_type or spec.dtype.kind not in "biu" or (preserves_uint8 and spec.dtype == np.uint8):
        return None
    return choose_float_type(traits, [ArraySpec(spec.shape, np.promote_types(spec.dtype, np.uint8))])
