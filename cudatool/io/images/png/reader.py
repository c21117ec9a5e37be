"""Reads a PNG with libpng, which preserves 16 bits, detects a truncated stream, and releases the GIL.

Pillow reads what libpng does not: later frames of an animation, palette indices, and files that libpng rejects.
"""

import zlib
from typing import Any

import imagecodecs
import numpy as np

from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import InputError
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.frames import check_expansion, select_frames, stack_frames
from cudatool.io.images.png.chunks import PngFile
from cudatool.io.images.png.metadata import create_png_document
from cudatool.io.resource_limits import check_not_truncated

MIN_STRIP_DECODING_BYTES = 12 << 20


def read_png_with_libpng(content: bytes, options: ReadOptions) -> Document | None:
    """Decode `content`, or return None if that needs Pillow. Raises `InputError` for damage or an exceeded limit."""
    png = PngFile(content, options)
    indices, dropped_frames = select_frames(len(png.frames), options)
    if indices.stop > 1 or (png.has_palette and options.image is False):
        return None
    try:
        pixels = _decode_first_frame(png)
    except (imagecodecs.PngError, ValueError):  # such as a dimension of over a million pixels
        return None
    if png.transparency is not None and pixels.shape[2:] == (3,):  # libpng ignores a tRNS that is too long or early
        return None
    return stack_frames(iter([create_png_document(pixels, png, options)]), 1, len(content), options, dropped_frames)


def _decode_first_frame(png: PngFile) -> Array:
    if png.needs_expansion:  # libpng logs a warning for every interlaced file; other files skip this 4 ms import
        import logging

        logging.getLogger("imagecodecs").setLevel(logging.ERROR)
    elif png.rows * png.cols * png.channels * png.depth // 8 >= MIN_STRIP_DECODING_BYTES:
        from cudatool.io.images.png.strip_decoder import decode_in_strips

        spec = ArraySpec((png.rows, png.cols, png.channels), np.dtype(f"u{png.depth // 8}"))
        pixels = decode_in_strips(png.frames[0].chunks, spec)
        return pixels if png.channels > 1 else pixels[..., 0]
    return np.asarray(imagecodecs.png_decode(png.strip_metadata(keep_animation=False)))


def read_png_with_pillow(content: bytes, options: ReadOptions) -> Document:
    """Decode the frames that `options` selects. Raises `InputError` if the file is damaged or exceeds a limit."""
    from cudatool.io.images.pillow_adapter import convert_pillow_image, iter_frames, open_image

    png = PngFile(content, options)
    indices, dropped_frames = select_frames(len(png.frames), options, is_animation=True)
    if indices.stop > 1:
        check_expansion(png.rows * png.cols, 4, len(content), options, indices.stop)
    if png.depth == 16 and (png.channels > 1 or png.transparency):  # Pillow would reduce it to 8 bits
        raise InputError(
            "only the first frame of a 16-bit animated PNG can be read; use --frame 0"
            if indices.stop > 1
            else "it is damaged or truncated, or has a dimension of over a million pixels"
        )
    image = open_image(png.strip_metadata(keep_animation=True), "png")
    for frame in png.frames[: indices.stop]:  # Pillow silently fills the rows that a truncated stream lacks with zeros
        # The body of an fdAT chunk begins with a sequence number.
        data = b"".join(chunk.body[4:] if chunk.type == b"fdAT" else chunk.body for chunk in frame.chunks)
        expected_bytes = png.compute_inflated_bytes(frame)
        check_not_truncated(expected_bytes, len(zlib.decompressobj().decompress(data, max(expected_bytes, 1))))
    images = (_scale_transparency(frame, png) for frame in iter_frames(image, indices))
    arrays = (convert_pillow_image(frame, keep_indices=options.image is False) for frame in images)
    frames = (create_png_document(pixels, png, options) for pixels in arrays)
    return stack_frames(frames, len(indices), len(content), options, dropped_frames)


def _scale_transparency(image: Any, png: PngFile) -> Any:
    if image.mode in ("1", "L") and png.depth < 8 and png.transparency:  # Pillow scales the pixels, but not this value
        image = image.convert("L")
        image.info["transparency"] = int.from_bytes(png.transparency) * (255 // (2**png.depth - 1))
    return image
