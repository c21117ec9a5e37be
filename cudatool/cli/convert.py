"""Defines the `convert` command, which runs as an operation that has no kernels."""

from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.options import SectionedCommand, create_section
from cudatool.core.errors import UsageError
from cudatool.ops.operation import OUTPUT_OVERFLOW

# `dispatch_operation` reads these parameters, for which `convert` has no options.
_FIXED_PARAMS = {"device": "cpu", "verify": False, "source": None, "size": None, "seed": None}


@click.command(cls=SectionedCommand)
@options.create_files_argument("IN [OUT]")
@create_section(
    "Main options",
    options.DTYPE,
    click.option("--drop-alpha", is_flag=True, help="Remove an image's alpha channel."),
    options.create_operation_option(OUTPUT_OVERFLOW),
    options.PRINT,
    options.JSON,
    options.QUIET,
    options.TIMINGS,
)
@create_section("Batches", options.BATCH)
@create_section("Reading", options.IMAGE, options.READING)
@create_section("Writing", options.WRITING, options.METADATA, options.FORCE)
def convert(**params: Any) -> None:
    """Convert a file to another format or data type, with the same values. No kernel runs.

    \b
    Examples:
      cudatool convert in.png out.tif --dtype float32
      cudatool convert a.npy a.bin
    """
    from cudatool.cli.dispatch import dispatch_operation
    from cudatool.ops.conversion import CONVERT

    if not params["files"] and params["out_dir"] is None:
        raise UsageError("convert takes IN and then OUT")
    dispatch_operation(CONVERT, _FIXED_PARAMS | params)
