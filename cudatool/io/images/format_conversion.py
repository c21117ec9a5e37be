"""Converts an array and its metadata to what an image format can store, and warns of what is lost."""

from dataclasses import replace

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, DType, is_representable_integer
from cudatool.core.errors import OutputError
from cudatool.io.metadata import Metadata, TiffMetadata

PNM_FORMATS = ("pnm", "pgm", "ppm")
_16_BIT_FORMATS = ("png", "tiff", *PNM_FORMATS)
_WHITE_LEVEL_FORMATS = ("tiff", *PNM_FORMATS)
_EXIF_FORMATS = ("png", "jpeg", "tiff", "webp")
_ALPHA_FORMATS = ("png", "tiff", "webp", "gif")
_MAX_DIMENSIONS = {"jpeg": 65500, "webp": 16383, "gif": 65535}
_MAX_BMP_BYTES = 2**32 - 2048  # the file size is a 32-bit field, and includes the headers and the palette
_SUGGESTED_FIXES = "add --overflow saturate or --rescale, or use .tif or .npy"
_SUGGESTED_DEPTH_FIXES = (
    "add --overflow saturate for 8 bits, --dtype uint16 --overflow saturate for 16 bits, or --rescale, "
    "or use .tif or .npy"
)


def is_stack(array: Array | ArraySpec, metadata: Metadata) -> bool:
    """Return whether the first axis of `array` indexes frames."""
    shape = array.shape
    return shape[3] <= 4 if len(shape) == 4 else len(shape) == 3 and (metadata.is_stack or shape[2] > 4)


def get_rescaled_dtype(dtype: DType, metadata: Metadata) -> DType:
    """Return the type that `--rescale` converts samples of type `dtype` to."""
    return np.dtype("uint16" if np.dtype(metadata.pixel_dtype or dtype) == np.uint16 else "uint8")


def convert_for_format(array: Array, format: str, metadata: Metadata, rescale: bool) -> tuple[Array, Metadata]:
    """Return the rows x columns x channels to encode in `format`, and the metadata to write with them.

    Raises `OutputError` if `format` cannot store the shape or the values of `array`.
    """
    _check_image_shape(ArraySpec.from_array(array), format)
    if metadata.nodata is not None:
        from cudatool.io.images.nodata import convert_missing_samples

        array, metadata = convert_missing_samples(array, format, metadata, rescale)
    white_level = _get_white_level(array, format, metadata.white_level, rescale)
    has_known_white = rescale or array.dtype.kind == "u"
    is_inverted = metadata.is_inverted and format != "tiff" and has_known_white
    pixels = _convert_pixels(array, format, rescale, metadata, white_level)
    if rescale or not _can_store_white_level(format, white_level):
        white_level = None
    if is_inverted and array.shape[2:] in ((), (1,)):
        pixels = (white_level or np.iinfo(pixels.dtype).max) - pixels
    metadata = replace(metadata, white_level=white_level, nodata=None if rescale else metadata.nodata)
    return pixels, select_metadata_for_format(metadata, pixels.shape[2], format)


def _check_image_shape(spec: ArraySpec, format: str) -> None:
    is_image = len(spec.shape) == 2 or (len(spec.shape) == 3 and spec.shape[2] <= 4)
    if not is_image or spec.size == 0 or spec.dtype.kind not in "biuf":
        raise OutputError(f"an image is HxW or HxWxC real numbers, with C up to 4, not {spec}; use .npy")
    rows, cols, channels = (*spec.shape, 1)[:3]
    is_large_bmp = format == "bmp" and rows * ((cols * (3 if channels > 2 else 1) + 3) // 4 * 4) > _MAX_BMP_BYTES
    if is_large_bmp or max(rows, cols) > _MAX_DIMENSIONS.get(format, 2**31 - 1):
        raise OutputError(f"{rows}x{cols} is too large for {format.upper()}; use .png, .tif or .npy")


def _can_store_white_level(format: str, white_level: int | None) -> bool:
    """A mask becomes 0 and 255 in a TIFF, which is also how a 1-bit TIFF is read."""
    return format in _WHITE_LEVEL_FORMATS and (format, white_level) != ("tiff", 1)


def _get_white_level(array: Array, format: str, white_level: int | None, rescale: bool) -> int | None:
    """Return `white_level` if it applies to `array`."""
    if white_level is None or array.dtype.kind != "u" or white_level >= np.iinfo(array.dtype).max:
        return None
    if format in PNM_FORMATS and white_level > 65535 and not rescale:
        raise OutputError(f"{format.upper()} has 16 bits, but the white level is {white_level}; {_SUGGESTED_FIXES}")
    if rescale or (maximum := array.max()) <= white_level:
        return white_level
    if format not in _WHITE_LEVEL_FORMATS:
        raise OutputError(f"the values reach {maximum}, above the white level of {white_level}; {_SUGGESTED_FIXES}")
    diagnostics.warn(
        f"the values reach {maximum}, so the output has the range of its type instead of 0 to {white_level}"
    )
    return None


def _convert_pixels(array: Array, format: str, rescale: bool, metadata: Metadata, white_level: int | None) -> Array:
    """Return rows x columns x channels that `format` can store. No sample of `array` exceeds `white_level`."""
    name = format.upper()
    pixels = array.reshape(*array.shape[:2], -1).astype(ArraySpec.from_array(array).dtype, copy=False)
    if pixels.shape[2] in (2, 4) and not metadata.has_alpha and format != "tiff":
        is_preserved = format in ("png", "webp")
        outcome = "marked as alpha" if is_preserved else "dropped"
        diagnostics.warn(f"{name} does not support a data band; the last band was {outcome} (use .tif or .npy)")
        pixels = pixels if is_preserved else pixels[..., :-1]
    if pixels.dtype.kind == "b":
        pixels = pixels * np.uint8(255)
    elif rescale:
        pixels, white_level = _rescale_pixels(pixels, metadata, white_level), None
    elif white_level and not _can_store_white_level(format, white_level):
        pixels, white_level = _scale_to_full_range(pixels, white_level, format), None
    elif pixels.dtype.name not in ("uint8", "uint16") and format != "tiff":
        pixels = _cast_to_unsigned(pixels, format)
    if pixels.dtype == np.uint16 and format not in _16_BIT_FORMATS:
        diagnostics.warn(f"{name} has 8 bits, so the 16-bit values were scaled to 8")
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    has_alpha = pixels.shape[2] in (2, 4)
    has_partial_alpha = has_alpha and format == "gif" and not np.isin(pixels[..., -1], (0, 255)).all()
    if has_partial_alpha or (has_alpha and format not in _ALPHA_FORMATS):
        feature = "partial transparency" if format == "gif" else "an alpha channel"
        diagnostics.warn(f"{name} does not support {feature}; the image was composited over a white background")
        pixels = _composite_over_white(pixels, white_level)
    if format == "pgm" and pixels.shape[2] == 3:
        raise OutputError("PGM stores only gray, but the image has 3 channels; use .ppm, or run `cudatool gray`")
    return pixels.repeat(3, axis=2) if format == "ppm" and pixels.shape[2] == 1 else pixels


def select_metadata_for_format(metadata: Metadata, channels: int, format: str) -> Metadata:
    """Return the part of `metadata` that `format` can store and that is valid for an image with `channels`."""
    # WebP stores gray as RGB, so no profile is valid for a gray WebP.
    color_space = b"RGB " if channels > 2 else None if format == "webp" else b"GRAY"
    has_profile = format in _EXIF_FORMATS and (metadata.icc_profile or b"")[16:20] == color_space
    has_xmp, has_iptc = format in _EXIF_FORMATS, format in ("jpeg", "tiff")
    if format == "jpeg":
        from cudatool.io.images.jpeg.metadata import MAX_IPTC_BYTES, MAX_XMP_BYTES

        has_xmp, has_iptc = len(metadata.xmp or b"") <= MAX_XMP_BYTES, len(metadata.iptc or b"") <= MAX_IPTC_BYTES
    has_comments = metadata.comment_format == ("pnm" if format in PNM_FORMATS else format)
    png_chunks = metadata.png_chunks if format == "png" else ()
    return replace(
        metadata,
        icc_profile=metadata.icc_profile if has_profile else None,
        dpi=metadata.dpi if format in (*_EXIF_FORMATS, "bmp") else None,
        exif=metadata.exif if format in _EXIF_FORMATS else None,
        xmp=metadata.xmp if has_xmp else None,
        iptc=metadata.iptc if has_iptc else None,
        comments=metadata.comments if has_comments else (),
        png_chunks=tuple(chunk for chunk in png_chunks if _is_chunk_valid(*chunk, channels)),
        tiff=metadata.tiff if format == "tiff" else TiffMetadata(),
    )


def _is_chunk_valid(chunk_type: bytes, body: bytes, channels: int) -> bool:
    """A background color has two bytes for each color channel, and cICP describes RGB."""
    return len(body) == (6 if channels > 2 else 2) if chunk_type == b"bKGD" else chunk_type != b"cICP" or channels > 2


def _scale_to_full_range(pixels: Array, white_level: int, format: str) -> Array:
    dtype = np.dtype("uint16" if white_level > 255 and format in _16_BIT_FORMATS else "uint8")
    maximum, depth = np.iinfo(dtype).max, 8 * dtype.itemsize
    if white_level > maximum:
        diagnostics.warn(f"{format.upper()} has {depth} bits, so 0 to {white_level} was scaled to 0 to {maximum}")
    if white_level > 65535:
        return np.asarray(np.rint(pixels * (maximum / white_level)), dtype)
    table = (np.arange(white_level + 1, dtype=np.uint64) * maximum + white_level // 2) // white_level
    return np.asarray(table.astype(dtype)[pixels])


def _cast_to_unsigned(pixels: Array, format: str) -> Array:
    """Return `pixels` in the narrowest type of `format` that holds them exactly, or raise `OutputError`."""
    has_16_bits = format in _16_BIT_FORMATS
    for dtype in map(np.dtype, ("uint8", "uint16") if has_16_bits else ("uint8",)):
        if is_representable_integer(pixels, dtype).all():
            return pixels.astype(dtype)
    fixes = _SUGGESTED_DEPTH_FIXES if has_16_bits and pixels.dtype.kind == "f" else _SUGGESTED_FIXES
    raise OutputError(
        f"{format.upper()} stores integers from 0 to {65535 if has_16_bits else 255}, but these {pixels.dtype} values "
        f"range from {pixels.min()!s} to {pixels.max()!s}; {fixes}"
    )


def _rescale_pixels(pixels: Array, metadata: Metadata, white_level: int | None) -> Array:
    """Map the finite range of the color channels linearly to the full range of 8 or 16 bits."""
    dtype = get_rescaled_dtype(pixels.dtype, metadata)
    values = pixels.astype(np.float64) / 2  # halved, so that maximum minus minimum cannot overflow
    color = values[..., :-1] if metadata.has_alpha and pixels.shape[2] in (2, 4) else values
    finite = color[np.isfinite(color)]
    if finite.size < color.size:
        diagnostics.warn("--rescale mapped NaN and -inf to black, and inf to white")
    if finite.size:
        color -= finite.min()
        color /= (finite.max() - finite.min()) or 1
    if color is not values:  # alpha is divided by the lowest conventional level of opacity that it does not exceed
        max_alpha, has_same_dtype = pixels[..., -1].max(), np.dtype(metadata.pixel_dtype or pixels.dtype) == dtype
        opaque_levels = (white_level or np.iinfo(dtype).max,) if has_same_dtype else (1, 255, 65535, max_alpha)
        values[..., -1] /= next((level for level in opaque_levels if max_alpha <= level), 1) / 2
    return np.asarray(np.rint(np.nan_to_num(values).clip(0, 1) * np.iinfo(dtype).max), dtype)


def _composite_over_white(pixels: Array, white_level: int | None) -> Array:
    white = white_level or np.iinfo(pixels.dtype).max
    color, alpha = pixels[..., :-1].astype(np.uint32), pixels[..., -1:].astype(np.uint32)
    return np.asarray((color * alpha + white * (white - alpha) + white // 2) // white, pixels.dtype)
