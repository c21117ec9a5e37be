"""Creates the plans of the box blur kernels that slide a window down an image of 8- or 16-bit integers.

Each block processes a vertical strip of a horizontal band. Widths count values, that is, columns times channels.
Each `check_` function returns why its kernel cannot run a problem, or None if it can.
"""

from cudatool.backends.plan import IN_A, OUT, Launch, Plan
from cudatool.core.errors import UsageError
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, ceil_div, round_up
from cudatool.ops.blur.problem import Blur

BLOCK_SIZES = range(2 * WARP_SIZE, 512 + 1, WARP_SIZE)
_THREADS_PER_SM = 1024  # for the running kernel, at 64 registers per thread
_PAIRED_WAVES = 2


class _StripLayout:
    """The division of a row into `count` strips of `width` values, for blocks of `threads` threads."""

    def __init__(self, problem: Blur, threads: int) -> None:
        itemsize, width = problem.output.dtype.itemsize, problem.cols * problem.channels
        sector, halo = 32 // itemsize, problem.radius * problem.channels
        self.threads, self.is_aligned = threads, width * itemsize % 16 == 0
        padding = 0 if self.is_aligned else sector - 1
        self.left_margin = round_up(halo + problem.channels + padding, sector)
        max_width = (threads * 16 // itemsize - self.left_margin - halo) // sector * sector
        self.count = ceil_div(width + padding, max_width) if max_width > 0 else 0
        self.width = round_up(ceil_div(width + padding, self.count or 1), sector)


def plan_running(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Return the plan of blur/running.cu. Raises `UsageError` if `block` is too small for the radius."""
    candidates = [strips for threads in BLOCK_SIZES if (strips := _StripLayout(problem, threads)).count]
    if block:
        strips = _StripLayout(problem, block.x)
        if not strips.count:
            raise UsageError(
                f"--block {block} is too small for the running kernel at radius {problem.radius}; "
                f"use at least {candidates[0].threads} threads"
            )
    else:  # minimize the total thread count, with a bias toward small blocks, which wait less at barriers
        strips = min(candidates, key=lambda strips: strips.count * strips.threads * (1 + strips.threads / 2048))
    # Four full waves of blocks balance the slower strips at the edges. But each band starts by summing a
    # window's rows, so large radii use fewer waves, down to one.
    blocks_per_wave = max(limits.multiprocessors * (_THREADS_PER_SM // strips.threads), strips.count)
    total_rows = problem.frames * problem.rows
    wave_count = min(max(total_rows * strips.count // (3 * problem.radius * blocks_per_wave), 1), 4)
    band_rows = max(ceil_div(total_rows, wave_count * blocks_per_wave // strips.count), 8)
    constants = {
        "THREADS": strips.threads,
        "THREADS_PER_SM": _THREADS_PER_SM,
        "ALIGNED": strips.is_aligned,
        "HALO_REMAINDER": problem.radius * problem.channels % (4 // problem.output.dtype.itemsize),
    }
    arguments = (IN_A, OUT, *problem.layout[:3], problem.radius, strips.width, strips.left_margin, band_rows)
    grid = Dim3(strips.count, ceil_div(problem.rows, band_rows), problem.frames)
    return Plan(Launch(problem.create_program("running", **constants), grid, Dim3(strips.threads), arguments))


def check_running(problem: Blur) -> str | None:
    dtype = problem.output.dtype.name
    if problem.is_gaussian or problem.is_volume:
        return "supports neither --sigma nor --volume"
    if dtype != "uint8" and (dtype != "uint16" or problem.has_alpha):
        return "takes uint8 pixels, or uint16 without alpha"
    thread_count = BLOCK_SIZES[-1] * 3 // 4
    if problem.radius == 0 or problem.max_window_sum >= 2**31 or not _StripLayout(problem, thread_count).count:
        return f"cannot take a radius of {problem.options['radius']} for these pixels"
    is_too_large = max(problem.rows, problem.cols * problem.channels) > 2**29
    return "takes up to 2^29 values per dimension" if is_too_large else None


def plan_stencil(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Return the plan of blur/stencil.cu."""
    width, block = problem.cols * problem.channels, block or Dim3(64)
    is_aligned = width % 16 == 0
    threads = width // 16 if is_aligned else ceil_div(width + 15, 16 * (WARP_SIZE - 1)) * WARP_SIZE
    # Rows are fetched four at a time. A small image gets short bands, so that its blocks fill the GPU.
    fetched_rows = round_up(problem.frames * problem.rows * threads // (limits.multiprocessors * 512), 4)
    band_rows = min(max(fetched_rows, 8), 64) - 2 * problem.radius
    program = problem.create_program("stencil", THREADS=block.x, RADIUS=problem.radius, ALIGNED=is_aligned)
    grid = Dim3(ceil_div(threads, block.x), ceil_div(problem.rows, band_rows), problem.frames)
    return Plan(Launch(program, grid, block, (IN_A, OUT, problem.frames, problem.rows, problem.cols, band_rows)))


def check_stencil(problem: Blur) -> str | None:
    if problem.output.dtype != "uint8" or problem.has_alpha or problem.radius not in (1, 2):
        return "takes uint8 pixels without alpha, and a radius of 1 or 2"
    return check_running(problem)


def plan_paired(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Return the plan of blur/paired.cu."""
    width, block = problem.cols * problem.channels, block or Dim3(128)
    is_aligned = width % 16 == 0
    output_lanes = WARP_SIZE - 2 * ceil_div(problem.radius * problem.channels, 16) - (not is_aligned)
    grid_cols = ceil_div(ceil_div(width + 15 * (not is_aligned), 16 * output_lanes) * WARP_SIZE, block.x)
    # Each band starts by summing a window's rows, so use only as many bands as fill the waves.
    band_pairs = max(_PAIRED_WAVES * limits.multiprocessors * (512 // block.x) // (grid_cols * problem.frames), 1)
    band_rows = max(ceil_div(problem.rows, 2 * band_pairs), 8)
    program = problem.create_program("paired", THREADS=block.x, RADIUS=problem.radius, ALIGNED=is_aligned)
    grid = Dim3(grid_cols, ceil_div(problem.rows, 2 * band_rows), problem.frames)
    return Plan(Launch(program, grid, block, (IN_A, OUT, problem.frames, problem.rows, problem.cols, band_rows)))


def check_paired(problem: Blur) -> str | None:
    if problem.output.dtype != "uint8" or problem.has_alpha or not 1 <= problem.radius <= 7:
        return "takes uint8 pixels without alpha, and a radius from 1 to 7"
    return check_running(problem)
