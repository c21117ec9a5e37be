"""Gets each kernel's register count and static shared memory size from the output of `ptxas -v`."""

import re
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cudatool.backends.compiler.cache import get_or_build
from cudatool.backends.compiler.cubin import generate_instantiated_source
from cudatool.backends.compiler.nvcc import NVCC_FLAGS, Toolkit, compute_cubin_key
from cudatool.backends.cuda.executable import create_build_directory
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.backends.program import Program
from cudatool.core.threads import get_core_count
from cudatool.frontend.source.program_sources import ProgramSources
from cudatool.tools.profile.occupancy import Multiprocessor

_PTXAS_ENTRY = re.compile(r"entry function '(\w+)'(?:(?!entry function).)*?Used (\d+) registers([^\n]*)", re.DOTALL)


@dataclass(frozen=True)
class ResourceUsage:
    registers: int | None = None
    static_shared_bytes: int | None = None
    unknown_reason: str = ""


class ResourceAnalyzer:
    """Compiles each program once, in the background. A `program` of None means `user_program`, the target of `run`."""

    def __init__(self, gpu: Multiprocessor, user_program: ProgramSources | None = None) -> None:
        self.gpu, self._user_program = gpu, user_program
        self._options = ("--cubin", "-Xptxas=-v", f"-arch={gpu}")
        toolkits = [Toolkit.from_nvcc(nvcc) for nvcc in iter_nvcc_paths()]
        self._nvcc = next((toolkit.nvcc for toolkit in toolkits if gpu.architecture in toolkit.architectures), None)
        self._no_nvcc_reason = f"this nvcc does not support {gpu}" if toolkits else "nvcc was not found"
        self._pool = ThreadPoolExecutor(get_core_count())
        self._futures: dict[str, Future[dict[str, ResourceUsage]]] = {}

    def close(self) -> None:
        """Cancel the queued compilations, and wait for the running ones."""
        self._pool.shutdown(cancel_futures=True)

    def start_compilation(self, program: Program | None) -> Future[dict[str, ResourceUsage]]:
        """Start compiling `program`, and return a future of its resource usage by kernel name."""
        if (key := program.get_cache_key() if program else "") not in self._futures:
            self._futures[key] = self._pool.submit(self._analyze_program, program)
        return self._futures[key]

    def get_resource_usage(self, kernel: str, program: Program | None) -> ResourceUsage:
        if not (usages := self.start_compilation(program).result()):
            return ResourceUsage(unknown_reason="nvcc cannot compile it" if self._nvcc else self._no_nvcc_reason)
        for key in (_normalize_name, get_base_name):  # The base name suffices if all template instances agree.
            if len(matches := {usage for name, usage in usages.items() if key(name) == key(kernel)}) == 1:
                return matches.pop()
        return ResourceUsage(unknown_reason="ptxas reports no unique kernel with this name")

    def _analyze_program(self, program: Program | None) -> dict[str, ResourceUsage]:
        if not (nvcc := self._nvcc):
            return {}
        return _parse_ptxas_log(self._compile_kernel(nvcc, program) if program else self._compile_user_program(nvcc))

    def _compile_kernel(self, nvcc: Path, program: Program) -> str:
        source = generate_instantiated_source(program)

        def run_nvcc() -> bytes:
            with tempfile.TemporaryDirectory(prefix="cudatool-") as directory:
                Path(directory, "kernel.cu").write_text(source, encoding="utf-8", errors="replace")
                command = [str(nvcc), *NVCC_FLAGS, *self._options, "kernel.cu"]
                result = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True)
                return result.stderr + result.stdout

        return self._get_cached_log(nvcc, source, run_nvcc)

    def _compile_user_program(self, nvcc: Path) -> str:
        if not self._user_program:
            return ""
        with create_build_directory(self._user_program) as build:
            files = [file for file in build.files if file.endswith(".cu")]
            link_flags = ["-rdc=true"] * (len(files) > 1)

            def compile_file(file: str) -> str:
                _, source = build.run_nvcc(nvcc, "-E", f"-arch={self.gpu}", *link_flags, file)
                arguments = (*self._options, *link_flags, file)
                return self._get_cached_log(nvcc, source, lambda: build.run_nvcc(nvcc, *arguments)[1].encode())

            return "".join(map(compile_file, files))

    def _get_cached_log(self, nvcc: Path, source: str, run_nvcc: Callable[[], bytes]) -> str:
        key = compute_cubin_key(source, str(self.gpu), nvcc)
        return get_or_build(key, ".ptxas", run_nvcc, is_stale=lambda log: b"Used" not in log).decode(errors="replace")


def _parse_ptxas_log(log: str) -> dict[str, ResourceUsage]:
    entries = _PTXAS_ENTRY.findall(log)
    names = [name for name, _, _ in entries]
    if any(name.startswith("_Z") for name in names):
        with suppress(OSError):  # c++filt is installed with the linker, which the simulator requires anyway.
            names = subprocess.run(["c++filt", *names], capture_output=True, text=True).stdout.splitlines()
    return {
        name: ResourceUsage(int(registers), sum(map(int, re.findall(r"(\d+) bytes smem", details))))
        for name, (_, registers, details) in zip(names, entries, strict=False)
    }


def _normalize_name(name: str) -> str:
    """Reduce a name such as `void ns::sum<float, 256u>(float*)` to `sum<float,256>`."""
    name = re.sub(r"^void |\(anonymous namespace\)::|\w+::", "", name)
    name = re.sub(r"(?<=[<,]) ?\([\w ]+\)|(?<=\d)[ul]+\b", "", name)
    return name.partition("(")[0].replace(" ", "")


def get_base_name(kernel: str) -> str:
    """Return the kernel's name without namespaces, template arguments and parameters."""
    return _normalize_name(kernel).partition("<")[0]
