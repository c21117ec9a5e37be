"""Tests the four elementwise operations against NumPy and Python's integers."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support import assert_arrays_equal, cast_with_overflow, generate_random_array, get_kernel_names

import cudatool
from cudatool.core.arrays import INTEGER_TYPES

OPERATORS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("subtract"))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:--device cpu runs NumPy")


def generate_special_floats(shape, dtype, seed):
    values, info = generate_random_array(shape, dtype, seed), np.finfo(dtype)
    specials = np.array([np.nan, np.inf, -np.inf, 0, -0.0, info.max, info.smallest_subnormal], dtype)
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < 0.3, rng.choice(specials, shape), values)


@parametrize_kernels
@settings(max_examples=14)
@given(
    name=st.sampled_from(sorted(OPERATORS)),
    shapes=mutually_broadcastable_shapes(num_shapes=2, min_dims=0, max_dims=4, min_side=0, max_side=9),
    memory=st.sampled_from([None, 1500]),
)
def test_broadcasting_matches_numpy_with_and_without_chunks(any_device, kernel, name, shapes, memory):
    a, b = (generate_special_floats(shape, "f4", seed) for seed, shape in enumerate(shapes.input_shapes))
    expected = OPERATORS[name](a, b)
    actual = getattr(cudatool, name)(a, b, device=any_device, kernel=kernel, max_memory=memory)
    assert_arrays_equal(actual.array, np.asarray(expected))


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(
    ("a", "b"),
    [((33, 64), (64,)), ((33, 67), (67,)), ((33, 67), (33, 1)), ((5, 1, 3), (40, 1)), ((1, 48), (7, 1))],
    ids=str,
)
def test_broadcast_rows_and_columns_cross_vector_boundaries(device, dtype, a, b):
    a, b = generate_random_array(a, dtype), generate_random_array(b, dtype, 1)
    assert_arrays_equal(cudatool.subtract(a, b, overflow="wrap", device=device).array, a - b)


@pytest.mark.parametrize("name", ["subtract", "multiply", "divide"])
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_floats_match_numpy_exactly(any_device, name, dtype):
    a, b = generate_special_floats(999, dtype, 0), generate_special_floats(999, dtype, 1)
    assert_arrays_equal(getattr(cudatool, name)(a, b, device=any_device).array, OPERATORS[name](a, b))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_complex_results_match_numpy(any_device, dtype):
    a, b = generate_random_array(99, dtype), generate_random_array(99, dtype, 1)
    a[0], b[0], b[1] = 3e30 + 4e30j, 1e30j, 0
    tolerance = {"rtol": 4 * np.finfo(dtype).eps, "strict": True}
    np.testing.assert_allclose(cudatool.multiply(a[1:], b[1:], device=any_device).array, (a * b)[1:], **tolerance)
    np.testing.assert_allclose(cudatool.divide(a, b, device=any_device).array, a / b, **tolerance)
    np.testing.assert_allclose(cudatool.subtract(a, b, abs=True, device=any_device).array, abs(a - b), **tolerance)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
@pytest.mark.parametrize(
    ("name", "options"), [("subtract", {}), ("subtract", {"abs": True}), ("multiply", {})], ids=str
)
def test_integers_are_exact_or_follow_overflow_mode(any_device, dtype, name, options):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.min + 1, -1 if info.min else 2, 0, 1, 3, info.max // 2 + 1, info.max], dtype)
    a, b = (
        np.r_[np.repeat(edges, 8), generate_random_array(99, dtype)],
        np.r_[np.tile(edges, 8), generate_random_array(99, dtype, 1) >> 4 * info.bits // 8],
    )
    exact = OPERATORS[name](a.astype(object), b.astype(object))
    exact = abs(exact) if options else exact

    def run_operation(a, b, mode):
        return getattr(cudatool, name)(a, b, overflow=mode, device=any_device, **options).array

    for mode in ("wrap", "saturate"):
        assert_arrays_equal(run_operation(a, b, mode), cast_with_overflow(exact, dtype, mode))
    fits = (exact >= info.min) & (exact <= info.max)
    assert_arrays_equal(run_operation(a[fits], b[fits], "error"), exact[fits].astype(dtype))
    if not fits.all():
        with pytest.raises(cudatool.ResultOverflowError):
            run_operation(a, b, "error")


@parametrize_kernels
def test_integer_division_returns_float64_including_zero_divisors(any_device, kernel):
    a, b = np.int16([7, -7, 0, 1]), np.int16([2, 0, 0, 3])
    assert_arrays_equal(cudatool.divide(a, b, device=any_device, kernel=kernel).array, a / b)


@pytest.mark.parametrize(
    ("dtype", "number", "result"),
    [("f4", 0.1, "f4"), ("f2", 3, "f2"), ("u1", 2, "u1"), ("u1", -3, "i2"), ("i4", 0.5, "f8"), ("f4", 2j, "c8")],
)
def test_scalar_adopts_array_dtype_if_representable(any_device, dtype, number, result):
    a = np.arange(40).astype(dtype)
    assert_arrays_equal(cudatool.multiply(a, number, device=any_device).array, a.astype(result) * number)


@parametrize_kernels
@pytest.mark.parametrize(
    ("name", "b"),
    [
        ("multiply", 1.5),
        ("add", -300),
        ("divide", generate_random_array((6, 7), "u1") // 64),
        ("subtract", np.float32([0.5, 1.5, np.nan])),
    ],
)
def test_image_preserves_dtype_and_alpha(any_device, kernel, name, b):
    a = generate_random_array((6, 7, 4), "u1")
    exact = OPERATORS[name](a[..., :3].astype(float), b[..., None] if np.ndim(b) == 2 else b)
    expected = np.dstack([np.nan_to_num(np.rint(exact)).clip(0, 255), a[..., 3]]).astype("u1")
    assert_arrays_equal(getattr(cudatool, name)(a, b, image=True, device=any_device, kernel=kernel).array, expected)


def test_gray_image_broadcasts_across_color_channels(device):
    gray, color = generate_random_array((3, 3), "u1"), generate_random_array((3, 3, 4), "u1", 1)
    expected = np.clip(gray[..., None].astype(int) - color[..., :3], 0, 255).astype("u1")
    for a, b in ((gray, color), (cudatool.to_device(gray, device), color)):
        assert_arrays_equal(np.asarray(cudatool.subtract(a, b, image=True, device=device)), expected)
    with_alpha = cudatool.to_device(np.dstack([gray, gray.T]), device)
    assert_arrays_equal(np.asarray(cudatool.subtract(with_alpha, color, image=True)), np.dstack([expected, gray.T]))


def test_nonempty_operand_broadcasts_to_empty_result(device):
    result = cudatool.add(cudatool.to_device(np.ones((1, 5)), device), np.ones((0, 1)))
    assert result.array.shape == (0, 5)


def test_broadcast_error_reports_both_shapes():
    with pytest.raises(cudatool.InputError, match=r"A is 4x5x3 and B is 4x5; .*--image"):
        cudatool.multiply(np.ones((4, 5, 3)), np.ones((4, 5)), device="cpu")
