"""Detects a truncated strip or tile of a TIFF, for which some decoders would return arbitrary pixels."""

import math
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from cudatool.core.errors import InputError
from cudatool.io.resource_limits import check_not_truncated

_FAX_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4)
_PROBE_SUFFIXES = {
    COMPRESSION.LZW: [b"\x80\0\0"],  # after a complete stream, these are still valid codes
    COMPRESSION.JPEG: [b"\xaa" * 64],
    **{
        codec: [b"\xff" * 64, b"\x55" * 64]
        for codec in (*_FAX_COMPRESSIONS, COMPRESSION.JPEGXR, COMPRESSION.JPEGXR_NDPI)
    },
}
_END_CODES = {COMPRESSION.LZW: (257, 9), COMPRESSION.JPEG: (0xFFD9, 16), COMPRESSION.CCITTFAX4: (0x001001, 24)}
"""The code that ends a stream, and its length in bits."""


def check_segments(page: Any, content: bytes) -> None:
    """Raise `InputError` if a strip or tile of tifffile's `page` is missing or truncated."""
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    check_not_truncated(max(map(sum, segments)), len(content))
    if len(segments) < math.prod(page.chunked):
        raise InputError("its strips or tiles do not cover the entire image")
    # YCbCr is excluded because it may be subsampled.
    is_uncompressed = page.compression == COMPRESSION.NONE and page.photometric != PHOTOMETRIC.YCBCR
    if is_uncompressed and all(page.dataoffsets):
        check_not_truncated(page.size * np.mean(page.bitspersample) / 8, sum(page.databytecounts))
    for index, (start, length) in enumerate(segments[: math.prod(page.chunked)]):
        # A sparse file's empty tiles have no offset.
        if start and not (length and _is_segment_complete(page, index, memoryview(content)[start : start + length])):
            raise InputError(f"it is truncated: its {'tile' if page.is_tiled else 'strip'} {index} is incomplete")
        if start and page.compression == COMPRESSION.JPEG and not page.jpegheader:
            _check_jpeg_segment(page, content[start : start + length])


def _check_jpeg_segment(page: Any, segment: bytes) -> None:
    from cudatool.io.images.jpeg.reader import check_scan_data

    # The shared tables are a separate JPEG stream, so its end marker and the segment's start marker are removed.
    check_scan_data(page.jpegtables[:-2] + segment[2:] if page.jpegtables else segment, page.shaped[-1])


def _is_segment_complete(page: Any, index: int, segment: memoryview) -> bool:
    """Some writers omit the end code. Such a stream is complete if appended bytes do not change its pixels."""
    if page.compression not in _PROBE_SUFFIXES or page.jpegheader:
        return True
    if page.compression in _END_CODES:
        (code, bit_count), tail = _END_CODES[page.compression], int.from_bytes(segment[-4:])
        if any(tail % (1 << bit_count + padding) == code << padding for padding in range(8)):
            return True
    try:
        results = {
            page.decode(bytes(segment) + suffix, index, jpegtables=page.jpegtables)[0].tobytes()
            for suffix in (b"", *_PROBE_SUFFIXES[page.compression])
        }
    except (RuntimeError, ValueError):
        return False
    return len(results) == 1
