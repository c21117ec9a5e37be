"""Defines the entry point, which forwards the command to an idle server, or else runs it in this process.

Imports dominate the time of a forwarded command, so this module uses `_socket` and `_signal` and avoids `typing`.
"""

# ruff: noqa: SIM105 (importing contextlib would take a tenth of a forwarded command's time)

import os
import sys

import cudatool
from cudatool.core import ipc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket

_HANDSHAKE_TIMEOUT_SECONDS = 0.25
_PROCESS_LOCAL_PATHS = ("/dev/fd/", "/proc/", "/dev/tty")  # The server would resolve these to other files.


def main() -> None:
    """Run the command line of this process, and exit with its status."""
    if sys.platform != "linux":
        sys.exit(f"error: cudatool needs Linux (on Windows, use WSL 2); this platform is {sys.platform}")
    try:
        connection = _submit_job() if os.environ.get("CUDATOOL_SERVER", "").lower() != "off" else None
    except OSError:
        connection = None
    if connection:
        os._exit(_wait_for_exit_status(connection))
    from cudatool.cli.main import run_and_exit

    run_and_exit()


def _submit_job() -> "socket | None":
    """Send the command to the server and return the connection. None or `OSError` means that it must run locally.

    The server starts the job only on the last message, which carries the file descriptors. A failure before that
    message therefore cannot make the job run twice.
    """
    has_local_path = any(path in argument for argument in sys.argv[1:] for path in _PROCESS_LOCAL_PATHS)
    if has_local_path or None in (sys.stdin, sys.stdout, sys.stderr):
        return None
    runtime_directory, open_descriptors = ipc.RuntimeDirectory(), list[int]()
    try:
        open_descriptors.append(lock_fd := os.open(runtime_directory.get_path(ipc.LOCK_FILE), os.O_RDONLY))
        import _socket
        import fcntl

        fcntl.flock(lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        connection = _socket.socket(_socket.AF_UNIX)
        connection.settimeout(_HANDSHAKE_TIMEOUT_SECONDS)
        connection.connect(runtime_directory.get_path(ipc.SOCKET_FILE))
        if not ipc.is_same_user(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)):
            return None
        connection.sendall(_encode_request())
        if connection.recv(1) != ipc.READY_MESSAGE:
            return None
        open_descriptors.append(cwd_fd := os.open(".", os.O_PATH))
        payload = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in (0, 1, 2, cwd_fd, lock_fd))
        connection.sendmsg([ipc.START_MESSAGE], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, payload)])
        return connection
    finally:
        runtime_directory.close()
        for descriptor in open_descriptors:
            os.close(descriptor)


def _encode_request() -> bytes:
    """Serialize the fields of `cudatool.server.job.JobRequest`, after an 8-byte length prefix."""
    import marshal

    os.umask(umask := os.umask(0))
    encodings = [(stream.encoding, stream.errors) for stream in (sys.stdin, sys.stdout, sys.stderr)]
    fingerprint = ipc.get_environment_fingerprint()
    request = marshal.dumps((fingerprint, sys.argv[1:], dict(os.environb), umask, encodings, cudatool.IMPORTED_AT))
    return len(request).to_bytes(8) + request


def _wait_for_exit_status(connection: "socket") -> int:
    """Forward signals to the server until it sends the job's exit status."""
    import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.

    def forward_signal(signal_number: int, frame: object) -> None:
        try:
            connection.send(bytes([signal_number]))
        except OSError:
            pass

    for signal_number in (getattr(_signal, name) for name in ("SIGINT", *ipc.FATAL_SIGNALS)):
        if _signal.getsignal(signal_number) != _signal.SIG_IGN:  # An ignored signal, as under nohup, stays ignored.
            _signal.signal(signal_number, forward_signal)
    connection.settimeout(None)
    try:
        response = connection.recv(1)
    except OSError:
        response = b""
    if not response:
        os.write(2, b"error: the server exited during this job, which may or may not have written its output\n")
    return response[0] if response else 1
