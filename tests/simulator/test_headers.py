"""Tests that a fault inside the simulator's CUDA headers is reported at the user's line."""

import json

import pytest
from support import run_cli_subprocess

FAULTS = {
    "wmma::load_matrix_sync(a, h + 2, 16);": "misaligned",
    "wmma::load_matrix_sync(a, h, 17);": "misaligned",
    "wmma::load_matrix_sync(a, h, 32);": "out_of_bounds",
    "wmma::load_matrix_sync(a, h + 16 * threadIdx.x, 16);": "barrier",
    "if (threadIdx.x < 16) wmma::load_matrix_sync(a, h, 16);": "barrier",
    "s[threadIdx.x] = 1, cg::tiled_partition<32>(block).sync(), h[threadIdx.x] = s[63 - threadIdx.x];": "shared_race",
    "cg::tiled_partition(block, 5).sync();": "crash",
    "__pipeline_memcpy_async(s, h + 2, 16);": "misaligned",
    "sincosf(threadIdx.x, (float*)h + 128, s);": "out_of_bounds",
}
# The user's macros precede the headers, and must not affect them.
PROLOGUE = """\
#define N 16
#define SIZE 512
#include <cooperative_groups.h>
#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda;
namespace cg = cooperative_groups;
__global__ void faulty(half* h, int case_index) {
    __shared__ __align__(16) float s[64];
    wmma::fragment<wmma::matrix_a, N, N, N, half, wmma::row_major> a;
    cg::thread_block block = cg::this_thread_block();
"""
EPILOGUE = """}
int main(int, char** argv) {
    half* h;
    cudaMalloc(&h, SIZE), cudaMemset(h, 0, SIZE);
    faulty<<<1, 64>>>(h, atoi(argv[1]));
    return cudaDeviceSynchronize();
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("headers") / "faulty.cu"
    path.write_text(PROLOGUE + "".join(f"if (case_index == {i}) {line}\n" for i, line in enumerate(FAULTS)) + EPILOGUE)
    return path


@pytest.mark.parametrize(("case_index", "kind"), list(enumerate(FAULTS.values())))
def test_invalid_header_call_is_reported_at_call_site(tmp_path, program, case_index, kind):
    result = run_cli_subprocess(f"run {program} --device sim --report {tmp_path}/report.json -- {case_index}")
    faults = json.loads((tmp_path / "report.json").read_text())["faults"]
    line = PROLOGUE.count("\n") + 1 + case_index
    locations = [(fault["kind"], fault["file"], fault["line"]) for fault in faults]
    assert locations == [(kind, str(program), line)], result.stderr
