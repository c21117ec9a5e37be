"""Detects overflow in integer products: from the value ranges of A and B, or else by an exact recomputation."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from cudatool.backends.plan import FLAG, IN_A, IN_B, OUT, Launch, Plan, create_builtin_program
from cudatool.core.arrays import is_integer
from cudatool.core.geometry import Dim3, ceil_div, compute_covering_grid
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.status import IntegerRange, format_c_struct, get_status_pointer, parse_status

type OperandRanges = tuple[IntegerRange, IntegerRange]


def get_type_ranges(problem: Matmul) -> OperandRanges:
    """Return the ranges that the data type of A and B allows."""
    type_info = np.iinfo(problem.dtype)
    return (IntegerRange(type_info.max, -type_info.min),) * 2


def create_range_scans(problem: Matmul) -> tuple[Launch, ...]:
    """Return the two launches that write the ranges of A and B to the status struct."""
    types = {"Input": problem.dtype.name, "IntegerRange": format_c_struct(IntegerRange)}
    code, block = create_builtin_program("matmul/integer_range", types), Dim3(256)
    outputs = get_status_pointer("a_range"), get_status_pointer("b_range")
    return tuple(
        Launch(code, Dim3(min(ceil_div(spec.nbytes, 16 * block.x), 1024)), block, (pointer, spec.size, output))
        for pointer, spec, output in zip((IN_A, IN_B), problem.operands, outputs, strict=True)
    )


def parse_ranges(status_words: list[int]) -> OperandRanges:
    """Return the ranges that the launches of `create_range_scans` found."""
    status = parse_status(status_words)
    return status.a_range, status.b_range


def compute_sum_bound(problem: Matmul, ranges: OperandRanges) -> int:
    """Return an upper bound on the magnitude of any element of the result."""
    return max(ranges[0]) * max(ranges[1]) * problem.k


def needs_overflow_check(problem: Matmul, ranges: OperandRanges) -> bool:
    """Return whether overflow is an error that `ranges` cannot rule out."""
    return problem.overflow == "error" and compute_sum_bound(problem, ranges) > np.iinfo(problem.output.dtype).max


def plan_overflow_check(problem: Matmul, ranges: OperandRanges) -> Plan | None:
    """Plan the overflow check, or return None if it is unnecessary."""
    fits_int64 = compute_sum_bound(problem, ranges) < 2**63
    return plan_exact_comparison(problem, fits_int64) if needs_overflow_check(problem, ranges) else None


@lru_cache(64)
def plan_exact_comparison(problem: Matmul, fits_int64: bool) -> Plan:
    """Plan a launch that recomputes the product exactly, and sets the flag if the result differs."""
    tile, types = Dim3(16, 16), {"Input": problem.dtype.name, "Output": problem.output.dtype.name}
    code = create_builtin_program(
        "matmul/overflow_check", types, TILE=tile.x, FITS_INT64=fits_int64, RANK=len(problem.stack_axes)
    )
    arguments = (*get_row_major_pointers(problem), OUT, problem.m, problem.k, problem.n, problem.stack_axes, FLAG)
    grid = compute_covering_grid(Dim3(problem.n, problem.m, problem.product_count), tile)
    return Plan(Launch(code, grid, tile, arguments), is_validation_only=True)


def add_overflow_check(problem: Matmul, plan: Plan) -> Plan:
    """Extend `plan`, whose sums wrap around, with the launches that detect an overflow."""
    if not is_integer(problem.dtype) or not needs_overflow_check(problem, get_type_ranges(problem)):
        return plan
    scans = create_range_scans(problem)
    return replace(plan, before=scans, follow_up=lambda status: plan_overflow_check(problem, parse_ranges(status)))
