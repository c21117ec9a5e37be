"""Writes a TIFF of any type and size, in the convention of the input."""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.threads import get_core_count
from cudatool.io.document import WriteOptions
from cudatool.io.images.exif import decode_exif
from cudatool.io.images.tiff import imagej, ome
from cudatool.io.images.tiff.tags import IPTC_TAG, NODATA_TAG, XMP_TAG
from cudatool.io.metadata import Metadata

MAX_CLASSIC_BYTES = 2**32 - 2**25  # 32 MiB are reserved for metadata
_PAGE_OVERHEAD_BYTES = 4096
_MAX_COMPRESSION_EXPANSION = 1.5  # LZW encodes an incompressible byte in up to 12 bits
_STRIP_BYTES = 1 << 18
_BYTE, _ASCII, _SHORT, _LONG, _UNDEFINED, _LONG8 = 1, 2, 3, 4, 7, 16
_EXIF_DIRECTORY_NAMES = {IFD.Exif: "ExifTag", IFD.GPSInfo: "GPSTag"}


def select_tiff_metadata(metadata: Metadata, pages: ArraySpec, options: WriteOptions) -> Metadata:
    """Return the metadata and the flavor to write for `pages`, which are frames x rows x columns x samples."""
    tiff, dtype, (frame_count, rows, cols, samples) = metadata.tiff, pages.dtype, pages.shape
    has_axes = metadata.is_stack and math.prod(length for _, length in metadata.frame_axes) == frame_count
    axes = metadata.frame_axes if has_axes else ()
    is_inverted = metadata.is_inverted and samples <= 2
    properties = imagej.select_properties(tiff, frame_count, dtype, options.rescale)
    ome_xml = tiff.ome_xml if ome.is_xml_reusable(tiff, pages.shape) else None
    colormap = tiff.colormap if samples == 1 else None

    # Without ImageJ's or OME's description, unsigned white-is-zero samples would be read as a scan.
    needs_display_settings = colormap or (is_inverted and dtype.kind == "u")
    flavor = tiff.flavor if tiff.flavor != "shaped" or not needs_display_settings else None
    if options.is_ome:
        flavor = "ome"
        if not (ome_xml or ome.supports_axes(axes)):  # as separate series, so that they are not taken for a volume
            axes = (("R", frame_count),)
    elif flavor != "ome":
        has_content = axes or properties or tiff.physical_sizes or needs_display_settings
        flavor = (flavor or "imagej") if has_content else None
    if flavor == "imagej" and not imagej.supports_layout(axes, samples, dtype):
        flavor = "ome"
    if flavor == "ome" and not (dtype.name in ome.PIXEL_TYPES and (ome_xml or ome.supports_axes(axes))):
        flavor = "shaped"

    is_palette = dtype.kind == "u" and len(colormap or b"") == 6 * 256**dtype.itemsize
    has_colormap = is_palette and flavor in ("imagej", "ome")
    has_colormap |= flavor == "imagej" and len(colormap or b"") == 6 * 256
    has_same_grid = tiff.source_shape[1:3] == (rows, cols) and not tiff.is_transposed
    tiff = replace(
        tiff,
        flavor=flavor,
        imagej_properties=properties if flavor == "imagej" else (),
        ome_xml=ome_xml if flavor == "ome" else None,
        colormap=colormap if has_colormap else None,
        geo_tags=tiff.geo_tags if has_same_grid else (),
    )
    is_inverted &= dtype.kind != "u" or flavor in ("imagej", "ome")
    return replace(metadata, frame_axes=axes, is_inverted=is_inverted, tiff=tiff)


def write_tiff(stream: IO[bytes], pages: Array, metadata: Metadata) -> None:
    """Write `pages`, which are frames x rows x columns x samples. `metadata` comes from `select_tiff_metadata`."""
    tiff, samples = metadata.tiff, pages.shape[3]
    is_compressed = tiff.compression != tifffile.COMPRESSION.NONE
    max_bytes = pages.nbytes * (_MAX_COMPRESSION_EXPANSION if is_compressed else 1) + len(pages) * _PAGE_OVERHEAD_BYTES
    is_bigtiff = max_bytes > MAX_CLASSIC_BYTES
    data = pages[..., 0] if samples == 1 else pages
    exif = decode_exif(metadata.exif) if metadata.exif else {}
    descriptions = list(filter(None, (_format_description(pages, metadata), exif.pop(Base.ImageDescription, b""))))
    packed_depth = None if tiff.colormap else get_packed_depth(metadata.white_level, pages.dtype)
    depth = packed_depth or 8 * pages.itemsize
    is_packed = depth < 8 * pages.itemsize
    arguments: dict[str, Any]
    if is_packed and is_compressed:  # tifffile cannot both pack and compress, so it receives encoded strips
        strip_rows = max(_STRIP_BYTES // pages[0, 0].nbytes, 1)
        strips = _encode_packed_strips(pages, depth, tiff.compression, strip_rows)
        arguments = {"data": strips, "shape": data.shape, "dtype": data.dtype, "rowsperstrip": strip_rows}
    elif is_packed:
        arguments = {"data": data, "bitspersample": depth}
    else:
        arguments = {"data": data, "predictor": _should_use_predictor(pages, metadata), "maxworkers": get_core_count()}
    color_arguments, color_tags = _get_color_arguments(pages, metadata)

    buffer = io.BytesIO()  # tifffile seeks, and the stream may be a pipe
    with tifffile.TiffWriter(buffer, bigtiff=is_bigtiff, byteorder="<", kind="generic") as writer:
        writer.write(
            **arguments,
            **color_arguments,
            compression=tiff.compression if is_compressed else None,
            iccprofile=metadata.icc_profile,
            resolution=tiff.resolution[:2] if tiff.resolution else metadata.dpi,
            resolutionunit=tiff.resolution[2] if tiff.resolution else None,
            description=descriptions[0] if descriptions else None,
            software=exif.pop(Base.Software, False),
            extratags=[
                *(("ImageDescription", _ASCII, 0, text, True) for text in descriptions[1:]),
                *color_tags,
                *_write_exif(writer.filehandle, exif, is_bigtiff),
                *_iter_extra_tags(metadata),
            ],
            metadata=None,
        )
    if is_packed and is_compressed:
        buffer.seek(0)
        with tifffile.TiffFile(buffer) as file:
            for page in file.pages:
                page.aspage().tags[Base.BitsPerSample].overwrite((depth,) * samples)
    stream.write(buffer.getbuffer())


def get_packed_depth(white_level: int | None, dtype: np.dtype) -> int | None:
    """Return the BitsPerSample whose maximum is `white_level`, if samples of that depth are read as `dtype`."""
    depth = (white_level or 0).bit_length()
    min_depth = {"uint8": 2, "uint16": 9, "uint32": 17}.get(dtype.name)
    return depth if min_depth and white_level == 2**depth - 1 and min_depth <= depth <= 8 * dtype.itemsize else None


def _should_use_predictor(pages: Array, metadata: Metadata) -> bool:
    tiff = metadata.tiff
    if tiff.predictor == tifffile.PREDICTOR.NONE or tiff.compression == tifffile.COMPRESSION.NONE:
        return False
    if pages.dtype.kind == "f":  # ImageJ cannot decode the floating-point predictor
        return tiff.flavor != "imagej" or tiff.predictor == tifffile.PREDICTOR.FLOATINGPOINT
    return pages.itemsize <= 4


def _encode_packed_strips(pages: Array, depth: int, compression: int, strip_rows: int) -> Iterator[bytes]:
    compress = tifffile.TIFF.COMPRESSORS[compression]
    for page in pages:
        for top in range(0, len(page), strip_rows):
            strip = np.ascontiguousarray(page[top : top + strip_rows])
            yield bytes(compress(imagecodecs.packints_encode(strip, depth, runlen=strip[0].size)))


def _get_color_arguments(pages: Array, metadata: Metadata) -> tuple[dict[str, Any], list[Any]]:
    """Return tifffile's arguments for the meaning of the samples, and the tags that it has no argument for."""
    tiff, samples = metadata.tiff, pages.shape[3]
    is_rgb = samples > 2 and not tiff.is_multiband
    extra_samples = ["unspecified"] * (samples - (3 if is_rgb else 1))
    if samples in (2, 4) and metadata.has_alpha:
        extra_samples[-1] = "unassalpha"
    arguments: dict[str, Any] = {
        "photometric": "rgb" if is_rgb else "miniswhite" if metadata.is_inverted else "minisblack",
        "planarconfig": "contig" if samples > 1 else None,
        "extrasamples": extra_samples or None,
    }
    if not tiff.colormap:
        return arguments, []
    colormap = np.frombuffer(tiff.colormap, np.uint16).reshape(3, -1)
    if pages.dtype.kind == "u" and colormap.shape[1] == 256**pages.itemsize:
        return arguments | {"photometric": "palette", "colormap": colormap}, []
    return arguments, [(Base.ColorMap, _SHORT, colormap.size, colormap.astype("<u2").tobytes(), False)]


def _format_description(pages: Array, metadata: Metadata) -> bytes:
    tiff, axes = metadata.tiff, metadata.frame_axes
    if tiff.flavor == "imagej":
        return imagej.format_description(tiff, axes, len(pages)).encode()
    if tiff.flavor == "ome":
        return ome.format_description(tiff, axes, pages.shape, pages.dtype).encode()
    if tiff.flavor is None:
        return b""
    axes = axes or (("Q", len(pages)),) * (len(pages) > 1)
    page_shape = pages.shape[1:3] if pages.shape[3] == 1 else pages.shape[1:]
    page_axes = tiff.page_axes if len(tiff.page_axes) == len(page_shape) else "YXS"[: len(page_shape)]
    fields = {
        "shape": [*(length for _, length in axes), *page_shape],
        "axes": "".join(letter for letter, _ in axes) + page_axes,
        **{name: _parse_number(value) for name, value in tiff.physical_sizes},
    }
    return json.dumps(fields).encode()


def _parse_number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _write_exif(file: Any, exif: dict[int, Any], is_bigtiff: bool) -> Iterator[Any]:
    """Write the EXIF and GPS directories at the position of `file`, and yield the tags for the first page."""
    for code, value in exif.items():
        if code in _EXIF_DIRECTORY_NAMES:
            header = b"II+\0\x08\0\0\0" + bytes(8) if is_bigtiff else b"II*\0" + bytes(4)
            directory, offset = ImageFileDirectory_v2(header, group=code), file.tell()
            directory.update(value)
            file.write(directory.tobytes(offset))
            # tifffile accepts the tags that hold an offset only by name.
            yield _EXIF_DIRECTORY_NAMES[IFD(code)], _LONG8 if is_bigtiff else _LONG, 1, offset, True
        elif isinstance(value, bytes):
            yield code, _BYTE if Base.XPTitle <= code <= Base.XPSubject else _ASCII, len(value), value, False
        elif isinstance(value, int):
            yield code, _SHORT, 1, value, False


def _iter_extra_tags(metadata: Metadata) -> Iterator[Any]:
    for code, data_type, value in ((XMP_TAG, _BYTE, metadata.xmp), (IPTC_TAG, _UNDEFINED, metadata.iptc)):
        if value:
            yield code, data_type, len(value), value, True
    if metadata.nodata is not None:
        yield NODATA_TAG, _ASCII, 0, metadata.nodata.encode(), False
    yield from ((*tag, False) for tag in (*metadata.tiff.color_tags, *metadata.tiff.geo_tags))
    yield from imagej.encode_binary_tags(metadata.tiff)
