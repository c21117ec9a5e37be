"""Lists the elementwise kernel variants and creates their plans."""

from dataclasses import replace

from cudatool.backends.plan import FLAG, IN_A, IN_B, OUT, KernelEnum, Plan, create_builtin_program
from cudatool.backends.program import Program
from cudatool.core.arrays import ArraySpec, is_integer
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.ops.arithmetic.problem import ArithmeticProblem
from cudatool.ops.arithmetic.reference import Arithmetic, compute_result_range
from cudatool.ops.broadcast import encode_broadcast_axes
from cudatool.ops.kernel import (
    ANY_BLOCK,
    ROW_BLOCK,
    KernelVariant,
    add_index_type,
    create_naive_launch,
    get_add_parameters,
    plan_vector,
)
from cudatool.ops.problem import get_sum_type
from cudatool.ops.result_types import find_exact_type, get_integer_range


class Access(KernelEnum):
    """How the vector kernel reads an operand. See arithmetic/vector.cu."""

    full, rows, scalar = range(3)


def _choose_work_type(problem: ArithmeticProblem) -> str | None:
    (a, b), dtype = problem.operands, problem.output.dtype
    if problem.rounds_result:
        return "float64"
    if not is_integer(dtype):
        return get_sum_type(a.dtype if a.dtype.kind == "c" else dtype).name
    a_range, b_range, output_range = map(get_integer_range, (a.dtype, b.dtype, dtype))
    return find_exact_type(*compute_result_range(problem.operator, a_range, b_range), *a_range, *b_range, *output_range)


def _create_program(problem: ArithmeticProblem, file: str, **constants: object) -> Program:
    types, add_constants = get_add_parameters(problem.output.dtype, problem.overflow, problem.counts_clipping)
    a, b = problem.operands
    types |= {"A": a.dtype.name, "B": b.dtype.name, "Work": str(_choose_work_type(problem))}
    constants = {"ARITHMETIC": problem.operator, "ROUNDS": problem.rounds_result} | add_constants | constants
    return create_builtin_program(file, types, **constants)


def _plan_naive(problem: ArithmeticProblem, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    count, block = problem.output.size, block or Dim3(256)
    if not problem.is_uniform:
        axes = encode_broadcast_axes(*(spec.shape for spec in problem.operands))
        program = _create_program(problem, "arithmetic/broadcast", RANK=len(axes))
        return Plan(create_naive_launch(problem, program, Dim3(count), block, IN_A, IN_B, OUT, axes, count, FLAG))
    program = _create_program(problem, f"{problem.name}/naive")
    # A user kernel that replaces this one may define the names A and B itself.
    program = replace(program, types={name: program.types[name] for name in program.types if name not in ("A", "B")})
    if problem.operator == Arithmetic.add:
        types, add_constants = get_add_parameters(problem.output.dtype, problem.overflow, problem.counts_clipping)
        program = replace(program, types=types, constants=add_constants)
    return Plan(create_naive_launch(problem, program, Dim3(count), block, IN_A, IN_B, OUT, count, FLAG))


def _plan_vector(problem: ArithmeticProblem, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    (a, b), output = problem.operands, problem.output
    axes = encode_broadcast_axes(a.shape, b.shape)
    row_length, a_stride, b_stride = axes[-1].tolist()

    def get_access(spec: ArraySpec, stride: int) -> Access:
        return Access.full if spec.size == output.size else Access.rows if stride else Access.scalar

    program = _create_program(
        problem,
        "arithmetic/vector",
        RANK=len(axes),
        A_ACCESS=get_access(a, a_stride),
        B_ACCESS=get_access(b, b_stride),
        ALIGNED=len(axes) == 1 or row_length * output.dtype.itemsize % 16 == 0,
        ADDS_WORDS=problem.operator == Arithmetic.add and a.dtype == b.dtype == output.dtype,
    )
    return plan_vector(problem, add_index_type(problem, program), block, IN_A, IN_B, OUT, axes, output.size, FLAG)


KERNELS: tuple[KernelVariant[ArithmeticProblem], ...] = (
    KernelVariant("naive", "one thread per element", replace(ANY_BLOCK, sweep=ROW_BLOCK.sweep), _plan_naive),
    KernelVariant("vector", "16 bytes per thread", ROW_BLOCK, _plan_vector, source_file="../arithmetic/vector"),
)
