"""Tests gray on every shape, type and set of weights."""

from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from support import (
    SHAPES,
    assert_arrays_equal,
    cast_with_overflow,
    compute_pmpp_gray,
    generate_random_array,
    get_kernel_names,
)

import cudatool
from cudatool.core.arrays import INTEGER_TYPES

parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("gray"))


@parametrize_kernels
def test_gray_matches_reference_for_all_shapes(device, kernel):
    for shape in SHAPES:
        pixels = generate_random_array((*shape, 3), "uint8")
        assert_arrays_equal(cudatool.gray(pixels, device=device, kernel=kernel).array, compute_pmpp_gray(pixels))


@parametrize_kernels
@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_integer_types_match_reference_with_and_without_alpha(device, kernel, dtype):
    pixels = generate_random_array((13, 17, 4), dtype)
    pixels[0, :2] = [[np.iinfo(dtype).min], [np.iinfo(dtype).max]]
    gray = (pixels[..., :3].astype(object) @ [21, 72, 7] // 100).astype(dtype)
    assert_arrays_equal(cudatool.gray(pixels[..., :3], image=True, device=device, kernel=kernel).array, gray)
    assert_arrays_equal(
        cudatool.gray(pixels, image=True, device=device, kernel=kernel).array, np.dstack([gray, pixels[..., 3]])
    )


@parametrize_kernels
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_floats_are_not_rounded(device, kernel, dtype):
    pixels = abs(generate_random_array((13, 17, 3), dtype))
    pixels[0, :2, 0] = np.nan, np.inf
    actual = cudatool.gray(pixels, device=device, kernel=kernel, verify=True).array
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual, pixels.astype(float) @ [0.21, 0.72, 0.07], rtol=2 * np.finfo(dtype).eps)


@pytest.mark.filterwarnings("ignore:--weights")
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64"])
@pytest.mark.parametrize("weights", ["bt709", "1/3,1/3,1/3", "2,-1,0.25", "0.3333333333333333,0.5,0.1666666666666667"])
def test_custom_weights_round_to_nearest_and_saturate(any_device, weights, dtype):
    pixels = generate_random_array((9, 31, 3), dtype)
    exact = [Fraction(part) for part in weights.replace("bt709", "0.2126,0.7152,0.0722").split(",")]
    expected = cast_with_overflow((pixels.astype(object) @ exact + Fraction(1, 2)) // 1, dtype, "saturate")
    assert_arrays_equal(cudatool.gray(pixels, weights=weights, image=True, device=any_device).array, expected)


@pytest.mark.parametrize(
    "run_options",
    [{"device": "cpu"}]
    + [pytest.param({"device": "cuda", "kernel": name}, marks=pytest.mark.gpu) for name in get_kernel_names("gray")],
    ids=str,
)
def test_all_24_bit_colors_match_reference(run_options):
    pixels = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3].copy()
    assert_arrays_equal(cudatool.gray(pixels, **run_options).array, compute_pmpp_gray(pixels))
    assert_arrays_equal(
        cudatool.gray(pixels, weights="bt601", **run_options).array, np.asarray(Image.fromarray(pixels).convert("L"))
    )


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 2)])
def test_gray_input_is_returned_unchanged(any_device, shape):
    pixels = generate_random_array(shape, "uint8")
    assert_arrays_equal(cudatool.gray(pixels, device=any_device).array, pixels)
