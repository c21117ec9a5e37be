"""Infers the grid dimensions that a user kernel expects, or parses them from `--grid`."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cudatool.core.errors import UsageError
from cudatool.core.geometry import Dim3, ceil_div
from cudatool.frontend.indexing.terms import AXES, SymbolValues, Term
from cudatool.frontend.indexing.trace import Guard, Trace, depends_on_grid_size


class GridInputs(NamedTuple):
    """Holds the values of one job from which its grid is computed."""

    block: Dim3
    role_values: Mapping[str, Any]
    symbols: SymbolValues
    """Size parameters are floats, so that `n / 4` keeps its remainder."""
    elements_per_pixel: float
    """The number of elements of the output pointer's type for each pixel or element of the job."""


class GridAxis(NamedTuple):
    """Describes what one axis of the grid covers, and computes its number of blocks."""

    description: str
    count_blocks: Callable[[GridInputs], float]


def compute_grid(grid_axes: Mapping[str, GridAxis], job: GridInputs) -> Dim3:
    """Return the grid for `job`. An axis that is not in `grid_axes` has one block."""
    counts = (grid_axes[axis].count_blocks(job) if axis in grid_axes else 1 for axis in AXES)
    return Dim3(*(max(math.ceil(count - 1e-6), 1) for count in counts))


def parse_grid_axes(text: str, roles: Sequence[str]) -> dict[str, GridAxis]:
    """Parse the value of `--grid`, which may name `roles`. Raise `UsageError` if it is malformed."""
    pattern = re.compile(r"(?P<count>[1-9]\d{0,9})|(?P<role>[a-z]+)(?:/(?P<divisor>[1-9]\d{0,9}))?")
    matches = [pattern.fullmatch(item) for item in re.split(r"\s*[xX×,]\s*", text)]
    if len(matches) > len(AXES) or not all(match and (match["count"] or match["role"] in roles) for match in matches):
        raise UsageError(
            f"--grid is {text!r}; it takes X[,Y[,Z]], where each is a number of blocks, one of {', '.join(roles)} "
            f"for one thread per element, or a quotient such as {roles[-1]}/32 for 32 elements per block"
        )

    def create_axis(index: int, match: re.Match[str]) -> GridAxis:
        count, role, divisor = match.groups()
        if count:
            return GridAxis(f"{count} blocks", lambda job: int(count))
        return GridAxis(match[0], lambda job: ceil_div(job.role_values[role], int(divisor or job.block[index])))

    return {AXES[index]: create_axis(index, match) for index, match in enumerate(matches) if match}


def infer_grid_axes(
    trace: Trace, output: str, output_axes: Sequence[str], probe: GridInputs, is_block_fixed: bool, is_size_fixed: bool
) -> dict[str, GridAxis]:
    """Extend each grid axis to the limit in its bounds check, or else cover `output_axes` of the array `output`."""
    axes = trace.get_used_axes("blockIdx") or "x" * ("thread_rank" in trace.names)

    def is_size_check(guard: Guard) -> bool:
        return bool(guard.limit.symbols) or (is_size_fixed and (guard.limit.evaluate({}) or 0) > 1)

    size_checks = {axis: list(filter(is_size_check, trace.get_axis_guards(axis))) for axis in axes}
    guards_by_axis = {axis: guards for axis, guards in size_checks.items() if guards}
    flat_guards = (guard for guard in trace.guards if is_size_check(guard) and depends_on_grid_size(guard.position))
    flat_guard = next(flat_guards, None)
    if flat_guard and not guards_by_axis and "x" in axes:  # The kernel linearizes its block index, so 1-D suffices.
        limit = flat_guard.limit
        return {"x": GridAxis(flat_guard.limit_text, lambda job: limit.evaluate(job.symbols) / job.block.volume)}
    grid_axes = _infer_from_output(trace, output, axes, output_axes, probe, is_block_fixed)
    for axis, guards in guards_by_axis.items():
        grid_axes[axis] = _infer_from_guards(guards, axis, is_block_fixed, probe)
    return grid_axes


def _compute_block_stride(position: Term, axis: str, job: GridInputs, is_block_fixed: bool) -> float:
    """Return the change in `position` per block, or 0 for an invalid thread index, which the grid must not mask."""
    stride = position.compute_stride(f"blockIdx.{axis}", job.symbols)
    lacks_block_dim = position.depends_on(f"threadIdx.{axis}") and not position.depends_on(f"blockDim.{axis}")
    is_inverted = stride < position.compute_stride(f"threadIdx.{axis}", job.symbols)
    return 0 if (lacks_block_dim and not is_block_fixed) or is_inverted or depends_on_grid_size(position) else stride


def _infer_from_guards(guards: Sequence[Guard], axis: str, is_block_fixed: bool, probe: GridInputs) -> GridAxis:
    def count_blocks(guard: Guard, job: GridInputs) -> float:
        is_last_index = guard.includes_limit and guard.limit.function is not None  # An example is `i <= n - 1`.
        limit: float = (guard.limit.evaluate(job.symbols) or 0) + is_last_index
        return limit / (_compute_block_stride(guard.position, axis, job, is_block_fixed) or job.block[AXES.index(axis)])

    largest_guard = max(guards, key=lambda guard: round(count_blocks(guard, probe)))
    return GridAxis(largest_guard.limit_text, lambda job: max(count_blocks(guard, job) for guard in guards))


def _infer_from_output(
    trace: Trace, output: str, axes: str, output_axes: Sequence[str], probe: GridInputs, is_block_fixed: bool
) -> dict[str, GridAxis]:
    """Assign the grid axes to the output's axes by stride, so that the smallest stride runs along a row."""
    index = trace.get_main_index(output, is_write=True)
    strides = {axis: index.compute_stride(f"blockIdx.{axis}", probe.symbols) if index else 0 for axis in axes}
    order = sorted(axes, key=lambda axis: strides[axis] or math.inf)[: len(output_axes)]
    innermost_first = output_axes[::-1]
    thread_terms = [term for term, _ in trace.coordinates if term.depends_on("threadIdx.")]

    def create_axis(level: int, axis: str) -> GridAxis:
        roles = innermost_first[level:] if axis == order[-1] else innermost_first[level : level + 1]
        coordinates = [term for term in thread_terms if term.depends_on(f"blockIdx.{axis}")]

        def count_blocks(job: GridInputs) -> float:
            pitch = job.elements_per_pixel * math.prod(job.role_values[role] for role in innermost_first[:level])
            stride = _compute_block_stride(index, axis, job, is_block_fixed) / pitch if index else 0
            if stride < 1 and coordinates:
                stride = _compute_block_stride(coordinates[0], axis, job, is_block_fixed)
            extent: int = math.prod(job.role_values[role] for role in roles)
            return extent / (stride if stride >= 1 else job.block[AXES.index(axis)])

        return GridAxis("*".join(roles[::-1]), count_blocks)

    return {axis: create_axis(level, axis) for level, axis in enumerate(order)}
