"""Defines the problem of transpose, which permutes the axes of an array."""

from collections.abc import Sequence

import numpy as np

from cudatool.core.arrays import Array, ArraySpec, view_bytes
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import Extents, Shape, format_shape, parse_extents
from cudatool.core.regions import Region
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import Problem, parse_overflow
from cudatool.ops.transpose.layout import PermutationLayout


class Transpose(Problem):
    """A permutation of axes. By default it swaps an image's rows and columns, and reverses any other array's axes."""

    name = "transpose"
    may_set_error_flag = False
    preserves_range = copies_values = True

    def __init__(
        self,
        inputs: Sequence[ArraySpec],
        traits: JobTraits = ARRAY_TRAITS,
        *,
        axes: Extents | None = None,
        overflow: str | None = None,
    ) -> None:
        parse_overflow(overflow, True, allowed=("saturate",))
        (spec,) = inputs
        if spec.dtype.hasobject:
            raise InputError(f"transpose needs a type of fixed size, not {spec.dtype}")
        rank = len(spec.shape)
        self.axes = (1, 0, 2) if traits.is_image and rank == 3 else tuple(reversed(range(rank)))
        if traits.stack_inputs:
            self.axes = (0, 2, 1, 3)[:rank]
        if axes is not None:
            self.axes = _parse_axes(axes, spec.shape)
        self._set_operands(inputs)
        self.options = {"axes": list(self.axes)}
        self.swaps_width_and_height = self.axes[:3] == (0, 2, 1) if traits.stack_inputs else self.axes[:2] == (1, 0)
        self.preserves_frames = self.axes[:1] == (0,)
        if self.axes == (1, 0):
            self.label_sources = (((0, 1),), ((0, 0),))

    def _set_operands(self, operands: Sequence[ArraySpec]) -> None:
        (spec,) = self.operands = tuple(operands)
        self.output = ArraySpec(tuple(spec.shape[axis] for axis in self.axes), spec.dtype)
        self.layout = PermutationLayout.from_permutation(spec.shape, self.axes, spec.dtype.itemsize)

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        return (tuple(region[self.axes.index(axis)] for axis in range(len(region))),)

    def compute_reference(self, *operands: Array) -> Array:
        result, layout = np.empty(self.output.shape, self.output.dtype), self.layout
        if layout.axes != (1, 0) or result.nbytes < 1 << 20:
            result[...] = np.transpose(operands[0], self.axes)
            return result
        # Copy in strips: a single NumPy copy is several times slower once the rows exceed the cache.
        element = np.dtype((np.void, layout.element_bytes))
        source = view_bytes(operands[0]).view(element).reshape(layout.shape)
        destination = view_bytes(result).view(element).reshape(layout.cols, layout.rows)
        strip_rows = max(32, (1 << 16) // layout.cols)
        for top in range(0, layout.rows, strip_rows):
            destination[:, top : top + strip_rows] = source[top : top + strip_rows].T
        return result


def _parse_axes(value: Extents, shape: Shape) -> tuple[int, ...]:
    requested = parse_extents(value, "--axes")
    axes, text = tuple(axis + len(requested) if axis < 0 else axis for axis in requested), ",".join(map(str, requested))
    if sorted(axes) != list(range(len(axes))):
        raise UsageError(f"--axes {text} must name each axis from 0 to {len(axes) - 1} once")
    if len(axes) != len(shape):
        raise InputError(f"--axes {text} names {len(axes)} axes, but the input is {format_shape(shape)}")
    return axes
