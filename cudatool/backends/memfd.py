"""This module calls memfd_create(2) through libc, because conda and uv builds of Python omit `os.memfd_create`."""

import ctypes
import os

_MFD_CLOEXEC = 1


def create_memfd(name: str) -> int:
    """Return the close-on-exec descriptor of a new anonymous in-memory file."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
    return descriptor
