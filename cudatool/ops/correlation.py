"""Computes a correlation in NumPy. It sums the taps in the kernels' order, and is exact for integers of any size."""

import math

import numpy as np

from cudatool.core.arrays import Array, DType
from cudatool.core.geometry import Shape
from cudatool.core.threads import get_core_count, map_in_threads
from cudatool.ops.halo import Border

_STRIP_BYTES = 1 << 18  # the sums and one product stay in the cache
_NUMPY_PAD_MODES = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect", "wrap": "wrap"}


def correlate_values(values: Array, weights: Array, anchors: Shape, border: Border, dtype: DType) -> Array:
    """Return the correlation of `values` with `weights` of the same rank, summed in `dtype`. It may be a view.

    `anchors` gives, for each axis, the index of the weight that is aligned with the output element.
    """
    margins = [(anchor, length - 1 - anchor) for anchor, length in zip(anchors, weights.shape, strict=True)]
    padded = _pad_values(values, margins, border).astype(dtype, copy=False)
    # In the flattened array, each tap has the same offset for every element.
    indices = np.argwhere(weights)
    offsets = (indices @ [math.prod(padded.shape[axis + 1 :]) for axis in range(padded.ndim)]).tolist()
    taps = list(zip(offsets, weights[tuple(indices.T)].astype(dtype), strict=True))
    flat, sums, strip_size = padded.reshape(-1), np.zeros(padded.size, dtype), _STRIP_BYTES // dtype.itemsize
    end = int(np.ravel_multi_index([extent - 1 for extent in values.shape], padded.shape)) + 1

    def accumulate_strip(start: int) -> None:
        total = sums[start : min(start + strip_size, end)]
        product = np.empty_like(total)
        with np.errstate(all="ignore"):
            for offset, weight in taps:
                total += np.multiply(flat[start + offset : start + offset + len(total)], weight, out=product)

    thread_count = min(get_core_count(), end // (8 * strip_size) + 1)
    with map_in_threads(accumulate_strip, range(0, end, strip_size), thread_count) as strips:
        list(strips)
    return sums.reshape(padded.shape)[tuple(map(slice, values.shape))]


def _pad_values(values: Array, margins: list[tuple[int, int]], border: Border) -> Array:
    if border == Border.zero:
        return np.pad(values, margins)
    for axis, margin in enumerate(margins):
        if max(margin) >= values.shape[axis] - 1 and any(margin):  # np.pad is unreliable beyond one period
            values = values.take(_compute_border_indices(values.shape[axis], margin, border), axis)
            margins = [*margins[:axis], (0, 0), *margins[axis + 1 :]]
    return np.asarray(np.pad(values, margins, _NUMPY_PAD_MODES[border.name]))  # type: ignore[call-overload]


def _compute_border_indices(length: int, margin: tuple[int, int], border: Border) -> Array:
    indices, forward = np.arange(-margin[0], length + margin[1]), np.arange(length)
    if border == Border.nearest:
        return indices.clip(0, length - 1)
    backward = {Border.reflect: forward[::-1], Border.mirror: forward[-2:0:-1], Border.wrap: forward[:0]}[border]
    return np.concatenate([forward, backward]).take(indices, mode="wrap")
