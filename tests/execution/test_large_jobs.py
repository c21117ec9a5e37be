"""Jobs that stream from file to file: memory use, progress output and SIGINT."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    COMMAND,
    assert_arrays_equal,
    assert_product,
    create_environment,
    generate_random_array,
    run_cli,
    run_cli_json,
)

from cudatool.core.errors import InputError
from cudatool.execution import transfer
from cudatool.io.arrays import mapped, npy
from cudatool.io.document import ReadOptions
from cudatool.io.reader import read_file


@pytest.fixture
def low_size_thresholds(working_directory, monkeypatch):
    monkeypatch.setattr(npy, "MIN_MAPPED_BYTES", 1)
    monkeypatch.setattr(mapped, "_MIN_READ_BYTES", 32)
    monkeypatch.setattr(transfer, "MAX_DIRECT_BYTES", 0)
    monkeypatch.setattr(transfer, "STAGING_BYTES", 400)


@pytest.mark.parametrize("layout", ["<f4 C", ">f4 C", "<f4 F"])
@pytest.mark.parametrize("limit", ["", "--max-memory 6K"])
def test_streamed_npy_jobs_match_numpy(low_size_thresholds, any_device, layout, limit):
    (dtype, order), a, b = (
        layout.split(),
        generate_random_array((41, 37), "f4"),
        generate_random_array((41, 37), "f4", 1),
    )
    for name, array in {"a": a, "b": b, "bt": b.T, "v": b[0]}.items():
        np.save(name, np.asarray(array, dtype, order=order))

    def run_job(command_line):
        record = run_cli_json(f"{command_line} out.npy --device {any_device} {limit}")
        assert ("pieces" in record["options"]) == bool(limit and any_device != "cpu")
        assert sum(record["ms"].values()) <= 2 * record["ms"]["total"]
        return np.load("out.npy")

    assert_arrays_equal(run_job("add a.npy b.npy"), a + b)
    assert_arrays_equal(run_job("transpose a.npy"), a.T.copy())
    assert_product(run_job("matmul a.npy bt.npy"), a, b.T)
    assert_product(run_job("matmul a.npy v.npy"), a, b[0])
    assert_arrays_equal(run_job("increment a.npy --dtype float64"), a.astype("f8") + 1)


def test_streamed_job_can_overwrite_its_input(low_size_thresholds):
    np.save("a.npy", a := generate_random_array((41, 37), "i4"))
    run_cli("transpose a.npy a.npy --device sim --max-memory 4K")
    assert_arrays_equal(np.load("a.npy"), a.T.copy())


def test_failure_in_last_chunk_preserves_existing_output(low_size_thresholds, working_directory):
    np.save("a.npy", np.r_[np.zeros(5000), 255].astype("u1"))
    Path("out.npy").write_text("old")
    run_cli("increment a.npy out.npy --device sim --max-memory 2K", status=1)
    assert (Path("out.npy").read_text(), list(working_directory.glob(".*"))) == ("old", [])


def test_truncated_mapped_file_raises_input_error(low_size_thresholds):
    np.save("a.npy", np.ones(9000))
    array = read_file("a.npy", ReadOptions(use_mmap=True)).array
    os.truncate("a.npy", 5000)
    with pytest.raises(InputError, match=r"a\.npy: it was truncated"):
        mapped.copy_array(np.empty(9000), array)


@pytest.mark.parametrize("size", ["0", "-1G", "lots", "1X", "0.1"])
def test_invalid_max_memory_is_rejected(working_directory, size):
    assert "such as 512M" in run_cli(f"add --max-memory={size}", status=2).stderr


def measure_peak_heap_mib(command_line):
    """Run the command and return its peak heap use: Python objects and NumPy arrays, but not mapped files."""
    script = f"""
import sys, tracemalloc
from cudatool.cli.main import main
tracemalloc.start()
try:
    main({command_line.split()})
finally:
    print(tracemalloc.get_traced_memory()[1] / 2**20)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=create_environment())
    assert result.returncode == 0, result.stderr
    return float(result.stdout)


def test_large_files_are_not_loaded_into_memory(working_directory):
    np.lib.format.open_memmap("a.npy", "w+", "f8", (2048, 8192))  # 128 MiB
    assert measure_peak_heap_mib("add a.npy a.npy out.npy --device sim --max-memory 100M") < 40


def test_batch_memory_does_not_grow_with_file_count(working_directory):
    for count in (20, 300):
        Path(f"in{count}").mkdir()
        for index in range(count):
            np.save(f"in{count}/{index}.npy", np.zeros((200, 300, 3), "u1"))
    small_batch_mib, large_batch_mib = (
        measure_peak_heap_mib(f"gray --out-dir out in{count} --jobs 2") for count in (20, 300)
    )
    assert large_batch_mib < small_batch_mib + 2  # Retaining the results would add 16 MiB.


@pytest.mark.parametrize("files", ["in/a.npy out/a.npy", "--out-dir out in --jobs 2"])
def test_long_job_shows_progress_and_stops_on_sigint(working_directory, files):
    Path("in").mkdir(), Path("out").mkdir()
    np.save("in/a.npy", np.zeros(1 << 23, "u1"))
    master_fd, slave_fd = pty.openpty()
    child = subprocess.Popen(
        [*COMMAND, "increment", *files.split(), "--device", "sim", "--max-memory", "200"],  # This would take an hour.
        env=create_environment(),
        stderr=slave_fd,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    os.close(slave_fd)
    try:
        if "--out-dir" not in files:
            assert re.search(rb"increment: 0% of [\d,]+ chunks", os.read(master_fd, 999))
        while not list(working_directory.glob("out/.*")):
            assert child.poll() is None
            time.sleep(0.01)
        child.send_signal(signal.SIGINT)
        assert (child.wait(60), list(Path("out").iterdir())) == (130, [])
    finally:
        child.kill()
        os.close(master_fd)
