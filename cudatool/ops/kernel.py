"""Describes kernel variants, selects one for a problem, and provides the helpers that their plans share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from cudatool.backends.plan import Argument, Launch, Plan
from cudatool.backends.program import Program
from cudatool.core.arrays import ArraySpec, DType, is_integer
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, compute_covering_grid, format_version

DEFAULT_TILE = Dim3(16, 16)


@dataclass(frozen=True)
class BlockConstraint:
    """The block shapes that a kernel accepts."""

    description: str
    accepts: Callable[[Dim3], bool]
    sweep: tuple[Dim3, ...] = ()
    """The shapes that `bench` compares with the kernel's default."""


ANY_BLOCK = BlockConstraint(
    "any block", lambda block: True, (Dim3(8, 8), Dim3(16, 16), Dim3(32, 8), Dim3(32, 32), Dim3(256))
)
ROW_BLOCK = BlockConstraint(
    "a 1-D block", lambda block: block.y == block.z == 1, tuple(map(Dim3, (64, 128, 256, 512, 1024)))
)
AUTO_BLOCK = BlockConstraint("only the block that it selects for the input", lambda block: False)


def require_block(shape: Dim3) -> BlockConstraint:
    """Return a constraint that accepts only the block `shape`."""
    return BlockConstraint(f"only the block {shape}", lambda block: block == shape)


@dataclass(frozen=True)
class HardwareRequirement:
    """A hardware feature that only some GPUs have. `is_simulated` is true if the simulator has it too."""

    description: str
    architectures: range
    min_toolkit_version: tuple[int, ...] = ()
    is_simulated: bool = False

    def get_unsupported_reason(self, limits: DeviceLimits) -> str | None:
        """Return why a device with `limits` lacks the feature, or None if it has it."""
        if self.is_simulated and not limits.architecture:
            return None
        if limits.architecture not in self.architectures:
            restriction = f"not on sm_{limits.architecture}" if limits.architecture else "only on a GPU"
            return f"needs {self.description}, so it runs {restriction}"
        if limits.toolkit and limits.toolkit < self.min_toolkit_version:
            required, installed = format_version(self.min_toolkit_version), format_version(limits.toolkit)
            return f"needs CUDA {required} or later, and nvcc is {installed}"
        return None


@dataclass(frozen=True, eq=False)
class KernelVariant[P]:
    """One kernel variant of an operation whose problem class is `P`."""

    name: str
    description: str
    block_constraint: BlockConstraint
    create_plan: Callable[[P, Dim3 | None, DeviceLimits], Plan]
    """Creates the plan. If the block is None, the plan selects one."""
    check_problem: Callable[[P], str | None] = lambda problem: None
    """Returns why the kernel cannot run a problem, or None if it can."""
    is_profitable: Callable[[P, DeviceLimits], bool] = lambda problem, limits: True
    """Returns whether the kernel is faster on a problem than the variants before it in the registry."""
    requirement: HardwareRequirement | None = None
    source_file: str | None = None
    """The path of the source, relative to `cuda_src/OPERATION/` and without `.cu`. The default is `name`."""

    def get_unsupported_reason(self, problem: P, limits: DeviceLimits | None) -> str | None:
        """Return why the kernel cannot run `problem`, or None. If `limits` is None, ignore the hardware."""
        if limits and self.requirement and (reason := self.requirement.get_unsupported_reason(limits)):
            return reason
        return self.check_problem(problem)


class ProblemArrays(Protocol):
    """The part of a `Problem` that determines the index type."""

    operands: tuple[ArraySpec, ...]
    output: ArraySpec


def add_index_type(problem: ProblemArrays, program: Program) -> Program:
    """Return `program` with `Index` defined as int32 if that holds the sum of any two indices, else as int64."""
    is_small = all(spec.size < 2**30 for spec in (*problem.operands, problem.output))
    return replace(program, types={**program.types, "Index": "int32" if is_small else "int64"})


def create_naive_launch(
    problem: ProblemArrays, program: Program, extent: Dim3, block: Dim3, *arguments: Argument
) -> Launch:
    """Return a launch of `program` with one thread per element of `extent`."""
    return Launch(add_index_type(problem, program), compute_covering_grid(extent, block), block, arguments)


def find_kernel[P](kernels: Sequence[KernelVariant[P]], name: str) -> KernelVariant[P]:
    """Return the kernel called `name`, or raise `UsageError`."""
    for kernel in kernels:
        if kernel.name == name:
            return kernel
    raise UsageError(f"there is no kernel {name!r}; choose {', '.join(kernel.name for kernel in kernels)}")


def check_block_supported(kernel: KernelVariant[Any], block: Dim3 | None) -> None:
    """Raise `UsageError` if `kernel` does not accept `block`."""
    if block and not kernel.block_constraint.accepts(block):
        raise UsageError(
            f"the {kernel.name} kernel takes {kernel.block_constraint.description}, not {block}; "
            "--kernel naive takes any block"
        )


def choose_kernel[P](
    kernels: Sequence[KernelVariant[P]], problem: P, name: str | None, block: Dim3 | None, limits: DeviceLimits | None
) -> KernelVariant[P]:
    """Return the kernel called `name`, or by default the last of `kernels` that is supported and profitable.

    Raises `UsageError` if the named kernel does not exist, or does not support `block`, `problem` or `limits`.
    """
    if name is None:
        return next(
            kernel
            for kernel in reversed(kernels)
            if not kernel.get_unsupported_reason(problem, limits)
            and (block is None or kernel.block_constraint.accepts(block))
            and kernel.is_profitable(problem, limits or DeviceLimits())
        )
    kernel = find_kernel(kernels, name)
    check_block_supported(kernel, block)
    if reason := kernel.get_unsupported_reason(problem, limits):
        raise UsageError(f"the {name} kernel {reason}; omit --kernel to select a supported kernel")
    return kernel


def get_add_parameters(dtype: DType, overflow: str, counts_clipping: bool) -> tuple[dict[str, str], dict[str, object]]:
    """Return the types and the constants of common/add.cuh for elements of type `dtype`."""
    types = {"T": dtype.name} | ({"Bits": f"uint{8 * dtype.itemsize}"} if is_integer(dtype) else {})
    return types, {"IS_INTEGER": is_integer(dtype), **get_overflow_constants(dtype, overflow, counts_clipping)}


def get_overflow_constants(dtype: DType, overflow: str, counts_clipping: bool) -> dict[str, object]:
    """Return the constants of common/overflow.cuh for a result of type `dtype`."""
    mode = f"Overflow::{overflow if is_integer(dtype) else 'wrap'}"
    return {"ON_OVERFLOW": mode, "COUNTS_CLIPPING": counts_clipping}


def plan_vector(problem: ProblemArrays, program: Program, block: Dim3 | None, *arguments: Argument) -> Plan:
    """Return a plan that launches `program` with one thread per 16 bytes of the output."""
    block = block or Dim3(256)
    return Plan(Launch(program, Dim3(ceil_div(problem.output.nbytes, 16 * block.x)), block, arguments))
