"""Plans integer products on tensor cores: in as many one-byte limbs as the values need, or in residues if faster.

Data-dependent plans are cached, because a pipeline prepares its follow-up again unless it receives the same object.
"""

from dataclasses import replace
from functools import lru_cache

from cudatool.backends.plan import Plan
from cudatool.core.geometry import DeviceLimits
from cudatool.ops.matmul import costs, integers
from cudatool.ops.matmul.main_loop import MainLoop, RangeCheck, TensorCoreProduct
from cudatool.ops.matmul.moduli import find_modulus_count
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.residues import ResidueProduct, get_unsupported_reason
from cudatool.ops.matmul.split import SplitScheme, TermFormat

_plan_residues = lru_cache(64)(ResidueProduct.create_plan)


def plan_integer_product(
    problem: Matmul, main_loop: MainLoop, limits: DeviceLimits, force_residues: bool = False
) -> Plan:
    """Plan a scan of the value ranges, followed by the fastest route for those ranges."""

    def select_route(ranges: integers.OperandRanges) -> Plan:
        bound = integers.compute_sum_bound(problem, ranges)
        modulus_count = None if get_unsupported_reason(problem) else find_modulus_count(bound)
        if force_residues and modulus_count:
            return _plan_residues(ResidueProduct(problem, modulus_count), main_loop, limits)
        return _plan_fastest(*_create_limb_product(problem, ranges), modulus_count, main_loop, limits)

    if problem.dtype.itemsize == 1:  # A scan cannot reduce the limb count.
        return select_route(integers.get_type_ranges(problem))
    a_scan, b_scan = integers.create_range_scans(problem)
    return Plan(b_scan, (a_scan,), follow_up=lambda status_words: select_route(integers.parse_ranges(status_words)))


def _count_limb_products(limb_counts: tuple[int, int], total_bytes: int) -> int:
    return sum(i + j < total_bytes for i in range(limb_counts[0]) for j in range(limb_counts[1]))


def create_limb_scheme(ranges: integers.OperandRanges, total_bytes: int) -> SplitScheme:
    """Return the scheme with the fewest limbs for values in `ranges` and totals that are `total_bytes` wide."""
    a_count, b_count = (min(value_range.count_limbs(), total_bytes) for value_range in ranges)
    a_type, b_type = ("s8" if value_range.negative else "u8" for value_range in ranges)
    route = f"int8x{_count_limb_products((a_count, b_count), total_bytes)}"
    return SplitScheme(route, TermFormat.limbs, "uint8", 1, (a_type, b_type), (a_count, b_count))


def _create_limb_product(problem: Matmul, ranges: integers.OperandRanges) -> tuple[TensorCoreProduct, bool]:
    """Return the product, and whether an exact comparison must follow it to detect overflow."""
    bound, needs_check = integers.compute_sum_bound(problem, ranges), integers.needs_overflow_check(problem, ranges)
    # 64-bit totals are slower, but they let the epilogue detect the overflow of a 32-bit result.
    epilogue_checks = needs_check and bound < 2**63
    is_wide = epilogue_checks or (problem.output.dtype.itemsize == 8 and bound >= 2**31)
    range_check = RangeCheck.overflow if epilogue_checks else RangeCheck.none
    product = TensorCoreProduct(problem, create_limb_scheme(ranges, 8 if is_wide else 4), is_wide, range_check)
    return product, needs_check and not epilogue_checks


def _estimate_limb_cycles(product: TensorCoreProduct, main_loop: MainLoop, limits: DeviceLimits) -> float:
    problem, limb_counts, model = product.problem, product.scheme.term_counts, main_loop.get_cost_model(product, limits)
    model = model._replace(rate=model.rate / _count_limb_products(limb_counts, 8 if product.has_wide_total else 4))
    split_bytes = (problem.dtype.itemsize + max(limb_counts)) * costs.count_input_elements(problem)
    return costs.estimate_pass_cycles(split_bytes, limits) + model.estimate_cycles(problem, limits, 1)


@lru_cache(64)
def _plan_fastest(
    product: TensorCoreProduct,
    needs_comparison: bool,
    modulus_count: int | None,
    main_loop: MainLoop,
    limits: DeviceLimits,
) -> Plan:
    """Choose between limbs and residues. Residues yield the exact result, so they need no comparison."""
    limb_plan = main_loop.plan_with_split(product, limits)
    if needs_comparison:
        comparison = integers.plan_exact_comparison(product.problem, fits_int64=False)
        limb_plan = replace(limb_plan, follow_up=lambda status_words: comparison)
    if not modulus_count:
        return limb_plan
    residues = ResidueProduct(product.problem, modulus_count)
    limb_cycles = _estimate_limb_cycles(product, main_loop, limits)
    if needs_comparison or residues.estimate_cycles(main_loop, limits) < 0.9 * limb_cycles:
        return replace(residues.create_plan(main_loop, limits), low_memory_fallback=lambda: limb_plan)
    return limb_plan
