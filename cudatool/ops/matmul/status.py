"""Defines the struct through which matmul's kernels report to the host.

Only this module knows the layout: a kernel receives a pointer to one member, and that member's type.
A k-vector is a row of A or a column of B.
"""

import struct
from itertools import accumulate
from typing import NamedTuple

from cudatool.backends.plan import Pointer, get_status_word_pointer

# The bits of `a_exactness` and `b_exactness`. They describe integer-valued k-vectors, whose products must be exact.
HAS_LOW_TERM, IS_INEXACT = 1, 2


class IntegerRange(NamedTuple):
    """The largest magnitudes of an operand's positive and negative values, from matmul/integer_range.cu."""

    positive: int
    negative: int

    def count_limbs(self) -> int:
        """Return the limbs that a value needs. A limb is -128 to 127 if any value is negative, or else 0 to 255."""
        count, weight_sum = 1, 1
        while self.positive > (127 if self.negative else 255) * weight_sum or self.negative > 128 * weight_sum:
            count, weight_sum = count + 1, weight_sum * 256 + 1
        return count


class OperandStatistics(NamedTuple):
    """Maxima over the k-vectors of a float32 operand, from matmul/reduce_statistics.cu."""

    max_magnitude_bits: int
    max_negative_exponent: int
    """The negated exponent of the smallest nonzero magnitude, after scaling for bfloat16."""
    underflow_count: int
    """The number of nonzero values below 2^-2, after scaling for float16."""
    small_count: int
    """The number of values below 2^5, including zeros, after scaling for float16."""
    has_integer_k_vector: int

    @property
    def max_magnitude(self) -> float:
        bits = min(self.max_magnitude_bits, 0x7F800000)  # NaN counts as infinity.
        return float(struct.unpack("<f", bits.to_bytes(4, "little"))[0])


class NormStatistics(NamedTuple):
    """Maxima over the k-vectors of a float64 operand, from matmul/norm_statistics.cu."""

    is_out_of_range: int
    exact_bits: int
    """Scaling a k-vector's 2-norm to 2 to this power makes all its values integers."""
    zero_count: int
    """Subnormal values count as zeros."""
    log_ratio_sum: int
    """The sum of log2(norm / |value|) over the other values."""


class MatmulStatus(NamedTuple):
    """The status struct. An int is one 64-bit word. Kernels rely on each B member directly following its A member."""

    flag: int
    range_error: int
    fused_range_error: int
    has_large_value: int
    """The fused kernel relies on this directly following `fused_range_error`."""
    a_exactness: int
    b_exactness: int
    a_range: IntegerRange
    b_range: IntegerRange
    a_statistics: OperandStatistics
    b_statistics: OperandStatistics
    a_norms: NormStatistics
    b_norms: NormStatistics


_MEMBER_TYPES = MatmulStatus.__annotations__.values()
_OFFSETS = list(accumulate((1 if member is int else len(member._fields) for member in _MEMBER_TYPES), initial=0))
_MEMBERS = list(zip(_MEMBER_TYPES, _OFFSETS, _OFFSETS[1:], strict=False))


def parse_status(words: list[int]) -> MatmulStatus:
    """Convert the downloaded status words to a `MatmulStatus`."""
    return MatmulStatus._make(
        [words[start] if member is int else member._make(words[start:end]) for member, start, end in _MEMBERS]
    )


def get_status_pointer(name: str) -> Pointer:
    """Return the device pointer to the member `name` of `MatmulStatus`."""
    return get_status_word_pointer(_OFFSETS[MatmulStatus._fields.index(name)])


def format_c_struct(member_type: type[IntegerRange | OperandStatistics | NormStatistics]) -> str:
    """Return the C++ definition of `member_type`."""
    return f"struct {{ uint64 {', '.join(member_type._fields)}; }}"
