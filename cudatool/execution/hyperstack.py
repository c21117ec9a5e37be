"""Runs a filter that spans frames on each volume of a hyperstack, so that it never mixes channels or time points."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cudatool.core import diagnostics
from cudatool.core.arrays import Array, ArraySpec
from cudatool.core.report import Report
from cudatool.io.metadata import Metadata
from cudatool.io.resource_limits import check_result_fits
from cudatool.ops.problem import Problem

_UNNAMED_AXES = "IQ"


class VolumeLayout(NamedTuple):
    """The frames of a stack as a 3-D index, slowest first. The product is the frame count."""

    outer_count: int
    depth: int
    inner_count: int


def find_volume_layout(problem: Problem, metadata: Metadata) -> VolumeLayout | None:
    """Return how to split the frames into volumes, or None if `problem` may run on the stack as it is."""
    if not (problem.filters_across_frames and metadata.is_stack and metadata.frame_axes):
        return None
    letters, lengths = zip(*metadata.frame_axes, strict=True)
    depth_axis = next((letters.index(letter) for letter in "Z" + _UNNAMED_AXES if letter in letters), None)
    if depth_axis is None:
        diagnostics.warn(f"the stack has no Z axis, only {' and '.join(letters)}, so each frame is filtered alone")
        return VolumeLayout(math.prod(lengths), 1, 1)
    layout = VolumeLayout(math.prod(lengths[:depth_axis]), lengths[depth_axis], math.prod(lengths[depth_axis + 1 :]))
    return None if layout.outer_count == layout.inner_count == 1 else layout


def compute_volumes(
    compute: Callable[[Problem, Sequence[Array], Report], Array],
    problem: Problem,
    inputs: Sequence[Array],
    layout: VolumeLayout | None,
    report: Report,
) -> Array:
    """Return the result of `problem`, from one call of `compute` for each volume if there is a `layout`."""
    if layout is None:
        return compute(problem, inputs, report)
    check_result_fits(problem.result)
    frames, *other_operands = problem.operands
    volume_problem = problem.copy_with_operands(
        [ArraySpec((layout.depth, *frames.shape[1:]), frames.dtype), *other_operands]
    )
    volumes = inputs[0].reshape(*layout, *inputs[0].shape[1:])
    result = np.empty((*layout, *problem.result.shape[1:]), problem.result.dtype)
    launch_count, kernel_ms, clipped_count = 0, 0.0, 0
    for outer, inner in np.ndindex(layout.outer_count, layout.inner_count):
        report.ms.kernel = 0
        result[outer, :, inner] = compute(volume_problem, [volumes[outer, :, inner], *inputs[1:]], report)
        launch_count, kernel_ms = launch_count + report.launches, kernel_ms + report.ms.kernel
        clipped_count += report.options.get("clipped", 0)
    report.launches, report.ms.kernel, report.output.shape = launch_count, kernel_ms, list(problem.result.shape)
    if "clipped" in report.options:
        report.options["clipped"] = clipped_count
    return result.reshape(problem.result.shape)
