"""Builds CUDA source into a host executable: preprocess, rewrite, compile with instrumentation, and link."""

import json
import re
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cudatool.backends.compiler.cache import get_or_build
from cudatool.backends.program import Program
from cudatool.core.errors import InputError
from cudatool.core.faults import Fault
from cudatool.frontend.source.preprocessed import NVCC_MACROS, PreprocessedSource
from cudatool.simulator import toolchain
from cudatool.simulator.annotations import annotate_assembly
from cudatool.simulator.execution_space_check import iter_cross_space_calls, iter_invalid_name_uses
from cudatool.simulator.rewriter import Rewriter
from cudatool.simulator.toolchain import CompilerError, run_tool
from cudatool.simulator.unsupported import diagnose_source

_INSTRUMENTATION_FLAGS = (
    *toolchain.COMMON_FLAGS,
    *("-O1", "-gdwarf-4", "-g1", "-fmax-errors=5", "-fno-diagnostics-show-caret", "-Wno-narrowing"),
    *("-Wuninitialized", "-Wmaybe-uninitialized", "-fno-aggressive-loop-optimizations", "-fno-math-errno"),
    *("-fsanitize=thread,bounds-strict,alignment,return", "--param=tsan-instrument-func-entry-exit=0"),
    "--param=tsan-distinguish-volatile=1",
    # Fuse multiplies and adds. Do not thread jumps: lanes that reach one source location must reach one code address.
    *("-fexpensive-optimizations", "-ffp-contract=fast", "-fno-thread-jumps"),
    *(f"-fno-builtin-{name}" for name in ("memcpy", "memmove", "memset", "printf", "malloc", "free")),
)
_COUNTER_FLAGS = ("-fsanitize-coverage=trace-pc,trace-cmp",)
_INTERCEPTED_SYMBOLS = (  # runtime/library.cpp defines each with the prefix `sim_`.
    *("memcpy", "memmove", "memset", "fread", "fwrite", "printf", "__assert_fail", "malloc", "free", "clock"),
    *("_Znwm", "_Znam", "_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "__cxa_guard_acquire", "__cxa_guard_release"),
)
_UNINITIALIZED = re.compile(r"^(.+):(\d+):\d+: warning: '(\w+)[^']*' (is|may be) used uninitialized", re.MULTILINE)


class Executable(NamedTuple):
    """Holds a linked host program, and the warnings from compiling it."""

    code: bytes
    warnings: tuple[Fault, ...]


class CompilationUnit(NamedTuple):
    """Holds the preprocessed text of one source file."""

    text: str
    suffix: str
    is_user_code: bool = True

    @property
    def uses_openmp(self) -> bool:
        """Whether it must be compiled and linked with `-fopenmp`."""
        return "#pragma omp" in self.text or "omp_get_" in self.text


def run_preprocessor(
    compiler: Path, suffix: str, *arguments: str | Path, stdin: str = "", header: str = "cuda_runtime.h"
) -> str:
    """Return the preprocessor's output, in the language of `suffix`. CUDA implicitly includes `header`."""
    cuda_flags = ("-include", header, *(f"-D{macro}" for macro in NVCC_MACROS)) if suffix == ".cu" else ()
    language = ("-xc",) if suffix == ".c" else ("-xc++", "-std=c++17")
    flags = [*toolchain.COMMON_FLAGS, "-O1", "-w", "-ftrack-macro-expansion=0", "-fno-diagnostics-show-caret"]
    flags += ["-fopenmp", *["-DSIM_HAS_FMA"] * toolchain.has_fma(), f"-isystem{toolchain.NATIVE_DIRECTORY}/include"]
    return run_tool(compiler, "-E", *language, *flags, *cuda_flags, *arguments, stdin=stdin).stdout


def build_kernel(program: Program, compiler: Path, has_counters: bool) -> Executable:
    """Build an executable that launches the kernel of `program` once. Raise `CompilerError` if that fails."""
    variables = "".join(f'{{"{name}", (void*)&{name}, sizeof {name}}}, ' for name in program.variables)
    text = f"""{program.generate_source()}
#line 1 "{program.source.name}"
static const auto sim_entry = &{program.entry};
int main(int, char** sim_argv) {{
    const sim::Variable sim_variables[] = {{{variables}{{}}}};
    const auto sim_unpack = [](char* sim_bytes, void** sim_to) {{ return sim::unpack(sim_entry, sim_bytes, sim_to); }};
    return sim::launch_once((const void*)sim_entry, sim_unpack, sim_variables, sim_argv);
}}
"""

    def create_units() -> list[CompilationUnit]:
        header = "cuda_runtime.h" if program.is_user_kernel else "sim/device.h"
        # Without `__CUDA_ARCH__`, the built-in headers use C++ instead of inline PTX.
        flags = ["-U__CUDA_ARCH__"] * (not program.is_user_kernel or program.declaration is not None)
        preprocessed = run_preprocessor(compiler, ".cu", *flags, "-", stdin=text, header=header)
        return [CompilationUnit(preprocessed, ".cu", program.is_user_kernel)]

    return _build_cached([text], create_units, compiler, has_counters)


def build_program(units: Sequence[CompilationUnit], compiler: Path, has_counters: bool) -> Executable:
    """Build a program that has its own `main`. Raise `CompilerError` if that fails."""
    return _build_cached([unit.suffix + unit.text for unit in units], lambda: units, compiler, has_counters)


def _build_cached(
    key: list[str], create_units: Callable[[], Sequence[CompilationUnit]], compiler: Path, has_counters: bool
) -> Executable:
    key = [*key, str(has_counters), toolchain.get_fingerprint(compiler)]
    entry = get_or_build(key, ".sim", lambda: _compile_and_link(create_units(), compiler, has_counters))
    warnings, _, code = entry.partition(b"\n")
    return Executable(code, tuple(Fault(**warning) for warning in json.loads(warnings)))


def _compile_and_link(units: Sequence[CompilationUnit], compiler: Path, has_counters: bool) -> bytes:
    """Return a cache entry: the warnings as one line of JSON, and then the executable."""
    with tempfile.TemporaryDirectory(prefix="cudatool-") as directory, ThreadPoolExecutor(4) as pool:
        # Only user code calls the CUDA runtime API. All code needs the scheduler and the memory checks.
        runtime_futures = [pool.submit(toolchain.build_runtime_object, compiler, "runtime/all.cpp", "-O2")]
        if any(unit.is_user_code for unit in units):
            runtime_futures.append(pool.submit(toolchain.build_runtime_object, compiler, "api/*.cpp", "-O0"))
        objects = [Path(directory, f"{index}.o") for index in range(len(units) + len(runtime_futures))]
        compile_unit = partial(_compile_unit, compiler=compiler, has_counters=has_counters)
        warnings = [warning.to_dict() for faults in pool.map(compile_unit, units, objects) for warning in faults]
        for path, future in zip(objects[len(units) :], runtime_futures, strict=True):
            path.write_bytes(future.result())
        # A separate link step omits the sanitizers' libraries, whose hooks the runtime defines.
        libraries = ["-pthread", *["-fopenmp"] * any(unit.uses_openmp for unit in units)]
        run_tool(compiler, "-no-pie", "-o", output_path := Path(directory, "program"), *objects, *libraries)
        return json.dumps(warnings).encode() + b"\n" + output_path.read_bytes()


def _compile_unit(unit: CompilationUnit, object_path: Path, compiler: Path, has_counters: bool) -> list[Fault]:
    source = PreprocessedSource(unit.text)
    if unit.is_user_code and (message := diagnose_source(source)):
        raise InputError(message)
    if unit.suffix == ".cu" and unit.is_user_code and (errors := list(iter_invalid_name_uses(source))):
        raise CompilerError("\n".join(errors))
    text = Rewriter(source, unit.is_user_code).render_text() if unit.suffix == ".cu" else unit.text
    language = ("-xcpp-output",) if unit.suffix == ".c" else ("-xc++-cpp-output", "-std=c++17")
    # The debug information keeps the user's file names, regardless of where the cached executable is run later.
    directory = object_path.parent
    run_compiler = partial(run_tool, compiler, f"-fdebug-prefix-map={directory.resolve()}=.", cwd=directory)
    flags = (*_INSTRUMENTATION_FLAGS, *["-fopenmp"] * unit.uses_openmp, *language, "-")
    if has_counters:
        dump = object_path.with_suffix(".dump")
        result = run_compiler(*flags, *_COUNTER_FLAGS, f"-fdump-tree-tsan1-lineno={dump}", "-S", "-o", "-", stdin=text)
        assembly = annotate_assembly(result.stdout, dump.read_text(errors="replace") if dump.exists() else "")
        run_compiler("-xassembler", "-c", "-", "-o", object_path, stdin=assembly)
    else:
        result = run_compiler(*flags, "-c", "-o", object_path, stdin=text)
    if errors := list(iter_cross_space_calls(source, result.stderr)):
        raise CompilerError("\n".join(errors))
    renames = (f"--redefine-sym={name}=sim_{name}" for name in _INTERCEPTED_SYMBOLS)
    run_tool(toolchain.find_binutils_tool(compiler, "objcopy"), *renames, object_path)
    return _find_uninitialized_locals(source, result.stderr) if unit.is_user_code else []


def _find_uninitialized_locals(source: PreprocessedSource, compiler_output: str) -> list[Fault]:
    faults: dict[tuple[range, str], Fault] = {}
    hint = "a local variable has no initial value; initialize it, as with `= 0`"
    for file, line, name, verb in _UNINITIALIZED.findall(compiler_output):
        for function in source.find_functions_at(file, int(line)):
            if function.runs_on_device and not name.startswith("sim_"):
                message = f"{name} {verb} read before it is set"
                fault = Fault("uninitialized", message, function.name, file, int(line), hint=hint)
                faults.setdefault((function.body, name), fault)
    return list(faults.values())
