"""Runs a user kernel with an arbitrary signature, using the parameter roles and launch inferred from its source."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cudatool.backends.plan import IN_A, IN_B, OUT, Launch, Plan
from cudatool.backends.protocol import Device
from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec, DType, is_representable_integer
from cudatool.core.errors import InputError, UsageError
from cudatool.core.geometry import WARP_SIZE, Dim3, Shape, format_shape
from cudatool.core.regions import get_full_region
from cudatool.frontend.binding.blocks import get_candidate_blocks, infer_required_block
from cudatool.frontend.binding.grids import GridAxis, GridInputs, compute_grid, infer_grid_axes, parse_grid_axes
from cudatool.frontend.binding.layout import get_parameter_values, infer_layout
from cudatool.frontend.binding.parameters import INPUT_ROLES, bind_parameters, find_constant_input, get_input_dtype
from cudatool.frontend.binding.request import UserKernelOptions
from cudatool.frontend.binding.user_kernel import UserKernel
from cudatool.frontend.indexing.syntax import parse_number
from cudatool.frontend.indexing.terms import SymbolValues
from cudatool.frontend.indexing.trace import Trace, get_builtin_values
from cudatool.frontend.indexing.tracer import find_host_launch_block, trace_kernel
from cudatool.frontend.reflection import CType, create_user_program, resolve_parameter_types
from cudatool.frontend.source.kernels import KernelSource
from cudatool.ops.operation import Operation
from cudatool.ops.pixels import JobTraits
from cudatool.ops.problem import Problem

_DEFAULT_SHARED_BYTES = 32 << 10  # This is four doubles for each of 1,024 threads, and leaves space for static arrays.
_POINTERS_BY_ROLE = {"a": IN_A, "b": IN_B, "out": OUT, "inout": OUT}


class InferredSignatureKernel(UserKernel):
    """Binds the kernel's parameters to `operation`. `device` runs the type query, if the types need one."""

    def __init__(self, operation: Operation, request: UserKernelOptions, device: Device) -> None:
        self.operation, self.request = operation, request
        self._source = source = KernelSource(request.path, request.includes, request.defines)
        self._kernel = kernel = source.resolve_kernel(request.kernel_name)
        self.name, self._program = kernel.entry, create_user_program(source, kernel)
        with device.activate():
            self._types = resolve_parameter_types(device, source, kernel)
        self._constants: dict[str, CType] = {}
        if constant := find_constant_input(operation, source, kernel, self.trace):
            self._program = create_user_program(source, kernel, [constant.name])
            with device.activate():
                types = resolve_parameter_types(device, source, kernel, [constant])
            self._constants[constant.name] = types[constant.name]
        input_count = len(operation.inputs) - len(self._constants)
        self.binding = binding = bind_parameters(operation, kernel, self._types, request.roles, self.trace, input_count)
        self._dtype = get_input_dtype(kernel, self._types, binding)
        self._output = next(name for name, role in binding.items() if role in ("out", "inout"))
        if binding[self._output] == "inout":
            unbound_role = next(role for role in INPUT_ROLES if role not in binding.values())
            self.in_place_input_index = INPUT_ROLES.index(unbound_role)
        has_zero_beta = any(role == "0" and "beta" in name.lower() for name, role in binding.items())
        self.needs_zeroed_output = request.zero_output or has_zero_beta
        default_shared_bytes = _DEFAULT_SHARED_BYTES * self.trace.has_dynamic_shared
        self._shared_bytes = default_shared_bytes if request.shared is None else request.shared
        self.layout = infer_layout(binding, self._get_vector_width("a"), operation.roles, self.trace)
        if self._get_vector_width("out") > 1 and not operation.roles.preserves_channels:
            raise InputError(f"{kernel} writes vectors, but {operation.name} outputs one value for each pixel")

    @cached_property
    def trace(self) -> Trace:
        pointers = [name for name, ctype in self._types.items() if ctype.is_pointer]
        return trace_kernel(self._source, self._kernel, pointers)

    def _get_vector_width(self, role: str) -> int:
        """Return 3 for a pointer to `uchar3`, but 1 for `float a[][3]`."""
        pointer = next((name for name in self.binding if self.binding[name] == role), self._output)
        is_matrix = any(parameter.name == pointer and "[" in parameter.type for parameter in self._kernel.parameters)
        return 1 if is_matrix else math.prod(self._types[pointer].shape)

    def _create_grid_inputs(self, role_values: Mapping[str, Any], block: Dim3) -> GridInputs:
        symbols = get_parameter_values(self.binding, {**role_values, "tile": block.x})
        size_roles = (*self.layout.extents, "size")
        symbols |= {name: float(symbols[name]) for name in symbols if self.binding[name] in size_roles}
        symbols |= {name: number for name, role in self.binding.items() if (number := parse_number(role)) is not None}
        channels = role_values["channels"] if self.operation.roles.preserves_channels else 1
        elements_per_pixel = channels / self._get_vector_width("out")
        return GridInputs(block, role_values, symbols | get_builtin_values(block), elements_per_pixel)

    def _get_probe_values(self, block: Dim3) -> SymbolValues:
        role_values = self.layout.probe_values | {"tile": block.x}
        return get_parameter_values(self.binding, role_values) | get_builtin_values(block)

    @cached_property
    def _required_block(self) -> Dim3 | None:
        host_block = None if self._kernel.template_parameters else find_host_launch_block(self._source, self._kernel)
        return infer_required_block(self.trace, self._output, self._get_probe_values, host_block)

    @cached_property
    def blocks(self) -> Sequence[Dim3]:
        return [self._required_block] if self._required_block else get_candidate_blocks(self.trace)

    @cached_property
    def _grid_axes(self) -> Mapping[str, GridAxis]:
        extents = self.layout.extents
        if self.request.grid:
            return parse_grid_axes(self.request.grid, ["channels", *extents * (len(extents) > 1), "size"])
        axes = [role if len(extents) > 1 else "size" for role in self.operation.roles.output_axes if role in extents]
        probe = self._create_grid_inputs(self.layout.probe_values, self.blocks[0])
        is_block_fixed, is_size_fixed = bool(self._required_block), bool(self.layout.fixed_size)
        return infer_grid_axes(self.trace, self._output, axes, probe, is_block_fixed, is_size_fixed)

    def report_binding(self, block: Dim3 | None) -> None:
        layout, binding = self.layout, {**self.binding, **dict.fromkeys(self._constants, "b")}
        size = [f"only {format_shape(layout.fixed_size)}"] if layout.fixed_size else ["only squares"] * layout.is_square
        inputs = [str(self._dtype), *size]
        inputs += [f"{layout.channels} channels"] * (layout.channels not in (1, None))
        launch = [f"block {self._required_block}, from its source"] if self._required_block and not block else []
        grid_axes = sorted(self._grid_axes.items())
        launch += [f"{name} covers {axis.description}" for name, axis in grid_axes] or ["one block"]
        launch += [f"{self._shared_bytes:,} bytes of dynamic shared memory"] * bool(self._shared_bytes)
        launch += ["the output starts as zeros"] * self.needs_zeroed_output
        roles = ", ".join(f"{name}={role}" for name, role in binding.items())
        diagnostics.emit_note(
            f"{self.name} runs as {self.operation.name} with {roles}; {', '.join(inputs)}\n"
            f"      {'; '.join(launch)} (override with --arg, --block and --grid)"
        )
        if block and self._required_block not in (None, block):
            diagnostics.warn(f"{self.name} seems written for a block of {self._required_block}, but --block is {block}")

    def accepts_option(self, option: str) -> bool:
        options = self.operation.roles.options
        return any(options[role][0] == option for role in self.binding.values() if role in options)

    def resolve_dtype(self, requested: DType | None) -> DType | None:
        if requested is not None and requested != self._dtype:
            raise UsageError(f"--dtype is {requested}, but {self._kernel} takes {self._dtype}")
        return self._dtype

    def resolve_size(self, requested: Shape | None, default: Shape) -> Shape:
        return self.layout.resolve_size(self.operation, requested, default)

    def compute_block_coverage(self, block: Dim3) -> int:
        rank, side = len(self.layout.extents), 2**20
        if block.volume == 1:
            return 8
        if len(self._grid_axes) < min(rank, 2):  # The grid is 1-D, but the data is not.
            return min(max(block), WARP_SIZE)
        job = self._create_grid_inputs(self.layout.get_role_values((side,) * rank, 1), block)
        spans = (round(side / count) for count in compute_grid(self._grid_axes, job) if count > 1)
        return min(max(spans, default=max(block)), 4096) or 1

    @cached_property
    def hard_coded_options(self) -> Mapping[str, Any]:
        options = self.operation.roles.infer_options(self.trace, self._get_probe_values(self.blocks[0]))
        return {name: value for name, value in options.items() if not self.accepts_option(name)}

    def create_problem(self, inputs: Sequence[ArraySpec], traits: JobTraits, options: Mapping[str, Any]) -> Problem:
        roles = self.operation.roles
        for name, value in self.hard_coded_options.items():
            if name not in options:
                diagnostics.emit_note(f"{self.name} has --{name} {value} built in")
            elif str(options[name]) != str(value):
                diagnostics.warn(f"{self.name} has --{name} {value} built in, and ignores --{name} {options[name]}")
        traits = traits._replace(may_have_alpha=False) if self.layout.channels in (2, 4) else traits
        problem_class = roles.problem_class or self.operation.problem_class
        problem = problem_class(inputs, traits, **{**self.hard_coded_options, **options})
        if reason := roles.check_problem(problem):
            raise InputError(f"{self.name} {reason}; `cudatool launch` runs a kernel on any arrays")
        self.layout.match_problem(roles, problem, self.name)
        fits_in_place = self.in_place_input_index is None or problem.output.size == problem.operands[0].size
        if problem.output.dtype != self._types[self._output].dtype or not fits_in_place:
            raise InputError(f"{self._kernel} cannot write the result of {problem.name}, which is {problem.output}")
        return problem

    def create_plan(self, builtin_plan: Plan, problem: Problem, block: Dim3 | None) -> Plan:
        if problem.operands[0].dtype != self._dtype:
            raise InputError(f"{self.name} takes only {self._dtype}, but a chunked sum needs a wider type")
        roles, block = self.operation.roles, block or self.blocks[0]
        values = self.layout.match_problem(roles, problem, self.name) | {"tile": block.x}
        arguments = tuple(
            _POINTERS_BY_ROLE.get(role)
            or _pack_scalar(name, values.get(role, parse_number(role)), self._types[name].dtype)
            for name, role in self.binding.items()
        )
        grid = compute_grid(self._grid_axes, self._create_grid_inputs(values, block))
        tables = {
            name: _pack_constant(name, roles.get_constant_input(problem), ctype)
            for name, ctype in self._constants.items()
            if roles.get_constant_input
        }
        main = Launch(self._program, grid, block, arguments, self._shared_bytes)
        return replace(builtin_plan, main=main, route=None, tables=tables)


def _pack_constant(name: str, values: Array, ctype: CType) -> Array:
    """Copy `values` to the start of a zeroed array of type `ctype`, row by row if their ranks are equal."""
    array = np.zeros(ctype.shape or 1, ctype.dtype)
    target, values = (array, values) if array.ndim == values.ndim else (array.reshape(-1), values.reshape(-1))
    if any(extent > capacity for extent, capacity in zip(values.shape, target.shape, strict=True)):
        raise InputError(f"{name} holds {format_shape(array.shape)} values, too few for {format_shape(values.shape)}")
    target[get_full_region(values.shape)] = values
    return array


def _pack_scalar(name: str, value: Any, dtype: DType) -> Array:
    if dtype.kind in "biu" and not is_representable_integer(np.array([value], np.float64), dtype).all():
        raise InputError(f"the kernel's parameter {name} would be {value}, which {dtype} cannot hold")
    return np.array([value], dtype)
