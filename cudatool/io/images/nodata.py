"""Converts between the nodata value of a GDAL raster and NaN."""

import math
from dataclasses import replace

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, DType, is_representable_integer
from cudatool.core.errors import InputError
from cudatool.io.metadata import Metadata

_MAX_EXACT_INTEGER = 2**53
_PRINTED_PRECISION = 1e-6  # the relative error of a float32 that was printed with 7 digits


def parse_nodata(text: str, dtype: DType) -> np.generic | None:
    """Return `text` as a sample of type `dtype`, or None if no sample can equal it."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    if dtype.kind == "f":
        maximum = float(np.finfo(dtype).max)
        if math.isclose(abs(value), maximum, rel_tol=_PRINTED_PRECISION):
            value = math.copysign(maximum, value)
        return dtype.type(value) if abs(value) <= maximum or not math.isfinite(value) else None
    if dtype.kind in "iu" and value.is_integer():
        integer = int(text) if text.lstrip("+-").isdecimal() else int(value)
        return dtype.type(integer) if np.iinfo(dtype).min <= integer <= np.iinfo(dtype).max else None
    return None


def find_missing_samples(samples: Array, text: str) -> Array | None:
    """Return the mask of the samples that equal the nodata value `text`, or None if their type excludes it."""
    if (value := parse_nodata(text, samples.dtype)) is None:
        return None
    is_missing = samples == value
    if samples.dtype.kind == "f":  # a rounded form of the largest float may also have been stored as it was printed
        with np.errstate(over="ignore"):
            is_missing |= samples == samples.dtype.type(text.replace(",", "."))
    return np.asarray(is_missing)


def mask_missing_samples(samples: Array, is_missing: Array) -> Array:
    """Return `samples` as floats that hold them exactly, with NaN where `is_missing` is true.

    Raises `InputError` for 64-bit integers that float64 cannot represent.
    """
    dtype = samples.dtype if samples.dtype.kind == "f" else np.dtype("f4" if samples.itemsize <= 2 else "f8")
    if samples.dtype.kind in "iu" and samples.itemsize == 8:
        valid = samples[~is_missing]
        if valid.size and max(int(valid.max()), -int(valid.min())) > _MAX_EXACT_INTEGER:
            raise InputError(
                f"its nodata value needs a float type, but float64 cannot hold its {samples.dtype} values above 2^53; "
                "remove the GDAL_NODATA tag to read them as integers"
            )
    masked = samples.astype(dtype)
    np.copyto(masked, np.nan, where=is_missing)
    return masked


def convert_missing_samples(pixels: Array, format: str, metadata: Metadata, rescale: bool) -> tuple[Array, Metadata]:
    """Return `pixels` with their missing samples as `format` stores them, or as NaN for `rescale`, and the metadata.

    A missing sample is NaN in floats, and equals `metadata.nodata` in integers. Floats get the file's integer type
    back if they all fit it. If a valid float equals the nodata value, they keep their NaN and declare that.
    """
    if (nodata := metadata.nodata) is None or pixels.dtype.kind == "b":
        return pixels, replace(metadata, nodata=None)
    is_float = pixels.dtype.kind == "f"
    if is_float and (rescale or (format != "tiff" and not metadata.integer_dtype)):
        return pixels, metadata
    is_missing = np.isnan(pixels) if is_float else find_missing_samples(pixels, nodata)
    if is_missing is None:
        return pixels, metadata
    if rescale and is_missing.any():
        pixel_dtype = metadata.pixel_dtype or pixels.dtype.name
        return mask_missing_samples(pixels, is_missing), replace(metadata, pixel_dtype=pixel_dtype)
    if format != "tiff" and is_missing.any():
        diagnostics.warn(f"{format.upper()} cannot declare a nodata value, so missing pixels are written as {nodata}")
    if not is_float:
        return pixels, metadata
    if (collisions := find_missing_samples(pixels, nodata)) is None or collisions.any():
        return pixels, replace(metadata, nodata="nan")
    dtype = np.dtype(metadata.integer_dtype or pixels.dtype)
    if metadata.integer_dtype and not (is_representable_integer(pixels, dtype) | is_missing).all():
        dtype = pixels.dtype
    restored = np.full(pixels.shape, parse_nodata(nodata, dtype), dtype)
    np.copyto(restored, pixels, casting="unsafe", where=~is_missing)
    return restored, metadata
