"""Implements `cudatool setup`: it builds PyCUDA, and installs NVIDIA's wheels if no toolkit is usable."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
import tarfile
import tempfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from cudatool.backends.compiler.nvcc import Toolkit, run_nvcc
from cudatool.backends.cuda.installation import MIN_CUDA_13_ARCHITECTURE, Installation, get_driver_update_hint
from cudatool.backends.cuda.nvjpeg import find_library
from cudatool.backends.discovery import NVJPEG_WHEEL_DIRECTORY
from cudatool.core.errors import DeviceError
from cudatool.core.geometry import format_version
from cudatool.tools.setup import pip

PYCUDA_REQUIREMENT = "pycuda>=2025.1.2"  # the first release that supports CUDA 13
DEFAULT_CUDA_VERSION = (13, 0)
_HEADERS = ("cuda.h", "cudaProfiler.h")


@dataclass(frozen=True)
class Installer:
    """The components that this environment lacks, and the means to install them."""

    toolkit_requirement: str | None
    """The pip requirement for NVIDIA's compiler wheels, if they are needed."""
    builds_pycuda: bool
    toolkit: Toolkit | None
    """The installed toolkit, if no wheels are needed."""
    nvjpeg_requirement: str | None

    @classmethod
    def from_installation(cls, installation: Installation, needs_nvjpeg: bool = False) -> "Installer":
        lacks_nvjpeg = needs_nvjpeg and not find_library(installation)
        nvjpeg_requirement = _get_nvjpeg_requirement(installation) if lacks_nvjpeg else None
        toolkit, builds_pycuda = installation.toolkit, installation.find_pycuda_problem() is not None
        is_usable = toolkit and not installation.find_toolkit_problem(toolkit)
        if toolkit and is_usable and (not builds_pycuda or _has_headers(_find_toolkit_includes(toolkit))):
            return cls(None, builds_pycuda, toolkit, nvjpeg_requirement)
        return cls(_get_toolkit_requirement(installation), builds_pycuda, None, nvjpeg_requirement)

    def describe_steps(self) -> list[str]:
        """Return one line for each component that `install_components` installs."""
        steps = []
        if self.toolkit_requirement:
            size = f"about 500 MB in {pip.get_wheel_directory()}"
            steps.append(f"{self.toolkit_requirement}: NVIDIA's compiler and headers, under NVIDIA's license; {size}")
        if self.nvjpeg_requirement:
            size = f"about 6 MB in {pip.get_wheel_directory(NVJPEG_WHEEL_DIRECTORY)}"
            steps.append(f"{self.nvjpeg_requirement}: NVIDIA's JPEG library, under NVIDIA's license; {size}")
        if self.builds_pycuda:
            headers = f"the toolkit of {self.toolkit.nvcc}" if self.toolkit else "those headers"
            steps.append(f"{PYCUDA_REQUIREMENT} and its dependencies, built against {headers}; a few minutes")
        return steps

    def check_tools(self) -> None:
        """Raise `DeviceError` if pip, the C++ compiler or Python's headers are needed but unavailable."""
        if pip.is_externally_managed():
            raise DeviceError(
                "this Python is managed by the system; install cudatool in a `python3 -m venv` first, "
                "or set PIP_BREAK_SYSTEM_PACKAGES=1"
            )
        if not find_spec("pip"):
            raise DeviceError(f"this environment has no pip; run `{sys.executable} -m ensurepip`")
        if self.builds_pycuda and not shutil.which(compiler := _get_host_compiler()[0]):
            raise DeviceError(f"{compiler} was not found; run `sudo apt install g++` or its equivalent, or set CXX")
        if self.builds_pycuda and not Path(sysconfig.get_path("include"), "Python.h").exists():
            raise DeviceError("Python's headers are missing; run `sudo apt install python3-dev` or its equivalent")

    def install_components(self) -> None:
        if self.toolkit_requirement:
            pip.install_isolated(self.toolkit_requirement, pip.get_wheel_directory())
        if self.nvjpeg_requirement:
            pip.install_isolated(self.nvjpeg_requirement, pip.get_wheel_directory(NVJPEG_WHEEL_DIRECTORY))
        if self.builds_pycuda:
            _build_pycuda(_find_toolkit_includes(self.toolkit) if self.toolkit else _find_wheel_includes())


def _select_wheel_cuda_version(installation: Installation) -> tuple[int, int]:
    major, minor = installation.cuda_version or DEFAULT_CUDA_VERSION
    if major < 12:
        raise DeviceError(
            f"the driver supports only CUDA {format_version(installation.cuda_version)}, but the wheels need 12; "
            f"{get_driver_update_hint()}, or install a toolkit for it and set CUDA_HOME"
        )
    gpu = installation.gpu
    return (12, 0) if gpu and gpu.limits.architecture < MIN_CUDA_13_ARCHITECTURE else (major, minor)


def _get_nvjpeg_requirement(installation: Installation) -> str:
    major, _ = _select_wheel_cuda_version(installation)
    return "nvidia-nvjpeg-cu12>=12.1" if major == 12 else f"nvidia-nvjpeg=={major}.*"


def _get_toolkit_requirement(installation: Installation) -> str:
    major, minor = _select_wheel_cuda_version(installation)
    if major == 12:
        # The CUDA 12 nvcc wheel has no nvcc, but it has the headers that <mma.h> needs.
        return "cuda-toolkit[nvrtc,nvcc,cudart,cccl,profiler]==12.*"
    # The nvcc wheel does not pin nvvm and crt. NVRTC is the fallback if nvcc rejects the system's compiler or headers.
    return f"cuda-toolkit[nvcc,nvvm,crt,nvrtc,cudart,cccl,profiler]>={major},<{major}.{minor + 1}"


def _find_wheel_includes() -> list[Path]:
    directories = sorted(pip.get_wheel_directory().glob("nvidia/*/include"), reverse=True)
    if not _has_headers(directories):
        raise DeviceError(f"the wheels installed no {' and '.join(_HEADERS)} in {pip.get_wheel_directory()}")
    return directories


def _find_toolkit_includes(toolkit: Toolkit) -> list[Path]:
    """Query nvcc for its include directories, because its own path is misleading if it is a wrapper script."""
    settings = os.fsdecode(run_nvcc(toolkit.nvcc, "--dryrun", "-E", "-x", "cu", os.devnull))
    directories = [Path(path) for path in dict.fromkeys(re.findall(r'"-I([^"]+)"', settings))]
    return directories if _has_headers(directories) else [*directories, Path("/usr/include")]  # where Debian puts them


def _has_headers(directories: list[Path]) -> bool:
    return all(any((directory / header).exists() for directory in directories) for header in _HEADERS)


def _build_pycuda(includes: list[Path]) -> None:
    with tempfile.TemporaryDirectory(prefix="cudatool-") as build_directory:
        pip.run_pip("download", "--no-deps", "--no-binary", "pycuda", "--dest", build_directory, PYCUDA_REQUIREMENT)
        with tarfile.open(next(Path(build_directory).glob("*.tar.gz"))) as archive:
            archive.extractall(build_directory, filter="data")
        source = next(Path(build_directory).glob("*/setup.py")).parent
        # A driver often has no libcuda.so to link against. An empty library with its soname is sufficient.
        stub_flags = ["-shared", "-x", "c++", os.devnull, "-Wl,-soname,libcuda.so.1"]
        pip.run_command([*_get_host_compiler(), *stub_flags, "-o", f"{build_directory}/libcuda.so"])
        settings = {
            "CUDA_ROOT": str(includes[0].parent),
            "CUDA_INC_DIR": list(map(str, includes)),
            "CUDA_ENABLE_CURAND": False,
            "CUDADRV_LIB_DIR": [build_directory],
            "CXXFLAGS": ["-g0", "-w"],
            "LDFLAGS": [f"-L{build_directory}", "-Wl,--no-as-needed", "-lcuda"],
        }
        (source / "siteconf.py").write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        pip.install_pycuda(source)


def _get_host_compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX") or "g++")
