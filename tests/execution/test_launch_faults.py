"""Faults and compile errors in user kernels, on the GPU and on the simulator."""

import json
from pathlib import Path

import pytest
from support import run_cli, run_cli_json, run_cli_subprocess

import cudatool
from cudatool.backends import pipeline
from cudatool.execution.launch import launcher

pytestmark = pytest.mark.usefixtures("working_directory")


def write_kernel(body):
    Path("k.cu").write_text(f"__global__ void k(const int* in, int* out, int n) {{\nint i = threadIdx.x;\n{body}\n}}\n")
    return "launch k.cu in=arange:8 out=empty:8 n=8 --grid 1 --block 8"


@pytest.mark.parametrize("index", ["i + 1", "i - 1"])
def test_out_of_bounds_write_names_array_and_preserves_output(device, index):
    Path("out.csv").write_text("before")
    record = run_cli_json(f"{write_kernel(f'out[{index}] = in[i];')} --save out=out.csv --device {device}", 1)
    (fault,) = record["faults"]
    assert (record["status"], fault["kind"], fault["kernel"]) == ("failed", "out_of_bounds", "k")
    assert " out" in fault["message"].replace("out of bounds", "")
    assert fault["line"] == 3 if device == "sim" else "--device sim" in fault["hint"]
    assert Path("out.csv").read_text() == "before"


def test_out_of_bounds_copy_between_arrays_raises_kernel_fault(device):
    write_kernel("out[i] = in[i];")
    with pytest.raises(cudatool.KernelFault) as exception_info:
        cudatool.launch("k.cu", {"in": "ones:8", "out": "zeros:8", "n": 8}, grid=1, block=9, device=device)
    assert isinstance(exception_info.value, cudatool.DeviceError)
    assert exception_info.value.faults[0].kind == "out_of_bounds"


def test_source_kernel_overrun_reports_out_of_bounds(device):
    Path("k.cu").write_text(run_cli("kernels add --show naive").stdout.replace("c[i] =", "c[i + 1] = 0, c[0] ="))
    faults = run_cli_json(f"add --source k.cu --size 1 --device {device}", 1)["faults"]
    assert [fault["kind"] for fault in faults] == ["out_of_bounds"]


def test_guard_zones_detect_out_of_bounds_writes(monkeypatch):
    """The simulator treats guard zones as part of the buffer, so only the guard check fires, as on a GPU."""
    for module in (pipeline, launcher):
        monkeypatch.setattr(module, "needs_guard_zones", lambda arena: True)
    stderr = run_cli(f"{write_kernel('out[i + 2] = 1;')} --device sim", 1).stderr
    assert "wrote past the end of out, which has 8 elements, at index 8 through 9" in stderr
    assert "before the start of out" in run_cli(f"{write_kernel('out[i - 1] = 1;')} --device sim", 1).stderr
    source = run_cli("kernels add --show naive").stdout
    Path("k.cu").write_text(source)
    assert run_cli_json("add --source k.cu --size 9 --device sim")["verified"]
    Path("k.cu").write_text(source.replace("c[i] =", "c[i + 1] ="))
    assert "wrote past the end of" in run_cli("add --source k.cu --size 9 --device sim", 1).stderr


def test_unwritten_elements_are_reported_only_for_requested_arrays(device):
    command_line = f"{write_kernel('if (i != 5) out[i] = 1;')} --device {device}"
    run_cli(command_line)
    assert "1 of 8 values of out were never written, first at [5]" in run_cli(f"{command_line} --print out", 1).stderr
    with pytest.warns(cudatool.CudatoolWarning, match="never written"):
        cudatool.launch("k.cu", {"in": "ones:8", "out": "empty:8", "n": 8}, grid=1, block=8, device=device)


def test_reading_empty_array_reports_uninitialized_fault():
    record = run_cli_json(f"{write_kernel('out[i] += 1;')} --device sim", 1)
    assert [(fault["kind"], fault["line"]) for fault in record["faults"]] == [("uninitialized", 3)]


@pytest.mark.parametrize(
    ("body", "options", "kind"),
    [
        ("out[(long long)n << 36] = 1;", "", "out_of_bounds"),
        ("*(int*)((char*)out + n - 7) = 1;", "", "misaligned"),
        ("assert(i < n - 1);", "", "assert"),
        ("out[i] = 1;", "--shared 1000000", "launch"),
    ],
)
def test_fatal_faults_report_their_kind(device, body, options, kind):
    """The launch runs in a subprocess, because these faults make the CUDA context unusable."""
    result = run_cli_subprocess(f"{write_kernel(body)} {options} --json --device {device}")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False), result.stderr
    assert json.loads(result.stdout)["faults"][0]["kind"] == kind


def test_kernel_printf_goes_to_stderr(device):
    command_line = write_kernel('out[i] = i; if (i == 3) printf("hello from %d\\n", i);')
    result = run_cli_subprocess(f"{command_line} --print out --device {device}")
    assert (result.stdout.split(), "hello from 3" in result.stderr) == (list("01234567"), True), result.stderr


def test_compile_error_shows_only_user_source_lines(device):
    Path("user.h").write_text("#ifdef OTHER\n#include <other.h>\n#endif\ntypedef float real;\n")
    Path("k.cu").write_text(
        '#include "user.h"\n#include "missing.h"\nint main() {}\n__global__ void k(real* x) {\n*x = typo;\n}'
    )
    stderr = run_cli(f"launch k.cu x=ones:1 --size 1 --device {device}", 1).stderr
    warning, heading, diagnostic, source_line, note = stderr.splitlines()
    assert warning.startswith("warning: left out missing.h")
    assert (heading.endswith("cannot compile k.cu:"), diagnostic.startswith("k.cu:5: error")) == (True, True)
    assert (source_line, "missing.h" in note) == ("      5 | *x = typo;", True)


@pytest.mark.parametrize("body", ["out[i] = 1; } out[i] = 2;", "out[i] = on_host(i);"])
def test_removing_host_code_does_not_hide_compile_errors(device, body):
    command_line = write_kernel(body)
    Path("k.cu").write_text("int on_host(int x) { return x; } " + Path("k.cu").read_text())
    assert "k.cu:" in run_cli(f"{command_line} --device {device}", 1).stderr
