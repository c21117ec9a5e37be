"""Tests increment on every shape and type."""

import numpy as np
import pytest
from support import SHAPES, assert_arrays_equal, cast_with_overflow, generate_random_array, get_kernel_names

import cudatool
from cudatool.core.arrays import INTEGER_TYPES

parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("increment"))


@parametrize_kernels
def test_increment_matches_numpy_for_all_shapes(device, kernel):
    for shape in [(), (203,), *SHAPES, (5, 7, 11), (3, 2, 5, 7)]:
        volume = generate_random_array(shape, "float32")
        assert_arrays_equal(cudatool.increment(volume, device=device, kernel=kernel).array, np.asarray(volume + 1))


def test_naive_kernel_uses_3d_grid(device):
    volume = generate_random_array((9, 10, 21), "float32")
    result = cudatool.increment(volume, device=device, block="4x4x4")
    assert_arrays_equal(result.array, volume + 1)
    assert (result.report.kernel, result.report.grid) == ("naive", [6, 3, 3])


@parametrize_kernels
@pytest.mark.parametrize(("dtype", "by"), [("f2", 0.1), ("f4", -2), ("f8", 1e-3), ("c8", 1 - 2j), ("c16", 0.5)])
def test_floats_match_numpy_exactly(device, kernel, dtype, by):
    values = generate_random_array(203, dtype)
    values[:2] = np.nan, -np.inf
    assert_arrays_equal(cudatool.increment(values, by=by, device=device, kernel=kernel).array, values + by)


def check_overflow_modes(dtype, **run_options):
    info = np.iinfo(dtype)
    values = np.r_[
        np.array([info.min, info.max, 0], dtype),
        generate_random_array(200, dtype),
        np.array([info.min, info.max], dtype),
    ]
    span = info.max - info.min
    for by in (1, -1, 0, info.max + 9, -info.max - 9, span, -span, 3 * span + 5):
        exact = values.astype(object) + by
        for mode in ("wrap", "saturate"):
            assert_arrays_equal(
                cudatool.increment(values, by=by, overflow=mode, **run_options).array,
                cast_with_overflow(exact, dtype, mode),
            )
        fits = (exact >= info.min) & (exact <= info.max)
        assert_arrays_equal(cudatool.increment(values[fits], by=by, **run_options).array, exact[fits].astype(dtype))
        if by:
            with pytest.raises(cudatool.ResultOverflowError):
                cudatool.increment(values, by=by, **run_options)


@parametrize_kernels
@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_kernels_apply_overflow_modes(device, kernel, dtype):
    check_overflow_modes(dtype, device=device, kernel=kernel)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_cpu_applies_overflow_modes(dtype):
    check_overflow_modes(dtype, device="cpu")


def test_images_saturate_and_preserve_alpha(any_device):
    actual = cudatool.increment(np.uint8([[[250, 9]]]), by=10, image=True, device=any_device).array
    assert_arrays_equal(actual, np.uint8([[[255, 9]]]))


def test_by_is_applied_exactly_or_rejected():
    assert cudatool.increment([0], by="9007199254740993", device="cpu").array == 9007199254740993
    assert cudatool.increment([0], by="2.0", device="cpu").array == 2
    for by in (0.5, "1j", "nan", "9007199254740993.5"):
        with pytest.raises(cudatool.InputError, match="--dtype"):
            cudatool.increment([0], by=by, device="cpu")
