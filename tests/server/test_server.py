"""A command gives the same results with and without the server, and never blocks on a busy server."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, create_environment, run_cli, run_cli_subprocess

from cudatool.server.loop import has_leaked_threads

pytestmark = pytest.mark.usefixtures("server")


def run_shell(script, **variables):
    script = f'cudatool() {{ {shlex.join(COMMAND)} "$@"; }}; export -f cudatool; {script}'
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", script], capture_output=True, timeout=100, env=create_environment(**variables)
    )


def get_server_state():
    return json.loads(run_cli_subprocess("server status --json").stdout)


def is_served(script="cudatool add --size 3 --json"):
    return json.loads(run_shell(script).stdout)["options"].get("server", False)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start_blocked_job():
    """Start a job in the server that blocks on stdin, and return the client process."""
    Path("out.csv").write_text("old")
    pid = get_server_state()["pid"]  # Query first, because `server status` could take the job lock from the client.
    client = subprocess.Popen(
        [*COMMAND, "transpose", "-", "out.csv"], stdin=subprocess.PIPE, stderr=subprocess.PIPE, env=create_environment()
    )
    wait_until(lambda: Path(f"/proc/{pid}/fd/0").readlink().name.startswith("pipe"))
    return client


@pytest.mark.parametrize(
    "script",
    [
        "cudatool gray in.png - --format png",
        "cat in.png | cudatool blur - - --format png | cudatool gray - - --format png | cudatool transpose -",
        "mkdir -p sub; cd sub; umask 027; rm -f ü.npy; cudatool transpose ../in.png ü.npy; stat -c %a ü.npy; cat ü.npy",
        "cudatool gray missing.png out.png",
        "cudatool gray --nonsense",
        "COLUMNS=60 cudatool blur --help",
        "cudatool diff in.png <(cudatool increment in.png - --format png -q)",
        "CUDATOOL_DEVICE=sim cudatool matmul --size 3 --print",
        "cudatool gray in.png - --format csv -q | head -c 9",
        "printf 'a,é\\n1,2' | PYTHONIOENCODING=ascii cudatool transpose -",
        "(ulimit -f 1; cudatool transpose in.png big.npy)",
        "cudatool gray in.png /dev/stdout --format pgm -q",
    ],
)
def test_served_and_local_commands_match_in_output_and_exit_status(script):
    run_cli("gen in.png --size 62x76")
    served, local = run_shell(script), run_shell(script, CUDATOOL_SERVER="off")
    messages = [sorted(re.sub(rb"  (ms|speed) .*", b"", result.stderr).splitlines()) for result in (served, local)]
    assert (served.returncode, served.stdout, messages[0]) == (local.returncode, local.stdout, messages[1])


def test_record_marks_jobs_run_by_server():
    assert [is_served(), is_served()] == [True, True]
    assert not is_served("CUDATOOL_SERVER=off cudatool add --size 3 --json")
    assert get_server_state()["jobs"] == 2


@pytest.mark.parametrize(
    "script",
    [
        "CUDA_VISIBLE_DEVICES=7 cudatool add --size 3 --json",
        "ulimit -v 9000000; cudatool add --size 3 --json",
        "cudatool kernels add --show naive > k.cu; cudatool add --size 3 --json --source=k.cu --device sim",
    ],
)
def test_different_fingerprint_or_user_kernel_runs_locally(script):
    assert not is_served(script)


def test_only_threads_that_outlive_timeout_count_as_leaked():
    initial_threads, stop_event = set(threading.enumerate()), threading.Event()
    threading.Thread(target=stop_event.wait, args=(30,)).start()
    assert has_leaked_threads(initial_threads)
    threading.Timer(0.01, stop_event.set).start()
    assert not has_leaked_threads(initial_threads)


def test_served_job_detects_terminal_stdout():
    master_fd, slave_fd = pty.openpty()
    result = subprocess.run(
        [*COMMAND, "gen", "-", "--size", "2", "--format", "npy"],
        stdout=slave_fd,
        stderr=subprocess.PIPE,
        env=create_environment(),
    )
    os.close(master_fd), os.close(slave_fd)
    assert (result.returncode, b"terminal" in result.stderr, get_server_state()["jobs"]) == (2, True, 1)


def test_concurrent_commands_each_run_exactly_once():
    for index in range(12):
        np.save(f"{index}.npy", [index])
    assert run_shell("ls *.npy | xargs -P 32 -I{} bash -c 'cudatool increment {} {} -q'").returncode == 0
    assert [np.load(f"{index}.npy")[0] for index in range(12)] == [*range(1, 13)]


@pytest.mark.parametrize(
    ("signal_number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_client_signal_cancels_job_without_stopping_server(signal_number, status):
    with start_blocked_job() as client:
        assert not is_served()  # The server is busy.
        client.send_signal(signal_number)
        assert (client.wait(30), b"interrupted" in client.stderr.read()) == (status, signal_number == signal.SIGINT)
    assert (Path("out.csv").read_text(), is_served()) == ("old", True)


def test_killed_server_fails_job_and_can_restart():
    with start_blocked_job() as client:
        os.kill(get_server_state()["pid"], signal.SIGKILL)
        assert (client.wait(30), b"server exited" in client.stderr.read()) == (1, True)
    assert (Path("out.csv").read_text(), is_served(), get_server_state()["running"]) == ("old", False, False)
    assert (run_cli_subprocess("server start").returncode, is_served()) == (0, True)


def test_unresponsive_server_is_bypassed_and_never_runs_job():
    np.save("a.npy", [0])
    os.kill(pid := get_server_state()["pid"], signal.SIGSTOP)
    try:
        assert run_shell("cudatool increment a.npy a.npy | cat").returncode == 0
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (is_served(), np.load("a.npy")[0], get_server_state()["jobs"]) == (True, 1, 1)


def test_sigterm_waits_for_running_job():
    with start_blocked_job() as client:
        os.kill(get_server_state()["pid"], signal.SIGTERM)
        client.communicate(b"1,2")
    assert (client.returncode, Path("out.csv").read_text()) == (0, "1\n2\n")
    wait_until(lambda: not get_server_state()["running"])


def test_concurrent_starts_all_succeed_and_share_one_server():
    run_cli_subprocess("server stop")
    start_processes = [
        subprocess.Popen(
            [*COMMAND, "server", "start", "--idle", "2"], stderr=subprocess.PIPE, text=True, env=create_environment()
        )
        for _ in range(3)
    ]
    messages = sorted(start_process.communicate(timeout=120)[1] for start_process in start_processes)
    assert [start_process.returncode for start_process in start_processes] == [0, 0, 0]
    assert messages[2].startswith("The server is ready")
    assert messages[:2] == [f"The server is already running as process {get_server_state()['pid']}.\n"] * 2
    assert is_served()


def test_server_exits_after_idle_timeout():
    run_cli_subprocess("server stop")
    assert run_cli_subprocess("server start --idle 0.02").returncode == 0
    wait_until(lambda: run_cli_subprocess("server status").returncode == 1)
    assert not [*Path(get_server_state()["folder"]).glob("*.socket")]


def test_server_is_per_installation_and_exits_on_source_change():
    copy_command = (
        f"cp -r {shlex.quote(str(Path(create_environment()['PYTHONPATH'].split(os.pathsep)[0], 'cudatool')))} . && "
    )
    try:
        assert not is_served(copy_command + "cudatool add --size 3 --json")
        assert is_served("cudatool server start; cudatool add --size 3 --json")
        assert not is_served("touch cudatool/core/errors.py; cudatool add --size 3 --json")
        wait_until(lambda: not get_server_state()["running"])
    finally:
        run_shell("cudatool server stop; rm -r cudatool")
    assert is_served()


def test_non_private_runtime_directory_is_rejected():
    directory = Path(get_server_state()["folder"])
    assert directory.stat().st_mode & 0o777 == 0o700
    directory.chmod(0o755)
    try:
        assert (is_served(), "not private" in run_cli_subprocess("server start").stderr) == (False, True)
    finally:
        directory.chmod(0o700)


def test_jobs_leak_no_descriptors_or_threads():
    def count_descriptors_and_threads():
        assert is_served()
        time.sleep(0.2)  # The server closes the job's descriptors after it sends the exit status.
        return [len([*Path(f"/proc/{get_server_state()['pid']}/{name}").iterdir()]) for name in ("fd", "task")]

    np.save("a.npy", np.ones((1100, 1000), "f4"))
    initial_counts = count_descriptors_and_threads()
    run_shell("for i in 1 2 3 4 5; do cudatool transpose a.npy b.npy; cudatool info missing; done")
    assert (count_descriptors_and_threads(), get_server_state()["jobs"]) == (initial_counts, 12)


def test_client_does_not_import_slow_modules():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "info", "x"],
        capture_output=True,
        text=True,
        env=create_environment(),
    )
    imported_modules = set(re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE))
    assert "cudatool.client" in imported_modules
    assert not {"click", "re", "typing", "numpy"} & imported_modules


@pytest.mark.gpu
def test_idle_server_releases_gpu_memory():
    def get_gpu_memory_mib():
        query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
        return int(dict(line.split(", ") for line in subprocess.check_output(query, text=True).splitlines())[pid])

    pid = str(get_server_state()["pid"])
    assert is_served("cudatool add --size 3 --json --device cuda")
    idle_mib = get_gpu_memory_mib()
    np.save("a.npy", np.ones(2**26, "f4"))
    assert is_served("cudatool increment a.npy b.npy --json --device cuda")
    assert get_gpu_memory_mib() > idle_mib + 400
    wait_until(lambda: get_gpu_memory_mib() < idle_mib + 50)
    assert is_served("cudatool add --size 3 --json --device cuda")


@pytest.mark.gpu
def test_server_exits_after_gpu_fault():
    invalid_pointer_script = (
        "from cudatool.backends.pipeline import CompiledLaunch; from cudatool.server.loop import main; "
        "original = CompiledLaunch.pack_arguments; "
        "CompiledLaunch.pack_arguments = lambda *args: bytes([16] * 8) + original(*args)[8:]; main(2)"
    )
    run_cli_subprocess("server stop")
    with subprocess.Popen(
        [sys.executable, "-c", invalid_pointer_script], env=create_environment(), stdout=subprocess.PIPE
    ) as server_process:
        server_process.stdout.read()
        result = run_shell("cudatool add --size 3 --device cuda")
        assert (result.returncode, b"the GPU failed" in result.stderr, server_process.wait(30)) == (1, True, 0)
    assert not is_served("cudatool add --size 3 --json --device cuda")
