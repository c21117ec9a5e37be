"""Defines the options of `launch`. The `launch_files` module, which imports NumPy, runs the command."""

from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.options import SectionedCommand, create_section
from cudatool.cli.startup import configure_process
from cudatool.execution.device_selection import parse_device


@click.command(cls=SectionedCommand)
@click.argument("source", metavar="FILE.cu[:KERNEL]", type=click.Path(readable=False))
@click.argument("values", nargs=-1, metavar="NAME=VALUE...")
@create_section(
    "Launch configuration",
    click.option("--size", metavar="SHAPE", help="Launch one thread per element of N, ROWSxCOLS or DEPTHxROWSxCOLS."),
    click.option("--grid", metavar="X[xY[xZ]]", help="Set the blocks per grid, instead of --size. Requires --block."),
    click.option(
        "--block", metavar="X[xY[xZ]]", help="Set the threads per block. Default with --size: 256, 16x16 or 8x8x4."
    ),
    click.option(
        "--shared", type=int, default=0, metavar="BYTES", help="Set the dynamic shared memory per block. Default: 0."
    ),
    options.KERNEL_DEVICE,
    options.PREPROCESSOR,
    click.option("--seed", type=int, default=0, metavar="N", help="Set the seed of random arrays. Default: 0."),
)
@create_section(
    "Results",
    click.option("--save", multiple=True, metavar="NAME=FILE", help="Write an array to a file of any format."),
    click.option("--print", "prints", multiple=True, metavar="NAME", help="Print an array on stdout."),
    click.option(
        "--expect", multiple=True, metavar="NAME=FILE", help="Compare an array with a file, and exit 3 on a mismatch."
    ),
    options.TOLERANCES,
    options.REPEAT,
    options.TIMINGS,
    options.JSON,
    options.QUIET,
)
@create_section("Reading", options.READING)
@create_section("Writing", options.WRITING, options.FORCE)
def launch(**params: Any) -> None:
    """Launch one user kernel, with arguments from files. Host code in FILE.cu is ignored.

    Pass NAME=VALUE for each kernel parameter, and optionally for __constant__ and __device__ variables.

    \b
    A VALUE is one of:
      a file                   an array, converted to the pointer's type
      zeros:SHAPE, ones:SHAPE, arange:SHAPE, random:SHAPE
      empty:SHAPE              an array that the kernel must write before reading
      a number, or a.rows, a.cols, a.depth, a.channels or a.size of the array a

    \b
    Examples:
      cudatool launch scale.cu x=arange:8 by=2.5 n=x.size --size 8 --print x
    """
    configure_process(parse_device(params["device"]))
    from cudatool.cli.launch_files import run_launch

    run_launch(params)
