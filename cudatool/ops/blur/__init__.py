"""Describes the blur command."""

from cudatool.ops.operation import BORDER, OUTPUT_OVERFLOW, Operation, Option, SampleInput
from cudatool.ops.pixels import get_image_shape

OPERATION = Operation(
    name="blur",
    summary="Replace each pixel by the mean of its window, or by a Gaussian.",
    examples=("in.png out.png --radius 15", "in.png out.png --sigma 2.5"),
    options=(
        Option("radius", "The window is 2R+1 pixels square. Default: 1.", "R", int),
        Option("sigma", "A Gaussian of this standard deviation, or of one per axis.", "S|Y,X|Z,Y,X"),
        BORDER._replace(help=f"With --sigma. {BORDER.help}"),
        Option("volume", "Blur a stack across its frames too.", type=bool),
        OUTPUT_OVERFLOW,
    ),
    get_input_shapes=lambda size, **options: (get_image_shape(size, "blur"),),
    default_size=(1024, 1024),
    bench_size=(8192, 8192),
    sample_inputs=(
        SampleInput((64, 64), "uint8"),
        SampleInput((64, 64, 1), "uint8", {"radius": 2}),
        SampleInput((9, 9, 4), "uint8", {"radius": 6}),
        SampleInput((9, 9, 2), "float16", {"radius": 0}),
        SampleInput((64, 64), "uint8", {"radius": 7}),
        SampleInput((64, 64, 4), "uint8", {"sigma": 1.5}),
        SampleInput((9, 9, 9, 1), "float32", {"sigma": 1, "volume": True}),
        SampleInput((9, 9, 9, 2), "uint16", {"volume": True}),
    ),
    takes_images=True,
)
