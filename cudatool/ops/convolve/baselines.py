"""Implements convolve with the baseline libraries."""

from typing import Any

from cudatool.ops.convolve.problem import Convolve
from cudatool.ops.halo import Border


def create_cupy_baseline(problem: Convolve, cupy: Any) -> Any:
    from cupyx.scipy.ndimage import correlate

    weights = cupy.asarray(problem.weights.conj().astype(problem.weight_type))
    origin = [anchor - length // 2 for anchor, length in zip(problem.anchors, weights.shape, strict=True)]

    def run_steps(values: Any, unused_weights: Any) -> Any:
        for _ in range(problem.pass_count):
            values = correlate(values, weights, mode=problem.border.scipy_mode, origin=origin)
        return values

    return run_steps


def create_torch_baseline(problem: Convolve, torch: Any) -> Any:
    """Return None unless the border is zero, since cuDNN supports no other padding."""
    (volumes, *extents), window, anchors = zip(*problem.axes, strict=True)
    is_centered = all(2 * anchor + 1 == length for anchor, length in zip(anchors, window, strict=True))
    if problem.border != Border.zero or not is_centered or problem.channels > 1 or problem.output.dtype.kind != "f":
        return None
    weights = torch.as_tensor(problem.weights.astype(problem.output.dtype).reshape(1, *window), device="cuda")

    def run_steps(values: Any, unused_weights: Any) -> Any:
        result = values.reshape(volumes, 1, *extents)
        for _ in range(problem.pass_count):
            result = torch.nn.functional.conv3d(result, weights, padding=anchors[1:])
        return result.reshape(values.shape)

    return run_steps
