"""Converts a caller's arrays and scalars to the inputs of a problem."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, DType, cast_contiguous
from cudatool.core.errors import InputError
from cudatool.ops.operation import Operation


def get_input_specs(operation: Operation, inputs: Sequence[Any], dtype: DType | None = None) -> tuple[ArraySpec, ...]:
    """Return the specs of `inputs`, converted to `dtype` if it is set. Compile-time inputs must be host arrays."""
    specs = []
    for index, array in enumerate(inputs):
        target_dtype = array.dtype.newbyteorder("=") if dtype is None else dtype
        content = None
        if index in operation.compile_time_inputs and array.dtype.kind in "biufc":
            content = cast_contiguous(array if target_dtype.kind == "c" else array.real, target_dtype).tobytes()
        specs.append(ArraySpec(array.shape, target_dtype, content))
    return tuple(specs)


def parse_number(text: str) -> complex | None:
    """Return `text` as an int, float or complex number, or None if it is not a number."""
    for number_type in (int, float, complex):
        with suppress(ValueError):
            return number_type(text)
    return None


def create_scalar_operand(number: complex, dtype: DType) -> Array:
    """Return `number` as a 0-D operand for an array of `dtype`. As in NumPy, it takes that type if it fits.

    Raises `InputError` if no type holds `number`.
    """
    if isinstance(number, int) and dtype.kind in "biu":
        array_dtype = np.dtype(np.uint8) if dtype.kind == "b" else dtype
        for candidate in (array_dtype, *map(np.dtype, ("i2", "i4", "i8", "u8"))):
            if np.iinfo(candidate).min <= number <= np.iinfo(candidate).max:
                return np.array(number, candidate)
        raise InputError(f"no integer type holds {number}; write it with a decimal point")
    try:
        with np.errstate(over="ignore"):
            return np.array(number, np.result_type(dtype, number) if dtype.kind in "biufc" else None)
    except OverflowError:
        raise InputError("the number is too large for any type") from None
