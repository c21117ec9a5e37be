"""This module inspects the driver, the GPUs, PyCUDA and the CUDA compiler, and diagnoses problems with them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec

from cudatool.backends.compiler.nvcc import ProbePolicy, Toolkit
from cudatool.backends.compiler.nvrtc_shim import iter_nvrtc_shims
from cudatool.backends.cuda import libcuda
from cudatool.backends.cuda.libcuda import DeviceProperties
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.core.geometry import format_version

_RUN_SETUP = "run `cudatool setup`"
MIN_CUDA_13_ARCHITECTURE = 75


def _is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower() or "WSL_DISTRO_NAME" in os.environ


def _get_driver_install_hint() -> str:
    if _is_wsl():  # a Linux driver would hide the one that Windows provides
        return "in Windows, never inside WSL, and then run `wsl --shutdown`; the GPU needs WSL 2"
    return "for example with `sudo ubuntu-drivers install`"


def get_driver_update_hint() -> str:
    return "update the driver" + " in Windows" * _is_wsl()


@dataclass(frozen=True)
class Diagnosis:
    """A reason why the GPU is unusable, and its fix. The attribute names are the JSON keys."""

    code: str
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}"


class Installation:
    """The CUDA software available for GPU `index`. Each component is inspected on first use."""

    def __init__(
        self, index: int = 0, cuda_version: tuple[int, ...] | None = None, probe_policy: ProbePolicy = "once"
    ) -> None:
        self.index = index
        self._probe_policy: ProbePolicy = probe_policy
        self.cuda_version = cuda_version or libcuda.get_cuda_version()
        """The newest CUDA version that the driver supports, or empty if it is unknown."""
        self._compile_errors: dict[Toolkit, str] = {}

    @cached_property
    def gpus(self) -> list[DeviceProperties]:
        return libcuda.list_gpus() if libcuda.initialize_driver() == 0 else []

    @property
    def gpu(self) -> DeviceProperties | None:
        return self.gpus[self.index] if self.index < len(self.gpus) else None

    @cached_property
    def toolkit(self) -> Toolkit | None:
        """The first compatible, working nvcc; otherwise the first such NVRTC; otherwise the first nvcc."""
        first_toolkit = None
        for toolkit in map(Toolkit.from_nvcc, iter_nvcc_paths()):
            if not self.find_toolkit_problem(toolkit):
                return toolkit
            first_toolkit = first_toolkit or toolkit
        shims = map(Toolkit.from_nvcc, iter_nvrtc_shims())
        return next((shim for shim in shims if not self.find_toolkit_problem(shim)), first_toolkit)

    def iter_problems(self) -> Iterator[Diagnosis]:
        """Yield the problems in dependency order: driver, PyCUDA, compiler."""
        if problem := self._find_driver_problem():
            yield problem
        if problem := self.find_pycuda_problem():
            yield problem
        if not self.toolkit:
            yield Diagnosis("no_nvcc", "nvcc was not found", f"{_RUN_SETUP}, or set CUDA_HOME to a toolkit")
        elif problem := self.find_toolkit_problem(self.toolkit):
            yield problem

    def _find_driver_problem(self) -> Diagnosis | None:
        status, visible_devices = libcuda.initialize_driver(), os.environ.get("CUDA_VISIBLE_DEVICES")
        if status is None:
            return Diagnosis("no_driver", "no NVIDIA driver was found", f"install one, {_get_driver_install_hint()}")
        if status == libcuda.STUB:
            fix = f"run `unset LD_LIBRARY_PATH`, or install a driver, {_get_driver_install_hint()}"
            return Diagnosis("stub_driver", "libcuda.so.1 is only a stub", fix)
        if status not in (0, libcuda.NO_DEVICE, libcuda.INVALID_DEVICE):
            cause = f"the NVIDIA driver failed to initialize ({libcuda.get_error_string(status)})"
            return Diagnosis("driver_fails", cause, "see `nvidia-smi`; reboot after a driver update")
        if not self.gpus and visible_devices is not None:
            value = repr(visible_devices) if visible_devices else "empty"
            cause = f"CUDA_VISIBLE_DEVICES is {value}, which hides every GPU"
            return Diagnosis("hidden_gpus", cause, "run `unset CUDA_VISIBLE_DEVICES`")
        if not self.gpus:
            return Diagnosis(
                "no_gpu", "the NVIDIA driver reports no GPU", "see `nvidia-smi`; a container needs `--gpus all`"
            )
        if not self.gpu:
            cause = f"there is no GPU {self.index}: the driver reports {len(self.gpus)}, numbered from 0"
            return Diagnosis("no_such_gpu", cause, "use `--device cuda:0`")
        return None

    def find_pycuda_problem(self) -> Diagnosis | None:
        if not find_spec("pycuda"):
            return Diagnosis("no_pycuda", "PyCUDA is not installed", _RUN_SETUP)
        if libcuda.get_cuda_version():  # PyCUDA cannot be imported without a driver
            try:
                import_module("pycuda.driver")
            except ImportError as error:
                return Diagnosis("broken_pycuda", f"PyCUDA cannot be imported ({error})", _RUN_SETUP)
        return None

    def find_toolkit_problem(self, toolkit: Toolkit) -> Diagnosis | None:
        """Return why `toolkit` is unusable, if it is. A driver runs code from any toolkit of its own major version."""
        description = f"CUDA {format_version(toolkit.version[:2])}, at {toolkit.nvcc},"
        if self.cuda_version and toolkit.version[:1] > self.cuda_version[:1]:
            cause = f"{description} is newer than the driver, which supports {format_version(self.cuda_version)}"
            return Diagnosis("toolkit_newer_than_driver", cause, f"{_RUN_SETUP}, or {get_driver_update_hint()}")
        gpu, architectures = self.gpu, toolkit.architectures
        if gpu and architectures and gpu.limits.architecture not in architectures:
            age = "new" if gpu.limits.architecture < architectures[0] else "old"
            cause = f"{description} is too {age} for the {gpu.name}, which is sm_{gpu.limits.architecture}"
            return Diagnosis(f"toolkit_too_{age}_for_gpu", cause, _RUN_SETUP)
        if toolkit not in self._compile_errors:
            self._compile_errors[toolkit] = toolkit.get_compile_error(self._probe_policy)
        if compile_error := self._compile_errors[toolkit]:
            fix = f"{_RUN_SETUP}, which adds NVRTC; `cudatool devices` tries nvcc again"
            return Diagnosis("nvcc_fails", f"nvcc of {description} cannot compile a kernel ({compile_error})", fix)
        return None
