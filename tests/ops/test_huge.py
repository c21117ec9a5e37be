"""Tests arrays of more than 2^31 elements, where 32-bit offsets wrap.

The data repeats with a prime period, so it is fast to generate.
"""

import numpy as np
import pytest
from support import compute_pmpp_gray, generate_random_array, get_kernel_names, skip_if_unsupported

import cudatool

pytestmark = [pytest.mark.gpu, pytest.mark.huge]

ROWS, COLS, PERIOD = 46_400, 46_351, 251
MATMUL_KERNELS = ["naive", "tiled", "register", "vector", "mma", "wgmma"]


def repeat_rows(rows):
    return rows.take(np.arange(ROWS) % PERIOD, axis=0)


def assert_repeats(actual, rows):
    assert actual.size > 2**31
    for start in range(0, ROWS, PERIOD):
        assert np.array_equal(actual[start : start + PERIOD], rows[: ROWS - start]), f"rows from {start}"


@pytest.mark.parametrize("kernel", get_kernel_names("gray"))
def test_gray_handles_huge_image(kernel):
    rows = generate_random_array((PERIOD, COLS, 3), "u1")
    assert_repeats(cudatool.gray(repeat_rows(rows), device="cuda", kernel=kernel).array, compute_pmpp_gray(rows))


@pytest.mark.parametrize("kernel", get_kernel_names("add"))
def test_add_handles_huge_arrays(kernel):
    rows = generate_random_array((PERIOD, COLS), "u1") // 2
    array = repeat_rows(rows)
    assert_repeats(cudatool.add(array, array, device="cuda", kernel=kernel).array, 2 * rows)


@pytest.mark.parametrize("kernel", get_kernel_names("increment"))
def test_increment_handles_huge_volume(kernel):
    rows = generate_random_array((PERIOD, COLS), "u1") // 2
    volume = repeat_rows(rows).reshape(100, -1, COLS)
    assert_repeats(cudatool.increment(volume, device="cuda", kernel=kernel).array.reshape(ROWS, COLS), rows + 1)


@pytest.mark.parametrize("kernel", [name for name in get_kernel_names("blur") if name != "gaussian"])
def test_box_blur_handles_huge_image(kernel):
    rows = generate_random_array((PERIOD, COLS), "u1")
    actual = cudatool.blur(repeat_rows(rows), device="cuda", kernel=kernel).array
    expected = cudatool.blur(np.vstack([rows[-1:], rows, rows[:1]]), device="cpu").array[1:-1]
    assert np.array_equal(actual[-1], cudatool.blur(rows[: ROWS % PERIOD], device="cpu").array[-1])
    actual[0], actual[-1] = expected[0], expected[(ROWS - 1) % PERIOD]  # the border truncates these rows' windows
    assert_repeats(actual, expected)


def test_gaussian_blur_handles_huge_image():
    rows = generate_random_array((PERIOD, COLS), "u1")
    actual = cudatool.blur(repeat_rows(rows), sigma=1, device="cuda").array
    expected = cudatool.blur(rows, sigma=1, border="wrap", device="cuda").array
    assert np.array_equal(actual[-300:-4, 4:-4], expected[np.arange(ROWS - 300, ROWS - 4) % PERIOD, 4:-4])


def test_subtract_broadcasts_row_over_huge_array():
    rows = generate_random_array((PERIOD, COLS), "u1")
    assert_repeats(cudatool.subtract(repeat_rows(rows), rows[0], overflow="wrap", device="cuda").array, rows - rows[0])


@pytest.mark.parametrize("kernel", get_kernel_names("convolve"))
def test_convolve_handles_huge_volume(kernel):
    rows, run_options = (
        generate_random_array((PERIOD, COLS), "u1"),
        {"border": "wrap", "image": True, "device": "cuda", "kernel": kernel},
    )
    actual = cudatool.convolve(repeat_rows(rows).reshape(100, -1, COLS), [0, 0, 1], **run_options).array
    assert_repeats(actual.reshape(ROWS, COLS), np.roll(rows, 1, axis=1))


def test_thin_transpose_handles_huge_matrix():
    planes = np.resize(generate_random_array(PERIOD, "u1"), (3, 2**31 // 3 + 1001))
    interleaved = cudatool.transpose(planes, device="cuda", kernel="thin").array
    assert np.array_equal(interleaved[-(2**20) :], planes[:, -(2**20) :].T)
    assert np.array_equal(cudatool.transpose(interleaved, device="cuda", kernel="thin").array, planes)


@pytest.mark.parametrize("kernel", [name for name in get_kernel_names("transpose") if name != "thin"])
def test_transpose_handles_huge_matrix(kernel):
    rows = generate_random_array((PERIOD, COLS), "u1")
    array = rows.T.take(np.arange(ROWS) % PERIOD, axis=1)
    assert_repeats(cudatool.transpose(array, device="cuda", kernel=kernel).array, rows)


@pytest.mark.parametrize("kernel", MATMUL_KERNELS)
def test_matmul_handles_huge_result(kernel):
    rows, b = generate_random_array((PERIOD, 3), "i1"), generate_random_array((3, COLS), "i1")
    skip_if_unsupported("cuda", "matmul", kernel, repeat_rows(rows), b)
    assert_repeats(cudatool.matmul(repeat_rows(rows), b, device="cuda", kernel=kernel).array, rows.astype("i4") @ b)


@pytest.mark.parametrize("kernel", MATMUL_KERNELS)
def test_matmul_handles_huge_input(kernel):
    rows, vector = generate_random_array((PERIOD, COLS), "i1"), generate_random_array(COLS, "i1")
    expected = rows.astype("i4") @ vector
    array = repeat_rows(rows)
    skip_if_unsupported("cuda", "matmul", kernel, array, vector)
    assert np.array_equal(cudatool.matmul(array, vector, device="cuda", kernel=kernel).array, repeat_rows(expected))
    weights = generate_random_array(ROWS, "i1")
    expected = np.bincount(np.arange(ROWS) % PERIOD, weights) @ rows
    assert np.array_equal(cudatool.matmul(weights, array, device="cuda", kernel=kernel).array, expected)


@pytest.mark.parametrize("kernel", ["slices", "f16x2", "fused"])
def test_matmul_handles_huge_float32_input(kernel):
    rows, b = (
        generate_random_array((PERIOD, COLS), "i1").astype("f4") // 16,
        generate_random_array((COLS, 9), "i1").astype("f4") // 16,
    )
    array = repeat_rows(rows)
    skip_if_unsupported("cuda", "matmul", kernel, array, b)
    assert np.array_equal(cudatool.matmul(array, b, device="cuda", kernel=kernel).array, repeat_rows(rows @ b))
