"""This module builds a user's complete CUDA program with nvcc, and runs it on a GPU."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cudatool.backends.compiler.nvcc import NVCC_FLAGS
from cudatool.backends.cuda.faults import parse_runtime_fault
from cudatool.backends.cuda.installation import Installation
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.backends.subprocess_runner import create_memory_file, get_signal_faults, spawn_process
from cudatool.core.errors import DeviceUnavailableError, InputError
from cudatool.core.faults import Fault
from cudatool.frontend.source.compiler_diagnostics import format_program_diagnostics
from cudatool.frontend.source.program_sources import ProgramSources, read_with_line_directive

_EXIT_HOOKS = Path(__file__).with_name("exit_hooks.cpp")
# The simulator accepts both extensions, and most projects enable them.
_LANGUAGE_FLAGS = ("--expt-relaxed-constexpr", "--extended-lambda")
_LIBRARY_FLAGS = {
    name: f"-l{name}" for name in ("cublas", "cublasLt", "cufft", "curand", "cusparse", "cusolver", "nvrtc")
}
_LIBRARY_FLAGS |= {"omp": "-Xcompiler=-fopenmp"}
_WRAPPED_FUNCTION = re.compile(r"^WRAP\w*\((?:[^,)]+, )?(\w+)[,)]", re.MULTILINE)
_NEEDS_DEVICE_LINKING = re.compile(r"separate compilation|Unresolved extern|relocatable device code")


@dataclass(frozen=True)
class BuildDirectory:
    """A temporary directory with copies of the sources, and `links` to their include directories.

    nvcc passes its arguments to a shell, so it must see only these generated names and never the user's paths.
    """

    directory: Path
    files: list[str]
    links: dict[str, str]

    def run_nvcc(self, nvcc: Path, *arguments: str) -> tuple[bool, str]:
        """Run `nvcc`, and return whether it succeeded and its output, with the user's directory names restored."""
        includes = [f"-I{link}" for link in self.links]
        command = [str(nvcc), *NVCC_FLAGS, *_LANGUAGE_FLAGS, "--pre-include=defines.h", *includes, *arguments]
        result = subprocess.run(command, cwd=self.directory, stdin=subprocess.DEVNULL, capture_output=True)
        output = (result.stderr + result.stdout).decode(errors="replace")
        output = re.sub(r"(?:\./)?(headers\d+)/", lambda match: self.links.get(match[1], match[0]), output)
        return not result.returncode, output


@contextmanager
def create_build_directory(program: ProgramSources) -> Iterator[BuildDirectory]:
    with tempfile.TemporaryDirectory(prefix="cudatool-") as name:
        directory, links = Path(name), {}
        (directory / "defines.h").write_bytes(os.fsencode(program.format_defines()))
        include_directories = [*(Path(file).parent for file in program.files), *map(Path, program.includes)]
        for index, include_directory in enumerate(dict.fromkeys(include_directories)):
            (directory / f"headers{index}").symlink_to(include_directory.absolute())
            links[f"headers{index}"] = f"{include_directory}/".removeprefix("./")
        files = [f"source{index}{Path(file).suffix}" for index, file in enumerate(program.files)]
        for copy_name, file in zip(files, program.files, strict=True):
            (directory / copy_name).write_bytes(read_with_line_directive(file))
        yield BuildDirectory(directory, files, links)


def find_compiler(index: int) -> tuple[Path, int]:
    """Return the nvcc for GPU `index` and the GPU's architecture. Raise `DeviceUnavailableError` if there is none."""
    installation = Installation(index)
    if problem := next((problem for problem in installation.iter_problems() if "pycuda" not in problem.code), None):
        raise DeviceUnavailableError(str(problem))
    assert installation.toolkit and installation.gpu
    if installation.toolkit.nvcc not in iter_nvcc_paths():
        raise DeviceUnavailableError(
            "host code needs nvcc, but only NVRTC works here; install a CUDA toolkit, or use --device sim"
        )
    return installation.toolkit.nvcc, installation.gpu.limits.architecture


def build_executable(program: ProgramSources, nvcc: Path, architecture: int) -> bytes:
    """Return the executable. Raise `InputError` if the program does not compile."""
    with create_build_directory(program) as build_directory:
        (build_directory.directory / _EXIT_HOOKS.name).write_text(hooks_source := _EXIT_HOOKS.read_text())
        (build_directory.directory / "lib").symlink_to(
            nvcc.resolve().parents[1] / "lib"
        )  # a wheel's nvcc looks in lib64
        wrap_flags = [f"-Xlinker=--wrap={name}" for name in _WRAPPED_FUNCTION.findall(hooks_source)]
        text = b"".join(map(read_with_line_directive, program.files)).decode(errors="replace")
        libraries = [
            flag
            for name, flag in _LIBRARY_FLAGS.items()
            if re.search(rf'#\s*include\s*[<"]{name}(_v2|Dn|Sp)?\.h', text)
        ]
        flags = [f"-arch=sm_{architecture}", "-lineinfo", "-Llib", *wrap_flags]
        arguments = [*flags, *build_directory.files, _EXIT_HOOKS.name, *libraries, "-o", "program"]
        is_built, output = build_directory.run_nvcc(nvcc, *arguments)
        if not is_built and _NEEDS_DEVICE_LINKING.search(output):  # -rdc slows kernels, so it is a fallback
            is_built, output = build_directory.run_nvcc(nvcc, "-rdc=true", *arguments)
        if not is_built:
            raise InputError(f"nvcc cannot compile {program.files[0]}:\n{format_program_diagnostics(output, program)}")
        return (build_directory.directory / "program").read_bytes()


def run_executable(
    binary: bytes, arguments: Sequence[str], index: int, timeout: float | None
) -> tuple[int, list[Fault]]:
    """Run `binary` on GPU `index` for at most `timeout` seconds, and return its exit status and faults."""
    with create_memory_file(b"") as (fault_descriptor, fault_path):
        environment = os.environ | {"CUDATOOL_FAULTS": str(fault_descriptor)}
        if index:
            visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible_devices.split(",")[index] if visible_devices else str(index)
        with spawn_process(binary, arguments, [fault_descriptor], env=environment) as process:
            try:
                status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                message = f"the program is still running after {timeout:g} s"
                return 1, [Fault("timeout", message, hint="check for an infinite loop")]
        phase, _, error = Path(fault_path).read_text().partition("\n")[0].partition("\t")
    if phase == "launching":
        message = f"a launch failed ({error}), and the program never checked the error"
        return status, [Fault("launch", message, hint="--device sim reports the source line and the invalid value")]
    if phase == "running":
        return status, [parse_runtime_fault(error, "a kernel") or Fault("crash", f"a kernel failed: {error}")]
    return status, get_signal_faults(status)
