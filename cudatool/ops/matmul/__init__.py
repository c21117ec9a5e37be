"""Describes the matmul operation. The other modules of this directory are imported on first use."""

from typing import Any

from cudatool.core.geometry import Shape
from cudatool.ops.operation import Operation, Option, SampleInput
from cudatool.ops.pixels import create_size_error


def _get_input_shapes(
    size: Shape, transpose_a: bool = False, transpose_b: bool = False, **options: Any
) -> tuple[Shape, ...]:
    if len(size) not in (1, 3, 4):
        raise create_size_error(size, "matmul", "N, MxKxN or COUNTxMxKxN")
    *count, m, k, n = size * 3 if len(size) == 1 else size
    return (*count, *((k, m) if transpose_a else (m, k))), (*count, *((n, k) if transpose_b else (k, n)))


OPERATION = Operation(
    name="matmul",
    summary="Multiply two matrices, or stacks of them.",
    examples=("a.npy b.npy product.npy", "a.npy a.npy gram.npy --transpose-a", "--tile 16 --size 100x200x300"),
    inputs=("A", "B"),
    options=(
        Option("transpose_a", "Multiply by A's transpose.", type=bool),
        Option("transpose_b", "Multiply by B's transpose.", type=bool),
        Option(
            "precision",
            "For a float32 product: tf32 and bf16 trade accuracy for speed. Default: full.",
            choices=("full", "tf32", "bf16"),
        ),
        Option(
            "overflow",
            "How to handle integer overflow. Default: error. saturate needs an image format or an integer --dtype.",
            choices=("error", "wrap", "saturate"),
        ),
    ),
    get_input_shapes=_get_input_shapes,
    default_size=(1024,),
    bench_size=(4096,),
    sample_inputs=(
        SampleInput((256, 256, 256), "float32"),
        SampleInput((65, 65, 65), "int64"),
        SampleInput((256, 256, 256), "float16"),
        SampleInput((64, 64, 64), "float64"),
        SampleInput((64, 64, 64), "complex64"),
        SampleInput((4, 9999, 64), "float32"),
        SampleInput((64, 9999, 4), "float32"),
        SampleInput((3, 64, 64, 64), "float32", {"transpose_a": True}),
        SampleInput((99, 3, 4, 3), "int16", {"transpose_b": True}),
    ),
    preserves_metadata=False,  # A's color profile and tags do not describe the product.
    get_paired_axes=lambda options: ((0 if options.get("transpose_a") else 1, 1 if options.get("transpose_b") else 0),),
    has_tiles=True,
    is_compute_bound=True,
)
