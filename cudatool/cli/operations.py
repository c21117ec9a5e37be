"""Creates the click command of an operation from its descriptor. The `dispatch` module runs the command."""

import re
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.options import SectionedCommand, create_section
from cudatool.cli.startup import configure_process
from cudatool.execution.device_selection import parse_device
from cudatool.ops.operation import Operation

_TILE = click.option("--tile", type=int, metavar="N", help="Run the tiled kernel with NxN tiles, N from 1 to 32.")
_SECOND_INPUT = click.option(
    "--with", "fixed", type=click.Path(readable=False), metavar="B", help="Use B as the second input of every job."
)
_CODEC = click.option(
    "--codec",
    type=click.Choice(["cpu", "gpu"]),
    help="Decode and encode JPEGs on this device. gpu is faster for thousands of files, but its pixels differ "
    "slightly. Default: cpu.",
)
_LAUNCH_SECTION = create_section(
    "Kernel and launch",
    click.option(
        "--kernel",
        metavar="NAME",
        help="Run this kernel variant; `cudatool kernels` lists them. Default: the fastest.",
        shell_complete=options.complete_kernel,
    ),
    click.option(
        "--block", metavar="X[xY[xZ]]", help="Set the threads per block, such as 256 or 16x16. Default: per kernel."
    ),
    click.option(
        "--max-memory",
        metavar="SIZE",
        help="Limit GPU memory, such as 2G; a larger job runs in chunks. Default: the free memory.",
    ),
)
_VERIFICATION_SECTION = create_section(
    "Verification and timing",
    click.option("--verify", is_flag=True, help="Compare with the CPU reference, and exit 3 on a mismatch."),
    options.TOLERANCES,
    options.REPEAT,
    options.TIMINGS,
)
_RANDOM_INPUT_SECTION = create_section(
    "Random input (without files)",
    click.option("--size", metavar="SHAPE", help="Set the shape, such as 1000 or 480x640. Default: per operation."),
    click.option("--seed", type=int, metavar="N", help="Set the random seed. Default: 0."),
)


class _NumberOperandCommand(SectionedCommand):
    """A command that accepts a negative number as an operand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # A leading space keeps click from parsing the number as an option. The number parsers ignore the space.
        end = args.index("--") if "--" in args else len(args)
        escaped_args = [f" {arg}" if re.match(r"(?i)-(\.?\d|inf$)", arg) else arg for arg in args[:end]]
        return super().parse_args(ctx, escaped_args + args[end:])


def create_command(operation: Operation) -> click.Command:
    """Return the click command that runs `operation`."""

    def run_operation(**params: Any) -> None:
        uses_streams = params["codec"] == "gpu" and params["out_dir"] is not None
        configure_process(parse_device(params["device"]), operation.is_compute_bound, uses_streams)
        from cudatool.cli.dispatch import dispatch_operation

        dispatch_operation(operation, params)

    specific_options = [*map(options.create_operation_option, operation.options), *[_TILE] * operation.has_tiles]
    common_options = (options.DEVICE, options.DTYPE, options.PRINT, options.JSON, options.QUIET)
    add_parameters = options.combine_options(
        options.create_files_argument(f"[{' '.join(operation.inputs)} {'OUT' if operation.takes_images else '[OUT]'}]"),
        create_section("Main options", *specific_options, *common_options),
        _LAUNCH_SECTION,
        options.USER_KERNEL,
        _VERIFICATION_SECTION,
        _RANDOM_INPUT_SECTION,
        create_section("Batches", options.BATCH, *[_SECOND_INPUT] * (len(operation.inputs) > 1)),
        create_section("Reading", options.IMAGE, options.READING, _CODEC),
        create_section("Writing", options.WRITING, options.METADATA, options.FORCE),
    )
    examples = "".join(f"\n  cudatool {operation.name} {example}" for example in operation.examples)
    help_text = f"{operation.summary}\n\n\b\nExamples:{examples}"
    command_class = _NumberOperandCommand if operation.accepts_scalar else SectionedCommand
    return click.command(operation.name, command_class, help=help_text)(add_parameters(run_operation))
