"""Tests that every output of a stopped batch has a record, whatever stopped it."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from PIL import Image
from support import COMMAND, create_environment, generate_random_array, run_cli

from cudatool.batch.cancellation import Cancellation
from cudatool.core.errors import UsageError
from cudatool.execution.file_job import FileJob

pytestmark = pytest.mark.usefixtures("working_directory")

FILE_COUNT = 400
MODES = {
    "serial": "--jobs 1 --device cpu",
    "threads": f"--jobs {FILE_COUNT // 4 + 1} --device sim",
    "processes": "--jobs 3 --device cpu",
    "device requests": "--jobs 3 --device sim",
    "jobs in the parent": "--jobs 3 --device sim --format tif --verify",
}
BATCH = "transpose --out-dir out in --timings log.jsonl --json"


def create_inputs(count=FILE_COUNT):
    Path("in").mkdir()
    for index in range(count):
        Image.fromarray(generate_random_array((16, 16), "u1", index)).save(f"in/{index:03}.png")


def reset_signals():
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def start_batch(options, **streams):
    command = [*COMMAND, *BATCH.split(), *options.split()]
    with subprocess.Popen(
        command, env=create_environment(), start_new_session=True, preexec_fn=reset_signals, **streams
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def assert_outputs_match_records(max_count=FILE_COUNT - 1):
    records = [json.loads(line) for line in Path("log.jsonl").read_text().splitlines()]
    # A signal to the process group also ends the simulator's child processes, whose jobs then fail.
    recorded_paths = [record["output"]["path"] for record in records if record["status"] == "done"]
    assert recorded_paths == [str(path) for path in sorted(Path("out").iterdir())]
    assert 0 < len(recorded_paths) <= max_count
    return records


@pytest.mark.usefixtures("execution_mode")
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("number", "send_signal"), [(signal.SIGHUP, os.killpg), (signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)]
)
def test_outputs_have_records_after_a_signal(mode, number, send_signal):
    create_inputs()
    if mode == "jobs in the parent":  # the parent's threads run the jobs on .npy inputs
        run_cli("convert in/001.png 001.npy")
        for index in range(1, FILE_COUNT):
            Path(f"in/{index:03}.png").unlink()
            Path(f"in/{index:03}.npy").hardlink_to("001.npy")
    # Until stdout is read, the pipe's capacity keeps the batch from finishing.
    with start_batch(MODES[mode], stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0, pipesize=4096) as process:
        first_line = process.stdout.readline()
        send_signal(process.pid, number)
        stdout, stderr = process.communicate(timeout=120)
    assert (process.returncode, b"Traceback" in stderr) == (128 + number, False)
    records = assert_outputs_match_records(FILE_COUNT if mode == "threads" else FILE_COUNT - 1)
    assert [json.loads(line) for line in (first_line + stdout).splitlines()] == records


@pytest.mark.parametrize("mode", ["serial", "processes", "device requests"])
def test_outputs_have_records_after_the_terminal_is_closed(mode):
    create_inputs()
    controller, terminal = pty.openpty()
    with start_batch(MODES[mode], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with os.fdopen(controller, "rb", buffering=0) as stream:
            stream.readline()
        assert process.wait(120) == 1
    assert_outputs_match_records()


@pytest.mark.parametrize("jobs", [1, 2, 8])
def test_outputs_have_records_after_a_fatal_error(monkeypatch, jobs):
    def run_job(job, *arguments):
        if job.inputs[0] == "in/001.png":
            raise UsageError("invalid option")
        original_run(job, *arguments)

    original_run = FileJob.run
    monkeypatch.setattr(FileJob, "run", run_job)
    create_inputs(20)
    assert "invalid option" in run_cli(f"{BATCH} --jobs {jobs}", status=2).stderr
    assert_outputs_match_records(19)


@pytest.mark.parametrize(("is_written", "expected_count"), [(False, 2), (True, 3)])
def test_interrupted_job_has_a_record_only_after_the_rename(monkeypatch, is_written, expected_count):
    def run_job(job, *arguments):
        is_interrupted = job.inputs[0] == "in/002.png"
        if is_written or not is_interrupted:
            original_run(job, *arguments)
        if is_interrupted:
            signal.raise_signal(signal.SIGINT)

    original_run = FileJob.run
    monkeypatch.setattr(FileJob, "run", run_job)
    create_inputs(5)
    with install_interrupt_handler():
        run_cli(f"{BATCH} --jobs 1", status=130)
    assert len(assert_outputs_match_records()) == expected_count


@contextmanager
def install_interrupt_handler():
    """A background shell starts pytest with SIGINT ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


def test_a_duplicate_signal_is_deferred_and_a_later_one_is_not(monkeypatch):
    deferred_times = []
    with install_interrupt_handler(), pytest.raises(KeyboardInterrupt), Cancellation().defer_signals():
        for now in (10.0, 10.5, 12.0):
            monkeypatch.setattr("cudatool.batch.cancellation.time.monotonic", lambda now=now: now)
            signal.raise_signal(signal.SIGINT)
            deferred_times.append(now)
    assert deferred_times == [10.0, 10.5]
