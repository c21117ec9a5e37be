"""Tests atomic output with real processes, pipes, signals and disk errors."""

import csv
import os
import pty
import resource
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import (
    COMMAND,
    assert_arrays_equal,
    compute_pmpp_gray,
    create_environment,
    generate_random_array,
    load_array,
    run_cli,
    run_cli_subprocess,
)

pytestmark = pytest.mark.usefixtures("working_directory", "execution_mode")


def run_shell(script):
    script = f'cudatool() {{ {shlex.join(COMMAND)} "$@"; }}; set -o pipefail; {script}'
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=create_environment(), timeout=120)


def test_image_is_read_and_written_through_pipes():
    run_cli("gen in.png --size 30x40")
    result = run_shell("cat in.png | cudatool gray - - --format png | cudatool transpose - out.png")
    assert result.returncode == 0, result.stderr
    assert_arrays_equal(load_array("out.png"), compute_pmpp_gray(load_array("in.png")).T)


@pytest.mark.parametrize("size", [4, 600])
def test_broken_pipe_prints_no_error(size):
    result = run_shell(f"cudatool gen - --size {size}x{size} --format npy | cudatool transpose - -q | head -1")
    assert (result.returncode, result.stderr, result.stdout.count(",")) == (0, "", size - 1)


def test_fifos_and_redirections_are_written_in_place():
    result = run_shell(
        "mkfifo out.csv; cudatool transpose <(echo 1,2) out.csv & cat out.csv > all; wait; test -p out.csv; "
        "cudatool transpose <(echo 3) /dev/stdout --format csv >> all; cat all"
    )
    assert result.stdout == "1\n2\n3\n", result.stderr


def run_on_terminal(arguments):
    master_descriptor, slave_descriptor = pty.openpty()
    status = subprocess.run(
        [*COMMAND, *arguments.split()], stdout=slave_descriptor, stderr=slave_descriptor, env=create_environment()
    ).returncode
    os.close(slave_descriptor)
    with os.fdopen(master_descriptor, "rb", buffering=0) as terminal_output:
        return status, terminal_output.read(4096)


def test_terminal_receives_progress_but_no_binary_output():
    run_cli("gen in.png --size 4")
    for target in ("-", "/dev/stdout"):
        status, terminal_output = run_on_terminal(f"gray in.png {target} --format png")
        assert (status, b"terminal" in terminal_output, b"PNG" in terminal_output) == (2, True, False)
    assert b"1 of 1 files" in run_on_terminal("gray --out-dir out in.png")[1]


@pytest.mark.parametrize(
    ("signal_number", "status"),
    [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGQUIT, 131)],
)
def test_signal_during_write_preserves_existing_file(working_directory, signal_number, status):
    np.save("in.npy", generate_random_array((2000, 2000), "f8"))
    Path("out.csv").write_text("old")
    child = subprocess.Popen(
        [*COMMAND, "transpose", "in.npy", "out.csv"],
        env=create_environment(),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal_number == signal.SIGKILL or signal.signal(signal_number, signal.SIG_DFL),
    )
    while not any(path.stat().st_size for path in working_directory.glob(".*tmp")):
        assert child.poll() is None
        time.sleep(0.01)
    child.send_signal(signal_number)
    assert (b"Traceback" in child.communicate()[1], child.returncode) == (False, status)
    assert Path("out.csv").read_text() == "old"
    assert signal_number == signal.SIGKILL or not list(working_directory.glob(".*"))


@pytest.mark.parametrize("name", ["out.npy", "out.png", "out.csv", "out.mtx.gz"])
def test_full_disk_preserves_existing_file(working_directory, name):
    np.save("in.npy", generate_random_array((300, 300), "u1"))
    Path(name).write_text("old")
    result = subprocess.run(
        [*COMMAND, "transpose", "in.npy", name],
        env=create_environment(PYTHONDONTWRITEBYTECODE="1"),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (result.returncode, result.stderr) == (1, f"error: {name}: cannot write: File too large\n")
    assert (Path(name).read_text(), len(list(working_directory.iterdir()))) == ("old", 2)
    assert "No space left" in run_cli(f"transpose in.npy /dev/full --format {name[4:]}", status=1).stderr


def test_read_only_directory_or_file_is_not_overwritten(working_directory):
    Path("in.csv").write_text("1,2")
    Path("locked").mkdir()
    for name in ("locked/out.csv", "read_only.csv"):
        Path(name).write_text("old")
    Path("locked").chmod(0o555)
    Path("read_only.csv").chmod(0o444)
    # Without its capabilities, root is subject to file permissions.
    unprivileged_prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    for name in ("locked/out.csv", "read_only.csv"):
        command = [*unprivileged_prefix, *COMMAND, "transpose", "in.csv", name]
        result = subprocess.run(command, env=create_environment(), capture_output=True, text=True)
        assert (result.returncode, f"{name}: cannot write" in result.stderr) == (1, True), result.stderr
        assert Path(name).read_text() == "old"


def test_lossy_overwrite_of_input_requires_force():
    Path("unlabeled.csv").write_text("1,2\n")
    run_cli("transpose unlabeled.csv unlabeled.csv")
    assert Path("unlabeled.csv").read_text() == "1\n2\n"
    Path("headed.csv").write_text("a,b\n1,2\n")
    Path("link.csv").symlink_to("headed.csv")
    assert "--force" in run_cli("transpose headed.csv link.csv", status=1).stderr
    assert Path("headed.csv").read_text() == "a,b\n1,2\n"
    run_cli("transpose headed.csv headed.csv --force")
    assert Path("headed.csv").read_text() == "1\n2\n"


def test_overwrite_preserves_permissions_and_symlinks():
    Path("real.csv").write_text("old")
    Path("real.csv").chmod(0o640)
    Path("link.csv").symlink_to("real.csv")
    run_cli("transpose - link.csv", stdin="7")
    assert (Path("link.csv").is_symlink(), Path("real.csv").read_text()) == (True, "7\n")
    assert Path("real.csv").stat().st_mode & 0o777 == 0o640


def test_eight_processes_share_a_cache_and_a_log(working_directory, device):
    def run_job(seed):
        return run_cli_subprocess(
            f"add --size 99 --seed {seed} --device {device} --timings log.csv", CUDATOOL_CACHE="cache"
        )

    with ThreadPoolExecutor(8) as pool:
        assert [result.returncode for result in pool.map(run_job, range(8))] == [0] * 8
    with Path("log.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert ({row["verified"] for row in rows}, len({row["options"] for row in rows})) == ({"true"}, 8)
    assert not list(working_directory.glob("cache/*.tmp"))
