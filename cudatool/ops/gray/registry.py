"""Lists the gray kernel variants and creates their plans."""

import numpy as np

from cudatool.backends.plan import IN_A, OUT, Plan, create_builtin_program
from cudatool.backends.program import Program
from cudatool.core.arrays import is_integer
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.ops.gray.problem import Gray
from cudatool.ops.kernel import ANY_BLOCK, DEFAULT_TILE, ROW_BLOCK, KernelVariant, create_naive_launch, plan_vector


def _format_integer(value: int) -> str:
    return f"{value}ULL" if value >= 2**63 else f"({value + 1}LL - 1)"  # C++ has no literal for -2^63


def _create_program(problem: Gray, kernel: str) -> Program:
    dtype, weights = problem.output.dtype, problem.weights
    constants: dict[str, object] = {"CHANNELS": problem.channels, "IS_INTEGER": is_integer(dtype)}
    if is_integer(dtype):
        info = np.iinfo(dtype)
        constants |= {
            "BIAS": weights.bias,
            "DIVISOR": weights.divisor,
            "LOWEST": _format_integer(info.min),
            "HIGHEST": _format_integer(info.max),
            "MAY_BE_NEGATIVE": weights.compute_sum_range(info.min, info.max)[0] < 0,
            "MAY_SATURATE": weights.may_saturate(info.min, info.max),
        }
    terms = weights.terms if is_integer(dtype) else weights.fractions
    constants |= dict(zip(("RED", "GREEN", "BLUE"), terms, strict=True))
    return create_builtin_program(f"gray/{kernel}", {"T": dtype.name, "Sum": problem.choose_sum_type()}, **constants)


def _plan_naive(problem: Gray, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    program, rows, cols = _create_program(problem, "naive"), problem.rows, problem.cols
    return Plan(create_naive_launch(problem, program, Dim3(cols, rows), block or DEFAULT_TILE, IN_A, OUT, rows, cols))


def _plan_vector(problem: Gray, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    return plan_vector(problem, _create_program(problem, "vector"), block, IN_A, OUT, problem.rows * problem.cols)


KERNELS = (
    KernelVariant("naive", "one thread per pixel", ANY_BLOCK, _plan_naive),
    KernelVariant("vector", "as many pixels per thread as fill a 16-byte store", ROW_BLOCK, _plan_vector),
)
