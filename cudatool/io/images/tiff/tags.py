"""Reads the TIFF tags that an output preserves, and reports those that it does not."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import Any

from PIL import Image
from PIL.ExifTags import IFD, Base
from tifffile import COMPRESSION, PHOTOMETRIC

from cudatool.io.images.embedded_metadata import PRESERVED_TAGS, TEXT_TAGS, add_exif, add_xmp, is_layout_description
from cudatool.io.images.tiff.imagej import compute_physical_sizes
from cudatool.io.metadata import Metadata, TiffMetadata, TiffTag, report_dropped_content

NODATA_TAG, XMP_TAG, IPTC_TAG = 42113, 700, 33723
_GEO_TAGS = (33550, 33920, 33922, 34264, 34735, 34736, 34737, 50844)
_COLOR_TAGS = (Base.WhitePoint, Base.PrimaryChromaticities)
_IMAGEJ_TAGS = {50838, 50839}
_DROPPED_TAG_NAMES = {42112: "GDAL metadata", 37724: "Photoshop layers"}
_LAYOUT_TAGS = {254, 255, 256, 257, 258, 259, 262, 266, 273, 274, 277, 278, 279, 284, 297, 317, 320, 330, 338, 339}
_LAYOUT_TAGS |= {322, 323, 324, 325, 292, 293, 347, 529, 530, 531, 532}  # tiles and codec parameters
_KNOWN_TAGS = {*_LAYOUT_TAGS, *_DROPPED_TAG_NAMES, *PRESERVED_TAGS, *_GEO_TAGS, *_COLOR_TAGS, IFD.Exif, IFD.GPSInfo}
_KNOWN_TAGS |= {NODATA_TAG, XMP_TAG, IPTC_TAG, Base.InterColorProfile}
_KNOWN_TAGS |= {Base.XResolution, Base.YResolution, Base.ResolutionUnit}
_KNOWN_PAGE_FLAGS = {"shaped", "imagej", "ome", "geotiff", "gdal", "multipage", "subifd", "volumetric", "tiffep"}
"""Each of tifffile's other flags marks the proprietary metadata of an instrument or a program."""
_PRESERVED_COMPRESSIONS = (
    *(COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE),
    *(COMPRESSION.PACKBITS, COMPRESSION.LZMA, COMPRESSION.ZSTD),
)
_OTHER_LOSSLESS_COMPRESSIONS = (COMPRESSION.CCITTRLE, COMPRESSION.CCITTFAX3, COMPRESSION.CCITTFAX4, COMPRESSION.PNG)


def read_page_metadata(page: Any, content: bytes, tiff: TiffMetadata) -> Metadata:
    """Return the metadata in the tags of `page`, combined with `tiff`, which comes from the file's description."""
    exif = Image.Exif()
    exif.endian, exif.bigtiff = page.parent.byteorder, page.parent.is_bigtiff
    known_tags = _KNOWN_TAGS | _IMAGEJ_TAGS if tiff.flavor == "imagej" else _KNOWN_TAGS
    dropped_metadata = [f"its {tag.name} tag" for tag in page.tags.values() if tag.code not in known_tags]
    if exif.bigtiff and exif.endian == ">":  # Pillow cannot read these
        exif.update({tag: page.tags.valueof(tag) for tag in TEXT_TAGS if tag in page.tags})
        other_tags = {*PRESERVED_TAGS, IFD.Exif, IFD.GPSInfo} - set(TEXT_TAGS)
        dropped_metadata += ["its EXIF metadata"] * any(tag in page.tags for tag in other_tags)
    else:
        with suppress(Exception):
            exif.load_from_fp(io.BytesIO(content), page.offset)
    # A page may have a second ImageDescription, but ImageJ reads only one.
    descriptions = _read_descriptions(page, content)
    preserved_descriptions = descriptions[: 0 if tiff.flavor == "imagej" else 1]
    exif[Base.ImageDescription] = b"".join(preserved_descriptions).decode("latin-1")
    if not preserved_descriptions:
        del exif[Base.ImageDescription]
    dropped_metadata += ["its second description"] * (len(descriptions) > len(preserved_descriptions))
    dpi = None
    with suppress(Exception):
        if Base.XResolution in page.tags and page.resolutionunit in (2, 3):
            dpi = page.get_resolution("inch")
    profile = page.tags.valueof(Base.InterColorProfile)
    metadata = Metadata(
        profile if isinstance(profile, bytes) else None,
        dpi,
        iptc=_read_bytes(page.tags.get(IPTC_TAG), content),
        tiff=_add_page_tags(tiff, page, content),
        dropped_metadata=tuple(dropped_metadata),
    )
    return add_exif(add_xmp(metadata, _read_bytes(page.tags.get(XMP_TAG), content)), exif)


def _read_bytes(tag: Any, content: bytes) -> bytes | None:
    return None if tag is None else content[tag.valueoffset : tag.valueoffset + tag.valuebytecount]


def _read_descriptions(page: Any, content: bytes) -> list[bytes]:
    """Return the ImageDescription tags that are free text."""
    texts = ((_read_bytes(tag, content) or b"").rstrip(b"\0") for tag in page.tags.getall(Base.ImageDescription, ()))
    return [text for text in texts if text and not is_layout_description(text.decode("latin-1"))]


def _add_page_tags(tiff: TiffMetadata, page: Any, content: bytes) -> TiffMetadata:
    x, y = (page.tags.valueof(code) for code in (Base.XResolution, Base.YResolution))
    resolution = None
    if all(isinstance(ratio, tuple) and len(ratio) == 2 and min(ratio) > 0 for ratio in (x, y)):
        is_default = x[0] == x[1] and y[0] == y[1] and page.resolutionunit == 1
        resolution = None if is_default or page.resolutionunit not in (1, 2, 3) else (x, y, int(page.resolutionunit))
    compression = page.compression if page.compression in _PRESERVED_COMPRESSIONS else COMPRESSION.NONE
    tiff = replace(
        tiff,
        compression=int(COMPRESSION.ADOBE_DEFLATE if page.compression in _OTHER_LOSSLESS_COMPRESSIONS else compression),
        predictor=int(page.predictor),
        is_multiband=page.photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel > 2,
        resolution=resolution,
        color_tags=_copy_tags(page, _COLOR_TAGS, content),
        geo_tags=_copy_tags(page, _GEO_TAGS, content) or _copy_tags(page.parent.pages.first, _GEO_TAGS, content),
    )
    return replace(tiff, physical_sizes=compute_physical_sizes(tiff)) if tiff.flavor == "imagej" else tiff


def _copy_tags(page: Any, codes: tuple[int, ...], content: bytes) -> tuple[TiffTag, ...]:
    """Return the tags in `codes` that `page` has, with their values as little-endian bytes."""
    tags = []
    for tag in (page.tags[code] for code in codes if code in page.tags):
        value = _read_bytes(tag, content) or b""
        item_bytes = {"H": 2, "I": 4, "f": 4, "d": 8}.get(tag.dataformat[-1], 1)
        if page.parent.byteorder == ">":
            value = b"".join(value[start : start + item_bytes][::-1] for start in range(0, len(value), item_bytes))
        tags.append((tag.code, int(tag.dtype), tag.count, value))
    return tuple(tags)


def has_distinct_metadata(page: Any, first_page: Any, content: bytes) -> bool:
    """Return whether a later frame has metadata that the first frame, whose metadata the stack gets, does not have."""
    if page.compression != first_page.compression:
        return True
    if (descriptions := _read_descriptions(page, content)) and descriptions != _read_descriptions(first_page, content):
        return True
    return any(
        _read_bytes(tag, content) != _read_bytes(first_page.tags.get(tag.code), content)
        for tag in page.tags.values()
        if tag.code == Base.ColorMap or (tag.code != Base.ImageDescription and tag.code not in _LAYOUT_TAGS)
    )


def report_dropped_tags(page: Any, dropped_descriptions: tuple[str, ...]) -> tuple[str, ...]:
    """Return the content of `page` that no output preserves, and warn of the part that is metadata."""
    first_page = page.parent.pages.first  # it has the tags that apply to the entire file
    names = [name for tag, name in _DROPPED_TAG_NAMES.items() if tag in page.tags or tag in first_page.tags]
    with suppress(Exception):
        names += [f"{flag.upper()} metadata" for flag in sorted(first_page.flags - _KNOWN_PAGE_FLAGS)]
    dropped_content = report_dropped_content([*names, *dropped_descriptions])
    if page.compression not in _PRESERVED_COMPRESSIONS:
        dropped_content += (f"its {getattr(page.compression, 'name', page.compression)} compression",)
    return dropped_content + ("its planar sample layout",) * bool(page.planarconfig == 2 and page.samplesperpixel > 1)
