"""Computes with rectangular regions of an array, and partitions arrays into them."""

import itertools
from collections.abc import Iterator

from cudatool.core.geometry import Shape, ceil_div, round_up

Region = tuple[slice, ...]
"""One slice per axis, with an explicit start and stop."""


def get_full_region(shape: Shape) -> Region:
    return tuple(slice(0, extent) for extent in shape)


def get_region_shape(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


def make_region_absolute(region: Region, origin: Region) -> Region:
    """Convert `region` from coordinates relative to `origin` to those of the array that contains `origin`."""
    return tuple(slice(a.start + b.start, a.stop + b.start) for a, b in zip(region, origin, strict=True))


def make_region_relative(region: Region, outer: Region) -> Region:
    """Convert `region` from array coordinates to coordinates relative to `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


def intersect_regions(first: Region, second: Region) -> Region:
    """Return the intersection of two regions, which may be empty."""
    bounds = ((max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return tuple(slice(start, max(start, stop)) for start, stop in bounds)


def iter_tiles(shape: Shape, tile_shape: Shape) -> Iterator[Region]:
    """Iterate over the tiles of an array in C order. An axis of length 0 has one empty slice."""
    spans = [
        [slice(start, min(start + step, length)) for start in range(0, length or 1, step or 1)]
        for length, step in zip(shape, tile_shape, strict=True)
    ]
    return itertools.product(*spans)


def iter_contiguous_regions(shape: Shape, max_size: int) -> Iterator[Region]:
    """Iterate over C-contiguous regions of at most `max_size` elements that cover the array."""
    extents: Shape = ()
    for length in reversed(shape):
        extents, max_size = (max(min(length, max_size), 1), *extents), max_size // max(length, 1)
    return iter_tiles(shape, extents)


def halve_axis(extents: Shape, axis: int) -> Shape | None:
    """Return `extents` with `axis` halved, or None if that axis cannot be split.

    A long half is rounded up, so that it is a multiple of the kernels' tile sizes.
    """
    length = extents[axis]
    half = round_up(ceil_div(length, 2), 256 if length > 2048 else 16 if length > 128 else 1)
    return (*extents[:axis], half, *extents[axis + 1 :]) if length > 1 else None
