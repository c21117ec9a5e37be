"""Prepares operands for kernels that accept only row-major or only real matrices.

A transposed operand is first copied to row-major order, and a complex product is embedded in a real one.
"""

from collections.abc import Callable
from dataclasses import replace

from cudatool.backends.plan import IN_A, OUT, Launch, Plan, Pointer, create_builtin_program
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.kernel import choose_kernel
from cudatool.ops.matmul.problem import Matmul

_TRANSPOSED = Pointer("A's transpose"), Pointer("B's transpose")
_EMBEDDED_B = Pointer("B as a real matrix")


def _needs_transpose(problem: Matmul, index: int) -> bool:
    return problem.is_transposed[index] and min(problem.operands[index].shape[-2:]) > 1


def get_row_major_pointers(problem: Matmul) -> tuple[Pointer, Pointer]:
    """Return the buffers that hold A and B in row-major order, in a plan that `add_transposes` has extended."""
    a, b = ((_TRANSPOSED if _needs_transpose(problem, i) else problem.operand_pointers)[i] for i in range(2))
    return a, b


def add_transposes(problem: Matmul, plan: Plan, limits: DeviceLimits) -> Plan:
    """Return `plan` preceded by a transpose launch for each transposed operand."""
    launches, workspace = list[Launch](), dict(plan.workspace)
    for index, spec in enumerate(problem.operands):
        if not _needs_transpose(problem, index):
            continue
        workspace[_TRANSPOSED[index].buffer] = spec.nbytes
        if spec.size:
            rank, pointers = len(spec.shape), {IN_A: problem.operand_pointers[index], OUT: _TRANSPOSED[index]}
            transpose = OPERATIONS["transpose"].problem_class([spec], axes=(*range(rank - 2), rank - 1, rank - 2))  # type: ignore[call-arg]
            launch = (
                choose_kernel(transpose.kernels, transpose, None, None, limits)
                .create_plan(transpose, None, limits)
                .main
            )
            arguments = tuple(pointers[value] if isinstance(value, Pointer) else value for value in launch.arguments)
            launches.append(replace(launch, arguments=arguments))
    return replace(plan, before=(*launches, *plan.before), workspace=workspace)


def get_real_problem(problem: Matmul) -> Matmul:
    """Return the real embedding of a complex product, or `problem` itself if it is real."""
    is_complex = problem.dtype.kind == "c"
    return problem.embed_as_real((get_row_major_pointers(problem)[0], _EMBEDDED_B)) if is_complex else problem


def plan_as_real(problem: Matmul, plan_real: Callable[[Matmul], Plan], limits: DeviceLimits) -> Plan:
    """Plan `problem` with `plan_real`, adding the launches that embed it if it is complex."""
    plan, b = plan_real(get_real_problem(problem)), problem.operands[1]
    if problem.dtype.kind != "c":
        return plan
    code, block = create_builtin_program("matmul/embed_complex", {"Input": b.dtype.name}), Dim3(256)
    arguments = get_row_major_pointers(problem)[1], _EMBEDDED_B, b.size, problem.n
    before = Launch(code, Dim3(ceil_div(b.size, block.x)), block, arguments), *plan.before
    workspace = {**plan.workspace, _EMBEDDED_B.buffer: 2 * b.nbytes}
    return add_transposes(problem, replace(plan, before=before, workspace=workspace), limits)
