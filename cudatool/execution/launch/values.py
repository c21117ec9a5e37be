"""Converts a launch argument (a number, an array, a file, or text such as `zeros:8`) to its parameter's C type."""

import math
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from cudatool.backends.array import DeviceArray
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, cast_contiguous, validate_conversion
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape, format_shape, parse_extents
from cudatool.execution.kernel_launch import get_poison_byte
from cudatool.frontend.reflection import CType
from cudatool.io.document import Document, ReadOptions
from cudatool.io.reader import read_file
from cudatool.io.resource_limits import check_memory
from cudatool.ops.generate import generate_array

_GENERATED_ARRAY_PATTERN = re.compile(r"(zeros|ones|arange|random|empty):(.*)")
_ARRAY_SYNTAX = "a file, or zeros:SHAPE, ones:SHAPE, arange:SHAPE, random:SHAPE or empty:SHAPE"


@dataclass(frozen=True)
class ArgumentValue:
    """The converted value of one argument."""

    array: Array | DeviceArray
    """A host array already has the parameter's type. A device array is converted later, on the device."""
    path: str | None = None
    document: Document | None = None
    """The contents of the file at `path`."""
    is_uninitialized: bool = False
    """True for `empty:SHAPE`."""

    @property
    def is_image(self) -> bool:
        return self.document is not None and self.document.is_image


def parse_numbers(text: str) -> list[int | float] | None:
    """Parse comma-separated C or Python number literals. Return None if `text` is anything else."""
    try:
        return [_parse_number(token.strip().lower()) for token in text.split(",")]
    except ValueError:
        return None


def _parse_number(text: str) -> int | float:
    if text in ("true", "false"):
        return int(text == "true")
    if match := re.fullmatch(r"([+-]?(?:0x[\da-f]+|\d+))u?l{0,2}", text):
        return int(match[1], 16 if "x" in text else 10)
    return float(re.sub(r"(?<=[\d.])f$", "", text))


def convert_argument(
    name: str, argument: Any, ctype: CType, generator: "np.random.Generator", read_options: ReadOptions
) -> ArgumentValue:
    """Convert `argument` for the parameter `name`. Raise `UsageError` or `InputError` if it does not fit `ctype`."""
    if isinstance(argument, DeviceArray):
        return ArgumentValue(argument)
    if not isinstance(argument, str | os.PathLike):
        return ArgumentValue(_convert_array(argument, ctype, name))
    text = os.fspath(argument)
    is_array = ctype.is_pointer or bool(ctype.shape)
    if not ctype.is_pointer and (numbers := parse_numbers(text)):
        return ArgumentValue(_convert_numbers(numbers, ctype, name))
    if not is_array:
        raise UsageError(f"{name}={text}: {name} takes a number, or an array dimension such as a.size")
    if not os.path.lexists(text):
        if match := _GENERATED_ARRAY_PATTERN.fullmatch(text):
            return ArgumentValue(
                _generate_array(name, match[1], match[2], ctype, generator), is_uninitialized=match[1] == "empty"
            )
        if not text or parse_numbers(text):
            raise UsageError(f"{name}={text}: {name} takes an array, which is {_ARRAY_SYNTAX}")
    document = read_file(text, read_options)
    return ArgumentValue(_convert_array(document.array, ctype, f"{text}, for {name},"), text, document)


def _convert_numbers(numbers: list[int | float], ctype: CType, name: str) -> Array:
    """Convert each number separately, because NumPy's common type for all of them could round a large integer."""
    values, is_float = np.empty(len(numbers), ctype.dtype), ctype.dtype.kind == "f"
    for index, number in enumerate(numbers):
        with suppress(OverflowError, ValueError, FloatingPointError), np.errstate(over="raise"):
            values[index] = number if is_float else int(number)
            if is_float or values[index].item() == number:
                continue
        raise UsageError(f"{name} is {number}, which {ctype.dtype} cannot hold")
    return values[0, ...] if len(values) == 1 else values


def _convert_array(array: Array, ctype: CType, label: str) -> Array:
    if array.dtype.kind == "c" and ctype.shape[-1:] == (2,):  # `cuComplex` is a `float2`.
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind not in "biufc":
        raise InputError(f"{label} holds {array.dtype}, not numbers")
    return cast_contiguous(
        validate_conversion(array, ctype.dtype, label, suggested_fix="change the value or the parameter's type"),
        ctype.dtype,
    )


def _generate_array(name: str, kind: str, dimensions: str, ctype: CType, generator: "np.random.Generator") -> Array:
    shape = parse_extents(dimensions, f"{name}={kind}:")
    if min(shape) < 0 or len(shape) > 8:
        raise UsageError(f"{name}={kind}:{dimensions}: a shape has at most 8 dimensions, and none can be negative")
    spec = ArraySpec(_append_element_axes(shape, ctype), ctype.dtype)
    try:
        check_memory(spec.shape, 8 if kind == "arange" else spec.dtype.itemsize)
    except InputError as error:
        raise InputError(f"{name}={kind}:{dimensions}: {error}") from None
    if kind == "random":
        return generate_array(generator, spec, pixels=spec.dtype == np.uint8)
    if kind == "arange":
        return _convert_array(np.arange(spec.size).reshape(spec.shape), ctype, f"{name}={kind}:{dimensions}")
    if kind == "empty":  # `Device.poison` on the simulator marks the bytes but does not write them.
        return np.full(spec.nbytes, get_poison_byte(spec.dtype), np.uint8).view(spec.dtype).reshape(spec.shape)
    return np.full(spec.shape, kind == "ones", spec.dtype)


def _append_element_axes(shape: Shape, ctype: CType) -> Shape:
    """Append the axes of the element type, such as the 3 of `uchar3`, if `shape` omits them."""
    if not ctype.is_pointer:
        return ctype.shape if shape == ctype.shape[: len(shape)] else shape
    has_element_axes = len(shape) > len(ctype.shape) and shape[len(shape) - len(ctype.shape) :] == ctype.shape
    return shape if has_element_axes else shape + ctype.shape


def check_element_shape(name: str, shape: Shape, ctype: CType) -> None:
    """Raise `InputError` unless `shape` ends in the axes of the pointer's element type."""
    if shape[len(shape) - len(ctype.shape) :] != ctype.shape:
        raise InputError(
            f"{name} is {format_shape(shape)}, but its type needs "
            f"an array whose shape ends in {format_shape(ctype.shape)}"
        )


def reshape_to_declaration(name: str, array: Array, ctype: CType, allow_padding: bool) -> Array:
    """Reshape `array` for a variable or a by-value parameter. With `allow_padding`, missing elements are 0."""
    capacity = math.prod(ctype.shape)
    actual, declared = (tuple(size for size in shape if size != 1) for shape in (array.shape, ctype.shape))
    inner_axes_match = len(actual) < 2 or len(declared) < 2 or actual[1:] == declared[1:]
    if array.size > capacity or (array.size < capacity and not allow_padding) or not inner_axes_match:
        raise UsageError(
            f"{name} is declared as {format_shape(ctype.shape)}, and cannot take {format_shape(array.shape)}"
        )
    if array.size < capacity:
        diagnostics.emit_note(f"{name} has {capacity:,} elements; those after the first {array.size:,} are 0")
    return np.pad(array.reshape(-1), (0, capacity - array.size)).reshape(ctype.shape)
