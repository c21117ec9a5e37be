"""Stacks, bands, tags and truncation in TIFF files."""

import io
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import Base
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

from cudatool.core.diagnostics import CudatoolWarning
from cudatool.core.errors import InputError
from cudatool.io.document import ReadOptions, WriteOptions
from cudatool.io.images.format_conversion import convert_for_format
from cudatool.io.metadata import Metadata
from cudatool.io.reader import read_file
from cudatool.io.writer import write_file

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("error::cudatool.core.diagnostics.CudatoolWarning"),
]

GRAY = generate_random_array((6, 8), "u1")
STACK = generate_random_array((6, 16, 32), "u2")


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        ((6, 16, 32), {"imagej": True, "truncate": True}),
        ((6, 16, 32), {"imagej": True, "truncate": True, "byteorder": ">"}),
        ((3, 2, 16, 32), {"imagej": True, "truncate": True}),
        ((3, 2, 16, 32), {"imagej": True}),
        ((3, 2, 16, 32), {"truncate": True}),
        ((6, 16, 32), {"truncate": True, "bigtiff": True, "rowsperstrip": 4}),
        ((6, 16, 32), {"volumetric": True}),
        ((6, 16, 32), {"volumetric": True, "tile": (4, 16, 16), "compression": "lzw"}),
    ],
)
def test_all_frames_of_a_stack_are_found(shape, arguments):
    tifffile.imwrite("in.tif", STACK.reshape(shape), photometric="minisblack", **arguments)
    assert "6 pages or frames" in run_cli("transpose in.tif in.tif", status=1).stderr
    assert "--force" in run_cli("transpose in.tif in.tif --frame 0", status=1).stderr
    assert_arrays_equal(np.stack([load_array("in.tif", frame=frame) for frame in range(6)]), STACK)


@pytest.mark.parametrize(
    "arguments",
    [{"description": '{"shape": [6, 16, 32]}'}, {"extratags": [(33628, "I", 2, (0, 0)), (33629, "2I", 6, [1] * 12)]}],
    ids=["only a shape", "MetaMorph"],
)
def test_shaped_and_metamorph_single_directory_stacks_are_read(arguments):
    tifffile.imwrite("in.tif", STACK[0], metadata=None, **arguments)
    Path("in.tif").write_bytes(Path("in.tif").read_bytes() + STACK[1:].tobytes())
    run_cli("transpose in.tif out.npy --frame 5")
    assert_arrays_equal(load_array("out.npy"), STACK[5].T)


def test_color_and_palette_stacks_are_read():
    color, palette = generate_random_array((5, 6, 8, 3), "u1"), generate_random_array((3, 256), "u1")
    tifffile.imwrite("in.tif", color, imagej=True, truncate=True)
    assert_arrays_equal(load_array("in.tif", frame=4), color[4])
    tifffile.imwrite("in.tif", color[..., 0], imagej=True, truncate=True, colormap=palette.astype("u2") * 256)
    assert_arrays_equal(load_array("in.tif", frame=4), color[4, ..., 0])


def test_truncated_stack_is_rejected_and_stale_description_warns():
    tifffile.imwrite("in.tif", STACK, imagej=True, truncate=True)
    Path("truncated.tif").write_bytes(Path("in.tif").read_bytes()[:-2000])
    assert "truncated" in run_cli("gray truncated.tif out.tif --frame 0", status=1).stderr
    Image.fromarray(GRAY).save("one.tif", description="ImageJ=1.54f\nimages=6\n")
    with pytest.warns(CudatoolWarning, match="declares 6 frames"):
        assert_arrays_equal(load_array("one.tif"), GRAY)


@pytest.mark.parametrize("is_pyramid", [False, True])
def test_subifds_are_frames_unless_reduced(is_pyramid):
    with tifffile.TiffWriter("in.tif") as file:
        file.write(STACK[0], subifds=2)
        for frame in STACK[1:3]:
            file.write(frame, subfiletype=int(is_pyramid))
    assert_arrays_equal(load_array("in.tif", frame=None if is_pyramid else 2), STACK[0 if is_pyramid else 2])


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(("bands", "photometric"), [(2, "minisblack"), (4, "minisblack"), (4, "rgb")])
@pytest.mark.parametrize("last_value", ["unspecified", "unassalpha"])
def test_alpha_follows_extra_samples_tag(dtype, bands, photometric, last_value):
    pixels = generate_random_array((6, 8, bands), dtype)
    extras = ["unspecified"] * (bands - 2) * (photometric != "rgb") + [last_value]
    tifffile.imwrite("in.tif", pixels, photometric=photometric, planarconfig="contig", extrasamples=extras)
    write_file(
        "out.tif",
        "tiff",
        pixels,
        read_file("in.tif", ReadOptions()).metadata.strip_descriptive_fields(),
        WriteOptions(),
    )
    for document in (read_file(name, ReadOptions()) for name in ("in.tif", "out.tif")):
        assert_arrays_equal(document.array, pixels)
        assert document.metadata.has_alpha == (last_value == "unassalpha")


def test_data_band_is_not_treated_as_alpha():
    pixels, metadata = np.uint8([[[10, 20, 30, 0]]]), Metadata(has_alpha=False)
    with pytest.warns(CudatoolWarning, match="last band was dropped"):
        assert convert_for_format(pixels, "jpeg", metadata, False)[0].tolist() == [[[10, 20, 30]]]
    with pytest.warns(CudatoolWarning, match="marked as alpha"):
        assert_arrays_equal(convert_for_format(pixels, "png", metadata, False)[0], pixels)
    assert convert_for_format(pixels, "tiff", metadata, True)[0].tolist() == [[[85, 170, 255, 0]]]


@pytest.mark.parametrize(
    ("arguments", "content_name"),
    [
        ({"extratags": [(42112, "s", 0, "<GDALMetadata/>")]}, "GDAL metadata"),
        ({"extratags": [(33550, "d", 3, (30, 30, 0))]}, "geo-referencing"),
        ({"metadata": {"spacing": 0.5}}, "description"),
    ],
)
def test_dropped_tags_warn_and_prevent_overwrite(arguments, content_name):
    tifffile.imwrite("in.tif", GRAY.astype("f4"), **arguments)
    assert content_name in run_cli("transpose in.tif out.tif -q").stderr
    assert "--force" in run_cli("transpose in.tif in.tif", status=1).stderr
    assert_arrays_equal(tifffile.imread("out.tif"), GRAY.astype("f4").T)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("arguments", [{}, {"imagej": True}, {"description": "a cat", "metadata": None}])
def test_description_is_preserved_unless_it_declares_the_shape(dtype, arguments):
    tifffile.imwrite("in.tif", GRAY.astype(dtype), **arguments)
    assert "warning" not in run_cli("transpose in.tif in.tif -q").stderr
    with tifffile.TiffFile("in.tif") as file:
        assert file.pages.first.description == arguments.get("description", "")


@pytest.mark.parametrize("byte_order", "<>")
def test_bigtiff_tags_are_preserved(byte_order):
    tags = [(Base.Make, "s", 0, "Camera")]
    tifffile.imwrite("in.tif", GRAY, bigtiff=True, byteorder=byte_order, resolution=(100, 300), extratags=tags)
    run_cli("transpose in.tif out.tif")
    with Image.open("out.tif") as image:
        assert (image.info["dpi"], image.getexif()[Base.Make]) == ((300, 100), "Camera")


def write_with_truncated_last_segment(content, count):
    stream = io.BytesIO(content)
    with tifffile.TiffFile(stream) as file:
        *others, last_value = file.pages.first.databytecounts
        file.pages.first.tags[325 if file.pages.first.is_tiled else 279].overwrite(
            [*others, max(last_value - count, 0)]
        )
    Path("truncated.tif").write_bytes(stream.getvalue())
    return "truncated.tif"


@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (16, 16)}])
@pytest.mark.parametrize("codec", [None, "lzw", "zlib", "packbits", "zstd", "jpeg", "jpegxr"])
def test_truncated_segment_never_decodes_to_wrong_pixels(codec, layout):
    for seed in range(8):
        pixels = np.random.default_rng(seed).integers(0, 256, (32, 32), "u1")
        tifffile.imwrite("in.tif", pixels, compression=codec, **layout)
        expected, content = load_array("in.tif"), Path("in.tif").read_bytes()
        for count in (1, 2, 3):  # these may remove only the end code
            try:
                truncated = load_array(write_with_truncated_last_segment(content, count))
            except InputError:
                continue
            assert_arrays_equal(truncated, expected)
        for count in (20, 10_000):
            with pytest.raises(InputError):
                load_array(write_with_truncated_last_segment(content, count))


@pytest.mark.parametrize("codec", ["group3", "group4", "tiff_ccitt"])
def test_truncated_fax_strip_is_rejected(codec):
    Image.fromarray(STACK[0] > 30_000).save("in.tif", compression=codec)
    assert_arrays_equal(load_array("in.tif") > 0, STACK[0] > 30_000)
    with pytest.raises(InputError, match="incomplete"):
        load_array(write_with_truncated_last_segment(Path("in.tif").read_bytes(), 40))


@pytest.mark.parametrize(
    "pixels",
    [
        generate_random_array((32, 32), "u1"),
        generate_random_array((90, 90), "u2"),
        generate_random_array((32, 32), "u1") > 99,
    ],
)
def test_lzw_end_code_is_optional(pixels):
    Image.fromarray(pixels).save("in.tif", compression="tiff_lzw")
    expected = load_array("in.tif")
    assert_arrays_equal(load_array(write_with_truncated_last_segment(Path("in.tif").read_bytes(), 1)), expected)


def test_strip_removes_descriptive_metadata_but_not_alpha_flag():
    assert Metadata(b"icc", (72, 72), b"exif", has_alpha=False).strip_descriptive_fields() == Metadata(has_alpha=False)
