"""Lists the rows of each table that figures.py measures."""

import itertools
from typing import NamedTuple

import numpy as np

ALL_LIBRARIES = ("cuBLAS", "PyTorch", "torch.compile", "CuPy")
CUBLAS, UNALIGNED_PRODUCTS = ("cuBLAS",), ((4097,), (5000, 3001, 2777))
ALIGNED, UNALIGNED = (16384, 16384), (16381, 16411)
SQUARE, PRIME_RECTANGLE, CUBE, PRIME_CUBE = (8192, 8192), (8191, 8209), (512, 512, 512), (509, 503, 521)
IMAGE_TRANSPOSE = {"axes": (1, 0, 2)}


class FigureSpec(NamedTuple):
    """The input and the comparisons of one table row."""

    op: str
    size: tuple
    dtype: str
    options: dict | None = None
    libraries: tuple = ()
    all_variants: bool = False
    distribution: str | None = None
    kernel: str | None = None
    second_shape: tuple | None = None
    """The second input's shape, if `size` does not determine it."""


def create_elementwise_figures(dtype):
    size = (2**28 // np.dtype(dtype).itemsize,)
    return [FigureSpec("add", size, dtype), FigureSpec("increment", size, dtype)]


def select_cupy_baseline(size):
    """Select CuPy only for aligned sizes, because it is slow and its throughput barely depends on the size."""
    return ("CuPy",) * (size[:2] in (SQUARE, CUBE[:2]))


SECTIONS = {
    "arithmetic": [
        FigureSpec(op, size, "float32", libraries=select_cupy_baseline(size), second_shape=second_shape)
        for size in (SQUARE, PRIME_RECTANGLE)
        for op, second_shape in [
            ("subtract", size),
            ("divide", size),
            ("multiply", ()),
            ("subtract", size[1:]),
            ("divide", (size[0], 1)),
        ]
    ],
    "convolve": [
        *(
            FigureSpec(
                "convolve",
                size,
                "float32",
                libraries=select_cupy_baseline(size),
                all_variants=(size, side) == (SQUARE, 3),
                second_shape=(side, side),
            )
            for side in (3, 5, 9)
            for size in (SQUARE, PRIME_RECTANGLE)
        ),
        *(
            FigureSpec("convolve", size, "float32", libraries=select_cupy_baseline(size), distribution=distribution)
            for distribution in ("7 points", None)
            for size in (CUBE, PRIME_CUBE)
        ),
        *(
            FigureSpec("convolve", (256, 256, 256), "float32", {"steps": steps}, distribution="7 points")
            for steps in (1, 8)
        ),
    ],
    "gaussian": [
        FigureSpec("blur", (*size, channels), dtype, options, select_cupy_baseline(size))
        for dtype, channels, options in [
            ("float32", 1, {"sigma": 2}),
            ("uint8", 3, {"sigma": 2}),
            ("uint8", 3, {"radius": 7}),
        ]
        for size in (SQUARE, PRIME_RECTANGLE)
    ],
    "small products": [
        *(
            FigureSpec("matmul", (count, n, n, n), "float32", libraries=CUBLAS)
            for count, n in ((200_000, 8), (200_003, 7), (8192, 64), (8191, 61))
        ),
        *(
            FigureSpec("matmul", (*size, 3, 3), "float32", libraries=CUBLAS, second_shape=(3, 3))
            for size in ((4096, 4096), (4093, 4099))
        ),
    ],
    "stacks": [
        *(FigureSpec("matmul", (count, n, n, n), "float32", libraries=CUBLAS) for count, n in ((256, 512), (251, 509))),
        *(
            FigureSpec("matmul", (n,), "float32", options, CUBLAS)
            for n in (4096, 4093)
            for options in (None, {"transpose_a": True}, {"transpose_b": True})
        ),
    ],
    "elementwise": [
        FigureSpec("gray", ALIGNED, "uint8", libraries=ALL_LIBRARIES, all_variants=True),
        FigureSpec("gray", (8192, 8192, 4), "uint8"),
        FigureSpec("gray", (8192, 8192), "uint16"),
        FigureSpec("add", (2**28,), "float32", libraries=ALL_LIBRARIES, all_variants=True),
        FigureSpec("increment", (256, 512, 512), "float32", libraries=("PyTorch", "CuPy"), all_variants=True),
        *itertools.chain(
            *map(create_elementwise_figures, ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"])
        ),
        *itertools.chain(*map(create_elementwise_figures, ["float16", "float64"])),
    ],
    "transpose": [
        *(
            FigureSpec("transpose", size, "float32", libraries=ALL_LIBRARIES, all_variants=True)
            for size in (ALIGNED, UNALIGNED)
        ),
        *(FigureSpec("transpose", size, "uint8", libraries=ALL_LIBRARIES) for size in (ALIGNED, UNALIGNED)),
        *(
            FigureSpec("transpose", (*size, 3), "uint8", IMAGE_TRANSPOSE, libraries=("PyTorch",))
            for size in (ALIGNED, UNALIGNED)
        ),
        *(FigureSpec("transpose", size, dtype) for dtype in ("uint16", "uint64") for size in (ALIGNED, UNALIGNED)),
        *(FigureSpec("transpose", (*UNALIGNED, channels), "uint8", IMAGE_TRANSPOSE) for channels in (5, 6, 7)),
    ],
    "permute": [
        *(FigureSpec("transpose", size, "float32") for size in ((30_000_001, 3), (3, 30_000_001))),
        FigureSpec("transpose", (9973, 10007, 3), "uint8", {"axes": (2, 0, 1)}, libraries=("PyTorch",)),
        FigureSpec("transpose", (3, 9973, 10007), "uint8", {"axes": (1, 2, 0)}, libraries=("PyTorch",)),
        *(
            FigureSpec("transpose", size, "float32", {"axes": axes}, libraries=("PyTorch",) * (size[0] == 401))
            for size in ((401, 409, 419), (256, 512, 512))
            for axes in list(itertools.permutations(range(3)))[1:]
        ),
        FigureSpec("transpose", (3, 4099, 5501), "float32", {"axes": (2, 1, 0)}),
        FigureSpec("transpose", (40_000_001, 8), "uint8"),
    ],
    "blur": [
        *(
            FigureSpec(
                "blur",
                size,
                "uint8",
                {"radius": radius},
                ("CuPy",) * (size == (*ALIGNED, 1) and radius < 50),
                radius == 1,
            )
            for size in ((*ALIGNED, 1), (*UNALIGNED, 1), (9984, 9984, 3), (9973, 10007, 3))
            for radius in (1, 15, 50)
        ),
        FigureSpec("blur", (8192, 8192, 4), "uint8", {"radius": 15}),
        FigureSpec("blur", (8192, 8192, 3), "uint16", {"radius": 15}),
        FigureSpec("blur", (8192, 8200, 1), "float32", {"radius": 15}),
    ],
    "matmul": [
        FigureSpec("matmul", (4096,), "float32", libraries=CUBLAS, all_variants=True),
        *(FigureSpec("matmul", size, "float32", libraries=CUBLAS) for size in ((8192,), (2048,), *UNALIGNED_PRODUCTS)),
        *(
            FigureSpec("matmul", size, dtype, options, (library,), distribution=distribution, kernel=kernel)
            for dtype, options, library, distribution, kernel in [
                ("float32", None, "cuBLAS", "wide range", None),
                ("int32", None, "CuPy", None, None),
                ("int64", None, "CuPy", None, None),
                ("int32", {"overflow": "wrap"}, "CuPy", "full range", None),
                ("int64", {"overflow": "wrap"}, "CuPy", "full range", None),
                ("float16", None, "cuBLAS", None, None),
                ("float32", {"precision": "tf32"}, "PyTorch", None, None),
                ("float32", {"precision": "bf16"}, "PyTorch", None, None),
                ("float32", None, "cuBLAS", None, "register"),
            ]
            for size in ((4096,), (8192,), *UNALIGNED_PRODUCTS)
        ),
    ],
    "thin": [
        *(
            FigureSpec("matmul", size, "float32", libraries=CUBLAS)
            for size in ((8192, 8192, 1), (1, 8192, 8192), (8191, 8191, 1), (8192, 8192, 32), (32, 8192, 8192))
        ),
        *(
            FigureSpec("matmul", size, dtype, libraries=CUBLAS)
            for dtype in ("float32", "float16", "float64")
            for size in ((64, 100_000, 64), (200, 30_001, 130))
        ),
        *(FigureSpec("matmul", (8192, 8192, 1), dtype, libraries=CUBLAS) for dtype in ("float16", "float64")),
    ],
}
