"""Reduces a permutation to the fewest axes that describe it."""

import math
from dataclasses import dataclass

from cudatool.core.geometry import Shape, ceil_div

_MAX_ELEMENT_BYTES = 32


@dataclass(frozen=True)
class PermutationLayout:
    """A permutation of at least two axes. One element may span several array elements, such as a pixel's channels."""

    shape: Shape
    axes: tuple[int, ...]
    element_bytes: int

    @classmethod
    def from_permutation(cls, shape: Shape, axes: tuple[int, ...], itemsize: int) -> "PermutationLayout":
        """Return the layout of the permutation `axes` of an array of `shape`, merging axes where possible."""
        if len(shape) == 2 and axes == (1, 0) and 0 < itemsize <= _MAX_ELEMENT_BYTES:
            return cls(shape, axes, itemsize)  # a matrix keeps its rows and columns, even 1 x N
        # The bytes of an element are treated as one more axis, so that they merge like any other.
        extents, order = _merge_axes((*shape, itemsize), (*axes, len(shape)))
        element_bytes = 1
        if order and order[-1] == len(order) - 1:
            run_bytes = extents[-1]
            element_bytes = run_bytes if 0 < run_bytes <= _MAX_ELEMENT_BYTES else math.gcd(run_bytes, 16)
            extents, order = _merge_axes((*extents[:-1], run_bytes // element_bytes), order)
        if len(extents) < 2:
            return cls((1, math.prod(extents)), (1, 0), element_bytes)
        return cls(extents, order, element_bytes)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def moves_last_axis(self) -> bool:
        return self.axes[-1] != len(self.axes) - 1

    @property
    def rows(self) -> int:
        """The extent of the output's last axis."""
        return self.shape[self.axes[-1]]

    @property
    def cols(self) -> int:
        return self.shape[-1]

    def choose_box(self, box_bytes: int) -> list[int]:
        """Return the extents of a tile of about `box_bytes` with long contiguous runs in the input and the output."""
        box, max_elements = [1] * len(self.shape), box_bytes // max(self.element_bytes, 4)
        orders, run_length = (self.axes[::-1], range(len(box))[::-1]), 1
        while run_length < max_elements:  # double the runs of the output and the input in turn
            run_length *= 2
            for order in orders:
                candidate, remaining = list(box), run_length
                for axis in order:
                    extent = self.shape[axis]
                    candidate[axis] = max(candidate[axis], extent if extent <= 1.5 * remaining else remaining)
                    if candidate[axis] < extent or (remaining := ceil_div(remaining, extent)) == 1:
                        break
                if math.prod(candidate) <= 1.5 * max_elements:
                    box = candidate
        return box

    def describe_axis(self, axis: int) -> tuple[int, int, int]:
        """Return the extent, the input stride and the output stride of `axis`."""
        return self.shape[axis], self.get_input_stride(axis), self.get_output_stride(axis)

    def get_input_stride(self, axis: int) -> int:
        return math.prod(self.shape[axis + 1 :])

    def get_output_stride(self, axis: int) -> int:
        return math.prod(self.shape[inner_axis] for inner_axis in self.axes[self.axes.index(axis) + 1 :])


def _merge_axes(shape: Shape, axes: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """Drop axes of extent 1, and merge axes that are adjacent in both the input and the output."""
    nontrivial_axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    runs: list[list[int]] = []
    for index in (nontrivial_axes.index(axis) for axis in axes if axis in nontrivial_axes):
        if runs and runs[-1][-1] + 1 == index:
            runs[-1].append(index)
        else:
            runs.append([index])
    sorted_runs = sorted(runs)
    extents = tuple(math.prod(shape[nontrivial_axes[index]] for index in run) for run in sorted_runs)
    return extents, tuple(sorted_runs.index(run) for run in runs)
