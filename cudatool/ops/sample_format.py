"""Converts a result to the integer samples that an output format requires."""

from typing import NamedTuple

import numpy as np

from cudatool.core.arrays import Array, DType, is_integer, view_region
from cudatool.core.errors import ResultOverflowError
from cudatool.core.regions import iter_contiguous_regions

_STRIP_SIZE = 1 << 17  # the temporaries stay in the cache


class SampleFormat(NamedTuple):
    """An integer sample type, and the handling of values outside its range."""

    dtype: DType
    saturates: bool
    """Whether values are rounded to nearest and clamped. Otherwise a value that would change is an error."""
    white_level: int | None = None
    """The largest sample, if that is less than the maximum of `dtype`."""
    nodata: int | None = None
    """The sample that represents a missing value. NaN is converted to it."""

    def convert(self, values: Array) -> tuple[Array, int]:
        """Return `values` in this format, and the number of clipped samples. NaN becomes 0 and counts as clipped.

        Raises `ResultOverflowError` if `values` is complex, or if a value would change and `saturates` is false.
        """
        if values.dtype.kind not in "biuf":
            raise ResultOverflowError(f"cannot convert {values.dtype} values to {self.dtype}; write .npy instead")
        samples, clipped_count = np.empty(values.shape, self.dtype), 0
        for region in iter_contiguous_regions(values.shape, _STRIP_SIZE):
            strip = view_region(values, region)
            if self.nodata is not None and strip.dtype.kind == "f":
                strip = np.where(np.isnan(strip), np.float64(self.nodata), strip)
            converted, count = saturate_values(strip, self.dtype, self.white_level)
            if not self.saturates and (changed := converted != strip).any():
                lowest, highest = np.iinfo(self.dtype).min, self.white_level or np.iinfo(self.dtype).max
                raise ResultOverflowError(
                    f"the result has the value {strip[changed][0]}, but the output holds integers from {lowest} to "
                    f"{highest}; write .tif or .npy, or add --overflow saturate to round and clamp the values"
                )
            view_region(samples, region)[...] = converted
            clipped_count += count
        return samples, clipped_count


def saturate_values(values: Array, dtype: DType, highest: int | None = None) -> tuple[Array, int]:
    """Round real `values` to nearest, ties to even, and clamp them to the integer type `dtype`, or to `highest`.

    Returns the result and the number of clipped values. It matches the kernels' `round_cast`.
    """
    lowest, highest = int(np.iinfo(dtype).min), highest or int(np.iinfo(dtype).max)
    if values.dtype.kind == "b" or not values.size:
        return values.astype(dtype), 0
    shape, values = values.shape, np.atleast_1d(values)
    if not is_integer(values.dtype):
        values = np.rint(values, dtype=np.promote_types(values.dtype, np.float32))
    low, high = values.min().item(), values.max().item()
    if lowest <= low and high <= highest:
        return values.astype(dtype).reshape(shape), 0
    if is_integer(values.dtype) or (dtype.itemsize < values.itemsize and not np.isnan(low)):  # the bounds are exact
        clamped = values.clip(lowest, highest)
        return clamped.astype(dtype).reshape(shape), int(np.count_nonzero(clamped != values))
    above, is_nan = values >= np.float64(highest + 1), np.isnan(values)
    clipped_count = int(np.count_nonzero(above | is_nan | (values < lowest)))
    values[above | is_nan] = 0
    result = np.maximum(values, lowest, out=values).astype(dtype)
    result[above] = highest
    return result.reshape(shape), clipped_count
