"""Formats the phrases that the terminal text and the figure share."""

import itertools
from collections.abc import Sequence

from cudatool.tools.grid.coverage import Coverage


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def format_data_shape(coverage: Coverage) -> str:
    if len(coverage.size) == 1:
        return f"{format_count(coverage.size[0], 'element')} (x)"
    axes = (("plane", "z"), ("row", "y"), ("column", "x"))[-len(coverage.size) :]
    return " × ".join(f"{format_count(n, noun)} ({axis})" for n, (noun, axis) in zip(coverage.size, axes, strict=True))


def format_axes(coverage: Coverage, values: Sequence[int]) -> str:
    """Format `values` as `x=5, y=4`, with z only if the launch uses it."""
    axes = "xyz" if len(coverage.size) == 3 or coverage.block.z > 1 else "xy"
    return ", ".join(f"{axis}={value}" for axis, value in zip(axes, values, strict=False))


def format_thread_counts(coverage: Coverage) -> str:
    idle_fraction = coverage.idle_count / coverage.thread_count
    return f"{coverage.active_count:,} active, {coverage.idle_count:,} idle ({idle_fraction:.1%})"


def format_ranges(numbers: Sequence[int]) -> str:
    """Format sorted `numbers` as ranges, such as `0-2, 7`."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ranges = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in ranges) or "none"
