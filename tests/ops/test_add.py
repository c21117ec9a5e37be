"""Tests add on every shape and type."""

import numpy as np
import pytest
from support import SHAPES, assert_arrays_equal, cast_with_overflow, generate_random_array, get_kernel_names

import cudatool
from cudatool.core.arrays import INTEGER_TYPES

parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("add"))


@parametrize_kernels
def test_add_matches_numpy_for_all_shapes(device, kernel):
    for shape in [(), *SHAPES, (3, 5, 7, 2)]:
        a, b = generate_random_array(shape, "float32"), generate_random_array(shape, "float32", seed=1)
        assert_arrays_equal(cudatool.add(a, b, device=device, kernel=kernel).array, np.asarray(a + b))


@parametrize_kernels
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_floats_match_numpy_exactly(device, kernel, dtype):
    a, b = generate_random_array(203, dtype), generate_random_array(203, dtype, seed=1)
    info = np.finfo(dtype)
    a[:5] = np.nan, np.inf, np.inf, info.max, info.smallest_subnormal
    b[:5] = 1, -np.inf, 1, info.max, info.smallest_subnormal
    with np.errstate(all="ignore"):
        assert_arrays_equal(cudatool.add(a, b, device=device, kernel=kernel).array, a + b)


def check_overflow_modes(dtype, **run_options):
    info = np.iinfo(dtype)
    edges = np.array([info.min, info.min + 1, -1 if info.min else 2, 0, 1, info.max - 1, info.max], dtype)
    a, b = (
        np.r_[np.repeat(edges, 7), generate_random_array(250, dtype)],
        np.r_[np.tile(edges, 7), generate_random_array(250, dtype, seed=1)],
    )
    exact = a.astype(object) + b.astype(object)
    for mode in ("wrap", "saturate"):
        assert_arrays_equal(
            cudatool.add(a, b, overflow=mode, **run_options).array, cast_with_overflow(exact, dtype, mode)
        )

    fits = (exact >= info.min) & (exact <= info.max)
    assert_arrays_equal(cudatool.add(a[fits], b[fits], **run_options).array, exact[fits].astype(dtype))
    for index, extreme in ((0, info.max), (5, info.min or info.max), (32, info.max)):
        operand = np.zeros(33, dtype)
        operand[index] = extreme
        with pytest.raises(cudatool.ResultOverflowError, match=r"--dtype.*--overflow"):
            cudatool.add(operand, operand, **run_options)


@parametrize_kernels
@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_kernels_apply_overflow_modes(device, kernel, dtype):
    check_overflow_modes(dtype, device=device, kernel=kernel)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_cpu_applies_overflow_modes(dtype):
    check_overflow_modes(dtype, device="cpu")


def test_images_saturate_and_preserve_first_alpha(any_device):
    a, b = np.uint8([[[200, 10, 0, 77]]]), np.uint8([[[100, 20, 0, 255]]])
    assert_arrays_equal(cudatool.add(a, b, image=True, device=any_device).array, np.uint8([[[255, 30, 0, 77]]]))
