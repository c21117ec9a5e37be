"""Implements gray with the baseline libraries."""

from collections.abc import Callable
from typing import Any

from cudatool.core.arrays import is_integer
from cudatool.ops.gray.problem import Gray


def create_torch_baseline(problem: Gray, torch: Any) -> Any:
    return _create_baseline(problem, lambda values, name: values.to(getattr(torch, name)))


def create_cupy_baseline(problem: Gray, cupy: Any) -> Any:
    return _create_baseline(problem, lambda values, name: values.astype(name, copy=False))


def _create_baseline(problem: Gray, cast: Callable[[Any, str], Any]) -> Any:
    dtype, weights, is_integral = problem.output.dtype, problem.weights, is_integer(problem.output.dtype)
    red, green, blue = weights.terms if is_integral else weights.fractions
    name, bias, divisor = dtype.name, weights.bias, weights.divisor
    sum_type = name if not is_integral else "int32" if 2 ** (8 * dtype.itemsize) * divisor < 2**31 else "int64"

    def convert_to_gray(pixels: Any) -> Any:
        total = (
            cast(pixels[..., 0], sum_type) * red
            + cast(pixels[..., 1], sum_type) * green
            + cast(pixels[..., 2], sum_type) * blue
        )
        return cast((total + bias) // divisor, name) if is_integral else total

    return convert_to_gray if problem.channels == 3 else None
