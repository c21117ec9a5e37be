"""Missing scan data and chroma subsampling."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

from cudatool.core.errors import InputError
from cudatool.io.images.jpeg.encoder import encode_jpeg

pytestmark = pytest.mark.usefixtures("working_directory")
PIXELS = generate_random_array((64, 80, 3), "u1")
START_OF_SCAN, END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"


def encode_with_pillow(mode="RGB", **arguments):
    Image.fromarray(PIXELS).convert(mode).save(stream := io.BytesIO(), "jpeg", **arguments)
    return stream.getvalue()


def load_content(content):
    Path("in.jpg").write_bytes(content)
    return load_array("in.jpg")


def get_luma_sampling(path):
    with Image.open(path) as image:
        return image.layer[0][1:3]


HARMLESS_CHANGES = {
    "none": lambda content: content,
    "extraneous header bytes": lambda content: content.replace(START_OF_SCAN, b"abc" + START_OF_SCAN, 1),
    "unknown JFIF version": lambda content: content.replace(b"JFIF\0\x01", b"JFIF\0\x03", 1),
}


@pytest.mark.parametrize("change", HARMLESS_CHANGES)
@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("arguments", [{}, {"progressive": True}, {"restart_marker_rows": 1}], ids=str)
def test_missing_scan_data_is_an_error_and_harmless_warnings_are_not(change, mode, arguments):
    original = encode_with_pillow(mode, **arguments)
    content = HARMLESS_CHANGES[change](original)
    assert_arrays_equal(
        load_content(content), np.asarray(Image.open(io.BytesIO(original)).convert("L" if mode == "L" else "RGB"))
    )
    with pytest.raises(InputError, match="truncated"):
        load_content(content[:-200] + END_OF_IMAGE)


def test_extraneous_bytes_after_the_scan_are_harmless():
    content = encode_with_pillow()
    assert_arrays_equal(load_content(content[:-2] + bytes(40) + END_OF_IMAGE), load_content(content))


def test_missing_restart_interval_is_an_error():
    content = encode_with_pillow(restart_marker_rows=1)
    with pytest.raises(InputError, match="scan data"):
        load_content(content[: content.index(b"\xff\xd0")] + content[content.index(b"\xff\xd1") :])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_missing_scan_data_in_a_tiff_is_an_error(mode):
    Image.fromarray(PIXELS).convert(mode).save("in.tif", compression="jpeg")
    assert load_array("in.tif").shape[:2] == PIXELS.shape[:2]
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        page = file.pages.first
        file.filehandle.seek(page.dataoffsets[0] + page.databytecounts[0] // 2)
        file.filehandle.write(END_OF_IMAGE)
    with pytest.raises(InputError, match="scan data"):
        load_array("in.tif")


def test_missing_progressive_scan_is_an_error():
    content = encode_with_pillow(progressive=True)
    with pytest.raises(InputError, match="scans are missing"):
        load_content(content[: content.rindex(START_OF_SCAN)] + END_OF_IMAGE)


@pytest.mark.parametrize(("subsampling", "factors"), [("4:4:4", (1, 1)), ("4:2:2", (2, 1)), ("4:2:0", (2, 2))])
def test_subsampling_follows_the_input_below_quality_100(subsampling, factors):
    Path("in.jpg").write_bytes(encode_with_pillow(subsampling=subsampling))
    for command, expected in (("convert", factors), ("transpose", factors[::-1]), ("convert --quality 100", (1, 1))):
        run_cli(f"{command} in.jpg out.jpg")
        assert get_luma_sampling("out.jpg") == expected


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (1, 2)])
def test_strips_are_joined_for_every_subsampling(monkeypatch, subsampling):
    pixels = generate_random_array((203, 77, 3), "u1")
    expected = load_content(encode_jpeg(pixels, 90, subsampling))
    monkeypatch.setattr("cudatool.io.images.jpeg.encoder._STRIP_PIXELS", 1500)
    content = bytes(encode_jpeg(pixels, 90, subsampling))
    assert b"\xff\xd1" in content
    assert_arrays_equal(load_content(content), expected)
