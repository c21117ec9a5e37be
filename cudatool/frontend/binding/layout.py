"""Infers the input shapes that a user kernel accepts, and checks a job's shapes against them.

A `binding` maps each parameter name to its role, such as `rows` or `out`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from cudatool.core.errors import InputError
from cudatool.core.geometry import Shape, format_shape
from cudatool.frontend.indexing.trace import Trace, compute_axis_strides, depends_on_grid_size, get_builtin_values
from cudatool.ops.operation import Operation
from cudatool.ops.problem import Problem
from cudatool.ops.roles import ParameterRoles, reshape_to_rank

_PROBE_EXTENTS = (100_003, 300_007, 700_001)  # These are large primes, so that no two strides coincide.


@dataclass(frozen=True)
class InputLayout:
    """Describes the input shapes that a kernel accepts."""

    extents: tuple[str, ...]
    """The roles of its dimensions, in the order of `--size`."""
    is_square: bool = False
    fixed_size: Shape | None = None
    """The size, if it is hard-coded in the kernel."""
    channels: int | None = 1
    """The channel count, or None if a parameter receives it."""

    def get_role_values(self, size: Shape, channels: int) -> dict[str, Any]:
        """Return the value of each size role for an input of `size` and `channels`."""
        return {"size": math.prod(size), "channels": channels} | dict(zip(self.extents, size, strict=True))

    @property
    def probe_values(self) -> dict[str, Any]:
        """The role values at which the kernel's indices are evaluated to reveal their strides."""
        rank = len(self.extents)
        size = _PROBE_EXTENTS[:1] * rank if self.is_square else _PROBE_EXTENTS[:rank]
        return self.get_role_values(self.fixed_size or size, self.channels or 3)

    def resolve_size(self, operation: Operation, requested: Shape | None, default: Shape) -> Shape:
        """Return the shape of generated input. `requested` is the value of `--size`."""
        rank, size = len(self.extents), requested or self.fixed_size or default
        if not (requested or self.fixed_size) and len(size) != rank and operation.roles.min_extent_count == 1:
            size = (min(size[0], 2 ** (20 // rank)) if rank > 1 else 2**20,)
        if len(size) == 1 or (self.is_square and not requested):
            size = size[:1] * rank
        has_channels = operation.takes_images or self.channels != 1
        return (*size, self.channels or 3) if has_channels and len(size) == rank else size

    def match_problem(self, roles: ParameterRoles, problem: Problem, kernel_name: str) -> dict[str, Any]:
        """Return the value of each role for `problem`. Raise `InputError` if its shape does not fit this layout."""
        input_shape = shape = roles.get_shape(problem)
        rank, channels = len(self.extents), 1
        if len(shape) > rank and (self.channels != 1 or roles.min_extent_count > 1):
            shape, channels = shape[:-1], shape[-1]
        if self.channels not in (None, channels):
            raise InputError(
                f"{kernel_name} takes {self.channels} value{'s' * (self.channels != 1)} per element or pixel, "
                f"but the input, of shape {format_shape(input_shape)}, has {channels}"
            )
        if not roles.merges_axes and len(shape) != rank:
            raise InputError(f"{kernel_name} is written for {rank}-D input, not {format_shape(input_shape)}")
        size = reshape_to_rank(shape, rank)
        size_text = format_shape(size)
        if self.fixed_size and self.fixed_size != size:
            raise InputError(f"{kernel_name} is written for {format_shape(self.fixed_size)} only, not {size_text}")
        if self.is_square and len(set(size)) > 1:
            names = " and ".join(self.extents)
            raise InputError(f"{kernel_name} has no separate {names}, so it takes only squares, not {size_text}")
        option_values = {role: get_value(problem) for role, (_, get_value) in roles.options.items()}
        return self.get_role_values(size, channels) | option_values


def get_parameter_values(binding: Mapping[str, str], role_values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value of each parameter whose role is in `role_values`."""
    return {name: role_values[role] for name, role in binding.items() if role in role_values}


def infer_layout(binding: Mapping[str, str], vector_width: int, roles: ParameterRoles, trace: Trace) -> InputLayout:
    """Infer a kernel's layout. `vector_width` is that of the input pointer's type, such as 3 for `uchar3`."""
    extent_roles = [role for role in roles.extents if role in binding.values()]
    if not extent_roles and "size" not in binding.values():
        return _infer_from_constants(binding, vector_width, roles, trace)
    rank = len(roles.extents) - roles.extents.index(extent_roles[0]) if extent_roles else 1
    if is_square := len(extent_roles) == 1 and "size" not in binding.values():
        rank = max(len(trace.get_used_axes("blockIdx")), 2)
    layout = InputLayout(roles.extents[-max(rank, roles.min_extent_count) :], is_square)
    if "channels" in binding.values() and vector_width == 1:
        return replace(layout, channels=None)
    has_pixels = vector_width > 1 or len(layout.extents) > 1
    channels = vector_width * _infer_pixel_stride(binding, layout, trace) if has_pixels else 1
    if channels not in roles.channels:
        channels = vector_width if vector_width > 1 else roles.channels[0]
    return replace(layout, channels=round(channels))


def _infer_pixel_stride(binding: Mapping[str, str], layout: InputLayout, trace: Trace) -> float:
    """Return the distance between adjacent pixels, in elements of the input pointer's type."""
    values = get_parameter_values(binding, layout.probe_values) | get_builtin_values((16, 16, 16))
    input_name = next(name for name in sorted(binding, key=binding.__getitem__) if binding[name] in ("a", "inout"))
    index = trace.get_main_index(input_name, is_write=False)
    strides = sorted(compute_axis_strides(index, values)) if index else []
    column_count: int = layout.probe_values[layout.extents[-1]]
    if len(strides) > 1 and strides[-1] >= column_count:
        return round(next(stride for stride in strides if stride >= column_count) / column_count, 2)
    for guard in trace.guards:
        for guard_stride in compute_axis_strides(guard.position, values):
            if strides and (fraction := (guard.limit.evaluate(values) or 0) / layout.probe_values["size"]) > 0.01:
                return round(strides[0] / guard_stride * float(fraction), 2)
    return 1


def _infer_from_constants(
    binding: Mapping[str, str], vector_width: int, roles: ParameterRoles, trace: Trace
) -> InputLayout:
    """Infer the layout of a kernel with no size parameters from its constant strides and limits, or else its grid."""
    values = get_builtin_values((16, 16, 16))

    def compute_strides(role: str) -> list[int]:
        name = next(name for name in binding if binding[name] in (role, "inout"))
        index = trace.get_main_index(name, is_write=role == "out")
        if not index or depends_on_grid_size(index):
            return []
        return sorted(map(int, compute_axis_strides(index, values)))

    output_strides = compute_strides("out")
    grid_rank = len(trace.get_used_axes("threadIdx") or trace.get_used_axes("blockIdx"))
    extents = roles.extents[-max(grid_rank, roles.min_extent_count) :]
    has_pixel_stride = roles.preserves_channels and len(output_strides) > 1
    channels = vector_width * output_strides[0] if has_pixel_stride else vector_width
    layout = InputLayout(extents, channels=channels if channels in roles.channels else roles.channels[0])
    limits = [limit for guard in trace.guards if (limit := int(guard.limit.evaluate(values) or 0)) > 1]
    inner_extents = [larger // smaller for smaller, larger in pairwise(output_strides)]
    if inner_extents and min(inner_extents) > 1:
        innermost, outermost = inner_extents[0], inner_extents[-1]
        other_limits = [limit for limit in limits if abs(limit - innermost) > 1 and abs(limit - outermost) > 1]
        sizes = dict(zip(roles.output_axes[::-1], [*inner_extents, max(other_limits, default=outermost)], strict=False))
        sizes.setdefault(roles.pitches["a"], max(compute_strides("a"), default=innermost))
        return replace(layout, fixed_size=tuple(sizes.get(role, innermost) for role in extents))
    if limits and grid_rank <= 1:
        side = max(limits) if len(extents) == 1 else math.isqrt(max(limits))
        return replace(layout, fixed_size=(side,) * len(extents))
    return replace(layout, is_square=not roles.is_elementwise)
