"""Plans the `slices` kernel, for float32 products that are too small to occupy the GPU with large tiles."""

from typing import NamedTuple

from cudatool.backends.plan import OUT, Launch, Plan, create_builtin_program, get_config_macros
from cudatool.core.geometry import DeviceLimits, Dim3, ceil_div, round_up
from cudatool.ops.matmul import costs
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul

BLOCK = Dim3(256)
MAX_ACCURATE_K = 8192  # A thread adds K / 8 terms. Above this K, split-K has a smaller rounding error.
_DEPTH = 64


class SlicesTiling(NamedTuple):
    """The compile-time parameters of matmul/slices.cu."""

    thread_rows: int
    thread_cols: int

    @property
    def tile_shape(self) -> tuple[int, int]:
        return 4 * self.thread_rows, 8 * self.thread_cols

    def count_blocks(self, problem: Matmul) -> int:
        """Return the grid size."""
        return ceil_div(problem.m, self.tile_shape[0]) * ceil_div(problem.n, self.tile_shape[1])

    def estimate_cycles(self, problem: Matmul, limits: DeviceLimits) -> float:
        """Estimate the launch. A smaller tile loads more data per multiply-add."""
        rows, cols = self.tile_shape
        step_cycles = rows * cols / costs.get_throughput(limits).float32 + (rows + cols) / 10
        wave_count = ceil_div(self.count_blocks(problem), limits.multiprocessors)
        return costs.LAUNCH_CYCLES + wave_count * (round_up(problem.k, _DEPTH) * step_cycles + 1000)


TILINGS = SlicesTiling(4, 4), SlicesTiling(8, 4), SlicesTiling(8, 8)


def plan_slices(problem: Matmul, block: Dim3 | None, limits: DeviceLimits) -> Plan:
    """Plan the fastest tiling that fits in shared memory, of which the simulator has only 48 KiB."""
    stages, m, k, n = 4 if limits.architecture else 2, problem.m, problem.k, problem.n
    tiling = min(TILINGS[: 3 if limits.architecture else 2], key=lambda tiling: tiling.estimate_cycles(problem, limits))
    code = create_builtin_program(
        "matmul/slices", {}, STAGES=stages, PACK_SIZE=1 if k % 4 or n % 4 else 4, **get_config_macros(tiling)
    )
    shared_bytes = 4 * stages * (tiling.tile_shape[0] * (_DEPTH + 4) + _DEPTH * tiling.tile_shape[1])
    arguments = (*get_row_major_pointers(problem), OUT, m, k, n)
    return Plan(Launch(code, Dim3(tiling.count_blocks(problem)), BLOCK, arguments, shared_bytes))


def get_unsupported_reason(problem: Matmul) -> str | None:
    """Return why the kernel does not support `problem`, or None."""
    return None if problem.dtype == "float32" and problem.product_count == 1 else "takes one product of float32"
