"""Tests the box blur against its definition."""

import numpy as np
import pytest
from support import SHAPES, assert_arrays_equal, generate_random_array, get_kernel_names, run_cli, skip_if_unsupported

import cudatool
from cudatool.ops.pixels import NO_ALPHA_TRAITS

parametrize_kernels = pytest.mark.parametrize(
    "kernel", [name for name in get_kernel_names("blur") if name != "gaussian"]
)


def compute_reference_blur(pixels, radius):
    image = pixels.reshape(*pixels.shape[:2], -1).astype(float if pixels.dtype.kind == "f" else object)
    divide = np.divide if pixels.dtype.kind == "f" else np.floor_divide
    result = np.zeros_like(image)
    for row, col in np.ndindex(image.shape[:2]):
        window = image[max(row - radius, 0) : row + radius + 1, max(col - radius, 0) : col + radius + 1]
        window = window.reshape(-1, image.shape[2])
        result[row, col] = divide(window.sum(axis=0), len(window))
        if image.shape[2] in (2, 4):
            opacity = window[:, -1].sum()
            result[row, col, :-1] = divide((window[:, :-1] * window[:, -1:]).sum(axis=0), opacity) if opacity else 0
    return result.astype(pixels.dtype).reshape(pixels.shape)


def assert_matches_cpu(pixels, radius, **run_options):
    expected = cudatool.blur(pixels, radius=radius, image=True, device="cpu").array
    assert_arrays_equal(cudatool.blur(pixels, radius=radius, image=True, **run_options).array, expected)


@pytest.mark.parametrize("radius", [0, 1, 2, 3, 6, 10**12])
@pytest.mark.parametrize(
    ("dtype", "channels"), [("u1", 1), ("u1", 2), ("u1", 3), ("u2", 4), ("i2", 1), ("u4", 4), ("i8", 3), ("u8", 1)]
)
def test_integer_blur_matches_definition(any_device, dtype, channels, radius):
    pixels = generate_random_array((9, 14, channels), dtype)
    pixels[:4, :4, -1] = 0
    assert_arrays_equal(
        cudatool.blur(pixels, radius=radius, image=True, device=any_device).array,
        compute_reference_blur(pixels, radius),
    )


@parametrize_kernels
def test_kernels_match_cpu_for_all_shapes(device, kernel):
    for shape in SHAPES:
        assert_matches_cpu(generate_random_array(shape, "u1"), 1, device=device, kernel=kernel)
        assert_matches_cpu(generate_random_array((*shape, 3), "u1"), 2, device=device, kernel=kernel)


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 2), ("u1", 3), ("u1", 4), ("u2", 1), ("u2", 3)])
@pytest.mark.parametrize("cols", [1200, 1201])
def test_running_kernel_matches_cpu_across_strips_and_bands(device, dtype, channels, cols):
    for radius in (1, 50):
        assert_matches_cpu(
            generate_random_array((130, cols, channels), dtype), radius, device=device, kernel="running", block=96
        )


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("radius", [1, 2])
def test_stencil_kernel_matches_cpu_across_warps_and_bands(device, channels, radius):
    for cols in (1200, 1201, 496, 495):
        pixels = generate_random_array((70, cols, channels), "u1")
        pixels[40:] = 255
        assert_matches_cpu(pixels, radius, device=device, kernel="stencil", block=64)


@pytest.mark.parametrize(("dtype", "channels", "radius"), [("u2", 1, 90), ("u2", 1, 91), ("u2", 1, 128), ("u1", 2, 90)])
def test_maximum_window_sums_divide_exactly(device, dtype, channels, radius):
    pixels = np.full((2 * radius + 3, 2 * radius + 20, channels), np.iinfo(dtype).max, dtype)
    pixels[0, 0] -= 1
    assert_matches_cpu(pixels, radius, device=device)


@pytest.mark.parametrize("kernel", ["naive", "separable"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("radius", [1, 5])
def test_nan_or_huge_float_affects_only_windows_containing_it(device, kernel, dtype, radius):
    pixels = abs(generate_random_array((40, 45, 3), dtype))
    pixels[3, 3], pixels[20, 8], pixels[9, 30] = np.nan, np.finfo(dtype).max, np.inf
    for run_options in ({"device": device, "kernel": kernel}, {"device": "cpu"}):
        actual = cudatool.blur(pixels, radius=radius, verify=True, **run_options).array
        np.testing.assert_allclose(
            actual, compute_reference_blur(pixels, radius), rtol=max(2 * np.finfo(dtype).eps, 1e-14)
        )


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_transparent_pixels_do_not_affect_color(any_device, dtype):
    pixels = np.array([[[255, 0, 0, 0], [0, 90, 0, 255]]], dtype)
    assert cudatool.blur(pixels, image=True, device=any_device).array[0, 0, :3].tolist() == [0, 90, 0]


def test_sampled_verification_accepts_correct_result(monkeypatch):
    monkeypatch.setattr("cudatool.ops.halo._MAX_VERIFIED_VALUES", 0)
    assert cudatool.blur(generate_random_array((330, 340), "f4"), radius=3, device="cpu", verify=True).report.verified


@parametrize_kernels
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 2), ("u1", 4), ("u2", 4), ("i2", 2), ("f4", 4)])
def test_channels_without_alpha_are_blurred_independently(device, kernel, dtype, channels):
    bands = generate_random_array((21, 83, channels), dtype)
    skip_if_unsupported(device, "blur", kernel, bands, traits=NO_ALPHA_TRAITS, radius=2)
    expected = [
        cudatool.blur(bands[..., channel], radius=2, image=True, device="cpu").array for channel in range(channels)
    ]
    actual = cudatool.blur(bands, radius=2, image=False, overflow="saturate", device=device, kernel=kernel).array
    np.testing.assert_allclose(actual, np.dstack(expected), rtol=2**-23)


@pytest.mark.parametrize(("dtype", "kernel"), [("f4", "naive"), ("f2", None), ("i2", None)])
def test_negative_alpha_is_rejected(any_device, working_directory, dtype, kernel):
    flow = np.ones((9, 9, 2), dtype)
    flow[8, 8, 1] = -1
    np.save("flow.npy", flow)
    command = f"blur flow.npy out.npy --device {any_device}" + f" --kernel {kernel}" * bool(kernel)
    assert "--no-image" in run_cli(f"{command} --image", status=1).stderr
    run_cli(f"{command} --no-image")
    assert (np.load("out.npy")[..., 0] == 1).all()
