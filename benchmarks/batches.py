"""Times `gray` batches in each format against a pool of OpenCV processes, and writes the table into the docs.

python benchmarks/batches.py PHOTOGRAPH cuda|cpu [ROUNDS]
"""

import os
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pages import replace_section
from PIL import Image
from whole_process import CUDATOOL_COMMAND, DISTINCT_FRAME_COUNT, POOL_SCRIPT, time_command

from cudatool.backends.cuda import libcuda
from cudatool.core.threads import get_core_count
from cudatool.tools.bench.output import format_markdown_table

SAVE_OPTIONS = {"jpg": {"quality": 90}, "png": {}, "tif": {"compression": "tiff_lzw"}, "webp": {"quality": 90}}
MAX_SECONDS = 60  # no further round of a batch starts after this time
CPU_OPTIONS, GPU_OPTIONS = "--device cpu", "--device cuda"
BATCHES = {
    "cpu": [(800, suffix, [CPU_OPTIONS]) for suffix in SAVE_OPTIONS],
    "cuda": [
        *((800, suffix, [GPU_OPTIONS, CPU_OPTIONS]) for suffix in SAVE_OPTIONS),
        (3000, "jpg", [f"{GPU_OPTIONS} --codec gpu"]),
    ],
}
# OpenCV's WebP is lossless unless a quality is specified.
OPENCV_CODE = "cv2.imwrite(b, cv2.imread(a, cv2.IMREAD_GRAYSCALE), [cv2.IMWRITE_WEBP_QUALITY, 95] * b.endswith('webp'))"
BASELINE_COMMAND = [sys.executable, "-c", POOL_SCRIPT.format("import cv2; cv2.setNumThreads(1)", OPENCV_CODE)]


def write_frames(photo, suffix, count):
    def write_frame(index):
        left, top = (
            (side - size) * index // DISTINCT_FRAME_COUNT for side, size in zip(photo.size, (1920, 1080), strict=True)
        )
        photo.crop((left, top, left + 1920, top + 1080)).save(f"frames/{index}.{suffix}", **SAVE_OPTIONS[suffix])
        for link_index in range(index + DISTINCT_FRAME_COUNT, count, DISTINCT_FRAME_COUNT):
            os.link(f"frames/{index}.{suffix}", f"frames/{link_index}.{suffix}")

    shutil.rmtree("frames", ignore_errors=True)
    Path("frames").mkdir()
    with ThreadPoolExecutor(get_core_count()) as pool:
        list(pool.map(write_frame, range(DISTINCT_FRAME_COUNT)))


def main(photograph, device, rounds="3"):
    libcuda.initialize_driver()
    photo, rows = Image.open(photograph).convert("RGB"), []
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        for count, suffix, variants in BATCHES[device]:
            write_frames(photo, suffix, count)
            time_command(
                [*CUDATOOL_COMMAND, "gray", f"frames/0.{suffix}", f"out/0.{suffix}", *variants[0].split()]
            )  # fills the caches
            batch_command = [*CUDATOOL_COMMAND, "gray", "--out-dir", "out", "frames"]
            commands = [BASELINE_COMMAND, *([*batch_command, *variant.split()] for variant in variants)]
            times = []
            while len(times) < int(rounds) and sum(map(sum, times)) < MAX_SECONDS:
                times.append([time_command(command)[0] for command in commands])
            baseline, *cudatool_seconds = map(statistics.median, zip(*times, strict=True))
            for variant, seconds in zip(variants, cudatool_seconds, strict=True):
                figures = (f"{value:.2f}" for value in (seconds, baseline, baseline / seconds))
                rows.append([f"{count:,} .{suffix}", variant, *figures])
                print(*rows[-1], sep=" | ", flush=True)
            write_table(rows, device, rounds)


def write_table(rows, device, rounds):
    header = ["files", "with", "cudatool, s", "OpenCV, s", "× OpenCV"]
    gpu = "No GPU" if device == "cpu" else libcuda.list_gpus()[0].name
    caption = (
        f"{gpu}, {get_core_count()} cores; medians of {rounds} rounds, or of those that began within {MAX_SECONDS} s."
    )
    replace_section(f"batches on {device}", f"{format_markdown_table(header, rows)}\n{caption}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
