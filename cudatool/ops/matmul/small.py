"""Plans the `small` kernel, for stacks of small matrices and for a tall matrix times a small one."""

from typing import NamedTuple

from cudatool.backends.plan import OUT, Launch, Plan, create_builtin_program, get_config_macros
from cudatool.core.geometry import WARP_SIZE, DeviceLimits, Dim3, ceil_div, round_up
from cudatool.ops.matmul.cuda_cores import get_element_types
from cudatool.ops.matmul.integers import add_overflow_check
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.problem import get_sum_type

_MAX_SHARED_BYTES, _MAX_GROUP_BYTES = 48 << 10, 16 << 10
_MAX_ROW_LENGTH, _MIN_ROW_COUNT = 16, 4096  # of a tall matrix that is treated as a stack of rows


class SmallConfig(NamedTuple):
    """The compile-time parameters of matmul/small.cu."""

    m: int
    k: int
    n: int
    group_size: int
    threads: int
    thread_rows: int
    thread_cols: int
    broadcasts_a: bool
    broadcasts_b: bool
    a_padding: int


def _select_config(problem: Matmul) -> SmallConfig | None:
    is_stack, itemsize = problem.product_count > 1, problem.dtype.itemsize
    m, k, n = problem.m if is_stack else 1, problem.k, problem.n
    broadcasts_a, broadcasts_b = is_stack and problem.matrix_counts[0] == 1, problem.matrix_counts[1] == 1
    padding = max(16 // itemsize, 4) if m > 1 and k * itemsize % 128 == 0 else 0
    a_bytes, b_bytes = round_up(m * (k + padding) * itemsize, 16), round_up(k * n * itemsize, 16)
    if not k or not n or len(problem.stack_axes) > 1 or a_bytes + b_bytes > _MAX_SHARED_BYTES:
        return None
    if problem.product_count == 1 and max(k, n) > _MAX_ROW_LENGTH:
        return None
    product_bytes = itemsize * (m * (k + padding) * (not broadcasts_a) + k * n * (not broadcasts_b))
    budget_bytes = min(_MAX_GROUP_BYTES, _MAX_SHARED_BYTES - a_bytes * broadcasts_a - b_bytes * broadcasts_b - 32)
    group_size = max(min(budget_bytes // product_bytes, 4096), 1)
    group_size = group_size // 16 * 16 or group_size // 4 * 4 or group_size  # Prefer a multiple of 16 bytes.
    max_rows = 8 if get_sum_type(problem.output.dtype).itemsize == 4 else 4
    rows = max_rows if min(m, n) >= 32 else 4 if min(m, n) >= 16 else 1
    cols = 4 if n % 4 == 0 or rows > 1 else 1
    threads = min(round_up(group_size * ceil_div(m, rows) * ceil_div(n, cols), WARP_SIZE), 256)
    return SmallConfig(m, k, n, group_size, threads, rows, cols, broadcasts_a, broadcasts_b, padding)


def plan_small(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan one block per group of products."""
    config, product_count = _select_config(problem), problem.product_count if problem.product_count > 1 else problem.m
    assert config
    code = create_builtin_program("matmul/small", get_element_types(problem), **get_config_macros(config))
    grid, block = Dim3(ceil_div(product_count, config.group_size)), Dim3(config.threads)
    arguments = (*get_row_major_pointers(problem), OUT, product_count)
    return add_overflow_check(problem, Plan(Launch(code, grid, block, arguments)))


def get_unsupported_reason(problem: Matmul) -> str | None:
    """Return why the kernel does not support `problem`, or None."""
    reason = f"takes stacks whose matrices fit in shared memory, or K and N up to {_MAX_ROW_LENGTH}"
    return None if _select_config(problem) else reason


def is_profitable(problem: Matmul, limits: DeviceLimits) -> bool:
    """Return whether there is enough work to amortize compiling the kernel for these dimensions."""
    return problem.product_count > 1 or problem.m >= _MIN_ROW_COUNT
