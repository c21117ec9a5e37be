"""Lists the convolve kernel variants and creates their plans."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cudatool.backends.plan import FLAG, IN_A, OUT, Launch, Plan, Pointer, create_builtin_program, get_config_macros
from cudatool.backends.program import Program
from cudatool.core.arrays import Array
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, compute_covering_grid, round_up
from cudatool.ops.convolve.problem import Convolve
from cudatool.ops.kernel import (
    ANY_BLOCK,
    AUTO_BLOCK,
    BlockConstraint,
    KernelVariant,
    add_index_type,
    create_naive_launch,
    get_overflow_constants,
)

_WEIGHTS, _SCRATCH = Pointer("weights"), Pointer("the previous step")
_SHARED_BYTES, _CONSTANT_BYTES, _ARGUMENT_BYTES = 48 << 10, 60 << 10, 3584
# Beyond about 2,000 iterations of the innermost loop, nvcc stops unrolling, which is ten times slower.
_MAX_UNROLLED_ITERATIONS = 1400
_THREADS = 256


def _create_program(problem: Convolve, kernel: str, **constants: object) -> Program:
    dtype = problem.output.dtype
    for name, (_, window, anchor) in zip(("DEPTH", "ROWS", "COLS"), problem.axes[1:], strict=True):
        constants |= {f"WINDOW_{name}": window, f"BEFORE_{name}": anchor}
    return create_builtin_program(
        f"convolve/{kernel}",
        {"T": dtype.name, "Weight": problem.weight_type.name, "Sum": problem.sum_type},
        ROUNDS=problem.rounds_result,
        CHANNELS=problem.channels,
        BORDER=problem.border,
        **get_overflow_constants(dtype, problem.overflow, problem.counts_clipping),
        **constants,
    )


def _flatten_weights(problem: Convolve) -> Array:
    return problem.weights.astype(problem.weight_type).ravel()


def _get_extents(problem: Convolve) -> tuple[int, ...]:
    """Return the number of volumes, and the planes, rows and columns of each."""
    return tuple(extent for extent, _, _ in problem.axes)


def _plan_steps(problem: Convolve, create_step: Callable[[Pointer, Pointer], Launch], has_table: bool) -> Plan:
    """Alternate between the output and a scratch buffer, so that the last step writes the output."""
    first = create_step(IN_A, OUT if problem.pass_count % 2 else _SCRATCH)
    to_output, to_scratch = create_step(_SCRATCH, OUT), create_step(OUT, _SCRATCH)
    later_steps = (to_scratch if remaining % 2 else to_output for remaining in reversed(range(problem.pass_count - 1)))
    *before, main = first, *later_steps
    workspace = {_SCRATCH.buffer: problem.output.nbytes} if before else {}
    tables = {_WEIGHTS.buffer: _flatten_weights(problem)} if has_table else {}
    return Plan(main, tuple(before), workspace=workspace, tables=tables)


def _get_default_block(problem: Convolve) -> Dim3:
    return Dim3(32, 8) if _get_extents(problem)[2] > 1 else Dim3(_THREADS)


def _plan_naive(problem: Convolve, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    program, (volumes, depth, rows, cols) = _create_program(problem, "naive"), _get_extents(problem)
    block_shape = block or _get_default_block(problem)

    def create_step(source: Pointer, destination: Pointer) -> Launch:
        arguments = (source, _WEIGHTS, destination, volumes * depth, depth, rows, cols, FLAG)
        return create_naive_launch(problem, program, Dim3(cols, rows, volumes * depth), block_shape, *arguments)

    return _plan_steps(problem, create_step, has_table=True)


def _compute_tile_bytes(problem: Convolve, rows: int, cols: int, vector_width: int = 1) -> int:
    (_, window_rows, _), (_, window_cols, anchor) = problem.axes[2:]
    left, right = (round_up(side * problem.channels, vector_width) for side in (anchor, window_cols - 1 - anchor))
    return round_up((rows + window_rows - 1) * (left + cols + right) * problem.output.dtype.itemsize, 16)


def _plan_tiled(problem: Convolve, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    (volumes, depth, rows, cols), tile = _get_extents(problem), block or _get_default_block(problem)
    if _compute_tile_bytes(problem, tile.y, tile.x) > _SHARED_BYTES:
        raise UsageError(f"--block {tile} and its halo exceed shared memory; use a smaller block or --kernel naive")
    program = _create_program(problem, "tiled", TILE_ROWS=tile.y, TILE_COLS=tile.x)
    program = replace(add_index_type(problem, program), variables=(_WEIGHTS.buffer,))
    grid = compute_covering_grid(Dim3(cols * problem.channels, rows, volumes * depth), tile)
    arguments = (volumes * depth, depth, rows, cols, FLAG)
    return _plan_steps(problem, lambda *arrays: Launch(program, grid, tile, (*arrays, *arguments)), has_table=True)


def _check_tiled(problem: Convolve) -> str | None:
    block, table_bytes = _get_default_block(problem), problem.weights.size * problem.weight_type.itemsize
    fits = table_bytes <= _CONSTANT_BYTES and _compute_tile_bytes(problem, block.y, block.x) <= _SHARED_BYTES
    return None if fits else "takes weights that fit constant memory, and a halo that fits shared memory"


class _RegisterTiling(NamedTuple):
    """The compile-time parameters of convolve/register.cu."""

    block_rows: int
    block_cols: int
    thread_rows: int
    thread_cols: int
    vector_width: int
    stages: int

    @property
    def tile(self) -> Dim3:
        return Dim3(self.block_cols * self.thread_cols, self.block_rows * self.thread_rows)


def _choose_tiling(problem: Convolve) -> _RegisterTiling | None:
    """Return the tiling with the most results per thread that fits the registers, code size and shared memory."""
    _, (_, window_depth, _), (rows, window_rows, _), (cols, _, _) = problem.axes
    width, itemsize = cols * problem.channels, problem.output.dtype.itemsize
    vector_width, stages = 16 // itemsize if width * itemsize % 16 == 0 else 1, 1 if window_depth == 1 else 2
    block_cols = _THREADS if rows == 1 else 32 if width <= 32 else 64 if width <= 64 else 128
    for count in (16, 8, 4, 2, 1):
        thread_tile = (1, count) if rows == 1 else (count, 1)
        tiling = _RegisterTiling(_THREADS // block_cols, block_cols, *thread_tile, vector_width, stages)
        is_needed = count == 1 or (tiling.tile.x < 2 * width if rows == 1 else tiling.tile.y < 2 * rows)
        fits_thread = count * window_depth * max(problem.weight_type.itemsize // 4, 1) <= 32 or count == 1
        fits_block = stages * _compute_tile_bytes(problem, tiling.tile.y, tiling.tile.x, vector_width) <= _SHARED_BYTES
        iteration_count = count * (tiling.thread_rows + window_rows - 1) * problem.weights.size // window_rows
        if is_needed and fits_thread and fits_block and iteration_count <= _MAX_UNROLLED_ITERATIONS:
            return tiling
    return None


def _plan_register(problem: Convolve, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    volumes, depth, rows, cols = _get_extents(problem)
    tiling, table = _choose_tiling(problem), _flatten_weights(problem)
    assert tiling
    grid_cols, grid_rows, _ = compute_covering_grid(Dim3(cols * problem.channels, rows), tiling.tile)
    # Consecutive spans reload `overlap` planes, so use the longest span that leaves enough blocks.
    overlap, min_block_count = problem.axes[1][1] - 1, 24 * limits.multiprocessors
    span = min(max(volumes * depth * grid_cols * grid_rows // min_block_count, 4 * overlap), 16 * overlap) or 1
    span = ceil_div(depth, ceil_div(depth, span))
    taps = "".join("01"[bool(weight)] for weight in table)
    program = _create_program(problem, "register", IS_TAP=f'"{taps}"', **get_config_macros(tiling))
    grid = Dim3(grid_cols, grid_rows, volumes * ceil_div(depth, span))
    block = Dim3(tiling.block_cols, tiling.block_rows)
    arguments = (table, volumes, np.array([depth, rows, cols, span], np.int32), FLAG)
    return _plan_steps(problem, lambda *arrays: Launch(program, grid, block, (*arrays, *arguments)), has_table=False)


def _check_register(problem: Convolve) -> str | None:
    volumes, depth, rows, cols = _get_extents(problem)
    if max(volumes * depth, rows, cols * problem.channels) >= 2**30 or rows * cols * problem.channels >= 2**31:
        return "takes planes of fewer than 2^31 values, and dimensions under 2^30"
    fits = problem.weights.size * problem.weight_type.itemsize <= _ARGUMENT_BYTES and _choose_tiling(problem)
    return None if fits else f"cannot take as many as {problem.weights.size:,} weights"


_BLOCK_2D = BlockConstraint("a 1-D or 2-D block", lambda block: block.z == 1, (Dim3(16, 16), Dim3(32, 8), Dim3(32, 32)))

KERNELS: tuple[KernelVariant[Convolve], ...] = (
    KernelVariant("naive", "one thread per element", ANY_BLOCK, _plan_naive),
    KernelVariant(
        "tiled", "a tile and its halo in shared memory, constant weights", _BLOCK_2D, _plan_tiled, _check_tiled
    ),
    KernelVariant(
        "register",
        "columns of sums in registers, streaming through a volume",
        AUTO_BLOCK,
        _plan_register,
        _check_register,
    ),
)
