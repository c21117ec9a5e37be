"""Aligns the shapes of two operands.

The rules are NumPy's, except that row and column vectors from text files match element by element, and a gray image
applies to every channel of a color image.
"""

import math

from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape, format_shape
from cudatool.ops.broadcast import compute_broadcast_shape, pad_shape
from cudatool.ops.pixels import JobTraits


def align_shapes(operation: str, a: Shape, b: Shape, traits: JobTraits) -> tuple[Shape, Shape, tuple[int, ...]]:
    """Return `a` and `b` with equal rank and without alpha, and the indices of the inputs whose alpha was stripped.

    Raises `InputError` if the shapes do not broadcast.
    """
    if traits.has_text_input and _is_vector(a) and _is_vector(b) and math.prod(a) == math.prod(b):
        return a, a, ()
    first, second = _add_channel_axes(a, b, traits) if traits.is_image else (a, b)
    a_has_alpha = traits.is_image and traits.has_alpha(a)
    b_has_alpha = traits.is_image and (traits.has_alpha(b, 1) or (a_has_alpha and second[-1:] == a[-1:]))
    first, second = _strip_alpha(first, a_has_alpha), _strip_alpha(second, b_has_alpha)
    shape, description = compute_broadcast_shape(first, second), f"A is {format_shape(a)} and B is {format_shape(b)}"
    if shape is None:
        hint = "; if they are images, add --image" * (not traits.is_image and (a == b[:-1] or b == a[:-1]))
        raise InputError(f"{operation} needs equal shapes, or ones that broadcast, but {description}{hint}")
    if a_has_alpha and shape[:-1] != a[:-1]:
        raise InputError(f"cannot broadcast A to a larger result, because A has an alpha channel; {description}")
    alpha_stripped_inputs = (0,) * a_has_alpha + (1,) * b_has_alpha
    return pad_shape(first, len(shape)), pad_shape(second, len(shape)), alpha_stripped_inputs


def _is_vector(shape: Shape) -> bool:
    return len(shape) == 1 or (len(shape) == 2 and 1 in shape)


def _strip_alpha(shape: Shape, has_alpha: bool) -> Shape:
    return (*shape[:-1], shape[-1] - 1) if has_alpha else shape


def _add_channel_axes(a: Shape, b: Shape, traits: JobTraits) -> tuple[Shape, Shape]:
    """Append a channel axis of extent 1 to a gray image whose other operand is a color image."""

    def has_channels(shape: Shape, index: int) -> bool:
        return (len(shape) == 4 or (len(shape) == 3 and index not in traits.stack_inputs)) and shape[-1] <= 4

    def needs_channel_axis(shape: Shape, index: int, other: Shape) -> bool:
        is_gray = len(shape) > 1 and not has_channels(shape, index) and shape != other
        return is_gray and has_channels(other, 1 - index) and compute_broadcast_shape(shape, other[:-1]) is not None

    return a + (1,) * needs_channel_axis(a, 0, b), b + (1,) * needs_channel_axis(b, 1, a)
