"""Lists the transpose kernel variants and creates their plans."""

import math
from typing import NamedTuple

import numpy as np

from cudatool.backends.plan import IN_A, OUT, Launch, Plan, create_builtin_program, get_config_macros
from cudatool.backends.program import Program, get_opaque_type
from cudatool.core.arrays import NUMBER_TYPES, Array
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, round_up
from cudatool.ops.kernel import (
    ANY_BLOCK,
    DEFAULT_TILE,
    BlockConstraint,
    KernelVariant,
    create_naive_launch,
    require_block,
)
from cudatool.ops.transpose.layout import PermutationLayout
from cudatool.ops.transpose.problem import Transpose

_BLOCK = Dim3(256)
_BOX_BYTES = 16384
_SECTOR_BYTES = 32


def _create_program(layout: PermutationLayout, kernel: str, **constants: object) -> Program:
    return create_builtin_program(f"transpose/{kernel}", {"T": get_opaque_type(layout.element_bytes)}, **constants)


def _plan_naive(problem: Transpose, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    layout, dtype = problem.layout, problem.output.dtype
    if layout.axes != (1, 0):
        return _plan_gather(layout, block or _BLOCK)
    # A numeric element keeps its type, because a user kernel that replaces this one may rely on it.
    is_number = dtype.name in NUMBER_TYPES and dtype.itemsize == layout.element_bytes
    element_type = dtype.name if is_number else get_opaque_type(layout.element_bytes)
    program = create_builtin_program("transpose/naive", {"T": element_type})
    rows, cols = layout.shape
    return Plan(create_naive_launch(problem, program, Dim3(cols, rows), block or DEFAULT_TILE, IN_A, OUT, rows, cols))


def _plan_gather(layout: PermutationLayout, block: Dim3) -> Plan:
    program = _create_program(layout, "gather", RANK=len(layout.axes))
    axes = np.array([layout.describe_axis(axis)[:2] for axis in layout.axes], np.int64)
    grid = Dim3(ceil_div(layout.count, block.volume))
    return Plan(Launch(program, grid, block, (IN_A, OUT, layout.count, axes)), route="gather")


def _encode_planes(
    layout: PermutationLayout, tile_rows: int, tile_cols: int, extra_rows: int = 0
) -> tuple[Array, Dim3]:
    """Return the `Planes` struct of transpose/planes.cuh, and a grid with one block per tile."""
    row_axis, col_axis = layout.axes[-1], len(layout.axes) - 1
    stack = [axis for axis in layout.axes if axis not in (row_axis, col_axis)]
    fields = [layout.rows, layout.cols, layout.get_input_stride(row_axis), layout.get_output_stride(col_axis)]
    for axis in stack:
        fields += layout.describe_axis(axis)
    tile_count = ceil_div(layout.rows + extra_rows, tile_rows) * ceil_div(layout.cols, tile_cols)
    return np.array([*fields, 0, 0, 0], np.int64), Dim3(tile_count * math.prod(layout.shape[axis] for axis in stack))


def _plan_shared(problem: Transpose, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    layout, block = problem.layout, block or Dim3(32, 8)
    tile = 64 if layout.element_bytes <= 8 else 32
    planes, grid = _encode_planes(layout, tile, tile)
    constants = {"TILE": tile, "BLOCK_X": block.x, "BLOCK_Y": block.y, "STACK_RANK": len(layout.axes) - 2}
    return Plan(Launch(_create_program(layout, "shared", **constants), grid, block, (IN_A, OUT, planes)))


def _check_last_axis_moves(problem: Transpose) -> str | None:
    return None if problem.layout.moves_last_axis else "supports only permutations that move the last axis"


def _plan_box(problem: Transpose, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    layout = problem.layout
    box = layout.choose_box(_BOX_BYTES)
    pitches, slot_count = {}, 1
    for axis in reversed(range(len(box))):
        # Threads that write adjacent elements step along this axis; an odd pitch avoids bank conflicts.
        pitches[axis] = slot_count | 1 if axis == layout.axes[-1] else slot_count
        slot_count = pitches[axis] * box[axis]
    program = create_builtin_program(
        "transpose/box",
        {"T": get_opaque_type(layout.element_bytes), "Offset": "uint32" if layout.count < 2**31 else "uint64"},
        RANK=len(box),
        BOX=", ".join(str(box[axis]) for axis in layout.axes),
        PITCHES=", ".join(str(pitches[axis]) for axis in layout.axes),
        IN_ORDER=", ".join(str(layout.axes.index(axis)) for axis in range(len(box))),
        VOLUME=math.prod(box),
        SLOTS=slot_count,
    )
    axes = np.array([layout.describe_axis(axis) for axis in layout.axes], np.int64)
    return Plan(Launch(program, Dim3(math.prod(map(ceil_div, layout.shape, box))), _BLOCK, (IN_A, OUT, axes)))


class _PackedTile(NamedTuple):
    rows: int
    cols: int
    batch: int
    """The number of squares that a thread loads at once."""


# The keys are element sizes in bytes.
_PACKED_TILES = {
    1: _PackedTile(256, 128, 3),
    2: _PackedTile(128, 128, 5),
    3: _PackedTile(64, 128, 2),
    4: _PackedTile(64, 64, 18),
    5: _PackedTile(64, 64, 1),
    6: _PackedTile(64, 64, 3),
    7: _PackedTile(64, 64, 1),
    8: _PackedTile(64, 32, 9),
}


def _plan_packed(problem: Transpose, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    layout, itemsize = problem.layout, problem.layout.element_bytes
    tile, side = _PACKED_TILES[itemsize], 4 // math.gcd(itemsize, 4)
    is_aligned = layout.rows * itemsize % _SECTOR_BYTES == 0
    halo = 0 if is_aligned else round_up(ceil_div(_SECTOR_BYTES - math.gcd(itemsize, _SECTOR_BYTES), itemsize), side)
    planes, grid = _encode_planes(layout, tile.rows, tile.cols, halo)
    constants = get_config_macros(tile)
    constants |= {"BYTES": itemsize, "HALO": halo, "IN_ALIGNED": layout.cols * itemsize % 4 == 0}
    program = create_builtin_program("transpose/packed", {}, STACK_RANK=len(layout.axes) - 2, **constants)
    return Plan(Launch(program, grid, _BLOCK, (IN_A, OUT, problem.output.nbytes, planes)))


def _check_packed(problem: Transpose) -> str | None:
    is_too_large = problem.layout.element_bytes not in _PACKED_TILES
    return "takes elements of up to 8 bytes" if is_too_large else _check_last_axis_moves(problem)


def _fills_packed_tiles(problem: Transpose, limits: DeviceLimits) -> bool:
    layout = problem.layout
    tile = _PACKED_TILES[layout.element_bytes]
    utilization = layout.rows * layout.cols / (round_up(layout.rows, tile.rows) * round_up(layout.cols, tile.cols) or 1)
    return utilization > (0.7 if layout.element_bytes % 4 == 0 else 0.3)  # `box` is slow only for narrow accesses


def _plan_thin(problem: Transpose, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    layout = problem.layout
    short_side, length = sorted((layout.rows, layout.cols))
    lanes = 16 // layout.element_bytes
    constants = {"THIN": short_side, "SKEW": length % lanes, "INTERLEAVES": short_side == layout.rows}
    grid = Dim3(ceil_div(length, lanes * _BLOCK.x), layout.count // (short_side * length))
    return Plan(Launch(_create_program(layout, "thin", **constants), grid, _BLOCK, (IN_A, OUT, length)))


def _check_thin(problem: Transpose) -> str | None:
    layout = problem.layout
    short_side, length = sorted((layout.rows, layout.cols))
    is_aligned_stack = layout.axes == (0, 2, 1) and length * layout.element_bytes % 16 == 0
    if short_side > 8 or 16 % layout.element_bytes or not (layout.axes == (1, 0) or is_aligned_stack):
        return "takes matrices with a side of at most 8, of elements of 1, 2, 4, 8 or 16 bytes"
    return None


def _fills_thin_block(problem: Transpose, limits: DeviceLimits) -> bool:
    return max(problem.layout.rows, problem.layout.cols) * problem.layout.element_bytes >= 16 * _BLOCK.x


_TILE_BLOCKS = BlockConstraint(
    "a block XxY, where X and Y are 4, 8, 16 or 32",
    lambda block: block.z == 1 and {block.x, block.y} <= {4, 8, 16, 32},
    (Dim3(16, 16), Dim3(32, 4), Dim3(32, 8), Dim3(32, 16)),
)

KERNELS: tuple[KernelVariant[Transpose], ...] = (
    KernelVariant("naive", "one thread per element", ANY_BLOCK, _plan_naive),
    KernelVariant("shared", "a tile transposed in shared memory", _TILE_BLOCKS, _plan_shared, _check_last_axis_moves),
    KernelVariant("box", "a tile over several axes, for any permutation", require_block(_BLOCK), _plan_box),
    KernelVariant(
        "packed",
        "aligned words, whatever the element and pitch",
        require_block(_BLOCK),
        _plan_packed,
        _check_packed,
        _fills_packed_tiles,
    ),
    KernelVariant(
        "thin",
        "a short side rearranged in registers",
        require_block(_BLOCK),
        _plan_thin,
        _check_thin,
        _fills_thin_block,
    ),
)
