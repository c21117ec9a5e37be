"""Plans the tensor-core kernels that use `nvcuda::wmma` or `mma.sync`."""

from typing import NamedTuple

from cudatool.backends.plan import OUT, Argument, Launch, Plan, Pointer, create_builtin_program, get_config_macros
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, ceil_div
from cudatool.ops.kernel import create_naive_launch
from cudatool.ops.matmul.costs import LoopCostModel, get_throughput
from cudatool.ops.matmul.main_loop import TILE_ROWS, MainLoop, TensorCoreProduct, saturates_gpu
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import A_PLANES, B_PLANES, get_plane_pitch
from cudatool.ops.matmul.split_k import SplitK, count_cheap_partitions

WMMA_BLOCK = Dim3(WARP_SIZE, TILE_ROWS // 16)
_MAX_SCALED_PARTITION_K = 2**13  # A total then rounds at most 512 times.
_LARGE_SHARED_MEMORY_ARCHITECTURES = (80, 87, 90, 100, 103, 107, 110)  # 164 KiB or more per SM, instead of 100


def plan_wmma(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan matmul/wmma.cu, with one block per tile of the result."""
    code, m, k, n = create_builtin_program("matmul/wmma", {}, TILE=TILE_ROWS), problem.m, problem.k, problem.n
    threads = Dim3(ceil_div(n, TILE_ROWS) * WMMA_BLOCK.x, ceil_div(m, TILE_ROWS) * WMMA_BLOCK.y)
    return Plan(create_naive_launch(problem, code, threads, WMMA_BLOCK, *get_row_major_pointers(problem), OUT, m, k, n))


class MmaTiling(NamedTuple):
    """The compile-time parameters of matmul/mma.cu."""

    tile_cols: int
    warp_cols: int
    depth_bytes: int
    stages: int
    blocks_per_sm: int
    fragment_buffers: int


def _select_tiling(product: TensorCoreProduct, limits: DeviceLimits) -> MmaTiling:
    has_large_shared = limits.architecture in _LARGE_SHARED_MEMORY_ARCHITECTURES
    if product.plane_count == 3 or product.has_wide_total:
        return MmaTiling(128, 32, 64, 2 if product.plane_count == 3 and not has_large_shared else 3, 1, 1)
    if product.plane_count == 2:
        return MmaTiling(128, 64, 64, 3, 2, 1) if has_large_shared else MmaTiling(128, 32, 64, 3, 1, 2)
    is_wide = has_large_shared and saturates_gpu(product.problem, 256, limits)
    return MmaTiling(256, 64, 128, 3, 1, 2) if is_wide else MmaTiling(128, 64, 64, 3, 2, 2)


def _get_cost_model(product: TensorCoreProduct, limits: DeviceLimits) -> LoopCostModel:
    tiling, scheme, throughput = _select_tiling(product, limits), product.scheme, get_throughput(limits)
    rate = product.compute_rate(throughput.mma_float16, throughput.mma_int8)
    rate *= 0.8 if scheme.is_scaled or product.has_wide_total else 1
    store_cycles = TILE_ROWS * tiling.tile_cols * product.problem.output.dtype.itemsize / throughput.memory_bytes
    depth, max_k = tiling.depth_bytes // scheme.term_bytes, _MAX_SCALED_PARTITION_K if scheme.is_scaled else 2**31
    return LoopCostModel(TILE_ROWS, tiling.tile_cols, depth, rate, 2000 + store_cycles, max_k)


def _plan_mma(product: TensorCoreProduct, limits: DeviceLimits) -> Plan:
    problem, scheme, tiling = product.problem, product.scheme, _select_tiling(product, limits)
    m, k, n, (a_input, b_input) = problem.m, problem.k, problem.n, get_row_major_pointers(problem)
    split_k = product.select_split_k(_get_cost_model(product, limits), limits)
    suffix = f'"{product.format_instruction_suffix(".row.col")}.{"s32" if scheme.is_integer else "f32"}"'
    constants = get_config_macros(tiling) | product.get_constants(tiling.depth_bytes) | {"STAGES_OUTPUT": False}
    code = create_builtin_program("matmul/mma", product.get_types(split_k), MMA_TYPES=suffix, **constants)

    def pack_operand(pointer: Pointer, pitch: int, row_count: int) -> tuple[Argument, ...]:
        return pointer, pitch * scheme.term_bytes // 16, row_count * pitch * scheme.term_bytes // 16

    pitch, (a_count, b_count) = get_plane_pitch(problem), problem.matrix_counts
    a = pack_operand(a_input, k, 0) if product.reads_a_directly else pack_operand(A_PLANES, pitch, m * a_count)
    b = pack_operand(b_input, n, 0) if product.reads_b_directly else pack_operand(B_PLANES, pitch, n * b_count)
    tile_count = problem.product_count * ceil_div(m, TILE_ROWS) * ceil_div(n, tiling.tile_cols)
    grid, block = Dim3(tile_count * split_k.partition_count), Dim3(2 * WARP_SIZE * tiling.tile_cols // tiling.warp_cols)
    shared_bytes = tiling.stages * product.plane_count * (TILE_ROWS + tiling.tile_cols) * tiling.depth_bytes
    launch = Launch(code, grid, block, (*a, *b, *product.get_arguments(split_k)), shared_bytes)
    return split_k.add_reduction(Plan(launch, route=scheme.route))


MMA = MainLoop(_plan_mma, _get_cost_model)


def plan_mma_float64(problem: Matmul, limits: DeviceLimits) -> Plan:
    """Plan matmul/mma_f64.cu, which multiplies float64 on tensor cores without splitting."""
    m, k, n = problem.m, problem.k, problem.n
    rows, cols, stages, pack_size = 128 if m > 64 else 64, 64, 3, 1 if k % 2 or n % 2 else 2
    code = create_builtin_program(
        "matmul/mma_f64", {}, PACK_SIZE=pack_size, TILE_ROWS=rows, TILE_COLS=cols, STAGES=stages
    )
    tile_count, block = ceil_div(m, rows) * ceil_div(n, cols), Dim3(rows // 64 * cols)
    resident_blocks = limits.multiprocessors * (2 if rows == 128 else 3)
    split_k = SplitK(problem, min(resident_blocks // tile_count, count_cheap_partitions(problem)), alignment=16)
    arguments = (*get_row_major_pointers(problem), split_k.destination, m, k, n, split_k.partition_k)
    shared_bytes = stages * 8 * (rows * 20 + 16 * (cols + 4))
    launch = Launch(code, Dim3(tile_count, split_k.partition_count), block, arguments, shared_bytes)
    return split_k.add_reduction(Plan(launch, route="f64"))
