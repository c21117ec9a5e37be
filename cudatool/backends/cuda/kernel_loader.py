"""This module compiles programs for a GPU, and caches the loaded kernels."""

import os
import tempfile
import warnings
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from cudatool.backends.compiler.cache import get_or_build, read_cached
from cudatool.backends.compiler.cubin import find_kernel_symbol, find_variable_symbol, generate_instantiated_source
from cudatool.backends.compiler.nvcc import NVCC_FLAGS, compute_cubin_key
from cudatool.backends.cuda.libcuda import DeviceProperties
from cudatool.backends.program import Program
from cudatool.backends.protocol import Buffer, CompiledKernel
from cudatool.core.errors import CudatoolError, DeviceUnavailableError
from cudatool.core.threads import get_core_count, map_in_threads


class KernelLoader:
    """The loaded kernels of one context. Each handle is a PyCUDA function with `module` and `variables` added."""

    def __init__(self, driver: Any, context: Any, nvcc: Path, gpu: DeviceProperties) -> None:
        """`driver` is the `pycuda.driver` module."""
        self._driver, self._context, self.nvcc, self._gpu = driver, context, nvcc, gpu
        self._functions: dict[str, CompiledKernel] = {}
        self._precompiled: dict[str, bytes | None] = {}

    def precompile(self, programs: Collection[Program]) -> None:
        """Compile the uncached programs in parallel. Errors are ignored, because `get_function` raises them later."""
        uncached: dict[str, Program] = {}
        for program in programs:
            if (identity := program.get_cache_key()) not in self._functions and identity not in self._precompiled:
                self._precompiled[identity] = read_cached(
                    self._compute_cache_key(program, program.generate_source()), ".cubin"
                )
                uncached |= {} if self._precompiled[identity] else {identity: program}

        def try_compile(program: Program) -> bytes | None:
            self._context.push()
            try:
                return self._get_cubin(program, program.generate_source())
            except CudatoolError:
                return None
            finally:
                self._context.pop()

        if len(uncached) > 1:
            # The threads' `catch_warnings` blocks interleave, so this outer one restores the filters.
            with warnings.catch_warnings(), map_in_threads(try_compile, uncached.values(), get_core_count()) as cubins:
                self._precompiled.update(zip(uncached, cubins, strict=True))

    def get_function(self, program: Program) -> CompiledKernel:
        """Return the kernel, compiling and loading it if necessary."""
        identity = program.get_cache_key()
        function = self._functions.get(identity)
        # Reload a user kernel to reset its `__device__` variables for each job, as the simulator does.
        if not function or (program.is_user_kernel and b".nv.global" in function.binary):
            function = self._functions[identity] = self._load_module(program)
        return function

    def _get_architecture(self, program: Program) -> str:
        return f"sm_{self._gpu.limits.architecture}{'a' * program.exact_architecture}"

    def _compute_cache_key(self, program: Program, text: str) -> list[str]:
        return compute_cubin_key(text, self._get_architecture(program), self.nvcc)

    def _get_cubin(self, program: Program, text: str) -> bytes:
        return get_or_build(
            self._compute_cache_key(program, text), ".cubin", lambda: self._compile_cubin(program, text)
        )

    def _load_module(self, program: Program) -> CompiledKernel:
        compile_text = partial(self._get_cubin, program)
        cubin = self._precompiled.pop(program.get_cache_key(), None) or compile_text(
            generate_instantiated_source(program)
        )
        symbol = find_kernel_symbol(program, cubin, compile_text) if program.user_text else program.entry
        module = self._driver.module_from_buffer(cubin)
        try:
            handle = module.get_function(symbol)
        except self._driver.LogicError:
            raise program.create_signature_error() from None
        handle.module = module  # the function is valid only while its module lives
        handle.variables = {
            name: Buffer(*module.get_global(find_variable_symbol(name, cubin))) for name in program.variables
        }
        resource_usage = handle.max_threads_per_block, handle.num_regs, handle.shared_size_bytes
        return CompiledKernel(program, handle, *resource_usage, cubin, symbol)

    def _compile_cubin(self, program: Program, text: str) -> bytes:
        from pycuda import compiler

        options = {
            "nvcc": str(self.nvcc),
            "options": list(NVCC_FLAGS),
            "arch": self._get_architecture(program),
            "no_extern_c": True,
        }
        with tempfile.TemporaryDirectory(prefix="cudatool-") as directory, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                # SourceModule exposes its cubin only through its own cache, which starts nvcc even on a hit.
                compiler.SourceModule(text, cache_dir=directory, **options)
                cubin = next(Path(directory).glob("*.cubin"), None)  # None under PYCUDA_DISABLE_CACHE
                return cubin.read_bytes() if cubin else bytes(compiler.compile(text, **options))
            except self._driver.CompileError as error:
                output = os.fsdecode(error.stderr or error.stdout or error.msg).strip()
                raise program.create_compile_error("nvcc", output) from None
            except (self._driver.Error, OSError) as error:
                raise DeviceUnavailableError(
                    f"the compiled kernel cannot be loaded on {self._gpu.name}: {error}"
                ) from None
