"""This module copies arrays within a device, between any strides and dtypes."""

import math
from functools import lru_cache

import numpy as np

from cudatool.backends.array import Arena, DeviceArray
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.plan import FLAG, IN_A, OUT, Launch, Plan, create_builtin_program
from cudatool.backends.program import Program, get_opaque_type
from cudatool.backends.protocol import Buffer, Device
from cudatool.core.arrays import ArraySpec, DType, compute_c_strides, is_integer
from cudatool.core.geometry import Dim3, compute_covering_grid

_BLOCK = Dim3(256)


def make_kernel_compatible(arena: Arena, array: DeviceArray, dtype: DType | None = None) -> DeviceArray:
    """Return `array` as a C-contiguous, aligned array of `dtype`, copying only if necessary."""
    if array.is_kernel_compatible and (dtype is None or dtype == array.dtype):
        return array
    target = arena.allocate_array("a copy of an input", ArraySpec(array.shape, array.dtype if dtype is None else dtype))
    copy_strided(arena, target, array)
    return target


def copy_strided(arena: Arena, target: DeviceArray, source: DeviceArray) -> bool:
    """Copy `source` to `target`, and return whether a value may be out of range for the target's dtype."""
    if not source.spec.size:
        return False
    axis_fields = (
        source.shape,
        source.strides or compute_c_strides(source.spec),
        target.strides or compute_c_strides(target.spec),
    )
    axes = tuple(axis for axis in zip(*axis_fields, strict=True) if axis[0] > 1)
    if source.strides is target.strides is None or not axes:
        axes = ((source.spec.size, source.dtype.itemsize, target.dtype.itemsize),)
    alignment = math.gcd(source.address, source.dtype.itemsize, *(in_stride for _, in_stride, _ in axes))
    if source.dtype != target.dtype and alignment < source.dtype.itemsize:
        return copy_strided(arena, target, make_kernel_compatible(arena, source))
    buffers = {IN_A.buffer: Buffer(source.address, 0), OUT.buffer: target.buffer}
    return _get_pipeline(arena.device, source.dtype, target.dtype, alignment, axes).run(arena, buffers).is_flagged


@lru_cache(64)
def _get_pipeline(
    device: Device, source: DType, target: DType, alignment: int, axes: tuple[tuple[int, ...], ...]
) -> Pipeline:
    """Return the copy pipeline for `axes`, which holds the extent, input stride and output stride of each axis."""
    count = math.prod(extent for extent, _, _ in axes)
    copy_program = create_copy_program(source, target, alignment, len(axes))
    arguments = (IN_A, OUT, count, np.array(axes, np.int64), FLAG)
    launch = Launch(copy_program, compute_covering_grid(Dim3(count), _BLOCK), _BLOCK, arguments)
    return Pipeline(device, Plan(launch), may_flag=source != target)


def create_copy_program(source: DType, target: DType, alignment: int, rank: int) -> Program:
    if source == target:
        element = get_opaque_type(source.itemsize, alignment)
        return create_builtin_program("arrays/copy", {"From": element, "To": element}, RANK=rank, CONVERTS=False)
    if target.kind in "fc":
        lowest, limit = -float(np.finfo(target).max), float(np.finfo(target).max)
    else:
        lowest, limit = (np.iinfo(target).min, np.iinfo(target).max + 1) if is_integer(target) else (0, 2)
    return create_builtin_program(
        "arrays/copy",
        {"From": source.name, "To": target.name},
        RANK=rank,
        CONVERTS=True,
        TO_INTEGER=target.kind in "biu",
        LOWEST=float(lowest),
        LIMIT=float(limit),
    )
