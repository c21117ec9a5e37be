"""Selects the decoder for an image file, and reads the formats that need only Pillow's: WebP, BMP and PFM."""

import struct
from typing import Any

import numpy as np

from cudatool.core.arrays import Array
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.embedded_metadata import create_oriented_document
from cudatool.io.images.frames import check_expansion, check_frame_count, select_frames, stack_frames
from cudatool.io.images.pillow_adapter import convert_pillow_image, iter_frames, open_image
from cudatool.io.images.webp import decode_still_webp, inspect_webp
from cudatool.io.metadata import TRAILING_DATA, Metadata
from cudatool.io.resource_limits import check_not_truncated, check_pixel_count

_BMP_FILE_HEADER_BYTES, _BMP_V4_HEADER_BYTES, _BMP_COLOR_SPACE_OFFSET = 14, 108, 70
_BMP_DEFAULT_COLOR_SPACES = (b"BGRs", b" niW")  # sRGB and the system default, as little-endian codes
_RUN_LENGTH_COMPRESSIONS = (1, 2)
_RUN_LENGTH_PIXEL_BYTES = 32  # Pillow decodes such a BMP in Python, so a pixel costs as much as 32 bytes elsewhere


def read_image(content: bytes, format: str, options: ReadOptions) -> Document:
    """Decode `content` in the image format `format`. Raises `InputError` if it is damaged or exceeds a limit."""
    if format == "tiff":
        from cudatool.io.images.tiff.reader import read_tiff

        return read_tiff(content, options)
    if format == "jpeg":
        from cudatool.io.images.jpeg.reader import read_jpeg

        return read_jpeg(content, options)
    if format == "png":
        from cudatool.io.images.png.reader import read_png_with_pillow

        return read_png_with_pillow(content, options)
    if format == "gif":
        from cudatool.io.images.gif import read_gif

        return read_gif(content, options)
    if format == "pnm" and not content.startswith(b"Pf"):
        from cudatool.io.images.pnm import read_pnm

        return read_pnm(content, options)
    return _read_with_pillow(content, format, options)


def _read_with_pillow(content: bytes, format: str, options: ReadOptions) -> Document:
    image = open_image(content, format)
    check_pixel_count(image.height, image.width, 8, options)
    frame_count, pixel_count = getattr(image, "n_frames", 1), image.height * image.width
    check_frame_count(frame_count)
    indices, dropped_frames = select_frames(frame_count, options, is_animation=True)
    if format == "webp":
        check_expansion(pixel_count, 4, len(content), options, indices.stop)
    elif format == "bmp" and image.info.get("compression") in _RUN_LENGTH_COMPRESSIONS:
        check_expansion(pixel_count, _RUN_LENGTH_PIXEL_BYTES, len(content), options)
    else:
        check_not_truncated(pixel_count / 8, len(content))
    if format != "pnm":
        metadata, dropped_content = inspect_webp(content) if format == "webp" else _inspect_bmp(content, image)
    else:
        metadata, dropped_content = Metadata(), ("its floating-point samples",)
    arrays = (_decode_frame(content, frame, format, options) for frame in iter_frames(image, indices))
    frames = (create_oriented_document(pixels, image, format, metadata, dropped_content) for pixels in arrays)
    return stack_frames(frames, len(indices), len(content), options, dropped_frames)


def _decode_frame(content: bytes, image: Any, format: str, options: ReadOptions) -> Array:
    if format == "webp" and (pixels := decode_still_webp(content, image)) is not None:
        return pixels
    if options.image is False and image.mode == "1":  # Pillow's mode for a BMP whose palette is black and white
        return np.asarray(image).astype(np.uint8)
    return convert_pillow_image(image, keep_indices=options.image is False)


def _inspect_bmp(content: bytes, image: Any) -> tuple[Metadata, tuple[str, ...]]:
    """Return the metadata of the header, and the content that no writer preserves. `image` is Pillow's."""
    raster_offset, header_bytes = struct.unpack_from("<II", content, 10)
    (depth,) = struct.unpack_from("<H", content, 24 if header_bytes == 12 else 28)
    dropped_content: tuple[str, ...] = ("its palette",) * (image.mode == "P")
    if depth not in (8, 24):
        dropped_content += (f"its {depth}-bit depth",)
    if image.info.get("compression") in _RUN_LENGTH_COMPRESSIONS:
        dropped_content += ("its run-length encoding",)
    elif any(content[raster_offset + (image.width * depth + 31) // 32 * 4 * image.height :]):
        dropped_content += (TRAILING_DATA,)
    # The color space type is followed by the endpoints and gammas, which are zero unless they are calibrated.
    color_space = content[_BMP_COLOR_SPACE_OFFSET : _BMP_FILE_HEADER_BYTES + _BMP_V4_HEADER_BYTES]
    has_color_space = header_bytes >= _BMP_V4_HEADER_BYTES and any(color_space)
    is_dropped = has_color_space and color_space[:4] not in _BMP_DEFAULT_COLOR_SPACES
    return Metadata(dropped_metadata=("its color space",) * is_dropped), dropped_content
