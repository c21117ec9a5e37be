"""Selects the tensor-core route for each data type, and decides whether it is faster than the simpler kernels."""

import math

from cudatool.backends.plan import Plan
from cudatool.core.arrays import is_integer
from cudatool.core.geometry import DeviceLimits, ceil_div
from cudatool.ops.matmul import costs, float32, float64, slices, small
from cudatool.ops.matmul.cuda_cores import MAX_VECTORS
from cudatool.ops.matmul.limbs import plan_integer_product
from cudatool.ops.matmul.main_loop import TILE_ROWS, MainLoop, TensorCoreProduct
from cudatool.ops.matmul.mma import MMA, plan_mma_float64
from cudatool.ops.matmul.operands import add_transposes
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import BFLOAT16, FLOAT16, TF32
from cudatool.ops.matmul.split_k import count_cheap_partitions
from cudatool.ops.matmul.wgmma import FUSED_COST_MODEL, WGMMA


def is_full_float32(problem: Matmul) -> bool:
    """Return whether `problem` is a float32 product at `--precision full`."""
    return problem.dtype == "float32" and problem.precision == "full"


def plan_route(problem: Matmul, main_loop: MainLoop, limits: DeviceLimits) -> Plan:
    """Plan a real product of any type on `main_loop`."""
    if is_full_float32(problem):
        return float32.plan_float32(problem, main_loop, limits)
    if problem.dtype == "float64":
        if main_loop is WGMMA or float64.are_residues_profitable(problem, main_loop, limits):
            return float64.plan_float64(problem, main_loop, limits)
        plan = plan_mma_float64(problem, limits)
    elif is_integer(problem.dtype):
        plan = plan_integer_product(problem, main_loop, limits)
    else:
        scheme = {"full": FLOAT16, "tf32": TF32, "bf16": BFLOAT16}[problem.precision]
        plan = main_loop.plan_with_split(TensorCoreProduct(problem, scheme, loads_round=main_loop is WGMMA), limits)
    return add_transposes(problem, plan, limits)


def _has_specialized_kernel(problem: Matmul, limits: DeviceLimits) -> bool:
    is_small = not small.get_unsupported_reason(problem) and small.is_profitable(problem, limits)
    return is_small or min(problem.m, problem.n) <= MAX_VECTORS


def _estimate_slices_cycles(problem: Matmul, limits: DeviceLimits) -> float:
    is_excluded = problem.is_embedded or slices.get_unsupported_reason(problem) or problem.k > slices.MAX_ACCURATE_K
    return math.inf if is_excluded else min(tiling.estimate_cycles(problem, limits) for tiling in slices.TILINGS)


def _is_faster_than_cuda_cores(cycles: float, problem: Matmul, limits: DeviceLimits) -> bool:
    cycles += problem.is_embedded * costs.estimate_pass_cycles(1.5 * problem.operands[1].nbytes, limits)
    cuda_core_cycles = min(costs.estimate_register_cycles(problem, limits), _estimate_slices_cycles(problem, limits))
    return cycles < cuda_core_cycles and not _has_specialized_kernel(problem, limits)


def is_slices_profitable(problem: Matmul, limits: DeviceLimits) -> bool:
    """Return whether `slices` is expected to be the fastest kernel on CUDA cores."""
    is_faster = _estimate_slices_cycles(problem, limits) < costs.estimate_register_cycles(problem, limits)
    return bool(limits.architecture) and is_faster and not _has_specialized_kernel(problem, limits)


def is_fused_profitable(problem: Matmul, limits: DeviceLimits) -> bool:
    """Return whether `fused` is expected to be faster than both `wgmma` and the CUDA cores."""
    cycles = FUSED_COST_MODEL.estimate_min_cycles(problem, limits)
    wgmma_cycles = float32.estimate_cycles(problem, WGMMA, limits)
    return cycles < wgmma_cycles and _is_faster_than_cuda_cores(cycles, problem, limits)


def is_main_loop_profitable(problem: Matmul, main_loop: MainLoop, limits: DeviceLimits) -> bool:
    """Return whether `main_loop` is expected to be faster than the CUDA cores."""
    if is_full_float32(problem):
        return _is_faster_than_cuda_cores(float32.estimate_cycles(problem, main_loop, limits), problem, limits)
    # Splitting costs a few passes over the inputs, and too few tiles leave most SMs idle.
    m, k, n = problem.m, problem.k, problem.n
    tiles_per_sm = problem.product_count * ceil_div(m, TILE_ROWS) * ceil_div(n, TILE_ROWS) / limits.multiprocessors
    tiles_per_sm *= 1 if is_integer(problem.dtype) else count_cheap_partitions(problem)
    if problem.dtype == "float64":
        is_native = main_loop is MMA and costs.has_fast_float64(limits) and min(m, n) >= 48 and tiles_per_sm >= 0.2
        return is_native or float64.are_residues_profitable(problem, main_loop, limits)
    return min(m, n) >= 16 and k >= 64 and tiles_per_sm >= 0.1 and problem.product_count * m * k * n >= 2**27
