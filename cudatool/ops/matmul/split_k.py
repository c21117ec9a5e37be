"""Plans split-K for a result too small to occupy the GPU: blocks multiply partitions of K, and a launch adds them."""

from dataclasses import replace

from cudatool.backends.plan import OUT, Launch, Plan, Pointer, create_builtin_program
from cudatool.core.geometry import Dim3, ceil_div, round_up
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.problem import get_sum_type

MIN_PARTITION_K = 128
MAX_PARTITIONS = 4096
_PARTIALS = Pointer("the partial products")


def count_cheap_partitions(problem: Matmul) -> int:
    """Return the largest partition count whose partial products are small relative to the inputs."""
    m, k, n = problem.m, problem.k, problem.n
    return max(min(k // MIN_PARTITION_K, k * (m + n) // (4 * m * n or 1)), 1) if problem.product_count == 1 else 1


class SplitK:
    """A division of K into about `requested_count` partitions, each a multiple of `alignment`. A stack gets one."""

    def __init__(self, problem: Matmul, requested_count: int, alignment: int) -> None:
        k, count = max(problem.k, 1), requested_count if problem.product_count == 1 else 1
        self.problem = problem
        self.partition_k = round_up(ceil_div(k, max(min(count, MAX_PARTITIONS), 1)), alignment)
        self.partition_count = ceil_div(k, self.partition_k)
        # The product kernel writes elements of `dtype` to `destination`.
        self.destination = OUT if self.partition_count == 1 else _PARTIALS
        self.dtype = problem.output.dtype if self.partition_count == 1 else get_sum_type(problem.output.dtype)

    def add_reduction(self, plan: Plan) -> Plan:
        """Return `plan` followed by the launch that adds the partial products, if there are several."""
        output, count, sum_name = self.problem.output, self.partition_count, self.dtype.name
        if count == 1:
            return plan
        group_count = 32 if count >= 128 else 8 if count >= 16 else 1
        types = {"Output": output.dtype.name, "Sum": sum_name, "Wide": "float64" if sum_name == "float32" else sum_name}
        code, block = (
            create_builtin_program("matmul/split_k", types, GROUPS=group_count),
            Dim3(512 // group_count, group_count),
        )
        return replace(
            plan,
            after=(Launch(code, Dim3(ceil_div(output.size, block.x)), block, (_PARTIALS, OUT, output.size, count)),),
            route=" ".join(filter(None, (plan.route, "sliced"))),
            workspace={**plan.workspace, _PARTIALS.buffer: count * output.size * self.dtype.itemsize},
        )
