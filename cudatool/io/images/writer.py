"""Selects the encoder for an image or a stack of frames."""

from typing import IO

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.errors import OutputError
from cudatool.io.document import WriteOptions
from cudatool.io.images.format_conversion import PNM_FORMATS, convert_for_format, is_stack
from cudatool.io.metadata import Metadata

_DEFAULT_CHROMA_SUBSAMPLING = (2, 2)


def write_image(stream: IO[bytes], format: str, array: Array, metadata: Metadata, options: WriteOptions) -> None:
    """Encode `array` in the image format `format`. Raises `OutputError` if the format cannot hold it."""
    frames = array if is_stack(array, metadata) else array[None]
    if len(frames) != 1 and (format != "tiff" or not frames.size):
        raise OutputError(
            f"an image is HxW or HxWxC real numbers, with C up to 4, not {ArraySpec.from_array(frames)}; "
            "use .npy, or .tif for a stack of frames"
        )
    # The frames are converted as one tall image, so that they all get the same type and scale.
    image = frames[0, ...] if len(frames) == 1 else frames.reshape(-1, *frames.shape[2:])
    pixels, output_metadata = convert_for_format(image, format, metadata, options.rescale)
    if format != "tiff":
        _warn_dropped_metadata(metadata, output_metadata)
        _write_frame(stream, format, pixels, output_metadata, options)
        return
    from cudatool.io.images.tiff.writer import select_tiff_metadata, write_tiff

    pages = pixels.reshape(*frames.shape[:3], -1)
    output_metadata = select_tiff_metadata(output_metadata, ArraySpec.from_array(pages), options)
    if options.is_ome and output_metadata.tiff.flavor != "ome":
        raise OutputError(f"OME-TIFF does not support {pages.dtype}; add --dtype float64, or use the suffix .tif")
    _warn_dropped_metadata(metadata, output_metadata)
    write_tiff(stream, pages, output_metadata)


def get_chroma_subsampling(metadata: Metadata, options: WriteOptions) -> tuple[int, int]:
    """Return the horizontal and vertical subsampling factors of a color JPEG output."""
    return (1, 1) if options.quality == 100 else metadata.chroma_subsampling or _DEFAULT_CHROMA_SUBSAMPLING


def _warn_dropped_metadata(metadata: Metadata, output_metadata: Metadata) -> None:
    source_tiff, output_tiff = metadata.tiff, output_metadata.tiff
    dropped_keys = dict(source_tiff.imagej_properties).keys() - dict(output_tiff.imagej_properties).keys()
    is_dropped = {
        "geo-referencing": source_tiff.geo_tags and not output_tiff.geo_tags,
        "axes": output_tiff.flavor and output_metadata.frame_axes not in ((), metadata.frame_axes),
        "pixel size": source_tiff.physical_sizes and not output_tiff.physical_sizes,
        "color lookup table": source_tiff.colormap and not output_tiff.colormap,
        "ImageJ calibration function": "cf" in dropped_keys,
    }
    if names := [name for name in is_dropped if is_dropped[name]]:
        diagnostics.warn(f"the output does not have the input's {' or '.join(names)}")


def _write_frame(stream: IO[bytes], format: str, pixels: Array, metadata: Metadata, options: WriteOptions) -> None:
    if format == "png":
        from cudatool.io.images.png.writer import write_png

        write_png(stream, pixels, metadata, options.compression)
    elif format == "jpeg":
        from cudatool.io.images.jpeg.encoder import encode_jpeg
        from cudatool.io.images.jpeg.writer import attach_jpeg_metadata

        encoded = encode_jpeg(pixels, options.quality, get_chroma_subsampling(metadata, options))
        stream.writelines(attach_jpeg_metadata(metadata, encoded))
    elif format in PNM_FORMATS:
        from cudatool.io.images.pnm import write_pnm

        write_pnm(stream, pixels, metadata)
    elif format == "gif":
        from cudatool.io.images.gif import encode_gif

        stream.write(encode_gif(pixels, metadata))
    elif format == "webp":
        from cudatool.io.images.webp import encode_webp

        stream.write(encode_webp(pixels, metadata, options))
    else:
        from cudatool.io.images.pillow_adapter import create_image, encode_image

        stream.write(encode_image(create_image(pixels), format, metadata))
