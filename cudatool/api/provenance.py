"""Remembers where an array came from, so that a function treats the result of `read` as a command treats its file.

The array is a plain `numpy.ndarray`, whose base object holds the description. Views share that base, and copies do not.
"""

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cudatool.api.dataframes import get_table_labels
from cudatool.core.arrays import Array, DType
from cudatool.io.document import Document, Labels, ReadOptions

_FORMATS_THAT_PILLOW_ALTERS = {"PNG": "png", "PPM": "pnm", "TIFF": "tiff"}


class Provenance(NamedTuple):
    """An array with what its file says about it."""

    document: Document
    pixel_dtype: DType
    """The type of the pixels from which the array was computed."""
    is_within_pixel_range: bool = True
    """The array holds those pixels or means of them, so an image format only has to round it."""
    sources: Mapping[str, Document] = {}
    """The files from which it was computed, by absolute path, without their values."""


class _DescribedBuffer:
    def __init__(self, provenance: Provenance) -> None:
        self.provenance, self.__array_interface__ = provenance, provenance.document.array.__array_interface__


def attach_provenance(provenance: Provenance) -> Array:
    """Return a view of the document's array for which `find_provenance` returns `provenance`."""
    array = provenance.document.array
    return np.asarray(_DescribedBuffer(provenance)) if array.dtype.kind in "biufc" else array


def find_provenance(value: Any, image: bool | None = None) -> Provenance | None:
    """Describe a Pillow image, a pandas table, or a view of an array from `attach_provenance`."""
    if isinstance(value, np.ndarray):
        return None if value.base is None else _describe_view(value)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(value, pillow.Image):
        document = _read_pillow_image(value, image)
    elif labels := get_table_labels(value):
        document = Document(np.asarray(value), "npy", labels=labels)
    else:
        return None
    return Provenance(document, document.array.dtype)


def _read_pillow_image(source: Any, image: bool | None) -> Document:
    from PIL import ExifTags, ImageOps

    from cudatool.io.images.pillow_adapter import convert_pillow_image
    from cudatool.io.images.reader import read_image

    # Pillow scales or truncates deep samples and ignores nodata. An image that it has not loaded equals its file.
    if (format := _FORMATS_THAT_PILLOW_ALTERS.get(source.format)) and source.tile and source.fp:
        source.fp.seek(0)
        return read_image(source.fp.read(), format, ReadOptions(frame=source.tell(), image=image))
    source.load()  # which applies a TIFF's orientation
    # Only an image that was opened from a file has a format. One derived from it may have been rotated already.
    if source.format and source.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        source = ImageOps.exif_transpose(source)
    return Document(convert_pillow_image(source, keep_indices=image is False), "png")


def _describe_view(view: Array) -> Provenance | None:
    base: object = view.base
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _DescribedBuffer) or np.ma.isMaskedArray(view):
        return None
    document, described = base.provenance.document, None
    if view.dtype == document.array.dtype and view.size:
        if view.__array_interface__ == base.__array_interface__:
            described = replace(document, array=view)
        elif document.is_image:
            described = _describe_image_view(document, view)
        elif view.ndim == document.array.ndim == 2:
            described = _describe_table_view(document, view)
    return base.provenance._replace(document=described or Document(view, "npy"))


def _find_offsets(array: Array, view: Array, axis: int) -> Array:
    """Return the byte offset within `array` of each element along `axis` of `view`, at index 0 of its other axes."""
    offsets: Array = view.ctypes.data - array.ctypes.data + view.strides[axis] * np.arange(view.shape[axis])
    return offsets


def _describe_table_view(document: Document, view: Array) -> Document:
    """Each axis of the view gets the labels of the rows or columns that it selects."""
    table, labels = document.array, []
    is_transposed = abs(view.strides[0]) < abs(view.strides[1]) or (view.shape == table.shape[::-1] != table.shape)
    for axis in (0, 1):
        table_axis = axis ^ is_transposed
        names = document.labels.columns if table_axis else document.labels.rows
        indices = np.unravel_index(_find_offsets(table, view, axis) // table.itemsize, table.shape)[table_axis]
        labels.append(tuple(names[index] for index in indices) if len(names) == table.shape[table_axis] else ())
    return replace(document, array=view, labels=Labels(columns=labels[1], rows=labels[0]))


def _describe_image_view(document: Document, view: Array) -> Document | None:
    """A crop, a flip, a rotation, or a selection of frames or channels is still an image."""
    pixels, metadata = document.array, document.metadata.strip_descriptive_fields()
    has_channels = pixels.ndim == 3 + metadata.is_stack
    keeps_channels = has_channels and view.ndim > 2 and abs(view.strides[-1]) == pixels.strides[-1]
    frame_rank = view.ndim - 2 - keeps_channels
    if frame_rank not in (0, int(metadata.is_stack)) or (keeps_channels and view.shape[-1] > pixels.shape[-1]):
        return None
    if frame_rank and len(view) > 1 and view.strides[0] % pixels.strides[0]:
        return None
    frame_axes = metadata.frame_axes if frame_rank else ()
    if frame_axes:
        frame_axes = _select_frame_axes(frame_axes, _find_offsets(pixels, view, 0) // pixels.strides[0])
    has_all_channels = (view.shape[-1], view.strides[-1]) == (pixels.shape[-1], pixels.strides[-1])
    has_alpha = metadata.has_alpha and (has_all_channels or not keeps_channels or view.shape[-1] not in (2, 4))
    metadata = replace(metadata, is_stack=bool(frame_rank), frame_axes=frame_axes, has_alpha=has_alpha)
    return replace(document, array=view, metadata=metadata)


def _select_frame_axes(axes: tuple[tuple[str, int], ...], frame_indices: Array) -> tuple[tuple[str, int], ...]:
    """Return the axes of the selected frames of a hyperstack, or the irregular axis R if they form no grid."""
    letters, lengths = zip(*axes, strict=True)
    counts = [len(np.unique(coordinates)) for coordinates in np.unravel_index(frame_indices, lengths)]
    is_grid = math.prod(counts) == len(frame_indices)
    return tuple(zip(letters, counts, strict=True)) if is_grid else (("R", len(frame_indices)),)
