"""A result is rounded or clipped only where the user or the output format requires it."""

import operator

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import assert_arrays_equal, generate_random_array, get_kernel_names, load_array, run_cli, run_cli_json

import cudatool

pytestmark = [
    pytest.mark.usefixtures("working_directory"),
    pytest.mark.filterwarnings("ignore:--device cpu runs NumPy"),
]

OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
SOBEL = np.array([[1, 0, -1], [2, 0, -2], [1, 0, -1]])
SEPIA = np.array([[0.393, 0.349, 0.272], [0.769, 0.686, 0.534], [0.189, 0.168, 0.131]])


def save_image(path, pixels):
    tifffile.imwrite(path, pixels) if path.endswith(".tif") else cudatool.write(path, pixels, image=True)
    return pixels


def count_out_of_range(values, highest=255):
    return int(np.count_nonzero((np.rint(values) < 0) | (np.rint(values) > highest)))


@pytest.mark.parametrize(("output", "dtype"), [("out.npy", "f8"), ("out.csv", "f8"), ("out.tif", "f4")])
def test_division_of_16_bit_images_keeps_fractions(any_device, output, dtype):
    save_image("a.tif", np.uint16([[400, 900, 1400]]))
    save_image("flat.tif", np.full((1, 3), 1000, "u2"))
    run_cli(f"divide a.tif flat.tif {output} --device {any_device} --verify")
    assert_arrays_equal(load_array(output), np.array([[0.4, 0.9, 1.4]], dtype))


def test_dark_frame_subtraction_keeps_the_mean_of_a_faint_signal(working_directory):
    rng = np.random.default_rng(0)
    (working_directory / "frames").mkdir()
    frame = save_image("frames/1.tif", rng.normal(103, 7, (64, 64)).astype("u2"))
    dark = save_image("dark.tif", rng.normal(100, 7, (64, 64)).astype("u2"))
    save_image("frames/2.tif", dark + 50)
    run_cli("subtract --out-dir clean --with dark.tif frames --device cpu")
    assert_arrays_equal(load_array("clean/1.tif"), frame.astype("i4") - dark)
    assert_arrays_equal(load_array("clean/2.tif"), np.full((64, 64), 50, "i4"))


@pytest.mark.parametrize(
    ("name", "dtype", "expected_dtype"),
    [
        ("add", "u1", "u2"),
        ("subtract", "u1", "i2"),
        ("multiply", "u1", "u2"),
        ("divide", "u1", "f8"),
        ("add", "i2", "i4"),
        ("multiply", "u2", "u4"),
        ("multiply", "u4", "u8"),
        ("subtract", "u4", "i8"),
    ],
)
@pytest.mark.parametrize("kernel", get_kernel_names("add"))
def test_an_array_output_holds_every_true_value(any_device, kernel, name, dtype, expected_dtype):
    a, b = (
        save_image("a.tif", generate_random_array((9, 21), dtype)),
        save_image("b.tif", generate_random_array((9, 21), dtype, 1) | 1),
    )
    expected = OPERATORS[name](a.astype(expected_dtype), b.astype(expected_dtype))
    run_cli(f"{name} a.tif b.tif out.npy --device {any_device} --kernel {kernel} --verify")
    assert_arrays_equal(load_array("out.npy"), expected)
    in_python = getattr(cudatool, name)(
        cudatool.read("a.tif"), Image.fromarray(b) if dtype == "u1" else b, device="cpu"
    )
    assert_arrays_equal(in_python.array, expected)


def test_an_array_minus_an_image_is_not_clipped():
    np.save("a.npy", np.uint16([[1, 9]]))
    save_image("b.tif", np.uint16([[5, 5]]))
    run_cli("subtract a.npy b.tif out.npy --device cpu")
    assert_arrays_equal(load_array("out.npy"), np.int32([[-4, 4]]))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("increment a.tif out.tif --by -10", np.int32([[-10, 65525]])),
        ("increment a.tif out.tif --by 0.5", np.float32([[0.5, 65535.5]])),
        ("multiply a.tif 1.5 out.tif", np.float32([[0, 98302.5]])),
        ("multiply a.tif 100000 out.tif", np.int64([[0, 6553500000]])),
        ("subtract a.tif 10 out.tif --abs", np.uint16([[10, 65525]])),
        ("increment a.tif out.tif --by -10 --overflow saturate", np.uint16([[0, 65525]])),
        ("multiply a.tif 1.5 out.npy --image", np.uint16([[0, 65535]])),
        ("add a.tif 2 out.npy --overflow wrap", np.uint16([[2, 1]])),
    ],
)
def test_a_number_widens_deep_pixels_unless_the_user_keeps_their_type(any_device, arguments, expected):
    save_image("a.tif", np.uint16([[0, 65535]]))
    run_cli(f"{arguments} --device {any_device} --verify")
    assert_arrays_equal(load_array(next(token for token in arguments.split() if token.startswith("out."))), expected)


@pytest.mark.parametrize(("scale", "dtype"), [(1, "i4"), (0.125, "f4"), (10**6, "i8")])
def test_convolution_of_a_deep_tiff_keeps_falling_edges(any_device, scale, dtype):
    pixels = save_image("a.tif", generate_random_array((12, 20), "u2"))
    cudatool.write("sobel.csv", SOBEL * scale)
    run_cli(f"convolve a.tif sobel.csv out.tif --device {any_device} --verify")
    assert_arrays_equal(load_array("out.tif"), ndimage.convolve(pixels.astype(float), SOBEL * scale).astype(dtype))


@pytest.mark.parametrize(("path", "dtype", "output"), [("a.tif", "u2", "out.tif"), ("a.png", "u1", "out.npy")])
def test_a_blur_of_sparse_counts_keeps_their_sum(any_device, path, dtype, output):
    counts = np.zeros((24, 24), dtype)
    counts[12, 12] = 1
    save_image(path, counts)
    for option in ("--sigma 2", "--radius 2"):
        run_cli(f"blur {path} {output} {option} --device {any_device} --verify")
        assert load_array(output).sum() == pytest.approx(1)


def test_means_keep_their_type_in_an_integer_image_format_and_on_request():
    pixels = save_image("a.png", generate_random_array((5, 6, 3), "u2"))
    expected = (pixels.astype("i8") @ [21, 72, 7] / 100).astype("f4")
    run_cli("gray a.png out.tif --device cpu")
    np.testing.assert_allclose(load_array("out.tif"), expected, rtol=2e-7, strict=True)
    for arguments in ("out.png", "out.tif --overflow saturate", "out.npy --image"):
        run_cli(f"gray a.png {arguments} --device cpu")
        assert_arrays_equal(load_array(arguments.split()[0]), (pixels.astype("i8") @ [21, 72, 7] // 100).astype("u2"))
    blurred = cudatool.blur(cudatool.read("a.png"), sigma=1, device="cpu")
    cudatool.write("python.png", blurred)
    assert_arrays_equal(load_array("python.png"), np.rint(blurred.array).astype("u2"))


@pytest.mark.parametrize("memory", ["", "--max-memory 3K"])
@pytest.mark.parametrize("kernel", get_kernel_names("add"))
@pytest.mark.parametrize(
    ("arguments", "compute"),
    [
        ("add a.png b.png", operator.add),
        ("subtract a.png b.png", operator.sub),
        ("multiply a.png 1.5", lambda a, b: a * 1.5),
        ("increment --by -70 a.png", lambda a, b: a - 70),
        ("gray --weights 1,1,-1 a.png", lambda a, b: a @ [1, 1, -1]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_8_bit_pixels_saturate_and_the_report_counts_them(any_device, arguments, compute, kernel, memory):
    a, b = (
        save_image("a.png", generate_random_array((23, 41, 3), "u1")),
        save_image("b.png", generate_random_array((23, 41, 3), "u1", 1)),
    )
    exact = compute(a.astype(int), b.astype(int))
    record = run_cli_json(f"{arguments} out.png --device {any_device} --kernel {kernel} {memory}")
    assert_arrays_equal(load_array("out.png"), np.rint(exact).clip(0, 255).astype("u1"))
    assert record["options"]["clipped"] == count_out_of_range(exact) > 0


@pytest.mark.parametrize("options", ["", "--max-memory 5K", "--max-memory 9K --steps 2 --border wrap", "--repeat 2"])
@pytest.mark.parametrize("kernel", get_kernel_names("convolve"))
def test_a_convolution_counts_each_clipped_sample_once(any_device, kernel, options):
    expected, clipped_count = save_image("a.png", generate_random_array((40, 50, 3), "u1")).astype(int), 0
    cudatool.write("sobel.csv", SOBEL)
    for _ in range(2 if "--steps" in options else 1):
        exact = ndimage.convolve(expected, SOBEL[..., None], mode="wrap" if "wrap" in options else "reflect")
        expected, clipped_count = exact.clip(0, 255), clipped_count + count_out_of_range(exact)
    record = run_cli_json(f"convolve a.png sobel.csv out.png --device {any_device} --kernel {kernel} {options}")
    assert_arrays_equal(load_array("out.png"), expected.astype("u1"))
    assert record["options"]["clipped"] == clipped_count


def test_the_text_report_shows_the_count():
    save_image("a.png", np.uint8([[1, 200, 250]]))
    assert "clipped 2 of 3 samples" in run_cli("multiply a.png 2 out.jpg --device cpu").stderr
    save_image("b.png", np.uint8([[130]]))
    assert "clipped 3 samples" in run_cli("multiply --out-dir out --with 2 a.png b.png --device cpu").stderr


@pytest.mark.parametrize("channel_count", [3, 4])
@pytest.mark.parametrize("options", ["", "--verify"])
def test_a_color_matrix_gives_an_8_bit_image(any_device, channel_count, options):
    pixels = save_image("a.png", generate_random_array((7, 9, channel_count), "u1"))
    weights = SEPIA + 1e-7  # no result is a tie
    np.save("sepia.npy", weights)
    exact = np.dstack([pixels[..., :3] @ weights, pixels[..., 3:]])
    record = run_cli_json(f"matmul a.png sepia.npy out.png --device {any_device} {options}")
    assert_arrays_equal(load_array("out.png"), np.rint(exact).clip(0, 255).astype("u1"))
    assert record["options"]["clipped"] == count_out_of_range(exact) > 0
    product = cudatool.matmul(cudatool.read("a.png"), weights, device=any_device)
    np.testing.assert_allclose(product.array, exact, rtol=1e-14)
    with pytest.warns(cudatool.CudatoolWarning, match=f"{count_out_of_range(exact)} of"):
        cudatool.write("python.png", product)
    assert_arrays_equal(load_array("python.png"), load_array("out.png"))


def test_a_product_of_gray_images_is_a_matrix():
    pixels = save_image("a.png", generate_random_array((6, 6), "u1")).astype("i4")
    run_cli("matmul a.png a.png out.tif --device cpu")
    assert_arrays_equal(load_array("out.tif"), pixels @ pixels)


@pytest.mark.parametrize(
    ("arguments", "saturated"),
    [
        ("subtract a.png 1000", np.uint16([[0, 400, 59000]])),
        ("add a.png a.png", np.uint16([[800, 2800, 65535]])),
        ("divide a.png 1000", np.uint16([[0, 1, 60]])),
        ("convert float.tif", np.uint8([[0, 101, 255]])),
        ("transpose float.tif", np.uint8([[0], [101], [255]])),
        ("multiply float.tif 2", np.uint8([[0, 201, 255]])),
        ("convert signed.tif", np.uint16([[0, 100, 3000]])),
    ],
)
def test_deep_data_that_a_format_cannot_hold_needs_saturate(working_directory, arguments, saturated):
    save_image("a.png", np.uint16([[400, 1400, 60000]]))
    save_image("float.tif", np.float32([[-5, 100.6, 300]]))
    save_image("signed.tif", np.int16([[-5, 100, 3000]]))
    assert "--overflow saturate" in run_cli(f"{arguments} out.png", 1).stderr
    assert not (working_directory / "out.png").exists()
    run_cli(f"{arguments} out.png --overflow saturate")
    assert_arrays_equal(load_array("out.png"), saturated)


def test_a_deep_result_keeps_its_depth_whatever_its_values():
    save_image("a.png", np.uint16([[1000, 1001]]))
    run_cli("subtract a.png 1000 out.png --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint16([[0, 1]]))


def test_rescale_spreads_the_true_result():
    save_image("a.png", np.uint8([[0, 100, 200]]))
    run_cli("subtract a.png 100 out.png --rescale --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint8([[0, 128, 255]]))
    run_cli("add a.png a.png out.png --rescale --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint8([[0, 128, 255]]))
    save_image("deep.png", np.uint16([[0, 100, 400]]))
    run_cli("subtract deep.png 100 out.png --rescale --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint16([[0, 16384, 65535]]))


@pytest.mark.parametrize("values", [[2, 4, -9999], [1, 4, -9999]])
def test_the_type_of_a_result_with_nodata_does_not_depend_on_its_values(values):
    tifffile.imwrite("a.tif", np.int16([values]), extratags=[(42113, "s", 0, "-9999")])
    run_cli("multiply a.tif 0.5 out.tif --device cpu")
    assert tifffile.imread("out.tif").dtype == np.float32
    assert_arrays_equal(load_array("out.tif"), np.float32([[values[0] / 2, 2, np.nan]]))


def test_12_bit_pixels_are_scaled_only_for_a_format_that_needs_it(working_directory):
    (working_directory / "a.pgm").write_bytes(b"P2 2 1 4095 1000 4095\n")
    run_cli("add a.pgm 5 out.tif --device cpu")
    assert load_array("out.tif").tolist() == [[1005, 4100]]
    assert "0 to 4095" in run_cli("add a.pgm 5 out.png --device cpu", 1).stderr
    run_cli("add a.pgm 5 out.png --overflow saturate --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint16([[round(1005 * 65535 / 4095), 65535]]))
    cudatool.write("python.png", cudatool.subtract(cudatool.read("a.pgm"), 5, device="cpu"))
    run_cli("subtract a.pgm 5 out.png --device cpu")
    assert_arrays_equal(load_array("python.png"), load_array("out.png"))


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "i8", "u8"])
@pytest.mark.parametrize("source_dtype", ["f2", "f4", "f8"])
def test_convert_rounds_and_clamps_floats(dtype, source_dtype):
    info = np.iinfo(dtype)
    np.save("a.npy", np.array([-np.inf, -0.4, 0.5, 1.5, 99.75, np.nan, np.inf], source_dtype))
    expected = np.array([info.min, 0, 0, 2, 100, 0, info.max], dtype)
    assert run_cli_json(f"convert a.npy out.npy --dtype {dtype} --overflow saturate")["options"]["clipped"] == 3
    assert_arrays_equal(load_array("out.npy"), expected)
    assert_arrays_equal(cudatool.convert(np.load("a.npy"), dtype=dtype, overflow="saturate").array, expected)


def test_saturate_applies_an_integer_dtype_to_the_result_of_other_types(device):
    unit, expected = np.float32([-0.5, 0.25, 0.5, 2]), np.uint8([0, 64, 128, 255])
    options = {"dtype": "uint8", "overflow": "saturate"}
    assert_arrays_equal(cudatool.multiply(unit, 255, device=device, **options).array, expected)
    assert_arrays_equal(cudatool.multiply(cudatool.to_device(unit, device), 255, **options).array.get(), expected)
    assert_arrays_equal(
        cudatool.subtract(np.int32([300, -9]), np.int32([290, 1]), device=device, **options).array, np.uint8([10, 0])
    )
    assert_arrays_equal(cudatool.add(np.int8([100]), np.int8([100]), device=device, **options).array, np.uint8([200]))
    assert_arrays_equal(
        cudatool.matmul(np.uint8([[20]]), np.uint8([[20, 2]]), device=device, **options).array, np.uint8([[255, 40]])
    )


def test_write_saturates_only_on_request():
    values = np.array([[-1, 0.6, 300]])
    with pytest.raises(cudatool.OutputError, match="overflow"):
        cudatool.write("out.png", values)
    with pytest.warns(cudatool.CudatoolWarning, match="2 of 3"):
        cudatool.write("out.png", values, overflow="saturate")
    assert_arrays_equal(load_array("out.png"), np.uint8([[0, 1, 255]]))


@pytest.mark.parametrize("options", ["--dtype int32", "--dtype int16 --overflow saturate"])
def test_nodata_survives_an_integer_dtype(options):
    tifffile.imwrite("a.tif", np.float32([[5, -9999]]), extratags=[(42113, "s", 0, "-9999")])
    run_cli(f"convert a.tif out.tif {options}")
    assert_arrays_equal(tifffile.imread("out.tif"), np.array([[5, -9999]], options.split()[1]))
    np.testing.assert_array_equal(load_array("out.tif"), [[5, np.nan]])


def test_8_bit_pixels_with_a_nodata_tag_saturate_in_an_image_format():
    tifffile.imwrite("a.tif", np.uint8([[0, 101, 200]]), extratags=[(42113, "s", 0, "0")])
    run_cli("multiply a.tif 1.5 out.png --device cpu")
    assert_arrays_equal(load_array("out.png"), np.uint8([[0, 152, 255]]))


@pytest.mark.parametrize("value", [100, 400])
def test_png_depth_follows_the_image_type_and_not_its_values(value):
    save_image("signed.tif", np.int32([[value]]))
    run_cli("convert signed.tif out.png")
    assert_arrays_equal(load_array("out.png"), np.uint16([[value]]))
    save_image("a.png", np.uint8([[value // 2]]))
    run_cli("multiply a.png 2 out.png --dtype float32 --device cpu", status=int(value > 255))
    assert load_array("out.png").dtype == ("u2" if value > 255 else "u1")


def test_results_of_masks_are_black_and_white():
    np.save("a.npy", np.array([[True, True, False]]))
    np.save("b.npy", np.array([[True, False, False]]))
    save_image("gray.png", np.uint8([[200, 100, 50]]))
    for arguments, expected in {
        "multiply a.npy b.npy": [255, 0, 0],
        "add a.npy b.npy": [255, 255, 0],
        "subtract b.npy a.npy": [0, 0, 0],
        "gray a.npy": [255, 255, 0],
        "multiply a.npy gray.png": [200, 100, 0],
    }.items():
        run_cli(f"{arguments} out.png --device cpu")
        assert_arrays_equal(load_array("out.png"), np.uint8([expected]))


def test_blur_of_a_deep_array_gives_fractions_in_python_too():
    np.save("a.npy", counts := np.uint16([[0, 1, 1], [0, 0, 1]]))
    run_cli("blur a.npy out.npy --device cpu")
    assert_arrays_equal(cudatool.blur(counts, device="cpu").array, np.load("out.npy"))
    assert np.load("out.npy")[0, 0] == 0.25
