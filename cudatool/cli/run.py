"""Defines the `run` command, which compiles and runs a CUDA program that has a `main` function."""

import json
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_diagnostics
from cudatool.core import diagnostics
from cudatool.core.errors import InputError, KernelFault, UsageError
from cudatool.execution.device_selection import parse_device

_PROGRAM_ARGV_KEY = "cudatool.program_arguments"


class _PassThroughCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Store the arguments after `--` for the program, because click would merge them with the files."""
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_PROGRAM_ARGV_KEY] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


@click.command(cls=_PassThroughCommand)
@click.argument("files", nargs=-1, required=True, type=click.Path(), metavar="PROGRAM.cu [MORE.cu|.cpp ...] [-- ARGS]")
@options.KERNEL_DEVICE
@options.PREPROCESSOR
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    metavar="SECONDS",
    help="Stop the program after this time. Default: only the simulator stops a kernel, after 10 s without progress.",
)
@click.option("--report", type=click.Path(), metavar="FILE", help="Save the faults, warnings and launches as JSON.")
@options.QUIET
@click.pass_context
def run(
    context: click.Context, /, files: tuple[str, ...], device: str | None, report: str | None, **params: Any
) -> None:
    """Compile and run a CUDA program, with or without a GPU.

    The program's standard streams and exit status are passed through. A compile error or a fault exits 1. The
    simulator checks every memory access, but it is not a sandbox: it runs native code with your permissions.

    \b
    Examples:
      cudatool run squares.cu --device sim
      cudatool run squares.cu --device sim --timeout 10 --report report.json -- 100
    """
    from cudatool.execution.user_program import run_program
    from cudatool.frontend.source.program_sources import ProgramSources
    from cudatool.io.atomic import check_distinct_files, check_writable, open_output

    if (device_name := parse_device(device)) == "cpu" and device:
        raise UsageError("--device cpu cannot run CUDA code; use --device sim to run a program without a GPU")
    device_name = "sim" if device_name == "cpu" else device_name  # CUDATOOL_DEVICE=cpu selects the simulator.
    (program := ProgramSources(files, params["includes"], params["defines"])).check_arguments()
    if report:
        check_writable(report, no_clobber=False)
        check_distinct_files({"--report": report}, (("a source", file) for file in files))
    with print_diagnostics(params["quiet"]):
        result = run_program(program, context.meta[_PROGRAM_ARGV_KEY], device_name, params["timeout"], bool(report))
        for warning in result.warnings:
            diagnostics.warn(str(warning))
    if report:
        with open_output(report) as stream:
            stream.write(json.dumps(result.to_dict()).encode() + b"\n")
    if result.error:
        raise InputError(result.error)
    if result.faults:
        raise KernelFault(*result.faults)
    if result.exit_status:
        context.exit(result.exit_status)
