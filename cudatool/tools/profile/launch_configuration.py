"""Finds launch configurations that cause idle threads or low occupancy."""

from collections.abc import Iterator

from cudatool.core.geometry import WARP_SIZE, round_up
from cudatool.tools.grid.messages import format_count
from cudatool.tools.profile.launch import Finding, ProfiledLaunch

_TYPICAL_BLOCK_SIZE = 256
_MIN_ACTIVE_FRACTION, _MIN_LANE_UTILIZATION, _MIN_OCCUPANCY = 2 / 3, 0.8, 0.5


def find_idle_threads(launch: ProfiledLaunch) -> Iterator[Finding]:
    """Yield findings for a grid that is much larger than the data, and for a block with many unused lanes."""
    idle_count, thread_count, block_size = launch.counts.idle_threads, launch.thread_count, launch.counts.block.volume
    is_only_last_block = idle_count < block_size <= _TYPICAL_BLOCK_SIZE
    if 0 < launch.active_thread_count < _MIN_ACTIVE_FRACTION * thread_count and not is_only_last_block:
        message = (
            f"{idle_count:,} of {thread_count:,} threads ({idle_count / thread_count:.0%}) access no memory. "
            "Launch only the blocks that cover the data, and choose a block shape that extends less far past it"
        )
        yield Finding("idle_threads", launch.signature_location, message, idle_count / thread_count / 2)
    lane_count = round_up(block_size, WARP_SIZE)
    if block_size < _MIN_LANE_UTILIZATION * lane_count and launch.counts.grid.volume > 1:
        message = (
            f"a block of {format_count(block_size, 'thread')} leaves {lane_count - block_size} of its {lane_count} "
            f"lanes empty. A GPU schedules complete warps; make the block size a multiple of {WARP_SIZE} threads"
        )
        yield Finding("idle_threads", launch.signature_location, message, (lane_count - block_size) / lane_count / 2)


def find_low_occupancy(launch: ProfiledLaunch) -> Iterator[Finding]:
    """Yield a finding if the block size, shared memory or registers limit occupancy to about half or less."""
    occupancy, gpu = launch.occupancy, launch.gpu
    if fix := _suggest_fix(launch):
        cost = f"an SM of {gpu} holds {occupancy.warp_count} of the {gpu.max_warps} warps that could hide latency"
        cost = cost if occupancy.block_count else f"no block fits an SM of {gpu}, so the launch would fail there"
        severity = (1 - occupancy.fraction) / 2 if occupancy.block_count else 1
        yield Finding("low_occupancy", launch.signature_location, f"{cost}. {fix}", severity)


def _suggest_fix(launch: ProfiledLaunch) -> str | None:
    occupancy, gpu = launch.occupancy, launch.gpu
    if occupancy.limited_by == "blocks" and occupancy.fraction <= _MIN_OCCUPANCY and launch.counts.grid.volume > 1:
        min_threads = gpu.max_warps // gpu.max_blocks * WARP_SIZE
        return f"An SM holds at most {gpu.max_blocks} blocks of any size; use at least {min_threads} threads per block"
    if occupancy.fraction >= _MIN_OCCUPANCY:
        return None
    if occupancy.limited_by == "shared memory":
        return (
            f"A block uses {launch.shared_bytes:,} bytes of the SM's {gpu.shared_kib} KiB of shared memory; "
            "use smaller tiles, or more threads per tile"
        )
    file, lines = launch.definition
    is_intentional = occupancy.block_count and launch.get_source(file).has_register_limit(lines)
    if occupancy.limited_by == "registers" and not is_intentional:
        return (
            f"A thread uses {launch.resource_usage.registers} registers; keep fewer values live, "
            f"or limit them with __launch_bounds__({launch.counts.block.volume}, {occupancy.block_count + 1})"
        )
    return None
