"""Decodes and encodes EXIF blocks, and applies the EXIF orientation."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base

from cudatool.core.arrays import Array

DIRECTORY_TAGS = (IFD.Exif, IFD.GPSInfo)


def parse_orientation(orientation: Any) -> tuple[bool, tuple[int, ...]]:
    """Return whether the Orientation tag transposes the image, and the axes that it then reverses."""
    flips = (orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))
    return orientation in (5, 6, 7, 8), tuple(axis for axis, is_flipped in enumerate(flips) if is_flipped)


def apply_orientation(pixels: Array, orientation: Any) -> Array:
    is_transposed, reversed_axes = parse_orientation(orientation)
    pixels = pixels.swapaxes(0, 1) if is_transposed else pixels
    return np.flip(pixels, reversed_axes) if reversed_axes else pixels


def transpose_exif(content: bytes) -> bytes:
    """Return the EXIF block `content` with the sensor's horizontal and vertical resolutions swapped."""
    tags, x_tag, y_tag = decode_exif(content), Base.FocalPlaneXResolution, Base.FocalPlaneYResolution
    directory = tags.get(IFD.Exif, {})
    if x_tag not in directory or y_tag not in directory:
        return content
    directory[x_tag], directory[y_tag] = directory[y_tag], directory[x_tag]
    return encode_exif(tags)


def decode_exif(content: bytes) -> dict[int, Any]:
    """Return all tags of the EXIF block `content`, in the form that `read_tags` returns."""
    exif = Image.Exif()
    exif.load(content)
    return read_tags(exif, exif.keys() - set(DIRECTORY_TAGS))


def encode_exif(tags: dict[int, Any]) -> bytes:
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def read_tags(exif: Image.Exif, codes: Iterable[int]) -> dict[int, Any]:
    """Return the tags in `codes`, with text as bytes, and a dictionary for each of the EXIF and GPS directories."""
    tags = {code: _encode_text(exif[code]) for code in codes if code in exif}
    for directory_tag in DIRECTORY_TAGS:
        if directory_tag in exif and (directory := exif.get_ifd(directory_tag)):
            tags[directory_tag] = {code: _encode_text(value) for code, value in directory.items()}
    return tags


def _encode_text(value: Any) -> Any:
    """Pillow decodes text as Latin-1 but encodes it as ASCII, so only bytes preserve the other characters."""
    return value.encode("latin-1", "replace") if isinstance(value, str) else value
