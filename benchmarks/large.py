"""Runs jobs far larger than `--max-memory`, checks them, and writes the table into the docs.

The files, 24 GiB at most, are written to the temporary directory.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from pages import replace_section

from cudatool.tools.bench.output import format_markdown_table

ROW_COUNT, WIDE_COLUMN_COUNT = 32768, 65536
BAND_ROWS = 1024
SAMPLE_INDICES = np.r_[0, np.random.default_rng(0).integers(0, ROW_COUNT, 30), ROW_COUNT - 1]


def write_matrix(path, cols, seed):
    """Write one random band repeatedly with different rotations, which is much faster than generating each band."""
    band = np.random.default_rng(seed).standard_normal(BAND_ROWS * cols, np.float32)
    with Path(path).open("wb") as stream:
        np.lib.format.write_array_header_1_0(
            stream, {"descr": "<f4", "fortran_order": False, "shape": (ROW_COUNT, cols)}
        )
        for start_row in range(0, ROW_COUNT, BAND_ROWS):
            stream.writelines((band[start_row * 3 :].data, band[: start_row * 3].data))


def get_private_rss_bytes(pid):
    """Return the resident set size, excluding the mapped pages of the .npy files."""
    mappings = re.split(r"\n(?=[0-9a-f]+-[0-9a-f]+ )", Path(f"/proc/{pid}/smaps").read_text())
    sizes = (re.search(r"\nRss:\s*(\d+)", mapping) for mapping in mappings if ".npy" not in mapping.partition("\n")[0])
    return 1024 * sum(int(size[1]) for size in sizes if size)


def measure_job(arguments):
    command = [sys.executable, "-m", "cudatool", *f"{arguments} --device cuda --max-memory 1G --json -q".split()]
    start_time, peak_bytes = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(OSError):
                peak_bytes = max(peak_bytes, get_private_rss_bytes(process.pid))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
        seconds, record = time.perf_counter() - start_time, json.loads(process.stdout.read())
    if record["status"] != "done":
        sys.exit(record["error"])
    job = f"{record['op']}, {'×'.join(map(str, record['inputs'][0]['shape']))} float32"
    table_row = [
        job,
        str(record["options"]["pieces"]),
        f"{seconds:.1f}",
        f"{record['ms']['kernel']:,.0f}",
        f"{peak_bytes / 2**20:.0f}",
    ]
    print(*table_row, record["ms"], sep=" | ")
    return table_row, record["device_name"]


def load_mapped(path):
    return np.load(path, mmap_mode="r")


def check_add():
    np.testing.assert_array_equal(
        load_mapped("out.npy")[SAMPLE_INDICES],
        load_mapped("a.npy")[SAMPLE_INDICES] + load_mapped("b.npy")[SAMPLE_INDICES],
    )


def check_transpose():
    np.testing.assert_array_equal(
        load_mapped("out.npy")[2 * SAMPLE_INDICES, ::97], load_mapped("a.npy")[::97, 2 * SAMPLE_INDICES].T
    )


def check_matmul():
    a, b = load_mapped("a.npy")[SAMPLE_INDICES].astype(float), load_mapped("b.npy")[:, SAMPLE_INDICES].astype(float)
    np.testing.assert_array_less(
        abs(load_mapped("out.npy")[np.ix_(SAMPLE_INDICES, SAMPLE_INDICES)] - a @ b), 2**-20 * abs(a) @ abs(b)
    )


def main():
    table_rows = []
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor() as pool:
        os.chdir(directory)
        for cols, checks in (
            (WIDE_COLUMN_COUNT, {"add a.npy b.npy": check_add, "transpose a.npy": check_transpose}),
            (ROW_COUNT, {"matmul a.npy b.npy": check_matmul}),
        ):
            list(pool.map(write_matrix, ("a.npy", "b.npy"), (cols, cols), (0, 1)))
            for job, check in checks.items():
                table_row, gpu_name = measure_job(f"{job} out.npy")
                check()
                table_rows.append(table_row)
                Path("out.npy").unlink()
    table = format_markdown_table(["job", "chunks", "whole process, s", "kernels, ms", "own memory, MiB"], table_rows)
    replace_section("large", f"{table}\n{gpu_name}; one run each.\n")


if __name__ == "__main__":
    main()
