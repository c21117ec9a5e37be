"""Times matmul and cuBLAS on edge cases and on random shapes, and writes both tables into the docs.

python benchmarks/products.py [SEED]
"""

import math
import statistics
import sys
from functools import cache

import numpy as np
from cublas_comparison import compare_with_cublas, generate_values
from pages import DOCS_DIRECTORY, replace_section

from cudatool.core.geometry import format_shape
from cudatool.execution.device_selection import open_device
from cudatool.tools.bench import cublas, output

SHAPE_COUNT, DIMENSION_RANGE, MIN_TERM_COUNT = 100, (64, 32768), 10**9
THIN_SHAPES = (8192, 128, 8192), (8192, 64, 8192), (512, 100_000, 512), (100_000, 768, 128)


def create_cube_shapes(*sides):
    return [(side,) * 3 for side in sides]


PRODUCTS = [
    *(
        (size, "float32", distribution, None)
        for size in create_cube_shapes(4096)
        for distribution in ("NaNs and infinities", "fading")
    ),
    *((size, "float32", "", None) for size in (*THIN_SHAPES, *create_cube_shapes(256, 512, 768, 1024))),
    ((4096,) * 3, "complex64", "", None),
    ((4096,) * 3, "complex128", "", None),
    *((size, "float64", "", None) for size in (*create_cube_shapes(2048, 4096, 4097, 8192, 16384), (5000, 3001, 2777))),
    *(((8192,) * 3, "float64", distribution, None) for distribution in ("whole numbers", "NaNs and infinities")),
    *((size, dtype, "", "mma") for dtype in ("float16", "float32") for size in create_cube_shapes(4096, 8192)),
]


@cache
def get_default_values(dtype):
    return generate_values(dtype, 0), generate_values(dtype, 1)


def create_operand_values(size, dtype, distribution):
    a, b = get_default_values(dtype)
    if distribution == "NaNs and infinities":
        a, b = a.copy(), b.copy()
        a[[7, 1_000_003]], b[0] = (np.inf, np.nan), -np.inf
    elif distribution == "fading":
        x, y = (np.linspace(0, 1, side) for side in size[:2])
        a = np.exp(-400 * (x[:, None] - y) ** 2).astype(dtype).ravel()
    elif distribution == "whole numbers":
        a, b = np.rint(100 * a), np.rint(100 * b)
    return a, b


def format_route(result):
    return f"{result.kernel} ({result.route})" if result.route else result.kernel


def measure_table_row(device, size, dtype, distribution, kernel):
    result = compare_with_cublas(device, size, create_operand_values(size, dtype, distribution), kernel)
    rates = [output.format_rate(result.problem.flops / ms / 1e9) for ms in (result.ms, result.cublas_ms)]
    name = ", ".join(filter(None, (f"{format_shape(size)} {dtype}", distribution, kernel and f"--kernel {kernel}")))
    table_row = [name, format_route(result), *rates, f"{result.speedup:.2f}"]
    print(*table_row, sep=" | ", flush=True)
    return table_row


def sample_shapes(seed):
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < SHAPE_COUNT:
        shape = tuple(np.rint(np.exp(rng.uniform(*np.log(DIMENSION_RANGE), 3))).astype(int).tolist())
        shapes += [shape] * (math.prod(shape) >= MIN_TERM_COUNT)
    return shapes


def get_shape(result):
    return result.problem.m, result.problem.k, result.problem.n


def plot_speedups(results, machine):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "cudatool"}):
        figure = Figure(figsize=(9, 4), layout="constrained")
        axes = figure.subplots()
        for kernel in sorted({result.kernel for result in results}):
            points = [(min(get_shape(result)[::2]), result.speedup) for result in results if result.kernel == kernel]
            axes.scatter(*zip(*points, strict=True), s=18, label=kernel)
        axes.axhline(1, color="#5b6775", linestyle=":")
        axes.set(xscale="log", xlabel="the lesser of M and N", ylabel="× cuBLAS", ylim=(0, None))
        axes.set_title(f"{SHAPE_COUNT} float32 shapes. {machine}", loc="left", fontsize=9)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper left")
        figure.savefig(DOCS_DIRECTORY / "shapes.svg", metadata={"Date": None})


def main(seed="0"):
    device = open_device("cuda")
    machine = f"{device.name}; nvcc {device.get_versions()['nvcc']}, cuBLAS {cublas.get_version()}."
    column_names, table_rows = (
        ["input", "kernel", "TFLOP/s", "cuBLAS", "× cuBLAS"],
        [measure_table_row(device, *product) for product in PRODUCTS],
    )
    replace_section("products", f"{output.format_markdown_table(column_names, table_rows)}\n{machine}\n")

    results = [
        compare_with_cublas(device, shape, get_default_values("float32"), round_count=5)
        for shape in sample_shapes(int(seed))
    ]
    worst, best = (select(results, key=lambda result: result.speedup) for select in (min, max))
    mean = statistics.geometric_mean(result.speedup for result in results)
    extremes = [f"{result.speedup:.2f}, at {format_shape(get_shape(result))}" for result in (worst, best)]
    table = output.format_markdown_table(
        ["seed", "geometric mean, × cuBLAS", "least", "most"], [[seed, f"{mean:.2f}", *extremes]]
    )
    print(table)
    replace_section("shapes", f"{table}\n{machine}\n")
    plot_speedups(results, machine)


if __name__ == "__main__":
    main(*sys.argv[1:])
