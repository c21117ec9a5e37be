"""The `run` command: pass-through of streams and arguments, compile errors, faults and timeouts."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support import COMMAND, create_environment, run_cli, run_cli_subprocess

from cudatool.backends.cuda import executable
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.core.errors import InputError
from cudatool.frontend.source.program_sources import ProgramSources

pytestmark = pytest.mark.usefixtures("working_directory")

SHELL_METACHARACTERS = "$(touch touched)`touch touched`;'a b'"


def write_file(text, name="a.cu", encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode(encoding))
    return name


def create_multifile_program():
    write_file("int twice(int x);\n#define WIDTH 4\n", f"{SHELL_METACHARACTERS}/twice.h")
    write_file('#include "twice.h"\nint twice(int x) { return 2 * x; }\n', "-twice.cpp")
    write_file("extern __device__ int base;\n__device__ int plus_base(int x) { return x + base; }\n", "more.cu")
    main_source = """#include <stdio.h>
    #include "twice.h"
    __device__ int base = 100;
    __device__ int plus_base(int x);
    __global__ void greet(int x) { if (threadIdx.x == WIDTH - 1) printf("%d\\n", plus_base(x)); }
    int main(int argc, char** argv) {
        int x;
        if (scanf("%d", &x) != 1) return 9;
        greet<<<1, WIDTH>>>(twice(x));
        cudaDeviceSynchronize();
        fprintf(stderr, "%s %s %s\\n", argv[1], argv[2], TEXT);
        return 7;
    }"""
    return ProgramSources(
        [write_file(main_source, f"{SHELL_METACHARACTERS}.cu"), "./-twice.cpp", "more.cu"],
        [SHELL_METACHARACTERS],
        [f'TEXT="{SHELL_METACHARACTERS}"'],
    )


def test_streams_arguments_and_status_pass_through_without_shell_expansion(device):
    program = create_multifile_program()
    argv = [
        "run",
        *program.files,
        "-I",
        SHELL_METACHARACTERS,
        "-D",
        *program.defines,
        "--device",
        device,
        "--report",
        "r.json",
    ]
    result = subprocess.run(
        [*COMMAND, *argv, "--", "--help", "a b"], input="21", capture_output=True, text=True, env=create_environment()
    )
    assert (result.returncode, result.stdout, result.stderr) == (7, "142\n", f"--help a b {SHELL_METACHARACTERS}\n")
    assert not Path("touched").exists()
    report = json.loads(Path("r.json").read_text())
    assert (report["schema"], report["device"], report["exit"], report["faults"]) == (1, device, 7, [])
    if device == "sim":
        expected = {"kernel": "greet", "grid": [1, 1, 1], "block": [4, 1, 1], "shared_bytes": 0}
        assert [{key: entry[key] for key in expected} for entry in report["launches"]] == [expected]


def test_nvcc_builds_multifile_program_and_reports_user_paths():
    if not (nvcc := next(iter_nvcc_paths(), None)):
        pytest.skip("nvcc is not installed")
    assert SHELL_METACHARACTERS.encode() in executable.build_executable(create_multifile_program(), nvcc, 80)
    write_file("\nint broken = missing;\n", "headers/broken.h")
    with pytest.raises(InputError, match=r"\nheaders/broken.h:2: error: .*missing"):
        executable.build_executable(
            ProgramSources([write_file('#include "broken.h"\nint main() {}')], ["headers"]), nvcc, 80
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk", "shift_jis"])
def test_source_with_windows_encoding_and_crlf_compiles(encoding):
    write_file(
        "__global__ void k(int* p) {  // 行列\r\n  *p = 1;\r\n}\r\nint main() { k<<<1, 1>>>(0); }\r\n", "a.cu", encoding
    )
    assert "k at a.cu:2: block (0, 0, 0)" in run_cli_subprocess("run a.cu --device sim").stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__global__ void k(int* p) {\n  *p = missing;\n}", "a.cu:2: error: 'missing' was not declared"),
        ("__global__ void k(int n) {\n  if (n) {\n}", "a.cu:4: error: "),
        ("int f(int x) { return x; }\n__global__ void k(int* p) { *p = f(1); }", "a.cu:2: .* put __device__ before it"),
        ("struct S { int area() { return 1; } };\n__global__ void k(S s) { s.area(); }", "a.cu:2: .* cannot call area"),
        ("int clamp(int x);\n__device__ int g(int x) { return clamp(x); }", "a.cu:2: .* cannot call clamp"),
        ("__global__ void k(int* p) { *p = rand(); }", "a.cu:1: .* cannot call rand"),
        ('#include <iostream>\n__global__ void k() { std::cout << "x"; }', "a.cu:2: .* cannot use std::cout"),
        ("__device__ int inner() { return 1; }\nint outer() { return inner(); }", "a.cu:2: .* add __host__"),
        ("__global__ void k(int n) {\n  float window[n];\n}", "a.cu:2: .* size is not a constant"),
        ("__global__ void k(int n) {\n  __shared__ float tile[n];\n}", "a.cu:2: .* constant"),
        ("__global__ void k() {}\nvoid f() { k(); }", "a.cu:2: .* needs a launch"),
        (
            "__global__ void k(float* p) {}\nvoid f(int* p) { k<<<1, 1>>>(p); }",
            "a.cu:2: error: cannot convert 'int\\*'",
        ),
        ("void elsewhere();\nvoid f() { elsewhere(); }", r"nothing defines elsewhere\(\)"),
        ('#include "absent.h"', "a.cu:1: error: absent.h: No such file"),
    ],
)
def test_invalid_cuda_is_rejected_at_user_source_line(text, message):
    write_file(f"{text}\nint main() {{}}\n")
    stderr = run_cli("run a.cu --device sim --report r.json", status=1).stderr
    assert re.search(message, stderr), stderr
    assert "sim_" not in stderr and "sim::" not in stderr and "lambda" not in stderr and len(stderr.splitlines()) < 8, (
        stderr
    )
    assert json.loads(Path("r.json").read_text())["exit"] == 1


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("absent.cu", 1, "cannot read"),
        ("a.cu 100", 2, "go after --"),
        ("a.cu -I absent", 1, "no such directory"),
        ("a.cu -D 1x", 2, "-D takes"),
        ("a.cu --device cpu", 2, "--device sim"),
        ("a.cu --report a.cu", 2, "a file of its own"),
        ("a.cu --timeout 0", 2, "--timeout"),
        ("a.cu --device sim", 1, "has no main"),
    ],
)
def test_invalid_arguments_print_specific_error(arguments, status, message):
    write_file("__global__ void k() {}\n")
    assert message in run_cli(f"run {arguments}", status).stderr


def test_missing_return_statement_behaves_as_with_nvcc():
    write_file(
        "__device__ int set(int* p) { *p = 3; }\n__global__ void k(int* p) { set(p); }\n"
        "int main() { int* p; cudaMallocManaged(&p, 4); k<<<1, 1>>>(p); cudaDeviceSynchronize(); return *p; }"
    )
    run_cli("run a.cu --device sim", status=3)


def test_uninitialized_local_warns_even_on_cached_build():
    write_file("__global__ void k(int* p, int n) {\n int sum;\n while (n--) sum += p[n];\n *p = sum;\n}\nint main() {}")
    for _ in range(2):
        assert "sum may be read before it is set" in run_cli_subprocess("run a.cu --device sim").stderr


@pytest.mark.parametrize(
    ("kernel", "host", "kind", "message"),
    [
        ('for (;;) printf("%4000d", 1);', "", "crash", "printed more than"),
        ("deep(threadIdx.x);", "", "crash", "recursion"),
        ("while (*(volatile int*)&flag == 0) {}", "", "timeout", "a.cu:5: block"),
        ("", "for (volatile int i = 1; i;) {}", "timeout", "a.cu:6: the program is still running"),
        ("", "throw 1;", "crash", "aborts"),
        ("", "int* p; cudaMalloc(&p, 1ul << 50); cudaMemset(p, 0, 4); *p = 1;", None, "cudaMalloc"),
    ],
)
def test_crash_or_infinite_loop_reports_fault(kernel, host, kind, message):
    write_file(f"""#include <stdio.h>
    __device__ int flag;
    __device__ __noinline__ int deep(int n) {{ volatile int pad[9]; pad[0] = n; return deep(n + 1) + pad[0]; }}

    __global__ void k() {{ {kernel} }}
    int main() {{ k<<<1, 2>>>(); cudaDeviceSynchronize(); {host} }}""")
    result = run_cli_subprocess(f"run a.cu --device sim --report r.json --timeout {1 if kind == 'timeout' else 60}")
    assert result.returncode == 1 and message in result.stderr, result.stderr[-999:]
    assert kind in (None, *(fault["kind"] for fault in json.loads(Path("r.json").read_text())["faults"]))


@pytest.mark.parametrize(
    ("threads", "loop"),
    [(1, "for (;;) __syncthreads();"), (64, "while (!atomicOr(&flag, 0)) {}"), (2, "for (volatile int i = 1; i;) {}")],
)
def test_timeout_reports_line_of_infinite_loop(threads, loop):
    write_file(f"__device__ int flag;\n__global__ void k() {{\n{loop}\n}}\nint main() {{ k<<<1, {threads}>>>(); }}")
    for _ in range(4):
        assert "k at a.cu:3: block" in run_cli_subprocess("run a.cu --device sim --timeout 0.5").stderr


def test_timeout_kills_child_processes():
    write_file('#include <unistd.h>\nint main() { if (int child = fork()) dprintf(1, "%d", child); pause(); }')
    command = [*COMMAND, *shlex.split("run a.cu --device sim --timeout 1")]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, env=create_environment(), timeout=120
    )
    stat_path = Path(f"/proc/{int(result.stdout)}/stat")
    assert result.returncode == 1
    assert not stat_path.exists() or stat_path.read_text().rpartition(")")[2].split()[0] in "ZX"


def test_long_launch_reports_progress_and_suggests_smaller_size(monkeypatch):
    monkeypatch.setattr("cudatool.simulator.process._FIRST_NOTE_SECONDS", 0)
    write_file("__global__ void k() { __syncthreads(); }\nint main() { k<<<1 << 30, 256>>>(); }")
    stderr = run_cli("run a.cu --device sim --timeout 2", status=1).stderr
    assert "of 1,073,741,824 blocks" in stderr and "A smaller size" in stderr
