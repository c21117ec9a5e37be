"""Reads the metadata that several formats embed: EXIF, XMP, the ICC profile and the resolution.

Tags and properties that describe how the pixels were stored are removed, because they would be false in an output.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, TAGS, Base

from cudatool.core import diagnostics
from cudatool.core.arrays import Array
from cudatool.io.document import Document
from cudatool.io.images.exif import DIRECTORY_TAGS, apply_orientation, encode_exif, parse_orientation, read_tags
from cudatool.io.metadata import Metadata

TEXT_TAGS = (Base.ImageDescription, Base.Make, Base.Model, Base.Software, Base.DateTime, Base.Artist, Base.Copyright)
PRESERVED_TAGS = (
    *(*TEXT_TAGS, Base.DocumentName, Base.HostComputer, Base.Rating, Base.RatingPercent),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
)
_PIXEL_LAYOUT_TAGS = (
    *(Base.ImageWidth, Base.ImageLength, Base.ExifImageWidth, Base.ExifImageHeight, Base.Orientation, IFD.Interop),
    *(Base.ComponentsConfiguration, Base.CompressedBitsPerPixel),
)
_ENCODING_TAGS = (
    *_PIXEL_LAYOUT_TAGS,
    *(Base.XResolution, Base.YResolution, Base.ResolutionUnit, Base.YCbCrPositioning, Base.YCbCrSubSampling),
    *(Base.BitsPerSample, Base.Compression, Base.PhotometricInterpretation, Base.SamplesPerPixel),
)
"""These tags describe how the pixels were stored, so nothing is lost when they are replaced."""
_SUBJECT_AREA_TAG = 0x9214
_STALE_TAGS = (*_PIXEL_LAYOUT_TAGS, Base.SubjectLocation, _SUBJECT_AREA_TAG, Base.CFAPattern)
"""These tags of the EXIF directory may be false after an operation."""
_EMPTY_EXIF_BYTES = 20  # the identifier, the header, and a directory without tags
_LAYOUT_DESCRIPTION = re.compile(r'ImageJ=|SCIFIO=|shape=|Aperio |<MetaData>|\s*\{.*"shape"|.*<(\w+:)?OME\b', re.DOTALL)
_XMP_LAYOUT_NAME = rb"(?:tiff:(?:Orientation|ImageWidth|ImageLength)|exif:Pixel[XY]Dimension|xmpNote:HasExtendedXMP)"
_XMP_LAYOUT_PROPERTY = re.compile(
    rb"""\s%b\s*=\s*(?:"[^"<]*"|'[^'<]*')|<(%b)\s*>[^<]*</\1\s*>""" % ((_XMP_LAYOUT_NAME,) * 2)
)
_XMP_IMAGE_REFERENCE = re.compile(
    rb"Container:Directory|hdrgm:Version|GCamera:M(?:icroVideo|otionPhoto)|GImg:image|GImage:Data"
)
"""These properties embed a copy of the original image, or refer to data that follows it in the file."""


def is_layout_description(text: str) -> bool:
    """Return whether other programs take the shape of the image from the ImageDescription `text`."""
    return _LAYOUT_DESCRIPTION.match(text) is not None


def create_oriented_document(
    pixels: Array, image: Image.Image, format: str, metadata: Metadata, dropped_content: tuple[str, ...]
) -> Document:
    """Return `pixels` with the orientation of `image` applied, and with its metadata added to `metadata`."""
    metadata, orientation = read_embedded_metadata(image, format, metadata)
    return Document(apply_orientation(pixels, orientation), format, metadata, dropped_content)


def read_embedded_metadata(image: Image.Image, format: str, metadata: Metadata) -> tuple[Metadata, Any]:
    """Return `metadata` with that of `image` added, and the Orientation tag, which is applied to the metadata."""
    dpi = image.info.get("dpi") if format != "jpeg" or image.info.get("jfif_unit") in (1, 2) else None
    try:
        exif = image.getexif()
        orientation = exif.get(Base.Orientation)
        dropped = _format_dropped_tags(exif.keys() - {*PRESERVED_TAGS, *DIRECTORY_TAGS})
    except Exception as error:
        diagnostics.warn(f"its EXIF data cannot be read, so any orientation in it was not applied ({error})")
        exif, orientation, dropped = Image.Exif(), None, ()
    with suppress(Exception):
        dropped += ("its EXIF thumbnail",) * bool(exif and exif.get_ifd(IFD.IFD1))
    if not exif and len(image.info.get("exif") or b"") > _EMPTY_EXIF_BYTES:
        dropped += ("its EXIF metadata",)
    dropped = metadata.dropped_metadata + dropped
    metadata = replace(metadata, icc_profile=image.info.get("icc_profile"), dpi=dpi, dropped_metadata=dropped)
    metadata = add_exif(add_xmp(metadata, image.info.get("xmp")), exif)
    is_transposed, _ = parse_orientation(orientation)
    return metadata.transpose_axes() if is_transposed else metadata, orientation


def add_exif(metadata: Metadata, exif: Image.Exif) -> Metadata:
    """Return `metadata` with the tags of `exif` that describe the scene, the camera and the author."""
    with suppress(Exception):  # a damaged tag must not prevent reading the image
        if metadata.dpi is None and Base.XResolution in exif and (unit := exif.get(Base.ResolutionUnit, 2)) in (2, 3):
            x, y = (float(exif[tag]) * (2.54 if unit == 3 else 1) for tag in (Base.XResolution, Base.YResolution))
            metadata = replace(metadata, dpi=(x, y))
    try:
        tags, dropped = read_tags(exif, PRESERVED_TAGS), metadata.dropped_metadata
        if is_layout_description(tags.get(Base.ImageDescription, b"").decode("latin-1")):
            del tags[Base.ImageDescription]
            dropped += ("its description",)
        if directory := tags.pop(IFD.Exif, None):
            # A maker note is copied, but the file offsets in it become invalid.
            dropped += _format_dropped_tags(directory.keys() & {*_STALE_TAGS, Base.MakerNote})
            if directory := {tag: value for tag, value in directory.items() if tag not in _STALE_TAGS}:
                tags[IFD.Exif] = directory
        metadata = replace(metadata, exif=encode_exif(tags) if tags else None, dropped_metadata=dropped)
    except Exception:
        metadata = replace(metadata, dropped_metadata=(*metadata.dropped_metadata, "its EXIF metadata"))
    return metadata if all(0 < dpi < 65536 for dpi in metadata.dpi or ()) else replace(metadata, dpi=None)


def add_xmp(metadata: Metadata, packet: object) -> Metadata:
    """Return `metadata` with the XMP `packet`, without its orientation and pixel dimensions."""
    if not packet:
        return metadata
    if not isinstance(packet, bytes) or _XMP_IMAGE_REFERENCE.search(packet):
        return replace(metadata, dropped_metadata=(*metadata.dropped_metadata, "its XMP metadata"))
    return replace(metadata, xmp=_XMP_LAYOUT_PROPERTY.sub(b"", packet))


def _format_dropped_tags(tags: Iterable[int]) -> tuple[str, ...]:
    return tuple(f"its EXIF tag {TAGS.get(tag, tag)}" for tag in sorted(tags) if tag not in _ENCODING_TAGS)
