"""Inspects the RIFF container of a WebP, decodes a still WebP, and encodes one."""

import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import imagecodecs
import numpy as np
from PIL.ExifTags import Base

from cudatool.core.arrays import Array
from cudatool.io.document import WriteOptions
from cudatool.io.images.exif import decode_exif, encode_exif
from cudatool.io.images.pillow_adapter import create_image, encode_image
from cudatool.io.metadata import FRAME_TIMING, TRAILING_DATA, Metadata

_KNOWN_CHUNK_TYPES = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ICCP", b"EXIF", b"XMP ", b"ANIM", b"ANMF")
_ANIMATION_FRAME_HEADER_BYTES = 16
_INCH_UNIT = 2


def inspect_webp(content: bytes) -> tuple[Metadata, tuple[str, ...]]:
    """Return the metadata of the container, and the content that no writer preserves."""
    riff_end = 8 + int.from_bytes(content[4:8], "little")
    chunk_types, offset = [], 12
    while offset + 8 <= min(riff_end, len(content)):  # this also visits the chunks inside animation frames
        chunk_type, size = struct.unpack_from("<4sI", content, offset)
        chunk_types.append(chunk_type)
        offset += 8 + (_ANIMATION_FRAME_HEADER_BYTES if chunk_type == b"ANMF" else size + size % 2)
    unknown_types = (chunk_type for chunk_type in dict.fromkeys(chunk_types) if chunk_type not in _KNOWN_CHUNK_TYPES)
    dropped_metadata = tuple(f"its {chunk_type.decode('latin-1').strip()} chunk" for chunk_type in unknown_types)
    metadata = Metadata(is_lossless_webp=b"VP8L" in chunk_types, dropped_metadata=dropped_metadata)
    return metadata, (FRAME_TIMING,) * (b"ANIM" in chunk_types) + (TRAILING_DATA,) * any(content[riff_end:])


def decode_still_webp(content: bytes, image: Any) -> Array | None:
    """Return the pixels of Pillow's `image`, or None for an animation or a file that libwebp rejects.

    Unlike Pillow's decoder, this one releases the GIL, so the threads of a batch decode in parallel.
    """
    if b"ANIM" not in content[:4096] and image.n_frames == 1:
        with suppress(imagecodecs.WebpError, ValueError):
            return np.asarray(imagecodecs.webp_decode(content, hasalpha=image.mode == "RGBA"))
    return None


def encode_webp(pixels: Array, metadata: Metadata, options: WriteOptions) -> bytes:
    """Encode `pixels`, which are rows x columns x channels of uint8."""
    if metadata.dpi:  # WebP stores the resolution only in EXIF
        tags = decode_exif(metadata.exif) if metadata.exif else {}
        tags |= {Base.XResolution: metadata.dpi[0], Base.YResolution: metadata.dpi[1], Base.ResolutionUnit: _INCH_UNIT}
        metadata = replace(metadata, exif=encode_exif(tags))
    is_lossless = options.quality == 100 or (metadata.is_lossless_webp and not options.is_quality_explicit)
    arguments = {"quality": options.quality, "lossless": is_lossless, "exact": True, "xmp": metadata.xmp or b""}
    return encode_image(create_image(pixels), "webp", metadata, **arguments)
