"""Tests the block and grid shapes that naive launch code handles incorrectly."""

import numpy as np
import pytest
from support import create_problem_from_size, generate_random_array

import cudatool
from cudatool.core.arrays import ArraySpec
from cudatool.core.geometry import DeviceLimits
from cudatool.ops.catalog import OPERATIONS


def run_verified(name, rows, cols, **run_options):
    """Run the operation with verification, on values whose results are exact, and return the report."""
    shapes = OPERATIONS[name].get_input_shapes((rows, 3, cols) if OPERATIONS[name].is_compute_bound else (rows, cols))
    dtype = "u1" if OPERATIONS[name].takes_images else "f4"
    arrays = [generate_random_array(shape, "u1", seed).astype(dtype) % 64 for seed, shape in enumerate(shapes)]
    report = getattr(cudatool, name)(*arrays, verify=True, atol=0, **run_options).report
    assert report.verified
    return report


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("block", [(1, 1, 1), (7, 3, 1), (1024, 1, 1), (1, 1024, 1), (32, 32, 1), (2, 2, 64)], ids=str)
def test_naive_kernel_accepts_any_valid_block(device, name, block):
    assert run_verified(name, 13, 37, device=device, kernel="naive", block=block).block == list(block)


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("block", [(1, 1, 1), (96, 1, 1), (256, 1, 1), (16, 16, 1), (32, 8, 1), (3, 2, 5)], ids=str)
def test_block_option_selects_compatible_kernel(device, name, block):
    assert run_verified(name, 70, 67, device=device, block=block).block == list(block)


@pytest.mark.parametrize("name", OPERATIONS)
def test_row_count_may_exceed_grid_limit(device, name):
    block = "256x1" if device == "cuda" else "2x1"  # idle threads take time in the simulator
    assert max(run_verified(name, 70_000, 3, device=device, kernel="naive", block=block).grid[1:]) <= 65535


@pytest.mark.parametrize("shape", [(70_000, 2, 3), (2, 70_000, 3)], ids=str)
def test_volume_may_exceed_grid_limit_in_y_or_z(device, shape):
    volume = generate_random_array(shape, "i2") // 2
    actual = cudatool.increment(volume, device=device, kernel="naive", block=2).array
    np.testing.assert_array_equal(actual, volume + 1)


def test_tile_count_may_exceed_grid_limit(device):
    assert run_verified("matmul", 70_000, 2, device=device, tile=1).grid == [140_000, 1, 1]


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize(("rows", "cols"), [(0, 5), (5, 0)])
def test_empty_arrays_launch_no_kernel(any_device, name, rows, cols):
    assert run_verified(name, rows, cols, device=any_device).launches == 0


@pytest.mark.parametrize("name", OPERATIONS)
def test_repeat_does_not_change_result(device, name):
    assert run_verified(name, 20, 30, device=device, repeat=3).options["repeat"] == 3


def test_layout_and_byte_order_do_not_matter(any_device):
    a = np.arange(12, dtype=">f4").reshape(3, 4)
    b = np.asfortranarray(np.arange(40, dtype="f4").reshape(4, 10))[:, ::-2]
    result = cudatool.matmul(a, b, device=any_device).array
    np.testing.assert_array_equal(result, a @ b)
    assert ArraySpec.from_array(result).dtype == np.float32


@pytest.mark.parametrize("name", OPERATIONS)
def test_naive_kernels_use_int64_index_only_for_large_arrays(name):
    def get_index_type(size):
        problem = create_problem_from_size(name, size, "f4")
        return problem.kernels[0].create_plan(problem, None, DeviceLimits()).main.program.types["Index"]

    rank = 1 if OPERATIONS[name].is_compute_bound else 2
    assert (get_index_type((4096,) * rank), get_index_type((2**15,) * rank)) == ("int32", "int64")


@pytest.mark.parametrize(
    ("prelude", "size_type"), [("", "int64"), ("typedef int Index;", "int64"), ("using Index = size_t;", "Index")]
)
def test_user_kernel_may_use_int64_or_define_index_type(device, tmp_path, prelude, size_type):
    (tmp_path / "my.cu").write_text(
        f'{prelude} extern "C" __global__ void transpose_naive(const T* in, T* out,'
        f" {size_type} rows, {size_type} cols) {{"
        "    Index i = blockIdx.y * cols + blockIdx.x; out[blockIdx.x * rows + blockIdx.y] = in[i]; }"
    )
    run_verified("transpose", 3, 5, device=device, block=1, source=tmp_path / "my.cu")
