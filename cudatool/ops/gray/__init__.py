"""Describes the gray command."""

from cudatool.ops.operation import OUTPUT_OVERFLOW, Operation, Option, SampleInput
from cudatool.ops.pixels import get_image_shape

OPERATION = Operation(
    name="gray",
    summary="Convert a color image to grayscale.",
    examples=("in.png out.png", "--size 62x76 --kernel naive --block 16x16"),
    options=(Option("weights", "pmpp (the default), bt601, bt709 or R,G,B.", "W"), OUTPUT_OVERFLOW),
    get_input_shapes=lambda size, **options: (get_image_shape(size, "gray"),),
    default_size=(1024, 1024),
    bench_size=(8192, 8192),
    sample_inputs=(SampleInput((256, 256), "uint8", {"weights": "bt601"}), SampleInput((256, 256, 4), "float16")),
    takes_images=True,
    combines_channels=True,
)
