"""Implements NumPy's broadcasting rules for kernels and chunks."""

import math

import numpy as np

from cudatool.core.arrays import Array
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region


def pad_shape(shape: Shape, rank: int) -> Shape:
    """Return `shape` with leading axes of extent 1, so that it has `rank` axes."""
    return (1,) * (rank - len(shape)) + shape


def compute_broadcast_shape(a: Shape, b: Shape) -> Shape | None:
    """Return the shape to which `a` and `b` broadcast, or None if they are incompatible."""
    rank = max(len(a), len(b))
    pairs = list(zip(pad_shape(a, rank), pad_shape(b, rank), strict=True))
    is_compatible = all(a_extent == b_extent or 1 in (a_extent, b_extent) for a_extent, b_extent in pairs)
    return tuple(b_extent if a_extent == 1 else a_extent for a_extent, b_extent in pairs) if is_compatible else None


def get_broadcast_region(region: Region, shape: Shape) -> Region:
    """Return the region of a broadcast operand of `shape` that is read to compute `region` of the result."""
    return tuple(slice(0, 1) if extent == 1 else span for span, extent in zip(region, shape, strict=True))


def encode_broadcast_axes(a: Shape, b: Shape) -> Array:
    """Return the `Axes` struct of common/broadcast.cuh for two shapes of equal rank, merging contiguous axes."""
    axes: list[list[int]] = []
    for axis, extents in enumerate(zip(a, b, strict=True)):
        if (extent := max(extents)) > 1:
            strides = [math.prod(shape[axis + 1 :]) * (shape[axis] > 1) for shape in (a, b)]
            if axes and axes[-1][1:] == [stride * extent for stride in strides]:
                extent *= axes.pop()[0]
            axes.append([extent, *strides])
    return np.array(axes or [[1, 0, 0]], np.int64)
