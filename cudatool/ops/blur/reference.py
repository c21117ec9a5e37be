"""Computes blurs in NumPy. Pixel arrays have the shape frames x rows x columns x channels."""

import math
from collections.abc import Mapping

import numpy as np

from cudatool.core.arrays import Array, DType, is_integer
from cudatool.core.geometry import Shape
from cudatool.ops.correlation import correlate_values
from cudatool.ops.halo import Border


def compute_box_mean(pixels: Array, radius: int, has_alpha: bool, axes: Shape) -> Array:
    """Return the box mean along `axes`: exact and rounded down for integers, float64 for floats."""
    totals = _premultiply_alpha(pixels, has_alpha, _choose_sum_type(pixels, (2 * radius + 1) ** len(axes), has_alpha))
    counts = np.ones((1,) * 4, np.int64)
    for axis in axes:
        totals = _compute_window_sums(totals.swapaxes(0, axis), radius).swapaxes(0, axis)
        axis_counts = _compute_window_sums(np.ones((pixels.shape[axis], 1, 1, 1), np.int64), radius)
        counts = counts * axis_counts.swapaxes(0, axis)
    return np.ascontiguousarray(_divide_totals(totals, counts.astype(totals.dtype), has_alpha))


def get_gaussian_radius(sigma: float) -> int:
    """Return the radius at which the weights are truncated, 4 sigma as in SciPy."""
    return int(4 * sigma + 0.5)


def compute_gaussian_weights(sigma: float) -> Array:
    """Return the normalized 1-D weights for the standard deviation `sigma`."""
    radius = get_gaussian_radius(sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma if radius else 1)) ** 2)
    return np.asarray(weights / math.fsum(weights))


def compute_gaussian_mean(
    pixels: Array, sigmas: Mapping[int, float], border: Border, has_alpha: bool, dtype: DType
) -> Array:
    """Return the Gaussian blur, summed in `dtype`. `sigmas` maps each blurred axis to its standard deviation."""
    totals = _premultiply_alpha(pixels, True, dtype) if has_alpha else pixels
    for axis, sigma in sigmas.items():
        weights = compute_gaussian_weights(sigma)
        shape = [len(weights) if index == axis else 1 for index in range(4)]
        totals = correlate_values(totals, weights.reshape(shape), tuple(length // 2 for length in shape), border, dtype)
    return _divide_totals(totals, np.ones(1, dtype), True) if has_alpha else np.ascontiguousarray(totals)


def _premultiply_alpha(pixels: Array, has_alpha: bool, dtype: type | DType) -> Array:
    values = pixels.astype(dtype)
    if has_alpha:
        values[..., :-1] = np.where(values[..., -1:] == 0, 0, values[..., :-1] * values[..., -1:])
    return values


def _divide_totals(totals: Array, counts: Array, has_alpha: bool) -> Array:
    if has_alpha:
        alpha = totals[..., -1:]
        counts = np.concatenate([alpha] * (totals.shape[-1] - 1) + [np.broadcast_to(counts, alpha.shape)], axis=-1)
        totals, counts = np.where(counts == 0, 0, totals), np.where(counts == 0, 1, counts)
    return np.asarray(totals / counts if totals.dtype.kind == "f" else totals // counts)


def _choose_sum_type(pixels: Array, window: int, has_alpha: bool) -> type:
    if not is_integer(pixels.dtype):
        return np.float64
    max_sum = max(int(pixels.max()), -int(pixels.min()), 1) ** (1 + has_alpha) * window
    return np.int32 if max_sum < 2**31 else np.int64 if max_sum < 2**63 else object


def _compute_window_sums(values: Array, radius: int) -> Array:
    """Sum the windows along axis 0 from runs of doubling length. Nothing is subtracted, so a NaN does not spread."""
    radius = min(radius, len(values))
    margin = np.zeros_like(values, shape=(radius, *values.shape[1:]))
    runs, length = np.concatenate([margin, values, margin]), 1
    totals, covered = runs[: len(values)].copy(order="K"), 1
    while length <= radius:
        runs, length = runs[:-length] + runs[length:], 2 * length
        if 2 * radius & length:
            totals += runs[covered : covered + len(values)]
            covered += length
    return totals
