"""Describes the increment command."""

from cudatool.ops.operation import SUM_OVERFLOW, Operation, Option, SampleInput

OPERATION = Operation(
    name="increment",
    summary="Add a number to every element of a volume, matrix or image.",
    examples=("in.png brighter.png --by 40", "--size 8x16x32 --kernel naive --block 4x4x4"),
    options=(Option("by", "The number to add. Default: 1.", "N"), SUM_OVERFLOW),
    get_input_shapes=lambda size, **options: (size,),
    default_size=(64, 128, 256),
    bench_size=(256, 512, 512),
    sample_inputs=(SampleInput((9, 9, 9), "int16", {"by": -300}), SampleInput((9,), "complex64")),
)
