"""Tests single matrix products on every kernel variant."""

import numpy as np
import pytest
from support import assert_arrays_equal, assert_product, generate_random_array, get_kernel_names, skip_if_unsupported

import cudatool
from cudatool.core.arrays import INTEGER_TYPES, NUMBER_TYPES
from cudatool.ops.matmul import cuda_cores, slices

parametrize_kernels = pytest.mark.parametrize("kernel", get_kernel_names("matmul"))


def check_product(size, dtype, **options):
    m, k, n = size
    a, b = generate_random_array((m, k), dtype), generate_random_array((k, n), dtype, seed=1)
    if "kernel" in options:
        skip_if_unsupported(options["device"], "matmul", options["kernel"], a, b)
    result = cudatool.matmul(a, b, overflow="wrap", **options)
    assert_product(result.array, a, b)
    return result.report


@parametrize_kernels
@pytest.mark.parametrize(
    "size",
    [(1, 1, 1), (1, 301, 1), (301, 1, 1), (1, 7, 301), (13, 97, 31), (62, 76, 62), (130, 36, 260), (3, 0, 4)],
    ids=str,
)
def test_kernel_matches_reference_for_edge_shapes(device, kernel, size):
    check_product(size, "float32", device=device, kernel=kernel)


@parametrize_kernels
@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_kernel_matches_reference_for_every_dtype(device, kernel, dtype):
    check_product((37, 44, 68), dtype, device=device, kernel=kernel)


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_cpu_matches_reference_for_every_dtype(dtype):
    check_product((37, 44, 68), dtype, device="cpu")


@pytest.mark.parametrize("tile", range(1, 33))
def test_tile_option_sets_block_of_tiled_kernel(device, tile):
    report = check_product((35, 33, 41), "float32", device=device, tile=tile)
    assert (report.kernel, report.block, report.options["tile"]) == ("tiled", [tile, tile, 1], tile)


@pytest.mark.parametrize("size", [(260, 36, 264), (259, 35, 263)], ids=["aligned", "odd"])
@pytest.mark.parametrize(
    ("dtype", "tiling"),
    [
        (name, tiling)
        for name in ("f4", "i1", "f8", "c8", "c16")
        for tiling in cuda_cores.get_register_tilings(np.dtype(name))
    ],
    ids=str,
)
def test_every_register_tiling_matches_reference(device, dtype, tiling, size, monkeypatch):
    monkeypatch.setattr(cuda_cores, "get_register_tilings", lambda dtype: (tiling,))
    check_product(size, dtype, device=device, kernel="register")


@pytest.mark.parametrize("size", [(68, 332, 72), (67, 331, 71)], ids=["aligned", "odd"])
@pytest.mark.parametrize("tiling", slices.TILINGS, ids=str)
def test_every_slices_tiling_matches_reference(device, tiling, size, monkeypatch):
    if device == "sim" and tiling == slices.TILINGS[-1]:
        pytest.skip("this tiling needs more shared memory than the simulator has")
    monkeypatch.setattr(slices, "TILINGS", (tiling,))
    check_product(size, "float32", device=device, kernel="slices")


@pytest.mark.parametrize("dtype", ["f4", "f2", "i1", "c16"])
@pytest.mark.parametrize(
    ("kernel", "size"),
    [
        ("register", (20, 3001, 30)),
        ("register", (3, 20_000, 4)),
        *(("vector", size) for size in ((70, 4100, 1), (41, 4099, 3), (1, 600, 1100), (8, 301, 259), (1, 200_000, 1))),
    ],
    ids=str,
)
def test_thin_products_use_split_k(device, kernel, size, dtype):
    assert check_product(size, dtype, device=device, kernel=kernel).route == "sliced"


@pytest.mark.parametrize("kernel", ["naive", "tiled", "register", "slices", "mma", "wgmma", "fused"])
def test_nan_and_infinity_propagate_only_to_their_rows_and_columns(device, kernel):
    a, b = abs(generate_random_array((19, 21), "f4")), abs(generate_random_array((21, 23), "f4"))
    a[0, 0], a[18, 20], b[20, 22], b[0, 3] = np.nan, np.inf, -np.inf, np.nan
    skip_if_unsupported(device, "matmul", kernel, a, b)
    actual = cudatool.matmul(a, b, device=device, kernel=kernel, verify=True).array
    np.testing.assert_allclose(actual, (a[:, :, None] * b).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize("dtype", [pytest.param("int8", marks=pytest.mark.long), *INTEGER_TYPES[1:]])
def test_overflow_check_uses_exact_result(any_device, dtype):
    def compute_dot_product(a, b):
        options = {"device": any_device} | ({"block": (1, 1)} if len(a) > 1000 and any_device == "sim" else {})
        return int(cudatool.matmul(np.array(a, dtype), np.array(b, dtype), **options).array)

    type_info = np.iinfo(dtype)
    max_result = np.iinfo(dtype if type_info.bits >= 32 else "int32").max
    if type_info.bits >= 32:
        assert compute_dot_product([max_result - 1, 1], [1, 1]) == max_result
        overflowing_inputs = [
            ([max_result, 1], [1, 1]),
            ([2 ** (type_info.bits // 2)] * 2, [2 ** (type_info.bits // 2)] * 2),
        ]
    else:
        count = max_result // type_info.max**2
        assert compute_dot_product([type_info.max] * count, [type_info.max] * count) == count * type_info.max**2
        overflowing_inputs = [([type_info.max] * (count + 1), [type_info.max] * (count + 1))]
    if type_info.min:
        assert (
            compute_dot_product([type_info.max] * 8, [type_info.max] * 4 + [-type_info.max] * 4) == 0
        )  # only partial sums overflow
    if type_info.min and type_info.bits >= 32:
        assert compute_dot_product([type_info.min], [1]) == type_info.min
        overflowing_inputs += [
            ([type_info.min], [-1]),
            ([type_info.min, -1], [1, 1]),
            ([type_info.min] * 4, [type_info.min] * 4),
        ]
    for a, b in overflowing_inputs:
        with pytest.raises(cudatool.ResultOverflowError, match=r"--dtype.*--overflow"):
            compute_dot_product(a, b)


@pytest.mark.gpu
@pytest.mark.long
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_byte_sum_that_wraps_back_into_range_raises_overflow(dtype):
    vector = np.full(2**32 // 100**2 + 1, 100, dtype)
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.matmul(vector, vector, device="cuda")


def test_overflow_in_last_element_is_detected(any_device):
    a, b = np.ones((40, 50), "i4"), np.ones((50, 70), "i4")
    a[-1, -1], b[-1, -1] = 2**16, 2**15
    with pytest.raises(cudatool.ResultOverflowError):
        cudatool.matmul(a, b, device=any_device)


@pytest.mark.parametrize(("left", "right"), [((5,), (5, 3)), ((3, 5), (5,)), ((5,), (5,)), ((0, 5), (5, 3))])
def test_vectors_and_empty_matrices_match_numpy(any_device, left, right):
    a, b = generate_random_array(left, "i4") % 100, generate_random_array(right, "i4") % 100
    assert_arrays_equal(cudatool.matmul(a, b, device=any_device).array, np.asarray(a @ b))
