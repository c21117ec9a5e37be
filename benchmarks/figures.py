"""Measures the kernel throughput and accuracy tables, and writes them into the docs. Arguments select sections."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import accuracy
import numpy as np
from pages import DOCS_DIRECTORY, replace_section
from sections import SECTIONS

from cudatool.core.arrays import ArraySpec
from cudatool.execution.device_selection import open_device
from cudatool.io.resource_limits import get_available_memory
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.generate import generate_array, generate_inputs
from cudatool.ops.kernel import choose_kernel
from cudatool.tools.bench import baselines, output
from cudatool.tools.bench.measure import BenchmarkRunner
from cudatool.tools.bench.sweep import Case, Configuration


def create_case(figure):
    operation, dtype = OPERATIONS[figure.op], np.dtype(figure.dtype)
    generator = np.random.default_rng(1)
    if figure.second_shape is None:
        inputs = generate_inputs(operation, figure.size, dtype, 0, **figure.options or {})
    else:
        shapes = operation.get_input_shapes(figure.size)[0], figure.second_shape
        inputs = [generate_array(generator, ArraySpec(shape, dtype)) for shape in shapes]
    if figure in SECTIONS["small products"]:  # these are memory-bound
        operation = replace(operation, is_compute_bound=False)
    if figure.distribution == "7 points":
        inputs[1] = ((abs(np.indices((3, 3, 3)) - 1).sum(axis=0) <= 1) / 7).astype(dtype)
    elif figure.distribution == "wide range":  # scale the columns of A by 1e-25 to 1e25, and the rows of B inversely
        scales = (10 ** generator.uniform(-25, 25, inputs[1].shape[0])).astype(dtype)
        inputs = [inputs[0] * scales, inputs[1] / scales[:, None]]
        inputs = [np.copysign(np.maximum(abs(array), dtype.type(1e-25)), array) for array in inputs]
    elif figure.distribution == "full range":
        inputs = [generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, array.shape, dtype) for array in inputs]
    return Case.from_inputs(operation, inputs, **figure.options or {})


def measure_figure(device, figure, case, library_versions):
    problem = case.problem
    default_kernel = choose_kernel(problem.kernels, problem, figure.kernel, None, device.limits)
    kernels = [
        kernel
        for kernel in problem.kernels
        if figure.all_variants and not kernel.get_unsupported_reason(problem, device.limits)
    ] or [default_kernel]
    runner = BenchmarkRunner(
        device, {library: version for library, version in library_versions.items() if library.name in figure.libraries}
    )
    return runner.measure_case(case, [Configuration(kernel.name) for kernel in kernels], include_naive=False)


def format_table_row(figure, rows):
    mismatch_reasons = [row.reason for row in rows if row.status == "wrong"]
    if mismatch_reasons:
        sys.exit(f"{figure}: {mismatch_reasons[0]}")
    selected = next(row for row in rows if row.default or row.kernel == figure.kernel)
    naive = next((row for row in rows if row.kernel == "naive"), None)
    baseline = next((row for row in rows if row.kind == "peer" and row.rate), None)
    options = "".join(f", {name} {value}" for name, value in (figure.options or {}).items())
    options = options.replace(" True", "").replace("_", "-")
    distribution = f", {figure.distribution}" if figure.distribution else ""
    return [
        f"{figure.op} {selected.input} {figure.dtype}{options}{distribution}",
        " ".join(filter(None, (selected.kernel, selected.route and f"({selected.route})"))),
        output.format_rate(selected.rate) + " (noisy)" * selected.noisy,
        f"{selected.percent_of_ceiling / 100:.2f}",
        output.format_rate(naive and naive.rate),
        f"{baseline.kernel} {output.format_rate(baseline.rate)}" if baseline else "",
        f"{selected.rate / baseline.rate:.2f}" if baseline else "",
    ]


def main():
    device, library_versions = open_device("cuda"), baselines.find_installed_libraries()
    # Reference results are computed in parallel, but never during timing.
    worker_count = max(1, min(12, get_available_memory() // (12 << 30)))
    for name in sys.argv[1:] or (*SECTIONS, *accuracy.TABLES):
        if name in accuracy.TABLES:
            replace_section(name, accuracy.TABLES[name](device), "accuracy.md")
            continue
        figures, table_rows, versions = SECTIONS[name], [], {}
        for start in range(0, len(figures), worker_count):
            group = figures[start : start + worker_count]
            with ThreadPoolExecutor(worker_count) as pool:
                cases = list(pool.map(create_case, group))
            for figure in group:
                rows = measure_figure(device, figure, cases.pop(0), library_versions)
                table_rows.append(format_table_row(figure, rows))
                versions |= rows[0].versions
                print(
                    *table_rows[-1], *(f"{row.kernel}: {row.reason}" for row in rows if row.status != "done"), sep=" | "
                )
                if figure.all_variants and figure.op == "matmul":
                    (DOCS_DIRECTORY / "matmul.svg").write_bytes(output.render_chart(rows, "svg"))
        rows[0].versions = versions
        column_names = ["input", "kernel", rows[0].unit, "of ceiling", "naive", "best peer", "× peer"]
        machine = f"{output.format_environment(rows[0])}. The last row's {output.format_ceiling(rows)}."
        replace_section(name, f"{output.format_markdown_table(column_names, table_rows)}\n{machine}\n")


if __name__ == "__main__":
    main()
