"""Converts the stored samples of a TIFF page to pixels, according to its photometric interpretation."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL.ExifTags import Base
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions
from cudatool.io.images.nodata import find_missing_samples, mask_missing_samples, parse_nodata
from cudatool.io.images.tiff.description import Description
from cudatool.io.images.tiff.tags import NODATA_TAG
from cudatool.io.metadata import Metadata

_COLOR_SAMPLE_COUNTS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_ALPHA_TYPES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)


class SampleInterpretation:
    """The interpretation of the samples of one page. It depends only on the tags, and never on the values."""

    def __init__(self, page: Any, description: Description, options: ReadOptions) -> None:
        self._page, self._is_signed_16_bit = page, description.is_signed_16_bit and page.dtype == np.uint16
        is_decoded_as_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        self._photometric = PHOTOMETRIC.RGB if is_decoded_as_rgb else page.photometric
        self._has_alpha = any(sample in _ALPHA_TYPES for sample in page.extrasamples)
        self._color_count = _COLOR_SAMPLE_COUNTS.get(self._photometric, 0)
        if self._photometric == PHOTOMETRIC.MINISBLACK and page.samplesperpixel in (3, 4):  # bands, as from GDAL
            self._color_count = 1 if any(sample in _ALPHA_TYPES for sample in page.extrasamples[:2]) else 3

        # In microscopy files, a colormap or white-is-zero is a display setting for measured values.
        is_microscopy = description.tiff.flavor in ("imagej", "ome") and page.bitspersample != 1
        self._has_lookup_table = is_microscopy and Base.ColorMap in page.tags and page.samplesperpixel == 1
        self._has_palette = self._photometric == PHOTOMETRIC.PALETTE and not self._has_lookup_table
        self._needs_palette_expansion = self._has_palette and options.image is not False
        is_white_zero = self._photometric == PHOTOMETRIC.MINISWHITE
        self._needs_inversion = is_white_zero and page.dtype.kind in "bu" and not is_microscopy
        self._is_displayed_inverted = is_white_zero and not self._needs_inversion

        # tifffile scales samples of unequal depths, such as RGB565, to the range of their type.
        depth = page.bitspersample if isinstance(page.bitspersample, int) else 8 * page.dtype.itemsize
        is_packed = page.dtype.kind == "u" and depth < 8 * page.dtype.itemsize
        self.white_level = 2**depth - 1 if is_packed and self._photometric != PHOTOMETRIC.PALETTE else None
        nodata = page.tags.valueof(NODATA_TAG, page.parent.pages.first.tags.valueof(NODATA_TAG))
        self._nodata = None if nodata is None else str(nodata).strip()
        nodata_sample = None if self._nodata is None else parse_nodata(self._nodata, page.dtype)
        self.fill_value = 0 if nodata_sample is None else nodata_sample  # for the omitted tiles of a sparse file

        # Pillow converts 8-bit CMYK through its profile, and the color spaces that are not handled here.
        has_extra_samples = page.samplesperpixel > (self._color_count or page.samplesperpixel)
        is_other_space = self._photometric == PHOTOMETRIC.SEPARATED or not self._color_count
        self.needs_pillow = is_other_space and page.bitspersample == 8 and not has_extra_samples

    def check_sample_count(self) -> None:
        samples = self._page.samplesperpixel
        if not self._color_count or not self._color_count <= samples <= self._color_count + 1:
            name = getattr(self._photometric, "name", self._photometric)
            raise InputError(f"its {samples} channels of {name} are not gray or color with at most one extra band")

    def list_converted_content(self) -> tuple[str, ...]:
        """List the properties of the stored samples that the conversion removes."""
        space = "CMYK" if self._photometric == PHOTOMETRIC.SEPARATED else getattr(self._photometric, "name", "")
        is_converted = {
            "its palette": self._has_palette or (Base.ColorMap in self._page.tags and not self._has_lookup_table),
            "its 1-bit depth": self._page.bitspersample == 1,
            "its unequal sample depths": not isinstance(self._page.bitspersample, int),
            "its white-is-zero encoding": self._needs_inversion,
            "its premultiplied alpha": EXTRASAMPLE.ASSOCALPHA in self._page.extrasamples,
            f"its {space} color space": space == "CMYK" or not self._color_count,
        }
        return tuple(name for name in is_converted if is_converted[name])

    def annotate_metadata(self, metadata: Metadata, pixels: Array) -> Metadata:
        """Return `metadata` with the meaning of `pixels`, which `convert_samples` or Pillow produced."""
        page, has_nodata = self._page, self._nodata is not None
        colormap = np.asarray(page.tags.valueof(Base.ColorMap), np.uint16) if self._has_lookup_table else None
        is_masked = has_nodata and page.dtype.kind in "iu" and pixels.dtype.kind == "f"
        keeps_nodata = not (self._needs_palette_expansion or self.needs_pillow)
        has_nodata_alpha = self._needs_palette_expansion and has_nodata and page.samplesperpixel == 1
        return replace(
            metadata,
            has_alpha=pixels.shape[2:] not in ((2,), (4,)) or self._has_alpha or has_nodata_alpha,
            white_level=self.white_level,
            is_inverted=self._is_displayed_inverted,
            nodata=self._nodata if keeps_nodata else None,
            integer_dtype=("uint8" if page.dtype.kind == "b" else page.dtype.name) if is_masked else None,
            tiff=replace(metadata.tiff, colormap=None if colormap is None else colormap.tobytes()),
        )

    def convert_samples(self, samples: Array) -> Array:
        """Return the pixels for the stored `samples`, which are rows x columns x samples."""
        is_bilevel = samples.dtype.kind == "b"
        samples = samples.astype(np.uint8) if is_bilevel else samples
        if self._needs_palette_expansion:
            return self._expand_palette(samples)
        is_missing = None if self._nodata is None or is_bilevel else find_missing_samples(samples, self._nodata)
        if is_bilevel and not self._has_palette:
            samples = samples * np.uint8(255)
        elif self._is_signed_16_bit:
            samples = (samples ^ np.uint16(0x8000)).view(np.int16)
        white = self.white_level or (np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1.0)
        color, alpha = samples[..., : self._color_count], samples[..., self._color_count :]
        stored_color = color
        if self._needs_inversion:
            color = white - color
        elif self._photometric == PHOTOMETRIC.SEPARATED:
            color = _cast_to_sample_type(samples, (white - color[..., :3]) * (1 - color[..., 3:] / white), white)
            is_missing = None if is_missing is None else is_missing.all(axis=-1, keepdims=True)
        if alpha.size and EXTRASAMPLE.ASSOCALPHA in self._page.extrasamples:
            straight = np.divide(color * float(white), alpha, out=np.zeros(color.shape), where=alpha != 0)
            color = _cast_to_sample_type(samples, straight, white)
        pixels = samples if color is stored_color else np.concatenate([color, alpha], axis=-1) if alpha.size else color
        if is_missing is not None:
            if self._has_alpha and is_missing.shape[-1] > 1:  # an alpha value is never missing
                is_missing[..., -1] = False
            pixels = mask_missing_samples(pixels, np.broadcast_to(is_missing, pixels.shape))
        return np.asarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)

    def _expand_palette(self, samples: Array) -> Array:
        page, colors = self._page, self._page.colormap.T
        # Most writers widen an 8-bit palette to the 16 bits that the format requires.
        is_8_bit = page.bitspersample <= 8 and (colors.max() > 255 or page.bitspersample == 8)
        colors = (colors >> 8).astype(np.uint8) if is_8_bit else colors
        index = None if self._nodata is None else parse_nodata(self._nodata, samples.dtype)
        if index is not None and page.samplesperpixel == 1:  # a missing pixel has no color, so it is transparent
            opacity = np.where(np.arange(len(colors)) == index, 0, np.iinfo(colors.dtype).max)
            colors = np.column_stack([colors, opacity.astype(colors.dtype)])
        pixels = colors.take(samples[..., 0], axis=0)
        return np.asarray(np.dstack([pixels, samples[..., 1:]]) if page.samplesperpixel > 1 else pixels)


def _cast_to_sample_type(samples: Array, values: Array, white: float) -> Array:
    if samples.dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(samples.dtype).min, white)
    return values.astype(samples.dtype)
