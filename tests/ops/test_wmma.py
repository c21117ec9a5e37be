"""Tests the wmma kernel, which also runs on the simulator."""

import numpy as np
import pytest
from support import assert_arrays_equal, assert_product, generate_random_array, skip_if_unsupported

import cudatool


def multiply_with_wmma(device, a, b, **options):
    skip_if_unsupported(device, "matmul", "wmma", a, b)
    return cudatool.matmul(a, b, device=device, kernel="wmma", **options).array


@pytest.mark.parametrize(
    "size", [(1, 1, 1), (1, 301, 1), (16, 16, 16), (13, 97, 31), (128, 64, 128), (131, 33, 257), (3, 0, 4)], ids=str
)
def test_aligned_and_unaligned_shapes_match_reference(device, size):
    m, k, n = size
    a, b = generate_random_array((m, k), "f2"), generate_random_array((k, n), "f2", seed=1)
    assert_product(multiply_with_wmma(device, a, b), a, b)


def test_accumulator_is_float32(device):
    a = np.zeros((1, 96), "f2")
    a[0, ::32] = 2048, 1, -2048  # float16 has no 2049
    assert_arrays_equal(multiply_with_wmma(device, a, np.ones((96, 1), "f2")), np.ones((1, 1), "f2"))


def test_nan_and_infinity_propagate_only_to_their_rows_and_columns(device):
    a, b = np.ones((19, 21), "f2"), np.ones((21, 23), "f2")
    a[1, 0], a[18, 20], b[20, 22] = np.nan, np.inf, -np.inf
    assert_arrays_equal(multiply_with_wmma(device, a, b, verify=True), (a[:, :, None] * b).sum(axis=1))


@pytest.mark.filterwarnings("ignore:--device cpu runs NumPy")
@pytest.mark.parametrize(("dtype", "precision"), [("f4", "full"), ("f4", "tf32"), ("f8", "full"), ("i1", "full")])
def test_wmma_rejects_dtypes_other_than_float16(dtype, precision):
    a = np.ones((4, 4), dtype)
    with pytest.raises(cudatool.UsageError, match=f"takes only float16, not {a.dtype}"):
        cudatool.matmul(a, a, device="cpu", kernel="wmma", precision=precision)
