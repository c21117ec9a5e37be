"""Compares a result with its reference, for `--verify` and `diff`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, is_integer, view_bytes
from cudatool.core.errors import MismatchError
from cudatool.ops.problem import Expectation, Problem

_STRIP_SIZE = 1 << 18
_INTEGER_AND_FLOAT = [{integer_kind, float_kind} for integer_kind in "iu" for float_kind in "fc"]


def find_mismatches(actual: Array, expected: Array, tolerance: Array | float | None) -> Array:
    """Return a mask of the elements that differ by more than `tolerance`. Only NaN equals NaN."""
    flat_actual, flat_expected = np.ravel(actual), np.ravel(expected)
    flat_tolerance = np.ravel(tolerance) if isinstance(tolerance, np.ndarray) else tolerance
    mask = np.zeros(actual.size, bool)
    for start in range(0, actual.size, _STRIP_SIZE):
        strip = slice(start, start + _STRIP_SIZE)
        strip_tolerance = flat_tolerance[strip] if isinstance(flat_tolerance, np.ndarray) else flat_tolerance
        with np.errstate(all="ignore"):
            mask[strip] = ~_compare_strip(flat_actual[strip], flat_expected[strip], strip_tolerance)
    return mask.reshape(actual.shape)


def _compare_strip(actual: Array, expected: Array, tolerance: Array | float | None) -> Any:
    if actual.dtype.kind not in "biufc":
        return (view_bytes(actual) == view_bytes(expected)).reshape(actual.size, -1).all(axis=1)
    if {actual.dtype.kind, expected.dtype.kind} in _INTEGER_AND_FLOAT:  # float64 would round a large integer
        expected = expected.astype(np.promote_types(expected.dtype, np.longdouble))
    equal = actual == expected
    if equal.all():
        return equal
    if is_integer(actual.dtype) and is_integer(expected.dtype):
        # Python's integers, because floats would lose the difference between two large ones.
        return equal if tolerance is None else abs(actual.astype(object) - expected.astype(object)) <= tolerance
    equal |= np.isnan(actual) & np.isnan(expected)
    if tolerance is None:
        return equal
    wide_dtype = np.result_type(actual, expected, np.float64)
    equal |= np.isfinite(expected) & (abs(actual.astype(wide_dtype) - expected.astype(wide_dtype)) <= tolerance)
    if actual.dtype.kind == "c":  # which parts of a complex product are infinite and which NaN is not defined
        equal |= ~np.isfinite(actual) & ~np.isfinite(expected)
    elif actual.dtype.kind == "f":  # a result at the end of its type's range may round to infinity
        equal |= np.isinf(actual) & (np.sign(actual) * expected + tolerance >= np.finfo(actual.dtype).max)
    return equal | np.isinf(tolerance)


def compute_tolerance(expected: Array, atol: float | None, rtol: float | None) -> Array:
    """Return `atol + rtol * abs(expected)`, where None counts as 0."""
    magnitude = abs(expected.astype(np.result_type(expected, np.float64)))
    return np.asarray((atol or 0) + (rtol or 0) * np.where(np.isfinite(magnitude), magnitude, 0))


def verify_result(
    problem: Problem,
    result: Array,
    expectations: Iterable[Expectation],
    atol: float | None = None,
    rtol: float | None = None,
) -> None:
    """Raise `MismatchError` unless `result` meets `expectations`. `atol` and `rtol` replace their tolerances."""
    sample_counts = [0, 0]
    for expectation in expectations:
        expected, sample, tolerance = expectation.values, expectation.sample_indices, expectation.tolerance
        if (atol is not None or rtol is not None) and expected.dtype.kind in "iufc":
            tolerance = compute_tolerance(expected, atol, rtol)
        actual = result if sample is None else result.take(sample, expectation.axis)
        if (mismatches := find_mismatches(actual, expected, tolerance)).any():
            raise MismatchError(_format_mismatch(problem, actual, expectation, mismatches))
        if expectation.note and tolerance is expectation.tolerance and find_mismatches(actual, expected, None).any():
            diagnostics.emit_note(expectation.note)
        if sample is not None:
            sample_counts[expectation.axis] += len(sample)
    if any(sample_counts):
        row_count, column_count = sample_counts
        diagnostics.emit_note(
            f"the result is large, so a sample was verified: {row_count} rows and {column_count} columns"
        )


def _format_mismatch(problem: Problem, actual: Array, expectation: Expectation, mismatches: Array) -> str:
    first = np.unravel_index(np.argmax(mismatches), mismatches.shape)
    index = [int(i) for i in first]
    if expectation.sample_indices is not None:
        index[expectation.axis] = int(expectation.sample_indices[index[expectation.axis]])
    values = "values" if expectation.sample_indices is None else "sampled values"
    message = (
        f"{problem.name} differs from the CPU reference in {np.count_nonzero(mismatches):,} of "
        f"{mismatches.size:,} {values}, first at {index}: got {actual[first]!s}, "
        f"expected {expectation.values[first]!s}"
    )
    return "\n".join(filter(None, [message, problem.explain_mismatch(actual, expectation.values)]))
