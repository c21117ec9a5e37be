"""Measures the simulator's start-up time and its run time on a large program, and writes the table into the docs."""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pages import replace_section

from cudatool.tools.bench.output import format_markdown_table

PROGRAM = Path(__file__).with_name("tiled_product.cu")


def time_cli(cache_directory, *arguments):
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "cudatool", *map(str, arguments)]
    subprocess.run(command, env=os.environ | {"CUDATOOL_CACHE": cache_directory}, check=True, capture_output=True)
    return time.perf_counter() - start_time


def main():
    with tempfile.TemporaryDirectory() as cache_directory:

        def time_program(size, *command_prefix, tag=0):
            return time_cli(
                cache_directory, *command_prefix, "run", PROGRAM, "--device", "sim", f"-DTAG={tag}", "--", size
            )

        jobs = {
            "the very first run, which also builds the simulator": lambda round_index: (
                time_program(16) if not round_index else None
            ),
            "a program of 100 lines, just edited": lambda round_index: time_program(16, tag=round_index + 1),
            "the same, unchanged": lambda round_index: time_program(16),
            "its tiled 512³ product, with all checks": lambda round_index: time_program(512),
            "that product, profiled": lambda round_index: time_program(512, "profile"),
            "profile matmul, sampled": lambda round_index: time_cli(cache_directory, "profile", "matmul"),
            "profile transpose --kernel naive, sampled": lambda round_index: time_cli(
                cache_directory, "profile", "transpose", "--kernel", "naive"
            ),
        }
        table_rows = [
            [name, f"{statistics.median(filter(None, map(job, range(3)))):.2f}"] for name, job in jobs.items()
        ]
    table = format_markdown_table(["whole command", "seconds"], table_rows)
    cpu_model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    compiler_version = subprocess.run(["g++", "-dumpfullversion"], capture_output=True, text=True).stdout.strip()
    print(table)
    machine = f"{cpu_model[1] if cpu_model else platform.machine()}, {os.cpu_count()} cores; g++ {compiler_version}"
    replace_section("simulator", f"{table}\n{machine}; medians of 3, by `benchmarks/simulator.py`.\n", "simulator.md")


if __name__ == "__main__":
    main()
