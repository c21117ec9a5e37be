"""Defines the metadata that the image readers return with the pixels, and that the image writers store."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cudatool.core import diagnostics

FrameAxes = tuple[tuple[str, int], ...]
Rational = tuple[int, int]
TiffTag = tuple[int, int, int, Any]
"""The code, data type, count and value."""

# Names of dropped content that several readers report.
TRAILING_DATA, FRAME_TIMING = "the data that follows its image", "its frame timing"

_X_KEYS, _Y_KEYS = ("PhysicalSizeX", "PhysicalSizeXUnit", "xorigin"), ("PhysicalSizeY", "PhysicalSizeYUnit", "yorigin")
_TRANSPOSED_KEYS = dict(zip(_X_KEYS + _Y_KEYS, _Y_KEYS + _X_KEYS, strict=True))
_XMP_COORDINATES = re.compile(rb"mwg-rs:Regions|MP:RegionInfo|ImageRegion|GPano:|crs:HasCrop\W+True")


@dataclass(frozen=True)
class TiffMetadata:
    """The metadata of a TIFF input that only a TIFF output can preserve."""

    flavor: Literal["imagej", "ome", "shaped"] | None = None
    """The convention of the ImageDescription tag. `shaped` is tifffile's JSON."""
    compression: int = 1
    """The Compression tag, if it names a lossless codec that the writer supports."""
    predictor: int = 1
    is_multiband: bool = False
    """Three or four samples per pixel are bands of data, and not RGB."""
    page_axes: str = ""
    """The letters that a shaped description has for the axes of one page."""
    resolution: tuple[Rational, Rational, int] | None = None
    """The XResolution, YResolution and ResolutionUnit tags."""
    physical_sizes: tuple[tuple[str, str], ...] = ()
    """The pixel size and frame interval, as attributes of OME's Pixels element."""
    imagej_properties: tuple[tuple[str, Any], ...] = ()
    ome_xml: str | None = None
    colormap: bytes | None = None
    """A display lookup table, as native uint16 values: all reds, then all greens, then all blues."""
    color_tags: tuple[TiffTag, ...] = ()
    geo_tags: tuple[TiffTag, ...] = ()
    source_shape: tuple[int, ...] = ()
    """The file's frame count, rows, columns and samples, which decide what is still valid for a result."""
    source_dtype: str = ""
    is_transposed: bool = False

    def transpose_axes(self) -> "TiffMetadata":
        properties = {get_transposed_key(key): value for key, value in self.imagej_properties}
        if "yunit" in properties:  # `unit` is the unit of X, and the default for Y and Z
            x_unit = properties.get("unit", "pixel")
            properties |= {"unit": properties["yunit"], "yunit": x_unit, "zunit": properties.get("zunit", x_unit)}
        return replace(
            self,
            resolution=self.resolution and (self.resolution[1], self.resolution[0], self.resolution[2]),
            physical_sizes=tuple((get_transposed_key(key), value) for key, value in self.physical_sizes),
            imagej_properties=tuple(properties.items()),
            is_transposed=not self.is_transposed,
        )

    def strip_descriptive_fields(self) -> "TiffMetadata":
        encoding = TiffMetadata(self.flavor, self.compression, self.predictor, self.is_multiband, self.page_axes)
        return replace(encoding, source_dtype=self.source_dtype)


@dataclass(frozen=True)
class Metadata:
    """The content of an image file other than its samples, and how those are to be interpreted."""

    icc_profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None
    has_alpha: bool = True
    """Whether the last of 2 or 4 channels is alpha, and not one more band of data."""
    is_stack: bool = False
    """The first axis indexes frames."""
    frame_axes: FrameAxes = ()
    """The (letter, length) of each axis that a hyperstack's frames enumerate, slowest first: T, Z, C or another."""
    white_level: int | None = None
    """The sample value that is displayed as white, where that is not the maximum of the type: 4095 for 12 bits."""
    is_inverted: bool = False
    """The samples are stored values that are displayed with an inverted lookup table, so that 0 is white."""
    nodata: str | None = None
    """The text of the GDAL_NODATA tag. A missing sample is NaN in a float array, and this value in an integer array."""
    integer_dtype: str | None = None
    """The file's integer type, if the reader converted it to floats for `nodata`. The writers restore it."""
    pixel_dtype: str | None = None
    """The type of the pixels from which a wider result was computed. It decides the depth of `--rescale`."""
    xmp: bytes | None = None
    iptc: bytes | None = None
    comments: tuple[bytes, ...] = ()
    comment_format: str | None = None
    """The only format to which `comments` are written."""
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()
    """The type and data of the ancillary chunks that are copied to a PNG."""
    gif_palette: bytes | None = None
    chroma_subsampling: tuple[int, int] | None = None
    """The horizontal and vertical factors of a color JPEG, each 1 or 2."""
    is_lossless_webp: bool = False
    tiff: TiffMetadata = TiffMetadata()
    dropped_metadata: tuple[str, ...] = ()
    """Names the file's metadata that no writer preserves."""
    file_content: bytes | None = field(default=None, compare=False, repr=False)
    """The bytes of a JPEG, which are scanned for further content only if the file is to be overwritten."""

    def transpose_axes(self) -> "Metadata":
        """Return the metadata of the image with its rows and columns swapped."""
        has_coordinates, exif = bool(self.xmp and _XMP_COORDINATES.search(self.xmp)), self.exif
        if exif:
            from cudatool.io.images.exif import transpose_exif

            exif = transpose_exif(exif)
        return replace(
            self,
            dpi=self.dpi and self.dpi[::-1],
            exif=exif,
            xmp=None if has_coordinates else self.xmp,
            chroma_subsampling=self.chroma_subsampling and self.chroma_subsampling[::-1],
            tiff=self.tiff.transpose_axes(),
            dropped_metadata=self.dropped_metadata + ("its XMP metadata",) * has_coordinates,
        )

    def strip_descriptive_fields(self) -> "Metadata":
        """Return only the fields that are needed to interpret the samples, and the encoding settings."""
        return Metadata(
            has_alpha=self.has_alpha,
            is_stack=self.is_stack,
            frame_axes=self.frame_axes,
            white_level=self.white_level,
            is_inverted=self.is_inverted,
            nodata=self.nodata,
            integer_dtype=self.integer_dtype,
            pixel_dtype=self.pixel_dtype,
            gif_palette=self.gif_palette,
            chroma_subsampling=self.chroma_subsampling,
            is_lossless_webp=self.is_lossless_webp,
            tiff=self.tiff.strip_descriptive_fields(),
        )


def get_transposed_key(key: str) -> str:
    """Return the name that an ImageJ property or an OME attribute has after X and Y are swapped."""
    return _TRANSPOSED_KEYS.get(key, key)


def report_dropped_content(names: Iterable[str]) -> tuple[str, ...]:
    """Warn that no output preserves the content in `names`, and return the entries for `Document.dropped_content`."""
    dropped_content = tuple(f"its {name}" for name in dict.fromkeys(names))
    if dropped_content:
        diagnostics.warn(f"no output will preserve {' or '.join(dropped_content)}")
    return dropped_content
