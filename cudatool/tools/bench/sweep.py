"""Defines the cases that a benchmark runs, and the kernel configurations that it times on each case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cudatool.core.arrays import Array
from cudatool.core.errors import InputError
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.ops.inputs import get_input_specs
from cudatool.ops.kernel import find_kernel
from cudatool.ops.operation import Operation
from cudatool.ops.pixels import ARRAY_TRAITS, JobTraits
from cudatool.ops.problem import Expectation, Problem


@dataclass(frozen=True)
class Case:
    """The operands of a problem and its reference result, which is computed once for all rows."""

    operation: Operation
    problem: Problem
    operands: list[Array]
    expectations: list[Expectation]

    @classmethod
    def from_inputs(
        cls,
        operation: Operation,
        inputs: Sequence[Array],
        traits: JobTraits = ARRAY_TRAITS,
        user_kernel: UserKernel | None = None,
        **options: Any,
    ) -> "Case":
        """Create a case. Raise InputError if there is no work, or if `user_kernel` has another output size."""
        specs = get_input_specs(operation, inputs)
        problem = operation.problem_class(specs, traits, **options)
        if user_kernel:
            builtin_problem, problem = problem, user_kernel.create_problem(specs, traits, options)
            if problem.result.size != builtin_problem.result.size:
                raise InputError(
                    f"cannot benchmark {user_kernel.name}: its output is {problem.result}, "
                    f"but the built-in kernels' output is {builtin_problem.result}"
                )
        if problem.is_identity or 0 in (spec.size for spec in problem.operands):
            raise InputError(f"{operation.name} has nothing to compute for this input, so there is nothing to time")
        operands = problem.load_operands(problem.get_operand_views(inputs))
        return cls(operation, problem, operands, list(problem.iter_expectations(*operands)))


@dataclass(frozen=True)
class Configuration:
    """A kernel variant, or a user kernel that replaces it, with a block shape."""

    kernel: str
    block: Dim3 | None = None
    """None selects the kernel's default block."""
    user_kernel: UserKernel | None = None


def list_configurations(
    problem: Problem,
    limits: DeviceLimits,
    kernel_names: Sequence[str],
    blocks: Sequence[Dim3],
    tiles: Sequence[int],
    user_kernel: UserKernel | None,
) -> list[Configuration]:
    """Return the requested configurations, including invalid ones.

    The defaults are every kernel variant that supports `problem`, and each variant's sweep of blocks.
    """
    variants = [find_kernel(problem.kernels, name) for name in kernel_names]
    if tiles:
        tiled = find_kernel(problem.kernels, "tiled")
        variants += [tiled] if tiled not in variants and (kernel_names or not blocks) else []
    variants = variants or [kernel for kernel in problem.kernels if not kernel.get_unsupported_reason(problem, limits)]

    selected, tile_blocks = [], [Dim3(tile, tile) for tile in tiles]
    for kernel in variants:
        requested_blocks = [*blocks, *tile_blocks] if kernel.name == "tiled" else blocks
        block_shapes: Sequence[Dim3 | None] = requested_blocks or (None, *kernel.block_constraint.sweep)
        selected += [Configuration(kernel.name, block) for block in block_shapes]
    if user_kernel:
        name = user_kernel.replaced_variant
        if user_kernel.binding:
            user_blocks: list[Dim3 | None] = [*blocks, *tile_blocks]
        else:
            user_blocks = [entry.block for entry in selected if entry.kernel == name and (blocks or tiles)] or [*blocks]
        selected += [Configuration(name, block, user_kernel) for block in user_blocks or [None]]
    return selected
