"""Defines the problem of increment, which adds a constant to every element. Its naive kernel shows a 3-D grid."""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, DType, is_integer
from cudatool.core.errors import InputError, UsageError
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import Problem, get_common_type, parse_overflow
from cudatool.ops.result_types import choose_float_type, find_integer_type, get_integer_range

Amount = int | float | complex


def _parse_amount(value: Amount | str) -> Amount:
    """Return `--by` as a number, or raise `UsageError`. Integers stay exact in any notation."""
    with suppress(ArithmeticError, ValueError, TypeError, AttributeError):
        # A float is not converted through its text, whose shortest digits may denote a different integer.
        exact: Any = Decimal(value) if isinstance(value, str) else value
        if not exact.imag and abs(float(exact.real)) < 1e40 and int(exact.real) == exact.real:
            return int(exact.real)
    try:
        number = complex(value)
    except (ValueError, TypeError, OverflowError):
        raise UsageError(f"--by takes a number, not {str(value)!r}") from None
    return number if number.imag else number.real


class Increment(Problem):
    name = "increment"

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        by: Amount | str = 1,
        overflow: str | None = None,
    ) -> None:
        shape, self.overflow = inputs[0].shape, parse_overflow(overflow, traits.is_image and not traits.widens_result)
        if traits.is_image and traits.has_alpha(shape):
            shape, self.alpha_stripped_inputs = (*shape[:-1], shape[-1] - 1), (0,)
        self.by, dtype = _parse_amount(by), get_common_type(self.name, inputs)
        if traits.widens_result and is_integer(dtype):
            dtype = self._choose_wide_type(ArraySpec(shape, dtype), traits)
        self._set_operands([ArraySpec(shape, dtype)])
        self.counts_clipping = traits.counts_clipping and self.overflow == "saturate" and is_integer(dtype)
        if isinstance(self.by, complex) and dtype.kind != "c":
            raise InputError(f"--by {by} is complex, but the input is {dtype}; add --dtype complex128")
        if isinstance(self.by, float) and is_integer(dtype):
            raise InputError(f"--by {by} is not an integer, but the input is {dtype}; add --dtype float64")
        is_json_number = not isinstance(self.by, complex) and math.isfinite(self.by)
        self.options = {"overflow": self.overflow, "by": self.by if is_json_number else str(self.by)}

    def _choose_wide_type(self, spec: ArraySpec, traits: JobTraits) -> DType:
        """Return a type that holds every value of the integer array `spec`, with and without `by`."""
        if not isinstance(self.by, int):
            return choose_float_type(traits, [spec])
        lowest, highest = get_integer_range(spec.dtype)
        wide_type = find_integer_type(lowest + min(self.by, 0), highest + max(self.by, 0))
        return spec.dtype if wide_type is None else wide_type

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        super()._set_operands(operands)
        self.flops = self.output.size

    def _reduce_integer_step(self) -> int:
        """Return `by`, reduced to the span of the type without changing any result."""
        assert isinstance(self.by, int)
        span, magnitude = 2 ** (8 * self.output.dtype.itemsize) - 1, abs(self.by)
        if magnitude > span and self.overflow == "error" and self.output.size:
            raise self.create_flag_error()
        magnitude = magnitude & span if self.overflow == "wrap" else min(magnitude, span)
        return -magnitude if self.by < 0 else magnitude

    def encode_step(self) -> Array:
        """Return `by` as the `Step` argument of increment/step.cuh."""
        dtype = self.output.dtype
        if not is_integer(dtype):
            with np.errstate(over="ignore"):
                return np.array(self.by + 0.0).astype(dtype)
        step, bits = self._reduce_integer_step(), np.dtype(f"u{dtype.itemsize}")
        return np.array([abs(step), np.iinfo(bits).max if step < 0 else 0], bits)

    def compute_reference(self, *operands: Array) -> Array:
        return self.compute_on_cpu(*operands)[0]

    def compute_on_cpu(self, *operands: Array) -> tuple[Array, int]:
        (values,) = operands
        with np.errstate(all="ignore"):
            if not is_integer(values.dtype):
                return np.asarray(values + self.encode_step()), 0
            step, info = self._reduce_integer_step(), np.iinfo(values.dtype)
            wrapped = np.asarray(values + np.array(step % 2**64, np.uint64).astype(values.dtype))
        above, below = values > info.max - step, values < info.min - step
        if self.overflow == "error" and (above.any() or below.any()):
            raise self.create_flag_error()
        if self.overflow == "saturate":
            wrapped[above], wrapped[below] = info.max, info.min
        return wrapped, int(np.count_nonzero(above) + np.count_nonzero(below))
