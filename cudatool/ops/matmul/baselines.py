"""Implements matmul with the baseline libraries of `bench`. Each factory returns None for an unsupported problem."""

from typing import Any

from cudatool.core.arrays import is_integer
from cudatool.ops.matmul.problem import Matmul


def create_torch_baseline(problem: Matmul, torch: Any) -> Any:
    """Return a function that computes the product with PyTorch."""

    def multiply_in_tf32(a: Any, b: Any) -> Any:
        torch.set_float32_matmul_precision("high")
        try:
            return a @ b
        finally:
            torch.set_float32_matmul_precision("highest")

    functions = {
        "full": torch.matmul,
        "tf32": multiply_in_tf32,
        "bf16": lambda a, b: (a.bfloat16() @ b.bfloat16()).float(),
    }
    multiply = functions[problem.precision]
    return None if is_integer(problem.dtype) else lambda *operands: multiply(*problem.apply_transposes(operands))


def create_cupy_baseline(problem: Matmul, cupy: Any) -> Any:
    """Return a function that computes the product with CuPy."""
    is_comparable = problem.output.dtype == problem.dtype and problem.precision == "full"
    return (lambda *operands: cupy.matmul(*problem.apply_transposes(operands))) if is_comparable else None


def create_cublas_baseline(problem: Matmul, blas: Any) -> Any:
    """Return a function that calls cuBLAS, which is column-major and therefore receives the transposed product."""
    if problem.precision != "full" or len(problem.stack_axes) > 1:
        return None
    count, a_stride, b_stride = problem.stack_axes[0].tolist()
    is_transposed, stack = problem.is_transposed[::-1], (count, b_stride, a_stride)
    return lambda a, b, c: blas.gemm(problem.n, problem.m, problem.k, b, a, c, is_transposed, stack)
