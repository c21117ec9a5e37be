"""Reads a JPEG with the GPU decoder that the read options supply, or else with TurboJPEG.

TurboJPEG reports missing scan data, where Pillow and imagecodecs substitute pixels.
"""

import re
from typing import Any

import numpy as np
import simplejpeg  # type: ignore[import-untyped]
from PIL import Image

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.embedded_metadata import read_embedded_metadata
from cudatool.io.images.exif import apply_orientation, parse_orientation
from cudatool.io.images.frames import select_frames, stack_frames
from cudatool.io.images.jpeg import segments
from cudatool.io.images.jpeg.metadata import open_jpeg, read_jpeg_metadata
from cudatool.io.images.pillow_adapter import convert_pillow_image
from cudatool.io.resource_limits import check_not_truncated, check_pixel_count

_COLOR_SPACES = {"L": "GRAY", "RGB": "RGB", "CMYK": "CMYK"}
_MISSING_DATA_MESSAGE = re.compile(
    r"premature end of data|bad (Huffman|arithmetic) code|instead of RST|Inconsistent progression"
)
_SEQUENTIAL_MARKERS = (0xC0, 0xC1, 0xC9)
_PROGRESSIVE_MARKERS = (0xC2, 0xCA)
_ALL_COEFFICIENTS = bytes([0, 63, 0])
_MAX_PIXELS_PER_BYTE = 1024
_UNIT_SAMPLING = (1, 1)
_NVJPEG_LUMA_SAMPLINGS = {_UNIT_SAMPLING, (2, 1), (1, 2), (2, 2), (4, 1)}  # 4:4:4, 4:2:2, 4:4:0, 4:2:0, 4:1:1
_NVJPEG_MAX_QUANTIZATION_STEP = 255


def read_jpeg(content: bytes, options: ReadOptions) -> Document:
    """Decode `content` and apply its orientation. Raises `InputError` if it is damaged or exceeds a limit."""
    image = open_jpeg(content)
    check_pixel_count(image.height, image.width, 8, options)
    select_frames(1, options)  # the later images of a camera's MPO file are previews or depth maps, not frames
    check_not_truncated(image.height * image.width / _MAX_PIXELS_PER_BYTE, len(content))
    _check_scans_complete(content)
    dropped_content = ("its other images",) * (image.format == "MPO")
    dropped_content += ("its CMYK color space",) * (image.mode == "CMYK")
    metadata, orientation = read_embedded_metadata(image, "jpeg", read_jpeg_metadata(content, image))
    if options.jpeg_decoder:
        shape = _get_nvjpeg_shape(content, image)
        if (device_pixels := options.jpeg_decoder(content, shape, *parse_orientation(orientation))) is not None:
            return Document(device_pixels, "jpeg", metadata, dropped_content)
    if (pixels := decode_jpeg(content, image)) is None:
        pixels = convert_pillow_image(image)
    elif image.mode == "CMYK":
        cmyk = Image.frombytes("CMYK", image.size, pixels.data, "raw", "CMYK;I")
        cmyk.info = image.info
        pixels = convert_pillow_image(cmyk)
    document = Document(apply_orientation(pixels, orientation), "jpeg", metadata)
    return stack_frames(iter([document]), 1, len(content), options, dropped_content)


def _get_nvjpeg_shape(content: bytes, image: Any) -> Shape | None:
    """Return the stored shape, or None unless nvJPEG decodes the file correctly.

    nvJPEG also accepts some other files, and returns wrong pixels for them without an error.
    """
    scan_offset = segments.find_segment(content, (segments.START_OF_SCAN,))
    is_truncated = content.rfind(segments.END_OF_IMAGE_BYTES, scan_offset) < 0
    if is_truncated or any(max(table) > _NVJPEG_MAX_QUANTIZATION_STEP for table in image.quantization.values()):
        return None
    component_ids, samplings = bytes(layer[0] for layer in image.layer), [layer[1:3] for layer in image.layer]
    if samplings == [_UNIT_SAMPLING]:  # gray with other sampling factors is equivalent, but nvJPEG corrupts it
        return image.height, image.width
    is_ycbcr = image.info.get("adobe_transform", 1) == 1 and component_ids != b"RGB"
    is_supported = is_ycbcr and samplings[1:] == [_UNIT_SAMPLING] * 2 and samplings[0] in _NVJPEG_LUMA_SAMPLINGS
    return (image.height, image.width, 3) if is_supported else None


def decode_jpeg(content: bytes, image: Any) -> Array | None:
    """Return the samples, or None if Pillow must decode them. Raises `InputError` if scan data is missing.

    `image` is the file as Pillow opened it. CMYK samples are inverted, as the file stores them.
    """
    color_space = _COLOR_SPACES[image.mode]
    if (samples := _decode_in_strict_mode(content, color_space)) is None:
        # Only the first warning is reported, so a harmless one in the header would hide one in the scan data.
        _decode_in_strict_mode(_normalize_header(content), color_space)
        return None
    return samples[..., 0] if image.mode == "L" else samples


def check_scan_data(content: bytes, component_count: int) -> None:
    """Raise `InputError` if scan data is missing. It decodes at the smallest scale, which takes the least time."""
    _decode_in_strict_mode(content, "CMYK" if component_count == 4 else "GRAY", min_height=1, min_width=1)


def _decode_in_strict_mode(content: bytes, color_space: str, **scaling: int) -> Array | None:
    """Return None after any warning or error that is not about missing data."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(content, color_space, strict=True, **scaling))
    except ValueError as error:
        if _MISSING_DATA_MESSAGE.search(str(error)):
            raise InputError(f"it is damaged or truncated: scan data is missing or invalid ({error})") from None
        return None


def _normalize_header(content: bytes) -> bytes:
    """Return the JPEG without application segments or extraneous header bytes, and with valid scan parameters."""
    parts, is_sequential = [content[:2]], False
    for marker, body, end in segments.iter_segments(content):
        is_sequential |= marker in _SEQUENTIAL_MARKERS
        if marker == segments.START_OF_SCAN:
            scan_header = segments.encode_segment(marker, body[:-3] + _ALL_COEFFICIENTS if is_sequential else body)
            return b"".join((*parts, scan_header, content[end:], segments.END_OF_IMAGE_BYTES))
        if marker not in segments.APPLICATION_MARKERS:
            parts.append(segments.encode_segment(marker, body))
    return content


def _check_scans_complete(content: bytes) -> None:
    """Raise `InputError` if entire scans are missing, which libjpeg does not report."""
    missing: set[tuple[int, int]] = set()  # the component and index of each coefficient that lacks its last bit
    component_count, is_progressive = 0, False
    for marker, body, _ in segments.iter_segments(content):
        if marker in segments.FRAME_MARKERS:
            component_count, is_progressive = body[5], marker in _PROGRESSIVE_MARKERS
            missing = {(component, index) for component in body[6::3] for index in range(64 if is_progressive else 1)}
        elif marker == segments.START_OF_SCAN:
            if not is_progressive and body[0] == component_count:
                return
            first, last, approximation = body[-3:] if is_progressive else (0, 0, 0)
            if approximation & 0x0F == 0:
                missing -= {(component, index) for component in body[1:-3:2] for index in range(first, last + 1)}
            if not missing:
                return
    raise InputError("it is damaged or truncated: one or more of its scans are missing")
