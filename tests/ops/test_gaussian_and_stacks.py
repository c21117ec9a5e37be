"""Tests the Gaussian blur, and operations on stacks of frames."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import assert_arrays_equal, generate_random_array

import cudatool

pytestmark = pytest.mark.filterwarnings("ignore:--device cpu runs NumPy")

BORDERS = ("reflect", "nearest", "mirror", "wrap", "zero")
parametrize_gaussian_kernels = pytest.mark.parametrize("kernel", ["naive", "gaussian"])


def blur_with_scipy(pixels, sigma, border="reflect", axes=(0, 1)):
    return ndimage.gaussian_filter(pixels.astype(float), sigma, mode=border.replace("zero", "constant"), axes=axes)


@parametrize_gaussian_kernels
@settings(max_examples=10)
@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 7, 33, 90])] * 2, st.sampled_from([1, 3])),
    sigma=st.sampled_from([0, 0.3, 2, 5.9]),
    border=st.sampled_from(BORDERS),
    dtype=st.sampled_from(["u1", "i2", "f4", "f8"]),
)
def test_random_gaussians_match_scipy_with_and_without_chunks(any_device, kernel, shape, sigma, border, dtype):
    pixels = generate_random_array(shape, dtype)
    run_options = {"image": True, "sigma": sigma, "border": border, "device": any_device, "kernel": kernel}
    actual = cudatool.blur(pixels, verify=True, **run_options).array
    assert actual.dtype == dtype
    assert abs(actual - blur_with_scipy(pixels, sigma, border)).max() <= {"f4": 2e-6, "f8": 1e-14}.get(dtype, 0.5001)
    if min(shape[:2]) > 30 and sigma < 3:
        memory = pixels.nbytes + (pixels.size * 4 if kernel == "naive" else pixels.nbytes // 2)
        assert_arrays_equal(cudatool.blur(pixels, max_memory=memory + 1024, **run_options).array, actual)


@pytest.mark.parametrize("border", BORDERS)
def test_gaussian_matches_scipy_across_tile_boundaries_with_nan(device, border):
    pixels = generate_random_array((110, 500), "f4")
    pixels[0, 239], pixels[64, 499] = np.nan, np.inf
    actual = cudatool.blur(pixels, sigma=2, border=border, device=device)
    np.testing.assert_allclose(actual.array, blur_with_scipy(pixels, 2, border), atol=1e-6)
    assert actual.report.kernel == "gaussian"


@parametrize_gaussian_kernels
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 4), ("u2", 2)])
def test_gaussian_weights_colors_by_alpha(any_device, kernel, dtype, channels):
    pixels = generate_random_array((20, 70, channels), dtype)
    pixels[:, :20, -1] = 0
    alpha = blur_with_scipy(pixels[..., -1:], 1.5)
    colors = blur_with_scipy(pixels[..., :-1] * pixels[..., -1:].astype(float), 1.5) / np.where(alpha, alpha, np.inf)
    actual = cudatool.blur(pixels, sigma=1.5, image=True, device=any_device, kernel=kernel, verify=True).array
    assert abs(actual - np.dstack([colors, alpha])).max() <= 0.5001


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((3, 21, 37), "u1", {}),
        ((3, 21, 37, 3), "u1", {"radius": 5}),
        ((2, 40, 48), "u1", {"radius": 7}),
        ((3, 21, 37), "u2", {"radius": 3}),
        ((3, 9, 11, 4), "f4", {"radius": 2}),
        ((3, 21, 37), "u2", {"sigma": 1}),
    ],
    ids=str,
)
def test_a_stack_is_blurred_frame_by_frame(any_device, shape, dtype, options):
    frames, options = abs(generate_random_array(shape, dtype)), {**options, "image": True}
    expected = np.stack([cudatool.blur(frame, device="cpu", **options).array for frame in frames])
    np.testing.assert_allclose(cudatool.blur(frames, device=any_device, **options).array, expected, 1e-6, strict=True)


@pytest.mark.parametrize("shape", [(70, 333, 3), (41, 1024, 1), (35, 130, 4), (3, 2, 2)], ids=str)
@pytest.mark.parametrize("radius", [3, 7])
def test_paired_kernel_sums_do_not_overflow_16_bits(device, shape, radius):
    pixels = generate_random_array(shape, "u1")
    pixels[: shape[0] // 2] = 255
    assert cudatool.blur(pixels, radius=radius, image=False, device=device, verify=True).report.kernel == "paired"


@pytest.mark.parametrize("memory", [None, 30_000])
def test_volume_blur_matches_scipy(any_device, memory):
    volume, run_options = (
        generate_random_array((9, 20, 31), "u2"),
        {"volume": True, "image": True, "device": any_device, "max_memory": memory},
    )
    gaussian = cudatool.blur(volume, sigma=0.6, border="wrap", **run_options).array
    assert abs(gaussian - blur_with_scipy(volume, 0.6, "wrap", None)).max() <= 0.5001
    sums, counts = (
        ndimage.correlate(array, np.ones((3, 3, 3)), mode="constant") for array in (volume * 1.0, np.ones(volume.shape))
    )
    assert_arrays_equal(cudatool.blur(volume, **run_options).array, (sums // counts).astype("u2"))


def test_ambiguous_band_axis_requires_image_option():
    with pytest.raises(cudatool.InputError, match="40 frames of 50x7"):
        cudatool.blur(np.ones((40, 50, 7)), device="cpu")
    assert (cudatool.blur(np.ones((40, 50, 7)), image=False, device="cpu").array == 1).all()


def test_gray_converts_each_frame_of_stack(any_device):
    frames = generate_random_array((3, 5, 7, 4), "u1")
    expected = np.stack([cudatool.gray(frame, device="cpu").array for frame in frames])
    assert_arrays_equal(cudatool.gray(frames, device=any_device, verify=True, max_memory=700).array, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sigma": 1, "radius": 2}, "conflicts"), ({"border": "wrap"}, "needs --sigma"), ({"sigma": np.nan}, "from 0 to")],
)
def test_invalid_window_options_are_rejected(options, message):
    with pytest.raises(cudatool.UsageError, match=message):
        cudatool.blur(np.ones((4, 4)), device="cpu", **options)
