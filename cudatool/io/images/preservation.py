"""Determines which content of an image file would be lost if a result overwrote it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cudatool.core.arrays import ArraySpec
from cudatool.io.document import Document, WriteOptions
from cudatool.io.images.format_conversion import PNM_FORMATS, get_rescaled_dtype, is_stack, select_metadata_for_format
from cudatool.io.metadata import Metadata

_METADATA_NAMES = {
    "icc_profile": "its ICC profile",
    "dpi": "its resolution",
    "exif": "its EXIF metadata",
    "xmp": "its XMP metadata",
    "iptc": "its IPTC metadata",
    "comments": "its comments",
}
_TIFF_METADATA_NAMES = {
    "resolution": "its resolution",
    "physical_sizes": "its pixel size",
    "ome_xml": "its OME metadata",
    "colormap": "its lookup table",
    "color_tags": "its chromaticities",
    "geo_tags": "its geo-referencing",
}


def list_lost_content(
    source: Document, format: str, result: ArraySpec, metadata: Metadata, options: WriteOptions
) -> tuple[str, ...]:
    """List the content of `source` that a file written from `result`, `metadata` and `options` in `format` would lack.

    Each reader puts what is on its allow-list into the metadata, and names everything else in `dropped_content` or
    `dropped_metadata`. This function compares that metadata with what the writer would write.
    """
    if source.format != ("pnm" if format in PNM_FORMATS else format):
        return (*source.dropped_content, f"its {source.format.upper()} format")
    original = source.metadata.strip_descriptive_fields() if options.strip else source.metadata
    pages = _compute_page_spec(result, metadata, options)
    output = select_metadata_for_format(
        metadata.strip_descriptive_fields() if options.strip else metadata, pages.shape[3], format
    )
    lost = [*source.dropped_content, *original.dropped_metadata]
    if source.metadata.file_content:
        from cudatool.io.images.jpeg.metadata import list_lost_jpeg_content

        lost += list_lost_jpeg_content(source.metadata.file_content, source.metadata, options)
    lost += [name for key, name in _METADATA_NAMES.items() if getattr(original, key) and not getattr(output, key)]
    lost += [f"its {chunk[0].decode()} chunk" for chunk in original.png_chunks if chunk not in output.png_chunks]
    if format == "tiff":
        lost += _explain_lost_tiff_content(original, output, pages, options)
    elif original.white_level and (options.rescale or output.white_level != original.white_level):
        lost.append(f"its white level of {original.white_level}")
    if original.is_lossless_webp and not (output.is_lossless_webp or options.is_quality_explicit):
        lost.append("its lossless encoding")
    if format == "jpeg" and pages.shape[3] == 3 and not output.chroma_subsampling and options.quality < 100:
        lost += ["its chroma resolution"] * (original.chroma_subsampling not in (None, (2, 2)))
    return tuple(dict.fromkeys(lost))


def _compute_page_spec(result: ArraySpec, metadata: Metadata, options: WriteOptions) -> ArraySpec:
    """Return the frames x rows x columns x samples that the writer gets for `result`."""
    shape = result.shape if is_stack(result, metadata) else (1, *result.shape)
    dtype = np.dtype(metadata.integer_dtype or result.dtype) if result.dtype.kind == "f" else result.dtype
    if dtype.kind == "b":
        dtype = np.dtype(np.uint8)
    elif options.rescale:
        dtype = get_rescaled_dtype(result.dtype, metadata)
    return ArraySpec((*shape, 1, 1, 1)[:4], dtype)


def _explain_lost_tiff_content(
    original: Metadata, metadata: Metadata, pages: ArraySpec, options: WriteOptions
) -> list[str]:
    """List the lost content, with the option that preserves it if the cause is a result of a wider type."""
    lost = list(_iter_lost_tiff_content(original, metadata, pages, options))
    source_dtype = np.dtype(original.tiff.source_dtype or pages.dtype)
    if source_dtype.kind in "iu" and source_dtype != pages.dtype and not (options.rescale or options.is_dtype_explicit):
        saturated_metadata = replace(metadata, white_level=original.white_level)
        saturated_pages = ArraySpec(pages.shape, source_dtype)
        unavoidable = list(_iter_lost_tiff_content(original, saturated_metadata, saturated_pages, options))
        if avoidable := [name for name in lost if name not in unavoidable]:
            fix = f"because the result is {pages.dtype} (--overflow saturate keeps {source_dtype})"
            return [*(name for name in lost if name in unavoidable), f"{' and '.join(avoidable)}, {fix}"]
    return lost


def _iter_lost_tiff_content(
    original: Metadata, metadata: Metadata, pages: ArraySpec, options: WriteOptions
) -> Iterator[str]:
    from cudatool.io.images.tiff.writer import get_packed_depth, select_tiff_metadata

    output = select_tiff_metadata(metadata, pages, options)
    source_tiff, output_tiff = original.tiff, output.tiff
    for key, name in _TIFF_METADATA_NAMES.items():
        if getattr(source_tiff, key) and not getattr(output_tiff, key):
            yield name
    if len(output_tiff.imagej_properties) < len(source_tiff.imagej_properties):
        output_keys = {*dict(output_tiff.imagej_properties), *dict(output_tiff.transpose_axes().imagej_properties)}
        keys = [key for key, _ in source_tiff.imagej_properties if key not in output_keys]
        yield f"its ImageJ properties ({', '.join(keys)})"
    if original.frame_axes and output.frame_axes != original.frame_axes:
        yield "its axes"
    if source_tiff.compression not in (1, output_tiff.compression):
        yield "its compression"
    if original.is_inverted and not output.is_inverted:
        yield "its inverted lookup table"
    if original.nodata is not None and output.nodata is None:
        yield "its nodata value"
    has_same_white_level = output.white_level == original.white_level and not options.rescale
    if original.white_level and not (has_same_white_level and get_packed_depth(output.white_level, pages.dtype)):
        yield f"its white level of {original.white_level}"
