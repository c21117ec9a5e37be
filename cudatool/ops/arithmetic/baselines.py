"""Implements the elementwise operations with the baseline libraries."""

from typing import Any

from cudatool.ops.arithmetic.problem import ArithmeticProblem
from cudatool.ops.arithmetic.reference import OPERATORS, Arithmetic


def create_torch_baseline(problem: ArithmeticProblem, library: Any) -> Any:
    return None if problem.rounds_result else OPERATORS[problem.operator]


create_cupy_baseline = create_torch_baseline


def create_cublas_baseline(problem: ArithmeticProblem, blas: Any) -> Any:
    if problem.operator != Arithmetic.add or not problem.is_uniform:
        return None
    size = problem.output.size
    return lambda a, b, c: blas.geam(False, size, 1, a, size, 1, b, c)
