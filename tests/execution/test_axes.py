"""Channels, frames and time points keep their meaning, and an array whose axes are ambiguous is refused."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_json

import cudatool

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore:--device cpu runs NumPy"),
]

BOX = np.full((3, 3), 1 / 9)


def save_hyperstack(path, axes, lengths, flavor):
    stack = generate_random_array((*lengths, 10, 12), "f4")
    tifffile.imwrite(path, stack, photometric="minisblack", metadata={"axes": axes + "YX"}, **{flavor: True})
    return stack


@pytest.mark.parametrize(
    ("axes", "lengths", "flavor"),
    [("ZC", (5, 2), "imagej"), ("TZC", (2, 5, 2), "imagej"), ("TZ", (2, 5), "imagej"), ("CZT", (2, 5, 3), "ome")],
)
def test_a_volume_filter_stays_within_one_channel_and_time_point(any_device, axes, lengths, flavor):
    stack = save_hyperstack("in.tif", axes, lengths, flavor)
    depth_axis = axes.index("Z")
    sigmas = [*(0.8 * (letter == "Z") for letter in axes), 1.5, 1]
    run_cli(f"blur in.tif out.tif --frame all --sigma 0.8,1.5,1 --device {any_device} --verify")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == axes + "YX"
        np.testing.assert_allclose(file.asarray(), ndimage.gaussian_filter(stack, sigmas), atol=1e-6)
    in_python = cudatool.blur(cudatool.read("in.tif", frame="all"), sigma=(0.8, 1.5, 1), device=any_device)
    assert_arrays_equal(in_python.array, load_array("out.tif", frame="all"))

    np.save("weights.npy", weights := generate_random_array((3, 3, 3), "f4", 1))
    run_cli(f"convolve in.tif weights.npy out.npy --frame all --device {any_device}")
    window = weights.reshape([3 if axis == depth_axis else 1 for axis in range(len(axes))] + [3, 3])
    np.testing.assert_allclose(np.load("out.npy").reshape(stack.shape), ndimage.convolve(stack, window), atol=1e-5)


def test_constant_channels_of_a_hyperstack_stay_constant():
    stack = np.zeros((4, 2, 8, 8), "u2")
    stack[:, 0] = 1000
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    for option in ("--radius 1", "--sigma 2"):
        record = run_cli_json(f"blur in.tif out.tif --frame all --volume {option} --device cpu")
        np.testing.assert_array_equal(tifffile.imread("out.tif"), stack)
        assert record["output"]["shape"] == [8, 8, 8]


def test_the_result_has_the_axes_of_a_hyperstack_that_is_the_second_input():
    save_hyperstack("stack.tif", "ZC", (3, 2), "imagej")
    tifffile.imwrite("gain.tif", np.ones((10, 12), "f4"))
    run_cli("multiply gain.tif stack.tif out.tif --frame all --device cpu")
    with tifffile.TiffFile("out.tif") as file:
        assert file.series[0].axes == "ZCYX"


def test_a_time_series_is_not_a_volume():
    stack = save_hyperstack("in.tif", "T", (5,), "imagej")
    assert "no Z axis" in run_cli("blur in.tif out.npy --frame all --volume --sigma 1 --device cpu").stderr
    np.testing.assert_allclose(np.load("out.npy"), ndimage.gaussian_filter(stack, (0, 1, 1)), atol=1e-6)


def test_hyperstacks_with_different_axis_orders_are_not_combined():
    save_hyperstack("a.tif", "ZC", (3, 2), "ome")
    save_hyperstack("b.tif", "CZ", (2, 3), "ome")
    assert "Z=3 C=2" in run_cli("subtract a.tif b.tif out.npy --frame all", 1).stderr


def test_one_sigma_for_each_axis_of_an_image(any_device):
    values = generate_random_array((20, 30), "f4")
    result = cudatool.blur(values, sigma=(0.5, 3), device=any_device, max_memory="6K", verify=True)
    np.testing.assert_allclose(result.array, ndimage.gaussian_filter(values, (0.5, 3)), atol=1e-6)
    assert result.report.options["sigma"] == [0.5, 3]


@pytest.mark.parametrize("sigma", ["1,2,3,4", "1,x", "1,-1", "nan", "1,2 --volume"])
def test_invalid_sigmas_are_refused(sigma):
    assert "--sigma" in run_cli(f"blur --size 4x8x8x1 --sigma {sigma}", 2).stderr


@pytest.mark.parametrize("shape", [(8, 9, 2), (8, 9, 4), (5, 8, 9, 4)])
def test_blur_rejects_undeclared_alpha(shape):
    np.save("in.npy", values := abs(generate_random_array(shape, "f8")))
    assert "--no-image" in run_cli("blur in.npy out.npy --sigma 1", 1).stderr
    with pytest.raises(cudatool.InputError, match="image="):
        cudatool.blur(values)
    run_cli("blur in.npy out.npy --sigma 1 --no-image")
    np.testing.assert_allclose(np.load("out.npy"), ndimage.gaussian_filter(values, 1, axes=(-3, -2)))


def test_an_opaque_last_channel_needs_no_option():
    pixels = generate_random_array((8, 9, 4), "u1")
    pixels[..., 3] = 255
    assert_arrays_equal(
        cudatool.blur(pixels, device="cpu").array, cudatool.blur(pixels, image=False, device="cpu").array
    )


def test_writing_does_not_assume_alpha():
    np.save("bands.npy", bands := generate_random_array((8, 9, 4), "u1"))
    assert "--no-image" in run_cli("convert bands.npy out.jpg", 1).stderr
    with pytest.raises(cudatool.InputError, match="image="):
        cudatool.write("out.bmp", bands)
    run_cli("convert bands.npy bands.tif")
    run_cli("blur bands.tif out.tif --device cpu")
    assert_arrays_equal(load_array("out.tif"), cudatool.blur(bands, image=False, device="cpu").array)


@pytest.mark.parametrize("open_image", [Image.open, cudatool.read])
@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("name", "second"),
    [("convolve", BOX), ("transpose", None), ("subtract", generate_random_array((6, 7), "u1", 1)), ("gray", None)],
)
def test_function_result_equals_command_output(open_image, channel_count, name, second):
    cudatool.write("in.png", generate_random_array((6, 7, channel_count), "u1"))
    others = [] if second is None else [second]
    np.save("second.npy", BOX if second is None else second)
    run_cli(f"{name} in.png {'second.npy' * len(others)} out.npy --device cpu")
    assert_arrays_equal(getattr(cudatool, name)(open_image("in.png"), *others, device="cpu").array, np.load("out.npy"))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_pillow_image_gets_its_exif_orientation(suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(generate_random_array((8, 16, 3), "u1")).save(f"in.{suffix}", exif=exif)
    expected = cudatool.read(f"in.{suffix}")
    assert expected.shape == (16, 8, 3)
    assert_arrays_equal(cudatool.convert(Image.open(f"in.{suffix}")).array, expected)


def test_tables_from_read_are_aligned_by_label():
    Path("a.csv").write_text("city,x,y\nBonn,1,2\nUlm,3,4\n")
    Path("b.csv").write_text("city,y,x\nUlm,40,30\nBonn,20,10\n")
    with pytest.warns(cudatool.CudatoolWarning):
        a, b = cudatool.read("a.csv"), cudatool.read("b.csv")
    total = cudatool.add(cudatool.add(a, b, device="cpu"), b, device="cpu")
    assert total.array.tolist() == [[21, 42], [63, 84]]
    assert cudatool.add(a.T, b.T, device="cpu").array.tolist() == [[11, 33], [22, 44]]


def test_results_and_crops_of_an_image_are_images():
    Image.new("RGB", (9, 8), "red").save("red.png")
    pixels = cudatool.read("red.png")
    assert type(pixels) is np.ndarray
    for value in (pixels[1:-1, ::-2], pixels.swapaxes(0, 1), cudatool.blur(pixels, device="cpu")):
        colors = cudatool.convolve(value, BOX, device="cpu").array.reshape(-1, 3)
        np.testing.assert_allclose(colors, np.broadcast_to([255, 0, 0], colors.shape))
    for copy in (pixels.astype("f4"), np.asarray(Image.open("red.png"))):
        with pytest.raises(cudatool.InputError, match="image="):
            cudatool.convolve(copy, BOX, device="cpu")
    planes = pixels.transpose(2, 0, 1)
    assert_arrays_equal(cudatool.transpose(planes, device="cpu").array, planes.T.copy())


@pytest.mark.parametrize("options", ["", "--image", "--no-image"])
def test_gray_refuses_color_planes(options):
    np.save("planes.npy", generate_random_array((3, 20, 30), "u1"))
    assert "--axes 1,2,0" in run_cli(f"gray planes.npy out.npy {options}", 1).stderr


def test_gray_refuses_channels_that_are_separate_frames():
    save_hyperstack("in.tif", "ZC", (2, 3), "imagej")
    assert "3 channels" in run_cli("gray in.tif out.npy --frame all", 1).stderr


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "mtx", "safetensors"])
def test_a_column_and_a_row_broadcast_where_the_format_stores_the_shape(suffix):
    column, row = np.array([[1.0], [2], [3]]), np.array([[10.0, 20, 30]])
    cudatool.write(f"a.{suffix}", column)
    cudatool.write(f"b.{suffix}", row)
    run_cli(f"subtract a.{suffix} b.{suffix} out.npy --device cpu")
    assert_arrays_equal(np.load("out.npy"), column - row)


def test_text_row_and_column_combine_elementwise():
    Path("column.csv").write_text("1\n2\n3\n")
    Path("row.csv").write_text("10,20,30\n")
    assert run_cli("subtract column.csv row.csv --device cpu").stdout == "-9\n-18\n-27\n"
    difference = cudatool.subtract(cudatool.read("column.csv"), cudatool.read("row.csv"), device="cpu")
    assert difference.array.tolist() == [[-9], [-18], [-27]]
