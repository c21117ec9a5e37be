"""Defines the `server` commands, which start, stop and query the process in `cudatool.server`."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from cudatool.cli import options
from cudatool.cli.console import print_stderr, print_stdout
from cudatool.core import ipc
from cudatool.core.errors import CudatoolError, UsageError
from cudatool.execution.device_selection import parse_device

_STOP_TIMEOUT_SECONDS = 10


def _read_server_state() -> dict[str, Any] | None:
    """Return the contents of the state file, or None if no server holds its lock."""
    with (
        suppress(OSError, ValueError),
        closing(ipc.RuntimeDirectory()) as runtime_directory,
        Path(runtime_directory.get_path(ipc.STATE_FILE)).open("rb") as stream,
    ):
        try:
            os.lockf(stream.fileno(), os.F_TEST, 0)  # Acquiring the lock would make a starting server exit.
        except OSError:
            return dict(json.load(stream))
    return None


@click.group()
def server() -> None:
    """Keep Python and the CUDA context loaded, so that small jobs start faster.

    While the server runs, commands are forwarded to it. Set CUDATOOL_SERVER=off to bypass it.

    \b
    Examples:
      cudatool server start --idle 0.05
      cudatool server stop
    """


@server.command()
@click.option("--idle", type=float, default=30, metavar="MINUTES", help="Exit after this idle time. Default: 30.")
def start(idle: float) -> None:
    """Start the server, and wait until it is ready."""
    if not 0 < idle < float("inf"):
        raise UsageError(f"--idle is {idle}; it must be a number of minutes above 0")
    parse_device(None)  # An invalid CUDATOOL_DEVICE is reported here, not in the server.
    state, is_new = _read_server_state(), False
    if not state:
        state, is_new = _spawn_server(idle)
    if is_new:
        print_stderr(f"The server is ready on {state['device']}, and exits after {idle:g} idle minutes.")
    else:
        print_stderr(f"The server is already running as process {state['pid']}.")


def _spawn_server(idle_minutes: float) -> tuple[dict[str, Any], bool]:
    """Return the state of the running server, and False if a concurrent command started it first."""
    paths = [str(Path(entry).absolute()) for entry in sys.path]
    code = f"import sys; sys.path[:] = {paths!r}; from cudatool.server.loop import main; main({idle_minutes})"
    # The server inherits no standard stream, because a process that waits for one to close would wait for the server.
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child = subprocess.Popen([sys.executable, "-c", code], cwd="/", start_new_session=True, **streams)
    error_output = child.stdout.read().decode(errors="replace").strip() if child.stdout else ""
    if not (state := _read_server_state()):
        raise CudatoolError(f"the server did not start: {error_output or 'it exited without a message'}")
    return state, state["pid"] == child.pid


@server.command()
def stop() -> None:
    """Stop the server after its current job."""
    if not (state := _read_server_state()):
        print_stderr("No server is running.")
        return
    with suppress(ProcessLookupError):
        os.kill(state["pid"], signal.SIGTERM)
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while _read_server_state() and time.monotonic() < deadline:
        time.sleep(0.01)
    print_stderr("The server will exit after its current job." if _read_server_state() else "The server has ended.")


@server.command()
@options.JSON
def status(as_json: bool) -> None:
    """Show whether the server is running, and exit 1 if it is not."""
    state = _read_server_state()
    if as_json:
        print_stdout(json.dumps({"running": bool(state), **(state or {}), "folder": ipc.get_runtime_directory()}))
    elif state:
        print_stdout(f"running as process {state['pid']}, on {state['device']}; {state['jobs']:,} jobs so far")
    else:
        print_stdout("not running")
    if not state:
        raise click.exceptions.Exit(1)
