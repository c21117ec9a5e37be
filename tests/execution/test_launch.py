"""`cudatool launch` and `cudatool.launch`, with kernels in the style of CUDA courses."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
from support import assert_arrays_equal, generate_random_array, load_array, run_cli, run_cli_json

import cudatool

pytestmark = pytest.mark.usefixtures("working_directory")

SCALE_KERNEL = """
__global__ void scale(const float* x, float* y, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = by * x[i];
}
int main() { scale<<<1, n>>>(d_x, d_y) }
"""
VALID_ARGUMENTS = "x=arange:5 y=empty:5 by=2 n=x.size --size 5"


def write_source(text=SCALE_KERNEL):
    Path("k.cu").write_text(text)
    return "k.cu"


@pytest.fixture
def data_directory():
    if "CUDATOOL_TEST_DATA" not in os.environ:
        pytest.skip("CUDATOOL_TEST_DATA is not set")
    return Path(os.environ["CUDATOOL_TEST_DATA"])


def test_launch_prints_saves_and_records_arrays(device):
    command_line = f"launch {write_source()} {VALID_ARGUMENTS} --device {device}"
    assert run_cli(f"{command_line} --print y").stdout.split() == ["0.0", "2.0", "4.0", "6.0", "8.0"]
    record = run_cli_json(f"{command_line} --save y=y.npy --save x=x.csv --timings log.csv --repeat 2")
    assert_arrays_equal(load_array("y.npy"), np.float32([0, 2, 4, 6, 8]))
    assert load_array("x.csv").ravel().tolist() == [0, 1, 2, 3, 4]
    assert [record[key] for key in ("op", "kernel", "device", "faults")] == ["launch", "scale", device, []]
    assert (record["block"], record["grid"], record["output"]["path"]) == ([256, 1, 1], [1, 1, 1], "y.npy")
    assert (record["options"]["arrays"], record["options"]["scalars"]) == (["x", "y"], {"by": 2, "n": 5})
    assert [row["op"] for row in csv.DictReader(Path("log.csv").read_text().splitlines())] == ["launch"]


def test_expect_compares_within_tolerance_before_saving():
    command_line = f"launch {write_source()} {VALID_ARGUMENTS} --device sim --expect y=expected.csv --save y=y.npy"
    Path("expected.csv").write_text("0\n2\n4\n6\n8.01\n")
    assert "1 of 5 values differ, first at [4, 0]" in run_cli(command_line, 3).stderr
    assert run_cli_json(f"{command_line} --atol 0.001", 3)["verified"] is False
    assert "never written" in run_cli(command_line.replace("n=x.size", "n=4") + " --atol 1e9", 3).stderr
    assert not Path("y.npy").exists()
    assert run_cli_json(f"{command_line} --rtol 0.01")["verified"] is True


def test_each_repeat_and_call_resets_arrays_and_variables(device):
    text = "__device__ int calls;\n__global__ void k(int* x) { *x += ++calls; }"
    x = np.int32([10])
    for _ in range(2):
        assert cudatool.launch(write_source(text), {"x": x}, size=1, block=1, repeat=2, device=device).arrays["x"] == 11
    assert x == 10


def test_template_kernel_uses_dynamic_shared_memory(device):
    text = """
    namespace course {
    template <typename T, unsigned Index> __global__ void sum(const T* in, T* out, size_t n) {
        extern __shared__ int partial[];
        unsigned t = threadIdx.x, i = blockIdx.x * Index + t;
        partial[t] = i < n ? in[i] : 0;
        for (unsigned step = Index / 2; step; step /= 2) {
            __syncthreads();
            if (t < step) partial[t] += partial[t + step];
        }
        if (t == 0) atomicAdd(out, partial[0]);
    }}"""
    values = {"in": np.arange(1000), "out": "zeros:1", "n": 1000}
    result = cudatool.launch(write_source(text), values, "sum<int, 64>", grid=16, block=64, shared=256, device=device)
    assert_arrays_equal(result.arrays["out"], np.int32([499500]))


def test_constant_and_device_variables_can_be_set_and_read(device):
    text = """
    #define MAX_WIDTH 9
    __constant__ float M[MAX_WIDTH];
    namespace stats { __device__ unsigned edges; }
    __global__ void convolve(const float* in, float* out, int width, int n) {
        int i = threadIdx.x;
        out[i] = 0;
        for (int j = 0; j < width; ++j) {
            if (int source = i + j - width / 2; source >= 0 && source < n) out[i] += in[source] * M[j];
            else atomicAdd(&stats::edges, 1);
        }
    }"""
    command_line = f"launch {write_source(text)} in=arange:4 out=empty:4 n=in.size --grid 1 --block 4"
    command_line += f" --device {device} --print out"
    stdout = run_cli(f"{command_line} M=1,2,3 width=M.size --print stats::edges").stdout
    assert stdout.split("\n") == ["# out", "3.0", "8.0", "14.0", "8.0", "# stats::edges", "2", ""]
    assert "M is __constant__ and has no value" in run_cli(f"{command_line} width=3").stderr
    assert "declared as 9" in run_cli(f"{command_line} width=3 M=ones:10", 2).stderr


def test_arguments_convert_to_compiler_resolved_types(device):
    text = """
    #include <cuda_fp16.h>
    #define Row 2
    typedef double real;
    using Bytes = const uint8_t*;
    struct Body { float position[Row]; float mass; };
    enum Mode { Off, On };
    __global__ void k(char c, float4 v, bool flag, real* out, Bytes b, Body* bodies, half h, half* halves, Mode mode,
                      unsigned long long big, short (*rows)[Row], dim3 d, int fallback = 7) {
        real all[] = {real(c), v.w, real(flag), real(b[1]), bodies[1].mass, __half2float(h), real(mode),
                      real(big % 1000), real(rows[1][1]), real(d.z), real(fallback)};
        for (int i = 0; i < 11; ++i) out[i] = all[i];
        halves[0] = h;
    }"""
    values = {"c": -3, "v": [1, 2, 3, 4], "flag": True, "out": "empty:11", "b": [0, 200], "bodies": "arange:2"}
    values |= {"h": "0.5f", "halves": "empty:1", "mode": 1, "big": 2**64 - 1, "rows": [[1, 2], [3, 4]], "d": "5,6,8"}
    arrays = cudatool.launch(write_source(text), values, grid=1, block=1, device=device).arrays
    assert_arrays_equal(arrays["out"], np.float64([-3, 4, 1, 200, 5, 0.5, 1, 615, 4, 8, 7]))
    assert_arrays_equal(arrays["halves"], np.float16([0.5]))
    assert_arrays_equal(arrays["bodies"], np.float32([[0, 1, 2], [3, 4, 5]]))


@pytest.mark.parametrize("parameter", ["Matrix m", "Mixed* m", "float** m"])
def test_unsupported_parameter_type_is_rejected(parameter):
    text = "struct Matrix { int n; float* values; }; struct Mixed { int i; float f; };\n"
    write_source(f"{text}__global__ void k({parameter}) {{}}")
    assert f"`{parameter}`" in run_cli("launch k.cu m=zeros:4 --size 1 --device sim", 1).stderr


def test_rgb_image_binds_to_uchar3_pointer(device):
    write_source("""
    __global__ void histogram(const uchar3* image, unsigned* bins, int rows, int cols) {
        int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
        if (x < cols && y < rows) atomicAdd(&bins[image[y * cols + x].y], 1);
    }""")
    cudatool.write("in.png", pixels := generate_random_array((13, 37, 3), "u1"))
    command_line = f"launch k.cu bins=zeros:256 rows=image.rows cols=image.cols --size 13x37 --device {device}"
    run_cli(f"{command_line} image=in.png --save bins=bins.npy")
    assert load_array("bins.npy").tolist() == np.bincount(pixels[..., 1].ravel(), minlength=256).tolist()
    cudatool.write("gray.png", pixels[..., 0])
    assert "shape ends in 3" in run_cli(f"{command_line} image=gray.png", 1).stderr


@pytest.mark.parametrize(
    ("shape", "expressions", "expected"),
    [
        ("7", "a.rows a.cols a.depth", [1, 7, 1]),
        ("5x7", "a.rows a.cols a.size", [5, 7, 35]),
        ("5x7x3", "a.rows a.cols a.channels", [5, 7, 3]),
        ("5x7x3", "a.depth a.rows a.cols", [5, 7, 3]),
        ("5x7x9", "a.rows a.cols a.size", [7, 9, 315]),
    ],
)
def test_dimension_expressions_evaluate_to_array_dimensions(shape, expressions, expected):
    values = {"a": f"zeros:{shape}", **dict(zip("pqr", expressions.split(), strict=True))}
    result = cudatool.launch(
        write_source("__global__ void k(int* a, int p, int q, int r) {}"), values, size=1, device="sim"
    )
    assert list(result.report.options["scalars"].values()) == expected


def test_random_arrays_depend_on_seed_but_not_argument_order():
    def generate_x(values, seed):
        return cudatool.launch(write_source(), {**values, "by": 1, "n": 0}, size=1, seed=seed, device="sim").arrays["x"]

    expected = generate_x({"x": "random:9", "y": "random:9"}, 1)
    assert_arrays_equal(generate_x({"y": "random:9", "x": "random:9"}, 1), expected)
    assert not np.array_equal(generate_x({"x": "random:9", "y": "random:9"}, 2), expected)


def test_device_arguments_are_copied_and_results_stay_on_device(device):
    x, y = cudatool.to_device(np.arange(5), device), cudatool.to_device(np.zeros(5, "f4"), device)
    result = cudatool.launch(write_source(), {"x": x, "y": y, "by": np.float64(3), "n": "x.size"}, size=5)
    assert isinstance(result.arrays["y"], cudatool.DeviceArray)
    assert_arrays_equal(result.arrays["y"].get(), np.float32([0, 3, 6, 9, 12]))
    assert not y.get().any()


def test_launch_applies_includes_and_defines_and_skips_missing_host_headers(device):
    Path("lib").mkdir()
    Path("lib/helper.h").write_text(
        "#pragma once\nconst int T = OFFSET;\nvoid check(cudaError_t e) { exit(undefined); }"
    )
    text = """#include <torch/extension.h>
    #include "stb_image.h"
    #include <helper.h>
    #include "helper.h"
    __global__ void k(int* int64) { *int64 = T; }
    torch::Tensor forward(torch::Tensor x) { k<<<1, 1>>>(x.data_ptr<int>()); return x; }"""
    options = f"--grid 1 --block 1 -I lib -DOFFSET=4+3 --print int64 --device {device}"
    result = run_cli(f"launch {write_source(text)} int64=empty:1 {options}")
    assert result.stdout == "7\n"


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "status", "message"),
    [
        ("by=2 ", "", 2, "no value is given for by"),
        ("by=2", "By=2", 2, "did you mean by?"),
        ("by=2", "by=zeros:3", 2, "by takes a number"),
        ("by=2", "by=1e39", 2, "float32 cannot hold"),
        ("n=x.size", "n=2.5", 2, "int32 cannot hold"),
        ("n=x.size", "n=2147483648", 2, "int32 cannot hold"),
        ("n=x.size", "n=by.size", 2, "'by' is not an array argument; array arguments are: x, y"),
        ("x=arange:5", "x=5", 2, "x takes an array"),
        ("x=arange:5", "x=zeros:five", 2, "takes integers"),
        ("x=arange:5", "x=zeros:99999999999999", 1, "need"),
        ("x=arange:5", "x=absent.npy", 1, "absent.npy"),
        ("--size 5", "--size 5 --print n", 2, "passed by value"),
        ("--size 5", "--size 5 --save z=z.npy", 2, "no parameter or variable z"),
    ],
)
def test_invalid_argument_error_shows_kernel_signature(valid_text, invalid_text, status, message):
    stderr = run_cli(
        f"launch {write_source()} {VALID_ARGUMENTS.replace(valid_text, invalid_text)} --device sim", status
    ).stderr
    assert message in stderr
    assert "scale(const float* x, float* y, float by, int n)" in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "either --size"),
        ("--size 5 --grid 1 --block 5", "either --size"),
        ("--grid 1", "needs --block"),
        ("--grid 0 --block 1", "at least 1"),
        ("--grid 1x70000 --block 1", "exceeds the limit"),
        ("--size 5 --block 2048", "limit is 1024"),
        ("--size 5 --shared -1", "--shared"),
        ("--size 5 by=3", "given twice"),
        ("--size 5 unnamed", "NAME=VALUE"),
        ("--size 5 --print y --json", "stdout"),
        ("--size 5 --save y=o.npy --save x=o.npy", "a file of its own"),
        ("--size 5 --save y=k.cu --format csv", "a file of its own"),
        ("--size 5 --atol 1", "--expect"),
        ("--size 5 --device cpu", "--device sim"),
    ],
)
def test_invalid_options_are_usage_errors(monkeypatch, options, message):
    monkeypatch.setenv("CUDATOOL_DEVICE", "sim")
    assert message in run_cli(f"launch {write_source()} x=arange:5 y=empty:5 by=2 n=5 {options}", 2).stderr


def test_out_of_range_array_value_is_rejected():
    write_source("__global__ void k(unsigned char* a) {}")
    with pytest.raises(cudatool.InputError, match=r"256 at \[1\], which uint8 cannot hold"):
        cudatool.launch("k.cu", {"a": [1, 256]}, size=1, device="sim")


def test_failed_save_writes_no_outputs():
    run_cli(
        f"launch {write_source()} {VALID_ARGUMENTS} --device sim --save y=y.npy --save x=x.png".replace(
            "arange:5", "random:1x1x1x5"
        ),
        1,
    )
    assert [path.name for path in Path().iterdir()] == ["k.cu"]


@pytest.mark.parametrize(
    ("name", "values", "size", "reference"),
    [
        ("vector_add", {"N": "a.size"}, 64, lambda a, b: a + b),
        ("matrix_mul", {"N": "a.rows"}, (8, 8), lambda a, b: a @ b),
        ("tiled_program", {}, (8, 8), lambda a, b: a @ b),
    ],
)
def test_binary_study_notes_kernels_match_numpy(data_directory, device, name, values, size, reference):
    a, b = (generate_random_array((8, 8), "i1", seed).astype("i4") for seed in (1, 2))
    values, block = {"a": a, "b": b, "c": "empty:8x8", **values}, 32 if size == 64 else (4, 4)
    result = cudatool.launch(data_directory / f"study-notes/{name}.cu", values, size=size, block=block, device=device)
    assert_arrays_equal(result.arrays["c"], reference(a, b))


def test_unary_study_notes_kernels_match_numpy(data_directory, device):
    def launch_and_load(name, values, array):
        run_cli(f"launch {data_directory}/study-notes/{name}.cu {values} --save {array}=out.npy --device {device}")
        return load_array("out.npy")

    cudatool.write("in.png", pixels := generate_random_array((62, 76, 3), "u1"))
    gray = launch_and_load("gray", "Pin=in.png Pout=empty:62x76 width=Pin.cols height=Pin.rows --size 62x76", "Pout")
    assert abs(gray - pixels @ [0.21, 0.72, 0.07]).max() < 1.001
    transposed = launch_and_load(
        "transpose", "src=arange:5x7 dst=empty:7x5 width=src.cols height=src.rows --size 5x7", "dst"
    )
    assert_arrays_equal(transposed, np.arange(35, dtype="i4").reshape(5, 7).T.copy())
    volume = launch_and_load(
        "volume_program", "array=arange:4x4x4 width=4 height=4 depth=4 --size 4x4x4 --block 2x2x2", "array"
    )
    assert_arrays_equal(volume, np.full((4, 4, 4), 10, "i4"))
