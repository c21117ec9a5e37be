"""Measures the error of the default matmul and of cuBLAS on inputs that are difficult for split-precision kernels."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from families import (
    EXPECTED_ROUTES,
    EXPECTS_RESIDUES,
    add_imaginary_parts,
    compute_max_error,
    generate_float32_operands,
    generate_float64_operands,
)

import cudatool
from cudatool.backends.array import Arena
from cudatool.core.arrays import ArraySpec
from cudatool.core.geometry import format_shape
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.matmul.problem import Matmul
from cudatool.tools.bench import baselines, output
from cudatool.tools.bench.fixture import BenchmarkFixture

SIZES = [(512, 3, 512), (256, 300, 256), (1536, 256, 1536), (1024, 4096, 1024), (64, 100_000, 64)]
LONG_K_SIZE = (896, 100_000, 896)  # needs gigabytes of memory, so only the first two families use it
FLOAT64_SIZES, FLOAT64_SAMPLE_COUNT = [(3072, 3072, 3072), (6000, 1500, 6000)], 64
MIN_ERROR_BOUND = 8


def compute_cublas_product(device, a, b):
    library = next(library for library in baselines.BASELINE_LIBRARIES if library.name == "cuBLAS")
    with device.activate(), Arena(device) as arena:
        fixture = BenchmarkFixture(arena, Matmul([ArraySpec.from_array(a), ArraySpec.from_array(b)]), [a, b])
        return library.prepare(OPERATIONS["matmul"], fixture).compute_result()


def measure_cell(device, name, size, generate_operands, is_complex=False, kernel=None):
    a, b = add_imaginary_parts(*generate_operands(name, *size)) if is_complex else generate_operands(name, *size)
    result = cudatool.matmul(a, b, device="cuda", kernel=kernel)
    rows, cols = (
        np.arange(
            0, dimension, dimension // FLOAT64_SAMPLE_COUNT if generate_operands is generate_float64_operands else 1
        )
        for dimension in size[::2]
    )
    error, cublas_error = (
        compute_max_error(product[np.ix_(rows, cols)], a[rows], b[:, cols])
        for product in (result.array, compute_cublas_product(device, a, b))
    )
    report, is_within_bound = result.report, error <= max(MIN_ERROR_BOUND, 2 * cublas_error)
    route = report.route.split()[0] if report.kernel in ("wgmma", "mma") else report.kernel
    if not is_within_bound:
        print(f"{name} at {size} on {route}: {error:.3g} against {cublas_error:.3g}", file=sys.stderr)
    return f"{error:.3g} / {cublas_error:.3g} {route}" + " (too large)" * (not is_within_bound)


def measure_table(device, family_names, columns):
    """Return a Markdown table. `columns` maps each heading to the trailing arguments of `measure_cell`."""

    def measure_case(case):
        name, (size, *arguments) = case
        is_skipped = size == LONG_K_SIZE and name not in list(family_names)[:2]
        return "" if is_skipped else measure_cell(device, name, size, *arguments)

    with ThreadPoolExecutor(12) as pool:
        cells = pool.map(measure_case, [(name, column) for name in family_names for column in columns.values()])
        table_rows = [[name, *(next(cells) for _ in columns)] for name in family_names]
    footer = f"{device.name}. `benchmarks/families.py` defines the inputs."
    return f"{output.format_markdown_table(['input', *columns], table_rows)}\n{footer}\n"


def measure_float32_table(device):
    columns = {format_shape(size): (size, generate_float32_operands) for size in (*SIZES, LONG_K_SIZE)}
    size_label = format_shape(size := SIZES[3])
    columns |= {
        f"{size_label} on mma": (size, generate_float32_operands, False, "mma"),
        f"{size_label} complex64": (size, generate_float32_operands, True),
    }
    return measure_table(device, EXPECTED_ROUTES, columns)


def measure_float64_table(device):
    columns = {format_shape(size): (size, generate_float64_operands) for size in FLOAT64_SIZES}
    return measure_table(
        device,
        EXPECTS_RESIDUES,
        columns | {"2048x2048x2048 complex128": ((2048,) * 3, generate_float64_operands, True)},
    )


TABLES = {"accuracy": measure_float32_table, "accuracy in float64": measure_float64_table}
