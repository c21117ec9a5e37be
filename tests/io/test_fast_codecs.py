"""Direct calls of the native codecs give the same results as Pillow and tifffile."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms
from support import assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_subprocess

import cudatool
from cudatool.io.images.jpeg.reader import decode_jpeg
from cudatool.io.images.tiff.reader import decode_first_lzw_page
from cudatool.io.images.webp import decode_still_webp

pytestmark = pytest.mark.usefixtures("working_directory")
PIXELS = generate_random_array((37, 53, 4), "u1")


@pytest.mark.parametrize(
    ("format", "mode", "arguments"),
    [
        *(("jpeg", "RGB", {"subsampling": subsampling, "progressive": subsampling == 1}) for subsampling in range(3)),
        ("jpeg", "RGB", {"keep_rgb": True}),
        ("jpeg", "L", {}),
        *(("webp", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)),
    ],
    ids=str,
)
def test_native_decoders_match_pillow(format, mode, arguments):
    Image.fromarray(PIXELS).convert(mode).save("a", format, **arguments)
    with Image.open("a") as image:
        decode = decode_jpeg if format == "jpeg" else decode_still_webp
        assert_arrays_equal(decode(Path("a").read_bytes() + b"trailer", image), np.asarray(image))


def test_truncated_jpeg_is_detected_despite_thumbnail_end_marker():
    Image.new("L", (1, 1)).save(thumbnail := io.BytesIO(), "jpeg")
    Image.fromarray(PIXELS[..., :3]).save("a.jpg", comment=thumbnail.getvalue())
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes()[:-200])
    assert "truncated" in run_cli("gray a.jpg b.png", 1).stderr


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [1, 60, 100])
def test_jpeg_encoder_output_matches_pillow_bytes(channels, quality):
    pixels = PIXELS[..., :3] if channels == 3 else PIXELS[..., 0]
    profile = (
        {"icc_profile": ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()} if channels == 3 else {}
    )
    Image.fromarray(pixels).save("in.png", dpi=(254, 127), **profile)
    run_cli(f"convert in.png actual.jpg --quality {quality}")
    subsampling = {"subsampling": "4:4:4"} if quality == 100 else {}
    Image.fromarray(pixels).save("expected.jpg", quality=quality, dpi=(254, 127), **profile, **subsampling)
    assert Path("actual.jpg").read_bytes() == Path("expected.jpg").read_bytes()


@pytest.mark.parametrize("arguments", [{}, {"predictor": True, "byteorder": ">"}, {"tile": (16, 32)}], ids=str)
@pytest.mark.parametrize(("shape", "dtype"), [((37, 53), "u2"), ((37, 53, 3), "u1"), ((37, 53), "i2")], ids=str)
def test_lzw_fast_path_decodes_stored_samples(arguments, shape, dtype):
    tifffile.imwrite(
        "a.tif",
        pixels := generate_random_array(shape, dtype),
        compression="lzw",
        extratags=[(274, "H", 1, 3)],
        **arguments,
    )
    with tifffile.TiffFile("a.tif") as file:
        assert_arrays_equal(
            decode_first_lzw_page(Path("a.tif").read_bytes(), file.pages[0]), pixels.reshape(37, 53, -1)
        )
    np.testing.assert_array_equal(load_array("a.tif"), pixels[::-1, ::-1])


def test_unknown_tiff_tags_produce_no_libtiff_warning():
    tifffile.imwrite("a.tif", PIXELS[..., 0], compression="lzw", extratags=[(65001, "s", 0, "x")])
    assert run_cli_subprocess("info a.tif").stderr == ""


@pytest.mark.parametrize("quality", [1, 95])
@pytest.mark.parametrize("shape", [(2111, 2503), (2111, 2503, 3), (65, 65500), (65500, 65, 3)])
def test_jpeg_encoded_in_strips_matches_pillow_pixels(working_directory, shape, quality):
    cudatool.write("actual.jpg", pixels := generate_random_array(shape, "u1"), quality=quality)
    Image.fromarray(pixels).save("expected.jpg", quality=quality)
    assert b"\xff\xd3" in Path("actual.jpg").read_bytes()
    assert np.array_equal(Image.open("actual.jpg"), Image.open("expected.jpg"))
