"""Types, conversion and verification, which are the same on every device."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_arrays_equal, cast_with_overflow, generate_random_array

import cudatool
from cudatool.core.arrays import INTEGER_TYPES, ArraySpec
from cudatool.execution.verification import verify_result
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.matmul.reference import compute_integer_product

pytestmark = pytest.mark.usefixtures("working_directory")


def test_a_result_has_an_array_and_a_report():
    result = cudatool.matmul([[1, 2]], [[3], [4]], verify=True)
    assert result.array.tolist() == [[11]]
    assert (result.report.op, result.report.verified, result.report.output.shape) == ("matmul", True, [1, 1])
    assert 0 < result.report.ms.kernel <= result.report.ms.total


@pytest.mark.parametrize(
    ("a", "b", "added", "multiplied"),
    [("?", "?", "u1", "i4"), ("i1", "u1", "i2", "i4"), ("u4", "i1", "i8", "i8"), ("f2", "i2", "f4", "f4")],
)
def test_add_and_matmul_promote_types(a, b, added, multiplied):
    assert_arrays_equal(cudatool.add(np.ones(2, a), np.ones(2, b)).array, np.full(2, 2, added))
    assert_arrays_equal(cudatool.matmul(np.ones(2, a), np.ones(2, b)).array, np.array(2, multiplied))


def test_int64_with_uint64_needs_a_dtype():
    a, b = np.int64([2**62 + 1]), np.uint64([2])
    with pytest.raises(cudatool.InputError, match="--dtype"):
        cudatool.add(a, b)
    assert cudatool.add(a, b, dtype="int64").array == 2**62 + 3


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, "i4"), (np.nan, "i4"), (np.inf, "i8"), (256, "u1"), (-1, "u8"), (2.0**63, "i8"), (1j, "f4"), (2, "?")],
)
def test_dtype_rejects_unrepresentable_values(value, dtype):
    with pytest.raises(cudatool.InputError, match=r"at \[1\].*cannot hold"):
        cudatool.transpose([0, value], dtype=dtype)


def test_dtype_warns_when_a_float_overflows():
    with pytest.warns(cudatool.CudatoolWarning, match="infinite"):
        cudatool.transpose([1e10], dtype="float16")


def test_a_row_and_a_column_broadcast():
    assert cudatool.add([[1, 2]], [[10], [20]]).array.tolist() == [[11, 12], [21, 22]]
    assert cudatool.add([[1], [2]], [10, 20]).array.tolist() == [[11, 21], [12, 22]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: cudatool.gray(np.zeros((2, 2, 2, 5))),
        lambda: cudatool.gray(np.zeros((2, 2, 3), complex)),
        lambda: cudatool.add(["a"], ["b"]),
        lambda: cudatool.add(np.ma.masked_equal([1, 2], 1), [1, 2]),
        lambda: cudatool.transpose(np.array([None])),
        lambda: cudatool.matmul(np.zeros(()), np.zeros((2, 2))),
    ],
)
def test_invalid_arrays_raise_input_error(call):
    with pytest.raises(cudatool.InputError):
        call()


@given(st.sampled_from(INTEGER_TYPES), st.integers(0, 63), st.integers(0, 63), st.integers(0, 9), st.integers(0, 99))
def test_the_integer_reference_is_exact(dtype, a_shift, b_shift, depth, seed):
    bits = np.iinfo(dtype).bits
    a, b = (
        generate_random_array((2, depth), dtype, seed) >> a_shift % bits,
        generate_random_array((depth, 3), dtype, seed + 1) >> b_shift % bits,
    )
    result_type = np.dtype(dtype if bits >= 32 else "i4")
    exact = a.astype(object) @ b.astype(object)
    wrapped, fits = compute_integer_product(a, b, result_type)
    assert_arrays_equal(wrapped, cast_with_overflow(exact, result_type, "wrap"))
    assert fits == np.array_equal(wrapped.astype(object), exact)


def verify_corrupted_result(change, name, *operands, **tolerances):
    problem = OPERATIONS[name].problem_class([ArraySpec.from_array(array) for array in operands])
    result = problem.compute_reference(*operands)
    change(result)
    verify_result(problem, result, problem.iter_expectations(*operands), **tolerances)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("error", [np.nan, np.inf, 0.25])
def test_verification_finds_one_wrong_float(dtype, error):
    a = generate_random_array((40, 300), dtype)
    with pytest.raises(cudatool.MismatchError, match=r"in 1 of 1,600 values, first at \[3, 7\]"):
        verify_corrupted_result(lambda result: np.add.at(result, (3, 7), error), "matmul", a, a.T.copy())


def test_tolerances_override_and_large_integers_compare_exactly():
    a = np.int64([2**61, 5])

    def increment_first_value(result):
        result[0] += 1

    with pytest.raises(cudatool.MismatchError):
        verify_corrupted_result(increment_first_value, "add", a, a, atol=0.5)
    verify_corrupted_result(increment_first_value, "add", a, a, atol=1)
    verify_corrupted_result(increment_first_value, "add", a, a, rtol=1e-9)


def test_sampled_verification_reports_the_original_index(monkeypatch):
    monkeypatch.setattr("cudatool.ops.matmul.problem._MAX_FLOPS_TO_VERIFY", 0)
    a = generate_random_array((300, 4), "f4")
    with pytest.raises(cudatool.MismatchError, match=r"sampled values, first at \[299, 150\]"):
        verify_corrupted_result(lambda result: np.add.at(result, (299, 150), 1), "matmul", a, a.T.copy())


def test_off_by_one_gray_mismatch_is_explained():
    with pytest.raises(cudatool.MismatchError, match=r"0\.21f"):
        verify_corrupted_result(lambda result: np.subtract.at(result, (0, 0), 1), "gray", np.full((2, 2, 3), 9, "u1"))
