"""Writes output files atomically: a file is either replaced completely or left unchanged."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cudatool.core.errors import OutputError, UsageError
from cudatool.io.formats import STDIO, split_output

TEMPORARY_SUFFIX = ".cudatool-tmp"


def is_replaced_by_writing(path: str) -> bool:
    """Return whether `path` is an existing regular file, which `open_output` would replace by a rename."""
    # A descriptor is written in place, because a rename would detach the shell's redirection.
    is_descriptor = path in (STDIO, "/dev/stdout", "/dev/stderr") or path.startswith(("/dev/fd/", "/proc/self/fd/"))
    return not is_descriptor and os.path.isfile(path)  # noqa: PTH113 (never raises)


def is_written_as_new_file(path: str) -> bool:
    """Return whether `open_output` creates a file for `path`, which is seekable, unlike a pipe or a device."""
    return is_replaced_by_writing(path) or (path != STDIO and not os.path.exists(path))  # noqa: PTH110


def is_terminal(path: str) -> bool:
    """Return whether `path`, or stdout for `-`, is a terminal."""
    if path == STDIO:
        return sys.stdout.isatty()
    with suppress(OSError):
        if Path(path).is_char_device():
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb") as device:
                return device.isatty()
    return False


def check_writable(path: str, no_clobber: bool) -> None:
    """Raise the `OutputError` that `open_output` would raise for `path`, before any work is done."""
    if path == STDIO:
        return
    with translate_output_errors(path):
        if no_clobber and is_replaced_by_writing(path):
            raise FileExistsError
        target, existing_status = _resolve_target(path)
        if (existing_status and stat.S_ISDIR(existing_status.st_mode)) or path.endswith("/"):
            raise OSError(errno.EISDIR, "it is a directory")
        if not existing_status and not target.parent.is_dir():
            raise OSError(errno.ENOENT, "its directory does not exist")


def _resolve_target(path: str) -> tuple[Path, os.stat_result | None]:
    """Return the target of `path` if it is a symbolic link, otherwise `path`, and its status if it exists.

    This makes few system calls, because each one makes a batch thread release and reacquire the GIL.
    """
    target = Path(path)
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISLNK((status := target.lstat()).st_mode):
            return target, status
        target = Path(os.path.realpath(path))
        return target, Path(path).stat()
    return target, None


def check_distinct_files(outputs: Mapping[str, str | None], inputs: Iterable[tuple[str, str | None]]) -> None:
    """Raise `UsageError` if one of `outputs` is the same file as another output or as one of `inputs`.

    Both pair a role, such as `--timings`, with a path. Different names in one container do not conflict.
    """
    output_roles: dict[object, dict[str | None, str]] = {}
    for role, argument in (*outputs.items(), *inputs):
        path, name = split_output(argument or "")
        if path and (identity := _get_file_identity(path, is_output=role in outputs)):
            for other_name, other_role in output_roles.get(identity, {}).items():
                if name is None or other_name in (None, name):
                    raise UsageError(f"{path} is both {other_role} and {role}; give each a file of its own")
            if role in outputs:
                output_roles.setdefault(identity, {})[name] = role


def is_same_file(input_path: str, output_path: str) -> bool:
    """Return whether both paths are one regular file. An `input_path` of `-` is the file behind stdin."""
    identity = _get_file_identity(input_path, is_output=False)
    return identity is not None and identity == _get_file_identity(output_path, is_output=True)


def _get_file_identity(path: str, is_output: bool) -> object:
    """Return the device and inode, the real path of a missing file, or None for a pipe or a device."""
    try:
        status = os.stat(int(is_output) if path == STDIO else path)  # noqa: PTH116
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def open_output(path: str, no_clobber: bool = False) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces `path` when the block succeeds. Raises `OutputError` on failure.

    Stdout (`-`), devices and FIFOs are written in place. With `no_clobber`, an existing file is an error.
    """
    with translate_output_errors("stdout" if path == STDIO else path):
        if path == STDIO:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
            return
        target, existing_status = _resolve_target(path)
        if existing_status and not is_replaced_by_writing(path):
            with Path(path).open("ab") as stream:  # a device or a FIFO
                yield stream
        else:
            with _open_replacement(target, existing_status, no_clobber) as stream:
                yield stream


@contextmanager
def translate_output_errors(path: str) -> Iterator[None]:
    """Convert an `OSError` other than a broken pipe to an `OutputError` that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except FileExistsError:
        raise OutputError(f"{path} exists, and --no-clobber forbids replacing it") from None
    except OSError as error:
        raise OutputError(f"{path}: cannot write: {error.strerror or error}") from None


@contextmanager
def _open_replacement(target: Path, existing_status: os.stat_result | None, no_clobber: bool) -> Iterator[BinaryIO]:
    if existing_status and not os.access(target, os.W_OK):  # a rename would bypass the file's permissions
        raise OSError(errno.EACCES, "it is read-only")
    temporary_path = target.with_name(f".{os.urandom(8).hex()}{TEMPORARY_SUFFIX}")
    try:
        with temporary_path.open("xb") as stream:
            if existing_status:
                with suppress(OSError):
                    os.fchown(stream.fileno(), existing_status.st_uid, existing_status.st_gid)
                with suppress(OSError):  # some file systems have no permissions
                    os.fchmod(stream.fileno(), stat.S_IMODE(existing_status.st_mode))
            yield stream
        if no_clobber:
            with suppress(OSError):  # either the target exists, or this file system has no hard links
                target.hardlink_to(temporary_path)
                return
            if target.exists():
                raise FileExistsError
        temporary_path.replace(target)
    finally:
        with suppress(OSError):
            temporary_path.unlink()
