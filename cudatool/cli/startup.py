"""Applies process-wide start-up optimizations. The Python API does not, because a library must not."""

import ctypes
import os
import sys
from contextlib import suppress

from cudatool.execution.device_selection import parse_gpu_index

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # These are `mallopt` parameters from glibc's malloc.h.
_STREAM_COUNT = 8


def configure_process(device_name: str, uses_blas: bool = False, uses_streams: bool = False) -> None:
    """Start creating the CUDA context in a thread, and configure BLAS and malloc. Call it before importing NumPy."""
    if "numpy" in sys.modules:  # The command is running inside another program or the server.
        return
    if device_name not in ("cpu", "sim"):
        from cudatool.backends.cuda.libcuda import create_context_in_background

        create_context_in_background(parse_gpu_index(device_name), _STREAM_COUNT if uses_streams else 1)
    if not uses_blas:  # Starting the BLAS threads is a large part of NumPy's import time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with suppress(AttributeError):  # Keep freed memory mapped, so the next strip or image avoids page faults.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 << 20)
