"""Implements blur with the baseline libraries, none of which supports alpha weighting."""

from typing import Any

from cudatool.ops.blur.problem import Blur


def create_torch_baseline(problem: Blur, torch: Any) -> Any:
    radius, channels = problem.radius, problem.channels

    def blur_image(pixels: Any) -> Any:
        planes = pixels.reshape(*pixels.shape[:2], channels).permute(2, 0, 1).float()
        means = torch.nn.functional.avg_pool2d(planes, 2 * radius + 1, 1, radius, count_include_pad=False)
        return means.permute(1, 2, 0).to(pixels.dtype).contiguous().reshape(pixels.shape)

    return blur_image if problem.is_single_image_box and not problem.has_alpha else None


def create_cupy_baseline(problem: Blur, cupy: Any) -> Any:
    from cupyx.scipy.ndimage import gaussian_filter, uniform_filter

    if problem.has_alpha:
        return None
    if problem.border is None:
        return lambda pixels: uniform_filter(pixels, [2 * radius + 1 for radius in problem.radii])
    remaining = iter(problem.sigmas if problem.is_volume or not problem.is_stack else (0, *problem.sigmas))
    sigmas, mode = [next(remaining, 0) for _ in problem.radii], problem.border.scipy_mode
    return lambda pixels: gaussian_filter(pixels, sigmas, mode=mode)
