"""Defines stores: callables that receive a result one region at a time."""

from collections.abc import Callable

import numpy as np

from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.regions import Region, intersect_regions, make_region_absolute, make_region_relative
from cudatool.ops.sample_format import SampleFormat

Store = Callable[[Region, Array], None]
"""Several threads may call a store at once. It must copy values that are a view of other memory."""


def offset_store(store: Store, origin: Region) -> Store:
    """Return a store for a chunk whose output is the region `origin` of the result."""
    return lambda region, values: store(make_region_absolute(region, origin), values)


def crop_store(store: Store, bounds: Region) -> Store:
    """Return a store that forwards only the values within `bounds`."""

    def store_overlap(region: Region, values: Array) -> None:
        intersection = intersect_regions(region, bounds)
        store(intersection, values[make_region_relative(intersection, region)])

    return store_overlap


class SampleConverter:
    """A store that converts values to `sample_format` and passes them to `store`."""

    def __init__(self, store: Store, sample_format: SampleFormat) -> None:
        self._store, self._sample_format = store, sample_format
        self._clipped_counts: list[int] = []

    def __call__(self, region: Region, values: Array) -> None:
        samples, count = self._sample_format.convert(values)
        self._clipped_counts.append(count)
        self._store(region, samples)

    @property
    def clipped_count(self) -> int:
        return sum(self._clipped_counts)


class ArrayStore:
    """A store that assembles the result in `array`."""

    def __init__(self, spec: ArraySpec) -> None:
        self.array = np.empty(spec.shape, spec.dtype)

    def __call__(self, region: Region, values: Array) -> None:
        if values.shape == self.array.shape and values.flags.owndata and values.flags.c_contiguous:
            self.array = values
        else:
            self.array[region] = values
