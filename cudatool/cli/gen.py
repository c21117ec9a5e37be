"""Defines the `gen` command, which writes seeded test data."""

from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_diagnostics
from cudatool.core.geometry import parse_size


@click.command()
@click.argument("out", type=click.Path(readable=False))
@click.option(
    "--size",
    required=True,
    metavar="SHAPE",
    help="Set the shape, in NumPy's axis order. An image is RGB unless the shape has a channel axis.",
)
@click.option("--dtype", metavar="TYPE", help="Set the NumPy type. Default: float32, or uint8 for an image.")
@click.option("--seed", type=int, default=0, metavar="N", help="Set the random seed. Default: 0.")
@options.WRITING
@options.QUIET
def gen(out: str, size: str, dtype: str | None, seed: int, quiet: bool, **params: Any) -> None:
    """Generate a random array or a test image.

    \b
    Examples:
      cudatool gen in.png --size 480x640
      cudatool gen a.npy --size 100x100 --dtype int32 --seed 1
    """
    from cudatool.core import diagnostics
    from cudatool.core.arrays import ArraySpec, parse_dtype
    from cudatool.io.formats import IMAGE_FORMATS, STDIO, resolve_output_format
    from cudatool.io.metadata import Metadata
    from cudatool.io.options import build_write_options
    from cudatool.io.writer import check_output, write_file
    from cudatool.ops.generate import create_generator, generate_array, generate_test_image
    from cudatool.ops.pixels import get_image_shape

    with print_diagnostics(quiet):
        format, shape = resolve_output_format(out, params["format"]), parse_size(size)
        write_options = build_write_options(params | {"dtype": dtype}, format)
        check_output(out, format, write_options)
        if format in IMAGE_FORMATS:
            shape = (*shape, 1) if format == "pgm" and len(shape) == 2 else get_image_shape(shape, "an image")
            array = generate_test_image(create_generator(seed), ArraySpec(shape, parse_dtype(dtype or "uint8")))
        else:
            array = generate_array(create_generator(seed), ArraySpec(shape, parse_dtype(dtype or "float32")))
        write_file(out, format, array, Metadata(), write_options)
        if out != STDIO:
            diagnostics.emit_note(f"wrote {out}: {ArraySpec.from_array(array)}, seed {seed}")
