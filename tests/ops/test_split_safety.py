"""Tests the range scan, the split and the safety check on any device. NumPy replaces the tensor cores."""

from dataclasses import replace

import numpy as np
import pytest
from families import EXPECTED_ROUTES, compute_max_error, generate_float32_operands, insert_special_values
from hypothesis import given, settings
from hypothesis import strategies as st
from support import generate_random_array

import cudatool
from cudatool.backends.array import Arena
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.plan import FLAG, STATUS_WORDS, Plan, get_status_word_pointer
from cudatool.core.arrays import INTEGER_TYPES, ArraySpec
from cudatool.core.geometry import DeviceLimits
from cudatool.core.report import StageTimings
from cudatool.execution.device_selection import open_device
from cudatool.execution.kernel_launch import get_named_buffers
from cudatool.execution.transfer import upload_array
from cudatool.ops.matmul import integers
from cudatool.ops.matmul.float32 import plan_float32
from cudatool.ops.matmul.limbs import create_limb_scheme
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import (
    A_PLANES,
    B_PLANES,
    BF16X3,
    F16X2,
    PRESCALE_EXPONENT,
    PRESCALED_BF16X3,
    create_split_launch,
    get_plane_pitch,
)
from cudatool.ops.matmul.split_safety import SplitSafety, plan_range_scan
from cudatool.ops.matmul.status import IntegerRange, get_status_pointer, parse_status
from cudatool.ops.matmul.wgmma import WGMMA
from cudatool.tools.bench.fixture import BenchmarkFixture


@pytest.fixture(params=[0, 768], ids=["two passes", "single pass"])
def scan_mode(request, monkeypatch):
    monkeypatch.setattr("cudatool.ops.matmul.split_safety.MAX_SINGLE_PASS_K", request.param)


def run_plans(device, a, b, create_plans, scheme=None, term_dtype=None):
    """Return the status words, and the planes of A and B as [term][k-vector][k]."""
    device, problem = open_device(device), Matmul([ArraySpec.from_array(a), ArraySpec.from_array(b)])
    with device.activate(), Arena(device) as arena:
        fixture = BenchmarkFixture(arena, problem, [a, b])
        status, planes = [fixture.run_plan(plan).download_status() for plan in create_plans(problem)][-1], []
        for pointer, count, row_count in zip(
            (A_PLANES, B_PLANES), scheme.term_counts if scheme else (), problem.output.shape, strict=False
        ):
            plane = np.empty((count, row_count, get_plane_pitch(problem)), term_dtype)
            device.check_written(fixture.buffers[pointer.buffer], ArraySpec.from_array(plane))
            device.download(fixture.buffers[pointer.buffer], plane)
            assert not plane[..., problem.k :].any()
            planes.append(plane[..., : problem.k])
    return status, planes


def plan_split(problem, scheme):
    launch, workspace = create_split_launch(problem, scheme)
    return Plan(launch, workspace=workspace)


def compute_scales(k_vectors, only_up):
    k_vectors = np.where(np.isfinite(k_vectors), k_vectors, 0)
    exponents = np.where(k_vectors.any(axis=1), 15 - np.frexp(abs(k_vectors).max(axis=1).astype(float))[1], 0)
    return 2.0 ** (np.maximum(exponents, 0) if only_up else exponents)


def multiply_split(device, a, b):
    """Return the route that the safety check selects, and its result if the tensor cores added without error."""
    status, planes = run_plans(device, a, b, lambda problem: [plan_range_scan(problem, True)], F16X2, "f2")
    safety, route = SplitSafety(parse_status(status), a.shape[1]), "f16x2"
    if safety.get_f16x2_unsafe_reason():
        if not safety.can_prescale and safety.get_bf16x3_unsafe_reason():
            return "register", None
        route, scheme = "bf16x3", PRESCALED_BF16X3 if safety.can_prescale else BF16X3
        _, planes = run_plans(
            device, a, b, lambda problem: [plan_range_scan(problem, False), plan_split(problem, scheme)], scheme, "u2"
        )
        planes = [(plane.astype("u4") << 16).view("f4") for plane in planes]
    left, right = (plane.astype(float) for plane in planes)
    with np.errstate(invalid="ignore"):
        total = sum(left[i] @ right[j].T for i in range(len(left)) for j in range(len(left) - i))
    if route == "bf16x3" and safety.can_prescale:
        return route, total / 4.0**PRESCALE_EXPONENT
    if route == "bf16x3" and safety.can_underflow and (abs(total) < 2.0**-70).any():
        return "register", None
    return route, total / np.outer(compute_scales(a, route == "bf16x3"), compute_scales(b.T, route == "bf16x3"))


@pytest.mark.parametrize("name", EXPECTED_ROUTES)
def test_input_family_selects_accurate_route(device, scan_mode, name):
    a, b = generate_float32_operands(name, 70, 1100, 67)
    route, product = multiply_split(device, a, b)
    assert route == (EXPECTED_ROUTES[name] or route)
    assert route == "register" or compute_max_error(product, a, b) <= 5


@settings(max_examples=150)
@given(
    st.integers(1, 70), st.integers(0, 40), st.integers(0, 40), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999)
)
def test_selected_route_meets_error_bound_for_random_input(
    device, k, a_exponent_range, b_exponent_range, outliers, density, seed
):
    rng = np.random.default_rng(seed)

    def generate_operand(shape, exponent_range):
        values = rng.standard_normal(shape) * np.where(
            rng.random(shape) < outliers, 2.0 ** rng.integers(-exponent_range, 1, shape), 1
        )
        return np.where(rng.random(shape) < 0.1 + density, values, 0).astype("f4")

    a, b = generate_operand((5, k), a_exponent_range), generate_operand((k, 6), b_exponent_range)
    a[0, 0] = b[0, 0] = 1
    assert compute_max_error(multiply_split(device, a, b)[1], a, b) <= 5


@pytest.mark.parametrize(
    ("a", "b", "route"),
    [
        ([2048, 99], [2047, 5], "f16x2"),
        ([4_000_001, 700], [3, 1], "f16x2"),
        ([2049, 0], [2049, 0], "bf16x3"),
        ([8_392_705 + 4_194_304, 1], [1, 0], "bf16x3"),
        ([2.0**45, 3] + [2.0**45] * 60, [0, 1] + [0] * 60, "bf16x3"),
    ],
)
def test_integer_values_multiply_exactly(device, a, b, route):
    a, b = np.float32([a]), np.float32([b]).T.copy()
    assert multiply_split(device, a, b) == (route, a.astype(float) @ b)


@pytest.mark.parametrize(("name", "route"), [("normal", "f16x2"), ("fading", "bf16x3")])
def test_split_terms_propagate_infinity_and_nan_like_numpy(device, scan_mode, name, route):
    a, b = insert_special_values(*generate_float32_operands(name, 20, 300, 20))
    assert (actual := multiply_split(device, a, b))[0] == route
    assert compute_max_error(actual[1], a, b) <= 5


@pytest.mark.parametrize("value", [-3.4e38, 3.4e38])
def test_values_near_float32_max_fall_back_to_cuda_cores(device, value):
    for index in range(2):
        operands = generate_float32_operands("normal", 9, 70, 300)
        operands[index][-1, -1] = value
        assert multiply_split(device, *operands)[0] == "register"


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
@pytest.mark.parametrize("shift", [0, 6])
def test_limbs_sum_to_original_integers(device, dtype, shift):
    a, b = generate_random_array((66, 70), dtype) >> shift, abs(generate_random_array((70, 65), dtype) >> 1) >> shift
    a[0, :2] = np.iinfo(dtype).min >> shift, np.iinfo(dtype).max >> shift
    status, _ = run_plans(
        device,
        a,
        b,
        lambda problem: [Plan(integers.create_range_scans(problem)[0], integers.create_range_scans(problem)[1:])],
    )
    ranges = integers.parse_ranges(status)
    assert ranges == tuple((int(array.max()), -min(int(array.min()), 0)) for array in (a, b))

    scheme = create_limb_scheme(ranges, 8)
    _, planes = run_plans(device, a, b, lambda problem: [plan_split(problem, scheme)], scheme, "u1")
    for k_vectors, plane, ptx_type in zip((a, b.T), planes, scheme.ptx_types, strict=True):
        limbs = plane.view("i1" if ptx_type == "s8" else "u1").astype(object)
        assert not (
            (sum(limb * 256**index for index, limb in enumerate(limbs)) - k_vectors.astype(object)) % 2**64
        ).any()


def test_limb_count_is_minimal():
    sizes = [(99, 0), (255, 0), (256, 0), (127, 128), (128, 1), (32639, 32896), (32640, 1), (1, 32897)]
    assert [IntegerRange(*size).count_limbs() for size in sizes] == [1, 1, 2, 1, 2, 2, 3, 3]
    full = [(IntegerRange(2**bits - 1, 2**bits),) * 2 for bits in (31, 63)]
    assert (create_limb_scheme(full[0], 4).route, create_limb_scheme(full[1], 8).route) == ("int8x10", "int8x36")


@pytest.mark.parametrize("name", ["normal", "wide rows", "underflowing terms"])
def test_follow_up_plan_is_cached_per_route(device, name):
    a, b = generate_float32_operands(name, 9, 300, 9)
    plan = plan_float32(
        Matmul([ArraySpec.from_array(a), ArraySpec.from_array(b)]), WGMMA, DeviceLimits(architecture=90)
    )
    first, second = (
        plan.follow_up(run_plans(device, a, operand, lambda _: [replace(plan, follow_up=None)])[0])
        for operand in (b, -b)
    )
    assert first is second
    assert first.route == EXPECTED_ROUTES[name]


def test_status_struct_fits_buffer_and_starts_with_flag():
    status = parse_status(list(range(STATUS_WORDS)))
    assert (get_status_pointer("flag"), get_status_pointer("b_statistics")) == (
        FLAG,
        get_status_word_pointer(status.b_statistics.max_magnitude_bits),
    )


def test_speculative_follow_up_is_replaced_when_route_changes(device):
    a = generate_random_array((20, 30), "f4")
    device, problem = open_device(device), Matmul([ArraySpec.from_array(a), ArraySpec.from_array(a.T)])
    naive = problem.kernels[0].create_plan(problem, None, device.limits)
    truncated = replace(naive.main, arguments=(*naive.main.arguments[:-2], 1, naive.main.arguments[-1]))  # k is 1
    wrong, right = Plan(truncated, route="wrong", may_run_speculatively=True), replace(naive, route="right")
    follow_ups = iter([wrong, wrong, right, right])
    with device.activate(), Arena(device) as arena:
        pipeline = Pipeline(device, replace(plan_range_scan(problem, False), follow_up=lambda words: next(follow_ups)))
        operands = [
            upload_array(arena.allocate_array("in", ArraySpec.from_array(operand)), operand, StageTimings())
            for operand in (a, a.T)
        ]
        results = []
        for _ in range(4):
            run = pipeline.run(arena, get_named_buffers(operands, out := arena.allocate_array("out", problem.output)))
            results.append((run.route, len(run.launches), np.allclose(out.get(), a @ a.T, atol=1e-4)))
    assert results == [("wrong", 4, False)] * 2 + [("right", 4, True)] * 2


@pytest.mark.gpu
def test_route_is_selected_per_call_for_same_shape():
    if open_device("cuda").limits.architecture != 90:
        pytest.skip("these routes need sm_90")
    for name in ("normal", "normal", "wide rows", "normal", "underflowing terms", "positive", "scaled inner"):
        a, b = generate_float32_operands(name, 200, 4100, 264)
        assert cudatool.matmul(a, b, device="cuda", kernel="wgmma", verify=True).report.route.startswith(
            EXPECTED_ROUTES[name]
        )


@pytest.mark.parametrize("is_transposed", [False, True])
def test_stack_splits_like_concatenated_k_vectors(device, scan_mode, is_transposed):
    a, b = (
        generate_random_array((3, 37, 70), "f4") * np.float32([1, 1e9, 1e-9])[:, None, None],
        generate_random_array((3, 70, 41), "f4", 1),
    )
    flat = a.reshape(-1, 70), np.concatenate(b, axis=1)
    status, planes = run_plans(device, *flat, lambda problem: [plan_range_scan(problem, True)], F16X2, "f2")
    stored = [np.ascontiguousarray(operand.mT) if is_transposed else operand for operand in (a, b)]
    problem = Matmul([*map(ArraySpec.from_array, stored)], transpose_a=is_transposed, transpose_b=is_transposed)
    with (backend := open_device(device)).activate(), Arena(backend) as arena:
        fixture = BenchmarkFixture(arena, problem, stored)
        assert fixture.run_plan(plan_range_scan(problem, True)).download_status() == status
        for pointer, plane in zip((A_PLANES, B_PLANES), planes, strict=True):
            backend.download(fixture.buffers[pointer.buffer], actual := np.empty((*plane.shape[:2], 128), "f2"))
            np.testing.assert_array_equal(actual[..., :70], plane)
