"""Implements transpose with the baseline libraries."""

from typing import Any

from cudatool.ops.transpose.problem import Transpose


def create_torch_baseline(problem: Transpose, torch: Any) -> Any:
    axes = problem.axes
    return lambda values: values.permute(axes).contiguous()


def create_cupy_baseline(problem: Transpose, cupy: Any) -> Any:
    return lambda values: cupy.ascontiguousarray(values.transpose(problem.axes))


def create_cublas_baseline(problem: Transpose, blas: Any) -> Any:
    if problem.axes != (1, 0):
        return None
    rows, cols = problem.operands[0].shape
    return lambda a, c: blas.geam(True, rows, cols, a, cols, 0, c, c)
