"""Parses the options that decide how a job runs, as opposed to what it computes."""

import re
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from cudatool.core.arrays import DType, parse_dtype
from cudatool.core.errors import UsageError
from cudatool.core.geometry import Dim3, Extents, parse_block, parse_integer
from cudatool.execution.device_selection import parse_device
from cudatool.frontend.binding.signatures import REPLACEABLE_VARIANTS
from cudatool.ops.kernel import check_block_supported, find_kernel
from cudatool.ops.operation import Operation

if TYPE_CHECKING:
    from cudatool.frontend.binding.request import UserKernelOptions
    from cudatool.frontend.binding.user_kernel import UserKernel

MAX_TILE = 32


@dataclass(frozen=True)
class Settings:
    """The validated options that all operations share. The names are those of the command line."""

    device: str
    kernel: str | None
    block: Dim3 | None
    source: "UserKernelOptions | None"
    dtype: DType | None
    verify: bool
    atol: float | None
    rtol: float | None
    repeat: int | None
    max_memory: int | None
    user_kernel: "UserKernel | None" = None
    """The kernel of `source`, once a `Runner` has read it."""

    @classmethod
    def parse_options(
        cls,
        operation: Operation,
        *,
        device: str | None = None,
        kernel: str | None = None,
        block: Extents | None = None,
        tile: int | None = None,
        source: str | PathLike[str] | None = None,
        dtype: DTypeLike | None = None,
        verify: bool = False,
        atol: float | None = None,
        rtol: float | None = None,
        repeat: int | None = None,
        max_memory: int | str | None = None,
        **source_options: Any,
    ) -> "Settings":
        """Validate the options before any input is read, or raise `UsageError`. The other keywords are for `source`."""
        request = None
        if source is not None or source_options:
            from cudatool.frontend.binding.request import (
                UserKernelOptions,  # its parser would slow every other job's start
            )

            request = UserKernelOptions.parse_options(source, **source_options)
        shape = None if block is None else parse_block(block)
        if tile is not None:
            kernel, shape = "tiled", get_tile_block(parse_integer(tile, "--tile"), kernel, shape)
        device = parse_device(device)
        if source is not None:
            kernel = kernel or "naive"
            _check_replaceable(kernel, device)
        if kernel is not None:
            check_block_supported(find_kernel(operation.kernels, kernel), shape)
        check_repeat(repeat)
        check_tolerances(atol, rtol)
        return cls(
            device=device,
            kernel=kernel,
            block=shape,
            source=request,
            dtype=None if dtype is None else parse_dtype(dtype),
            verify=verify or atol is not None or rtol is not None,
            atol=atol,
            rtol=rtol,
            repeat=repeat,
            max_memory=None if max_memory is None else _parse_bytes(max_memory),
        )


def _parse_bytes(value: int | str) -> int:
    parts = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(value).strip().upper(), re.ASCII)
    if parts and (count := int(float(parts[1]) * 1024 ** " KMGT".index(parts[2] or " "))):
        return count
    raise UsageError(f"--max-memory is {value!r}; it takes a size above zero, such as 512M or 2G")


def check_repeat(repeat: int | None) -> None:
    """Raise `UsageError` unless `repeat` is None or a positive integer."""
    if repeat is not None and parse_integer(repeat, "--repeat") < 1:
        raise UsageError(f"--repeat is {repeat}; it must be at least 1")


def check_tolerances(atol: float | None, rtol: float | None) -> None:
    """Raise `UsageError` if a tolerance is negative or not finite."""
    for option, tolerance in (("--atol", atol), ("--rtol", rtol)):
        if tolerance is not None and not 0 <= tolerance < float("inf"):
            raise UsageError(f"{option} is {tolerance}; it must be a finite number, 0 or more")


def _check_replaceable(kernel: str, device: str) -> None:
    if kernel not in REPLACEABLE_VARIANTS:
        raise UsageError(f"--source replaces the {' or '.join(REPLACEABLE_VARIANTS)} kernel, not {kernel}")
    if device == "cpu":
        raise UsageError("--source needs a device that runs CUDA C: use --device cuda or --device sim")


def get_tile_block(tile: int, kernel: str | None = None, block: Dim3 | None = None) -> Dim3:
    """Return the block of `--tile`. Raises `UsageError` if it is too large, or conflicts with `kernel` or `block`."""
    if not 1 <= tile <= MAX_TILE:
        raise UsageError(f"--tile is {tile}; it must be 1 to {MAX_TILE}, as a block has at most 1024 threads")
    if kernel not in (None, "tiled"):
        raise UsageError(f"--tile belongs to the tiled kernel, and conflicts with --kernel {kernel}")
    if block not in (None, Dim3(tile, tile)):
        raise UsageError(f"--tile {tile} means a block of {tile}x{tile}, and conflicts with --block {block}")
    return Dim3(tile, tile)
