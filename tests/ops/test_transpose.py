"""Tests transpose on every shape, type and permutation."""

import itertools

import numpy as np
import pytest
from support import SHAPES, assert_arrays_equal, generate_random_array, get_kernel_names

import cudatool
from cudatool.core.arrays import ArraySpec
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.kernel import find_kernel
from cudatool.ops.transpose.problem import Transpose

parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("transpose"))


def assert_matches_numpy(device, kernel, cases):
    """Check each (array, axes) pair in `cases` that `kernel` supports."""
    variant = find_kernel(OPERATIONS["transpose"].kernels, kernel)
    supported = [
        case for case in cases if not variant.check_problem(Transpose([ArraySpec.from_array(case[0])], axes=case[1]))
    ]
    if not supported:
        pytest.skip("the kernel supports none of these cases")
    for array, axes in supported:
        assert_arrays_equal(
            cudatool.transpose(array, axes=axes, device=device, kernel=kernel).array, array.transpose(axes)
        )


@parametrize_kernels
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
def test_kernels_match_numpy_for_all_shapes_and_types(device, kernel, dtype):
    assert_matches_numpy(device, kernel, [(generate_random_array(shape, dtype), (1, 0)) for shape in SHAPES])


@pytest.mark.parametrize("size", range(1, 9))
def test_packed_kernel_handles_full_tiles_at_every_alignment(device, size):
    shapes = [(544, 260), (545, 260), (544, 263), (543, 258)]
    assert_matches_numpy(
        device, "packed", [(generate_random_array((*shape, size), "u1"), (1, 0, 2)) for shape in shapes]
    )


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "f8"])
@pytest.mark.parametrize("thin", [2, 3, 8])
def test_thin_kernel_interleaves_and_deinterleaves_any_length(device, thin, dtype):
    shapes = [(thin, 64), (thin, 16 * 77 + 5), (3, thin, 1104)]
    arrays = [generate_random_array(shape, dtype) for shape in shapes]
    arrays += [array.swapaxes(-1, -2) for array in arrays]
    assert_matches_numpy(device, "thin", [(array, (1, 0) if array.ndim == 2 else (0, 2, 1)) for array in arrays])


@pytest.mark.parametrize("kernel", ["naive", "shared", "box", "packed"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_kernels_handle_every_3d_permutation(device, kernel, dtype):
    assert_matches_numpy(
        device,
        kernel,
        [(generate_random_array((33, 70, 67), dtype), axes) for axes in itertools.permutations(range(3))],
    )


@pytest.mark.parametrize(
    "axes", [(5, 3, 1, 0, 2, 4), (0, 1, 3, 2, 4, 5), (4, 5, 0, 1, 2, 3), (-1, 0, 1, 2, 3, -2)], ids=str
)
def test_six_axis_permutations_match_numpy(any_device, axes):
    array = generate_random_array((3, 4, 5, 6, 7, 9), "i2")
    assert_arrays_equal(cudatool.transpose(array, axes=axes, device=any_device).array, array.transpose(axes))


@pytest.mark.parametrize(("channels", "dtype"), [(1, "u1"), (2, "u1"), (3, "u1"), (4, "u1"), (3, "u2"), (3, "f4")])
def test_images_preserve_channel_axis(any_device, channels, dtype):
    pixels = generate_random_array((67, 131, channels), dtype)
    assert_arrays_equal(cudatool.transpose(pixels, image=True, device=any_device).array, pixels.transpose(1, 0, 2))


@pytest.mark.parametrize("shape", [(), (77,), (5, 1, 9), (33, 3, 70), (2, 3, 4, 5, 6, 7, 2)], ids=str)
def test_other_ranks_reverse_their_axes(any_device, shape):
    array = generate_random_array(shape, "int32")
    assert_arrays_equal(cudatool.transpose(array, device=any_device).array, array.T)


@pytest.mark.parametrize("shape", [(1100, 333, 3), (3, 400_001, 1), (400_001, 3, 1)], ids=str)
def test_cpu_transposes_large_arrays(shape):
    pixels = generate_random_array(shape, "u1")
    assert_arrays_equal(cudatool.transpose(pixels, image=True, device="cpu").array, pixels.transpose(1, 0, 2))


def test_invalid_axes_are_rejected():
    with pytest.raises(cudatool.UsageError, match="once"):
        cudatool.transpose(np.zeros((2, 2)), axes=(0, 0), device="cpu")
    with pytest.raises(cudatool.InputError, match="3 axes, but the input is 2x2"):
        cudatool.transpose(np.zeros((2, 2)), axes="2,0,1", device="cpu")


@pytest.mark.parametrize("dtype", ["bool", "S5", "U8", "U25", "S37", "datetime64[s]", "i2,f8"])
def test_transpose_supports_any_fixed_size_dtype(any_device, dtype):
    array = np.arange(35 * 9).reshape(35, 9).astype(dtype)
    assert_arrays_equal(cudatool.transpose(array, device=any_device, verify=True).array, array.T)


@parametrize_kernels
def test_nan_payload_bits_are_preserved(device, kernel):
    bits = generate_random_array((8, 50), "uint32") | 0x7F800000
    assert_arrays_equal(cudatool.transpose(bits.view("f4"), device=device, kernel=kernel).array.view("u4"), bits.T)
