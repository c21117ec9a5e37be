"""Lists the blur kernel variants, and creates the plans of those that support every pixel type."""

import numpy as np

from cudatool.backends.plan import FLAG, IN_A, OUT, Launch, Plan, Pointer
from cudatool.core.arrays import Array
from cudatool.core.geometry import DeviceLimits, Dim3, compute_covering_grid
from cudatool.ops.blur import box
from cudatool.ops.blur.problem import Blur, check_single_image_box
from cudatool.ops.blur.reference import compute_gaussian_weights
from cudatool.ops.halo import Border
from cudatool.ops.kernel import (
    ANY_BLOCK,
    DEFAULT_TILE,
    BlockConstraint,
    HardwareRequirement,
    KernelVariant,
    create_naive_launch,
    require_block,
)

_COLUMN_SUMS, _FRAME_SUMS = Pointer("the column sums"), Pointer("the sums across frames")
_WEIGHTS = tuple(Pointer(f"the weights of axis {axis}") for axis in range(3))
_SEPARABLE_BLOCK = Dim3(32, 4)
_GAUSSIAN_BLOCK = Dim3(256)
_MAX_GAUSSIAN_RADIUS = 24  # each thread holds the rows of a window in registers


def _create_alpha_check(problem: Blur) -> tuple[Launch, ...]:
    """Return the launch that sets the error flag for a negative alpha, if the pixel type allows one."""
    if not problem.may_set_error_flag:
        return ()
    pixel_count, block = problem.frames * problem.rows * problem.cols, Dim3(256)
    grid = compute_covering_grid(Dim3(pixel_count), block)
    return (Launch(problem.create_program("check_alpha"), grid, block, (IN_A, pixel_count, FLAG)),)


def _plan_naive(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    if not problem.is_single_image_box:
        return _plan_axes(problem, block or Dim3(32, 8))
    program, rows, cols = problem.create_program("naive"), problem.rows, problem.cols
    arguments = (IN_A, OUT, rows, cols, problem.radius)
    main = create_naive_launch(problem, program, Dim3(cols, rows), block or DEFAULT_TILE, *arguments)
    return Plan(main, before=_create_alpha_check(problem))


def _compute_weights(problem: Blur, axis: int) -> Array:
    sigma = problem.sigmas[problem.axes.index(axis)] if problem.is_gaussian else 0
    return compute_gaussian_weights(sigma).astype(problem.gaussian_type)


def _plan_axes(problem: Blur, block: Dim3) -> Plan:
    """Return a plan with one pass for each blurred axis."""
    buffers = [IN_A, *[_FRAME_SUMS] * problem.is_volume, _COLUMN_SUMS, OUT]
    extents = problem.frames, problem.rows, problem.cols

    def create_pass(axis: int, source: Pointer, destination: Pointer) -> Launch:
        program = problem.create_program(
            "axis",
            AXIS=axis,
            FIRST_PASS=source == IN_A,
            LAST_PASS=destination == OUT,
            IS_GAUSSIAN=problem.is_gaussian,
            IS_VOLUME=problem.is_volume,
            BORDER=problem.border or Border.zero,
        )
        arguments = (source, _WEIGHTS[axis], destination, *extents, problem.axis_radii[axis])
        return create_naive_launch(problem, program, Dim3(*extents[::-1]), block, *arguments)

    *before, main = map(create_pass, problem.axes, buffers, buffers[1:])
    workspace = {pointer.buffer: problem.output.size * problem.sum_type[1] for pointer in buffers[1:-1]}
    tables = {_WEIGHTS[axis].buffer: _compute_weights(problem, axis) for axis in problem.axes}
    return Plan(main, (*_create_alpha_check(problem), *before), workspace=workspace, tables=tables)


def _plan_gaussian(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    rows = 128 // problem.gaussian_type.itemsize
    strip = (_GAUSSIAN_BLOCK.x - 2 * problem.radius * problem.channels) // 16 * 16
    program = problem.create_program("gaussian", RADIUS=problem.radius, ROWS=rows, STRIP=strip, BORDER=problem.border)
    grid = compute_covering_grid(Dim3(problem.cols * problem.channels, problem.rows, problem.frames), Dim3(strip, rows))
    weights = _compute_weights(problem, 1)
    arguments = (IN_A, OUT, weights, problem.frames, np.int32(problem.rows), np.int32(problem.cols))
    return Plan(Launch(program, grid, _GAUSSIAN_BLOCK, arguments), _create_alpha_check(problem))


def _check_gaussian(problem: Blur) -> str | None:
    if not problem.is_gaussian or problem.is_volume or problem.sigmas[0] != problem.sigmas[1]:
        return "takes one --sigma, within each frame"
    if problem.radius > _MAX_GAUSSIAN_RADIUS or max(problem.rows, problem.cols * problem.channels) > 2**29:
        return f"takes a sigma of up to {_MAX_GAUSSIAN_RADIUS // 4}, and up to 2^29 values per dimension"
    return None


def _plan_separable(problem: Blur, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    windows_per_thread = 8 if problem.channels * problem.sum_type[1] <= 32 else 4  # a tile must fit in shared memory
    tile = Dim3(_SEPARABLE_BLOCK.x, _SEPARABLE_BLOCK.y * windows_per_thread)

    def create_pass(source: Pointer, destination: Pointer, rows: int, cols: int) -> Launch:
        program = problem.create_program("separable", FIRST_PASS=source == IN_A, RUN=windows_per_thread)
        grid = compute_covering_grid(Dim3(cols, rows), tile)
        return Launch(program, grid, _SEPARABLE_BLOCK, (source, destination, rows, cols, problem.radius))

    return Plan(
        before=(*_create_alpha_check(problem), create_pass(IN_A, _COLUMN_SUMS, problem.rows, problem.cols)),
        main=create_pass(_COLUMN_SUMS, OUT, problem.cols, problem.rows),
        workspace={_COLUMN_SUMS.buffer: problem.output.size * problem.sum_type[1]},
    )


_DP4A = HardwareRequirement("the dp4a instruction of sm_61 or later", range(61, 1000), is_simulated=True)
_WARP_BLOCKS = BlockConstraint(
    "a 1-D block of 2 to 16 full warps",
    lambda block: block.y == block.z == 1 and block.x in box.BLOCK_SIZES,
    (Dim3(128), Dim3(256)),
)

KERNELS: tuple[KernelVariant[Blur], ...] = (
    KernelVariant("naive", "one thread per pixel", ANY_BLOCK, _plan_naive),
    KernelVariant(
        "separable", "columns, then rows", require_block(_SEPARABLE_BLOCK), _plan_separable, check_single_image_box
    ),
    KernelVariant(
        "gaussian", "both --sigma passes in one tile", require_block(_GAUSSIAN_BLOCK), _plan_gaussian, _check_gaussian
    ),
    KernelVariant(
        "running", "running sums: the same work for any radius", _WARP_BLOCKS, box.plan_running, box.check_running
    ),
    KernelVariant("paired", "running sums of bytes, two per register", _WARP_BLOCKS, box.plan_paired, box.check_paired),
    KernelVariant(
        "stencil",
        "small windows of bytes, in registers",
        _WARP_BLOCKS,
        box.plan_stencil,
        box.check_stencil,
        requirement=_DP4A,
    ),
)
