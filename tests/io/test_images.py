"""Reading and writing images in all formats: depth, alpha, orientation, frames and damaged files."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import IFD, Base
from support import assert_arrays_equal, compute_pmpp_gray, generate_random_array, load_array, run_cli

imagecodecs = pytest.importorskip("imagecodecs")
pytestmark = pytest.mark.usefixtures("working_directory")

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PIXELS = generate_random_array((6, 8, 3), "u1")


def test_gray_preserves_16_bit_values():
    Image.fromarray(np.uint16([[0, 1000, 65535]])).save("in.png")
    run_cli("gray in.png out.png")
    assert np.asarray(Image.open("out.png")).tolist() == [[0, 1000, 65535]]


@pytest.mark.parametrize("name", ["in.png", "in.tif", "raw.ppm", "ascii.ppm"])
def test_gray_preserves_depth_of_16_bit_color(name):
    pixel = np.uint16([[[1000, 2000, 3000]]])
    Path("in.png").write_bytes(imagecodecs.png_encode(pixel))
    tifffile.imwrite("in.tif", pixel, photometric="rgb", byteorder=">", compression="lzw")
    Path("raw.ppm").write_bytes(b"P6\n# a comment\n1 1\n65535\n" + pixel.astype(">u2").tobytes())
    Path("ascii.ppm").write_text("P3 1 1 65535\n1000 2000 3000\n")
    run_cli(f"gray {name} out.png")
    assert_arrays_equal(imagecodecs.imread("out.png"), np.uint16([[1860]]))


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_transparent_palette_entry_becomes_alpha(suffix):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([255, 0, 0, 0, 255, 0])
    image.save(f"in.{suffix}", transparency=0)
    run_cli(f"gray in.{suffix} out.png")
    assert np.asarray(Image.open("out.png")).tolist() == [[[53, 0], [183, 255]]]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_orientation_is_applied_and_not_written_back(orientation, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    Image.fromarray(PIXELS).save(f"in.{suffix}", exif=exif)
    run_cli(f"gray in.{suffix} out.png")
    with Image.open(f"in.{suffix}") as source, Image.open("out.png") as result:
        assert_arrays_equal(np.asarray(result), compute_pmpp_gray(np.asarray(ImageOps.exif_transpose(source))))
        assert Base.Orientation not in result.getexif()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_metadata_is_preserved_where_valid_for_the_result(suffix):
    exif = Image.Exif()
    exif.update(
        {Base.Orientation: 6, Base.Make: "Camera", IFD.Exif: {Base.ISOSpeedRatings: 200, Base.ExifImageWidth: 8}}
    )
    Image.fromarray(PIXELS).save("in.jpg", icc_profile=SRGB, dpi=(100, 300), exif=exif)

    def run_and_read_metadata(command, *options):
        run_cli([command, "in.jpg", f"out.{suffix}", *options])
        with Image.open(f"out.{suffix}") as image:
            dpi, tags = tuple(round(float(value)) for value in image.info.get("dpi", ())), image.getexif()
            return image.info.get("icc_profile"), dpi, tags.get(Base.Make), dict(tags.get_ifd(IFD.Exif))

    assert run_and_read_metadata("gray") == (None, (300, 100), "Camera", {Base.ISOSpeedRatings: 200})
    assert run_and_read_metadata("transpose") == (SRGB, (100, 300), "Camera", {Base.ISOSpeedRatings: 200})
    profile, dpi, make, _ = run_and_read_metadata("transpose", "--strip")
    assert (profile, make, 300 in dpi) == (None, None, False)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bit_color_preserves_metadata(suffix):
    tags = [(Base.Make, "s", 0, "Camera")]
    tifffile.imwrite(
        "in.tif", generate_random_array((6, 8, 3), "u2"), iccprofile=SRGB, resolution=(100, 300), extratags=tags
    )
    run_cli(f"transpose in.tif out.{suffix}")
    with Image.open(f"out.{suffix}") as image:
        assert (image.info["icc_profile"], image.getexif()[Base.Make]) == (SRGB, "Camera")
        assert [round(float(value)) for value in image.info["dpi"]] == [300, 100]


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_is_converted_to_rgb(suffix):
    Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save(f"red.{suffix}")
    run_cli(f"gray red.{suffix} out.npy")
    assert np.load("out.npy").shape == (8, 8)
    assert abs(np.load("out.npy").astype(int) - 53).max() <= 1


@pytest.mark.parametrize(
    ("stored", "arguments", "expected"),
    [
        (np.uint16([[0, 65535]]), {"photometric": "miniswhite"}, [[65535, 0]]),
        (np.uint8([[0, 255]]), {"photometric": "miniswhite"}, [[255, 0]]),
        (np.array([[False, True]]), {"photometric": "miniswhite"}, [[255, 0]]),
        (np.uint16([[[1]], [[2]], [[3]]]), {"photometric": "rgb", "planarconfig": "separate"}, [[[1, 2, 3]]]),
        (np.uint8([[[50, 25, 0, 51]]]), {"photometric": "rgb", "extrasamples": [1]}, [[[250, 125, 0, 51]]]),
        (np.uint16([[[0, 65535, 65535, 0]]]), {"photometric": "separated"}, [[[65535, 0, 0]]]),
        (np.uint16([[1, 2]]), {"extratags": [(274, "H", 1, 6)]}, [[1], [2]]),
        (np.float32([[-1.5, 1e9]]), {}, [[-1.5, 1e9]]),
        (np.int16([[-5, 7]]), {"tile": (16, 16)}, [[-5, 7]]),
    ],
)
def test_tiff_samples_follow_photometric_interpretation(stored, arguments, expected):
    tifffile.imwrite("in.tif", stored, **arguments)
    assert load_array("in.tif").tolist() == expected


@pytest.mark.parametrize("name", ["in.tif", "in.gif", "in.png", "in.webp", "in.pgm"])
def test_multi_frame_file_requires_frame_option(name):
    first, *rest = frames = [Image.new("L", (4, 3), level) for level in (10, 20, 30)]
    if name == "in.pgm":
        Path(name).write_bytes(b"".join(b"P5 4 3 255\n" + frame.tobytes() for frame in frames))
    else:
        first.save(name, save_all=True, append_images=rest, lossless=True)
    assert "3 pages or frames; select one with --frame" in run_cli(f"gray {name} out.npy", status=1).stderr
    assert "0 to 2" in run_cli(f"gray {name} out.npy --frame 3", status=1).stderr
    assert load_array(name, frame=1).flat[0] == 20
    assert "--force" in run_cli(f"transpose {name} {name} --frame 1", status=1).stderr


def test_mpo_previews_and_tiff_thumbnails_are_not_frames():
    Image.new("L", (8, 8), 10).save("in.jpg", "mpo", save_all=True, append_images=[Image.new("L", (8, 8), 200)])
    assert load_array("in.jpg")[0, 0] == 10
    with tifffile.TiffWriter("in.tif") as file:
        file.write(PIXELS[::2, ::2], subfiletype=1)
        file.write(PIXELS)
    assert_arrays_equal(load_array("in.tif"), PIXELS)


def test_input_format_is_detected_by_content_and_suffix_is_case_insensitive():
    Image.fromarray(PIXELS).save("in.csv", "png")
    run_cli("transpose in.csv OUT.TIFF")
    assert Image.open("OUT.TIFF").format == "TIFF"


def test_lossy_format_conversion_warns():
    np.save("in.npy", np.uint16([[[257 * 100, 0, 0, 65535], [0, 0, 0, 0]]]))
    warnings = run_cli("transpose in.npy out.bmp --image -q").stderr
    assert ("scaled to 8" in warnings, "composited over a white" in warnings) == (True, True)
    assert load_array("out.bmp").tolist() == [[[100, 0, 0]], [[255, 255, 255]]]
    np.save("in.npy", generate_random_array((40, 40, 3), "u1"))
    assert "256 colors" in run_cli("transpose in.npy out.gif -q").stderr


@pytest.mark.parametrize("values", [[-1, 0, 4], [0.0, 0.1, 0.5], [0, 20_000, 100_000]])
def test_png_requires_rescale_for_unrepresentable_values(values):
    np.save("in.npy", np.array([values]))
    assert "--rescale" in run_cli("gray in.npy out.png", status=1).stderr
    run_cli("gray in.npy out.png --rescale")
    assert load_array("out.png").tolist() == [[0, 51, 255]]


def test_arrays_and_images_are_interchangeable():
    Path("in.csv").write_text("0,300\n1,2\n")
    run_cli("transpose in.csv out.png")
    assert run_cli("matmul out.png out.png").stdout == "300,2\n600,304\n"


def test_add_warns_for_images_of_different_depths():
    Image.fromarray(np.uint8([[200]])).save("a.png")
    Image.fromarray(np.uint16([[1000]])).save("b.png")
    result = run_cli("add a.png b.png -q")
    assert (result.stdout, "uint8 and uint16" in result.stderr) == ("1200\n", True)


def test_quality_and_compression_change_file_size():
    run_cli("gen in.png --size 64")
    for suffix, small, large in (("jpg", "--quality 10", ""), ("png", "--compression 9", "--compression 0")):
        run_cli(f"transpose in.png small.{suffix} {small}")
        run_cli(f"transpose in.png large.{suffix} {large}")
        assert Path(f"small.{suffix}").stat().st_size < Path(f"large.{suffix}").stat().st_size
    assert "--quality has no effect" in run_cli("gray in.png out.png --quality 50 -q").stderr


def encode_random_image(format):
    stream = io.BytesIO()
    Image.fromarray(generate_random_array((40, 40, 3), "u1")).save(stream, format)
    return stream.getvalue()


def create_png_with_declared_size(rows, cols=40):
    png = encode_random_image("png")
    header = b"IHDR" + struct.pack(">II", cols, rows) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize("format", ["png", "jpeg", "tiff", "webp", "bmp", "gif", "ppm"])
@pytest.mark.parametrize("fraction", [0.02, 0.7])
def test_truncated_image_is_rejected(format, fraction):
    content = encode_random_image(format)
    Path("in").write_bytes(content[: int(len(content) * fraction)])
    assert run_cli("gray in out.png", status=1).stderr.splitlines()[-1].startswith("error: in: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (create_png_with_declared_size(41), "truncated"),
        (create_png_with_declared_size(10_000, 10_000), "truncated"),
        (create_png_with_declared_size(50_000, 50_000), "--max-pixels"),
        (encode_random_image("png")[:3000] + b"\x00" + encode_random_image("png")[3001:], "checksum"),
        (b"P5 9000 9000 255\n", "truncated"),
        (b"\x00\x00\x00\x18ftypheic" + bytes(99), "HEIC"),
        (b"II*\x00\x10\x00\x00\x00CR\x02\x00", "camera raw"),
        (bytes(range(1, 256)), "not recognized"),
    ],
    ids=range(8),
)
def test_unreadable_file_error_names_the_cause(content, message):
    Path("in.png").write_bytes(content)
    assert message in run_cli("gray in.png out.png", status=1).stderr


def test_dng_is_rejected_as_camera_raw():
    tifffile.imwrite("in.dng", PIXELS, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    assert "camera raw" in run_cli("gray in.dng out.png", status=1).stderr


def test_max_pixels_limits_image_size():
    Image.fromarray(PIXELS).save("in.png")
    run_cli("gray in.png out.png --max-pixels 48")
    assert "--max-pixels" in run_cli("gray in.png out.png --max-pixels 47", status=1).stderr
