"""Computes how many warps of a launch fit on one multiprocessor (SM), as `cuda_occupancy.h` does."""

import re
from typing import NamedTuple

from cudatool.core.errors import UsageError
from cudatool.core.geometry import WARP_SIZE, ceil_div, round_up

_PARTITION_COUNT, _REGISTERS_PER_PARTITION, _REGISTER_GRANULARITY = 4, 16384, 256


class Multiprocessor(NamedTuple):
    architecture: int
    max_warps: int
    max_blocks: int
    shared_kib: int

    def __str__(self) -> str:
        return f"sm_{self.architecture}"

    def compute_shared_allocation(self, size_bytes: int) -> int:
        """Return the bytes allocated to a block that requests `size_bytes`. From sm_80 on, CUDA reserves 1 KiB more."""
        return round_up(size_bytes, 256) if self.architecture < 80 else round_up(size_bytes + 1024, 128)


MULTIPROCESSORS = (
    Multiprocessor(75, 32, 16, 64),
    Multiprocessor(80, 64, 32, 164),
    Multiprocessor(86, 48, 16, 100),
    Multiprocessor(87, 48, 16, 164),
    Multiprocessor(88, 48, 16, 100),
    Multiprocessor(89, 48, 24, 100),
    Multiprocessor(90, 64, 32, 228),
    Multiprocessor(100, 64, 32, 228),
    Multiprocessor(103, 64, 32, 228),
    Multiprocessor(107, 32, 16, 228),
    Multiprocessor(110, 48, 24, 228),
    Multiprocessor(120, 48, 24, 100),
    Multiprocessor(121, 48, 24, 100),
)


def parse_gpu(name: str) -> Multiprocessor:
    """Parse a name such as `sm_90`, `sm_90a`, `90` or `9.0`. Raise `UsageError` for an unknown architecture."""
    match = re.fullmatch(r"(?:sm_?)?(\d{1,2})\.?(\d)[af]?", name.strip().lower())
    for gpu in MULTIPROCESSORS:
        if match and gpu.architecture == int(match[1] + match[2]):
            return gpu
    raise UsageError(f"--gpu is {name!r}; choose {', '.join(map(str, MULTIPROCESSORS))}")


class Occupancy(NamedTuple):
    """The blocks and warps that are resident on one SM. If `block_count` is 0, the launch fails on this GPU."""

    block_count: int
    warp_count: int
    fraction: float
    limited_by: str


def compute_occupancy(gpu: Multiprocessor, block_size: int, shared_bytes: int, registers: int | None) -> Occupancy:
    """Return the occupancy. `registers` is per thread, or None for no limit. Ties name the first, as in `bench`."""
    block_warps = ceil_div(block_size, WARP_SIZE)
    limits = {"threads": gpu.max_warps // block_warps, "blocks": gpu.max_blocks}
    if allocated_bytes := gpu.compute_shared_allocation(shared_bytes):
        limits["shared memory"] = gpu.shared_kib * 1024 // allocated_bytes
    if registers:
        warps_per_partition = _REGISTERS_PER_PARTITION // round_up(registers * WARP_SIZE, _REGISTER_GRANULARITY)
        limits["registers"] = warps_per_partition * _PARTITION_COUNT // block_warps
    limited_by = min(limits, key=limits.__getitem__)
    warp_count = limits[limited_by] * block_warps
    return Occupancy(limits[limited_by], warp_count, warp_count / gpu.max_warps, limited_by)
