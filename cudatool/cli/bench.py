"""Defines the `bench` command, which verifies and times an operation's kernel variants on a GPU."""

import itertools
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import PurePath
from typing import TYPE_CHECKING, Any, cast

import click

from cudatool.cli import options
from cudatool.cli.console import format_table, print_diagnostics, print_stdout, show_progress
from cudatool.cli.options import SectionedCommand, create_section
from cudatool.core import diagnostics
from cudatool.core.errors import DeviceUnavailableError, MismatchError, OutputError, UsageError
from cudatool.core.geometry import Dim3, parse_extents, parse_size
from cudatool.ops.catalog import find_operation
from cudatool.ops.operation import Operation

if TYPE_CHECKING:
    from cudatool.backends.protocol import Gpu
    from cudatool.frontend.binding.user_kernel import UserKernel
    from cudatool.tools.bench.row import Row
    from cudatool.tools.bench.sweep import Case

_SUFFIXES_BY_OPTION = {"output": (".csv", ".md", ".jsonl"), "plot": (".svg", ".png", ".pdf")}


@click.command(cls=SectionedCommand)
@click.argument("op", shell_complete=options.complete_operation)
@options.create_files_argument("[FILES]")
@create_section(
    "Measurements",
    click.option(
        "--kernel",
        "kernels",
        multiple=True,
        metavar="NAME",
        help="Time this kernel variant. Default: all.",
        shell_complete=options.complete_kernel,
    ),
    click.option(
        "--block", "blocks", multiple=True, metavar="X[xY[xZ]]", help="Time this block shape. Default: per kernel."
    ),
    click.option("--tile", "tiles", multiple=True, type=int, metavar="N", help="Time the tiled kernel at NxN."),
    click.option(
        "--peers", is_flag=True, help="Also time installed baseline libraries: cuBLAS, PyTorch, torch.compile, CuPy."
    ),
    click.option("--repeat", type=click.IntRange(3), metavar="N", help="Time N rounds. Default: 15."),
    click.option("--device", metavar="cuda[:N]", help="Run on this GPU. Default: CUDATOOL_DEVICE, or cuda:0."),
)
@create_section(
    "Input",
    click.option(
        "--size",
        "sizes",
        multiple=True,
        metavar="SHAPE",
        help="Set the shape of random input. Default: several times the size of the L2 cache.",
    ),
    click.option(
        "--dtype",
        "dtypes",
        multiple=True,
        metavar="TYPE",
        help="Set the NumPy type. Default: that of the files, or the operation's default.",
    ),
    click.option("--seed", type=int, metavar="N", help="Set the random seed. Default: 0."),
)
@create_section(
    "Output",
    options.JSON,
    click.option("--output", type=click.Path(), metavar="FILE", help="Save the results as .csv, .md or .jsonl."),
    click.option("--plot", type=click.Path(), metavar="FILE", help="Plot the results as .svg, .png or .pdf."),
    options.QUIET,
)
@options.USER_KERNEL
@options.ALL_OPERATIONS
@create_section("Reading", options.IMAGE, options.READING)
def bench(op: str, **params: Any) -> None:
    """Verify and benchmark an operation's kernel variants and block shapes against the GPU's ceiling.

    Repeat --kernel, --block, --tile, --size or --dtype to time every combination.

    \b
    Examples:
      cudatool bench transpose --peers
      cudatool bench matmul --tile 8 --tile 16 --tile 32 --size 1024 --plot tiles.png
    """
    from cudatool.frontend.binding.loader import load_user_kernel
    from cudatool.frontend.binding.request import UserKernelOptions
    from cudatool.ops.kernel import find_kernel
    from cudatool.tools.bench import baselines, output
    from cudatool.tools.bench.measure import DEFAULT_ROUND_COUNT, BenchmarkRunner
    from cudatool.tools.bench.sweep import list_configurations

    operation, blocks = find_operation(op), [_parse_unchecked_block(text) for text in params["blocks"]]
    kernel_names, tiles = params["kernels"], params["tiles"]
    for name in (*kernel_names, *(["tiled"] if tiles else [])):
        find_kernel(operation.kernels, name)
    request = UserKernelOptions.parse_options(params["source"], **options.get_binding_options(params))
    _check_options(operation, params, str(request.path) if request else None)
    rows: list[Row] = []
    with print_diagnostics(params["quiet"]):
        device = _open_gpu(params["device"])
        libraries = baselines.find_installed_libraries() if params["peers"] else {}
        missing = [library.name for library in baselines.BASELINE_LIBRARIES if library not in libraries]
        if params["peers"] and missing:
            diagnostics.emit_note(f"not installed, so not timed: {', '.join(missing)}")
        runner = BenchmarkRunner(device, libraries, params["repeat"] or DEFAULT_ROUND_COUNT)
        user_kernel = load_user_kernel(operation, request, "tiled" if tiles else None, device) if request else None
        if user_kernel:
            user_kernel.report_binding(None)
        for case in _iter_cases(operation, params, user_kernel):
            show_progress("" if params["quiet"] else f"timing {op} of {case.problem.operands[0]}")
            configurations = list_configurations(case.problem, device.limits, kernel_names, blocks, tiles, user_kernel)
            case_rows = runner.measure_case(case, configurations)
            show_progress("")
            print_stdout(output.format_json_lines(case_rows) if params["as_json"] else _format_case(case_rows), end="")
            rows += case_rows
    if not params["as_json"]:
        print_stdout(output.format_environment(rows[0]))
    _save_results(rows, params)
    if any(row.status == "wrong" for row in rows):
        raise MismatchError("a kernel gave a wrong result, so it was not timed")


def _parse_unchecked_block(text: str) -> Dim3:
    """Parse `--block` without checking device limits, so that an invalid block gets a row with the reason."""
    dimensions = parse_extents(text, "--block")
    if len(dimensions) > 3:
        raise UsageError(f"--block {text}: a block has 1 to 3 dimensions, X[xY[xZ]]")
    return Dim3(*dimensions)


def _check_options(operation: Operation, params: Mapping[str, Any], source_path: str | None) -> None:
    from cudatool.io.atomic import check_distinct_files, check_writable
    from cudatool.io.reader import split_input_argument

    files = params["files"]
    input_roles = [("the --source", source_path), *(("an input", split_input_argument(path)[0]) for path in files)]
    check_distinct_files({"the --output": params["output"], "the --plot": params["plot"]}, input_roles)
    options.check_operation_options(operation, params)
    if files and (len(files) != len(operation.inputs) or params["sizes"] or params["seed"] is not None):
        raise UsageError(f"bench {operation.name} takes either {' '.join(operation.inputs)}, or --size and --seed")
    for name, suffixes in _SUFFIXES_BY_OPTION.items():
        if (path := params[name]) is not None:
            if PurePath(path).suffix.lower() not in suffixes:
                raise UsageError(f"--{name} {path}: the name must end in {', '.join(suffixes)}")
            check_writable(path, no_clobber=False)
    if params["plot"] and not find_spec("matplotlib"):
        raise OutputError("--plot needs matplotlib, the `plot` extra; run `pip install matplotlib`")


def _open_gpu(device_option: str | None) -> "Gpu":
    from cudatool.execution.device_selection import open_device, parse_device

    requirement = "bench needs an NVIDIA GPU with its driver, nvcc and PyCUDA"
    device_name = parse_device(device_option)
    if device_name in ("cpu", "sim"):
        error_type = UsageError if device_option else DeviceUnavailableError
        raise error_type(f"{requirement}, and cannot time the {device_name} device")
    try:
        return cast("Gpu", open_device("cuda" if device_name == "auto" else device_name))
    except DeviceUnavailableError as error:
        raise DeviceUnavailableError(f"{requirement}, but {error}") from None


def _iter_cases(operation: Operation, params: Mapping[str, Any], user_kernel: "UserKernel | None") -> Iterator["Case"]:
    """Yield a case for each combination of `--size` and `--dtype`."""
    from cudatool.core.arrays import cast_contiguous, parse_dtype
    from cudatool.execution.classification import classify_inputs
    from cudatool.execution.file_job import FileJob
    from cudatool.execution.runner import check_convertible_inputs
    from cudatool.io.options import build_read_options
    from cudatool.ops.generate import generate_inputs
    from cudatool.tools.bench.sweep import Case

    files, operation_options = params["files"], options.get_operation_options(operation, params)
    dtypes = [None if name is None else parse_dtype(name) for name in params["dtypes"] or [None]]
    sizes = [parse_size(text) for text in params["sizes"]]
    if user_kernel:
        dtypes = [*map(user_kernel.resolve_dtype, dtypes)]
        sizes = [user_kernel.resolve_size(size, operation.bench_size) for size in (*sizes, *[None] * (not sizes))]
    documents = []
    if files:
        documents = FileJob(tuple(files), read_options=build_read_options(params)).read_inputs(operation, dtypes[0])
    for size, dtype in itertools.product(sizes or [operation.bench_size], dtypes):
        arrays = check_convertible_inputs(dtype, [document.array for document in documents], files)
        arrays = arrays if dtype is None else [cast_contiguous(array, dtype) for array in arrays]
        arrays = arrays or generate_inputs(operation, size, dtype, params["seed"] or 0, **operation_options)
        traits = classify_inputs(documents, params["image"])
        yield Case.from_inputs(operation, arrays, traits, user_kernel, **operation_options)


def _format_case(rows: "list[Row]") -> str:
    from cudatool.tools.bench.output import NUMERIC_COLUMNS, format_ceiling, format_cells, get_column_names

    table = format_table(get_column_names(rows[0]), [*map(format_cells, rows)], NUMERIC_COLUMNS)
    return f"{rows[0].case}\n{format_ceiling(rows)}\n{table}\n\n"


def _save_results(rows: "list[Row]", params: Mapping[str, Any]) -> None:
    from cudatool.io.atomic import open_output
    from cudatool.tools.bench.output import format_csv, format_json_lines, format_markdown, render_chart

    for path in filter(None, (params["output"], params["plot"])):
        format = PurePath(path).suffix.lower()[1:]
        formatter = {"csv": format_csv, "md": format_markdown, "jsonl": format_json_lines}.get(format)
        with open_output(path) as stream:
            stream.write(formatter(rows).encode(errors="backslashreplace") if formatter else render_chart(rows, format))
