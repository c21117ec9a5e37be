"""Adds metadata to a JPEG that libjpeg-turbo or nvJPEG has encoded."""

from functools import lru_cache

from PIL import Image

from cudatool.io.images.jpeg.metadata import encode_extra_segments
from cudatool.io.images.jpeg.segments import find_segment
from cudatool.io.images.pillow_adapter import encode_image
from cudatool.io.metadata import Metadata

_CODING_MARKERS = range(0xC0, 0xE0)  # of the tables, the frame and the scans, which follow the metadata


def attach_jpeg_metadata(metadata: Metadata, jpeg: memoryview) -> tuple[bytes, memoryview]:
    """Return a header with `metadata`, and the coded data of `jpeg`. Concatenating them would hold the GIL."""
    header = _encode_header(Metadata(metadata.icc_profile, metadata.dpi, metadata.exif))
    return b"".join((header, *encode_extra_segments(metadata))), jpeg[find_segment(jpeg, _CODING_MARKERS) :]


@lru_cache(1)  # the files of a batch often have the same metadata, or none
def _encode_header(metadata: Metadata) -> bytes:
    jpeg = encode_image(Image.new("L", (1, 1)), "jpeg", metadata)
    return jpeg[: find_segment(jpeg, _CODING_MARKERS)]
