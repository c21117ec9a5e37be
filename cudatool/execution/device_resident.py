"""Runs a problem whose inputs are already on a device, and leaves the result there."""

from collections.abc import Sequence

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.strided_copy import copy_strided, make_kernel_compatible
from cudatool.core.arrays import Array, ArraySpec, DType, validate_conversion
from cudatool.core.report import Report, StageTimings
from cudatool.execution.kernel_launch import run_kernels
from cudatool.execution.settings import Settings
from cudatool.execution.transfer import upload_array
from cudatool.ops.pixels import get_alpha_region, get_color_region
from cudatool.ops.problem import Problem


def prepare_device_input(
    arena: Arena, array: Array | DeviceArray, name: str, dtype: DType | None, ms: StageTimings
) -> DeviceArray:
    """Return `array` on the device, aligned and in C order, converted to `dtype` if that is given."""
    if not isinstance(array, DeviceArray):
        array, spec = (
            (array, ArraySpec.from_array(array))
            if dtype is None
            else (validate_conversion(array, dtype, name), ArraySpec(array.shape, dtype))
        )
        return upload_array(arena.allocate_array(name, spec), array, ms)
    if dtype is None or dtype == array.dtype:
        return make_kernel_compatible(arena, array)
    if copy_strided(arena, converted := arena.allocate_array(name, ArraySpec(array.shape, dtype)), array):
        validate_conversion(
            make_kernel_compatible(arena, array).get(), dtype, name
        )  # raises the error, or warns of overflow
    return converted


def run_on_device_arrays(
    arena: Arena, problem: Problem, inputs: Sequence[DeviceArray], settings: Settings, report: Report
) -> DeviceArray:
    """Return the result, which outlives `arena`. It has the alpha channel of the first input if it keeps that."""
    parts = [
        array.view_region(get_color_region(array.shape)) if index in problem.alpha_stripped_inputs else array
        for index, array in enumerate(inputs)
    ]
    operands = [
        make_kernel_compatible(arena, part, spec.dtype).create_reshaped_view(spec.shape)
        for part, spec in zip(parts, problem.operands, strict=True)
    ]
    if not problem.output.nbytes:
        output = arena.allocate_array("the output", problem.output)
    elif problem.is_identity:
        copy_strided(arena, output := arena.allocate_array("the output", problem.output), operands[0])
    else:
        output = run_kernels(arena, problem, operands, settings, report)
    if not problem.preserves_alpha:
        return arena.detach_array(output).create_reshaped_view(problem.result.shape)
    result = arena.allocate_array("the result", problem.result)
    copy_strided(arena, result.view_region(get_color_region(result.shape)), output)
    copy_strided(
        arena,
        result.view_region(get_alpha_region(result.shape)),
        inputs[0].view_region(get_alpha_region(inputs[0].shape)),
    )
    return arena.detach_array(result)
