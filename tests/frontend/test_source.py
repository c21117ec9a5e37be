"""Tests how a user's CUDA source is parsed and pruned, and that the pruned text compiles for a GPU."""

import subprocess
from pathlib import Path

import pytest

from cudatool.backends.compiler import cubin
from cudatool.backends.compiler.nvcc import NVCC_FLAGS
from cudatool.backends.compiler.nvrtc_shim import iter_nvrtc_shims
from cudatool.backends.discovery import iter_nvcc_paths
from cudatool.core.diagnostics import CudatoolWarning
from cudatool.core.errors import InputError, UsageError
from cudatool.frontend.reflection import create_user_program
from cudatool.frontend.source.kernels import KernelSource, split_kernel_name

pytestmark = pytest.mark.usefixtures("working_directory")


def read_source(text, **options):
    Path("k.cu").write_bytes(text if isinstance(text, bytes) else text.encode())
    return KernelSource(Path("k.cu"), **options)


def list_kernels(text, **options):
    return [str(kernel) for kernel in read_source(text, **options).kernels]


def prune_source(text, name=None):
    source = read_source(text)
    return source.extract_text(source.resolve_kernel(name))


def test_kernels_are_found_in_macros_namespaces_and_templates():
    assert list_kernels("""
        #define MAKE(T) __global__ void add_##T(T* a) { *a = 1; }
        #define KERNEL extern "C" __global__ void
        MAKE(float)
        MAKE(int);
        KERNEL plain(void) {}
        __global__ void only_declared(int);
        namespace a::b { namespace {
        template <typename T, int N = (3 > 2)>
        static __global__ void __launch_bounds__(256, 2) sum(const T* __restrict__ in, T out[], unsigned n = 3) {}
        template <> __global__ void sum<int, 3>(const int*, int*, unsigned) {}
        }}
        void __global__ last(float (*rows)[4], int, Pair<int, 2> p) {}
        // __global__ void in_a_comment() {}
        const char* text = "__global__ void in_a_string() { /*";
        #if 0
        __global__ void skipped() { it's broken
        #endif
    """) == [
        "add_float(float* a)",
        "add_int(int* a)",
        "plain()",
        "a::b::sum<typename T, int N =(3> 2)>(const T* in, T out[], unsigned n)",
        "last(float(*rows)[4], int, Pair<int, 2> p)",
    ]


def test_parameter_and_variable_types_are_parsed():
    source = read_source("""
        __constant__ float mask[3][3], gain = 2;
        namespace n { static __device__ __align__(16) unsigned int count; }
        __device__ float helper(float x) { return x; }
        __global__ void k(float const* const in, float (*rows)[4], unsigned, long long n) {}
    """)
    parameters = [(item.name, item.is_pointer, item.is_const) for item in source.resolve_kernel(None).parameters]
    assert parameters == [("in", True, True), ("rows", True, False), ("_3", False, False), ("n", False, False)]
    assert [(variable.name, variable.type) for variable in source.variables] == [
        ("mask", "float[3][3]"),
        ("gain", "float"),
        ("n::count", "unsigned int"),
    ]


def test_defines_and_include_directories_are_applied():
    Path("my headers").mkdir()
    Path("my headers/types.h").write_text("#ifdef WIDE\n#define REAL double\n#else\n#define REAL float\n#endif")
    text = "#include <types.h>\n__global__ void k(REAL* x, N n) {}"
    assert list_kernels(text, includes=["my headers"], defines=["WIDE", "N=long long"]) == ["k(double* x, long long n)"]
    for options in ({"defines": ["1X"]}, {"defines": ["X=1\n#error"]}, {"includes": ["absent"]}):
        with pytest.raises(UsageError):
            read_source(text, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "shift-jis"])
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_source_encodings_and_line_endings_are_decoded(encoding, line_ending):
    text = "// 表\n__global__ void k(int* a /* 能 */) {\n  *a = 1; // 能\n}\n"  # in Shift JIS, both end in a backslash
    source = read_source(text.replace("\n", line_ending).encode(encoding))
    kernel = source.resolve_kernel(None)
    assert (str(kernel), source.format_location(kernel.definition.name_index)) == ("k(int* a)", "k.cu:2")
    assert kernel.definition.source.get_tokens(kernel.definition.body) == ["{", "*", "a", "=", "1", ";", "}"]


def test_pruning_removes_unreachable_code_and_preserves_lines():
    text = """#include <opencv2/opencv.hpp>
        using namespace cv;
        Mat image = imread("host_global");
        constexpr int twice(int x) { return 2 * x; }
        struct Point { float x; __device__ Point(float v) : x{v} {} };
        enum { WIDTH = twice(4) };
        __device__ float unused_helper() { asm("unused_asm"); }
        __host__ __device__ inline float used_helper(Point p) { return p.x; }
        void k(Mat host_overload) {}
        __global__ void sum() { other_kernel; }
        __global__ void k(float* image) { float sum = used_helper(1); image[WIDTH] = sum; } int main() { same_line }
        PYBIND11_MODULE(name, m) { m.def("binding", &k); }
    """
    pruned = prune_source(text, "k")
    markers = ["opencv", "namespace cv", "host_global", "unused_asm", "host_overload", "other_kernel", "same_line"]
    assert [marker for marker in [*markers, "binding"] if marker in pruned] == []
    lines = pruned.rpartition('#line 2 "k.cu"\n')[2].split("\n")
    assert [number for number, line in enumerate(lines, 2) if line.strip()] == [4, 5, 6, 8, 11]


def test_function_pointers_do_not_hide_declarations():
    pruned = prune_source("""
        typedef int (*Unary)(int);
        __device__ int negate(int x) { return -x; }
        __device__ int (*select_function())(int) { return negate; }
        __device__ int unused() { return 0; }
        __global__ void k(short* a) { Unary function = select_function(); *a = function(1); }
    """)
    assert [name in pruned for name in ("*Unary", "return negate", "return -x", "unused")] == [True] * 3 + [False]


def test_pruning_keeps_dependencies_of_skipped_branches():
    pruned = prune_source("""
        __device__ int old_helper() { return 1; }
        __device__ int older_helper() { return 2; }
        #if __CUDA_ARCH__ < 700
        #define HELPER older_helper
        #endif
        __global__ void k(int* a) {
        #if __CUDA_ARCH__ < 800
            *a = old_helper() + HELPER();
        #endif
        }
    """)
    assert ("return 1" in pruned, "return 2" in pruned) == (True, True)


def test_missing_header_warns_if_source_has_conditionals():
    with pytest.warns(CudatoolWarning, match="left out config.h, not found"):
        read_source('#include "cuda_runtime.h"\n#include "config.h"\n#ifndef TILE\n#define TILE 16\n#endif\n')


def test_kernel_is_found_after_unclosed_brace():
    assert list_kernels("int main() { if (x) { f(;\n template <int N> __global__ void k() {}") == ["k<int N>()"]


@pytest.mark.parametrize("kernel", ["void k(int n { }", "void k(int n); { }", "void k(int n) { if (n) { }"])
def test_malformed_kernel_error_includes_line(kernel):
    with pytest.raises(InputError, match=r"k\.cu:2"):
        read_source(f"\n__global__ {kernel}\nint main() {{}}").resolve_kernel(None)


def test_kernel_is_selected_by_name():
    source = read_source("""
        namespace a { __global__ void k() {} __global__ void only() {} }
        namespace b { __global__ void k() {} }
        template <class T, int N> __global__ void sum(T* x) {}
        template <int N = 4> __global__ void ready() {}
        __global__ void twin(int) {} __global__ void twin(float) {}
    """)
    names = ("only", "b::k", "sum<float, 256>", "ready")
    assert [source.resolve_kernel(name).entry for name in names] == ["a::only", "b::k", "sum<float, 256>", "ready<>"]
    for name, message in [
        (None, "has 7 kernels"),
        ("k", "has 2 kernels"),
        ("absent", "a::only()"),
        ("sum", "'k.cu:sum<float, 16>'"),
        ("only<3>", "not a template"),
        ("sum<int>; int x", "not a valid kernel name"),
        ("twin", "rename one"),
    ]:
        with pytest.raises((UsageError, InputError)) as raised:
            source.resolve_kernel(name)
        assert message in str(raised.value)


def test_path_and_kernel_name_may_contain_colons():
    Path("a:b.cu").touch()
    assert split_kernel_name("a:b.cu") == (Path("a:b.cu"), None)
    assert split_kernel_name("a:b.cu:n::k<std::size_t>") == (Path("a:b.cu"), "n::k<std::size_t>")
    assert split_kernel_name("absent.cu:n::k") == (Path("absent.cu"), "n::k")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"int main() {}", "defines no kernel"), (b"\x7fELF\0", "not a text"), (b" " * 9**8, "8 MiB")],
    ids=["host only", "binary", "huge"],
)
def test_file_without_kernel_source_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_source(content).resolve_kernel(None)


@pytest.mark.parametrize("find_compilers", [iter_nvcc_paths, iter_nvrtc_shims])
def test_mangled_names_are_found_in_the_cubin(find_compilers):
    if not (compiler := next(find_compilers(), None)):
        pytest.skip("this compiler is not installed")
    source = read_source("""
        #include <cfloat>
        #include <cstdint>
        #include <iostream>
        using namespace std;
        namespace n { __constant__ float M[3]; }
        static __device__ uint8_t M;
        template <class T> __global__ void k(T* a) { *a = n::M[1] + M + FLT_MAX * M_PI; }
        template <> __global__ void k<int>(int* a) { *a = 1; }
    """)

    def compile_cubin(text):
        Path("kernel.cu").write_text(text)
        subprocess.run([compiler, "--cubin", *NVCC_FLAGS, "-arch=sm_80", "kernel.cu"], check=True)
        return Path("kernel.cubin").read_bytes()

    program = create_user_program(source, source.resolve_kernel("k<float>"))
    binary = compile_cubin(cubin.generate_instantiated_source(program))
    assert cubin.find_kernel_symbol(program, binary, compile_cubin) == "_Z1kIfEvPT_"
    assert [cubin.find_variable_symbol(name, binary) for name in ("n::M", "M")] == ["_ZN1n1ME", "M"]
