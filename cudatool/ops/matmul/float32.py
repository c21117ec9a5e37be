"""Plans float32 products at full accuracy on tensor cores, on the fastest route that is safe for the data.

Data-dependent plans are cached, because a pipeline prepares its follow-up again unless it receives the same object.
"""

from dataclasses import replace
from functools import cache

from cudatool.backends.plan import Plan
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits
from cudatool.ops.matmul import costs, split_safety
from cudatool.ops.matmul.cuda_cores import plan_register
from cudatool.ops.matmul.main_loop import MainLoop, RangeCheck, TensorCoreProduct
from cudatool.ops.matmul.operands import add_transposes
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import BF16X3, F16X2, PRESCALED_BF16X3, SplitScheme
from cudatool.ops.matmul.status import get_status_pointer, parse_status
from cudatool.ops.matmul.wgmma import WGMMA, plan_fused


def estimate_cycles(problem: Matmul, main_loop: MainLoop, limits: DeviceLimits) -> float:
    """Estimate `plan_float32` on the `f16x2` route, which most data takes."""
    launch_count, bytes_per_element = (1, 8) if problem.k <= split_safety.MAX_SINGLE_PASS_K else (3, 12)
    split_cycles = costs.estimate_pass_cycles(bytes_per_element * costs.count_input_elements(problem), limits)
    model = main_loop.get_cost_model(TensorCoreProduct(problem, F16X2), limits)
    return launch_count * costs.LAUNCH_CYCLES + split_cycles + model.estimate_min_cycles(problem, limits)


def plan_float32(
    problem: Matmul, main_loop: MainLoop, limits: DeviceLimits, forced_scheme: SplitScheme | None = None
) -> Plan:
    """Plan a range scan whose follow-up is `f16x2`, `bf16x3` or `register`. The first two read transposes in place.

    With `forced_scheme`, the follow-up raises `UsageError` if that scheme is not accurate for the data.
    """

    @cache
    def plan_fallback(reason: str) -> Plan:
        if forced_scheme:
            raise UsageError(f"--kernel {forced_scheme.route} is not accurate for this input: {reason}; omit --kernel")
        return replace(add_transposes(problem, plan_register(problem, None, limits), limits), route="register")

    def handle_range_error(status_words: list[int]) -> Plan | None:
        has_error = parse_status(status_words).range_error
        return plan_fallback("some of its sums overflow or underflow") if has_error else None

    @cache
    def plan_f16x2() -> Plan:
        return replace(main_loop.plan_product(TensorCoreProduct(problem, F16X2), limits), may_run_speculatively=True)

    @cache
    def plan_bf16x3(scheme: SplitScheme, range_check: RangeCheck) -> Plan:
        product = TensorCoreProduct(problem, scheme, range_check=range_check, flag=get_status_pointer("range_error"))
        if not forced_scheme and main_loop.get_cost_model(product, limits).rate < costs.get_throughput(limits).float32:
            return plan_fallback("CUDA cores are faster")
        follow_up = None if scheme == PRESCALED_BF16X3 else handle_range_error
        return replace(main_loop.plan_with_split(product, limits), follow_up=follow_up)

    def select_route(status_words: list[int]) -> Plan:
        safety = split_safety.SplitSafety(parse_status(status_words), problem.k)
        if allows_f16x2:
            if not (reason := safety.get_f16x2_unsafe_reason()):
                return plan_f16x2()
            if forced_scheme:
                return plan_fallback(reason)
        if safety.can_prescale:
            return plan_bf16x3(PRESCALED_BF16X3, RangeCheck.none)
        if reason := safety.get_bf16x3_unsafe_reason():
            return plan_fallback(reason)
        return plan_bf16x3(BF16X3, RangeCheck.overflow_and_underflow if safety.can_underflow else RangeCheck.overflow)

    allows_f16x2 = forced_scheme != BF16X3
    scan = split_safety.plan_range_scan(problem, splits_f16x2=allows_f16x2)
    return replace(scan, follow_up=select_route, likely_follow_up=plan_f16x2() if allows_f16x2 else None)


def plan_fused_with_fallback(problem: Matmul, limits: DeviceLimits) -> Plan:
    """Plan the `fused` kernel without a range scan, followed by `plan_float32` if very large values overflowed."""
    plan_fallback = cache(lambda: plan_float32(problem, WGMMA, limits))

    def handle_range_error(status_words: list[int]) -> Plan | None:
        status = parse_status(status_words)
        return plan_fallback() if status.fused_range_error and status.has_large_value else None

    return replace(plan_fused(problem, limits), follow_up=handle_range_error)
