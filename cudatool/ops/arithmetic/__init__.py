"""Describes add, subtract, multiply and divide, which share their problem, kernels and baselines."""

from cudatool.ops.operation import SUM_OVERFLOW, Operation, Option, SampleInput

_ABS = Option("abs", "Compute the absolute difference, which is exact for unsigned values too.", type=bool)

# Each row has the name, the extra options, the summary and then the examples.
_TABLE = (
    ("add", (), "Add two arrays or images, element by element.",
     "a.npy b.npy sum.npy", "--size 1000 --kernel naive --block 128"),
    ("subtract", (_ABS,), "Subtract B, an array or a number, from A.",
     "a.npy b.npy difference.npy --abs", "--out-dir darker --with 10 in.png"),
    ("multiply", (), "Multiply A by B, an array or a number, element by element.",
     "a.npy -0.5 scaled.npy", "in.png 1.2 brighter.png"),
    ("divide", (), "Divide A by B, an array or a number, element by element.",
     "a.npy b.npy ratio.npy", "in.png 255 unit.tif --dtype float32"),
)  # fmt: skip

OPERATIONS = tuple(
    Operation(
        name=name,
        directory="arithmetic",
        summary=summary,
        examples=tuple(examples),
        inputs=("A", "B"),
        options=(*extra_options, SUM_OVERFLOW),
        get_input_shapes=lambda size, **options: (size, size),
        default_size=(2**20,),
        bench_size=(2**26,),
        sample_inputs=(SampleInput((256,), "int8"), SampleInput((9, 9, 9), "float16")),
        accepts_scalar=True,
        get_paired_axes=lambda options: ((0, 0), (1, 1)),
    )
    for name, extra_options, summary, *examples in _TABLE
)
