"""Finds the largest absolute and relative errors between two arrays, and their indices, for `diff`."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from cudatool.core.arrays import Array

ERROR_KEYS = ("max_abs_error", "max_abs_error_at", "max_rel_error", "max_rel_error_at", "nonfinite_differing")
_STRIP_SIZE = 1 << 18


def find_largest_errors(actual: Array, expected: Array) -> dict[str, Any]:
    """Return the values of `ERROR_KEYS`. The errors cover finite pairs, and the relative one omits an expected 0."""
    has_long_integers = any(array.dtype.kind in "iu" and array.itemsize == 8 for array in (actual, expected))
    wide_dtype = np.result_type(actual, expected, np.longdouble if has_long_integers else np.float64)
    statistics: dict[str, Any] = {"max_abs_error": 0.0, "max_rel_error": 0.0, "nonfinite_differing": 0}
    flat_actual, flat_expected = np.ravel(actual), np.ravel(expected)
    for start in range(0, actual.size, _STRIP_SIZE):
        a, b = flat_actual[start : start + _STRIP_SIZE], flat_expected[start : start + _STRIP_SIZE]
        if a.dtype == b.dtype and np.array_equal(a, b):
            continue
        with np.errstate(all="ignore"):
            a, b = a.astype(wide_dtype), b.astype(wide_dtype)
            are_finite = np.isfinite(a) & np.isfinite(b)
            statistics["nonfinite_differing"] += int((~are_finite & (a != b) & ~(np.isnan(a) & np.isnan(b))).sum())
            absolute = np.where(are_finite, abs(a - b), 0)
            relative = np.where(are_finite & (b != 0), absolute / abs(b), 0)
        for key, errors in (("max_abs_error", absolute), ("max_rel_error", relative)):
            if errors[index := int(errors.argmax())] > statistics[key]:
                statistics[key] = min(float(errors[index]), sys.float_info.max)  # JSON has no infinity
                statistics[f"{key}_at"] = [int(i) for i in np.unravel_index(start + index, actual.shape)]
    return {key: statistics.get(key) for key in ERROR_KEYS}


def format_largest_errors(errors: Mapping[str, Any]) -> str:
    """Return a line for array nonzero entry of `errors`, array preceded by a newline."""
    kinds = {"max_abs_error": "absolute", "max_rel_error": "relative"}
    lines = [
        f"largest {kind} error: {errors[key]:.6g} at {errors[f'{key}_at']}"
        for key, kind in kinds.items()
        if errors[key]
    ]
    if count := errors["nonfinite_differing"]:
        lines.append(f"{count:,} of the differences involve NaN or infinity")
    return "".join(f"\n{line}" for line in lines)
