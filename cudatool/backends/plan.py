"""This module describes kernel launches as plain data, which depends only on shapes and options. `Pipeline` runs it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cudatool.backends.program import CUDA_SRC, Program
from cudatool.backends.protocol import TensorMapLayout
from cudatool.core.arrays import Array
from cudatool.core.geometry import Dim3


@dataclass(frozen=True)
class Pointer:
    """A byte offset into one of the job's named device buffers."""

    buffer: str
    offset: int = 0


def get_input_name(index: int) -> str:
    """Return the buffer name of the input at `index`, which error messages also show."""
    return ("the input", "the second input")[index] if index < 2 else f"input {index + 1}"


IN_A, IN_B, OUT = Pointer(get_input_name(0)), Pointer(get_input_name(1)), Pointer("the output")

# Kernels return results to the host in 64-bit status words, which start at zero. The first is the flag, and
# an operation may lay out the others as a struct.
STATUS_BUFFER = "the status words"
STATUS_WORDS = 32


def get_status_word_pointer(index: int) -> Pointer:
    """Return a pointer to the status word at `index`."""
    return Pointer(STATUS_BUFFER, 8 * index)


FLAG = get_status_word_pointer(0)


@dataclass(frozen=True)
class TensorMap:
    """A kernel argument that is passed as a pointer to a TMA descriptor in global memory."""

    array: Pointer
    tiling: TensorMapLayout


# A Python integer is passed as the program's `Index` (by default int64), and an array as a struct of its elements.
Argument = Pointer | TensorMap | int | np.generic | Array


@dataclass(frozen=True)
class Launch:
    """One kernel launch. `shared_bytes` is its dynamic shared memory."""

    program: Program
    grid: Dim3
    block: Dim3
    arguments: tuple[Argument, ...]
    shared_bytes: int = 0


@dataclass(frozen=True)
class Plan:
    """The launches `before`, `main` and `after`, then the plan that `follow_up` derives from the status words."""

    main: Launch
    before: tuple[Launch, ...] = ()
    after: tuple[Launch, ...] = ()
    follow_up: "Callable[[list[int]], Plan | None] | None" = None
    likely_follow_up: "Plan | None" = None
    """The most probable follow-up, which is compiled in parallel with this plan."""
    low_memory_fallback: "Callable[[], Plan] | None" = None
    """Creates the plan to run instead if this follow-up's workspace does not fit in memory."""
    follow_up_bytes: int = 0
    """Memory to reserve for the follow-up's workspace, even if the job must then use smaller chunks."""
    route: str | None = None
    workspace: Mapping[str, int] = field(default_factory=dict)
    tables: Mapping[str, Array] = field(default_factory=dict)
    """Constant buffers that are uploaded before the launches."""
    may_run_speculatively: bool = False
    """The plan writes only the output and is safe on any data, so it can run speculatively as a follow-up."""
    is_validation_only: bool = False
    """The plan only validates the preceding plan's result, so reports describe the preceding plan."""

    @property
    def launches(self) -> tuple[Launch, ...]:
        return (*self.before, self.main, *self.after)


class KernelEnum(Enum):
    """An enum whose members are formatted as those of a kernel's `enum class` of the same name."""

    def __str__(self) -> str:
        return f"{type(self).__name__}::{self.name}"


def get_config_macros(configuration: NamedTuple) -> dict[str, object]:
    """Return the fields of `configuration` as macros with uppercase names."""
    return {name.upper(): value for name, value in configuration._asdict().items()}


def get_source_path(name: str) -> Path:
    """Return the path of the built-in kernel `name`, such as `add/naive`."""
    return CUDA_SRC / f"{name}.cu"


def create_builtin_program(name: str, types: Mapping[str, str], /, **constants: object) -> Program:
    """Return a built-in program. The `name` `add/naive` selects the entry `add_naive` in `cuda_src/add/naive.cu`."""
    return Program(get_source_path(name), name.replace("/", "_"), types, constants)
