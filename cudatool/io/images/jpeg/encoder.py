"""Encodes a JPEG with libjpeg-turbo. The pixels are those that Pillow would write, but the GIL is released."""

import imagecodecs
import numpy as np

from cudatool.core.arrays import Array
from cudatool.core.geometry import ceil_div, round_up
from cudatool.core.threads import get_core_count, map_in_threads
from cudatool.io.images.jpeg.segments import END_OF_IMAGE_BYTES, START_OF_SCAN, encode_segment, find_segment

_SEQUENTIAL_FRAME_MARKERS, _DEFINE_RESTART_INTERVAL, _FIRST_RESTART_MARKER = (0xC0, 0xC1), 0xDD, 0xD0
_STRIP_PIXELS = 1 << 19
_SUBSAMPLING_NAMES = {(1, 1): "444", (2, 1): "422", (1, 2): "440", (2, 2): "420"}


def encode_jpeg(pixels: Array, quality: int, subsampling: tuple[int, int] = (2, 2)) -> memoryview:
    """Encode `pixels`, which are rows x columns x 1 or 3, without metadata.

    A large image is encoded as strips in parallel, which changes the bytes of the file but none of its pixels.
    """
    rows, cols, channels = pixels.shape
    subsampling_name = _SUBSAMPLING_NAMES[subsampling] if channels == 3 else None

    def encode_strip(strip: Array) -> memoryview:
        strip = np.ascontiguousarray(strip if channels == 3 else strip[..., 0])
        return memoryview(imagecodecs.jpeg8_encode(strip, quality, subsampling=subsampling_name))

    if rows * cols < 8 * _STRIP_PIXELS:
        return encode_strip(pixels)
    mcu_cols, mcu_rows = (8 * factor if channels == 3 else 8 for factor in subsampling)  # of a minimum coded unit
    strip_rows = round_up(ceil_div(_STRIP_PIXELS, cols), mcu_rows)
    strips = (pixels[top : top + strip_rows] for top in range(0, rows, strip_rows))
    with map_in_threads(encode_strip, strips, get_core_count()) as encoded_strips:
        return _join_strips(list(encoded_strips), rows, strip_rows // mcu_rows * ceil_div(cols, mcu_cols))


def _join_strips(strips: list[memoryview], rows: int, mcus_per_strip: int) -> memoryview:
    """Join JPEGs that have the same tables. A restart marker resets a decoder to the state in which each one began."""
    first = strips[0]
    frame_offset, scan_offset = find_segment(first, _SEQUENTIAL_FRAME_MARKERS), find_segment(first, (START_OF_SCAN,))
    data_offset = scan_offset + 2 + int.from_bytes(first[scan_offset + 2 : scan_offset + 4])
    parts: list[bytes | memoryview] = [first[: frame_offset + 5], rows.to_bytes(2)]
    parts.append(first[frame_offset + 7 : scan_offset])
    parts += [encode_segment(_DEFINE_RESTART_INTERVAL, mcus_per_strip.to_bytes(2)), first[scan_offset:-2]]
    for index, strip in enumerate(strips[1:]):
        parts += [bytes([0xFF, _FIRST_RESTART_MARKER + index % 8]), strip[data_offset:-2]]
    return memoryview(b"".join([*parts, END_OF_IMAGE_BYTES]))
