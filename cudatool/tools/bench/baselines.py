"""Runs an operation in PyTorch, CuPy or cuBLAS on a fixture's device buffers, for comparison only."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from cudatool.core.arrays import Array
from cudatool.execution.kernel_launch import initialize_output
from cudatool.ops.operation import Operation
from cudatool.tools.bench import cublas
from cudatool.tools.bench.fixture import BenchmarkFixture
from cudatool.tools.bench.timer import Call


@dataclass(frozen=True)
class PreparedBaseline:
    """A library call that is bound to the operands of one fixture."""

    enqueue: Call
    compute_result: Callable[[], Array]
    """Runs the call and downloads its result."""


@dataclass(frozen=True)
class BaselineLibrary:
    """A library that `--peers` times beside the kernels."""

    name: str
    get_version: Callable[[], str]
    """Raises ImportError if the library is not installed."""
    prepare: Callable[[Operation, BenchmarkFixture], PreparedBaseline | None]
    """Returns None if the library does not implement the operation."""
    free_memory: Callable[[], object] = lambda: None


def _prepare_torch(
    operation: Operation, fixture: BenchmarkFixture, use_compile: bool = False
) -> PreparedBaseline | None:
    import torch

    function = (factory := operation.get_baseline_factory("torch")) and factory(fixture.problem, torch)
    if not function or (use_compile and operation.is_compute_bound):  # compiled code would also call cuBLAS
        return None
    if use_compile:
        torch.compiler.reset()
    run = torch.compile(function, dynamic=False) if use_compile else function
    tensors = [torch.as_tensor(array) for array in fixture.operands]
    return PreparedBaseline(lambda: run(*tensors), lambda: run(*tensors).cpu().numpy())


def _prepare_cupy(operation: Operation, fixture: BenchmarkFixture) -> PreparedBaseline | None:
    import cupy

    run = (factory := operation.get_baseline_factory("cupy")) and factory(fixture.problem, cupy)
    arrays = [cupy.asarray(array) for array in fixture.operands]
    return PreparedBaseline(lambda: run(*arrays), lambda: run(*arrays).get()) if run else None


def _prepare_cublas(operation: Operation, fixture: BenchmarkFixture) -> PreparedBaseline | None:
    arrays, blas = (*fixture.operands, fixture.output), cublas.Blas(fixture.output.dtype)
    function = (factory := operation.get_baseline_factory("cublas")) and factory(fixture.problem, blas)
    exceeds_int32 = max(array.spec.size for array in arrays) >= 2**31
    if not function or not blas.supports_dtype(operation.is_compute_bound) or exceeds_int32:
        return None
    enqueue = partial(function, *(array.address for array in arrays))

    def compute_result() -> Array:
        initialize_output(fixture.output, fixture.operands, None)
        enqueue()
        return fixture.download_result()

    return PreparedBaseline(enqueue, compute_result)


def _free_torch_memory() -> None:
    import_module("torch").cuda.empty_cache()


def _free_cupy_memory() -> None:
    import_module("cupy").get_default_memory_pool().free_all_blocks()


def _get_version(module_name: str) -> str:
    return str(import_module(module_name).__version__)


_TORCH = BaselineLibrary("PyTorch", partial(_get_version, "torch"), _prepare_torch, _free_torch_memory)
BASELINE_LIBRARIES = (
    _TORCH,
    replace(_TORCH, name="torch.compile", prepare=partial(_prepare_torch, use_compile=True)),
    BaselineLibrary("CuPy", partial(_get_version, "cupy"), _prepare_cupy, _free_cupy_memory),
    BaselineLibrary("cuBLAS", cublas.get_version, _prepare_cublas),
)


def find_installed_libraries() -> dict[BaselineLibrary, str]:
    """Return the version of each baseline library that is installed."""
    versions = {}
    for library in BASELINE_LIBRARIES:
        with suppress(ImportError, OSError):
            versions[library] = library.get_version()
    return versions
