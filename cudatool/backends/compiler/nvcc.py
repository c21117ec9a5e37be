"""This module queries an nvcc for its version and architectures, and checks that it can compile."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cudatool.backends.compiler.cache import get_compiler_fingerprint, get_or_build, read_cached

NVCC_FLAGS = ("-std=c++17",)
_FLAG_VARIABLES = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
ProbePolicy = Literal["never", "once", "again"]
"""When to compile a probe kernel. `never` uses only a cached result, and `again` repeats a probe that failed."""
_PROBE_SOURCE = (
    "#include <cuda_fp16.h>\n#include <type_traits>\n__global__ void probe(__half* x) { *x = __float2half(1); }\n"
)


@dataclass(frozen=True)
class Toolkit:
    """A CUDA compiler. `version` and `architectures` are empty if it does not report them."""

    nvcc: Path
    version: tuple[int, ...]
    architectures: tuple[int, ...]

    @classmethod
    def from_nvcc(cls, nvcc: Path) -> "Toolkit":
        """Query `nvcc`. The result is cached, so that a run whose kernels are cached never starts it."""
        output = get_or_build(
            [get_compiler_fingerprint(nvcc)],
            ".nvcc",
            lambda: run_nvcc(nvcc, "--version") + run_nvcc(nvcc, "--list-gpu-code"),
        ).decode(errors="replace")
        version = re.search(r"V(\d+)\.(\d+)(?:\.(\d+))?", output)
        numbers = tuple(int(part) for part in version.groups() if part) if version else ()
        return cls(nvcc, numbers, tuple(sorted({int(number) for number in re.findall(r"sm_(\d+)", output)})))

    def get_compile_error(self, policy: ProbePolicy = "once") -> str:
        """Return the error from compiling a small probe kernel, or an empty string if it compiles.

        The result is cached until nvcc, the host compiler or libc changes.
        """
        host_compilers = [get_compiler_fingerprint(Path(host)) for host in map(shutil.which, ("gcc", "g++")) if host]
        key = [
            *compute_cubin_key(_PROBE_SOURCE, "", self.nvcc),
            *host_compilers,
            get_compiler_fingerprint(Path("/usr/include/math.h")),
        ]
        key += [os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
        if policy == "never":
            return (read_cached(key, ".probe") or b"").decode(errors="replace")
        return get_or_build(key, ".probe", self._compile_probe, is_stale=bool if policy == "again" else None).decode(
            errors="replace"
        )

    def _compile_probe(self) -> bytes:
        target = [f"-arch=sm_{self.architectures[-1]}"] if self.architectures else []
        try:
            with tempfile.TemporaryDirectory(prefix="cudatool-") as directory:
                Path(directory, "probe.cu").write_text(_PROBE_SOURCE)
                command = [str(self.nvcc), "--cubin", *NVCC_FLAGS, *target, "probe.cu"]
                result = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError as error:
            return str(error).encode()
        lines = [*(result.stderr + result.stdout).strip().splitlines(), b"exit status %d" % result.returncode]
        return (
            next((line for line in lines if re.search(rb"error|fatal", line)), lines[0]) if result.returncode else b""
        )


def run_nvcc(nvcc: Path, *arguments: str) -> bytes:
    """Return nvcc's stdout and stderr, or nothing if it cannot be started."""
    try:
        result = subprocess.run([nvcc, *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    except OSError:
        return b""
    return result.stdout + result.stderr


def compute_cubin_key(text: str, architecture: str, nvcc: Path) -> list[str]:
    """Return a cache key that covers everything that affects the cubin."""
    environment_flags = [os.environ.get(name, "") for name in _FLAG_VARIABLES]
    return [text, architecture, get_compiler_fingerprint(nvcc), *NVCC_FLAGS, *environment_flags]
