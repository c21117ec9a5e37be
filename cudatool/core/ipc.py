"""Defines the files and protocol constants that the client and the server share.

Every command imports it, so it imports only modules that Python has already loaded.
"""

# ruff: noqa: PTH100, PTH118, PTH120

import os
import stat
import sys

SOCKET_FILE, LOCK_FILE, STATE_FILE = "socket", "turn", "state"
"""A client locks `LOCK_FILE` to submit a job, and the server locks `STATE_FILE` while it runs."""
STARTUP_LOCK_FILE = "startup"
"""A starting server locks this file until it is ready, so that a concurrent start waits for it."""
READY_MESSAGE, START_MESSAGE = b"R", b"G"
"""The handshake: the server accepts a job, and the client then sends its file descriptors."""
FATAL_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")


def _get_installation_id() -> bytes:
    return os.fsencode(f"{sys.prefix} {sys.version} {os.path.dirname(os.path.abspath(__file__))}")


def get_runtime_directory() -> str:
    """Return the path of the current user's runtime directory, which may not exist."""
    if runtime_root := os.environ.get("XDG_RUNTIME_DIR"):
        return os.path.join(runtime_root, "cudatool")
    return os.path.join(os.environ.get("TMPDIR") or "/tmp", f"cudatool-{os.geteuid()}")


class RuntimeDirectory:
    """An open handle on the runtime directory, in which each cudatool installation has its own files."""

    def __init__(self, should_create: bool = False) -> None:
        """Open the directory, creating it first if `should_create`. Raise `PermissionError` if others can access it."""
        if should_create:
            os.makedirs(get_runtime_directory(), 0o700, exist_ok=True)  # noqa: PTH103
        self._directory_descriptor = os.open(get_runtime_directory(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        file_status = os.fstat(self._directory_descriptor)
        if file_status.st_uid != os.geteuid() or stat.S_IMODE(file_status.st_mode) & 0o077:
            self.close()
            raise PermissionError(f"{get_runtime_directory()} is not private: it must be yours, with mode 700")
        self._file_prefix = f"{int.from_bytes(_get_installation_id()) % (2**61 - 1):x}"

    def get_path(self, name: str) -> str:
        """Return a path to the file `name` that fits a socket address, however long the directory's path is."""
        return f"/proc/self/fd/{self._directory_descriptor}/{self._file_prefix}.{name}"

    def close(self) -> None:
        os.close(self._directory_descriptor)


def get_environment_fingerprint() -> str:
    """Return the process state that cannot be changed per job. The server accepts only clients that match its own."""
    import resource

    prefixes = (b"CUDA_", b"CUDATOOL_CXX", b"NVCC_", b"LD_", b"PATH", b"PYTHON", b"SLURM_JOB_ID", b"OMP_", b"OPENBLAS_")
    limits = (resource.RLIMIT_AS, resource.RLIMIT_CPU, resource.RLIMIT_DATA, resource.RLIMIT_FSIZE)
    with open("/proc/self/status", "rb") as status_file:  # noqa: PTH123
        privileges = [line for line in status_file if line.startswith((b"CapEff", b"NoNewPrivs", b"Seccomp"))]
    fingerprint = (
        privileges,
        _get_installation_id(),
        sorted(pair for pair in os.environb.items() if pair[0].startswith(prefixes)),
        [*map(resource.getrlimit, limits)],
        (sys.getfilesystemencoding(), sorted(os.sched_getaffinity(0)), os.getegid(), sorted(os.getgroups())),
        (os.stat("/").st_ino, os.readlink("/proc/self/ns/mnt")),  # noqa: PTH115, PTH116
    )
    return repr(fingerprint)


def is_same_user(credentials: bytes) -> bool:
    """Return whether the SO_PEERCRED `credentials` (pid, uid, gid) belong to the current user."""
    return int.from_bytes(credentials[4:8], sys.byteorder) == os.geteuid()
