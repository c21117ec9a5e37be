"""Parses, validates and computes block and grid dimensions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import NamedTuple, SupportsIndex

from cudatool.core.errors import UsageError

WARP_SIZE = 32

Shape = tuple[int, ...]
Extents = str | int | Sequence[int]


class Dim3(NamedTuple):
    """Block or grid dimensions in CUDA's order, in which x varies fastest."""

    x: int
    y: int = 1
    z: int = 1

    @property
    def volume(self) -> int:
        return self.x * self.y * self.z

    def __str__(self) -> str:
        return f"{self.x}x{self.y}x{self.z}"


@dataclass(frozen=True)
class DeviceLimits:
    """A device's launch limits and capabilities. The defaults hold on every GPU that CUDA supports."""

    threads: int = 1024
    block: Dim3 = Dim3(1024, 1024, 64)
    grid: Dim3 = Dim3(2**31 - 1, 65535, 65535)
    shared_bytes: int = 48 * 1024
    multiprocessors: int = 1
    architecture: int = 0
    """The compute capability, such as 90 for sm_90. It is 0 for the simulator."""
    toolkit: tuple[int, ...] = ()
    """The CUDA compiler's version, or empty if it is unknown."""
    has_watchdog: bool = False
    """The GPU drives a display, so the driver kills a launch that runs for more than a few seconds."""
    is_geforce: bool = False
    """The tensor cores accumulate floats at half the rate of the same chip in a professional GPU."""


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def format_shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version)) or "unknown"


def parse_extents(value: Extents, option: str) -> Shape:
    """Parse `16`, `16x8`, `16,8` or Python integers. Raise a `UsageError` that names `option` for anything else."""
    try:
        if isinstance(value, str):
            return tuple(int(part) for part in re.split("[xX×,]", value))
        return tuple(map(index, value)) if hasattr(value, "__len__") else (index(value),)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise UsageError(f"{option} takes integers, such as 256 or 16x16, not {value!r}") from None


def parse_integer(value: SupportsIndex, option: str) -> int:
    """Return `value` as an `int`. Raise a `UsageError` that names `option` if it is not an integer."""
    try:
        return index(value)
    except TypeError:
        raise UsageError(f"{option} takes an integer, not {value!r}") from None


def parse_size(value: Extents) -> Shape:
    """Parse `--size`. Raise `UsageError` if it is empty or a dimension is negative."""
    size = parse_extents(value, "--size")
    if not size or min(size) < 0:
        raise UsageError(f"--size {format_shape(size)}: a dimension cannot be negative")
    return size


def parse_block(value: Extents) -> Dim3:
    """Parse `--block`. Raise `UsageError` if the block exceeds the default `DeviceLimits`."""
    extents = parse_extents(value, "--block")
    if not 1 <= len(extents) <= 3:
        raise UsageError(f"--block {format_shape(extents)}: a block has 1 to 3 dimensions, X[xY[xZ]]")
    block = Dim3(*extents)
    check_block(block, DeviceLimits())
    return block


def check_block(block: Dim3, limits: DeviceLimits) -> None:
    """Raise `UsageError` if `block` is empty or exceeds `limits`."""
    if min(block) < 1:
        raise UsageError(f"block {block}: every dimension must be at least 1")
    if block.volume > limits.threads:
        raise UsageError(f"block {block} has {block.volume} threads; the limit is {limits.threads} threads per block")
    for axis, extent, limit in zip("xyz", block, limits.block, strict=True):
        if extent > limit:
            raise UsageError(f"block {block} has {extent} threads in {axis}; the limit in {axis} is {limit}")


def compute_covering_grid(extent: Dim3, block: Dim3) -> Dim3:
    """Return the smallest grid of blocks that covers `extent`."""
    return Dim3(*map(ceil_div, extent, block))


def compute_launch_geometry(size: Shape, block: Dim3 | None) -> tuple[Dim3, Dim3]:
    """Return the block (a default if `block` is None) and the grid that assign one thread to each element."""
    if len(size) > 3 or min(size) < 1:
        raise UsageError(f"--size {format_shape(size)}: a grid covers 1 to 3 dimensions, each at least 1")
    block = block or (Dim3(256), Dim3(16, 16), Dim3(8, 8, 4))[len(size) - 1]
    return block, compute_covering_grid(Dim3(*reversed(size)), block)


def is_grid_within_limits(grid: Dim3, limits: DeviceLimits) -> bool:
    return all(extent <= limit for extent, limit in zip(grid, limits.grid, strict=True))


def fold_grid(grid: Dim3, limits: DeviceLimits) -> Dim3:
    """Return a grid within `limits` that has at least as many blocks. `common/folded_grid.cuh` maps it back."""
    row_count = ceil_div(grid.volume, limits.grid.x)
    return Dim3(ceil_div(grid.volume, row_count), row_count)
