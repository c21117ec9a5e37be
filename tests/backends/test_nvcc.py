"""Every kernel compiles for every supported generation of GPU. This needs nvcc, but no GPU."""

import re
import subprocess
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from support import create_problem_from_size

from cudatool.backends.compiler.nvcc import NVCC_FLAGS, Toolkit
from cudatool.backends.compiler.nvrtc import BUILTIN_NAMES
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.backends.plan import STATUS_WORDS
from cudatool.backends.program import CUDA_SRC
from cudatool.backends.strided_copy import create_copy_program
from cudatool.core.arrays import ArraySpec
from cudatool.core.geometry import DeviceLimits, Dim3
from cudatool.ops.catalog import OPERATIONS
from cudatool.ops.kernel import find_kernel
from cudatool.ops.matmul.integers import get_type_ranges, plan_overflow_check
from cudatool.ops.matmul.problem import Matmul
from cudatool.ops.pixels import IMAGE_TRAITS
from cudatool.tools.bench.ceiling import create_fma_program

NVCC = next(iter_nvcc_paths(), None)
ARCHITECTURES = (75, 80, 89, 90)
MMA_ARCHITECTURES = (80, 86, 89, *(100, 120) * (not NVCC or Toolkit.from_nvcc(NVCC).version >= (12, 8)))
GPU_LIMITS = [
    DeviceLimits(architecture=architecture, toolkit=Toolkit.from_nvcc(NVCC).version if NVCC else ())
    for architecture in ARCHITECTURES
]


def iter_problems():
    for operation in OPERATIONS.values():
        yield from (
            create_problem_from_size(operation.name, size, dtype, **options)
            for size, dtype, options in operation.sample_inputs
        )
    for name, a, b, options in (
        ("divide", "u1", "f4", {}),
        ("multiply", "u8", "u8", {}),
        ("subtract", "c8", "c8", {"abs": True}),
    ):
        yield OPERATIONS[name].problem_class(
            [ArraySpec((9, 9), np.dtype(a)), ArraySpec((9,), np.dtype(b))], IMAGE_TRAITS, **options
        )
    weights = ArraySpec((3,), np.dtype("f8"), np.ones(3).tobytes())
    pixels, counting_traits = ArraySpec((9, 16, 3), np.dtype("u1")), IMAGE_TRAITS._replace(counts_clipping=True)
    for name, inputs in {"convolve": [pixels, weights], "add": [pixels, pixels], "increment": [pixels]}.items():
        yield OPERATIONS[name].problem_class(inputs, counting_traits)


def iter_plan_programs(plan, problem):
    """Yield the programs of `plan` and its follow-ups, for full-range int64 data or else all-zero status words."""
    while plan:
        yield from (launch.program for launch in plan.launches)
        plan = plan.follow_up and plan.follow_up([2**63 * (problem.operands[0].dtype == "int64")] * STATUS_WORDS)


def iter_mma_programs():
    """Yield the mma main loop for each architecture, because its tiling depends on the GPU."""
    for architecture, dtype in product(MMA_ARCHITECTURES, ("f2", "f4", "f8", "i8")):
        problem, limits = (
            create_problem_from_size("matmul", (4096,), dtype),
            DeviceLimits(multiprocessors=100, architecture=architecture),
        )
        plan = find_kernel(problem.kernels, "residues" if dtype == "f8" else "mma").create_plan(problem, None, limits)
        yield from (
            (program, [architecture]) for program in iter_plan_programs(plan, problem) if program.entry == "matmul_mma"
        )


def iter_programs():
    """Yield each program with the architectures that it supports."""
    for problem in iter_problems():
        for kernel in (kernel for kernel in problem.kernels if not kernel.check_problem(problem)):
            architectures = [
                limits.architecture for limits in GPU_LIMITS if not kernel.get_unsupported_reason(problem, limits)
            ]
            plan = kernel.create_plan(problem, None, DeviceLimits(multiprocessors=100))
            architectures += MMA_ARCHITECTURES * (kernel.name == "residues" and problem.dtype == "float64")
            yield from ((program, architectures) for program in iter_plan_programs(plan, problem))
    yield from iter_mma_programs()


def deduplicate_programs(pairs):
    by_text = {}
    for program, architectures in pairs:
        by_text.setdefault(program.generate_source(), (program, set()))[1].update(architectures)
    return [(program, sorted(architectures)) for program, architectures in by_text.values()]


PROGRAMS = deduplicate_programs(iter_programs())
PROGRAMS.append((create_fma_program("float32"), ARCHITECTURES))
for source, target in (("u1", "u1"), ("f2", "c8"), ("c16", "f2"), ("f8", "?")):
    PROGRAMS.append((create_copy_program(np.dtype(source), np.dtype(target), 1, 2), ARCHITECTURES))
PROGRAMS.append((replace(PROGRAMS[0][0], folded_grid=Dim3(3, 70_000)), ARCHITECTURES))


def test_nvrtc_defines_every_builtin_that_kernels_use():
    assert {name for program, _ in PROGRAMS for name in re.findall(r"__builtin_(\w+)", program.generate_source())} <= {
        *BUILTIN_NAMES
    }


def test_programs_cover_every_kernel_file():
    assert {program.source for program, _ in PROGRAMS} == set(CUDA_SRC.rglob("*.cu"))


@pytest.mark.skipif(not NVCC, reason="no nvcc")
@pytest.mark.parametrize(("program", "architectures"), PROGRAMS, ids=[program.entry for program, _ in PROGRAMS])
def test_kernel_compiles_without_warnings(program, architectures, tmp_path):
    if not architectures:
        pytest.skip("this nvcc is too old for this kernel")
    (tmp_path / "kernel.cu").write_text(program.generate_source())
    names = [f"{arch}{'a' * program.exact_architecture}" for arch in architectures]
    targets = [f"-gencode=arch=compute_{name},code=sm_{name}" for name in names]
    command = [NVCC, "--fatbin", *NVCC_FLAGS, *targets, "-Werror=all-warnings", "kernel.cu"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert program.entry.encode() in (tmp_path / "kernel.fatbin").read_bytes()


@pytest.mark.skipif(not NVCC, reason="no nvcc")
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_overflow_search_avoids_dp4a(dtype, tmp_path):
    """Old toolkits miscompile this kernel if it uses the dp4a instruction."""
    problem = Matmul([ArraySpec((200_000,), np.dtype(dtype))] * 2)
    (launch,) = plan_overflow_check(problem, get_type_ranges(problem)).launches
    (tmp_path / "kernel.cu").write_text(launch.program.generate_source())
    subprocess.run([NVCC, "--ptx", *NVCC_FLAGS, "-arch=sm_90", "kernel.cu"], cwd=tmp_path, check=True)
    assert "dp4a" not in (tmp_path / "kernel.ptx").read_text()
