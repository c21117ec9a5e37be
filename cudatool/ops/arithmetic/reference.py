"""Computes the elementwise operations in NumPy, and detects the integer overflows that NumPy ignores."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from cudatool.backends.plan import KernelEnum
from cudatool.core.arrays import Array, DType, is_integer, view_region
from cudatool.core.regions import iter_contiguous_regions
from cudatool.ops.broadcast import get_broadcast_region
from cudatool.ops.problem import Overflow
from cudatool.ops.result_types import get_integer_range
from cudatool.ops.sample_format import saturate_values

_STRIP_SIZE = 1 << 17
ValueRange = tuple[int, int]


class Arithmetic(KernelEnum):
    """The operators of arithmetic/combine.cuh. `distance` is the absolute difference."""

    add, subtract, distance, multiply, divide = range(5)


OPERATORS: dict[Arithmetic, Callable[[Any, Any], Any]] = {
    Arithmetic.add: lambda a, b: a + b,
    Arithmetic.subtract: lambda a, b: a - b,
    Arithmetic.distance: lambda a, b: abs(a - b),
    Arithmetic.multiply: lambda a, b: a * b,
    Arithmetic.divide: lambda a, b: a / b,
}


def compute_result_range(operator: Arithmetic, a: ValueRange, b: ValueRange) -> ValueRange:
    """Return the minimum and maximum result for integer operands in the ranges `a` and `b`."""
    corners = [OPERATORS[operator](*operands) for operands in itertools.product(a, b)]
    return 0 if operator == Arithmetic.distance else min(corners), max(corners)


def _apply_operator(dtype: Any, operator: Arithmetic, a: Array, b: Array, out: Array | None = None) -> Array:
    """Apply `operator` in `dtype`. Integers wrap around."""
    options: dict[str, Any] = {"dtype": dtype, "casting": "unsafe", "out": out}
    with np.errstate(all="ignore"):
        if operator != Arithmetic.distance:
            return np.asarray(getattr(np, operator.name)(a, b, **options))
        difference = np.asarray(np.subtract(a, b, **options))
        if not is_integer(difference.dtype):
            return np.asarray(abs(difference)) if difference.dtype.kind == "c" else np.abs(difference, out=difference)
        return np.asarray(np.where(a < b, -difference, difference))


def combine_into(result: Array, operator: Arithmetic, a: Array, b: Array, overflow: Overflow) -> int:
    """Write `a operator b` to `result`, and return the number of values that overflow its type (0 if they wrap)."""
    if not is_integer(result.dtype) and a.dtype.kind == result.dtype.kind:
        _apply_operator(result.dtype, operator, a, b, result)
        return 0
    is_unsigned = a.dtype == b.dtype == result.dtype and a.dtype.kind == "u"
    clips_at_zero = is_unsigned and overflow == "saturate" and operator == Arithmetic.subtract
    overflow_count = 0
    for region in iter_contiguous_regions(result.shape, _STRIP_SIZE):  # a strip's temporaries stay in the cache
        out, left, right = (view_region(array, get_broadcast_region(region, array.shape)) for array in (result, a, b))
        if clips_at_zero:
            overflow_count += int(np.count_nonzero(left < right))
            np.subtract(np.maximum(left, right, out=out), right, out=out)
        else:
            out[...], count = _combine_strip(operator, left, right, out.dtype, overflow)
            overflow_count += count
    return overflow_count


def _combine_strip(operator: Arithmetic, a: Array, b: Array, dtype: DType, overflow: Overflow) -> tuple[Array, int]:
    if not is_integer(dtype):
        return _apply_operator(np.result_type(a, b, dtype), operator, a, b), 0
    if operator == Arithmetic.divide or not is_integer(b.dtype):
        return saturate_values(_apply_operator(np.float64, operator, a, b), dtype)
    if overflow == "wrap" or not (a.size and b.size):
        return _apply_operator(dtype, operator, a, b), 0
    lowest, highest = get_integer_range(dtype)
    ranges = [(int(array.min()), int(array.max())) for array in (a, b)]
    low, high = compute_result_range(operator, *ranges)
    if lowest <= low and high <= highest:
        return _apply_operator(dtype, operator, a, b), 0
    for wide_type in map(np.dtype, ("int16", "int32", "int64")):
        if np.iinfo(wide_type).min <= min(low, lowest) and max(high, highest) <= np.iinfo(wide_type).max:
            return saturate_values(_apply_operator(wide_type, operator, a, b), dtype)
    # A float64 estimate is close to a result that has not wrapped, and 2^64 or more away from one that has.
    wrapped = _apply_operator(np.uint64 if dtype == np.uint64 else np.int64, operator, a, b)
    difference = _apply_operator(np.float64, operator, a, b) - wrapped
    above, below = difference > 2.0**63, difference < -(2.0**63)
    above, below = above | (~below & (wrapped > highest)), below | (~above & (wrapped < lowest))
    result = wrapped.astype(dtype)
    result[above], result[below] = highest, lowest
    return result, int(np.count_nonzero(above | below))
