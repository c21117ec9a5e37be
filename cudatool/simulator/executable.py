"""Builds and runs a user's complete program, which has its own `main`, on the simulator."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from cudatool.backends.counters import get_profiling_session
from cudatool.core.errors import InputError
from cudatool.frontend.source.compiler_diagnostics import format_program_diagnostics
from cudatool.frontend.source.program_sources import ProgramSources, is_utf16, read_with_line_directive
from cudatool.simulator.build import CompilationUnit, build_program, run_preprocessor
from cudatool.simulator.host_device_passes import merge_host_bodies, uses_cuda_arch
from cudatool.simulator.process import run_executable
from cudatool.simulator.records import SimulationResult
from cudatool.simulator.toolchain import CompilerError, find_host_compiler
from cudatool.simulator.unsupported import diagnose_compiler_output


def simulate_program(
    program: ProgramSources, arguments: Sequence[str], timeout: float | None, lists_launches: bool
) -> tuple[int, SimulationResult]:
    """Run `program`, and return its exit status and result. Raise `InputError` if it does not compile."""
    compiler, profiling = find_host_compiler(), get_profiling_session()
    try:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            units = list(pool.map(partial(_preprocess_file, program, compiler), program.files))
        executable = build_program(units, compiler, bool(profiling))
    except CompilerError as error:
        raise InputError(
            diagnose_compiler_output(str(error))
            or f"{compiler.name} cannot compile {program.files[0]}:\n{format_program_diagnostics(str(error), program)}"
        ) from None
    argv = [program.name, *arguments]
    status, result = run_executable(executable, argv, timeout=timeout, lists_launches=lists_launches)
    if profiling and not result.faults:
        profiling.launches += result.launches
    return status, result


def _preprocess_file(program: ProgramSources, compiler: Path, file: str) -> CompilationUnit:
    path = Path(file)
    # The toolkit's include directory is omitted, because its headers would shadow the simulator's.
    flags = [f"-I{directory}" for directory in program.includes if not Path(directory, "cuda_runtime.h").is_file()]
    flags += [f"-D{define}" for define in program.defines]
    content = read_with_line_directive(file).decode() if is_utf16(file) else ""
    flags += [f"-iquote{path.parent}", "-"] if content else [f"./{file}" if file[0] in "-@" else file]
    text = run_preprocessor(compiler, path.suffix, *flags, stdin=content)
    if path.suffix == ".cu" and uses_cuda_arch(text):
        text = merge_host_bodies(text, run_preprocessor(compiler, ".cu", "-U__CUDA_ARCH__", *flags, stdin=content))
    return CompilationUnit(text, path.suffix)
