"""Runs one client's command in the server process, with the client's streams, directory and environment."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NamedTuple

import cudatool
from cudatool.cli.main import INTERRUPTED_STATUS, run_command

_CANCEL_SIGNAL = signal.SIGUSR1


class JobRequest(NamedTuple):
    """The first message from a client. `cudatool.client` serializes these fields in this order."""

    fingerprint: str
    """The process state that the server cannot change per job. It must equal the server's."""
    argv: list[str]
    environment: dict[bytes, bytes]
    umask: int
    stream_encodings: list[tuple[str, str]]
    """The encoding and the error handler of stdin, stdout and stderr."""
    start_time: float


class ServerJob:
    """Runs a command on the main thread, while a second thread waits for the client to cancel it."""

    def __init__(self, request: JobRequest, connection: socket.socket) -> None:
        self._request, self._connection = request, connection
        self._is_running, self._client_signal = False, 0
        self._signal_thread = threading.Thread(target=self._receive_signals, daemon=True)

    def run(self, stream_fds: Sequence[int], cwd_fd: int) -> int:
        """Run the command with the client's standard streams and working directory, and return its exit status."""
        signal.signal(_CANCEL_SIGNAL, self._raise_cancellation)
        with self._use_client_state(stream_fds, cwd_fd):
            try:
                try:
                    self._is_running = True
                    self._signal_thread.start()
                    return run_command(self._request.argv)
                finally:
                    self._is_running = False
            except (KeyboardInterrupt, SystemExit):  # The signal arrived just before or after the command.
                return INTERRUPTED_STATUS if self._client_signal == signal.SIGINT else 128 + self._client_signal

    def send_exit_status(self, exit_status: int) -> None:
        """Send `exit_status` to the client, shut down the connection, and join the signal thread."""
        with suppress(OSError):
            self._connection.sendall(bytes([exit_status % 256]))
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
        if self._signal_thread.ident:
            self._signal_thread.join()

    def _receive_signals(self) -> None:
        """Interrupt the main thread for each signal that the client forwards. A disconnect counts as SIGTERM."""
        is_connected = True
        while is_connected:
            try:
                message = self._connection.recv(1)
            except OSError:
                message = b""
            is_connected = bool(message)
            if self._is_running:
                self._client_signal = message[0] if message else signal.SIGTERM
                signal.pthread_kill(threading.main_thread().ident or 0, _CANCEL_SIGNAL)

    def _raise_cancellation(self, signal_number: int, frame: FrameType | None) -> None:
        if self._is_running:
            raise KeyboardInterrupt if self._client_signal == signal.SIGINT else SystemExit(128 + self._client_signal)

    @contextmanager
    def _use_client_state(self, stream_fds: Sequence[int], cwd_fd: int) -> Iterator[None]:
        request, server_streams = self._request, (sys.stdin, sys.stdout, sys.stderr)
        os.fchdir(cwd_fd)
        os.umask(request.umask)
        for name in os.environb.keys() - request.environment.keys():
            del os.environb[name]
        os.environb.update(
            {name: value for name, value in request.environment.items() if os.environb.get(name) != value}
        )
        cudatool.IMPORTED_AT, client_streams = request.start_time, []
        for fd, (client_fd, (encoding, errors)) in enumerate(zip(stream_fds, request.stream_encodings, strict=True)):
            os.dup2(client_fd, fd)
            mode, buffering = "w" if fd else "r", 1 if fd == 2 else -1
            client_streams.append(os.fdopen(fd, mode, buffering, encoding, errors, closefd=False))
        sys.stdin, sys.stdout, sys.stderr = client_streams
        try:
            yield
        except Exception:  # This is a bug in cudatool, so the client gets the traceback, as it would without a server.
            sys.excepthook(*sys.exc_info())
            raise
        finally:
            sys.stdin, sys.stdout, sys.stderr = server_streams
            null_fd = os.open(os.devnull, os.O_RDWR)
            for fd, stream in enumerate(client_streams):
                os.dup2(null_fd, fd)  # Redirect before closing, so that buffered output cannot reach a later client.
                stream.close()
            os.close(null_fd)
            os.chdir("/")
