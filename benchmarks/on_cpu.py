"""Times operations on `--device cpu` and their NumPy or SciPy equivalents, and writes the table into the docs."""

import os
import time

import numpy as np
import scipy
from pages import replace_section
from scipy import ndimage

import cudatool
from cudatool.tools.bench.output import format_markdown_table

ROUND_COUNT = 21


def create_jobs():
    generator = np.random.default_rng(0)

    def generate_floats(*shape):
        return generator.random(shape, np.float32) + 1

    a, b, row, volume = (
        generate_floats(4096, 4096),
        generate_floats(4096, 4096),
        generate_floats(4096),
        generate_floats(200, 200, 200),
    )
    frame, dark_frame = (generator.integers(0, 2**16, (4096, 4096), np.uint16) for _ in range(2))
    image, plane = generator.integers(0, 256, (2048, 2048, 3), np.uint8), generate_floats(2048, 2048)
    small_filter, large_filter, heat_stencil = (
        generate_floats(3, 3),
        generate_floats(9, 9),
        ndimage.generate_binary_structure(3, 1) / 7,
    )
    stack, x = generate_floats(200_000, 8, 8), generate_floats(8192, 1024)
    return {
        "subtract, 4096² float32": ("subtract", (a, b), {}, lambda: a - b),
        "multiply, by a number": ("multiply", (a, 0.5), {}, lambda: a * 0.5),
        "divide, by a row": ("divide", (a, row), {}, lambda: a / row),
        "subtract, uint16 images": (
            "subtract",
            (frame, dark_frame),
            {"image": True},
            lambda: np.maximum(frame, dark_frame) - dark_frame,
        ),
        "multiply, RGB8 by 1.2": (
            "multiply",
            (image, 1.2),
            {"image": True},
            lambda: np.rint(image * 1.2).clip(0, 255).astype(np.uint8),
        ),
        "convolve, 2048², 3×3": ("convolve", (plane, small_filter), {}, lambda: ndimage.convolve(plane, small_filter)),
        "convolve, 2048², 9×9": ("convolve", (plane, large_filter), {}, lambda: ndimage.convolve(plane, large_filter)),
        "convolve, 200³, 7 points": (
            "convolve",
            (volume, heat_stencil),
            {},
            lambda: ndimage.convolve(volume, heat_stencil),
        ),
        "blur, 2048² float32, sigma 2": ("blur", (plane,), {"sigma": 2}, lambda: ndimage.gaussian_filter(plane, 2)),
        "blur, RGB8, sigma 2": (
            "blur",
            (image,),
            {"sigma": 2},
            lambda: np.rint(ndimage.gaussian_filter(image, (2, 2, 0), output=float)).astype(np.uint8),
        ),
        "matmul, 200,000 of 8×8": ("matmul", (stack, stack), {}, lambda: stack @ stack),
        "matmul, XᵀX of 8192×1024": ("matmul", (x, x), {"transpose_a": True}, lambda: x.T @ x),
    }


def measure_milliseconds(call):
    start_time = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start_time)


def main():
    table_rows = []
    for title, (name, inputs, options, run_baseline) in create_jobs().items():

        def run_cudatool(name=name, inputs=inputs, options=options):
            return getattr(cudatool, name)(*inputs, device="cpu", **options)

        cudatool_ms, baseline_ms = np.median(
            [[measure_milliseconds(run_cudatool), measure_milliseconds(run_baseline)] for _ in range(ROUND_COUNT)],
            axis=0,
        )
        table_rows.append([title, f"{cudatool_ms:.1f}", f"{baseline_ms:.1f}", f"{baseline_ms / cudatool_ms:.2f}"])
    print(table := format_markdown_table(["job", "cudatool, ms", "NumPy or SciPy, ms", "× their speed"], table_rows))
    machine = f"{os.cpu_count()} cores; NumPy {np.__version__}, SciPy {scipy.__version__}; medians of {ROUND_COUNT}."
    replace_section("cpu", f"{table}\n{machine}\n")


if __name__ == "__main__":
    main()
