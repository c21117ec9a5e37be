"""Times the text reader and numpy.loadtxt on well-formed CSV files, and on a tenth of their rows."""

import tempfile
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from cudatool.io.document import ReadOptions
from cudatool.io.reader import read_file

ROUND_COUNT = 7


def measure_read(path, array, number_format):
    np.savetxt(path, array, number_format, ",")
    calls = partial(read_file, str(path), ReadOptions()), partial(np.loadtxt, path, array.dtype, delimiter=",")
    cudatool_seconds, numpy_seconds = np.median(
        [[timeit.timeit(call, number=1) for call in calls] for _ in range(ROUND_COUNT)], axis=0
    )
    tracemalloc.start()
    calls[0]()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return cudatool_seconds, numpy_seconds, peak_bytes


def main():
    generator = np.random.default_rng(0)
    floats, integers = generator.standard_normal((2000, 2000)), generator.integers(0, 100, (2000, 2000))
    print(
        "| values | cudatool, s | loadtxt, s | ratio | time, memory over a tenth of the rows |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as directory:
        for array, number_format in ((floats, "%.18e"), (floats, "%.4f"), (integers, "%d")):
            cudatool_seconds, numpy_seconds, peak_bytes = measure_read(
                Path(directory, "full.csv"), array, number_format
            )
            small_seconds, _, small_peak_bytes = measure_read(Path(directory, "tenth.csv"), array[:200], number_format)
            growth = f"{cudatool_seconds / small_seconds:.1f}×, {peak_bytes / small_peak_bytes:.1f}×"
            times = f"{cudatool_seconds:.3f} | {numpy_seconds:.3f} | {cudatool_seconds / numpy_seconds:.2f}"
            print(f"| `{number_format}` | {times} | {growth} |")


if __name__ == "__main__":
    main()
