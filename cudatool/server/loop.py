"""Runs the server's accept loop, one job at a time.

The server exits on SIGTERM, after its idle timeout, when the package's source files change, or when a job leaks a
thread or corrupts the CUDA context.
"""

import ctypes
import fcntl
import json
import marshal
import os
import select
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from cudatool.cli.startup import configure_process
from cudatool.core import ipc
from cudatool.core.errors import DeviceError
from cudatool.execution.device_selection import get_open_gpus, open_device, parse_device
from cudatool.ops.catalog import OPERATIONS
from cudatool.server.job import JobRequest, ServerJob

# User kernels never run in the server, because they could corrupt the context or the process for later jobs.
_ALLOWED_COMMANDS = {*OPERATIONS, "convert", "diff", "gen", "info"}
_REQUEST_TIMEOUT_SECONDS = 1
_THREAD_EXIT_TIMEOUT_SECONDS = 1
_RELEASE_MEMORY_AFTER_SECONDS = 5
_MAX_REQUEST_BYTES = 1 << 28
_CLIENT_FD_COUNT = 5  # A client sends stdin, stdout, stderr, its working directory and the job lock.


class Server:
    """Owns the socket, the job lock file and the state file in the runtime directory."""

    def __init__(self, idle_minutes: float) -> None:
        """Warm up and listen. If another server exists, wait until it is ready and raise `BlockingIOError`."""
        self._fingerprint, self._directory = ipc.get_environment_fingerprint(), ipc.RuntimeDirectory(should_create=True)
        with open(self._directory.get_path(ipc.STARTUP_LOCK_FILE), "ab", opener=_open_private_file) as startup_lock:
            fcntl.flock(startup_lock, fcntl.LOCK_EX)
            self._start_listening(idle_minutes)

    def _start_listening(self, idle_minutes: float) -> None:
        self._state_fd = _open_private_file(self._directory.get_path(ipc.STATE_FILE), os.O_RDWR | os.O_CREAT)
        fcntl.lockf(self._state_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.ftruncate(self._state_fd, 0)  # A killed server leaves a stale process ID.
        self._idle_minutes, self._job_count, self._is_stopping = idle_minutes, 0, False
        self._source_mtimes = {path: path.stat().st_mtime_ns for path in Path(__file__).parents[1].rglob("*.py")}
        self._device_name = _warm_up()
        self._remove_socket_and_lock()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._directory.get_path(ipc.SOCKET_FILE))
        self._listener.listen()
        os.close(_open_private_file(self._directory.get_path(ipc.LOCK_FILE), os.O_RDONLY | os.O_CREAT))
        self._write_state()
        signal.signal(signal.SIGTERM, lambda signal_number, frame: self._request_shutdown())

    def serve_jobs(self) -> None:
        """Accept and run jobs until shutdown is requested or the idle timeout expires."""
        timeout_seconds, last_job_time, holds_memory = 60 * self._idle_minutes, time.monotonic(), False
        try:
            while not self._is_stopping and (idle_seconds := time.monotonic() - last_job_time) < timeout_seconds:
                if holds_memory and idle_seconds > _RELEASE_MEMORY_AFTER_SECONDS:
                    _release_cached_memory()
                    holds_memory = False
                readable, _, _ = select.select([self._listener], [], [], min(timeout_seconds - idle_seconds, 1))
                if readable and self._handle_connection():
                    last_job_time, holds_memory = time.monotonic(), True
        finally:
            self._remove_socket_and_lock()

    def _request_shutdown(self) -> None:
        """Stop accepting jobs. A running job continues to its end."""
        self._is_stopping = True
        self._remove_socket_and_lock()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # This makes `select` return.

    def _remove_socket_and_lock(self) -> None:
        for name in (ipc.LOCK_FILE, ipc.SOCKET_FILE):
            Path(self._directory.get_path(name)).unlink(missing_ok=True)

    def _write_state(self) -> None:
        state = {"pid": os.getpid(), "device": self._device_name, "jobs": self._job_count}
        os.pwrite(self._state_fd, json.dumps(state | {"idle_minutes": self._idle_minutes}).encode().ljust(512), 0)

    def _handle_connection(self) -> bool:
        """Accept one connection, and return whether a job ran."""
        try:
            connection = self._listener.accept()[0]
        except OSError:
            return False
        descriptors: list[int] = []
        with connection:
            try:
                with suppress(OSError, EOFError, ValueError, TypeError):  # The client timed out and runs locally.
                    if request := self._receive_request(connection):
                        connection.sendall(ipc.READY_MESSAGE)
                        descriptors = socket.recv_fds(connection, 1, _CLIENT_FD_COUNT)[1]
                if len(descriptors) != _CLIENT_FD_COUNT or not request:
                    return False
                connection.settimeout(None)
                self._run_job(ServerJob(request, connection), descriptors)
                return True
            finally:
                for descriptor in descriptors:
                    os.close(descriptor)

    def _receive_request(self, connection: socket.socket) -> JobRequest | None:
        """Return the client's request, or None if the client must run the command locally."""
        if not ipc.is_same_user(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)):
            return None
        connection.settimeout(_REQUEST_TIMEOUT_SECONDS)
        with connection.makefile("rb") as stream:
            request = JobRequest(*marshal.loads(stream.read(min(int.from_bytes(stream.read(8)), _MAX_REQUEST_BYTES))))
        if self._has_source_changed():
            self._request_shutdown()
        argv = request.argv
        is_allowed = argv and argv[0] in _ALLOWED_COMMANDS and not any(arg.startswith("--source") for arg in argv)
        return request if is_allowed and request.fingerprint == self._fingerprint and not self._is_stopping else None

    def _has_source_changed(self) -> bool:
        try:
            return any(path.stat().st_mtime_ns != mtime for path, mtime in self._source_mtimes.items())
        except OSError:
            return True

    def _run_job(self, job: ServerJob, descriptors: list[int]) -> None:
        *stream_fds, cwd_fd, lock_fd = descriptors
        initial_threads, exit_status = set(threading.enumerate()), 1
        try:
            exit_status = job.run(stream_fds, cwd_fd)
            self._job_count += 1
            self._write_state()
            # Release the lock before the client exits, so that a script's next command can use the server. After a
            # failure, an interrupted kernel may still be running, so the lock is held until the GPU has synchronized.
            if not (exit_status and get_open_gpus()):
                fcntl.flock(lock_fd, fcntl.LOCK_UN)
        finally:
            job.send_exit_status(exit_status)
        if has_leaked_threads(initial_threads) or (exit_status and not _are_gpus_usable()):
            self._request_shutdown()


def has_leaked_threads(initial_threads: set[threading.Thread]) -> bool:
    """Return whether a new thread outlives a timeout. One that initializes a JPEG decoder exits before that."""
    deadline = time.monotonic() + _THREAD_EXIT_TIMEOUT_SECONDS
    while set(threading.enumerate()) - initial_threads:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.005)
    return False


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _warm_up() -> str:
    """Import the modules that most jobs use, open the default device, and return its name."""
    device_name = parse_device(None)
    configure_process(device_name, uses_blas=True, uses_streams=True)
    # These modules import NumPy, so they must follow `configure_process`.
    import cudatool.cli.batch
    import cudatool.cli.dispatch
    import cudatool.io.images.jpeg.reader
    import cudatool.io.images.png.reader
    import cudatool.io.images.png.writer
    import cudatool.io.images.reader  # noqa: F401
    from cudatool.cli.recorder import ReportRecorder

    ReportRecorder.is_server = True
    for operation in OPERATIONS.values():
        _ = operation.problem_class, operation.kernels  # These properties import their modules on first access.
    with suppress(DeviceError):
        if device_name != "cpu":
            return open_device("cuda" if device_name == "auto" else device_name).name
    return "NumPy"


def _are_gpus_usable() -> bool:
    try:
        for device in get_open_gpus():
            with device.activate():
                device.synchronize()
    except DeviceError:
        return False
    return True


def _release_cached_memory() -> None:
    for device in get_open_gpus():
        with device.activate():
            device.release_cached_memory()
    with suppress(AttributeError):  # Only glibc has `malloc_trim`.
        ctypes.CDLL(None).malloc_trim(0)


def main(idle_minutes: float) -> None:
    """Run the server. `cudatool server start` reads stdout and stderr until they close, and reports any error there."""
    try:
        server = Server(idle_minutes)
    except BlockingIOError:
        return
    except (OSError, DeviceError) as error:
        sys.exit(str(error))
    null_fd = os.open(os.devnull, os.O_RDWR)
    for fd in (1, 2):
        os.dup2(null_fd, fd)
    os.close(null_fd)
    try:
        server.serve_jobs()
    finally:
        os._exit(0)  # This skips interpreter shutdown, in which PyCUDA prints errors if a kernel has faulted.
