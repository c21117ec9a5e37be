"""Parses and validates the configuration of a launch, apart from the kernel's arguments."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cudatool.core.errors import UsageError
from cudatool.core.geometry import (
    Dim3,
    Extents,
    compute_launch_geometry,
    format_shape,
    parse_block,
    parse_extents,
    parse_integer,
    parse_size,
)
from cudatool.execution.device_selection import parse_device
from cudatool.execution.settings import check_repeat
from cudatool.frontend.source.kernels import split_kernel_name


@dataclass(frozen=True)
class LaunchRequest:
    """The source file, the device and the launch configuration of one user kernel."""

    path: Path
    kernel: str | None
    includes: Sequence[str | os.PathLike[str]]
    defines: Sequence[str]
    device: str
    block: Dim3
    grid: Dim3
    shared_bytes: int
    repeat: int | None
    seed: int

    @classmethod
    def parse(
        cls,
        source: str | os.PathLike[str],
        *,
        kernel: str | None = None,
        includes: Sequence[str | os.PathLike[str]],
        defines: Sequence[str],
        device: str | None,
        block: Extents | None,
        grid: Extents | None,
        size: Extents | None,
        shared: int,
        repeat: int | None,
        seed: int,
    ) -> "LaunchRequest":
        """Validate the options of `launch` without reading the source. Raise `UsageError` for an invalid one."""
        path, kernel_in_path = split_kernel_name(source)
        if kernel and kernel_in_path and kernel != kernel_in_path:
            raise UsageError(f"kernel={kernel!r} conflicts with :{kernel_in_path} in the path; pass only one of them")
        if (device_name := parse_device(device)) == "cpu":
            raise UsageError("launch needs a device that runs CUDA C: use --device cuda or --device sim")
        if not 0 <= parse_integer(shared, "--shared") < 2**31:
            raise UsageError(f"--shared is {shared}; it must be a byte count from 0 to {2**31 - 1}")
        check_repeat(repeat)
        geometry = _resolve_block_and_grid(None if block is None else parse_block(block), grid, size)
        return cls(path, kernel or kernel_in_path, includes, defines, device_name, *geometry, int(shared), repeat, seed)


def _resolve_block_and_grid(block: Dim3 | None, grid: Extents | None, size: Extents | None) -> tuple[Dim3, Dim3]:
    if size is not None and grid is None:
        return compute_launch_geometry(parse_size(size), block)
    if size is not None or grid is None:
        raise UsageError("pass either --size SHAPE, for one thread per element, or --grid X[xY[xZ]] with --block")
    dimensions = parse_extents(grid, "--grid")
    if not 1 <= len(dimensions) <= 3 or min(dimensions) < 1:
        raise UsageError(f"--grid {format_shape(dimensions)}: a grid has 1 to 3 dimensions, X[xY[xZ]], each at least 1")
    if block is None:
        raise UsageError("--grid needs --block, the number of threads per block")
    return block, Dim3(*dimensions)
