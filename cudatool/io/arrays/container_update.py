"""Adds or replaces named arrays in a container, and copies the rest of its content."""

import fcntl
import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from cudatool.core import diagnostics
from cudatool.core.errors import InputError, OutputError, UsageError
from cudatool.io.arrays.container import ContainerEditor, NewArray
from cudatool.io.arrays.raw import is_raw_description
from cudatool.io.atomic import (
    TEMPORARY_SUFFIX,
    check_writable,
    is_written_as_new_file,
    open_output,
    translate_output_errors,
)
from cudatool.io.format_detection import HEAD_BYTES, sniff_format
from cudatool.io.resource_limits import measure_stream

_MATLAB_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,62}")
_MATLAB_KEYWORD = re.compile(
    "break|case|catch|classdef|continue|else|elseif|end|for|function|global|if|otherwise|parfor|persistent|return"
    "|spmd|switch|try|while"
)
_MAX_NAME_BYTES = 4096


def check_update(path: str, format: str, name: str, no_clobber: bool) -> None:
    """Raise the `OutputError` that `update_container` would raise for `name`, before any work is done."""
    check_writable(path, no_clobber=False)
    with _open_editor(path, format) as editor:
        _check_clobber(editor, path, name, no_clobber)


@contextmanager
def update_container(path: str, format: str, arrays: Mapping[str, NewArray]) -> Iterator[None]:
    """Write a copy of `path` that has `arrays`. It replaces `path` when the block exits without an exception."""
    with translate_output_errors(path), _lock_file(path), _open_editor(path, format) as editor:
        for name, (_, options) in arrays.items():
            _check_clobber(editor, path, name, options.no_clobber)
        replaced_names = [name for name in arrays if name in editor.names]
        with open_output(path) as stream:
            try:
                editor.write(stream, arrays)
            except (InputError, OutputError) as error:
                raise OutputError(f"{path}: {error}") from None
            stream.flush()
            yield
    for name in replaced_names:
        diagnostics.emit_note(f"replaced {path}:{name}")


def _check_clobber(editor: ContainerEditor, path: str, name: str, no_clobber: bool) -> None:
    if no_clobber and name in editor.names:
        raise OutputError(f"{path}:{name} exists, and --no-clobber forbids replacing it")


@contextmanager
def _open_editor(path: str, format: str) -> Iterator[ContainerEditor]:
    if not is_written_as_new_file(path):
        raise OutputError(f"{path}: FILE:NAME requires a regular file; omit :NAME to write to a pipe or a device")
    with translate_output_errors(path), Path(path).open("rb") if Path(path).exists() else io.BytesIO() as source:
        try:
            editor = _create_editor(source, format)
        except OSError:
            raise
        except Exception as error:  # zipfile and json raise many exception types for a damaged file
            cause = str(error) if isinstance(error, InputError) else f"it is damaged or truncated ({error})"
            raise OutputError(f"{path}: cannot update the existing file: {cause}; name another OUT") from None
        yield editor


def _create_editor(source: IO[bytes], format: str) -> ContainerEditor:
    """Return the editor for `format`. A `source` of zero bytes is an empty container."""
    head, length = source.read(HEAD_BYTES), measure_stream(source)
    content_format = sniff_format(head) or ("mat" if format == "mat" and b"\0" in head[:4] else None)
    if length and content_format != format:
        raise InputError(f"its content is {content_format or 'in an unknown format'}, not {format}")
    if format == "npz":
        from cudatool.io.arrays.npz import NpzEditor

        return NpzEditor(source, length)
    if format == "mat":
        from cudatool.io.arrays.matlab import MatEditor

        return MatEditor(source, length)
    from cudatool.io.arrays.safetensors import SafetensorsEditor

    return SafetensorsEditor(source, length)


def check_array_name(path: str, format: str, name: str) -> None:
    """Raise `UsageError` if `name` is not valid as the NAME of a FILE:NAME output in `format`."""
    if not name:
        reason = "it is empty"
    elif not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
        reason = f"a name has only printable characters, and at most {_MAX_NAME_BYTES} bytes"
    elif is_raw_description(name):
        reason = "it would be read as the DTYPE:SHAPE of raw binary"
    elif format == "mat" and not _MATLAB_IDENTIFIER.fullmatch(name):
        reason = "a MATLAB variable starts with a letter and has at most 63 ASCII letters, digits and underscores"
    elif format == "mat" and _MATLAB_KEYWORD.fullmatch(name):
        reason = "it is a MATLAB keyword"
    elif format == "safetensors" and name == "__metadata__":
        reason = "safetensors reserves it for the file's metadata"
    elif format == "npz" and ("\\" in name or {"", ".", ".."}.intersection(name.split("/"))):
        reason = "a zip member is a relative path with no backslash and no empty, '.' or '..' component"
    elif format == "npz" and name.endswith(".npy"):
        reason = "the suffix .npy is added to the name in the archive; omit it"
    else:
        return
    raise UsageError(f"{path}: {name!r} is not a valid array name: {reason}")


@contextmanager
def _lock_file(path: str) -> Iterator[None]:
    """Block until no other thread or process holds the lock for `path`, which need not exist.

    The lock is on a hidden file beside `path`, because each update gives `path` a new inode.
    """
    target = Path(os.path.realpath(path))
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]
    lock_path = target.with_name(f".{digest}.lock{TEMPORARY_SUFFIX}")
    while True:
        with os.fdopen(os.open(lock_path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666), "r+b") as lock:
            with suppress(OSError):  # other users of a shared directory must be able to open it
                os.fchmod(lock.fileno(), 0o666)
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                is_current = os.path.samestat(os.fstat(lock.fileno()), lock_path.stat())
            except FileNotFoundError:
                is_current = False
            if not is_current:  # the previous holder unlinked it
                continue
            try:
                yield
            finally:
                with suppress(OSError):
                    lock_path.unlink()
            return
