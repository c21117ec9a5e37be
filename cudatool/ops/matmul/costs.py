"""Estimates the clock cycles of a launch. Kernel selection adds these up for each route and takes the cheapest.

Hopper's throughputs were measured. The others are published peaks, scaled by the fraction of peak that Hopper reaches.
"""

from typing import NamedTuple

from cudatool.core.geometry import DeviceLimits, ceil_div, round_up
from cudatool.ops.matmul.problem import Matmul

LAUNCH_CYCLES = 5000
_LOAD_LATENCY_CYCLES = 1000
_MAX_CANDIDATE_WAVES = 4


class Throughput(NamedTuple):
    """What one SM processes per cycle: bytes of global memory, and multiply-adds of each type."""

    memory_bytes: float
    float32: float
    float64: float
    """The rate of the tensor cores, where those are faster than the CUDA cores."""
    mma_float16: float
    mma_int8: float


_RTX_THROUGHPUT = Throughput(4.5, 95, 1.8, 440, 880)
_DATA_CENTER_THROUGHPUT = {
    80: Throughput(9.5, 55, 56, 880, 1760),
    90: Throughput(14, 100, 118, 1100, 2100),
    100: Throughput(24, 100, 56, 1100, 2100),  # The mma.sync rate is not published, so this assumes Hopper's.
}
WGMMA_FLOAT16_RATE, WGMMA_INT8_RATE = 1750, 3200


def get_throughput(limits: DeviceLimits) -> Throughput:
    """Return the throughput of the GPU that `limits` describes."""
    throughput = _DATA_CENTER_THROUGHPUT.get(limits.architecture, _RTX_THROUGHPUT)
    return throughput._replace(mma_float16=throughput.mma_float16 / 2) if limits.is_geforce else throughput


def has_fast_float64(limits: DeviceLimits) -> bool:
    """Return whether the GPU is a data-center model, with full-rate float64 tensor cores."""
    return limits.architecture in _DATA_CENTER_THROUGHPUT


def count_input_elements(problem: Matmul) -> int:
    """Return the number of elements in A and B together."""
    return sum(spec.size for spec in problem.operands)


def estimate_pass_cycles(nbytes: float, limits: DeviceLimits) -> float:
    """Estimate a bandwidth-bound launch that reads and writes `nbytes` in total."""
    return LAUNCH_CYCLES + nbytes / (get_throughput(limits).memory_bytes * limits.multiprocessors)


def estimate_tiled_cycles(problem: Matmul, limits: DeviceLimits, rate: float, min_tile: int) -> float:
    """Estimate a product at `rate` real multiply-adds per SM and cycle, whose memory traffic overlaps little."""
    fma_count = problem.product_count * round_up(problem.m, min_tile) * round_up(problem.n, min_tile) * problem.k
    return fma_count / (rate * limits.multiprocessors) + estimate_pass_cycles(problem.bytes_moved, limits)


def estimate_register_cycles(problem: Matmul, limits: DeviceLimits) -> float:
    """Estimate the `register` kernel, including the exposed load latency of its first steps."""
    throughput, exposed_steps = get_throughput(limits), min(ceil_div(problem.k, 16), 8)
    rate = throughput.float32 if problem.dtype.itemsize <= 4 else min(throughput.float64, throughput.float32 / 2)
    return estimate_tiled_cycles(problem, limits, rate, 32) + exposed_steps * _LOAD_LATENCY_CYCLES


class LoopCostModel(NamedTuple):
    """The cost of a tensor-core main loop on one SM."""

    tile_rows: int
    tile_cols: int
    depth: int
    """The elements of K in one pipeline stage."""
    rate: float
    """Multiply-adds of unsplit values per cycle."""
    tile_overhead_cycles: float
    max_partition_k: int = 2**31

    def estimate_cycles(self, problem: Matmul, limits: DeviceLimits, partition_count: int) -> float:
        """Estimate the product with K in `partition_count` partitions, including the split-K reduction."""
        tile_size, output_bytes = self.tile_rows * self.tile_cols, problem.output.nbytes
        wave_count = ceil_div(self._count_tiles(problem) * partition_count, limits.multiprocessors)
        partition_k = round_up(ceil_div(problem.k, partition_count), self.depth)
        tile_cycles = tile_size * partition_k / self.rate + self.tile_overhead_cycles
        memory_cycles = estimate_pass_cycles(problem.bytes_moved + output_bytes * (partition_count - 1), limits)
        reduction = estimate_pass_cycles(output_bytes * (partition_count + 1), limits) if partition_count > 1 else 0
        return max(LAUNCH_CYCLES + wave_count * tile_cycles, memory_cycles) + reduction

    def _count_tiles(self, problem: Matmul) -> int:
        return problem.product_count * ceil_div(problem.m, self.tile_rows) * ceil_div(problem.n, self.tile_cols) or 1

    def select_partition_count(self, problem: Matmul, limits: DeviceLimits) -> int:
        """Return the fastest number of split-K partitions. The candidates include those that just fill a wave."""
        if problem.product_count > 1:
            return 1
        tile_count, minimum = self._count_tiles(problem), ceil_div(problem.k or 1, self.max_partition_k)
        min_waves = ceil_div(tile_count * minimum, limits.multiprocessors)
        full_waves = ((min_waves + i) * limits.multiprocessors // tile_count for i in range(_MAX_CANDIDATE_WAVES))
        candidates = {minimum, *full_waves, *range(minimum, 5), *(minimum << shift for shift in range(6))}
        valid = sorted(count for count in candidates if count == minimum or minimum < count <= problem.k // self.depth)
        return min(valid, key=lambda count: self.estimate_cycles(problem, limits, count))

    def estimate_min_cycles(self, problem: Matmul, limits: DeviceLimits) -> float:
        """Estimate the product at its fastest partition count."""
        return self.estimate_cycles(problem, limits, self.select_partition_count(problem, limits))
