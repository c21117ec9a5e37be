"""Times single jobs with and without the server, and with an empty cache, and writes the table into the docs.

python benchmarks/small_jobs.py PHOTOGRAPH.jpg [ROUNDS]
"""

import os
import shutil
import statistics
import sys
import tempfile

import numpy as np
from pages import replace_section
from PIL import Image
from whole_process import CUDATOOL_COMMAND, GRAY_BASELINES, create_array_baselines, time_command

from cudatool.core.threads import get_core_count
from cudatool.execution.device_selection import open_device
from cudatool.tools.bench.output import format_markdown_table


def create_gray_job(title, file_name):
    _, import_statement, call = GRAY_BASELINES["libvips"]
    script = f"{import_statement}; a, b = '{file_name}', 'out/{file_name}'; {call}"
    return title, f"gray {file_name} out/{file_name}", "libvips", script


JOBS = (
    create_gray_job("gray, the photograph's own progressive JPEG", "original.jpg"),
    create_gray_job("gray, that as a baseline JPEG", "baseline.jpg"),
    create_gray_job("gray, a 1920×1080 PNG", "small.png"),
    (
        "matmul, 2048² float32",
        "matmul a.npy b.npy out/out.npy",
        "NumPy",
        create_array_baselines("load('a.npy') @ load('b.npy')")["NumPy"],
    ),
)


def write_inputs(photograph):
    photo = Image.open(shutil.copy(photograph, "original.jpg"))
    photo.save("baseline.jpg", quality=90)
    photo.crop((0, 0, 1920, 1080)).save("small.png")
    for seed, file_name in enumerate("ab"):
        np.save(file_name, np.random.default_rng(seed).standard_normal((2048, 2048), np.float32))


def measure_job(title, arguments, library, script, round_count):
    server_command = [*CUDATOOL_COMMAND, *arguments.split(), "--device", "cuda"]
    standalone_command = ["env", "CUDATOOL_SERVER=off", *server_command]
    cold_cache_seconds = min(
        time_command(["env", f"CUDATOOL_CACHE={tempfile.mkdtemp(dir='.')}", *standalone_command])[0] for _ in range(2)
    )
    time_command(server_command)
    times = [
        [time_command(command)[0] for command in (standalone_command, server_command, [sys.executable, "-c", script])]
        for _ in range(round_count)
    ]
    *cudatool_seconds, baseline_seconds = map(statistics.median, zip(*times, strict=True))
    return [
        title,
        f"{cold_cache_seconds:.2f}",
        *(f"{seconds:.3f}" for seconds in cudatool_seconds),
        f"{library} {baseline_seconds:.3f}",
        f"{baseline_seconds / cudatool_seconds[1]:.2f}",
    ]


def main(photograph, round_count="5"):
    photograph, table_rows = os.path.realpath(photograph), []
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ["XDG_RUNTIME_DIR"] = directory
        write_inputs(photograph)
        time_command([*CUDATOOL_COMMAND, "server", "start", "--idle", "1"])
        for job in JOBS:
            table_rows.append(measure_job(*job, int(round_count)))
            print(*table_rows[-1], sep=" | ", flush=True)
        time_command([*CUDATOOL_COMMAND, "server", "stop"])
    column_names = ["job", "empty cache, s", "alone, s", "served, s", "peer, s", "served, × peer"]
    machine = f"{open_device('cuda').name}, {get_core_count()} cores; "
    machine += f"medians of {round_count}, and the better of two first runs."
    replace_section("small jobs", f"{format_markdown_table(column_names, table_rows)}\n{machine}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
