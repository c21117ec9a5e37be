"""Reads and encodes the metadata that is specific to JPEG, and lists the segments that are not preserved."""

from collections.abc import Iterator
from typing import Any

from PIL import Image

from cudatool.core import diagnostics
from cudatool.core.errors import InputError
from cudatool.io.document import WriteOptions
from cudatool.io.images.jpeg import segments
from cudatool.io.images.pillow_adapter import encode_image, open_image
from cudatool.io.metadata import TRAILING_DATA, Metadata

_XMP_PREFIX, _PHOTOSHOP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0", b"Photoshop 3.0\0"
_MAX_BODY_BYTES = 65533
MAX_XMP_BYTES = _MAX_BODY_BYTES - len(_XMP_PREFIX)
MAX_IPTC_BYTES = _MAX_BODY_BYTES - len(_PHOTOSHOP_PREFIX) - 13
_IPTC_RESOURCE, _IPTC_DIGEST_RESOURCE = 0x0404, 0x0425
_LOSSLESS_FRAME_MARKERS = (0xC3, 0xCB)
_NO_DENSITY_UNIT = 0


def open_jpeg(content: bytes) -> Any:
    """Return Pillow's image, without any metadata that it cannot parse. Raises `InputError` for an invalid header."""
    try:
        return open_image(content, "jpeg")
    except InputError:
        if (stripped := _strip_optional_segments(content)) == content:
            raise
    image = open_image(stripped, "jpeg")
    diagnostics.warn("its resolution, ICC profile or IPTC metadata cannot be read, so all three were skipped")
    return image


def _strip_optional_segments(content: bytes) -> bytes:
    """Remove the leading metadata segments, except for EXIF's and Adobe's, which affect the pixels."""
    parts, offset = [content[:2]], 2
    while content[offset : offset + 1] == b"\xff" and content[offset + 1 : offset + 2] >= b"\xe0":
        end = offset + 2 + int.from_bytes(content[offset + 2 : offset + 4])
        if content[offset + 1] in (0xE1, 0xEE):
            parts.append(content[offset:end])
        offset = end
    return b"".join((*parts, content[offset:]))


def read_jpeg_metadata(content: bytes, image: Any) -> Metadata:
    """Return the comments, IPTC block and chroma subsampling. `image` is the file as Pillow opened it."""
    resources = image.info.get("photoshop", {})
    subsampling = None
    if len(image.layer) == 3:
        luma, *chroma = image.layer
        horizontal, vertical = (2 if all(luma[axis] >= 2 * layer[axis] for layer in chroma) else 1 for axis in (1, 2))
        subsampling = horizontal, vertical
    has_other_resources = bool(resources.keys() - {_IPTC_RESOURCE, _IPTC_DIGEST_RESOURCE})
    return Metadata(
        iptc=resources.get(_IPTC_RESOURCE),
        comments=tuple(body for name, body in image.applist if name == "COM"),
        comment_format="jpeg",
        chroma_subsampling=subsampling,
        dropped_metadata=("its Photoshop resources",) * has_other_resources,
        file_content=content,
    )


def encode_extra_segments(metadata: Metadata) -> Iterator[bytes]:
    """Yield the XMP, IPTC and comment segments."""
    if metadata.xmp:
        yield segments.encode_segment(0xE1, _XMP_PREFIX + metadata.xmp)
    if iptc := metadata.iptc:
        resource_header = b"8BIM" + _IPTC_RESOURCE.to_bytes(2) + b"\0\0" + len(iptc).to_bytes(4)
        yield segments.encode_segment(0xED, _PHOTOSHOP_PREFIX + resource_header + iptc + b"\0" * (len(iptc) % 2))
    for comment in metadata.comments:
        yield segments.encode_segment(segments.COMMENT, comment)


def list_lost_jpeg_content(content: bytes, metadata: Metadata, options: WriteOptions) -> Iterator[str]:
    """Yield the names of the content of the file that is not in `metadata`, which was read from it."""
    comment_count, seen_types, is_header = 0, set(), True
    for marker, body, end in segments.iter_segments(content):
        is_header &= marker != segments.START_OF_SCAN
        comment_count += marker == segments.COMMENT
        if marker == segments.END_OF_IMAGE and content[end:].strip(b"\0"):
            yield TRAILING_DATA
        elif marker in _LOSSLESS_FRAME_MARKERS:
            yield "its lossless encoding"
        elif marker in segments.APPLICATION_MARKERS and not options.strip:
            segment_type = _get_preserved_type(marker, body, metadata) if is_header else None
            if segment_type is None or (segment_type in seen_types and segment_type in ("exif", "xmp", "iptc")):
                yield f"its APP{marker - segments.APPLICATION_MARKERS.start} segment"
            seen_types.add(segment_type)
    if comment_count > len(metadata.comments) and not options.strip:
        yield "its comments"
    if not options.is_quality_explicit and (quality := _estimate_quality(content, options.quality)) > options.quality:
        yield f"its JPEG quality (which --quality {quality} preserves)"


def _get_preserved_type(marker: int, body: bytes, metadata: Metadata) -> str | None:
    """Return the type of an application segment that the reader has accounted for, or None for any other."""
    if marker == 0xE0 and body.startswith(b"JFIF\0"):
        has_aspect_ratio = body[7:8] == bytes([_NO_DENSITY_UNIT]) and body[8:10] != body[10:12]
        return None if has_aspect_ratio or any(body[12:14]) else "jfif"  # bytes 12 and 13 are a thumbnail's size
    if marker == 0xE1 and body.startswith(b"Exif\0\0"):
        return "exif"
    if marker == 0xE1 and body.startswith(_XMP_PREFIX):
        return "xmp"
    if marker == 0xE2 and body.startswith(b"ICC_PROFILE\0") and metadata.icc_profile:
        return "icc"
    if marker == 0xED and body.startswith(_PHOTOSHOP_PREFIX) and metadata.iptc:
        return "iptc"
    return "color transform" if marker == 0xEE and body.startswith(b"Adobe") else None


def _estimate_quality(content: bytes, min_quality: int) -> int:
    """Return the lowest quality from `min_quality` whose luma quantization is on average as fine as the file's."""

    def sum_luma_steps(jpeg: bytes) -> int:
        image = open_jpeg(jpeg)
        return sum(image.quantization[image.layer[0][3]])

    file_steps = sum_luma_steps(content)
    for quality in range(min_quality, 100):
        if sum_luma_steps(encode_image(Image.new("L", (1, 1)), "jpeg", Metadata(), quality=quality)) <= file_steps:
            return quality
    return 100
