"""Plans matmul/wgmma.cu, with either its TMA producer or its fused splitting producer."""

from dataclasses import replace
from typing import NamedTuple

from cudatool.backends.plan import Argument, Launch, Plan, Pointer, TensorMap, create_builtin_program, get_config_macros
from cudatool.backends.protocol import TensorMapLayout
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div
from cudatool.ops.matmul import split
from cudatool.ops.matmul.costs import WGMMA_FLOAT16_RATE, WGMMA_INT8_RATE, LoopCostModel
from cudatool.ops.matmul.main_loop import TILE_ROWS, MainLoop, RangeCheck, TensorCoreProduct, saturates_gpu
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.status import get_status_pointer

_MAX_SHARED_BYTES = 227 * 1024
_RESERVED_BYTES = 1024 + 256  # for the alignment of the stages, and for their barriers
_STAGING_BYTES = 32 * 1024
_LOG2_MAX_FUSED_PARTITION_K = 14
FUSED_COST_MODEL = LoopCostModel(TILE_ROWS, 128, 32, 212, 3500, 2**_LOG2_MAX_FUSED_PARTITION_K)


class WgmmaTiling(NamedTuple):
    """The compile-time parameters of matmul/wgmma.cu."""

    tile_cols: int
    depth_bytes: int
    cluster: int
    stages: int
    stages_output: bool


def _select_tiling(product: TensorCoreProduct, limits: DeviceLimits) -> WgmmaTiling:
    problem, scheme = product.problem, product.scheme
    depth_bytes = 64 if product.plane_count == 3 else 128  # Three planes of 128 bytes would allow only two stages.
    # Wide tiles load less per multiply-add, but leave no registers for a second accumulator.
    cols = 256 if saturates_gpu(problem, 256, limits) and not scheme.is_scaled and not product.has_wide_total else 128
    stages = (_MAX_SHARED_BYTES - _RESERVED_BYTES) // (product.plane_count * (TILE_ROWS + cols) * depth_bytes)
    # A cluster of two shares its loads of B, which does not compensate for one idle block out of six or fewer.
    cluster = 1 if ceil_div(problem.m, TILE_ROWS) in (1, 3, 5) else 2
    return WgmmaTiling(cols, depth_bytes, cluster, stages, scheme.is_scaled)


def _get_cost_model(product: TensorCoreProduct, limits: DeviceLimits) -> LoopCostModel:
    tiling, scheme = _select_tiling(product, limits), product.scheme
    rate = product.compute_rate(WGMMA_FLOAT16_RATE, WGMMA_INT8_RATE)
    rate *= (0.5 if product.has_wide_total else 1) * (0.85 if tiling.cluster == 1 else 1)
    depth = tiling.depth_bytes // scheme.term_bytes
    return LoopCostModel(TILE_ROWS, tiling.tile_cols, depth, rate, 5500 if scheme.is_scaled else 3000)


def _plan_wgmma(
    product: TensorCoreProduct,
    limits: DeviceLimits,
    tiling: WgmmaTiling,
    model: LoopCostModel,
    sources: tuple[Argument, Argument],
    in_panels: tuple[bool, bool],
    **fused_constants: object,
) -> Plan:
    """Plan the launch. `in_panels` says whether wgmma transposes A, and B, when it reads them from shared memory."""
    problem, scheme, cluster = product.problem, product.scheme, tiling.cluster
    split_k, transpose_flags = product.select_split_k(model, limits), f", {int(in_panels[0])}, {int(in_panels[1])}"
    flags = "" if scheme.is_integer else ", 1, 1" + transpose_flags * (scheme.term_bytes == 2)
    code = create_builtin_program(
        "matmul/wgmma",
        product.get_types(split_k),
        WGMMA_TYPES=f'"{product.format_instruction_suffix()}"',
        WGMMA_FLAGS=f'"{flags}"',
        IS_FUSED=bool(fused_constants),
        **get_config_macros(tiling),
        **product.get_constants(tiling.depth_bytes),
        **fused_constants,
    )
    tiles = problem.product_count * ceil_div(problem.m, cluster * TILE_ROWS) * ceil_div(problem.n, tiling.tile_cols)
    grid = Dim3(min(tiles * split_k.partition_count, max(limits.multiprocessors // cluster, 1)) * cluster)
    stage_bytes = product.plane_count * (TILE_ROWS + tiling.tile_cols) * tiling.depth_bytes
    shared_bytes = tiling.stages * stage_bytes + _RESERVED_BYTES + _STAGING_BYTES * tiling.stages_output
    block, arguments = Dim3(512 if fused_constants else 384), (*sources, *product.get_arguments(split_k))
    launch = Launch(replace(code, exact_architecture=True), grid, block, arguments, shared_bytes)
    return split_k.add_reduction(Plan(launch, route=scheme.route))


def _plan_with_tma(product: TensorCoreProduct, limits: DeviceLimits) -> Plan:
    problem, scheme, tiling = product.problem, product.scheme, _select_tiling(product, limits)
    k, n, pitch = problem.k, problem.n, split.get_plane_pitch(problem)

    def create_tensor_map(pointer: Pointer, extents: tuple[int, int, int], pitch: int, box_rows: int) -> TensorMap:
        dtype = {1: "uint8", 2: "uint16", 4: "tf32"}[scheme.term_bytes]
        box = tiling.depth_bytes // scheme.term_bytes, box_rows
        return TensorMap(pointer, TensorMapLayout(dtype, extents, pitch * scheme.term_bytes, box, tiling.depth_bytes))

    a_input, b_input = get_row_major_pointers(problem)
    a_pointer, a_pitch = (a_input, k) if product.reads_a_directly else (split.A_PLANES, pitch)
    a_extents = k, problem.m * problem.matrix_counts[0], scheme.term_counts[0]
    a = create_tensor_map(a_pointer, a_extents, a_pitch, TILE_ROWS)
    if product.reads_b_directly:
        b = create_tensor_map(b_input, (n, k, 1), n, 64)
    else:
        b_extents = k, n * problem.matrix_counts[1], scheme.term_counts[1]
        b = create_tensor_map(split.B_PLANES, b_extents, pitch, tiling.tile_cols // tiling.cluster)
    model = _get_cost_model(product, limits)
    return _plan_wgmma(product, limits, tiling, model, (a, b), (False, product.reads_b_directly))


WGMMA = MainLoop(_plan_with_tma, _get_cost_model)


def plan_fused(problem: Matmul, limits: DeviceLimits) -> Plan:
    """Plan the `fused` kernel. Its result is valid unless it sets both `fused_range_error` and `has_large_value`."""
    a, b = split.get_operand_layouts(problem, in_place=True)
    flag = get_status_pointer("fused_range_error")
    return _plan_wgmma(
        TensorCoreProduct(problem, split.PRESCALED_BF16X3, range_check=RangeCheck.overflow, flag=flag),
        limits,
        WgmmaTiling(tile_cols=128, depth_bytes=64, cluster=1, stages=2, stages_output=True),
        FUSED_COST_MODEL,
        (a.pointer, b.pointer),
        (not a.in_columns, not b.in_columns),
        A_IN_COLUMNS=a.in_columns,
        B_IN_COLUMNS=b.in_columns,
        LARGE_THRESHOLD=f"0x1p{(126 - _LOG2_MAX_FUSED_PARTITION_K) // 2 - split.PRESCALE_EXPONENT}f",
    )
