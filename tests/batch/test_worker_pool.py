"""Tests that a long batch, which runs in worker processes, behaves like one that runs in threads."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image
from support import (
    COMMAND,
    assert_arrays_equal,
    compute_pmpp_gray,
    create_environment,
    generate_random_array,
    load_array,
    run_cli,
)

import cudatool
from cudatool.cli.main import main
from cudatool.execution.file_job import FileJob

pytestmark = pytest.mark.usefixtures("working_directory", "execution_mode")


def test_workers_deliver_records_warnings_and_errors_in_order(any_device):
    Path("in").mkdir()
    for seed in range(20):
        Image.fromarray(generate_random_array((5, 7, 3), "u1", seed)).save(f"in/{seed:02}.png")
    Path("in/07.png").write_bytes(b"\x89PNG cut")
    result = run_cli(f"gray --out-dir out in --jobs 2 --json --weights 0.21,0.72,0.08 --device {any_device}", status=1)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record["inputs"][0]["path"] for record in records] == [f"in/{seed:02}.png" for seed in range(20)]
    assert [result.stderr.count(part) for part in ("warning: --weights", "error: in/07.png", "19 done")] == [1, 1, 1]
    assert {record["device"] for record in records} == {any_device, None}
    run_cli(f"gray --out-dir out in --jobs 2 --device {any_device}", status=1)
    assert_arrays_equal(load_array("out/19.png"), compute_pmpp_gray(load_array("in/19.png")))
    assert "--weights" in run_cli("gray --out-dir out in --jobs 2 --weights no", status=2).stderr


@pytest.mark.parametrize(
    "command",
    ["transpose", "blur --dtype float32 --image", "subtract --with in/0.png", "multiply --with 9 --overflow error"],
)
def test_device_requests_match_a_serial_batch(device, command):
    Path("in").mkdir()
    for seed in range(8):
        cudatool.write(
            f"in/{seed}.png", generate_random_array((9, 7, 4 - seed % 2 * ("with" not in command)), "u2", seed) >> seed
        )
    cudatool.write("in/values.npy", generate_random_array((9, 7, 4), "u2") >> 9)

    def run_batch(jobs):
        shutil.rmtree("out", ignore_errors=True)
        options = f"--out-dir out in --format tif --json --device {device} --jobs {jobs}"
        result = run_cli(f"{command} {options}", status=int("error" in command))
        records = [
            json.loads(record) | dict.fromkeys(("time", "ms", "gb_per_s", "gflop_per_s"))
            for record in result.stdout.splitlines()
        ]
        return (
            records,
            sorted(result.stderr.splitlines()),
            {path.name: path.read_bytes() for path in Path("out").iterdir()},
        )

    assert run_batch(2) == run_batch(1)


@pytest.mark.parametrize("command", ["gray", "add --with 0.5 --dtype float64"])
def test_arrays_larger_than_the_shared_buffer_run_in_the_parent(monkeypatch, command):
    """The first command has inputs that do not fit, and the second also has results that do not."""
    monkeypatch.setattr("cudatool.batch.protocol.SHARED_BUFFER_BYTES", 200)
    Path("in").mkdir()
    for seed in range(8):
        cudatool.write(f"in/{seed}.tif", generate_random_array((5 + seed, 7, 3), "u1", seed))
    for jobs in (1, 2):
        assert "8 done" in run_cli(f"{command} --out-dir out{jobs} in --device sim --jobs {jobs}").stderr
    for seed in range(8):
        assert_arrays_equal(load_array(f"out2/{seed}.tif"), load_array(f"out1/{seed}.tif"))


def test_unexpected_error_in_a_worker_is_raised_in_the_parent(monkeypatch):
    monkeypatch.setattr(FileJob, "run", lambda *arguments: 1 / 0)
    Path("in").mkdir()
    for index in range(8):
        Image.new("L", (2, 1)).save(f"in/{index}.png")
    result = CliRunner().invoke(main, "transpose --out-dir out in --device cpu --jobs 2")
    assert isinstance(result.exception, ZeroDivisionError)


def test_many_workers_fit_under_an_address_space_limit():
    Path("in").mkdir()
    for index in range(128):
        Image.new("L", (2, 1)).save(f"in/{index}.png")
    result = subprocess.run(
        [*COMMAND, "transpose", "--out-dir", "out", "--jobs", "32", "--device", "cpu", "in"],
        capture_output=True,
        env=create_environment() | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500 << 20, 500 << 20)),
    )
    assert (result.returncode, result.stderr) == (0, b"128 done, 0 skipped, 0 failed\n")


def find_reader_pids(fifo):
    def has_fifo_open(process):
        try:
            return any(link.readlink().name == fifo for link in process.glob("fd/*"))
        except OSError:
            return False

    pids = [int(process.name) for process in Path("/proc").glob("[0-9]*") if has_fifo_open(process)]
    return [pid for pid in pids if pid != os.getpid()]


@pytest.mark.parametrize(
    ("signal_target", "number", "status"),
    [("command", signal.SIGINT, 130), ("command", signal.SIGKILL, -9), ("worker", signal.SIGKILL, 1)],
)
@pytest.mark.parametrize("device_name", ["cpu", "sim"])
def test_no_worker_outlives_the_command(tmp_path, device_name, signal_target, number, status):
    names = [f"{index}.png" for index in range(8)]
    for name in names:
        Image.new("L", (2, 1)).save(name)
    os.mkfifo(fifo := f"{tmp_path.name}-{os.getpid()}.png")
    with (
        subprocess.Popen(
            [*COMMAND, "transpose", "--out-dir", "out", "--jobs", "2", "--device", device_name, fifo, *names],
            stderr=subprocess.PIPE,
            env=create_environment(),
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as command,
        Path(fifo).open("w"),
    ):
        while not (reader_pids := find_reader_pids(fifo)):
            time.sleep(0.02)
        assert reader_pids != [command.pid]
        os.kill(command.pid if signal_target == "command" else reader_pids[0], number)
        stderr = command.communicate(timeout=30)[1]  # waits for every process that inherited stderr
        assert (command.returncode, b"Traceback" in stderr, find_reader_pids(fifo)) == (status, False, [])
    assert (b"a worker was killed" in stderr) == (signal_target == "worker")
