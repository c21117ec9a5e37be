"""Opens and saves images with Pillow, and converts its images to arrays."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.core.errors import InputError, OutputError
from cudatool.io.metadata import Metadata

Image.MAX_IMAGE_PIXELS = None  # --max-pixels replaces this limit


def open_image(content: bytes, format: str) -> Any:
    """Return Pillow's image for `content`, not yet decoded. Raises `InputError` if its header is invalid."""
    try:
        return Image.open(io.BytesIO(content), formats=["PPM" if format == "pnm" else format.upper()])
    except UnidentifiedImageError:
        raise InputError(f"its {format.upper()} header is damaged, or of an unsupported variant") from None


def iter_frames(image: Any, indices: range) -> Iterator[Any]:
    """Yield `image` once for each frame in `indices`, positioned at that frame."""
    for index in indices:
        if index != image.tell():
            image.seek(index)
        yield image


def convert_pillow_image(image: Image.Image, keep_indices: bool = False) -> Array:
    """Return an image of any mode as gray or RGB, with alpha if it has any. `keep_indices` ignores a palette."""
    if image.mode in ("I", "F") or (keep_indices and image.mode in ("P", "PA")):
        return np.asarray(image)
    if image.mode.startswith("I;16"):
        return np.asarray(image).astype(np.uint16, copy=False)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile") or b"")[16:20] == b"CMYK":
        from PIL import ImageCms

        try:
            srgb = ImageCms.createProfile("sRGB")
            return np.asarray(ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB"))
        except ImageCms.PyCMSError as error:
            image.load()  # this raises if the pixel data, and not the profile, caused the error
            diagnostics.warn(f"its CMYK profile cannot be used, so the colors are approximate ({error})")
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + ("A" if image.has_transparency_data else "")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def create_image(pixels: Array) -> Image.Image:
    """Return Pillow's image for `pixels`, which are rows x columns x channels of uint8."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def encode_image(image: Image.Image, format: str, metadata: Metadata, **arguments: Any) -> bytes:
    """Encode `image` with the ICC profile, resolution and EXIF of `metadata`, and Pillow's `arguments` for `format`.

    Raises `OutputError` if the encoder fails.
    """
    fields: dict[str, Any] = {"icc_profile": metadata.icc_profile, "dpi": metadata.dpi, "exif": metadata.exif}
    stream = io.BytesIO()
    try:
        image.save(stream, format, **arguments, **{key: value for key, value in fields.items() if value})
    except (OSError, ValueError) as error:
        raise OutputError(f"cannot be encoded as {format.upper()} ({error}); try --strip, or another format") from None
    return stream.getvalue()
