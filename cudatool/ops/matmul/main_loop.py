"""Defines the interface and the launch parameters that the two tensor-core main loops, `mma` and `wgmma`, share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from cudatool.backends.plan import FLAG, Argument, KernelEnum, Plan, Pointer
from cudatool.core.geometry import DeviceLimits, ceil_div
from cudatool.ops.matmul.costs import LoopCostModel
from cudatool.ops.matmul.moduli import MODULI, format_initializers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.split import FLOAT16, TF32, SplitScheme, create_split_launch, get_statistics_pointer
from cudatool.ops.matmul.split_k import SplitK

TILE_ROWS = 128
C_RESIDUES = Pointer("the residues of the product")
_MAX_INT32_LIMB_PRODUCTS = 32768  # A sum of this many products 255 x 255 stays below 2^31.


class RangeCheck(KernelEnum):
    """The errors for which matmul/epilogue.cuh sets the flag."""

    none, overflow, overflow_and_underflow = range(3)


@dataclass(frozen=True)
class TensorCoreProduct:
    """One product for a main loop. matmul/tensor.cuh and matmul/epilogue.cuh describe the resulting parameters."""

    problem: Matmul
    scheme: SplitScheme
    has_wide_total: bool = False
    """Whether integer totals have 64 bits instead of 32."""
    range_check: RangeCheck = RangeCheck.none
    flag: Pointer = FLAG
    """The status word that a failed range check sets."""
    is_modular: bool = False
    """Whether product i of the stack is reduced modulo `MODULI[i]`."""
    loads_round: bool = False
    """Whether the main loop's loads round float32 to tf32, as TMA does."""

    @property
    def plane_count(self) -> int:
        """The number of planes of each operand in one pipeline stage."""
        return 1 if self.scheme.is_integer else self.scheme.term_counts[0]

    @property
    def reads_a_directly(self) -> bool:
        """Whether A needs no split launch, because each value is one term and rows are multiples of 16 bytes."""
        problem, scheme = self.problem, self.scheme
        is_unsplit = problem.dtype.itemsize == scheme.term_bytes and scheme.term_counts == (1, 1)
        is_aligned = problem.k * scheme.term_bytes % 16 == 0
        return is_unsplit and is_aligned and not self.is_modular and (scheme != TF32 or self.loads_round)

    @property
    def reads_b_directly(self) -> bool:
        """Whether B needs no split launch either."""
        problem = self.problem
        return self.reads_a_directly and self.scheme == FLOAT16 and problem.n % 8 == 0 and problem.product_count == 1

    def compute_rate(self, float16_rate: float, int8_rate: float) -> float:
        """Convert an instruction's multiply-adds per cycle to those of this product's term type and term count."""
        term_product_count = sum(range(self.plane_count + 1))
        return int8_rate if self.scheme.is_integer else float16_rate * 2 / self.scheme.term_bytes / term_product_count

    def select_split_k(self, model: LoopCostModel, limits: DeviceLimits) -> SplitK:
        """Partition K, except for integers and for the underflow check, which needs complete sums."""
        can_partition = not self.scheme.is_integer and self.range_check != RangeCheck.overflow_and_underflow
        partition_count = model.select_partition_count(self.problem, limits) if can_partition else 1
        return SplitK(self.problem, partition_count, model.depth)

    def get_types(self, split_k: SplitK) -> dict[str, str]:
        """Return the type parameters of the main loop."""
        accumulator = "int32" if self.scheme.is_integer else "float32"
        return {
            "Output": "uint8" if self.is_modular else split_k.dtype.name,
            "Accumulator": accumulator,
            "Total": "uint64" if self.has_wide_total else accumulator,
        }

    def get_constants(self, depth_bytes: int) -> dict[str, object]:
        """Return the compile-time constants for pipeline stages that hold `depth_bytes` of K."""
        problem, scheme = self.problem, self.scheme
        return {
            "IS_INTEGER": scheme.is_integer,
            "A_TERMS": scheme.term_counts[0],
            "B_TERMS": scheme.term_counts[1],
            "TERM_BYTES": scheme.term_bytes,
            "FOLD_EVERY": _MAX_INT32_LIMB_PRODUCTS // depth_bytes if self.has_wide_total else 0,
            "SCALING": scheme.scaling,
            "RANGE_CHECK": self.range_check,
            "N_ALIGNED": problem.n % 4 == 0 or self.is_modular,
            "DIRECT_B": self.reads_b_directly,
            "IS_STACK": problem.product_count > 1,
            "RANK": len(problem.stack_axes),
            "IS_MODULAR": self.is_modular,
            "MODULI": format_initializers(MODULI),
        }

    def format_instruction_suffix(self, layout: str = "") -> str:
        """Return the part of the PTX instruction name that depends on the term type."""
        accumulator = "s32" if self.scheme.is_integer else "f32"
        return f"k{32 // self.scheme.term_bytes}{layout}.{accumulator}.{'.'.join(self.scheme.ptx_types)}"

    def get_arguments(self, split_k: SplitK) -> tuple[Argument, ...]:
        """Return the members of the kernel's `ProblemShape` and `EpilogueArguments` structs."""
        problem, destination = self.problem, C_RESIDUES if self.is_modular else split_k.destination
        statistics = (get_statistics_pointer(self.scheme, index) for index in (0, problem.m * problem.matrix_counts[0]))
        shape = problem.m, problem.k, problem.n, split_k.partition_k, problem.stack_axes
        return *shape, destination, *statistics, self.flag


def saturates_gpu(problem: Matmul, tile_cols: int, limits: DeviceLimits) -> bool:
    """Return whether tiles of `tile_cols` columns are more than half full, and occupy most SMs."""
    tile_count = problem.product_count * ceil_div(problem.m, TILE_ROWS) * ceil_div(problem.n, tile_cols)
    return problem.n > tile_cols // 2 and tile_count >= 0.75 * limits.multiprocessors


class MainLoop(NamedTuple):
    """The planner and the cost model of one tensor-core kernel."""

    plan_product: Callable[[TensorCoreProduct, DeviceLimits], Plan]
    """Plans a product whose operands are already split."""
    get_cost_model: Callable[[TensorCoreProduct, DeviceLimits], LoopCostModel]

    def plan_with_split(self, product: TensorCoreProduct, limits: DeviceLimits) -> Plan:
        """Plan `product`, preceded by the launch that splits its operands if they need one."""
        plan = self.plan_product(product, limits)
        if product.reads_b_directly:
            return plan
        launch, workspace = create_split_launch(product.problem, product.scheme, splits_a=not product.reads_a_directly)
        return replace(plan, before=(launch,), workspace={**plan.workspace, **workspace})
