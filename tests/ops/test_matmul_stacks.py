"""Tests stacks of matrices and transposed operands against numpy.matmul."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from support import assert_arrays_equal, assert_product, generate_random_array, get_kernel_names, skip_if_unsupported

import cudatool

TRANSPOSE_OPTIONS = [{"transpose_a": a, "transpose_b": b} for a in (False, True) for b in (False, True)]


def transpose_operands(a, b, transpose_a=False, transpose_b=False):
    return (
        np.ascontiguousarray(operand.mT) if is_transposed and operand.ndim > 1 else operand
        for operand, is_transposed in ((a, transpose_a), (b, transpose_b))
    )


@settings(max_examples=25)
@given(
    shapes=mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, min_side=0, max_side=7),
    transposes=st.sampled_from(TRANSPOSE_OPTIONS),
    max_memory=st.sampled_from([None, 1500]),
)
def test_random_shapes_match_numpy_with_and_without_chunking(any_device, shapes, transposes, max_memory):
    a, b = (generate_random_array(shape, "i1", seed) for seed, shape in enumerate(shapes.input_shapes))
    actual = cudatool.matmul(
        *transpose_operands(a, b, **transposes), device=any_device, max_memory=max_memory, verify=True, **transposes
    )
    assert_arrays_equal(actual.array, np.asarray(a.astype("i4") @ b))


@pytest.mark.parametrize("kernel", get_kernel_names("matmul"))
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_every_kernel_supports_transposed_operands(device, kernel, dtype):
    a, b = generate_random_array((70, 13), dtype), generate_random_array((13, 7), dtype, 1)
    for transposes in TRANSPOSE_OPTIONS[1:]:
        skip_if_unsupported(device, "matmul", kernel, *transpose_operands(a, b, **transposes), **transposes)
        assert_product(
            cudatool.matmul(*transpose_operands(a, b, **transposes), device=device, kernel=kernel, **transposes).array,
            a,
            b,
        )


@pytest.mark.parametrize("kernel", ["naive", "register", "small"])
@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        ((70, 8, 8), (70, 8, 8), "f4"),
        ((51, 7, 5), (51, 5, 3), "c8"),
        ((3, 64, 64), (3, 64, 64), "f4"),
        ((33, 17), (3, 17, 37), "f2"),
        ((41, 37, 3), (3, 3), "f8"),
        ((5, 20, 32), (5, 32, 36), "i4"),
    ],
    ids=str,
)
def test_stacks_on_cuda_cores_match_reference(device, kernel, a, b, dtype):
    a, b = generate_random_array(a, dtype), generate_random_array(b, dtype, 1)
    assert_product(cudatool.matmul(a, b, device=device, kernel=kernel, overflow="wrap").array, a, b)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "decades"), [("f4", 0), ("f4", 20), ("f2", 0), ("i4", 0)])
@pytest.mark.parametrize(("a", "b"), [((3, 260, 72), (3, 72, 130)), ((2, 1, 65, 131), (3, 131, 257))], ids=str)
@pytest.mark.parametrize("kernel", ["mma", "wgmma", "fused"])
def test_stacks_on_tensor_cores_match_reference(kernel, dtype, decades, a, b):
    a, b = generate_random_array(a, dtype), generate_random_array(b, dtype, 1)
    if dtype == "f4":  # Give each matrix different scale factors.
        scales = np.float32(10) ** np.linspace(-decades, decades, a.shape[-1], dtype="f4")
        a, b = (
            a * scales * np.arange(1, len(a) + 1, dtype="f4").reshape(-1, *[1] * (a.ndim - 1)) ** 9,
            b / scales[:, None],
        )
    for transposes in (TRANSPOSE_OPTIONS[0], TRANSPOSE_OPTIONS[3]):
        skip_if_unsupported("cuda", "matmul", kernel, *transpose_operands(a, b, **transposes), **transposes)
        actual = cudatool.matmul(
            *transpose_operands(a, b, **transposes), device="cuda", kernel=kernel, overflow="wrap", **transposes
        )
        assert_product(actual.array, a, b)
        assert actual.report.route != "register"


@pytest.mark.gpu
def test_transposed_product_with_extreme_value_falls_back_to_cuda_cores():
    a, b = generate_random_array((300, 200), "f4"), generate_random_array((300, 260), "f4", 1)
    a[7, 9] = 3e38
    skip_if_unsupported("cuda", "matmul", "wgmma", a, b, transpose_a=True)
    assert (
        cudatool.matmul(a, b, transpose_a=True, device="cuda", kernel="wgmma", verify=True).report.route == "register"
    )


def test_overflow_in_one_product_of_stack_is_detected(any_device):
    a = np.ones((4, 2, 3), "i4")
    a[3, 1, 2] = 2**16
    assert cudatool.matmul(a, a[::-1], transpose_b=True, device=any_device).array.max() == 2**16 + 2
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.matmul(a, a, transpose_b=True, device=any_device)


def test_transposed_product_is_chunked_along_k(device):
    x = generate_random_array((5000, 3), "i2")
    actual = cudatool.matmul(x, x, transpose_a=True, dtype="i8", device=device, max_memory="100K")
    assert_arrays_equal(actual.array, x.T.astype("i8") @ x)


def test_product_count_can_exceed_grid_limit(device):
    a = generate_random_array((66_000, 1, 2), "f4")
    assert_product(cudatool.matmul(a, a, transpose_b=True, device=device, kernel="naive", block=1).array, a, a.mT)


def test_shape_mismatch_error_names_both_shapes():
    with pytest.raises(cudatool.InputError, match=r"stacks.*A is 2x3x4 and B is 5x4x3"):
        cudatool.matmul(np.ones((2, 3, 4)), np.ones((5, 4, 3)), device="cpu")
    with pytest.raises(cudatool.InputError, match="A, transposed, is 4x3 and B is 4x3"):
        cudatool.matmul(np.ones((3, 4)), np.ones((4, 3)), transpose_a=True, device="cpu")
