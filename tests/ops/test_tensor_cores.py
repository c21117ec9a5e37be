"""Tests the tensor-core kernels, which need a GPU."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from families import (
    EXPECTED_ROUTES,
    EXPECTS_RESIDUES,
    add_imaginary_parts,
    compute_error_bound,
    compute_max_error,
    generate_float32_operands,
    generate_float64_operands,
    insert_special_values,
)
from support import assert_arrays_equal, generate_random_array, skip_if_unsupported

import cudatool
from cudatool.execution.device_selection import open_device
from cudatool.ops.matmul.costs import LoopCostModel

pytestmark = pytest.mark.gpu

parametrize_main_loops = pytest.mark.parametrize("kernel", ["mma", "wgmma"])
parametrize_float32_kernels = pytest.mark.parametrize("kernel", ["mma", "wgmma", "fused"])


@pytest.fixture(params=[None, 86], ids=["this GPU", "planned as for sm_86"])
def planning_architecture(request, monkeypatch):
    device = open_device("cuda")
    monkeypatch.setattr(
        device, "limits", replace(device.limits, architecture=request.param or device.limits.architecture)
    )


def multiply_on_gpu(a, b, kernel, precision="full", is_transposed=False, **options):
    transposes = {"transpose_a": is_transposed, "transpose_b": is_transposed}
    a, b = (operand.T.copy() if is_transposed else operand for operand in (a, b))
    skip_if_unsupported("cuda", "matmul", kernel, a, b, precision=precision, **transposes)
    return cudatool.matmul(a, b, device="cuda", kernel=kernel, precision=precision, **transposes, **options)


@pytest.mark.parametrize(
    ("kernel", "input_format"),
    [
        *product(["mma", "wgmma"], ["f2", "f4", "f4 tf32", "f4 bf16", "f8", "i1", "u2", "i4", "i8"]),
        ("fused", "f4"),
        ("residues", "f8"),
    ],
)
@pytest.mark.parametrize(
    "size", [(2200, 200, 2312), (2049, 131, 2307), (300, 1000, 260), (64, 9000, 56), (130, 9001, 67)], ids=str
)
def test_small_integer_values_are_exact_across_many_tiles(kernel, input_format, size):
    (m, k, n), (dtype, *precision) = size, input_format.split()
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0 if dtype == "u2" else -3, 4, shape).astype("f4") for shape in ((m, k), (k, n)))
    np.testing.assert_array_equal(multiply_on_gpu(a.astype(dtype), b.astype(dtype), kernel, *precision).array, a @ b)


@parametrize_main_loops
@pytest.mark.parametrize(("dtype", "precision"), [("f2", "full"), ("f8", "full"), ("f4", "tf32"), ("f4", "bf16")])
def test_floats_meet_error_bound_and_propagate_nan(kernel, dtype, precision):
    a, b = generate_random_array((130, 264), dtype), generate_random_array((264, 136), dtype, seed=1)
    a[1, 263], a[129, 0], b[100, 135] = np.nan, np.inf, -np.inf
    assert multiply_on_gpu(a, b, kernel, precision, verify=True).report.verified


@parametrize_main_loops
@pytest.mark.parametrize(("precision", "step"), [("tf32", 2.0**-10), ("bf16", 2.0**-7)])
def test_reduced_precision_rounds_to_nearest(kernel, precision, step):
    values = np.resize([1 + 0.75 * step, 1 + 0.25 * step, -1 - 0.75 * step], (64, 64)).astype("f4")
    rounded, identity = np.resize([1 + step, 1, -1 - step], (64, 64)).astype("f4"), np.eye(64, dtype="f4")
    assert_arrays_equal(multiply_on_gpu(values, identity, kernel, precision).array, rounded)
    assert_arrays_equal(multiply_on_gpu(identity, values, kernel, precision).array, rounded)


@pytest.mark.long
@parametrize_main_loops
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])
def test_extreme_integers_wrap_or_raise_for_long_k(kernel, dtype):
    type_info, k = np.iinfo(dtype), 140_001
    a, b = generate_random_array((4, k), dtype), generate_random_array((k, 4), dtype, seed=1)
    a[0], a[1], b[:, 0], b[:, 1] = type_info.min, type_info.max, type_info.min, type_info.max
    expected = (a.astype("u8") @ b.astype("u8")).astype(dtype if type_info.bits >= 32 else "i4")
    assert_arrays_equal(multiply_on_gpu(a, b, kernel, overflow="wrap").array, expected)
    with pytest.raises(cudatool.ResultOverflowError):
        multiply_on_gpu(a, b, kernel)


@parametrize_main_loops
@pytest.mark.parametrize(("dtype", "half_bits"), [("i4", 15), ("u4", 16), ("i8", 31)])
def test_overflow_check_uses_exact_result(kernel, dtype, half_bits):
    a, b = np.ones((200, 70), dtype), np.ones((70, 140), dtype)
    a[-1, -1], b[-1, -1] = 2**half_bits, 2 ** (half_bits + (dtype != "u4")) - 1
    assert_arrays_equal(multiply_on_gpu(a, b, kernel).array, a @ b)
    b[-1, -1] += 1
    with pytest.raises(cudatool.ResultOverflowError):
        multiply_on_gpu(a, b, kernel)


@pytest.mark.parametrize("k", [1, 3, 64, 300, pytest.param(4100, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", EXPECTED_ROUTES)
@parametrize_float32_kernels
def test_float32_accuracy_matches_cuda_cores(kernel, name, k):
    if (k < 3 and "meets" in name) or (k < 3 and "underflowing" in name):
        pytest.skip("all of its products are zero")
    a, b = generate_float32_operands(name, 200, k, 264)
    result = multiply_on_gpu(a, b, kernel)
    assert compute_max_error(result.array, a, b) <= compute_error_bound(multiply_on_gpu(a, b, "tiled").array, a, b)
    assert k < 4100 or kernel == "fused" or result.report.route.startswith(EXPECTED_ROUTES[name] or "")


@parametrize_float32_kernels
@pytest.mark.parametrize(("name", "route"), [("normal", "f16x2"), ("fading", "bf16x3")])
@pytest.mark.parametrize("uses_split_k", [False, True])
def test_infinity_and_nan_do_not_trigger_fallback(kernel, name, route, uses_split_k, monkeypatch):
    monkeypatch.setattr(LoopCostModel, "select_partition_count", lambda *_: 3 if uses_split_k else 1)
    a, b = insert_special_values(*generate_float32_operands(name, 150, 2500, 140))
    result = multiply_on_gpu(a, b, kernel)
    assert result.report.route == ("bf16x3" if kernel == "fused" else route) + " sliced" * uses_split_k
    assert compute_max_error(result.array, a, b) <= 8


@pytest.mark.parametrize(("scale", "launches"), [(1, 1), (1e10, 1), (1e15, 4)])
def test_fused_kernel_falls_back_only_on_overflow(scale, launches):
    a, b = (operand * np.float32(scale) for operand in generate_float32_operands("normal", 150, 40, 140))
    result = multiply_on_gpu(a, b, "fused")
    assert result.report.launches == launches
    assert compute_max_error(result.array, a, b) <= 8


@pytest.mark.parametrize("input_format", ["f2", "f4", "f4 tf32", "i4"])
def test_mma_tiling_for_small_shared_memory_matches_reference(planning_architecture, input_format):
    dtype, *precision = input_format.split()
    a, b = generate_float32_operands("scaled inner" if input_format == "f4" else "normal", 300, 520, 264)
    assert multiply_on_gpu(a.astype(dtype), b.astype(dtype), "mma", *precision, verify=True).report.verified


@pytest.mark.parametrize("name", EXPECTS_RESIDUES)
def test_float64_residues_are_accurate_or_rejected(planning_architecture, name):
    a, b = generate_float64_operands(name, 140, 500, 70)
    if EXPECTS_RESIDUES[name] is False:
        with pytest.raises(cudatool.UsageError, match="not accurate"):
            multiply_on_gpu(a, b, "residues")
    assert compute_max_error(multiply_on_gpu(a, b, "residues" if EXPECTS_RESIDUES[name] else "mma").array, a, b) <= (
        8 if EXPECTS_RESIDUES[name] else compute_error_bound(a @ b, a, b)
    )


@pytest.mark.parametrize("planning_architecture", [86], indirect=True)
def test_slow_float64_gpu_defaults_to_residues_if_data_and_memory_allow(planning_architecture):
    def get_route(name, convert=np.asarray, **options):
        a, b = generate_float64_operands(name, 1100, 1000, 900)
        return cudatool.matmul(convert(a), convert(b), device="cuda", verify=True, **options).report.route

    assert [get_route("normal"), get_route("scaled inner")] == ["int8x15 residues", "register"]
    assert get_route("normal", max_memory="50M").endswith("residues")
    assert (
        get_route("normal", lambda operand: cudatool.to_device(operand, device="cuda"), max_memory="50M") == "register"
    )


@pytest.mark.parametrize(
    ("kernel", "dtype"), [("mma", "f4"), ("wgmma", "f4"), ("fused", "f4"), ("mma", "f8"), ("residues", "f8")]
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_complex_products_meet_error_bound(kernel, dtype, is_transposed):
    a, b = add_imaginary_parts(
        *(operand.astype(dtype) for operand in generate_float64_operands("normal", 130, 203, 67))
    )
    assert compute_max_error(multiply_on_gpu(a, b, kernel, is_transposed=is_transposed).array, a, b) <= 8


@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("size", [(700, 333, 601), pytest.param((3, 2**17 - 1, 5), marks=pytest.mark.long)], ids=str)
def test_full_range_integer_residues_wrap_or_raise(planning_architecture, dtype, size):
    a, b = generate_random_array(size[:2], dtype), generate_random_array(size[1:], dtype, seed=1)
    a[0], b[:, 0] = 128, 128  # the largest residues
    assert_arrays_equal(multiply_on_gpu(a, b, "residues", overflow="wrap").array, a @ b)
    with pytest.raises(cudatool.ResultOverflowError):
        multiply_on_gpu(a, b, "residues")


@pytest.mark.long
@pytest.mark.parametrize("kernel", ["f16x2", "bf16x3"])
@pytest.mark.parametrize("name", ["positive", "near one", "constant"])
def test_float32_error_does_not_grow_with_k(kernel, name):
    a, b = generate_float32_operands(name, 130, 100_000, 70)
    assert compute_max_error(multiply_on_gpu(a, b, kernel).array, a, b) <= 8


@parametrize_float32_kernels
def test_integer_values_are_exact_up_to_24_bits(kernel):
    rng = np.random.default_rng(0)
    for a_max, b_max, k in [
        (255, 255, 258),
        (4095, 4095, 1),
        (2**23, 1, 2),
        (2**24 - 1, 1, 1),
        (60_000, 3, 93),
        (40, 40, 9999),
    ]:
        a, b = rng.integers(a_max * 0.99, a_max + 1, (150, k)), rng.integers(b_max * 0.99, b_max + 1, (k, 150))
        assert (a @ b).max() <= 2**24
        np.testing.assert_array_equal(multiply_on_gpu(a.astype("f4"), b.astype("f4"), kernel).array, a @ b)


@parametrize_float32_kernels
def test_overflowing_sums_fall_back_to_cuda_cores(kernel):
    a, b = (abs(array) * np.float32(1e19) for array in generate_float32_operands("normal", 150, 300, 150))
    result = multiply_on_gpu(a, b, kernel)
    assert (result.report.route, np.isposinf(result.array).all()) == ("register", True)


@pytest.mark.parametrize(("kernel", "unsafe_family"), [("f16x2", "scaled inner"), ("bf16x3", "underflowing products")])
def test_forced_route_rejects_unsafe_input(kernel, unsafe_family):
    assert multiply_on_gpu(
        *generate_float32_operands("normal", 150, 300, 150), kernel, verify=True
    ).report.route.startswith(kernel)
    with pytest.raises(cudatool.UsageError, match="not accurate"):
        multiply_on_gpu(*generate_float32_operands(unsafe_family, 150, 300, 150), kernel)


@pytest.mark.parametrize(
    ("kernel", "generate", "name"),
    [
        ("wgmma", generate_float32_operands, "normal"),
        ("wgmma", generate_float32_operands, "wide rows"),
        ("fused", generate_float32_operands, "normal"),
        ("residues", generate_float64_operands, "normal"),
    ],
)
def test_results_are_bitwise_deterministic(kernel, generate, name):
    a, b = generate(name, 1700, 600, 1700)
    first, *others = (multiply_on_gpu(a, b, kernel).array for _ in range(3))
    assert all(np.array_equal(first, other) for other in others)


def test_cancellation_does_not_trigger_underflow_fallback():
    rng = np.random.default_rng(0)
    scales = 2.0 ** rng.integers(-80, 81, 2048)
    a, b = rng.integers(-9, 10, (256, 2048)), rng.integers(-9, 10, (2048, 256))
    result = multiply_on_gpu((a * scales).astype("f4"), (b / scales[:, None]).astype("f4"), "wgmma")
    assert not (a @ b).all()
    assert result.report.route == "bf16x3"
    np.testing.assert_array_equal(result.array, a @ b)
