"""Finds the frames of a TIFF: its pages, their SubIFDs, the planes of a volume, and stacks that have a single IFD."""

import json
import math
import struct
from contextlib import suppress
from typing import Any, NamedTuple

import tifffile

from cudatool.core import diagnostics
from cudatool.core.errors import InputError
from cudatool.io.format_detection import CAMERA_RAW_MESSAGE
from cudatool.io.images.frames import check_frame_count
from cudatool.io.resource_limits import check_not_truncated

_DESCRIPTION_TAG, _METAMORPH_PLANES_TAG = 270, 33629
_STRUCTURE_TAGS = {254, 255, 330, 32997}  # NewSubfileType, SubfileType, SubIFDs and ImageDepth
_SCANNED_TAGS = {*_STRUCTURE_TAGS, _DESCRIPTION_TAG}


class FrameGroup(NamedTuple):
    """The frames that one IFD (image file directory) describes."""

    page_index: int | None
    """The index in the main chain of IFDs, or None for a SubIFD."""
    page: Any = None
    """tifffile's page, or None if it has not been parsed because it holds exactly one frame."""
    frame_count: int = 1


def scan_directories(content: bytes) -> list[set[int]]:
    """Return the codes of the nonzero structure and description tags of each main IFD.

    tifffile is far slower at this, and never returns from a cyclic chain, for which this raises `InputError`.
    """
    byte_order, is_bigtiff = "<" if content[:2] == b"II" else ">", b"+" in content[2:4]
    formats = ("Q", "Q", "H10xQ") if is_bigtiff else ("I", "H", "H6xI")
    link, count, entry = (struct.Struct(byte_order + format) for format in formats)
    directories: list[set[int]] = []
    offset, remaining_bytes = link.size, len(content)
    with suppress(struct.error, OverflowError):  # tifffile reports a link that points outside the file
        while start := link.unpack_from(content, offset)[0]:
            offset = start + count.size + count.unpack_from(content, start)[0] * entry.size
            if offset > len(content):
                break
            if (remaining_bytes := remaining_bytes - (offset - start)) < 0:
                raise InputError("it is damaged: its pages form a loop")
            tags = entry.iter_unpack(content[start + count.size : offset])
            directories.append({tag for tag, value in tags if value and tag in _SCANNED_TAGS})
            check_frame_count(len(directories))
    return directories


def find_frame_groups(file: Any, directories: list[set[int]]) -> list[FrameGroup]:
    """Return the main IFDs of tifffile's `file` and then its SubIFDs, without thumbnails and reduced pyramid levels.

    `directories` comes from `scan_directories`. Raises `InputError` for a truncated file or a camera raw file.
    """
    if not file.pages:
        raise InputError("it is truncated: it has no pages")
    significant_tags = _SCANNED_TAGS if file.is_shaped else _STRUCTURE_TAGS
    groups = [
        FrameGroup(index, file.pages[index].aspage() if not index or tags & significant_tags else None)
        for index, tags in enumerate((directories or [set()])[: len(file.pages)])
    ]
    visited_offsets = {group.page.offset for group in groups if group.page}
    for _, page, _ in groups:  # the loop also visits the groups that it appends
        if page is None:
            continue
        if page.is_dng or page.photometric in (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW):
            raise InputError(CAMERA_RAW_MESSAGE)
        for offset in page.subifds or ():
            if offset and offset not in visited_offsets:
                visited_offsets.add(offset)
                check_frame_count(len(visited_offsets))
                groups += _read_subifd(file, offset)
    full_size_groups = [group for group in groups if not (group.page and group.page.is_reduced)]
    return [
        group._replace(frame_count=_count_frames(group.page, len(directories))) if group.page else group
        for group in full_size_groups or [group for group in groups if group.page_index is not None]
    ]


def parse_shaped_description(page: Any) -> dict[str, Any]:
    """Return the fields of tifffile's JSON description of `page`, which are empty if it has none."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(page.shaped_description))
    return {}


def _read_subifd(file: Any, offset: int) -> list[FrameGroup]:
    try:
        file.filehandle.seek(offset)
        page = tifffile.TiffPage(file, index=(0, 0))
    except Exception as error:
        diagnostics.warn(f"its SubIFD at byte {offset:,} cannot be read, and was skipped ({error})")
        return []
    return [FrameGroup(None, page)] if page.size else []


def _count_frames(page: Any, directory_count: int) -> int:
    """A stack may have an IFD for its first frame only, with the pixels of the other frames stored contiguously."""
    declared_count = 1
    with suppress(TypeError, ValueError, KeyError, ZeroDivisionError):
        fields = parse_shaped_description(page)
        has_page_shape = tuple(fields.get("shape", ())[-page.ndim :]) == page.shape
        if fields.get("truncated") or (directory_count == 1 and has_page_shape):
            declared_count = int(math.prod(map(int, fields["shape"])) // page.size)
        elif directory_count == 1 and page.is_imagej:
            fields = page.parent.imagej_metadata
            lengths = (int(fields.get(axis, 1)) for axis in ("channels", "slices", "frames"))
            declared_count = int(fields.get("images", math.prod(lengths)))
        elif directory_count == 1 and page.is_stk:
            declared_count = page.tags[_METAMORPH_PLANES_TAG].count
    if declared_count <= 1 or page.imagedepth > 1:
        return int(page.imagedepth)
    start = page.dataoffsets[0]
    end = page.offset if page.offset > start else page.parent.filehandle.size
    if page.is_contiguous and end - start >= 2 * page.nbytes:
        check_not_truncated(start + declared_count * page.nbytes, end)
        return declared_count
    if page.is_stk:
        raise InputError("it is a compressed or truncated MetaMorph stack; save it as a standard multi-page TIFF")
    # Programs that save one frame of a stack often copy its description.
    diagnostics.warn(f"its description declares {declared_count} frames, but it holds only one")
    return 1
