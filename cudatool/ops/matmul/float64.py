"""Plans float64 products on int8 tensor cores, and selects their moduli. docs/accuracy.md derives the error bound."""

import math
from dataclasses import replace
from functools import cache, partial

from cudatool.backends.plan import Launch, Plan, Pointer, create_builtin_program
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div
from cudatool.ops.matmul import costs, residues
from cudatool.ops.matmul.cuda_cores import plan_register
from cudatool.ops.matmul.main_loop import MainLoop
from cudatool.ops.matmul.mma import plan_mma_float64
from cudatool.ops.matmul.moduli import compute_capacity, find_modulus_count
from cudatool.ops.matmul.operands import add_transposes
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.residues import MAX_BITS, MAX_TWO_WORD_BITS, NORM_EXPONENTS, ResidueProduct
from cudatool.ops.matmul.split import get_operand_layouts
from cudatool.ops.matmul.status import MatmulStatus, NormStatistics, format_c_struct, get_status_pointer, parse_status

_A_NORMS, _B_NORMS = Pointer("the norms of A's segments"), Pointer("the norms of B's segments")
_NORM_BYTES = 24  # sizeof(Norm) in matmul/norms.cuh
_ROW_SEGMENT, _COLUMN_SEGMENT = 2048, 64
_BLOCK = Dim3(256)
_MAX_ERROR, _FINAL_ROUNDING_ERROR = 7.99, 1  # in units of 2^-52 |A||B|
_TYPICAL_MODULUS_COUNT = 16
_MAX_SCAN_OVERHEAD = 0.08  # as a fraction of the native float64 product, which may still have to follow the scan


def plan_norm_scan(problem: Matmul) -> Plan:
    """Plan the launches that compute the `NormStatistics` of A and B."""
    a, b = layouts = get_operand_layouts(problem, in_place=True)
    m, k, n = problem.m, problem.k, problem.n
    a_segments, b_segments = (ceil_div(k, _COLUMN_SEGMENT if layout.in_columns else _ROW_SEGMENT) for layout in layouts)
    a_blocks, b_blocks = a.count_scan_blocks(_BLOCK) * a_segments, b.count_scan_blocks(_BLOCK) * b_segments
    constants = {"A_IN_COLUMNS": a.in_columns, "B_IN_COLUMNS": b.in_columns}
    code = create_builtin_program(
        "matmul/norms", {}, ROW_SEGMENT=_ROW_SEGMENT, COLUMN_SEGMENT=_COLUMN_SEGMENT, **constants
    )
    scan_arguments = a.pointer, b.pointer, _A_NORMS, _B_NORMS, m, k, n, a_blocks
    scan = Launch(code, Dim3(a_blocks + b_blocks), _BLOCK, scan_arguments)
    code, block = (
        create_builtin_program("matmul/norm_statistics", {"NormStatistics": format_c_struct(NormStatistics)}),
        Dim3(64),
    )
    arguments = (_A_NORMS, _B_NORMS, NORM_EXPONENTS, m, k, n, a_segments, b_segments, get_status_pointer("a_norms"))
    workspace = {_A_NORMS.buffer: _NORM_BYTES * m * a_segments, _B_NORMS.buffer: _NORM_BYTES * n * b_segments}
    workspace = {NORM_EXPONENTS.buffer: 4 * (m + n), **workspace}
    return Plan(Launch(code, Dim3(ceil_div(max(m, n), block.x), 2), block, arguments), (scan,), workspace=workspace)


def _compute_rounding_bits(problem: Matmul, a: NormStatistics, b: NormStatistics) -> float:
    """Return the bits per value at which rounding one operand costs at most half of the error budget."""
    if (min_nonzero_terms := problem.k - a.zero_count - b.zero_count) <= 0:
        return math.inf
    log_rho = math.log2(min_nonzero_terms) - (a.log_ratio_sum + b.log_ratio_sum) / min_nonzero_terms
    error_budget = _MAX_ERROR / (math.sqrt(2) if problem.is_embedded else 1) - _FINAL_ROUNDING_ERROR
    return math.ceil(52 + math.log2(max(problem.k, 64)) / 2 - math.log2(error_budget / 2) - log_rho)


def select_residue_product(problem: Matmul, status: MatmulStatus) -> ResidueProduct | None:
    """Return the product with the fewest moduli that meets the error bound, or None if none does."""
    a, b = status.a_norms, status.b_norms
    rounding_bits = _compute_rounding_bits(problem, a, b)
    a_bits, b_bits = int(min(a.exact_bits, rounding_bits)), int(min(b.exact_bits, rounding_bits))
    if a.is_out_of_range or b.is_out_of_range or max(a_bits, b_bits) > MAX_BITS:
        return None
    if not (modulus_count := find_modulus_count(1 << a_bits + b_bits)):
        return None
    extra_bits = (compute_capacity(modulus_count).bit_length() - 1 - a_bits - b_bits) // 2
    limit = MAX_TWO_WORD_BITS if max(a_bits, b_bits) <= MAX_TWO_WORD_BITS else MAX_BITS
    return ResidueProduct(problem, modulus_count, (min(a_bits + extra_bits, limit), min(b_bits + extra_bits, limit)))


def _estimate_native_cycles(problem: Matmul, limits: DeviceLimits) -> float:
    if costs.has_fast_float64(limits):
        return costs.estimate_tiled_cycles(problem, limits, costs.get_throughput(limits).float64, 64)
    return costs.estimate_register_cycles(problem, limits)


def _plan_native(problem: Matmul, limits: DeviceLimits) -> Plan:
    if costs.has_fast_float64(limits):
        return add_transposes(problem, plan_mma_float64(problem, limits), limits)
    return replace(add_transposes(problem, plan_register(problem, None, limits), limits), route="register")


def are_residues_profitable(problem: Matmul, main_loop: MainLoop, limits: DeviceLimits) -> bool:
    """Return whether residues are expected to be faster than native float64 arithmetic on typical data."""
    if residues.get_unsupported_reason(problem):
        return False
    scan_cycles = costs.LAUNCH_CYCLES + costs.estimate_pass_cycles(8 * costs.count_input_elements(problem), limits)
    native_cycles = _estimate_native_cycles(problem, limits)
    if scan_cycles >= _MAX_SCAN_OVERHEAD * native_cycles:
        return False
    typical = ResidueProduct(problem, _TYPICAL_MODULUS_COUNT)
    return scan_cycles + typical.estimate_cycles(main_loop, limits) < native_cycles


def plan_float64(problem: Matmul, main_loop: MainLoop, limits: DeviceLimits, force_residues: bool = False) -> Plan:
    """Plan a norm scan, followed by residues if they are accurate and faster, or else by native float64.

    With `force_residues`, the follow-up raises `UsageError` if residues are not accurate for the data.
    """
    plan_native, native_cycles = cache(partial(_plan_native, problem, limits)), _estimate_native_cycles(problem, limits)

    @cache
    def plan_fastest(product: ResidueProduct) -> Plan:
        if not force_residues and product.estimate_cycles(main_loop, limits) > native_cycles:
            return plan_native()
        return replace(
            product.create_plan(main_loop, limits), low_memory_fallback=None if force_residues else plan_native
        )

    def select_route(status_words: list[int]) -> Plan:
        if product := select_residue_product(problem, parse_status(status_words)):
            return plan_fastest(product)
        if force_residues:
            raise UsageError(
                "--kernel residues is not accurate for this input: its rows or columns span too wide a range, "
                "or contain too many zeros, or infinities or NaNs; omit --kernel"
            )
        return plan_native()

    typical = ResidueProduct(problem, _TYPICAL_MODULUS_COUNT + 1)
    reserved_bytes = 0 if costs.has_fast_float64(limits) else sum(typical.workspace.values())
    return replace(plan_norm_scan(problem), follow_up=select_route, follow_up_bytes=reserved_bytes)
