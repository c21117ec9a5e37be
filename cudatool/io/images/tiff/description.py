"""Reads the axes, pixel size and display settings that apply to an entire TIFF: ImageJ's, OME's or tifffile's."""

import math
from dataclasses import replace
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

from cudatool.core import diagnostics
from cudatool.io.images.tiff import imagej, ome
from cudatool.io.images.tiff.frames import FrameGroup, parse_shaped_description
from cudatool.io.metadata import FrameAxes, TiffMetadata


class Description(NamedTuple):
    """The content of the ImageDescription tag, in any of the three conventions."""

    tiff: TiffMetadata = TiffMetadata()
    frame_axes: FrameAxes = ()
    frame_order: list[int] | None = None
    """The frame indices in the order of `frame_axes`, if that is not the order of the file."""
    is_signed_16_bit: bool = False
    dropped_metadata: tuple[str, ...] = ()
    """Names the metadata that no writer preserves."""
    dropped_content: tuple[str, ...] = ()


def read_description(file: Any, groups: list[FrameGroup], frame_index: int) -> Description:
    """Parse the description of tifffile's `file`. `frame_index` is the first frame that is read."""
    page = file.pages.first
    if page.is_ome:
        return _read_ome_description(page, groups, frame_index)
    if page.is_imagej:
        return _read_imagej_description(file, sum(group.frame_count for group in groups))
    return _read_shaped_description(groups) if page.is_shaped else Description()


def _read_ome_description(page: Any, groups: list[FrameGroup], frame_index: int) -> Description:
    page_indices = [
        group.page_index if group.frame_count == 1 else None for group in groups for _ in range(group.frame_count)
    ]
    try:
        tiff, axes, frame_order = ome.read_layout(page.description, page_indices, page.samplesperpixel, frame_index)
    except (ParseError, ValueError, KeyError, ArithmeticError) as error:
        diagnostics.warn(f"its OME-XML is invalid, so the axes of its frames are unknown ({error})")
        axes = (("R", len(page_indices)),) if len(page_indices) > 1 else ()
        return Description(TiffMetadata("ome"), axes, dropped_metadata=("OME metadata",))
    description = Description(tiff, axes, dropped_metadata=("OME metadata",) * (tiff.ome_xml is None))
    return description if frame_order == sorted(frame_order) else description._replace(frame_order=frame_order)


def _read_imagej_description(file: Any, frame_count: int) -> Description:
    fields, dtype = file.imagej_metadata or {}, file.pages.first.dtype
    properties, dropped_metadata = imagej.read_properties(fields, dtype)
    if "cf" in dict(properties):
        diagnostics.warn("its stored values are read; its ImageJ calibration function is not applied to them")
    return Description(
        TiffMetadata("imagej", imagej_properties=properties),
        imagej.parse_frame_axes(fields, frame_count),
        is_signed_16_bit=imagej.is_signed_16_bit(fields, dtype),
        dropped_metadata=tuple(dropped_metadata),
    )


def _read_shaped_description(groups: list[FrameGroup]) -> Description:
    """The first page of each series has a description."""
    pages = (group.page for group in groups if group.page)
    series = [(page, fields) for page in pages if (fields := parse_shaped_description(page))]
    if not series:
        return Description()
    layouts = {_split_axes(page, fields) for page, fields in series}
    frame_count = sum(group.frame_count for group in groups)
    has_names = any(letter not in "IQ" for axes, _ in layouts for letter, _ in axes)
    has_other_keys = any(fields.keys() - {"shape", "axes", "truncated", *ome.SIZE_ATTRIBUTES} for _, fields in series)
    sizes = tuple((name, str(series[0][1][name])) for name in ome.SIZE_ATTRIBUTES if name in series[0][1])
    tiff = TiffMetadata("shaped", physical_sizes=sizes)
    description = Description(tiff, dropped_metadata=("description",) * has_other_keys)
    axes, page_axes = next(iter(layouts))
    if len(series) > 1 and any(axes for axes, _ in layouts):  # the writer joins them into one series
        description = description._replace(dropped_content=("its division into series",))
    if len(layouts) > 1 or len(series) * math.prod(length for _, length in axes) != frame_count:
        return description._replace(frame_axes=(("R", frame_count),) * has_names)
    if len(series) > 1 and axes:
        axes = (("R" if has_names else "Q", len(series)), *axes)
    tiff = replace(tiff, page_axes=page_axes)
    return description._replace(tiff=tiff, frame_axes=axes if has_names or len(axes) > 1 else ())


def _split_axes(page: Any, fields: dict[str, Any]) -> tuple[FrameAxes, str]:
    """Return the axes that enumerate the frames of a series, and the letters of the axes of one frame."""
    shape, letters = fields.get("shape"), fields.get("axes")
    if not isinstance(shape, list) or not all(isinstance(length, int) for length in shape):
        return (), ""
    is_named = isinstance(letters, str) and len(letters) == len(shape)
    letters = str(letters).upper() if is_named else "Q" * len(shape)
    # The last axes make up one frame. Axes of length 1 may follow its rows and columns.
    starts = range(len(shape) - 2, -1, -1)
    start = next((start for start in starts if math.prod(shape[start:]) == page.size // page.imagedepth), 0)
    page_axes = letters[start:] if is_named and page.planarconfig == 1 else ""
    return tuple(zip(letters[:start], shape[:start], strict=True)), page_axes
