"""Defines the base class of stencil problems, in which each result depends on a neighborhood of the input."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from cudatool.backends.plan import KernelEnum
from cudatool.core.arrays import Array, ArraySpec, cast_contiguous
from cudatool.core.errors import UsageError
from cudatool.core.geometry import Shape
from cudatool.core.regions import Region, get_full_region, get_region_shape, make_region_relative
from cudatool.ops.problem import Expectation, Problem

_MAX_VERIFIED_VALUES = 1 << 26
_BAND_COUNT, _BAND_LINES = 4, 32


class Border(KernelEnum):
    """The `--border` modes, which common/border.cuh illustrates."""

    reflect, nearest, mirror, wrap, zero = range(5)

    @classmethod
    def parse(cls, name: str) -> "Border":
        """Return the mode called `name`, or raise `UsageError`."""
        if name not in cls.__members__:
            raise UsageError(f"--border is {name!r}; choose {', '.join(cls.__members__)}")
        return cls[name]

    @property
    def scipy_mode(self) -> str:
        return "constant" if self == Border.zero else self.name


class HaloProblem(Problem):
    """A problem whose chunks include a halo.

    Each chunk applies the border mode at its edges as if they were the array's, which corrupts only the halo.
    """

    halo: Shape
    """The width of the halo along each axis."""
    border: Border | None = None

    def get_input_regions(self, region: Region) -> tuple[Region, ...]:
        def expand_span(span: slice, halo: int, extent: int) -> slice:
            start, stop = span.start - halo, span.stop + halo
            if self.border != Border.wrap:
                return slice(max(start, 0), min(stop, extent))
            return slice(start, stop) if stop - start < extent else slice(0, extent)

        expanded = tuple(map(expand_span, region, self.halo, self.output.shape))
        return expanded, *(get_full_region(spec.shape) for spec in self.operands[1:])

    def slice_operands(self, operands: Sequence[Array], regions: Sequence[Region]) -> list[Array]:
        """Return the regions of `operands`. A region that extends past an edge wraps around to the opposite edge."""
        values, region = operands[0], regions[0]
        if all(span.start >= 0 and span.stop <= extent for span, extent in zip(region, values.shape, strict=True)):
            return super().slice_operands(operands, regions)
        gathered = np.empty(get_region_shape(region), values.dtype)
        for spans in itertools.product(*map(_iter_wrapped_spans, region, values.shape)):
            targets, sources = zip(*spans, strict=True)
            gathered[targets] = cast_contiguous(values[sources], values.dtype)
        return [gathered, *operands[1:]]

    @abstractmethod
    def compute_expectation(self, *operands: Array) -> Expectation:
        """Return the expectation for the entire result."""

    def iter_expectations(self, *operands: Array) -> Iterator[Expectation]:
        """Yield the entire expectation, or for a large result, bands along its first two axes, including the edges."""
        shape, sampled_lines = self.output.shape, [_BAND_COUNT * (_BAND_LINES + 2 * halo) for halo in self.halo]
        axes = [axis for axis, extent in enumerate(shape[:2]) if 2 * sampled_lines[axis] <= extent]
        if self.output.size <= _MAX_VERIFIED_VALUES or not axes:
            yield self.compute_expectation(*operands)
            return
        for axis in axes:
            for start in np.linspace(0, shape[axis] - _BAND_LINES, _BAND_COUNT, dtype=int).tolist():
                full_region = get_full_region(shape)
                band = (*full_region[:axis], slice(start, start + _BAND_LINES), *full_region[axis + 1 :])
                band_operands = self.slice_operands(operands, regions := self.get_input_regions(band))
                band_problem = self.copy_with_operands([*map(ArraySpec.from_array, band_operands)])
                expectation = band_problem.compute_expectation(*band_operands)
                interior = make_region_relative(band, regions[0])
                tolerance = None if expectation.tolerance is None else expectation.tolerance[interior]
                yield Expectation(expectation.values[interior], tolerance, axis, np.arange(start, start + _BAND_LINES))


def _iter_wrapped_spans(span: slice, extent: int) -> Iterator[tuple[slice, slice]]:
    """Yield each contiguous segment of the wrapped `span` as (slice within `span`, slice within the array)."""
    for shift in (extent, 0, -extent):
        start, stop = max(span.start + shift, 0), min(span.stop + shift, extent)
        if start < stop:
            yield slice(start - shift - span.start, stop - shift - span.start), slice(start, stop)
