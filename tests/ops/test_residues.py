"""Tests modulus selection, decomposition and reconstruction on any device. NumPy replaces the tensor cores."""

import math
from itertools import combinations

import numpy as np
import pytest
from families import EXPECTS_RESIDUES, add_imaginary_parts, compute_max_error, generate_float64_operands
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_arrays_equal, generate_random_array

from cudatool.backends.array import Arena
from cudatool.backends.plan import Plan
from cudatool.core.arrays import ArraySpec
from cudatool.core.errors import ResultOverflowError
from cudatool.execution.device_selection import open_device
from cudatool.ops.matmul.float64 import plan_norm_scan, select_residue_product
from cudatool.ops.matmul.main_loop import C_RESIDUES
from cudatool.ops.matmul.moduli import MODULI, compute_capacity, find_modulus_count
from cudatool.ops.matmul.operands import get_real_problem, plan_as_real
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.residues import ResidueProduct
from cudatool.ops.matmul.split import A_PLANES, B_PLANES, get_plane_pitch
from cudatool.ops.matmul.status import parse_status
from cudatool.tools.bench.fixture import BenchmarkFixture


def multiply_planes(fixture, residues):
    problem, count, device = residues.problem, residues.modulus_count, fixture.arena.device
    a, b = (np.empty((count, row_count, get_plane_pitch(problem)), "i1") for row_count in (problem.m, problem.n))
    device.download(fixture.buffers[A_PLANES.buffer], a)
    device.download(fixture.buffers[B_PLANES.buffer], b)
    products = (a.astype(float) @ b.mT.astype(float)) % np.reshape(MODULI[:count], (-1, 1, 1))
    padded = np.pad(products.astype("u1"), ((0, 0), (0, 0), (0, -problem.n % 32)))
    device.upload(fixture.buffers[C_RESIDUES.buffer], padded.reshape(-1, 4, 4, 2).swapaxes(1, 2).copy())


def multiply_in_residues(device, a, b, count=None, **options):
    """Return the `ResidueProduct` and its result. Without `count`, a norm scan selects the number of moduli."""
    device, problem = open_device(device), Matmul([ArraySpec.from_array(a), ArraySpec.from_array(b)], **options)
    with device.activate(), Arena(device) as arena:
        fixture = BenchmarkFixture(arena, problem, [a, b])
        if count:
            residues = ResidueProduct(problem, count)
        else:
            status = fixture.run_plan(plan_as_real(problem, plan_norm_scan, device.limits)).download_status()
            if not (residues := select_residue_product(get_real_problem(problem), parse_status(status))):
                return None, None
        fixture.run_plan(Plan(residues.create_decomposition_launch(), workspace=residues.workspace))
        multiply_planes(fixture, residues)
        fixture.run_plan(Plan(residues.create_reconstruction_launch()))
        return residues, fixture.download_result()


def test_moduli_are_pairwise_coprime():
    assert {math.gcd(*pair) for pair in combinations(MODULI, 2)} == {1}


@pytest.mark.parametrize("name", EXPECTS_RESIDUES)
def test_input_family_is_accurate_or_rejected(device, name):
    a, b = generate_float64_operands(name, 9, 2100, 35)
    residues, product = multiply_in_residues(device, a, b)
    assert EXPECTS_RESIDUES[name] in (None, bool(residues))
    assert not residues or compute_max_error(product, a, b) <= 8


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("convert", [lambda *pair: pair, add_imaginary_parts], ids=["real", "complex"])
def test_complex_and_transposed_operands_are_accurate(device, convert, is_transposed):
    a, b = convert(*generate_float64_operands("normal", 70, 130, 66))
    stored = (operand.T.copy() if is_transposed else operand for operand in (a, b))
    residues, product = multiply_in_residues(device, *stored, transpose_a=is_transposed, transpose_b=is_transposed)
    assert residues.modulus_count <= 16
    assert compute_max_error(product, a, b) <= 8


@settings(max_examples=80)
@given(st.integers(1, 90), st.integers(0, 60), st.floats(0, 1), st.floats(0.5, 1), st.integers(0, 999))
def test_accepted_random_input_meets_error_bound(device, k, exponent_range, outliers, density, seed):
    rng = np.random.default_rng(seed)

    def generate_operand(shape):
        values = rng.standard_normal(shape) * 2.0 ** (
            rng.integers(-exponent_range, 1, shape) * (rng.random(shape) < outliers)
        )
        return values * (rng.random(shape) < density)

    a, b = generate_operand((3, k)), generate_operand((k, 4))
    residues, product = multiply_in_residues(device, a, b)
    assert not residues or compute_max_error(product, a, b) <= 8
    assert residues or exponent_range > 8


def test_large_value_multiplied_by_zeros_preserves_accuracy(device):
    a, b = generate_float64_operands("normal", 3, 500, 4)
    a[:, 0], b[0] = 2.0**20, 0
    assert compute_max_error(multiply_in_residues(device, a, b)[1], a, b) <= 8


@pytest.mark.parametrize(("a_max", "b_max", "count"), [(9, 9, 3), (2**23, 2**23, 7), (2**46, 1, 7)])
def test_integer_values_are_exact_with_few_moduli(device, a_max, b_max, count):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-a_max, a_max + 1, (5, 120)), rng.integers(-b_max, b_max + 1, (120, 6))
    a[0], b[:, 0], a[1] = a_max, -b_max, 0
    residues, product = multiply_in_residues(device, a.astype(float), b.astype(float))
    assert residues.modulus_count <= count + 1
    np.testing.assert_array_equal(product, a @ b)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
@pytest.mark.parametrize("index", [0, 1])
def test_non_finite_and_extreme_values_are_rejected(device, index, value):
    operands = generate_float64_operands("normal", 9, 70, 300)
    operands[index][-1, -1] = value
    assert multiply_in_residues(device, *operands) == (None, None)


@pytest.mark.parametrize("dtype", ["i2", "i4", "u4", "i8", "u8"])
def test_full_range_integers_wrap_like_numpy(device, dtype):
    a, b, type_info = generate_random_array((66, 70), dtype), generate_random_array((70, 37), dtype, 1), np.iinfo(dtype)
    a[0], a[1], b[:, 0], b[:, 1] = type_info.min, type_info.max, type_info.min, type_info.max
    actual = multiply_in_residues(
        device, a, b, find_modulus_count(70 * max(type_info.max, -type_info.min) ** 2), overflow="wrap"
    )[1]
    assert_arrays_equal(actual, (a.astype("u8") @ b.astype("u8")).astype(actual.dtype))


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8"])
def test_overflow_is_detected_at_exact_type_limits(device, dtype):
    def compute_sum(*terms):
        return multiply_in_residues(device, np.array([terms], dtype), np.ones((len(terms), 1), dtype), 18)[1].item()

    minimum, maximum = np.iinfo(dtype).min, np.iinfo(dtype).max
    assert (compute_sum(maximum - 1, 1), compute_sum(minimum, 0)) == (maximum, minimum)
    for terms in [(maximum, 1), (maximum, maximum, 2), *[(minimum, -1)] * (minimum < 0)]:
        with pytest.raises(ResultOverflowError):
            compute_sum(*terms)


@pytest.mark.parametrize("count", [2, 7])
def test_reconstruction_is_exact_up_to_capacity(device, count):
    a = np.int64([[compute_capacity(count)], [-compute_capacity(count)], [0], [-1]])
    assert_arrays_equal(multiply_in_residues(device, a, np.int64([[1]]), count)[1], a)
