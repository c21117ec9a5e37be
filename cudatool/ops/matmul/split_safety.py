"""Decides from a range scan whether a float32 product can be split safely. docs/accuracy.md derives the conditions."""

from typing import NamedTuple

from cudatool.backends.plan import Launch, Plan, create_builtin_program
from cudatool.core.geometry import Dim3, ceil_div
from cudatool.ops.matmul import split, status
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import K_VECTOR_STATISTICS, PRESCALE_EXPONENT, STATISTICS_WORDS
from cudatool.ops.matmul.status import HAS_LOW_TERM, IS_INEXACT, MatmulStatus, OperandStatistics

_ROW_SEGMENT, _COLUMN_SEGMENT = 1024, 64
_BLOCK = Dim3(256)
MAX_SINGLE_PASS_K = 768  # Up to this K, two blocks of matmul/scan_and_split.cu fit in an SM's shared memory.


class SplitSafety(NamedTuple):
    """The safety conditions of each split scheme, evaluated on the result of `plan_range_scan`."""

    status: MatmulStatus
    k: int

    def get_f16x2_unsafe_reason(self) -> str | None:
        """Return why two float16 terms are not accurate enough, or None."""
        a, b = self.status.a_statistics, self.status.b_statistics
        if not a.max_magnitude * b.max_magnitude * self.k < 2.0**126:
            return "its sums may overflow"
        # At least this many terms of every sum are 2^5 x 2^5 or more. An underflowing value loses at most
        # 2^-25 x 2^15, which is 2^-23 of eight such terms.
        min_large_terms = self.k - a.small_count - b.small_count
        underflow_count = a.underflow_count + b.underflow_count
        if underflow_count and min_large_terms < 8 * underflow_count:
            return "its rows or columns span too wide a range for float16"
        drops_low_product = self.status.a_exactness & self.status.b_exactness & HAS_LOW_TERM
        a_is_inexact, b_is_inexact = self.status.a_exactness & IS_INEXACT, self.status.b_exactness & IS_INEXACT
        rounds_integers = (a_is_inexact and b.has_integer_k_vector) or (b_is_inexact and a.has_integer_k_vector)
        return "its integer values would not multiply exactly" if drops_low_product or rounds_integers else None

    def get_bf16x3_unsafe_reason(self) -> str | None:
        """Return why three bfloat16 terms are not accurate enough without prescaling, or None."""
        a, b = self.status.a_statistics, self.status.b_statistics
        if max(a.max_magnitude, b.max_magnitude) >= 2.0**127:
            return "it has magnitudes of 2^127 or more"
        has_underflow = max(a.max_negative_exponent, b.max_negative_exponent) > 103
        return "the split terms of its smallest values would underflow" if has_underflow else None

    @property
    def can_prescale(self) -> bool:
        """Whether all values can be multiplied by 2^`PRESCALE_EXPONENT` without any overflow."""
        a = 2.0**PRESCALE_EXPONENT * self.status.a_statistics.max_magnitude
        b = 2.0**PRESCALE_EXPONENT * self.status.b_statistics.max_magnitude
        return max(a, b) < 2.0**127 and a * b * self.k < 2.0**126

    @property
    def can_underflow(self) -> bool:
        """Whether a product of bfloat16 terms, which can be as small as 2^-23 of their values, may underflow."""
        a, b = self.status.a_statistics, self.status.b_statistics
        return a.max_negative_exponent + b.max_negative_exponent > 126 - 2 * 23


def plan_range_scan(problem: Matmul, splits_f16x2: bool) -> Plan:
    """Plan the launches that compute `OperandStatistics`. The two counts need `splits_f16x2`, which writes planes."""
    a, b = split.get_operand_layouts(problem, in_place=True)
    m, n, is_single_pass = a.total_count, b.total_count, splits_f16x2 and problem.k <= MAX_SINGLE_PASS_K
    launches = [] if is_single_pass else _create_scan_launches(a, b, problem.k)
    workspace = {K_VECTOR_STATISTICS.buffer: 4 * STATISTICS_WORDS * (m + n)}
    if splits_f16x2:
        launch, plane_bytes = split.create_split_launch(problem, split.F16X2, scans_ranges=is_single_pass)
        launches, workspace = [*launches, launch], workspace | plane_bytes
    code = create_builtin_program(
        "matmul/reduce_statistics", {"OperandStatistics": status.format_c_struct(OperandStatistics)}
    )
    arguments = K_VECTOR_STATISTICS, m, n, status.get_status_pointer("a_statistics")
    reduction = Launch(code, Dim3(ceil_div(max(m, n), _BLOCK.x), 2), _BLOCK, arguments)
    return Plan(reduction, tuple(launches), workspace=workspace)


def _create_scan_launches(a: split.OperandLayout, b: split.OperandLayout, k: int) -> list[Launch]:
    def count_blocks(layout: split.OperandLayout) -> int:
        return layout.count_scan_blocks(_BLOCK) * ceil_div(k, _COLUMN_SEGMENT if layout.in_columns else _ROW_SEGMENT)

    word_count = STATISTICS_WORDS * (a.total_count + b.total_count)
    clear_grid = Dim3(ceil_div(word_count, _BLOCK.x))
    segments = {"ROW_SEGMENT": _ROW_SEGMENT, "COLUMN_SEGMENT": _COLUMN_SEGMENT}
    code = create_builtin_program(
        "matmul/range_scan", {}, A_IN_COLUMNS=a.in_columns, B_IN_COLUMNS=b.in_columns, **segments
    )
    arguments = (a.pointer, b.pointer, K_VECTOR_STATISTICS, a.counts, b.counts, k, count_blocks(a))
    return [
        Launch(create_builtin_program("matmul/clear", {}), clear_grid, _BLOCK, (K_VECTOR_STATISTICS, word_count)),
        Launch(code, Dim3(count_blocks(a) + count_blocks(b)), _BLOCK, arguments),
    ]
