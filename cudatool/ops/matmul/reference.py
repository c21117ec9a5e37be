"""Computes the reference products and error bounds against which kernels are verified."""

import numpy as np

from cudatool.core.arrays import Array, DType
from cudatool.ops.problem import Expectation

_SPLIT_ERROR = 16  # the error that splitting floats into terms may add, in units of roundoff
_LIMB_BITS = 16
_LIMB_MASK = (1 << _LIMB_BITS) - 1
_MAX_EXACT_K = 1 << 20  # A sum of this many limb products is exact in float64.
_CHUNK_ELEMENTS = 1 << 22

# For each precision: the relative rounding error of an input, and the smallest spacing between two values.
INPUT_ROUNDING = {"full": (0.0, 0.0), "tf32": (2.0**-11, 2.0**-126), "bf16": (2.0**-8, 2.0**-133)}


def compute_float_expectation(a: Array, b: Array, precision: str = "full") -> Expectation:
    """Return the float64 product, with a tolerance that holds for any order of summation: about K u |A||B|."""
    wide_type = np.promote_types(a.dtype, np.float64)
    sum_info, result_info = np.finfo(np.promote_types(a.dtype, np.float32)), np.finfo(a.dtype)
    rounding_count = (a.shape[-1] + _SPLIT_ERROR) * (3 if a.dtype.kind == "c" else 1)
    unit_roundoff = float(sum_info.eps + np.finfo(wide_type).eps) / 2  # The reference rounds too.
    with np.errstate(all="ignore"):
        a, b = a.astype(wide_type), b.astype(wide_type)
        values, magnitude = a @ b, abs(a) @ abs(b)
        tolerance = rounding_count * (unit_roundoff * magnitude + float(sum_info.smallest_subnormal))
        if precision != "full":
            rounding, step = INPUT_ROUNDING[precision]
            input_sums = abs(a).sum(-1, keepdims=True) + abs(b).sum(-2, keepdims=True)
            tolerance += 2.01 * rounding * magnitude + step * input_sums
        tolerance += float(result_info.eps) * abs(values) + float(result_info.smallest_subnormal)
    # Whether a partial sum overflows depends on the order, so those elements have no error bound.
    finite_inputs = np.isfinite(a).all(-1, keepdims=True) & np.isfinite(b).all(-2, keepdims=True)
    tolerance[~finite_inputs] = 0
    tolerance[finite_inputs & (magnitude > sum_info.max)] = np.inf
    return Expectation(values, tolerance)


def compute_integer_product(a: Array, b: Array, dtype: DType) -> tuple[Array, bool]:
    """Return the product wrapped into `dtype`, and whether all exact results fit in `dtype`.

    This uses float64, because NumPy multiplies integers without BLAS, a hundred times slower, and hides overflow.
    """
    if _get_max_magnitude(a) * _get_max_magnitude(b) * a.shape[-1] < 2**53:
        exact = (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
        wrapped = exact.astype(dtype)
        return wrapped, bool(np.all(wrapped == exact))

    limbs = _multiply_limbs(_split_limbs(a), _split_limbs(b))
    limb_count = dtype.itemsize * 8 // _LIMB_BITS
    low = np.zeros(limbs[0].shape, np.uint64)
    for index, limb in enumerate(limbs[:limb_count]):
        low |= limb.astype(np.uint64) << np.uint64(_LIMB_BITS * index)
    wrapped = low.astype(dtype)
    sign = -(wrapped < 0).astype(np.int64)
    is_in_range = all(np.array_equal(limb, sign & _LIMB_MASK) for limb in limbs[limb_count:-1])
    return wrapped, is_in_range and np.array_equal(limbs[-1], sign)


def compute_exact_product(a: Array, b: Array, dtype: DType) -> Array:
    """Return the exact product, as an array of Python integers, of operands whose values fit in `dtype`."""
    k = a.shape[-1]
    total = np.zeros(_get_product_shape(a, b), object)
    step = max(_CHUNK_ELEMENTS * k // max(a.size, b.size, 1), 1)
    for start in range(0, k, step):
        chunks = a[..., start : start + step], b[..., start : start + step, :]
        for index, limb in enumerate(_multiply_limbs(*(_split_limbs(chunk.astype(dtype)) for chunk in chunks))):
            total += limb.astype(object) << _LIMB_BITS * index
    return total


def _get_product_shape(a: Array, b: Array) -> tuple[int, ...]:
    return *np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]


def _get_max_magnitude(array: Array) -> int:
    return max(int(array.max(initial=0)), -int(array.min(initial=0)))


def _split_limbs(array: Array) -> list[Array]:
    """Return 16-bit limbs, lowest first. Only the last is signed."""
    array = array.astype(np.uint64 if array.dtype.kind == "u" else np.int64)
    count = max(1, -(-_get_max_magnitude(array).bit_length() // _LIMB_BITS))
    shifted = [array >> (_LIMB_BITS * index) for index in range(count)]
    return [limb.astype(np.float64) for limb in (*(low & _LIMB_MASK for low in shifted[:-1]), shifted[-1])]


def _multiply_limbs(a: list[Array], b: list[Array]) -> list[Array]:
    """Return the exact product in at least 64 bits of limbs. The last limb holds all remaining high bits."""
    k = a[0].shape[-1]
    limbs = [np.zeros(_get_product_shape(a[0], b[0]), np.int64) for _ in range(max(len(a) + len(b), 5))]
    for start in range(0, k, _MAX_EXACT_K):
        chunk = slice(start, start + _MAX_EXACT_K)
        for i, a_limb in enumerate(a):
            for j, b_limb in enumerate(b):
                limbs[i + j] += (a_limb[..., chunk] @ b_limb[..., chunk, :]).astype(np.int64)
        for index in range(len(limbs) - 1):
            limbs[index + 1] += limbs[index] >> _LIMB_BITS
            limbs[index] &= _LIMB_MASK
    return limbs
