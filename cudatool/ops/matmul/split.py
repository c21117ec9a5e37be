"""Describes how operands are split for tensor cores: floats into narrower split terms, and integers into limbs.

A k-vector is a row of A or a column of B. A plane holds one term of every value, with one k-vector per row.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cudatool.backends.plan import STATUS_BUFFER, KernelEnum, Launch, Pointer, create_builtin_program
from cudatool.core.arrays import Array
from cudatool.core.geometry import WARP_SIZE, Dim3, ceil_div, round_up
from cudatool.ops.matmul.operands import get_row_major_pointers
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.matmul.status import HAS_LOW_TERM, IS_INEXACT, get_status_pointer

A_PLANES, B_PLANES = Pointer("the terms of A"), Pointer("the terms of B")
K_VECTOR_STATISTICS = Pointer("the k-vector statistics")
STATISTICS_WORDS, PRESCALE_EXPONENT = 5, 23  # These must match `Line` and `PRESCALE_EXPONENT` in matmul/lines.cuh.
TILE = 64
_K_VECTORS_PER_BLOCK = 32  # in matmul/scan_and_split.cu


class TermFormat(KernelEnum):
    """The conversion of a value to terms, as described in matmul/splitter.cuh."""

    native, tf32, bf16, f16x2, bf16x3, limbs = range(6)


class Scaling(KernelEnum):
    """The power of two that multiplies a k-vector before it is split, as described in matmul/lines.cuh."""

    none, up_or_down, only_up, prescaled = range(4)


@dataclass(frozen=True)
class SplitScheme:
    """The number, type and scaling of the terms that represent a value."""

    route: str
    term_format: TermFormat
    storage_type: str
    term_bytes: int
    ptx_types: tuple[str, str]
    term_counts: tuple[int, int] = (1, 1)
    """The terms per value of A, and of B."""
    scaling: Scaling = Scaling.none

    @property
    def is_scaled(self) -> bool:
        return self.scaling != Scaling.none

    @property
    def is_integer(self) -> bool:
        return self.term_format == TermFormat.limbs


FLOAT16 = SplitScheme("f16", TermFormat.native, "float16", 2, ("f16", "f16"))
BFLOAT16 = SplitScheme("bf16", TermFormat.bf16, "uint16", 2, ("bf16", "bf16"))
TF32 = SplitScheme("tf32", TermFormat.tf32, "float32", 4, ("tf32", "tf32"))
F16X2 = SplitScheme("f16x2", TermFormat.f16x2, "float16", 2, ("f16", "f16"), (2, 2), Scaling.up_or_down)
BF16X3 = SplitScheme("bf16x3", TermFormat.bf16x3, "uint16", 2, ("bf16", "bf16"), (3, 3), Scaling.only_up)
PRESCALED_BF16X3 = replace(BF16X3, scaling=Scaling.prescaled)


def get_plane_pitch(problem: Matmul) -> int:
    """Return the number of elements from one row of a plane to the next."""
    return round_up(problem.k, TILE)


class OperandLayout(NamedTuple):
    """The k-vectors of A or B in memory. The two counts are those of `KVectorCounts` in matmul/lines.cuh."""

    pointer: Pointer
    in_columns: bool
    count_per_matrix: int
    total_count: int

    @property
    def counts(self) -> Array:
        """The `KVectorCounts` argument of a kernel."""
        return np.array([self.count_per_matrix, self.total_count], np.int64)

    def count_blocks(self, k_vectors_per_block: int) -> int:
        """Return the number of blocks that cover all k-vectors, if no block spans two matrices."""
        return self.total_count // max(self.count_per_matrix, 1) * ceil_div(self.count_per_matrix, k_vectors_per_block)

    def count_scan_blocks(self, block: Dim3) -> int:
        """Return the blocks per segment of K in a scan, which assigns a thread to a column and a warp to a row."""
        return self.count_blocks(block.x if self.in_columns else block.x // WARP_SIZE)


def get_operand_layouts(problem: Matmul, in_place: bool) -> tuple[OperandLayout, OperandLayout]:
    """Return the layouts of A and B. With `in_place`, a transposed operand is read instead of its row-major copy."""
    transpose_a, transpose_b = problem.is_transposed if in_place else (False, False)
    a, b = problem.operand_pointers if in_place else get_row_major_pointers(problem)
    a_total, b_total = problem.m * problem.matrix_counts[0], problem.n * problem.matrix_counts[1]
    return (
        OperandLayout(a, transpose_a, problem.m if transpose_a else a_total, a_total),
        OperandLayout(b, not transpose_b, b_total if transpose_b else problem.n, b_total),
    )


def create_split_launch(
    problem: Matmul, scheme: SplitScheme, splits_a: bool = True, scans_ranges: bool = False
) -> tuple[Launch, dict[str, int]]:
    """Return the launch that writes the planes, and their sizes in bytes. `scans_ranges` is for `F16X2` and short K."""
    (a, b), pitch = get_operand_layouts(problem, in_place=scheme.is_scaled), get_plane_pitch(problem)
    if scans_ranges:
        a_blocks, b_blocks = a.count_blocks(_K_VECTORS_PER_BLOCK), b.count_blocks(_K_VECTORS_PER_BLOCK)
    else:
        a_blocks, b_blocks = a.count_blocks(TILE) * (pitch // TILE) * splits_a, b.count_blocks(TILE) * (pitch // TILE)
    code = create_builtin_program(
        "matmul/scan_and_split" if scans_ranges else "matmul/split",
        {"Input": problem.dtype.name, "Term": scheme.storage_type},
        FORMAT=scheme.term_format,
        SCALING=scheme.scaling,
        TILE=TILE,
        A_TERMS=scheme.term_counts[0],
        B_TERMS=scheme.term_counts[1],
        A_SIGNED=scheme.ptx_types[0] == "s8",
        B_SIGNED=scheme.ptx_types[1] == "s8",
        A_IN_COLUMNS=a.in_columns,
        B_IN_COLUMNS=b.in_columns,
        HAS_LOW_TERM=HAS_LOW_TERM,
        IS_INEXACT=IS_INEXACT,
    )
    statistics = get_statistics_pointer(scheme), get_status_pointer("a_exactness")
    arguments = (a.pointer, b.pointer, A_PLANES, B_PLANES, a.counts, b.counts, problem.k, pitch, a_blocks, *statistics)
    workspace = {
        A_PLANES.buffer: scheme.term_counts[0] * a.total_count * splits_a * pitch * scheme.term_bytes,
        B_PLANES.buffer: scheme.term_counts[1] * b.total_count * pitch * scheme.term_bytes,
    }
    shared_bytes = 4 * _K_VECTORS_PER_BLOCK * (pitch + 1) * scans_ranges
    return Launch(code, Dim3(a_blocks + b_blocks), Dim3(256), arguments, shared_bytes), workspace


def get_statistics_pointer(scheme: SplitScheme, index: int = 0) -> Pointer:
    """Return a pointer to the statistics of k-vector `index`, or a placeholder if `scheme` does not read them."""
    if scheme.scaling in (Scaling.up_or_down, Scaling.only_up):
        return Pointer(K_VECTOR_STATISTICS.buffer, 4 * STATISTICS_WORDS * index)
    return Pointer(STATUS_BUFFER)
