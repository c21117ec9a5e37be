"""Image readers return the stored samples, and writers scale them only where the format requires it."""

import pickle
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from support import assert_arrays_equal, generate_random_array, load_array, run_cli

from cudatool.core.diagnostics import CudatoolWarning
from cudatool.core.errors import InputError, OutputError
from cudatool.io.document import ReadOptions, WriteOptions
from cudatool.io.images.format_conversion import convert_for_format
from cudatool.io.images.pillow_adapter import convert_pillow_image
from cudatool.io.images.png.chunks import END_CHUNK, SIGNATURE, encode_chunk
from cudatool.io.metadata import Metadata, TiffMetadata
from cudatool.io.reader import read_file
from cudatool.io.writer import write_file

pytestmark = pytest.mark.usefixtures("working_directory")
NODATA_TAG = 42113


def read_metadata(path):
    return read_file(path, ReadOptions()).metadata


def write_nodata_tiff(samples, nodata, **arguments):
    tifffile.imwrite("in.tif", samples, extratags=[(NODATA_TAG, "s", 0, nodata)], **arguments)


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 3)], ids=str)
@pytest.mark.parametrize(("depth", "dtype"), [(2, "u1"), (4, "u1"), (6, "u1"), (10, "u2"), (12, "u2"), (24, "u4")])
def test_packed_tiff_round_trips_with_its_depth(depth, dtype, shape):
    samples = generate_random_array(shape, dtype) % 2**depth
    tifffile.imwrite("in.tif", samples, bitspersample=depth, photometric="rgb" if len(shape) == 3 else "minisblack")
    assert_arrays_equal(load_array("in.tif"), samples)
    assert read_metadata("in.tif").white_level == 2**depth - 1
    run_cli("convert in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert file.pages.first.bitspersample == depth
        assert_arrays_equal(file.asarray(), samples)


@pytest.mark.parametrize("compression", [5, 8, 32773])
def test_compressed_packed_tiff_preserves_depth(compression):
    frames = generate_random_array((2, 400, 401), "u2") % 4096
    metadata = Metadata(is_stack=True, white_level=4095, tiff=TiffMetadata(compression=compression))
    write_file("out.tif", "tiff", frames, metadata, WriteOptions())
    with tifffile.TiffFile("out.tif") as file:
        assert {(page.bitspersample, page.compression) for page in file.pages} == {(12, compression)}
    assert_arrays_equal(load_array("out.tif", frame="all"), frames)


@pytest.mark.parametrize("variant", [2, 3, 5, 6])
@pytest.mark.parametrize("maxval", [1, 100, 1000, 4095])
def test_pnm_round_trips_with_its_maxval(variant, maxval):
    samples = np.array([[0, maxval // 4, maxval]], "u2" if maxval > 255 else "u1")
    samples = np.dstack([samples] * 3) if variant in (3, 6) else samples
    binary = samples.astype(samples.dtype.newbyteorder(">")).tobytes()
    raster = binary if variant > 3 else " ".join(map(str, samples.flat)).encode()
    Path("in.pnm").write_bytes(b"P%d 3 1 %d#note\n%b" % (variant, maxval, raster))
    assert_arrays_equal(load_array("in.pnm"), samples)
    run_cli("convert in.pnm out.pnm")
    assert Path("out.pnm").read_bytes() == b"P%d\n#note\n3 1\n%d\n%b" % (5 + (variant in (3, 6)), maxval, binary)
    run_cli("convert in.pnm out.tif")
    assert_arrays_equal(load_array("out.tif"), samples * 255 if maxval == 1 else samples)


@pytest.mark.parametrize("content", [b"P1 3 2 010\n1 1 0", b"P4 3 2\n\x40\xc0"])
def test_pbm_is_black_and_white(content):
    Path("in.pbm").write_bytes(content)
    assert_arrays_equal(load_array("in.pbm"), np.uint8([[255, 0, 255], [0, 0, 255]]))


@pytest.mark.parametrize("raster", ["1 2   ", "1 2 101", "1 2 -3"])
def test_invalid_ascii_samples_are_rejected(raster):
    Path("in.pgm").write_text(f"P2 3 1 100\n{raster}")
    with pytest.raises(InputError):
        load_array("in.pgm")


@pytest.mark.parametrize(
    ("suffix", "expected"), [("png", np.uint16([[0, 16004, 65535]])), ("bmp", np.uint8([[0, 62, 255]]))]
)
def test_white_level_is_scaled_for_other_formats(suffix, expected):
    Path("in.pgm").write_text("P2 3 1 4095 0 1000 4095")
    run_cli(f"convert in.pgm out.{suffix}")
    assert_arrays_equal(load_array(f"out.{suffix}"), expected)


def test_samples_above_the_white_level_are_never_clipped():
    samples, metadata = np.uint16([[0, 5000]]), Metadata(white_level=4095)
    with pytest.raises(OutputError, match="--overflow saturate"):
        write_file("out.png", "png", samples, metadata, WriteOptions())
    for format in ("tiff", "pgm"):
        with pytest.warns(CudatoolWarning, match="reach 5000"):
            write_file("out", format, samples, metadata, WriteOptions())
        assert_arrays_equal(load_array("out"), samples)


def test_white_is_zero_scan_is_inverted_within_its_depth():
    tifffile.imwrite("in.tif", np.uint16([[0, 1000]]), bitspersample=12, photometric="miniswhite")
    assert_arrays_equal(load_array("in.tif"), np.uint16([[4095, 3095]]))


@pytest.mark.parametrize(
    ("dtype", "flavor"), [("f4", "imagej"), ("u1", "imagej"), ("u2", "imagej"), ("u2", "ome"), ("f4", "generic")]
)
def test_inverted_lookup_table_is_a_display_setting(dtype, flavor):
    samples = np.array([[0, 100]], dtype)
    tifffile.imwrite("in.tif", samples, photometric="miniswhite", kind=flavor)
    run_cli("convert in.tif in.tif")
    assert_arrays_equal(load_array("in.tif"), samples)
    with tifffile.TiffFile("in.tif") as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.MINISWHITE
    run_cli("convert in.tif out.png --rescale")
    assert load_array("out.png")[0, 1] == 0


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_imagej_colormap_is_a_display_setting(dtype):
    samples, colormap = np.array([[0, 100]], dtype), generate_random_array((3, 256), "u1").astype("u2") * 256
    tifffile.imwrite("in.tif", samples, kind="imagej", colormap=colormap)
    run_cli("convert in.tif in.tif")
    assert_arrays_equal(load_array("in.tif"), samples)
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.pages.first.colormap, colormap)


def test_imagej_signed_16_bit_is_read_as_int16():
    calibration = {"cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite("in.tif", np.uint16([[31768, 0, 65535]]), kind="imagej", metadata=calibration)
    expected = np.int16([[-1000, -32768, 32767]])
    assert_arrays_equal(load_array("in.tif"), expected)
    run_cli("convert in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.asarray(), expected)
        assert "cf" not in file.imagej_metadata


def test_imagej_calibration_function_is_preserved_but_not_applied():
    calibration, samples = {"cf": 0, "c0": -1024.0, "c1": 0.5}, np.uint16([[0, 2048]])
    tifffile.imwrite("in.tif", samples, kind="imagej", metadata=calibration)
    assert "calibration function" in run_cli("convert in.tif in.tif").stderr
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.asarray(), samples)
        assert calibration.items() <= file.imagej_metadata.items()


@pytest.mark.parametrize("colors", [2, 4, 200])
@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_no_image_reads_palette_indices(suffix, colors):
    indices, palette = generate_random_array((6, 7), "u1") % colors, generate_random_array((colors, 3), "u1")
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    image.save(f"in.{suffix}", optimize=False)
    assert_arrays_equal(load_array(f"in.{suffix}", image=False), indices)
    assert_arrays_equal(load_array(f"in.{suffix}"), palette[indices])
    assert_arrays_equal(convert_pillow_image(image, keep_indices=True), indices)


@pytest.mark.parametrize("suffix", ["png", "gif", "tif"])
def test_no_image_reads_the_indices_of_every_frame(suffix):
    indices = generate_random_array((3, 6, 7), "u1") % 8
    first, *rest = images = [Image.fromarray(frame) for frame in indices]
    for image in images:
        image.putpalette(generate_random_array((8, 3), "u1").tobytes())
    first.save(f"in.{suffix}", save_all=True, append_images=rest, optimize=False)
    assert_arrays_equal(load_array(f"in.{suffix}", image=False, frame="all"), indices)


@pytest.mark.parametrize(
    ("dtype", "nodata", "expected_dtype"),
    [
        ("i2", "-9999", "f4"),
        ("u1", "255", "f4"),
        ("u2", "0", "f4"),
        ("i4", "-2147483648", "f8"),
        ("f4", "-9999.9", "f4"),
        ("f4", "-3.4028234663852886e+38", "f4"),
        ("f8", "nan", "f8"),
    ],
)
def test_nodata_is_nan_and_round_trips(dtype, nodata, expected_dtype):
    samples = np.array([[1, float(nodata), 3]]).astype(dtype)
    write_nodata_tiff(samples, nodata)
    assert_arrays_equal(load_array("in.tif"), np.array([[1, np.nan, 3]], expected_dtype))
    run_cli("convert in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert_arrays_equal(file.asarray(), samples)
        assert file.pages.first.tags.valueof(NODATA_TAG) == nodata


def test_nodata_type_does_not_depend_on_the_values():
    write_nodata_tiff(np.int16([[1, 2]]), "-9999")
    assert_arrays_equal(load_array("in.tif"), np.float32([[1, 2]]))


@pytest.mark.filterwarnings("error")
def test_omitted_tiles_of_a_sparse_file_are_missing():
    tiles = iter([np.ones((16, 16), "f4"), None])
    write_nodata_tiff(tiles, "-3.4028234663852886e+38", shape=(16, 32), dtype="f4", tile=(16, 16))
    assert_arrays_equal(load_array("in.tif"), np.hstack([np.ones((16, 16), "f4"), np.full((16, 16), np.nan, "f4")]))


def test_valid_result_that_equals_nodata_stays_valid():
    result = np.float32([[0, np.nan, 2]])
    write_file("out.tif", "tiff", result, Metadata(nodata="0", integer_dtype="uint8"), WriteOptions())
    assert_arrays_equal(load_array("out.tif"), result)


def test_nodata_index_of_a_palette_is_transparent():
    write_nodata_tiff(np.uint8([[1, 255]]), "255", colormap=np.full((3, 256), 0x0A00, "u2"))
    assert_arrays_equal(load_array("in.tif"), np.uint8([[[10, 10, 10, 255], [10, 10, 10, 0]]]))
    assert_arrays_equal(load_array("in.tif", image=False), np.float32([[1, np.nan]]))


def test_8_bit_nodata_image_converts_to_png():
    write_nodata_tiff(samples := np.uint8([[0, 7]]), "0")
    assert "nodata" in run_cli("convert in.tif out.png").stderr
    assert_arrays_equal(load_array("out.png"), samples)


@pytest.mark.parametrize("byteorder", "<>")
def test_georeferencing_is_preserved_on_the_same_grid(byteorder):
    tags = [(33550, "d", 3, (30, 20, 0)), (34735, "H", 4, (1, 1, 0, 0)), (34737, "s", 0, "WGS 84|")]
    tifffile.imwrite("in.tif", generate_random_array((4, 4), "f4"), extratags=tags, byteorder=byteorder)
    run_cli("convert in.tif in.tif")
    with tifffile.TiffFile("in.tif") as file:
        assert [file.pages.first.tags.valueof(tag[0]) for tag in tags] == [tag[3] for tag in tags]


@pytest.mark.parametrize("format", ["png", "tiff", "bmp", "gif", "pgm"])
def test_bool_mask_is_black_and_white(format):
    write_file("out", format, np.array([[False, True]]), Metadata(), WriteOptions())
    assert_arrays_equal(load_array("out"), np.uint8([[0, 255]]))


def test_no_image_reads_stored_values_of_4_bit_png():
    header = encode_chunk(b"IHDR", (2).to_bytes(4) + (1).to_bytes(4) + bytes([4, 0, 0, 0, 0]))
    Path("in.png").write_bytes(
        SIGNATURE + header + encode_chunk(b"IDAT", imagecodecs.zlib_encode(b"\0\x5f")) + END_CHUNK
    )
    assert load_array("in.png").tolist() == [[85, 255]]
    assert load_array("in.png", image=False).tolist() == [[5, 15]]


def test_bmp_over_4_gib_is_an_output_error():
    with pytest.raises(OutputError, match="too large for BMP"):
        convert_for_format(np.broadcast_to(np.uint8(0), (40_000, 40_000, 3)), "bmp", Metadata(), False)


def test_metadata_is_hashable_and_picklable():
    fields = {
        "axes": "CYX",
        "LUTs": [generate_random_array((3, 256), "u1")] * 2,
        "Labels": ["a", "b"],
        "Properties": {"key": "1"},
    }
    tifffile.imwrite(
        "in.tif", generate_random_array((2, 5, 6), "u2"), kind="imagej", resolution=(2, 3), metadata=fields
    )
    metadata = read_file("in.tif", ReadOptions(frame="all")).metadata
    assert {pickle.loads(pickle.dumps(metadata))} == {metadata}


@pytest.mark.parametrize(("dtype", "nodata"), [("i2", "-9999"), ("u1", "0"), ("u2", "65535")])
def test_integer_array_is_written_with_its_nodata_tag(dtype, nodata):
    samples = np.array([[1, int(nodata), 3]], dtype)
    write_file("out.tif", "tiff", samples, Metadata(nodata=nodata), WriteOptions())
    with tifffile.TiffFile("out.tif") as file:
        assert_arrays_equal(file.asarray(), samples)
        assert file.pages.first.tags.valueof(NODATA_TAG) == nodata
    assert_arrays_equal(load_array("out.tif"), np.float32([[1, np.nan, 3]]))


def test_integer_nodata_warns_in_png_and_is_excluded_from_rescale():
    samples, metadata = np.uint16([[1, 9999, 3]]), Metadata(nodata="9999")
    with pytest.warns(CudatoolWarning, match="written as 9999"):
        write_file("out.png", "png", samples, metadata, WriteOptions())
    with pytest.warns(CudatoolWarning, match="NaN"):
        write_file("out.png", "png", samples, metadata, WriteOptions(rescale=True))
    assert_arrays_equal(load_array("out.png"), np.uint16([[0, 0, 65535]]))


def test_error_for_floats_in_png_suggests_both_depths():
    np.save("in.npy", np.float32([[0.25, 1000.25]]))
    message = run_cli("convert in.npy out.png", status=1).stderr
    for options, expected in {
        "--overflow saturate": np.uint8([[0, 255]]),
        "--dtype uint16 --overflow saturate": np.uint16([[0, 1000]]),
    }.items():
        assert f"{options} for {8 * expected.itemsize} bits" in message
        run_cli(f"convert in.npy out.png {options}")
        assert_arrays_equal(load_array("out.png"), expected)
    assert "uint16" not in run_cli("convert in.npy out.jpg", status=1).stderr
