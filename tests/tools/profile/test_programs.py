"""Profiles complete programs with `profile run`."""

import csv
import os
import shlex
from pathlib import Path

import pytest
from profile_support import get_finding_kinds, run_profile
from support import run_cli_subprocess

FINDINGS_IN_PATTERNS = {
    "copy_strided": {"uncoalesced"},
    "gray": {"uncoalesced"},
    "transpose_direct": {"uncoalesced"},
    "transpose_tile": {"bank_conflict"},
    "sum_scattered_threads": {"divergence"},
    "sum_scattered_words": {"bank_conflict"},
    "turns": {"divergence", "uncoalesced"},
    "shared_double_strided": {"bank_conflict"},
    "shared_float4_strided": {"bank_conflict"},
}
MANY_LAUNCHES_SOURCE = """#include <cstdio>
__global__ void fixed_grid(float* a) { a[threadIdx.x] = 1; }
__global__ void growing_grid(float* a) { a[blockIdx.x * 64 + threadIdx.x] = 2; }
int main() {
    float* a;
    cudaMalloc(&a, 1 << 16);
    for (int i = 0; i < 500; ++i) fixed_grid<<<1, 64>>>(a), growing_grid<<<1 + i % 20, 64>>>(a + OFFSET);
    cudaFree(a), puts("finished");
    return 7;
}
"""


@pytest.mark.skipif("CUDATOOL_TEST_DATA" not in os.environ, reason="CUDATOOL_TEST_DATA is not set")
def test_counters_match_nsight_compute(working_directory):
    directory = Path(os.environ["CUDATOOL_TEST_DATA"], "counters")
    launches = run_profile(shlex.join(["run", str(directory / "patterns.cu")]))
    measured = list(csv.DictReader((directory / "counters.csv").read_text().splitlines()))
    assert [{key: str(launch[key]) for key in measured[0]} for launch in launches] == measured
    findings = {launch["kernel"]: get_finding_kinds(launch) for launch in launches if launch["findings"]}
    assert findings == FINDINGS_IN_PATTERNS


def test_struct_partial_warp_and_loop_counters_match_nsight_compute(working_directory):
    program = Path(__file__).parents[2] / "programs" / "counted.cu"
    measured = list(csv.DictReader(program.with_suffix(".csv").read_text().splitlines()))
    launches = run_profile(shlex.join(["run", str(program)]))
    mismatches = [
        row["kernel"]
        for launch, row in zip(launches, measured, strict=True)
        if any(str(launch[key]) != count for key, count in row.items() if key != "kernel")
    ]
    assert mismatches == ["sums_in_place", "restricted", "shared_load<Particle>"]  # as docs/profile.md explains


def test_findings_match_kernel_name_suffixes(working_directory):
    launches = run_profile(shlex.join(["run", str(Path(__file__).with_name("kernels.cu"))]))
    suffixes = {launch["kernel"]: "_" + ("+".join(get_finding_kinds(launch)) or "clean") for launch in launches}
    assert (len(suffixes), {name: suffix for name, suffix in suffixes.items() if not name.endswith(suffix)}) == (15, {})


def test_repeated_launches_are_grouped_and_exit_status_is_forwarded(working_directory):
    Path("many.cu").write_text(MANY_LAUNCHES_SOURCE)
    result = run_cli_subprocess("profile run many.cu -D OFFSET=0")
    assert (result.returncode, result.stdout.splitlines()[0]) == (7, "finished")
    assert len(result.stdout.splitlines()) < 30
    assert "each of 500 equal launches" in result.stdout
    assert "growing_grid: grid 20, block 64 (the costliest of 500 launches)" in result.stdout
    assert len(run_profile("run many.cu -D OFFSET=0", status=7)) == 1000


def test_program_fault_suppresses_profile(working_directory):
    Path("many.cu").write_text(MANY_LAUNCHES_SOURCE)
    result = run_cli_subprocess("profile --output profile.json run many.cu -D OFFSET=16000")
    assert (result.returncode, Path("profile.json").exists()) == (1, False)
    assert "sector" not in result.stdout + result.stderr
    assert "many.cu:3" in result.stderr
