"""Describes the transpose command."""

from cudatool.ops.operation import OUTPUT_OVERFLOW, Operation, Option, SampleInput

OPERATION = Operation(
    name="transpose",
    summary="Swap rows and columns, or an image's width and height.",
    examples=("in.png out.png", "in.png planes.npy --axes 2,0,1", "--size 2x3 --dtype int32 --print"),
    options=(Option("axes", "The input's axes in their new order, as in numpy.transpose.", "2,0,1"), OUTPUT_OVERFLOW),
    get_input_shapes=lambda size, **options: (size * 2 if len(size) == 1 else size,),
    default_size=(1024, 1024),
    bench_size=(8192, 8192),
    sample_inputs=(
        SampleInput((256, 256), "float32"),
        SampleInput((65, 66, 67), "uint8"),
        SampleInput((65, 66, 3), "uint8", {"axes": (1, 0, 2)}),
        SampleInput((3, 999), "uint8"),
        SampleInput((999, 3), "float32"),
    ),
    infers_image_from_output=True,
)
