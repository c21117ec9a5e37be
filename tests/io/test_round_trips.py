"""Every writable format reads back the array that was written."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import load_array

from cudatool.core.arrays import NUMBER_TYPES, REAL_TYPES
from cudatool.io.document import WriteOptions
from cudatool.io.formats import FORMATS, IMAGE_FORMATS
from cudatool.io.metadata import Metadata
from cudatool.io.writer import write_file

pytestmark = pytest.mark.usefixtures("working_directory")

SEPARATELY_TESTED_FORMATS = ("bin", "safetensors")
# The types and channel counts that each format stores exactly.
LOSSLESS_FORMATS = {
    "png": (["u1", "u2"], [1, 2, 3, 4]),
    "tiff": (REAL_TYPES, [1, 2, 3, 4]),
    "webp": (["u1"], [3]),
    "bmp": (["u1"], [1, 3]),
    "gif": (["u1"], [1, 3]),
    "pnm": (["u1", "u2"], [1, 3]),
    "pgm": (["u1", "u2"], [1]),
    "ppm": (["u1", "u2"], [3]),
}


def write_and_read(array, format, **options):
    write_file(f"file.{format}", format, array, Metadata(), WriteOptions(**options))
    return load_array(f"file.{format}")


@pytest.mark.parametrize(
    "format", [format for format in FORMATS if format not in (*IMAGE_FORMATS, *SEPARATELY_TESTED_FORMATS)]
)
@given(array=arrays(st.sampled_from(NUMBER_TYPES), array_shapes(min_dims=2, max_dims=2, min_side=0, max_side=5)))
def test_matrix_formats_round_trip(format, array):
    decoded = write_and_read(array, format)
    assert decoded.shape == array.shape
    if array.size:
        assert decoded.dtype.kind.replace("u", "i") == array.dtype.kind.replace("u", "i")
        with np.errstate(invalid="ignore"):  # signaling NaNs
            for part in (np.real, np.imag):
                np.testing.assert_array_equal(part(decoded), part(array))


@pytest.mark.parametrize("format", LOSSLESS_FORMATS)
@settings(max_examples=40)
@given(data=st.data())
def test_lossless_image_formats_round_trip(format, data):
    dtype, channels = (data.draw(st.sampled_from(choices)) for choices in LOSSLESS_FORMATS[format])
    shape = data.draw(array_shapes(min_dims=2, max_dims=2, max_side=7))
    pixels = data.draw(arrays(dtype, shape if channels == 1 else (*shape, channels)))
    np.testing.assert_array_equal(write_and_read(pixels, format, quality=100), pixels, strict=True)


@given(color=arrays("u1", 3))
def test_jpeg_round_trip_error_is_bounded(color):
    assert abs(write_and_read(np.tile(color, (9, 9, 1)), "jpeg").astype(int) - color).max() <= 3


def test_every_image_format_is_covered():
    assert {*LOSSLESS_FORMATS, "jpeg"} == set(IMAGE_FORMATS)


def test_vector_is_written_as_a_column(working_directory):
    assert write_and_read(np.float32([1, 0.1]), "csv").shape == (2, 1)
    assert (working_directory / "file.csv").read_text() == "1.0\n0.10000000149011612\n"
