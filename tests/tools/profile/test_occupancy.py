"""Tests the occupancy calculation, and the resource usage that ptxas reports."""

import itertools
import shutil
import subprocess

import pytest
from support import create_problem_from_size

from cudatool.backends.plan import create_builtin_program
from cudatool.core.errors import UsageError
from cudatool.core.geometry import DeviceLimits
from cudatool.frontend.source.program_sources import ProgramSources
from cudatool.ops.kernel import find_kernel
from cudatool.tools.profile import registers
from cudatool.tools.profile.occupancy import MULTIPROCESSORS, compute_occupancy, parse_gpu
from cudatool.tools.profile.registers import ResourceAnalyzer

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")

CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp device; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult result;
    int architecture, warps, kib, threads, bytes;
    while (scanf("%d %d %d %d %d %d", &architecture, &warps, &kib, &threads, &bytes, &kernel.numRegs) == 6) {
        device.computeMajor = architecture / 10, device.computeMinor = architecture % 10;
        device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024, device.warpSize = 32, device.numSms = 1;
        device.maxThreadsPerMultiprocessor = 32 * warps, device.regsPerBlock = device.regsPerMultiprocessor = 65536;
        device.reservedSharedMemPerBlock = architecture < 80 ? 0 : 1024;
        device.sharedMemPerBlock = 48 * 1024, device.sharedMemPerMultiprocessor = kib * 1024;
        device.sharedMemPerBlockOptin = kib * 1024 - device.reservedSharedMemPerBlock;
        kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = bytes;
        bool failed = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, bytes);
        printf("%d\n", failed ? -1 : result.activeBlocksPerMultiprocessor);
    }
}
"""


@needs_nvcc
def test_occupancy_matches_nvidia_calculator(tmp_path):
    (tmp_path / "calculator.cpp").write_text(CALCULATOR)
    subprocess.run(["nvcc", "-cudart=none", "calculator.cpp", "-o", "calculator"], cwd=tmp_path, check=True)
    supported = subprocess.run(["nvcc", "--list-gpu-code"], capture_output=True, text=True).stdout.split()
    cases = list(
        itertools.product(
            (gpu for gpu in MULTIPROCESSORS if str(gpu) in supported),
            (1, 32, 33, 96, 160, 256, 416, 1000, 1024),
            (0, 1, 4224, 6273, 20000, 49152, 65536, 101377, 232448),
            (8, 32, 33, 41, 64, 72, 129, 255),
        )
    )
    lines = (" ".join(map(str, (gpu.architecture, gpu.max_warps, gpu.shared_kib, *launch))) for gpu, *launch in cases)
    result = subprocess.run(tmp_path / "calculator", input="\n".join(lines), capture_output=True, text=True)
    assert [compute_occupancy(*case).block_count for case in cases] == list(map(int, result.stdout.split()))


@pytest.mark.parametrize(
    ("gpu", "threads", "shared_bytes", "registers", "fraction", "limited_by"),
    [
        ("sm_90", 1024, 4096, 14, 1, "threads"),
        ("sm_90", 64, 0, 32, 1, "threads"),
        ("9.0", 32, 0, None, 0.5, "blocks"),
        ("sm_90a", 128, 49152, None, 0.25, "shared memory"),
        ("SM90", 256, 0, 128, 0.25, "registers"),
        ("sm_86", 1024, 0, 32, 2 / 3, "threads"),
        ("sm_107", 32, 0, 16, 0.5, "blocks"),
        ("sm_107", 1024, 227 * 1024, 16, 1, "threads"),
        ("sm_107", 1024, 228 * 1024, 16, 0, "shared memory"),
        ("sm_87", 768, 163 * 1024, 16, 0.5, "shared memory"),
        ("sm_103", 1024, 227 * 1024, 16, 0.5, "shared memory"),
        ("sm_110", 768, 227 * 1024, 16, 0.5, "shared memory"),
        ("sm_120", 32, 0, 16, 0.5, "blocks"),
        ("75", 256, 100_000, 16, 0, "shared memory"),
    ],
)
def test_occupancy_reports_limiting_resource(gpu, threads, shared_bytes, registers, fraction, limited_by):
    actual = compute_occupancy(parse_gpu(gpu), threads, shared_bytes, registers)
    assert (actual.fraction, actual.limited_by) == (fraction, limited_by)


@pytest.mark.parametrize("name", ["", "H100", "sm_9", "sm_61", "sm_900"])
def test_unknown_gpu_error_lists_architectures(name):
    with pytest.raises(UsageError, match="choose sm_75, sm_80"):
        parse_gpu(name)


@needs_nvcc
def test_resource_usage_is_reported_per_kernel(tmp_path):
    (tmp_path / "my headers").mkdir()
    (tmp_path / "my headers/sizes.h").write_text("#define LARGE (4 * SMALL)\n")
    (tmp_path / "a.cu").write_text("""
        #include <sizes.h>
        namespace { namespace detail {
        template <class T, unsigned N> __global__ void reverse(T* a) {
            __shared__ T tile[N];
            tile[threadIdx.x] = a[threadIdx.x], __syncthreads(), a[threadIdx.x] = tile[N - 1 - threadIdx.x];
        } } }
        extern "C" __global__ void unmangled(int* a) { *a = 1; }
        int main() { detail::reverse<float, SMALL><<<1, 1>>>(0), detail::reverse<double, LARGE><<<1, 1>>>(0); }
    """)
    user_program = ProgramSources([str(tmp_path / "a.cu")], [str(tmp_path / "my headers")], ["SMALL=32"])
    analyzer = ResourceAnalyzer(parse_gpu("sm_80"), user_program)
    actual = [
        analyzer.get_resource_usage(name, None)
        for name in ("detail::reverse<float, 32>", "reverse<double,128u>", "unmangled", "reverse")
    ]
    assert [usage.static_shared_bytes for usage in actual] == [128, 1024, 0, None]
    assert [bool(usage.registers) for usage in actual] == [True, True, True, False]


def test_registers_are_unknown_without_nvcc(monkeypatch):
    monkeypatch.setattr(registers, "iter_nvcc_paths", list)
    actual = ResourceAnalyzer(parse_gpu("sm_90"), None).get_resource_usage(
        "add_naive", create_builtin_program("add/naive", {})
    )
    assert (actual.registers, actual.unknown_reason) == (None, "nvcc was not found")


@pytest.mark.parametrize("gpu", [gpu for gpu in MULTIPROCESSORS if gpu.architecture >= 80], ids=str)
def test_matmul_shared_memory_fits_each_architecture(gpu):
    problem = create_problem_from_size("matmul", (4096,), "f2")
    limits = DeviceLimits(multiprocessors=100, architecture=gpu.architecture)
    launches = find_kernel(problem.kernels, "mma").create_plan(problem, None, limits).launches
    shared_bytes = max(launch.shared_bytes for launch in launches)
    assert gpu.compute_shared_allocation(shared_bytes) <= gpu.shared_kib * 1024
    assert (shared_bytes > 100 * 1024) == (gpu.shared_kib > 100)
