"""Describes the convolve command."""

from typing import Any

from cudatool.core.geometry import Extents, Shape, parse_extents
from cudatool.ops.operation import BORDER, SUM_OVERFLOW, Operation, Option, SampleInput


def _get_input_shapes(size: Shape, window: Extents = 3, **options: Any) -> tuple[Shape, ...]:
    extents = tuple(max(extent, 0) for extent in parse_extents(window, "--window"))
    return size, extents * min(len(size), 3) if len(extents) == 1 else extents


OPERATION = Operation(
    name="convolve",
    summary="Convolve an array with weights, in 1 to 3 dimensions.",
    examples=(
        "a.npy b.npy out.npy --border wrap",
        "--size 64x64x64 --steps 3",
        "--size 480x640 --window 5 --kernel tiled",
    ),
    inputs=("IN", "WEIGHTS"),
    options=(
        BORDER,
        Option("correlate", "Do not flip the weights.", type=bool),
        Option("steps", "Apply the weights N times. Default: 1.", "N", int),
        SUM_OVERFLOW,
        Option("window", "With no files, the shape of the random weights. Default: 3.", "SHAPE"),
    ),
    get_input_shapes=_get_input_shapes,
    default_size=(1024, 1024),
    bench_size=(8192, 8192),
    sample_inputs=(
        SampleInput((64, 64), "float32"),
        SampleInput((9, 9, 9), "int64", {"border": "zero", "steps": 2, "overflow": "wrap"}),
        SampleInput((99,), "complex64", {"correlate": True}),
    ),
    compile_time_inputs=(1,),
)
