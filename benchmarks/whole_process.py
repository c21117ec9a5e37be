"""Times cudatool and baseline libraries from process start to exit, and writes the table into the docs.

    python benchmarks/whole_process.py PHOTOGRAPH [ROUNDS]

Libraries that are not installed are skipped. The files, about 3 GB, are written to the temporary directory.
"""

import importlib.util
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pages import replace_section
from PIL import Image

from cudatool.core.threads import get_core_count
from cudatool.execution.device_selection import open_device
from cudatool.tools.bench.output import format_markdown_table

BATCH_SIZE, DISTINCT_FRAME_COUNT = 300, 15
CUDATOOL_COMMAND = [sys.executable, "-m", "cudatool"]

# For each library: its module, its import statement, and the statement that converts file `a` to the gray file `b`.
GRAY_BASELINES = {
    "Pillow": ("PIL", "from PIL import Image", "Image.open(a).convert('L').save(b)"),
    "OpenCV": ("cv2", "import cv2", "cv2.imwrite(b, cv2.imread(a, cv2.IMREAD_GRAYSCALE))"),
    "libvips": (
        "pyvips",
        "import pyvips",
        "pyvips.Image.new_from_file(a, access='sequential').colourspace('b-w').write_to_file(b)",
    ),
}
POOL_SCRIPT = """
import multiprocessing, os
os.environ['VIPS_CONCURRENCY'] = '1'
{}
def gray(name):
    a, b = 'frames/' + name, 'out/' + name
    {}
with multiprocessing.get_context('fork').Pool(len(os.sched_getaffinity(0))) as pool:
    pool.map(gray, os.listdir('frames'), 1)
"""
CONTEXT_ONLY_SCRIPT = "import numpy, click, pycuda.driver as d; d.init(); c = d.Device(0).retain_primary_context()"


class Job(NamedTuple):
    title: str
    arguments: str
    baseline_scripts: dict
    core_count: int | None = None


def create_gray_baselines(source, names=GRAY_BASELINES):
    return {
        name: f"{import_statement}; a, b = '{source}', 'out/out.png'; {call}"
        for name, (module, import_statement, call) in GRAY_BASELINES.items()
        if name in names and importlib.util.find_spec(module)
    }


def create_array_baselines(expression):
    script = "import {0} as x; load = x.load; x.save('out/out.npy', {1})"
    modules = {"NumPy": "numpy", "CuPy": "cupy"}
    return {
        name: script.format(module, expression) for name, module in modules.items() if importlib.util.find_spec(module)
    }


def create_jobs():
    pool_scripts = {name: POOL_SCRIPT.format(*GRAY_BASELINES[name][1:]) for name in create_gray_baselines("")}
    return [
        Job("gray, the photograph", "gray photo.png out/out.png --device cuda", create_gray_baselines("photo.png")),
        Job(
            "the same, on the CPU alone, with two cores",
            "gray photo.png out/out.png --device cpu",
            create_gray_baselines("photo.png", ("Pillow", "libvips")),
            core_count=2,
        ),
        Job(
            "gray, 1920×1080",
            "gray frames/0.png out/out.png --device cuda",
            create_gray_baselines("frames/0.png") | {"only imports and a context": CONTEXT_ONLY_SCRIPT},
        ),
        Job(f"gray, {BATCH_SIZE} of those in a batch", "gray --out-dir out frames --device cuda", pool_scripts),
        Job(
            "matmul, 8192² float32",
            "matmul a.npy b.npy out/out.npy --device cuda",
            create_array_baselines("load('a.npy') @ load('b.npy')"),
        ),
        Job(
            "transpose, the same",
            "transpose a.npy out/out.npy --device cuda",
            create_array_baselines("x.ascontiguousarray(load('a.npy').T)"),
        ),
        Job(
            "add, the same",
            "add a.npy b.npy out/out.npy --device cuda",
            create_array_baselines("load('a.npy') + load('b.npy')"),
        ),
        Job("--help", "--help", {}),
        Job("--version", "--version", {}),
    ]


def write_inputs(photograph):
    photo = Image.open(photograph).convert("RGB")
    Path("frames").mkdir()

    def write_frames(index):
        left, top = (
            (side - size) * index // DISTINCT_FRAME_COUNT for side, size in zip(photo.size, (1920, 1080), strict=True)
        )
        photo.crop((left, top, left + 1920, top + 1080)).save(f"frames/{index}.png")
        for copy_index in range(index + DISTINCT_FRAME_COUNT, BATCH_SIZE, DISTINCT_FRAME_COUNT):
            shutil.copy(f"frames/{index}.png", f"frames/{copy_index}.png")

    def write_matrix(seed):
        np.save(f"{'ab'[seed]}.npy", np.random.default_rng(seed).standard_normal((8192, 8192), np.float32))

    with ThreadPoolExecutor(get_core_count()) as pool:
        futures = [pool.submit(photo.copy().save, "photo.png"), *(pool.submit(write_matrix, seed) for seed in (0, 1))]
        list(pool.map(write_frames, range(DISTINCT_FRAME_COUNT)))
        for future in futures:
            future.result()
    return photo.size


def time_command(command, core_count=None):
    """Run `command`, and return its wall time in seconds and the bytes that it wrote to `out`."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    affinity_prefix = (
        ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:core_count]))] if core_count else []
    )
    start_time = time.perf_counter()
    result = subprocess.run([*affinity_prefix, *command], capture_output=True, text=True)
    seconds = time.perf_counter() - start_time
    if result.returncode:
        sys.exit(f"{command}: {result.stderr}")
    return seconds, sum(path.stat().st_size for path in Path("out").iterdir())


def measure_job(job, round_count):
    commands = {"cudatool": [*CUDATOOL_COMMAND, *job.arguments.split()]}
    commands |= {name: [sys.executable, "-c", script] for name, script in job.baseline_scripts.items()}
    time_command(commands["cudatool"], job.core_count)  # warms the caches; the median discards a baseline's cold run
    runs = [
        {name: time_command(command, job.core_count) for name, command in commands.items()} for _ in range(round_count)
    ]
    seconds = {name: statistics.median(round_results[name][0] for round_results in runs) for name in commands}

    def format_cell(name):
        size = runs[0][name][1]
        return f"{seconds[name]:.3f}" + (f" ({size / 1e6:,.1f} MB)" if size and "gray" in job.arguments else "")

    return [
        job.title,
        format_cell("cudatool"),
        "; ".join(f"{name} {format_cell(name)}" for name in job.baseline_scripts),
    ]


def main(photograph, round_count="5"):
    photograph, table_rows = Path(photograph).resolve(), []
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        width, height = write_inputs(photograph)
        for job in create_jobs():
            table_rows.append(measure_job(job, int(round_count)))
            print(*table_rows[-1], sep=" | ")
    table = format_markdown_table(["job", "cudatool, s", "peers, s"], table_rows)
    machine = f"{open_device('cuda').name}, {get_core_count()} cores; "
    machine += f"the photograph is {width}×{height}; medians of {round_count}."
    replace_section("whole process", f"{table}\n{machine}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
