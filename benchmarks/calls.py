"""Measures the wall time of synchronized calls in cudatool, PyTorch and CuPy, and writes the table into the docs."""

import statistics
import time

import cupy
import numpy as np
import torch
from pages import replace_section

import cudatool
from cudatool.tools.bench.output import format_markdown_table


def measure_median_microseconds(calls, round_count):
    """Interleave `calls` in groups of ten, so that drift affects them equally. The first round is a warm-up."""
    times = [[] for _ in calls]
    for _ in range(round_count + 1):
        for call, call_times in zip(calls, times, strict=True):
            for _ in range(10):
                start_time = time.perf_counter()
                call()
                cupy.cuda.runtime.deviceSynchronize()
                call_times.append((time.perf_counter() - start_time) * 1e6)
    return [statistics.median(call_times[10:]) for call_times in times]


def main():
    a, b = (torch.rand(4096, 4096, device="cuda") * 2 - 1 for _ in range(2))
    x, y = np.random.default_rng(0).random((2, 64, 64), np.float32)
    device_x, device_y = cupy.asarray(x), cupy.asarray(y)
    jobs = [
        ("matmul of float32 4096² PyTorch tensors", "PyTorch", 5, lambda: cudatool.matmul(a, b), lambda: a @ b),
        (
            "add of two 64×64 CuPy arrays",
            "CuPy",
            200,
            lambda: cudatool.add(device_x, device_y),
            lambda: device_x + device_y,
        ),
        (
            "matmul of 64×64 NumPy arrays, host to host",
            "CuPy",
            200,
            lambda: cudatool.matmul(x, y, device="cuda"),
            lambda: (cupy.asarray(x) @ cupy.asarray(y)).get(),
        ),
    ]
    table_rows = []
    for title, library, round_count, *calls in jobs:
        cudatool_us, baseline_us = measure_median_microseconds(calls, round_count)
        table_rows.append(
            [title, f"{cudatool_us:,.0f}", f"{library} {baseline_us:,.0f}", f"{baseline_us / cudatool_us:.2f}"]
        )
    table = format_markdown_table(["call", "cudatool, µs", "peer, µs", "× peer"], table_rows)
    versions = f"PyTorch {torch.__version__}, CuPy {cupy.__version__}"
    print(table)
    replace_section("calls", f"{table}\n{torch.cuda.get_device_name()}; {versions}; medians.\n")


if __name__ == "__main__":
    main()
