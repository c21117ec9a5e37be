"""Plans the `naive`, `tiled`, `register` and `vector` kernels, which run on CUDA cores."""

from typing import NamedTuple

from cudatool.backends.plan import OUT, Argument, Launch, Plan, create_builtin_program, get_config_macros
from cudatool.core.arrays import DType
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, compute_covering_grid
from cudatool.ops.kernel import DEFAULT_TILE, create_naive_launch
from cudatool.ops.matmul.integers import add_overflow_check
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split_k import MIN_PARTITION_K, SplitK, count_cheap_partitions
from cudatool.ops.problem import get_sum_type

BLOCK = Dim3(256)
MAX_VECTORS = 8


def get_element_types(problem: Matmul) -> dict[str, str]:
    """Return the `Input`, `Output` and `Sum` types of a kernel on CUDA cores."""
    types = {
        "Input": problem.operands[0].dtype,
        "Output": problem.output.dtype,
        "Sum": get_sum_type(problem.output.dtype),
    }
    return {name: dtype.name for name, dtype in types.items()}


def _plan_textbook(problem: Matmul, kernel: str, block: Dim3, *stack_axes: Argument, **constants: object) -> Plan:
    code = create_builtin_program(f"matmul/{kernel}", get_element_types(problem), **constants)
    extent = Dim3(problem.n, problem.m, problem.product_count if stack_axes else 1)
    arguments = (*get_row_major_pointers(problem), OUT, *stack_axes, problem.m, problem.k, problem.n)
    return add_overflow_check(problem, Plan(create_naive_launch(problem, code, extent, block, *arguments)))


def plan_naive(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan one thread per element of the result."""
    block = block or DEFAULT_TILE
    if problem.product_count == 1:
        return _plan_textbook(problem, "naive", block)
    return _plan_textbook(problem, "naive_stacked", block, problem.stack_axes, RANK=len(problem.stack_axes))


def plan_tiled(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan shared-memory tiles of the size of `block`."""
    block = block or DEFAULT_TILE
    return _plan_textbook(problem, "tiled", block, TILE=block.x)


def _plan_split_k(split_k: SplitK, kernel: str, grid: Dim3, *stack_axes: Argument, **constants: object) -> Plan:
    problem = split_k.problem
    code = create_builtin_program(
        f"matmul/{kernel}", get_element_types(problem) | {"Output": split_k.dtype.name}, **constants
    )
    sizes = problem.m, problem.k, problem.n, split_k.partition_k
    arguments = (*get_row_major_pointers(problem), split_k.destination, *sizes, *stack_axes)
    launch = Launch(code, Dim3(grid.x, grid.y, split_k.partition_count * problem.product_count), BLOCK, arguments)
    return add_overflow_check(problem, split_k.add_reduction(Plan(launch)))


class RegisterTiling(NamedTuple):
    """The compile-time parameters of matmul/register.cu."""

    block_rows: int
    block_cols: int
    depth: int
    thread_rows: int
    thread_cols: int
    lane_cols: int
    blocks_per_sm: int


_TILINGS_BY_SUM_BYTES = {
    4: (
        RegisterTiling(128, 128, 8, 8, 8, 4, 2),
        RegisterTiling(128, 64, 16, 8, 4, 8, 2),
        RegisterTiling(64, 64, 16, 4, 4, 8, 4),
        RegisterTiling(128, 32, 16, 4, 4, 8, 3),
        RegisterTiling(32, 128, 16, 4, 4, 8, 3),
    ),
    8: (RegisterTiling(128, 128, 8, 8, 8, 8, 1), RegisterTiling(64, 64, 16, 4, 4, 8, 2)),
    16: (RegisterTiling(64, 64, 8, 4, 4, 8, 1),),
}


def get_register_tilings(dtype: DType) -> tuple[RegisterTiling, ...]:
    """Return the tilings for inputs of type `dtype`, largest first."""
    return _TILINGS_BY_SUM_BYTES[get_sum_type(dtype).itemsize]


def plan_register(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan the largest register tiling that occupies every SM, or else the smallest with the fewest blocks."""
    m, k, n = problem.m, problem.k, problem.n
    cheap_partitions = count_cheap_partitions(problem)  # They occupy more SMs, and shorter sums round less.

    def compute_grid(tiling: RegisterTiling) -> Dim3:
        return compute_covering_grid(Dim3(n, m), Dim3(tiling.block_cols, tiling.block_rows))

    def saturates_gpu(tiling: RegisterTiling) -> bool:
        task_count = compute_grid(tiling).volume * problem.product_count * cheap_partitions
        return m > tiling.block_rows // 2 and n > tiling.block_cols // 2 and task_count >= 0.9 * limits.multiprocessors

    tilings = get_register_tilings(problem.dtype)
    smallest = min(tilings, key=lambda tiling: (tiling.block_rows * tiling.block_cols, compute_grid(tiling).volume))
    tiling = next(filter(saturates_gpu, tilings), smallest)
    grid, wave_size = compute_grid(tiling), limits.multiprocessors * tiling.blocks_per_sm
    wave_count = ceil_div(grid.volume * ceil_div(k, 1024), wave_size)
    max_partitions = cheap_partitions if grid.volume > wave_size // 4 else k // MIN_PARTITION_K
    split_k = SplitK(problem, min(wave_count * wave_size // grid.volume, max_partitions), alignment=16)
    constants = get_config_macros(tiling) | {"ALIGNED_K": k % 4 == 0, "ALIGNED_N": n % 4 == 0}
    constants |= {"IS_STACK": problem.product_count > 1, "RANK": len(problem.stack_axes)}
    return _plan_split_k(split_k, "register", grid, problem.stack_axes, **constants)


def plan_vector(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan a product in which B has at most `MAX_VECTORS` columns, or A at most that many rows."""
    m, k, n = problem.m, problem.k, problem.n
    are_columns = n <= min(m, MAX_VECTORS)
    pack_size = 4 if (k if are_columns else n) % 4 == 0 and problem.dtype.itemsize <= 8 else 1
    block_count = ceil_div(m, 32) if are_columns else ceil_div(n, pack_size * BLOCK.x)
    # Limiting the terms per thread also limits the rounding error.
    k_per_thread = k // (32 if are_columns else 1)
    partition_count = min(max(8 * limits.multiprocessors // block_count, k_per_thread // 256), k_per_thread // 32)
    constants = {"VECTORS_ARE_COLUMNS": are_columns, "VECTOR_COUNT": n if are_columns else m, "PACK_SIZE": pack_size}
    return _plan_split_k(SplitK(problem, partition_count, alignment=16), "vector", Dim3(block_count), **constants)
