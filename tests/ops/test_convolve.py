"""Tests convolve against scipy.ndimage."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from support import assert_arrays_equal, generate_random_array, get_kernel_names

import cudatool

pytestmark = pytest.mark.filterwarnings("ignore:--device cpu runs NumPy")

BORDERS = ("reflect", "nearest", "mirror", "wrap", "zero")
NUMPY_PAD_MODES = {"reflect": "symmetric", "nearest": "edge", "mirror": "reflect", "wrap": "wrap", "zero": "constant"}
parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("convolve"))


def convolve_with_scipy(values, weights, border="reflect", correlate=False):
    """Pad first, because some SciPy versions return wrong values if the weights are much larger than the input."""
    weights = weights.reshape((1,) * (values.ndim - weights.ndim) + weights.shape)
    padded = np.pad(values, [(length, length) for length in weights.shape], NUMPY_PAD_MODES[border])
    result = (ndimage.correlate if correlate else ndimage.convolve)(padded, weights)
    return result[tuple(slice(length, -length) for length in weights.shape)]


@st.composite
def draw_case(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 5, 8, 20, 37]), min_size=1, max_size=3))
    window = draw(st.lists(st.integers(1, 5), min_size=1, max_size=len(shape)))
    seed = draw(st.integers(0, 99))
    values, weights = generate_random_array(shape, "f4", seed), generate_random_array(window, "f8", seed + 1)
    weights[weights > 0.8] = 0
    values.flat[:: draw(st.sampled_from([10**6, 97]))] = draw(st.sampled_from([1, np.nan, np.inf]))
    return values, weights, {"border": draw(st.sampled_from(BORDERS)), "correlate": draw(st.booleans())}


@parametrize_kernels
@pytest.mark.filterwarnings("ignore::cudatool.CudatoolWarning")
@settings(max_examples=14)
@given(draw_case())
def test_random_cases_match_scipy_with_and_without_chunks(any_device, kernel, case):
    values, weights, options = case
    run_options = {"device": any_device, "kernel": kernel, "image": False, **options}
    actual = cudatool.convolve(values, weights, verify=True, **run_options).array
    np.testing.assert_allclose(actual, convolve_with_scipy(values, weights, **options), atol=2e-5, strict=True)
    if values.size > 3000:
        assert_arrays_equal(
            cudatool.convolve(values, weights, max_memory=3 * values.nbytes // 2, **run_options).array, actual
        )


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("correlate", [False, True])
def test_cpu_reference_matches_scipy(border, correlate):
    values, weights = generate_random_array((9, 11), "f8"), generate_random_array((4, 3), "f8", 1)
    expected = (ndimage.correlate if correlate else ndimage.convolve)(
        values, weights, mode=border.replace("zero", "constant")
    )
    np.testing.assert_allclose(
        cudatool.convolve(values, weights, border=border, correlate=correlate, device="cpu").array, expected
    )
    np.testing.assert_allclose(convolve_with_scipy(values, weights, border, correlate), expected)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(
    ("shape", "window"), [((70, 260), (4, 5)), ((21, 19, 131), (3, 2, 3)), ((2, 3), (7, 12))], ids=str
)
def test_all_kernels_are_bit_identical(device, border, shape, window):
    values, weights = generate_random_array(shape, "f4"), generate_random_array(window, "f4", 1)
    first, *others = (
        cudatool.convolve(values, weights, border=border, device=device, kernel=kernel).array
        for kernel in get_kernel_names("convolve")
    )
    np.testing.assert_allclose(first, convolve_with_scipy(values, weights, border), atol=2e-5)
    for result in others:
        assert_arrays_equal(result, first)


@pytest.mark.parametrize("border", ["mirror", "wrap"])
@pytest.mark.parametrize("steps", [2, 3])
def test_steps_equal_repeated_calls_with_and_without_chunks(any_device, border, steps):
    expected = values = generate_random_array((40, 9, 30), "f4")
    weights, run_options = generate_random_array((3, 3, 2), "f4", 1), {"border": border, "device": any_device}
    for _ in range(steps):
        expected = cudatool.convolve(expected, weights, **run_options).array
    assert_arrays_equal(cudatool.convolve(values, weights, steps=steps, verify=True, **run_options).array, expected)
    chunked = cudatool.convolve(values, weights, steps=steps, max_memory=2 * values.nbytes, **run_options)
    assert_arrays_equal(chunked.array, expected)
    assert any_device == "cpu" or chunked.report.options["pieces"] > 1


@parametrize_kernels
def test_integers_are_exact_or_follow_overflow_mode(any_device, kernel):
    run_options = {"device": any_device, "kernel": kernel, "border": "zero"}
    assert_arrays_equal(
        cudatool.convolve(np.uint8([255, 0, 255]), np.int8([-100, 1, -100]), **run_options).array,
        np.int32([255, -51000, 255]),
    )
    large, weights = np.int64([2**62 + 1, 2**62, 2**62 + 5]), np.int64([3, -3])
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.convolve(large, weights, **run_options)
    assert_arrays_equal(
        cudatool.convolve(large, weights, overflow="saturate", **run_options).array, np.int64([-3, 15, -(2**63)])
    )
    assert_arrays_equal(
        cudatool.convolve(large, weights, overflow="wrap", **run_options).array, np.int64([-3, 15, 2**62 - 15])
    )


def test_integers_with_fractional_weights_give_float64(any_device):
    values, weights = generate_random_array((9, 9), "i2"), np.float32([0.25, 0.5, 0.25])
    assert_arrays_equal(
        cudatool.convolve(values, weights, device=any_device).array, convolve_with_scipy(values.astype(float), weights)
    )


@parametrize_kernels
@pytest.mark.parametrize("shape", [(13, 16, 4), (2, 13, 15, 3)], ids=str)
@pytest.mark.parametrize(
    "weights", [np.full((3, 3), 0.1), np.array([[0, -1, 0], [-1, 5, -2], [0, -1, 1]])], ids=["mean", "integer"]
)
def test_image_is_filtered_per_channel_and_preserves_dtype_and_alpha(any_device, kernel, shape, weights):
    pixels = generate_random_array(shape, "u1")
    actual = cudatool.convolve(pixels, weights, image=True, device=any_device, kernel=kernel).array
    exact = convolve_with_scipy(pixels[..., :3].astype(float), weights[..., None]).clip(0, 255)
    assert abs(actual[..., :3] - exact).max() <= 0.5 + 1e-9
    assert_arrays_equal(actual, cudatool.convolve(pixels, weights, image=True, device="cpu").array)
    np.testing.assert_array_equal(actual[..., 3:], pixels[..., 3:])


def test_complex_weights_are_conjugated_only_to_correlate(any_device):
    values, weights = generate_random_array((5, 9), "f8"), generate_random_array((2, 3), "c16", 1)
    for correlate in (False, True):
        actual = cudatool.convolve(values, weights, correlate=correlate, device=any_device, verify=True).array
        np.testing.assert_allclose(actual, convolve_with_scipy(values, weights, correlate=correlate), strict=True)


def test_weights_outside_float32_range_do_not_underflow(any_device):
    actual = cudatool.convolve(np.float32([1e30, 2e30]), [1e-50], device=any_device).array
    np.testing.assert_allclose(actual, [1e-20, 2e-20], rtol=1e-6)


def test_large_weights_select_simpler_kernel_variant(device):
    for side, kernel in ((31, "tiled"), (130, "naive")):
        assert (
            cudatool.convolve(
                generate_random_array((4, 5), "f4"),
                generate_random_array((side, side), "f4"),
                device=device,
                verify=True,
            ).report.kernel
            == kernel
        )


def test_weights_may_be_on_the_device(device):
    values, weights = generate_random_array((6, 7), "f4"), generate_random_array((3, 3), "f4")
    actual = cudatool.convolve(values, cudatool.to_device(weights, device)).array.get()
    np.testing.assert_allclose(actual, convolve_with_scipy(values, weights), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "weights", "message"),
    [
        ((5, 5), np.ones((2, 2, 2)), "IN is 5x5 and WEIGHTS is 2x2x2"),
        ((5,), [], "weights, not 0"),
        ((5,), [np.nan], "finite"),
    ],
)
def test_invalid_weights_are_rejected(shape, weights, message):
    with pytest.raises(cudatool.InputError, match=message):
        cudatool.convolve(np.ones(shape), weights, device="cpu")


def test_row_weights_on_column_vector_emit_warning():
    with pytest.warns(cudatool.CudatoolWarning, match="transposed"):
        cudatool.convolve(np.ones((9, 1)), np.ones((1, 3)), device="cpu")


@pytest.mark.parametrize("border", ["reflect", "wrap"])
def test_a_large_result_is_verified_in_bands_that_include_the_edges(monkeypatch, border):
    monkeypatch.setattr("cudatool.ops.halo._MAX_VERIFIED_VALUES", 1)
    values, weights = generate_random_array((300, 310), "f4"), generate_random_array((3, 4), "f4")
    assert cudatool.convolve(values, weights, border=border, device="cpu", verify=True).report.verified
    corrupted = convolve_with_scipy(values, weights, border)
    corrupted[-1, 100] += 1
    monkeypatch.setattr("cudatool.ops.convolve.problem.Convolve.compute_on_cpu", lambda *arguments: (corrupted, 0))
    with pytest.raises(cudatool.MismatchError, match=r"\[299, 100\]"):
        cudatool.convolve(values, weights, border=border, device="cpu", verify=True)
