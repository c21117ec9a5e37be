"""Lists matmul's kernel variants from the simplest to the fastest, with the conditions for selecting each."""

from collections.abc import Callable
from typing import Any

from cudatool.backends.plan import Plan
from cudatool.core.arrays import is_integer
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.ops.kernel import (
    ANY_BLOCK,
    AUTO_BLOCK,
    BlockConstraint,
    HardwareRequirement,
    KernelVariant,
    require_block,
)
from cudatool.ops.matmul import cuda_cores, float32, float64, residues, routes, slices, small
from cudatool.ops.matmul.limbs import plan_integer_product
from cudatool.ops.matmul.mma import MMA, WMMA_BLOCK, plan_wmma
from cudatool.ops.matmul.operands import add_transposes, get_real_problem, plan_as_real
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import BF16X3, F16X2, SplitScheme
from cudatool.ops.matmul.split_k import MAX_PARTITIONS
from cudatool.ops.matmul.wgmma import FUSED_COST_MODEL, WGMMA

_SQUARE = BlockConstraint(
    "a square block, NxN", lambda block: block.x == block.y and block.z == 1, (Dim3(8, 8), Dim3(16, 16), Dim3(32, 32))
)
_VOLTA = HardwareRequirement("tensor cores of sm_70 or later", range(70, 1000), is_simulated=True)
_AMPERE = HardwareRequirement("tensor cores of sm_80 or later", range(80, 1000))
_HOPPER = HardwareRequirement("the tensor cores and TMA of sm_90", range(90, 91), min_toolkit_version=(12, 3))
_Planner = Callable[[Matmul, Dim3 | None, DeviceLimits], Plan]


def _create_kernel(
    name: str, description: str, blocks: BlockConstraint, planner: _Planner, *conditions: Any
) -> KernelVariant[Matmul]:
    """Create a kernel variant that reads row-major operands. `conditions` are the other fields of `KernelVariant`."""

    def create_plan(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
        return add_transposes(problem, planner(problem, block, limits), limits)

    return KernelVariant(name, description, blocks, create_plan, *conditions)


# Each _check function returns the reason why a kernel does not support the problem, or None.
def _check_unstacked(problem: Matmul) -> str | None:
    return None if problem.product_count == 1 else f"takes one product, not a stack of {problem.product_count}"


def _check_dimensions(problem: Matmul) -> str | None:
    a_count, b_count = problem.matrix_counts
    max_dimension = max(problem.m * a_count, problem.k, problem.n * b_count, problem.product_count)
    return None if problem.k and max_dimension <= 2**30 else "takes dimensions from 1 to 2^30"


def _check_vector(problem: Matmul) -> str | None:
    if min(problem.m, problem.n) > cuda_cores.MAX_VECTORS:
        return f"takes M or N up to {cuda_cores.MAX_VECTORS}, but M is {problem.m} and N is {problem.n}"
    return _check_unstacked(problem)


def _check_wmma(problem: Matmul) -> str | None:
    if problem.dtype != "float16":
        return f"takes only float16, not {problem.dtype} (--dtype float16 rounds to it)"
    return _check_unstacked(problem)


def _check_full_float32(problem: Matmul) -> str | None:
    return None if routes.is_full_float32(problem) else "takes float32 and complex64, at --precision full"


def _check_fused(problem: Matmul) -> str | None:
    max_k = FUSED_COST_MODEL.max_partition_k * (MAX_PARTITIONS if problem.product_count == 1 else 1)
    return _check_full_float32(problem) or (f"takes K up to {max_k:,} real terms" if problem.k > max_k else None)


def _check_residues(problem: Matmul) -> str | None:
    is_supported = problem.dtype == "float64" or is_integer(problem.dtype)
    return residues.get_unsupported_reason(problem) if is_supported else "takes integers, float64 and complex128"


def _plan_residues(problem: Matmul, limits: DeviceLimits) -> Plan:
    main_loop = MMA if _HOPPER.get_unsupported_reason(limits) else WGMMA
    if is_integer(problem.dtype):
        return add_transposes(problem, plan_integer_product(problem, main_loop, limits, force_residues=True), limits)
    return float64.plan_float64(problem, main_loop, limits, force_residues=True)


def _create_tensor_core_kernel(
    name: str,
    description: str,
    hardware: HardwareRequirement,
    planner: Callable[[Matmul, DeviceLimits], Plan],
    check_problem: Callable[[Matmul], str | None],
    is_profitable: Callable[[Matmul, DeviceLimits], bool] = lambda problem, limits: False,
    source_name: str | None = None,
) -> KernelVariant[Matmul]:
    """Create a kernel variant whose callbacks receive the real embedding of a complex product."""
    return KernelVariant(
        name,
        description,
        AUTO_BLOCK,
        lambda problem, block, limits: plan_as_real(problem, lambda real: planner(real, limits), limits),
        lambda problem: check_problem(real := get_real_problem(problem)) or _check_dimensions(real),
        lambda problem, limits: is_profitable(get_real_problem(problem), limits),
        hardware,
        source_name,
    )


def _create_single_route_kernel(scheme: SplitScheme, description: str) -> KernelVariant[Matmul]:
    return _create_tensor_core_kernel(
        scheme.route,
        f"wgmma on {description}; rejects unsafe input",
        _HOPPER,
        lambda problem, limits: float32.plan_float32(problem, WGMMA, limits, forced_scheme=scheme),
        _check_full_float32,
        source_name="wgmma",
    )


_BLOCK = require_block(cuda_cores.BLOCK)
KERNELS: tuple[KernelVariant[Matmul], ...] = (
    _create_kernel("naive", "one thread per element of the result", ANY_BLOCK, cuda_cores.plan_naive),
    _create_kernel("tiled", "tiles of A and B in shared memory", _SQUARE, cuda_cores.plan_tiled, _check_unstacked),
    _create_kernel("register", "many results per thread, in registers", _BLOCK, cuda_cores.plan_register),
    _create_kernel("vector", "a matrix read once, for a few vectors", _BLOCK, cuda_cores.plan_vector, _check_vector),
    _create_kernel(
        "small",
        "groups of small matrices, entirely in shared memory",
        AUTO_BLOCK,
        small.plan_small,
        small.get_unsupported_reason,
        small.is_profitable,
    ),
    _create_kernel(
        "slices",
        "small tiles, whose warps each take a slice of K",
        require_block(slices.BLOCK),
        slices.plan_slices,
        slices.get_unsupported_reason,
        routes.is_slices_profitable,
        HardwareRequirement("the shared memory of sm_80 or later", _AMPERE.architectures, is_simulated=True),
    ),
    _create_kernel(
        "wmma",
        "tiles of float16 on tensor cores, through nvcuda::wmma",
        require_block(WMMA_BLOCK),
        plan_wmma,
        _check_wmma,
        lambda problem, limits: False,  # This is a teaching kernel.
        _VOLTA,
    ),
    _create_tensor_core_kernel(
        "mma",
        "tensor cores, through mma.sync",
        _AMPERE,
        lambda problem, limits: routes.plan_route(problem, MMA, limits),
        lambda problem: _check_unstacked(problem) if problem.dtype == "float64" else None,
        lambda problem, limits: routes.is_main_loop_profitable(problem, MMA, limits),
    ),
    _create_tensor_core_kernel(
        "residues",
        "int8 products of residues, combined by the Chinese remainder theorem; rejects unsafe input",
        _AMPERE,
        _plan_residues,
        _check_residues,
    ),
    _create_single_route_kernel(BF16X3, "three bfloat16 split terms"),
    _create_single_route_kernel(F16X2, "two float16 split terms"),
    _create_tensor_core_kernel(
        "wgmma",
        "Hopper's tensor cores, on the fewest terms that are safe",
        _HOPPER,
        lambda problem, limits: routes.plan_route(problem, WGMMA, limits),
        lambda problem: residues.get_unsupported_reason(problem) if problem.dtype == "float64" else None,
        lambda problem, limits: routes.is_main_loop_profitable(problem, WGMMA, limits),
    ),
    _create_tensor_core_kernel(
        "fused",
        "wgmma that splits float32 as it loads it, for thin and small products",
        _HOPPER,
        float32.plan_fused_with_fallback,
        _check_fused,
        routes.is_fused_profitable,
        "wgmma",
    ),
)
