"""Runs g++ and binutils, and compiles the simulator's C++ runtime from `simulator/native`."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from cudatool.backends.compiler.cache import get_compiler_fingerprint, get_or_build
from cudatool.core.errors import DeviceUnavailableError

NATIVE_DIRECTORY = Path(__file__).resolve().with_name("native")
COMMON_FLAGS = ("-fno-strict-aliasing", "-fno-pie", "-U_FORTIFY_SOURCE", "-fno-stack-protector", "-pipe")
_RUNTIME_FLAGS = (*COMMON_FLAGS, "-std=c++17", "-w", "-fno-exceptions", "-fcf-protection=none", "-DSIM_RUNTIME")
_TIMEOUT_SECONDS = 300


class CompilerError(Exception):
    """Holds a compiler's output. The caller that knows the source converts it to an error for the user."""


def find_host_compiler() -> Path:
    """Return the path of g++ or `CUDATOOL_CXX`. Raise `DeviceUnavailableError` if the simulator cannot run."""
    if sys.platform != "linux":
        raise DeviceUnavailableError("the simulator runs only on Linux")
    name = os.environ.get("CUDATOOL_CXX", "g++")
    if path := shutil.which(name):
        return Path(path).absolute()
    raise DeviceUnavailableError(f"the simulator needs {name}, which was not found; install it, or set CUDATOOL_CXX")


def run_tool(*command: str | Path, stdin: str = "", cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run `command`, and raise `CompilerError` if it fails. Bytes that are not UTF-8 pass through unchanged."""
    try:
        result = subprocess.run(
            command,
            input=stdin,
            cwd=cwd,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env=os.environ | {"LC_ALL": "C"},
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CompilerError(f"error: {command[0]} timed out after {_TIMEOUT_SECONDS} s") from None
    except OSError as error:
        raise DeviceUnavailableError(f"the simulator needs {command[0]}: {error.strerror}") from None
    if result.returncode:
        raise CompilerError(result.stderr.strip() or f"exit status {result.returncode}")
    return result


def find_binutils_tool(compiler: Path, name: str) -> str:
    """Return the command for the tool `name`. A conda environment has it only with the prefix of `compiler`."""
    prefixed_path = compiler.with_name(re.sub(r"[gc]\+\+.*", "", compiler.name) + name)
    return str(prefixed_path) if prefixed_path.exists() else name


@cache
def get_fingerprint(compiler: Path) -> str:
    """Return a cache key that changes with the compiler, the CPU's features and any file of the simulator."""
    files = sorted(NATIVE_DIRECTORY.parent.rglob("*"))
    contents = b"".join(path.read_bytes() for path in files if path.is_file() and path.suffix != ".pyc")
    return f"{get_compiler_fingerprint(compiler)} {has_fma()} {hashlib.sha256(contents).hexdigest()}"


@cache
def has_fma() -> bool:
    """Return whether the CPU has x86's fused multiply-add instructions."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        return "fma" in next((line for line in lines if line.startswith("flags")), "").split()
    return False


@cache
def build_runtime_object(compiler: Path, pattern: str, optimization_flag: str) -> bytes:
    """Return the object file of the sources in `simulator/native` that match the glob `pattern`."""
    sources = sorted(NATIVE_DIRECTORY.glob(pattern))
    text = "".join(f'#include "{source.relative_to(NATIVE_DIRECTORY.parent)}"\n' for source in sources)
    flags = (*_RUNTIME_FLAGS, optimization_flag, f"-I{NATIVE_DIRECTORY.parent}", f"-I{NATIVE_DIRECTORY / 'include'}")

    def compile_object() -> bytes:
        with tempfile.TemporaryDirectory(prefix="cudatool-") as directory:
            try:
                run_tool(compiler, *flags, "-xc++", "-c", "-", "-o", path := Path(directory, "runtime.o"), stdin=text)
            except CompilerError as error:
                raise DeviceUnavailableError(f"{compiler.name} cannot compile the simulator: {error}") from None
            return path.read_bytes()

    return get_or_build([text, get_fingerprint(compiler)], ".o", compile_object)
