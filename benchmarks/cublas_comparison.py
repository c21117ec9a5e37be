"""Compares one matrix product with cuBLAS, on periodic operands that are fast to generate at any size."""

from typing import NamedTuple

import numpy as np
from families import compute_error_bound, compute_max_error

from cudatool.backends.array import Arena
from cudatool.backends.pipeline import Pipeline
from cudatool.backends.protocol import Buffer
from cudatool.core.arrays import ArraySpec
from cudatool.execution.kernel_launch import get_named_buffers, initialize_output
from cudatool.ops.kernel import choose_kernel
from cudatool.ops.matmul.baselines import create_cublas_baseline
from cudatool.ops.matmul.problem import Matmul
from cudatool.tools.bench.cublas import Blas
from cudatool.tools.bench.timer import time_interleaved

PERIOD = 4_000_037  # a prime, so that no two rows or columns are equal
SAMPLE_COUNT = 24


class Comparison(NamedTuple):
    problem: Matmul
    kernel: str
    route: str | None
    ms: float
    cublas_ms: float | None

    @property
    def speedup(self):
        return self.cublas_ms / self.ms


def generate_values(dtype, seed):
    """Return `PERIOD` normally distributed floats, or integers that are uniform over the range of `dtype`."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "i":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, PERIOD, dtype)
    return rng.standard_normal(PERIOD * (1 + (dtype.kind == "c"))).astype(np.finfo(dtype).dtype).view(dtype)


def upload_repeated(arena, spec, values):
    array, filled_bytes = arena.allocate_array("an operand", spec), min(values.nbytes, spec.nbytes)
    arena.device.upload(Buffer(array.address, filled_bytes), values[: spec.size])
    while copy_bytes := min(filled_bytes, spec.nbytes - filled_bytes):
        arena.device.copy(Buffer(array.address + filled_bytes, copy_bytes), Buffer(array.address, copy_bytes))
        filled_bytes += copy_bytes
    return array


def sample_indices(dimension):
    return np.unique(np.linspace(0, dimension - 1, SAMPLE_COUNT).astype(int))


def download_sample(output):
    (m, n), rows = output.shape, []
    for row in sample_indices(m).tolist():
        rows.append(np.empty(n, output.dtype))
        output.device.download(Buffer(output.address + row * rows[0].nbytes, rows[0].nbytes), rows[-1])
    return np.array(rows)[:, sample_indices(n)]


def check_accuracy(problem, values, actual, cublas_result):
    (m, n), k = problem.output.shape, problem.k
    a = values[0][(sample_indices(m)[:, None] * k + np.arange(k)) % len(values[0])]
    b = values[1][(np.arange(k)[:, None] * n + sample_indices(n)) % len(values[1])]
    if cublas_result is None:
        np.testing.assert_array_equal(actual, a @ b)
    elif not (error := compute_max_error(actual, a, b)) <= (error_bound := compute_error_bound(cublas_result, a, b)):
        raise AssertionError(
            f"{m}x{k}x{n} {problem.dtype}: the error is {error:.3g}, above the bound {error_bound:.3g}"
        )


def compare_with_cublas(device, size, values, kernel=None, round_count=9, **options):
    """Time a product whose operands repeat `values`, and check a sample against the documented error bound."""
    (m, k, n), dtype = size, values[0].dtype
    problem = Matmul([ArraySpec((m, k), dtype), ArraySpec((k, n), dtype)], **options)
    variant = choose_kernel(problem.kernels, problem, kernel, None, device.limits)
    with device.activate(), Arena(device) as arena:
        operands = [upload_repeated(arena, *pair) for pair in zip(problem.operands, values, strict=True)]
        initialize_output(output := arena.allocate_array("the output", problem.output), operands, None)
        run = Pipeline(device, variant.create_plan(problem, None, device.limits)).run(
            arena, get_named_buffers(operands, output)
        )
        calls, actual, cublas_result = [run.enqueue], download_sample(output), None
        if (blas := Blas(dtype)).supports_dtype(is_gemm=True):
            calls.append(
                lambda: create_cublas_baseline(problem, blas)(*(array.address for array in (*operands, output)))
            )
            calls[1]()
            cublas_result = download_sample(output)
        check_accuracy(problem, values, actual, cublas_result)
        flush_buffer = arena.allocate_buffer("the cache flush", 4 * device.l2_bytes)
        medians_ms = [timing.median_ms for timing in time_interleaved(device, flush_buffer, calls, round_count)]
    return Comparison(
        problem, variant.name, run.route, medians_ms[0], medians_ms[1] if cublas_result is not None else None
    )
