"""Selects, compiles and launches the kernels of a problem whose operands are on a device."""

import time
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.plan import OUT, Plan, get_input_name
from cudatool.backends.protocol import Buffer, Device
from cudatool.core import diagnostics
from cudatool.core.arrays import DType
from cudatool.core.errors import DeviceUnavailableError
from cudatool.core.geometry import Dim3
from cudatool.core.report import Report
from cudatool.execution.settings import Settings
from cudatool.ops.kernel import KernelVariant, choose_kernel
from cudatool.ops.problem import Problem

if TYPE_CHECKING:
    from cudatool.frontend.binding.user_kernel import UserKernel

_not_compiling: set[tuple[Device | None, KernelVariant[Any]]] = set()


@lru_cache(256)
def select_kernel(device: Device | None, problem: Problem, name: str | None, block: Dim3 | None) -> KernelVariant[Any]:
    """Return the kernel variant `name`, or the fastest one that accepts `block` and has not failed to compile."""
    variants = [kernel for kernel in problem.kernels if name or (device, kernel) not in _not_compiling]
    return choose_kernel(variants, problem, name, block, device.limits if device else None)


def create_plan(
    device: Device, problem: Problem, name: str | None, block: Dim3 | None, user_kernel: "UserKernel | None"
) -> Plan:
    """Return the launches of the selected kernel variant, with the user's kernel as the main one if there is one."""
    plan = select_kernel(device, problem, name, block).create_plan(problem, block, device.limits)
    return user_kernel.create_plan(plan, problem, block) if user_kernel else plan


@lru_cache(256)
def _get_pipeline(device: Device, problem: Problem, name: str | None, block: Dim3 | None) -> Pipeline:
    return Pipeline(device, create_plan(device, problem, name, block, None), problem.may_set_error_flag)


def clear_plan_cache() -> None:
    """Clear the cached kernel choices and pipelines."""
    select_kernel.cache_clear()
    _get_pipeline.cache_clear()


def get_named_buffers(operands: Sequence[DeviceArray], output: DeviceArray) -> dict[str, Buffer]:
    """Return the buffers under the names that a plan's pointers use."""
    return {**{get_input_name(index): array.buffer for index, array in enumerate(operands)}, OUT.buffer: output.buffer}


def get_poison_byte(dtype: DType) -> int:
    """Return the byte that marks unwritten output. 0xFF is NaN in a float, but a likely result in an integer."""
    return 0xFF if dtype.kind in "fc" else 0xA5


def initialize_output(output: DeviceArray, operands: Sequence[DeviceArray], user_kernel: "UserKernel | None") -> None:
    """Poison `output`, unless the user's kernel accumulates into zeros or into a copy of an operand."""
    if user_kernel and user_kernel.in_place_input_index is not None:
        output.device.copy(output.buffer, operands[user_kernel.in_place_input_index].buffer)
    elif user_kernel and user_kernel.needs_zeroed_output:
        output.device.fill_zeros(output.buffer)
    else:
        output.device.poison(output.buffer, get_poison_byte(output.dtype))


def run_kernels(
    arena: Arena, problem: Problem, operands: Sequence[DeviceArray], settings: Settings, report: Report
) -> DeviceArray:
    """Return the output. Over several calls, `report` describes the first launch and totals the times."""
    device, output, user_kernel = arena.device, arena.allocate_array(OUT.buffer, problem.output), settings.user_kernel
    if settings.verify or user_kernel:
        initialize_output(output, operands, user_kernel)
    while True:
        kernel, start_time = select_kernel(device, problem, settings.kernel, settings.block), time.perf_counter()
        try:
            if user_kernel:  # not cached, since the source may have changed
                pipeline = Pipeline(device, create_plan(device, problem, settings.kernel, settings.block, user_kernel))
            else:
                pipeline = _get_pipeline(device, problem, settings.kernel, settings.block)
            report.ms.compile += (time.perf_counter() - start_time) * 1e3
            completed = pipeline.run(arena, get_named_buffers(operands, output))
            break
        except DeviceUnavailableError as error:
            if settings.kernel or not kernel.requirement:
                raise
            diagnostics.warn(f"leaving out the {kernel.name} kernel: {str(error).splitlines()[0]}")
            _not_compiling.add((device, kernel))
            clear_plan_cache()
    if problem.counts_clipping:
        report.add_clipped(completed.flag)
    elif completed.is_flagged:
        raise problem.create_flag_error()
    if not report.launches:
        report.kernel, report.route, report.block, report.grid = (
            user_kernel.name if user_kernel else kernel.name,
            completed.route,
            [*completed.main.block],
            [*completed.main.grid],
        )
    report.launches += len(completed.launches)
    device.check_written(output.buffer, problem.output)
    report.ms.compile += completed.compile_ms
    report.ms.kernel += completed.measure_median_ms(settings.repeat) if settings.repeat else completed.kernel_ms
    if (
        settings.repeat
        and user_kernel
        and (user_kernel.needs_zeroed_output or user_kernel.in_place_input_index is not None)
    ):  # each repeat added to the last
        initialize_output(output, operands, user_kernel)
        pipeline.run(arena, get_named_buffers(operands, output))
    return output
