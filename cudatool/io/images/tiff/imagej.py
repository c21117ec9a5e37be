"""Reads and writes the ImageJ description of a TIFF: axes, calibration and display settings."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tifffile

from cudatool.core.arrays import DType
from cudatool.io.metadata import FrameAxes, TiffMetadata

_AXIS_KEYS = {"T": "frames", "Z": "slices", "C": "channels"}
_LAYOUT_KEYS = {"ImageJ", "SCIFIO", "images", "hyperstack", "order", "axes", "lengths", *_AXIS_KEYS.values()}
_BINARY_KEYS = ("Info", "Labels", "Ranges", "LUTs", "Properties")
_CALIBRATION_KEY = re.compile(r"cf|c\d|zeroclip")
_RANGE_KEYS = ("min", "max", "Ranges")
_PER_FRAME_KEYS = ("Labels", "LUTs", "Ranges", "mode", "loop")
_SIGNED_CALIBRATION = {"cf": 0, "c0": -32768, "c1": 1}
_OME_LENGTH_UNITS = {
    **dict.fromkeys(("um", "micron", "microns", "micrometer", "µm", "μm"), "µm"),
    **dict.fromkeys(("", "pixel", "pixels"), "pixel"),
    **dict.fromkeys(("inch", "inches"), "in"),
    **dict.fromkeys(("A", "Å", "angstrom"), "Å"),
    **{"meter": "m", "nanometer": "nm", "millimeter": "mm"},
    **{unit: unit for unit in ("pm", "nm", "mm", "cm", "m", "km")},
}
_OME_TIME_UNITS = {
    **{"sec": "s", "seconds": "s", "msec": "ms", "us": "µs", "usec": "µs", "minutes": "min", "hr": "h", "hour": "h"},
    **{unit: unit for unit in ("ns", "µs", "ms", "s", "min", "h", "d")},
}


def parse_frame_axes(fields: Mapping[str, Any], frame_count: int) -> FrameAxes:
    """Return the axes that enumerate the frames. `fields` is tifffile's `imagej_metadata`."""
    order = str(fields.get("order", "czt")).upper().removeprefix("XY")[::-1]
    lengths = {letter: fields.get(_AXIS_KEYS[letter], 1) for letter in (order if sorted(order) == [*"CTZ"] else "TZC")}
    axes = tuple((letter, length) for letter, length in lengths.items() if isinstance(length, int) and length > 1)
    if math.prod(length for _, length in axes) == frame_count:
        return axes
    # An interrupted acquisition has fewer frames than it declares. R marks frames that have no known neighbors.
    return (("R", frame_count),) if frame_count > 1 and any(letter != "Z" for letter, _ in axes) else ()


def is_signed_16_bit(fields: Mapping[str, Any], dtype: DType) -> bool:
    """Return whether the samples are int16 values that ImageJ stored as uint16 with an offset of 32768."""
    return dtype == np.uint16 and all(fields.get(key) == value for key, value in _SIGNED_CALIBRATION.items())


def read_properties(fields: Mapping[str, Any], dtype: DType) -> tuple[tuple[tuple[str, Any], ...], list[str]]:
    """Return the properties that the writer preserves, as hashable values, and the names of the others."""
    properties, dropped_names = dict[str, Any](), []
    for key, value in fields.items():
        if key in _LAYOUT_KEYS or (key in _SIGNED_CALIBRATION and is_signed_16_bit(fields, dtype)):
            continue
        if key == "LUTs":
            properties[key] = tuple(table.tobytes() for table in np.asarray(value, np.uint8).reshape(-1, 768))
        elif key == "Labels":
            properties[key] = (value,) if isinstance(value, str) else tuple(value)
        elif key in ("Ranges", "Properties"):
            properties[key] = tuple(value.items() if isinstance(value, dict) else value)
        elif isinstance(value, str | int | float):
            properties[key] = value
        else:
            dropped_names.append(f"ImageJ {key}")
    if fields.get("channels", 1) == 1:
        properties.pop("mode", None)
    if properties.get("loop") is False:
        del properties["loop"]
    return tuple(properties.items()), dropped_names


def compute_physical_sizes(tiff: TiffMetadata) -> tuple[tuple[str, str], ...]:
    """Return ImageJ's spatial calibration and frame interval as attributes of OME's Pixels element."""
    properties, sizes = dict(tiff.imagej_properties), {}
    unit = properties.get("unit", {2: "inch", 3: "cm"}.get(tiff.resolution[2], "") if tiff.resolution else "")
    lengths = {"Z": properties.get("spacing")}
    if tiff.resolution or "unit" in properties:
        x, y = tiff.resolution[:2] if tiff.resolution else ((1, 1), (1, 1))
        lengths = {"X": x[1] / x[0], "Y": y[1] / y[0], **lengths}
    for letter, length in lengths.items():
        if isinstance(length, int | float) and length:
            name = _unescape_unicode(str(properties.get(f"{letter.lower()}unit", unit))).strip()
            sizes[f"PhysicalSize{letter}"] = str(abs(length))
            sizes[f"PhysicalSize{letter}Unit"] = _OME_LENGTH_UNITS.get(name, "reference frame")
    time_unit = _OME_TIME_UNITS.get(_unescape_unicode(str(properties.get("tunit", "sec"))))
    if properties.get("finterval") and time_unit:
        sizes |= {"TimeIncrement": str(properties["finterval"]), "TimeIncrementUnit": time_unit}
    return tuple(sizes.items())


def _unescape_unicode(text: str) -> str:
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), text)


def supports_layout(axes: FrameAxes, samples: int, dtype: DType) -> bool:
    """Return whether ImageJ can open frames along `axes` that have `samples` per pixel of type `dtype`."""
    letters = "".join(letter for letter, _ in axes)
    is_supported_type = dtype.name in ("uint8", "uint16", "int16", "float32") if samples == 1 else dtype == np.uint8
    return is_supported_type and samples in (1, 3) and re.fullmatch("T?Z?C?", letters) is not None


def select_properties(
    tiff: TiffMetadata, frame_count: int, dtype: DType, is_rescaled: bool
) -> tuple[tuple[str, Any], ...]:
    """Return the properties that are valid for `frame_count` frames of type `dtype`.

    A display range applies to any type on the same scale, but a calibration function only to the file's type.
    """
    return tuple(
        (key, value)
        for key, value in tiff.imagej_properties
        if dtype.name == tiff.source_dtype
        or not (_CALIBRATION_KEY.fullmatch(key) or (is_rescaled and key in _RANGE_KEYS))
        if tiff.source_shape[:1] == (frame_count,) or key not in _PER_FRAME_KEYS
    )


def format_description(tiff: TiffMetadata, axes: FrameAxes, frame_count: int) -> str:
    """Return the text of the ImageDescription tag."""
    fields: dict[str, Any] = {"ImageJ": "1.11a", "images": frame_count}
    fields |= {_AXIS_KEYS[letter]: length for letter, length in reversed(axes)}
    fields |= {"hyperstack": True} if axes else {}
    fields |= {key: value for key, value in tiff.imagej_properties if key not in _BINARY_KEYS}
    return "".join(f"{key}={_format_value(value)}\n" for key, value in fields.items())


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", str(value))


def encode_binary_tags(tiff: TiffMetadata) -> Iterator[Any]:
    """Yield the IJMetadata tags of a little-endian file."""
    fields = {key: value for key, value in tiff.imagej_properties if key in _BINARY_KEYS}
    if "LUTs" in fields:
        fields["LUTs"] = [np.frombuffer(table, np.uint8).reshape(3, 256) for table in fields["LUTs"]]
    if "Labels" in fields:
        fields["Labels"] = list(fields["Labels"])
    if "Properties" in fields:
        fields["Properties"] = dict(fields["Properties"])
    yield from tifffile.imagej_metadata_tag(fields, "<")
