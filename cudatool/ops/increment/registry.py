"""Lists the increment kernel variants and creates their plans."""

import math
from dataclasses import replace

from cudatool.backends.plan import FLAG, IN_A, OUT, Plan, create_builtin_program
from cudatool.backends.program import Program
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.ops.increment.problem import Increment
from cudatool.ops.kernel import (
    ANY_BLOCK,
    ROW_BLOCK,
    KernelVariant,
    create_naive_launch,
    get_add_parameters,
    plan_vector,
)

_VOLUME_BLOCKS = replace(ANY_BLOCK, sweep=(Dim3(4, 4, 4), Dim3(8, 8, 8), Dim3(32, 4, 2), Dim3(32, 8), Dim3(256)))


def _create_program(problem: Increment, kernel: str) -> Program:
    types, constants = get_add_parameters(problem.output.dtype, problem.overflow, problem.counts_clipping)
    return create_builtin_program(f"increment/{kernel}", types, **constants)


def _plan_naive(problem: Increment, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    *planes, rows, cols = (1, 1, *problem.output.shape)
    depth = math.prod(planes)
    block = block or (Dim3(32, 4, 2) if depth > 1 else Dim3(32, 8) if rows > 1 else Dim3(256))
    arguments = (IN_A, OUT, problem.encode_step(), depth, rows, cols, FLAG)
    program = _create_program(problem, "naive")
    return Plan(create_naive_launch(problem, program, Dim3(cols, rows, depth), block, *arguments))


def _plan_vector(problem: Increment, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    arguments = (IN_A, OUT, problem.encode_step(), problem.output.size, FLAG)
    return plan_vector(problem, _create_program(problem, "vector"), block, *arguments)


KERNELS = (
    KernelVariant("naive", "one thread per element, on a 3-D grid", _VOLUME_BLOCKS, _plan_naive),
    KernelVariant("vector", "16 bytes per thread; small integers packed into 32-bit words", ROW_BLOCK, _plan_vector),
)
