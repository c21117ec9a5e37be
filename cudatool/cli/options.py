"""Defines the click options that several commands share, with their shell completion and their `--help` sections.

The `params` of a command are the values that click parsed, by parameter name. Other packages read them by name too.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import click

from cudatool.core.errors import UsageError
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.operation import Operation, Option


class Decorator(Protocol):
    """Adds parameters to a command's callback without changing its type."""

    def __call__[F: Callable[..., Any]](self, callback: F, /) -> F: ...


def combine_options(*decorators: Callable[[Any], Any], heading: str | None = None) -> Decorator:
    """Return one decorator that applies `decorators`. `SectionedCommand` lists their options under `heading`."""

    def add_options(callback: Any) -> Any:
        previous_count = len(getattr(callback, "__click_params__", ()))
        for decorator in reversed(decorators):
            callback = decorator(callback)
        if heading:
            for option in callback.__click_params__[previous_count:]:
                option.heading = heading
        return callback

    return add_options


def create_section(heading: str, *decorators: Callable[[Any], Any]) -> Decorator:
    """Return a decorator that adds options under `heading` in `--help`."""
    return combine_options(*decorators, heading=heading)


class SectionedCommand(click.Command):
    """A command whose `--help` groups options by section. Options without a section come last."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for option in sorted(self.get_params(ctx), key=lambda option: not hasattr(option, "heading")):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                sections.setdefault(getattr(option, "heading", "Other options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def complete_operation(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [name for name in OPERATIONS if name.startswith(prefix)]


def complete_kernel(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    """Return the names that start with `prefix` among the kernel variants of the operation on the command line."""
    # While an option has no value, click leaves the arguments unparsed in `context.args`.
    tokens = (context.command.name, context.params.get("op"), *context.args)
    kernels = next((OPERATIONS[token].kernels for token in tokens if token and token in OPERATIONS), ())
    return [kernel.name for kernel in kernels if kernel.name.startswith(prefix)]


def _complete_device(context: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    return [name for name in ("auto", "cuda", "cpu", "sim") if name.startswith(prefix)]


def create_files_argument(metavar: str) -> Decorator:
    """Return the variadic `files` argument, which the usage line shows as `metavar`."""
    return click.argument("files", nargs=-1, metavar=metavar, type=click.Path(readable=False))


def create_operation_option(option: Option) -> Decorator:
    """Return the click option for an option of an operation's descriptor."""
    if option.type is bool:
        return click.option(option.flag, is_flag=True, default=None, help=option.help)
    value_type = click.Choice(option.choices) if option.choices else option.type
    return click.option(option.flag, type=value_type, metavar=option.metavar, help=option.help)


def get_operation_options(operation: Operation, params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the options that `operation` declares and the user has set."""
    return {option.name: params[option.name] for option in operation.options if params[option.name] is not None}


def _merge_operation_options() -> list[Option]:
    """Return one option per name across all operations, with the union of their choices."""
    options_by_name: dict[str, dict[str, Option]] = {}
    for operation in OPERATIONS.values():
        for option in operation.options:
            options_by_name.setdefault(option.name, {})[operation.name] = option
    merged_options = []
    for options_by_operation in options_by_name.values():
        options = list(options_by_operation.values())
        choices = tuple(dict.fromkeys(choice for option in options for choice in option.choices))
        help_text = f"See the --help of {', '.join(options_by_operation)}."
        merged_options.append(options[0]._replace(help=help_text, choices=choices))
    return merged_options


_MERGED_OPTIONS = _merge_operation_options()


def check_operation_options(operation: Operation, params: Mapping[str, Any]) -> None:
    """Raise `UsageError` if `params` sets an option of `ALL_OPERATIONS` that `operation` does not declare."""
    declared_names = {option.name for option in operation.options}
    for option in _MERGED_OPTIONS:
        if params[option.name] is not None and option.name not in declared_names:
            raise UsageError(f"{option.flag} is not an option of {operation.name}")


def get_binding_options(params: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of the `BINDING` options that the user has set. `--shared 0` counts as set."""
    names = ("includes", "defines", "args", "zero_output", "grid", "shared")
    values = {name: params.get(name) for name in names}
    return {name: value for name, value in values.items() if value is not False and value not in (None, ())}


class _FrameIndex(click.IntRange):
    """A frame index, or `all`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "all" else super().convert(value, param, ctx)


ALL_OPERATIONS = create_section("Operation options", *map(create_operation_option, _MERGED_OPTIONS))

DEVICE = click.option(
    "--device",
    metavar="NAME",
    help="Run on auto, cuda, cuda:N, cpu (NumPy) or sim (the simulator). Default: CUDATOOL_DEVICE, or auto.",
    shell_complete=_complete_device,
)
KERNEL_DEVICE = click.option(
    "--device", metavar="NAME", help="Run on auto, cuda, cuda:N or sim. Default: CUDATOOL_DEVICE, or auto."
)
DTYPE = click.option("--dtype", metavar="TYPE", help="Convert the inputs to this NumPy type. Default: no conversion.")
IMAGE = click.option(
    "--image/--no-image",
    default=None,
    help="Treat the inputs as images, which keep their data type, or as arrays, which have no alpha channel. "
    "Default: inferred from the files.",
)
TOLERANCES = combine_options(
    click.option("--atol", type=float, help="Allow this absolute error, instead of the default tolerance."),
    click.option("--rtol", type=float, help="Allow this relative error, instead of the default tolerance."),
)
QUIET = click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors.")
JSON = click.option("--json", "as_json", is_flag=True, help="Print JSON on stdout, one object per line.")
PRINT = click.option("--print", "prints", is_flag=True, help="Print the result on stdout.")
REPEAT = click.option(
    "--repeat", type=int, metavar="N", help="Report the median of N warm launches. Default: the first launch."
)
TIMINGS = click.option(
    "--timings", type=click.Path(), metavar="FILE", help="Append the report to a .csv or .jsonl log."
)

READING = combine_options(
    click.option(
        "--frame",
        type=_FrameIndex(0),
        metavar="N|all",
        help="Read frame N (from 0), or all frames as a stack. Required if an image has several frames.",
    ),
    click.option("--delimiter", metavar="CHAR", help="Split text at a character, tab or space. Default: detected."),
    click.option("--decimal", type=click.Choice([".", ","]), help="Set the decimal mark of text. Default: detected."),
    click.option("--header/--no-header", default=None, help="Read the first row as a header. Default: detected."),
    click.option(
        "--index-col",
        type=click.IntRange(0),
        metavar="N",
        help="Read the first N columns as row labels. Default: detected.",
    ),
    click.option(
        "--missing", type=click.Choice(["nan"], False), help="Read empty and NA cells as NaN. Default: reject them."
    ),
    click.option("--encoding", metavar="NAME", help="Set the text encoding, such as cp1251. Default: detected."),
    click.option("--no-comments", is_flag=True, help="Read # in text as data, not as the start of a comment."),
    click.option(
        "--max-pixels", type=click.IntRange(1), metavar="N", help="Reject images over N pixels. Default: 2 billion."
    ),
)

WRITING = combine_options(
    click.option("--format", metavar="NAME", help="Set the output format. Default: from the output's suffix."),
    click.option("--quality", type=click.IntRange(1, 100), metavar="Q", help="Set JPEG or WebP quality. Default: 95."),
    click.option(
        "--compression",
        type=click.IntRange(0, 9),
        metavar="N",
        help="Set the level for PNG, gz, bz2 and xz: 1 is fast, 9 is small. Default: depends on the format and data.",
    ),
    click.option("--rescale", is_flag=True, help="Scale the values to the full range of the image format."),
    click.option("--no-clobber", is_flag=True, help="Fail instead of replacing an existing output."),
)
METADATA = combine_options(
    click.option("--labels", is_flag=True, help="Copy a table's header and row labels to text output."),
    click.option("--strip", is_flag=True, help="Omit image metadata, such as the ICC profile, DPI and EXIF."),
)
FORCE = click.option("--force", is_flag=True, help="Overwrite an input even if data would be lost.")

BATCH = combine_options(
    click.option(
        "--out-dir",
        type=click.Path(),
        metavar="DIR",
        help="Run a batch that writes to DIR. Every file or directory argument is then an input.",
    ),
    click.option(
        "--files-from", type=click.Path(), metavar="FILE", help="Read more input paths, separated by newlines or NULs."
    ),
    click.option(
        "--base", type=click.Path(), metavar="DIR", help="Keep input paths below DIR. Default: their common parent."
    ),
    click.option("--skip-existing", is_flag=True, help="Skip inputs whose output exists."),
    click.option(
        "--update", is_flag=True, help="Skip inputs that are not newer than their output, even if the options differ."
    ),
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Process N files at once. Default: one per core."),
    click.option("--shard", metavar="I/N", help="Process only shard I (from 0) of N. Default: all inputs."),
)

PREPROCESSOR = combine_options(
    click.option("-I", "includes", multiple=True, type=click.Path(), metavar="DIR", help="Add an include directory."),
    click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro."),
)
BINDING = combine_options(
    PREPROCESSOR,
    click.option(
        "--arg",
        "args",
        multiple=True,
        metavar="NAME=ROLE",
        help="Bind a kernel parameter to a, b, out, inout, rows, cols, depth, m, k, n, size, or a number. "
        "Default: inferred from the source.",
    ),
    click.option("--zero-output", is_flag=True, help="Zero the output first, for a kernel that accumulates into it."),
    click.option(
        "--grid", metavar="X[,Y[,Z]]", help="Set the grid, such as rows,cols or size/1024. Default: from the source."
    ),
    click.option("--shared", type=int, metavar="BYTES", help="Set the size of extern __shared__. Default: 32768."),
)
USER_KERNEL = create_section(
    "User kernel",
    click.option("--source", type=click.Path(), metavar="FILE.cu[:KERNEL]", help="Run a user kernel of any signature."),
    BINDING,
)
