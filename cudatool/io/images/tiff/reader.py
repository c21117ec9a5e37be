"""Reads a TIFF with tifffile, which preserves every sample depth."""

import io
import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, PHOTOMETRIC

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.exif import apply_orientation, parse_orientation
from cudatool.io.images.frames import check_expansion, select_frames, stack_frames
from cudatool.io.images.pillow_adapter import convert_pillow_image, open_image
from cudatool.io.images.tiff.description import Description, read_description
from cudatool.io.images.tiff.frames import FrameGroup, find_frame_groups, scan_directories
from cudatool.io.images.tiff.samples import SampleInterpretation
from cudatool.io.images.tiff.segments import check_segments
from cudatool.io.images.tiff.tags import has_distinct_metadata, read_page_metadata, report_dropped_tags
from cudatool.io.metadata import Metadata, report_dropped_content
from cudatool.io.resource_limits import check_pixel_count


class _WarningHandler(logging.Handler):
    """Converts to warnings the log records in which tifffile reports damage that it tolerates."""

    def emit(self, record: logging.LogRecord) -> None:
        if "GDAL_NODATA" not in record.getMessage():  # tifffile rejects valid values, and its result is not used
            diagnostics.warn(f"it may be damaged: {record.getMessage()}")


logging.getLogger("tifffile").addHandler(_WarningHandler(logging.WARNING))
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libtiff logs a warning for every unknown tag


def read_tiff(content: bytes, options: ReadOptions) -> Document:
    """Decode the frames that `options` selects. Raises `InputError` if the file is damaged or exceeds a limit."""
    directories = scan_directories(content)
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        groups = find_frame_groups(file, directories)
        indices, dropped_content = select_frames(sum(group.frame_count for group in groups), options)
        description = read_description(file, groups, indices.start)
        frames = _iter_frames(file, content, groups, indices, description, options)
        directory_count = len(directories) + sum(len(group.page.subifds or ()) for group in groups if group.page)
        dropped_content += description.dropped_content
        dropped_content += ("its thumbnails or pyramid levels",) * (directory_count > len(groups))
        document = stack_frames(frames, len(indices), len(content), options, dropped_content)
    if options.frame != "all":
        return document
    array = document.array if description.frame_order is None else document.array[description.frame_order]
    return replace(document, array=array, metadata=replace(document.metadata, frame_axes=description.frame_axes))


def _iter_frames(
    file: Any, content: bytes, groups: list[FrameGroup], indices: range, description: Description, options: ReadOptions
) -> Iterator[Document]:
    """Yield the first frame with the metadata, and each later one with only its white level and dropped content."""
    start, pillow_image, first_page = 0, None, None
    for group in groups:
        group_indices = range(max(indices.start - start, 0), min(indices.stop - start, group.frame_count))
        start += group.frame_count
        if not group_indices:
            continue
        page: Any = group.page or file.pages[group.page_index or 0].aspage()
        _check_decoded_size(page, len(content), options)
        check_segments(page, content)
        interpretation = SampleInterpretation(page, description, options)
        page.nodata = interpretation.fill_value
        orientation = page.tags.valueof(Base.Orientation)
        if interpretation.needs_pillow and group.page_index is not None and group.frame_count == 1:
            pillow_image = pillow_image or open_image(content, "tiff")
            pillow_image.seek(group.page_index)
            arrays = iter([convert_pillow_image(pillow_image)])  # Pillow applies the orientation
        else:
            interpretation.check_sample_count()
            samples = decode_first_lzw_page(content, page) if (group.page_index, group.frame_count) == (0, 1) else None
            stored = _iter_samples(page, group_indices) if samples is None else [samples]
            arrays = (apply_orientation(interpretation.convert_samples(frame), orientation) for frame in stored)
        dropped_content = interpretation.list_converted_content()
        if first_page is not None and has_distinct_metadata(page, first_page, content):
            dropped_content += ("the metadata of its later pages",)
        for pixels in arrays:
            if first_page is None:
                first_page, frame_count = page, sum(group.frame_count for group in groups)
                metadata = interpretation.annotate_metadata(read_page_metadata(page, content, description.tiff), pixels)
                metadata = _record_source_layout(metadata, pixels, frame_count, orientation)
                dropped_tags = report_dropped_tags(page, description.dropped_metadata)
                yield Document(pixels, "tiff", metadata, dropped_content + dropped_tags)
            else:
                yield Document(pixels, "tiff", Metadata(white_level=interpretation.white_level), dropped_content)


def _record_source_layout(metadata: Metadata, pixels: Array, frame_count: int, orientation: Any) -> Metadata:
    """`pixels` are one frame, to which `orientation` has been applied."""
    is_transposed, reversed_axes = parse_orientation(orientation)
    shape = (frame_count, *(*pixels.shape, 1)[:3])
    tiff = replace(metadata.tiff, source_shape=shape, source_dtype=metadata.integer_dtype or pixels.dtype.name)
    dropped_metadata = metadata.dropped_metadata
    if tiff.geo_tags and (is_transposed or reversed_axes):  # they refer to the pixels as they are stored
        tiff = replace(tiff, geo_tags=())
        dropped_metadata += report_dropped_content(["geo-referencing"])
    metadata = replace(metadata, tiff=tiff, dropped_metadata=dropped_metadata)
    return metadata.transpose_axes() if is_transposed else metadata


def _check_decoded_size(page: Any, file_bytes: int, options: ReadOptions) -> None:
    """A volume is decoded entirely, and so is a tile that extends past the image."""
    rows, pixel_bytes = page.imagedepth * page.imagelength, page.samplesperpixel * page.dtype.itemsize
    check_pixel_count(rows, page.imagewidth, pixel_bytes, options)
    tile_pixel_count = math.prod(page.chunks) * math.prod(page.chunked) // page.samplesperpixel if page.is_tiled else 0
    check_expansion(max(rows * page.imagewidth, tile_pixel_count), pixel_bytes, file_bytes, options)


def decode_first_lzw_page(content: bytes, page: Any) -> Array | None:
    """Return rows x columns x samples, or None unless `page` is interleaved gray or RGB of 8 or 16 bits in LZW.

    libtiff decodes such a page in half the time that tifffile takes, with the same result.
    """
    is_lzw = page.compression == COMPRESSION.LZW and page.bitspersample in (8, 16)
    has_default_layout = page.planarconfig == page.imagedepth == page.fillorder == 1 and all(page.dataoffsets)
    if is_lzw and has_default_layout and page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        with suppress(RuntimeError, ValueError, IndexError):
            samples = np.asarray(imagecodecs.tiff_decode(content, 0))
            if (samples.shape, samples.dtype) == (page.shape, page.dtype):
                return samples.reshape(page.imagelength, page.imagewidth, -1)
    return None


def _iter_samples(page: Any, indices: range) -> Iterator[Array]:
    """Yield rows x columns x samples for the frames of `page` that are in `indices`."""
    offsets, samples = page.dataoffsets, None
    for index in indices:
        if page.imagedepth == 1:
            page.dataoffsets = tuple(offset + index * page.nbytes for offset in offsets)
        if samples is None or page.imagedepth == 1:
            samples = page.asarray(squeeze=False)  # separate planes, depth, rows, columns, interleaved samples
        planes = samples[:, index % page.imagedepth]
        yield np.asarray(np.moveaxis(planes, 0, -2).reshape(page.imagelength, page.imagewidth, -1))
