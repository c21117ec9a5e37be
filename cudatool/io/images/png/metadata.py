"""Reads the ancillary chunks of a PNG. Only those that are interpreted are inflated, and none can fail the read."""

import struct
import zlib
from typing import Any

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.io.document import Document, ReadOptions
from cudatool.io.images.png.chunks import XMP_KEYWORD, Chunk, PngFile
from cudatool.io.metadata import TRAILING_DATA, Metadata, report_dropped_content

_MAX_INFLATED_BYTES = 64 << 20
_INFO_KEYS = {b"iCCP": "icc_profile", b"pHYs": "dpi", b"eXIf": "exif"}
_EXIF_AND_XMP_KEYWORDS = (b"exif", b"Raw profile type exif", XMP_KEYWORD)
_COPIED_TYPES = (b"tEXt", b"zTXt", b"iTXt", b"gAMA", b"cHRM", b"sRGB", b"cICP", b"tIME")
_CALIBRATION_TYPES = (b"sCAL", b"pCAL")


def create_png_document(pixels: Array, png: PngFile, options: ReadOptions) -> Document:
    """Return the decoded frame `pixels` with the metadata of `png`, and with its orientation applied."""
    has_calibration = any(chunk.type in _CALIBRATION_TYPES for chunk in png.ancillary_chunks)
    dropped_content = report_dropped_content(["calibration"] * has_calibration)
    dropped_content += ("its palette",) if png.has_palette else (f"its {png.depth}-bit depth",) * (png.depth < 8)
    dropped_content += (TRAILING_DATA,) * png.has_trailing_data
    white_level = None
    if options.image is False and png.depth in (2, 4) and not png.has_palette and pixels.ndim == 2:
        white_level = 2**png.depth - 1
        pixels = pixels // (255 // white_level)  # the decoders scale these depths to 8 bits

    info, copied_chunks, dropped_types = dict[str, Any](), [], list(png.skipped_types)
    for chunk in png.ancillary_chunks:
        if key := _get_info_key(chunk):
            dropped_types += [chunk.type] * (key in info)
            try:
                info[key] = _parse_info_value(key, chunk)
            except (ValueError, IndexError, struct.error, zlib.error) as error:
                diagnostics.warn(f"its {chunk.type.decode()} chunk cannot be read, and was skipped ({error})")
                dropped_types.append(chunk.type)
            if key == "dpi" and not info.get(key) and chunk.body[:4] != chunk.body[4:8]:  # an aspect ratio
                dropped_types.append(chunk.type)
        elif chunk.type in _COPIED_TYPES or (chunk.type == b"bKGD" and png.depth == 8 and not png.has_palette):
            copied_chunks.append((chunk.type, bytes(chunk.body)))
        elif chunk.type not in _CALIBRATION_TYPES:
            dropped_types.append(chunk.type)
    dropped_names = tuple(f"its {chunk_type.decode('latin-1')} chunk" for chunk_type in dict.fromkeys(dropped_types))
    metadata = Metadata(white_level=white_level, png_chunks=tuple(copied_chunks), dropped_metadata=dropped_names)
    if not info:
        return Document(pixels, "png", metadata, dropped_content)
    from PIL import Image

    from cudatool.io.images.embedded_metadata import create_oriented_document

    image = Image.Image()
    image.info.update(info.items())
    image.info["xmp"] = info.get(XMP_KEYWORD.decode(), "").encode("latin-1")
    return create_oriented_document(pixels, image, "png", metadata, dropped_content)


def _get_info_key(chunk: Chunk) -> str | None:
    """Return the key that `chunk` has in the `info` of a Pillow image, or None if it is not interpreted."""
    if chunk.type in (b"tEXt", b"zTXt", b"iTXt"):
        keyword = bytes(chunk.body[:80]).partition(b"\0")[0]
        return keyword.decode() if keyword in _EXIF_AND_XMP_KEYWORDS else None
    return _INFO_KEYS.get(chunk.type)


def _parse_info_value(key: str, chunk: Chunk) -> Any:
    if chunk.type == b"pHYs":
        x, y, unit = struct.unpack_from(">IIB", chunk.body)
        return (x * 0.0254, y * 0.0254) if unit == 1 else None
    value = bytes(chunk.body) if chunk.type == b"eXIf" else bytes(chunk.body).partition(b"\0")[2]
    if chunk.type == b"iTXt":  # a flag, a method, a language and a translated keyword come first
        text = value[2:].split(b"\0", 2)[2]
        value = _inflate_data(text) if value[0] else text
    elif chunk.type in (b"zTXt", b"iCCP"):
        value = _inflate_data(value[1:])
    return value if key in _INFO_KEYS.values() else value.decode("latin-1")


def _inflate_data(deflated: bytes) -> bytes:
    inflater = zlib.decompressobj()
    value = inflater.decompress(deflated, _MAX_INFLATED_BYTES)
    if not inflater.eof:
        raise ValueError(f"it is truncated, or larger than {_MAX_INFLATED_BYTES >> 20} MiB")
    return value
