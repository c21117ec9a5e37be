"""Creates the workloads that measure the GPU's roofline ceilings, which are timed in the same rounds as the kernels."""

from dataclasses import dataclass

import numpy as np

from cudatool.backends.array import Arena
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.plan import Launch, Plan, Pointer, create_builtin_program
from cudatool.backends.program import Program
from cudatool.core.geometry import Dim3
from cudatool.ops.problem import Problem, get_sum_type
from cudatool.tools.bench.timer import Call

_FMAS_PER_ITERATION = 16 * 32  # as in bench/fma.cu
_FMA_ITERATIONS = 64
_RANDOM_PATTERN_BYTES = (1 << 22) + 1


@dataclass(frozen=True)
class Ceiling:
    """A workload whose throughput is the upper bound for a kernel."""

    name: str
    enqueue: Call
    work_count: int
    """The bytes moved or the arithmetic operations done by one call."""


def create_copy_ceiling(arena: Arena, problem: Problem) -> Ceiling:
    """Create a device-to-device copy with the same minimum memory traffic as `problem`."""
    device, size_bytes = arena.device, max(problem.bytes_moved // 2, 1)
    source = arena.allocate_buffer("the copy source", size_bytes)
    destination = arena.allocate_buffer("the copy destination", size_bytes)
    pattern = np.random.default_rng(0).integers(0, 256, _RANDOM_PATTERN_BYTES, np.uint8)
    device.upload(source, np.resize(pattern, size_bytes))
    return Ceiling("device copy", lambda: device.copy(destination, source), 2 * size_bytes)


def create_fma_program(type_name: str) -> Program:
    return create_builtin_program("bench/fma", {"Sum": type_name})


def create_fma_ceiling(arena: Arena, problem: Problem) -> Ceiling:
    """Create a multiply-add loop on the CUDA cores, in the accumulator type of the naive kernel."""
    dtype = np.empty(0, get_sum_type(problem.output.dtype)).real.dtype
    grid, block, sums = Dim3(16 * arena.device.limits.multiprocessors), Dim3(256), Pointer("the ceiling's sums")
    launch = Launch(create_fma_program(dtype.name), grid, block, (sums, _FMA_ITERATIONS, 0))
    run = Pipeline(arena.device, Plan(launch, workspace={sums.buffer: 8 * grid.x * block.x})).run(arena, {})
    flop_count = 2 * grid.x * block.x * _FMA_ITERATIONS * _FMAS_PER_ITERATION
    return Ceiling(f"{dtype} multiply-adds on CUDA cores", run.enqueue, flop_count)
