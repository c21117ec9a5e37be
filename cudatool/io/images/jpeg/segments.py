"""Parses and encodes the marker segments of a JPEG."""

import re
from collections.abc import Container, Iterator

START_OF_SCAN, END_OF_IMAGE, COMMENT = 0xDA, 0xD9, 0xFE
END_OF_IMAGE_BYTES = b"\xff\xd9"
APPLICATION_MARKERS = range(0xE0, 0xF0)
FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # not byte stuffing, a restart marker or padding


def iter_segments(content: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yield each segment's marker, body and end offset up to END_OF_IMAGE, skipping scan data and extraneous bytes."""
    offset = 2
    while match := _MARKER.search(content, offset):
        marker, start = match[0][1], match.end()
        if marker == END_OF_IMAGE:
            yield marker, b"", start
            return
        offset = start + max(int.from_bytes(content[start : start + 2]), 2)
        yield marker, content[start + 2 : offset], offset


def find_segment(jpeg: bytes | memoryview, markers: Container[int]) -> int:
    """Return the offset of the first header segment that has one of `markers`, or the length of `jpeg` if none has.

    A thumbnail has the same markers, but lies inside a segment and is skipped.
    """
    offset = 2
    while jpeg[offset : offset + 1] == b"\xff" and offset + 4 <= len(jpeg):
        if jpeg[offset + 1] in markers:
            return offset
        offset += 2 + int.from_bytes(jpeg[offset + 2 : offset + 4])
    return len(jpeg)


def encode_segment(marker: int, body: bytes) -> bytes:
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body
