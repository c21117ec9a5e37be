"""This module wraps NVRTC in a script that acts as nvcc. Unlike nvcc, it needs no host compiler or system headers."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from cudatool.backends.compiler.cache import write_cached_script
from cudatool.backends.discovery import iter_toolkit_libraries, iter_wheel_libraries


def iter_nvrtc_shims() -> Iterator[Path]:
    """Yield a wrapper script for each installed NVRTC: those of toolkits first, then those of wheels."""
    for iter_libraries in (iter_toolkit_libraries, iter_wheel_libraries):
        for library in iter_libraries("nvrtc"):
            prefix = library.parents[1]
            # CUDA 12 has one directory per wheel. Toolkits and later wheels share one include directory.
            includes = prefix.parent.glob("cuda_*/include") if prefix.name == "cuda_nvrtc" else [prefix / "include"]
            flags = [f"-I{path}" for root in sorted(includes) for path in (root, root / "cccl") if path.is_dir()]
            command = [sys.executable, "-I", str(Path(__file__).with_name("nvrtc.py")), str(library), *flags]
            yield write_cached_script("nvrtc", os.fsencode(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'))
