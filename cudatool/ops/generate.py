"""Generates seeded random inputs."""

from typing import Any

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, DType, format_bytes
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Shape
from cudatool.ops.operation import Operation


def generate_inputs(
    operation: Operation, size: Shape | None, dtype: DType | None, seed: int, **options: Any
) -> list[Array]:
    """Return random inputs for `operation`. If `size` or `dtype` is None, the operation's default applies."""
    if dtype is None:
        dtype = np.dtype(np.uint8 if operation.takes_images else np.float32)
    generator = create_generator(seed)
    shapes = operation.get_input_shapes(size or operation.default_size, **options)
    return [generate_array(generator, ArraySpec(shape, dtype), operation.takes_images) for shape in shapes]


def create_generator(seed: int) -> "np.random.Generator":
    """Return a random generator for `seed`. Raises `UsageError` if `seed` is negative."""
    if seed < 0:
        raise UsageError(f"--seed is {seed}; it cannot be negative")
    return np.random.default_rng(seed)


def generate_array(generator: "np.random.Generator", spec: ArraySpec, pixels: bool = False) -> Array:
    """Return a random array, or raise `InputError` if it does not fit in memory.

    Integers range from 0 to 99, so that sums do not overflow. With `pixels`, uint8 and uint16 span their full range.
    """
    try:
        return _generate_values(generator, spec.shape, spec.dtype, pixels)
    except (MemoryError, ValueError, OverflowError):
        size = format_bytes(spec.nbytes)
        raise InputError(f"a {spec} array needs {size}, more than memory allows; choose a smaller --size") from None


def generate_test_image(generator: "np.random.Generator", spec: ArraySpec) -> Array:
    """Return a test image whose orientation is obvious: a gradient per channel, a checkerboard and noise."""
    image = generate_array(generator, ArraySpec(spec.shape, np.dtype(np.float32)), pixels=True)
    rows, cols, channels = spec.shape
    y = np.arange(rows, dtype=np.float32)[:, np.newaxis] / rows
    x = np.arange(cols, dtype=np.float32) / cols
    gradients = (x, y, 1 - np.hypot(x - 0.3, y - 0.3), 1 - x * y)
    image *= 0.06
    for channel in range(channels):
        image[..., channel] += 0.8 * gradients[channel] + 0.14 * ((x * 8 // 1 + y * 6 // 1) % 2)
    white_level = {"uint8": 255, "uint16": 65535}.get(spec.dtype.name, 99 if spec.dtype.kind in "iu" else 1)
    return np.asarray(image.clip(0, 1) * white_level, spec.dtype)


def _generate_values(generator: "np.random.Generator", shape: Shape, dtype: DType, pixels: bool) -> Array:
    if dtype.kind in "biu":
        highest = {"bool": 1, "int8": 63}.get(dtype.name, 99)
        if pixels and dtype.name in ("uint8", "uint16"):
            highest = np.iinfo(dtype).max
        return np.asarray(generator.integers(0, highest, shape, dtype, endpoint=True))
    if dtype.kind == "c":
        return _generate_values(generator, (*shape, 2), np.finfo(dtype).dtype, pixels).view(dtype)[..., 0]
    values = generator.random(shape, np.float64 if dtype == np.float64 else np.float32)
    if not pixels:
        values *= 2
        values -= 1
    return values.astype(dtype, copy=False)
