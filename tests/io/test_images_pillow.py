"""Conversion of Pillow images of every mode to arrays."""

import numpy as np
import pytest
from PIL import Image
from support import assert_arrays_equal, generate_random_array, load_array

from cudatool.io.images.pillow_adapter import convert_pillow_image

pytestmark = pytest.mark.usefixtures("working_directory")


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB", "I", "F"])
def test_pillow_image_converts_to_same_pixels_as_its_file(mode):
    image = Image.fromarray(generate_random_array((6, 8, 3), "u1")).convert(mode)
    image.save("in.tif")
    assert_arrays_equal(convert_pillow_image(image), load_array("in.tif"))


@pytest.mark.parametrize(
    ("mode", "value", "expected"),
    [
        ("RGBa", (50, 25, 0, 51), np.uint8([250, 125, 0, 51])),
        ("La", (50, 51), np.uint8([250, 51])),
        ("RGBX", (1, 2, 3, 0), np.uint8([1, 2, 3])),
        ("HSV", (0, 255, 255), np.uint8([255, 0, 0])),
        ("I", -100_000, np.int32(-100_000)),
        *((mode, 1000, np.uint16(1000)) for mode in ("I;16", "I;16B", "I;16L")),
    ],
)
def test_modes_without_a_file_format_are_converted(mode, value, expected):
    assert_arrays_equal(convert_pillow_image(Image.new(mode, (1, 1), value)), np.array([[expected]]))
