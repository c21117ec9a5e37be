"""Tests that a feature that the simulator does not support is reported by name and line."""

import pytest
from support import run_cli_subprocess

from cudatool.simulator.unsupported import diagnose_compiler_output

MAIN = "int main() {}\n"
UNSUPPORTED_FEATURES = {
    "Thrust (thrust/device_vector.h)": "#include <thrust/device_vector.h>",
    "cuRAND (curand_kernel.h)": '#include "curand_kernel.h"',
    "graphics interop": "#include <cuda_gl_interop.h>",
    "inline PTX": '__device__ int lane() { int i; asm volatile("mov.u32 %0, %%laneid;" : "=r"(i)); return i; }',
    "texture references": "texture<float, 2> image;",
    "the driver API (cuInit)": "void start() { cuInit(0); }",
    "clusters of blocks": "__global__ void __cluster_dims__(2, 1, 1) pair() {}",
    "cudaGraphDebugDotPrint; check its spelling": "template <class T> void f(int g) { cudaGraphDebugDotPrint(g); }",
    "cudaDeviceProp::hostNumaId": "int node(const cudaDeviceProp& device) { return device.hostNumaId; }",
    "did you mean cudaMemcpy?": "void f() { cudaMemCpy(0, 0, 0, cudaMemcpyDefault); }",
}


def get_error_output(directory, text, command="run {}"):
    (directory / "user.cu").write_text(f"// a comment\n{text}\n")
    result = run_cli_subprocess(f"{command.format(directory / 'user.cu')} --device sim")
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


@pytest.mark.parametrize("feature", UNSUPPORTED_FEATURES)
def test_unsupported_feature_in_program_gives_one_line_error(tmp_path, feature):
    (message,) = get_error_output(tmp_path, f"{UNSUPPORTED_FEATURES[feature]}\n{MAIN}").splitlines()
    assert "user.cu:2: the simulator does not have" in message
    assert feature in message


@pytest.mark.parametrize(
    ("feature", "text"),
    [
        ("CUB", "#include <cub/cub.cuh>\n__global__ void k(int* a) { typedef cub::WarpReduce<int> Reduce; }"),
        ("inline PTX", '\n__global__ void k(int* a) { asm("trap;"); }'),
        ("tex2DLod", "\n__global__ void k(int* a) { *a = tex2DLod<int>(0, 0, 0, 0); }"),
    ],
)
def test_unsupported_feature_in_kernel_gives_one_line_error(tmp_path, feature, text):
    (message,) = get_error_output(tmp_path, text, "launch {} a=zeros:1 --grid 1 --block 1").splitlines()
    assert "user.cu:3: the simulator does not have" in message
    assert feature in message


@pytest.mark.parametrize("text", ['#include "absent.h"', "int f() { return cube(3); }\ntexture<float> later;"])
def test_user_error_is_reported_as_compile_error(tmp_path, text):
    message = get_error_output(tmp_path, f"{text}\n{MAIN}")
    assert "user.cu:2: error" in message
    assert "the simulator does not have" not in message


def test_empty_asm_statement_is_accepted(tmp_path):
    (tmp_path / "user.cu").write_text('__global__ void k() { asm volatile("" ::: "memory"); }\n' + MAIN)
    assert run_cli_subprocess(f"run {tmp_path}/user.cu --device sim").returncode == 0


def test_library_in_system_include_path_is_reported_at_include_line():
    output = (
        "In file included from /usr/include/thrust/device_vector.h:25,\n"
        "                 from sort.cu:4:\n"
        "/usr/include/thrust/detail/config.h:12:2: error: #error unknown compiler\n"
    )
    assert diagnose_compiler_output(output).startswith("sort.cu:4: the simulator does not have Thrust;")
